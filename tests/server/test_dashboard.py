"""The dashboard's login, guards and pages, without a browser."""

import re

import pytest

from tests.server.serving import ITEMS, at_path, bearer, eventually, ids
from tests.server.test_guard import routes
from tests.worlds import did, new_workspace

PAGES = "playground catalogue try review insights stories clusters user evaluation experiments changes accounts"
EVIL = "<script>alert(1)</script>\"'><img src=x onerror=alert(1)>"


class Visit:
    """A browser's side of one login."""

    def __init__(self, api, name, password):
        self.http, self.cookie = api.http, ""
        answer = self.send("POST", "/login", data={"name": name, "password": password})
        assert answer.status_code == 303
        self.cookie, *flags = answer.headers["set-cookie"].split("; ")
        assert {"HttpOnly", "SameSite=lax"} <= set(flags)
        self.token = re.search(r'name="token" value="(\w+)"', self.send("GET", "/").text)[1]

    def send(self, method, path, headers=None, **given):
        headers = {"Authorization": "", "Cookie": self.cookie} | (headers or {})
        return self.http.request(method, path, headers=headers, follow_redirects=False, **given)

    def post(self, action, **fields):
        ids = {name: fields.pop(name) for name in ("item_id", "user_id") if name in fields}
        return self.send("POST", f"/dashboard/{action}", params=ids, data={"token": self.token} | fields)


def editor(api, name="ann"):
    return Visit(api, name, api.workspace.set_account(name))


def test_an_editor_edits_but_neither_rolls_back_nor_erases_and_all_is_recorded(api):
    api.workspace.build(effort="quick")
    ann, owner = editor(api), Visit(api, "Admin", api.keys.full.decode())
    assert ann.post("hide", item_id="music-0").status_code == 303
    assert ann.post("decide", item_id="music-1", tag="jazz", decision="accept").status_code == 204
    assert "music-0" not in api.everything()
    guarded = {"rollback": {"to": 1}, "forget": {"user_id": "music-fan0"}, "accounts/remove": {"name": "ann"}}
    for action, fields in (guarded | {"accounts": {"name": "bo", "role": "admin"}, "evaluation": {}}).items():
        assert ann.post(action, **fields).status_code == 403
    assert ann.send("GET", "/v1/status").status_code == ann.send("DELETE", "/v1/users/music-fan0").status_code == 401
    assert (api.workspace.snapshots.pinned(), api.get("/v1/users/music-fan0")["user_id"]) == (None, "music-fan0")

    assert [owner.post(action, **fields).status_code for action, fields in guarded.items()] == [303] * 3
    assert (api.workspace.snapshots.pinned(), api.http.get("/v1/users/music-fan0").status_code) == (1, 404)
    assert ann.send("GET", "/").status_code == 401
    assert [(row["who"], row["action"]) for row in api.get("/v1/changes", n=5)] == [
        *(("admin", action) for action in ("remove account", "erase a user", "roll back")),
        *(("ann", action) for action in ("accept", "hide")),
    ]
    owner.post("logout")
    assert owner.send("GET", "/").status_code == 401


def test_no_form_is_taken_from_another_site_or_without_its_token(unchanged):
    owner, other = (Visit(unchanged, "admin", unchanged.keys.full.decode()) for _ in range(2))
    forms = [path for method, path in routes(unchanged) if method == "POST" and path.startswith("/dashboard/")]
    assert len(forms) >= 9
    forged = [({}, {}), ({}, {"token": other.token}), ({}, {"token": "é"})]
    for header in {"Origin": "http://elsewhere.invalid"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}:
        forged.append((header, {"token": owner.token}))
        login = {"name": "admin", "password": unchanged.keys.full.decode()}
        assert owner.send("POST", "/login", header, data=login).status_code == 403
    for path in forms:
        assert {owner.send("POST", path, header, data=data).status_code for header, data in forged} == {403}


def test_a_login_goes_on_only_to_our_own_pages_and_guessing_is_cut_short(api_of):
    api = api_of()
    owner = Visit(api, "admin", key := api.keys.full.decode())
    for back, target in ("//elsewhere.invalid", "/"), ("/dashboard/review?language=hi",) * 2:
        answer = owner.send("POST", "/login", data={"name": "admin", "password": key, "back": back})
        assert answer.headers["location"] == target
    tries = [
        owner.send("POST", "/login", data={"name": "admin", "password": api.keys.read.decode()}) for _ in range(11)
    ]
    assert [answer.status_code for answer in tries] == [401] * 10 + [429]
    assert owner.send("POST", "/login", data={"password": "x" * 20_000}).status_code == 413
    for path in "/", *(f"/dashboard/{name}" for name in PAGES.split()), "/dashboard/catalogue?q=anything":
        assert owner.send("GET", path).status_code == 200, path  # with nothing stored


@pytest.mark.parametrize("new_database_url", ["sqlite"], indirect=True)
def test_users_text_stays_text_in_every_page_and_an_export_imports_back(api_of, tmp_path):
    evil = {"item_id": EVIL, "title": EVIL, "author": EVIL, "category": EVIL, "tags": [EVIL], "note": "=1+1"}
    items = [evil, evil | {"item_id": "=cmd()", "title": "@SUM(A1) " + EVIL, "tags": [EVIL, "-2+3"]}, *ITEMS.to_dicts()]
    api = api_of(items, did(EVIL, EVIL, query=EVIL))
    api.post("review", [{"item_id": EVIL, "tag": "=" + EVIL + "2", "decision": "accept"}])
    asked = dict.fromkeys(("q", "user_id", "item_id", "name"), EVIL) | {"why": "=cmd()"}
    for name in ["playground", "catalogue", "item", "insights", "user", "experiments", "changes"]:
        answer = api.http.get(f"/dashboard/{name}", params=asked)
        assert (answer.status_code, "&lt;script&gt;" in answer.text) == (200, True), name
        assert not re.search("<script>|<img src=x", answer.text)
        assert "default-src 'none'" in answer.headers["content-security-policy"]
    assert "<script>" not in api.http.get("/dashboard/item", params={"item_id": EVIL + "?"}).text
    for name in "items", "insights", "changes":
        assert not re.search(r'(?m)(^|,)"?[=@-]', api.http.get(f"/dashboard/{name}?form=csv").text)
    for form in "csv", "xlsx":
        (path := tmp_path / f"items.{form}").write_bytes(api.http.get(f"/dashboard/items?form={form}").content)
        assert api.workspace.import_(path)["new", "changed"].row(0) == (0, 0)
        with new_workspace(tmp_path / form) as copy:
            copy.import_(path)
            assert copy.export("items").equals(api.workspace.export("items"))


def test_the_overview_counts_traffic_clicks_and_sparse_users(api):
    page = api.feed("music-fan0", n=10)
    api.record("heavy", *(f"travel-{n}" for n in range(5)))
    api.feed("heavy", n=10)
    api.record("music-fan0", *ids(page)[:2], request_id=page["request_id"])
    found = api.get("/v1/overview")
    assert (found["lists_served"], found["click_rate"]["value"], found["sparse_users"]) == (2, 0.1, 0.5)
    assert (found["building"], found["events_since_build"], found["snapshots"][0]["number"]) == (False, 7, 1)
    assert next(row for row in found["latency"] if row["route"] == "GET /v1/feed")["p50_ms"] > 0
    assert "10.0%" in api.http.get("/").text


def test_an_editors_takedown_outlasts_a_post_and_yields_to_a_patch(api):
    api.call("POST", "/v1/hide", item_id="music-0")
    assert "stay hidden" in api.post("items", [{"item_id": "music-0", "hidden": False, "title": "new"}])["warnings"][0]
    assert (api.get("/v1/inspect", item_id="music-0")["state"], api.get("/v1/items/music-0")["title"]) == (
        "hidden",
        "new",
    )
    assert "hidden" in api.get("/v1/why", user_id="music-fan0", item_id="music-0")["answer"]
    assert "music-0" in api.http.get("/dashboard/catalogue?show=hidden&q=NEW").text
    assert api.call("PATCH", at_path("items", "music-0"), {"hidden": False})["hidden"] is False
    assert "music-0" in api.everything()
    assert api.http.post("/v1/hide?item_id=music-0&und=true").status_code == 422
    for _ in range(2):
        api.call("POST", "/v1/hide", item_id="music-0")
    api.call("PATCH", "/api/item/music-0", {"IsHidden": False, "Comment": "newer"})
    assert [row["action"] for row in api.get("/v1/changes")] == ["show", "change", "hide", "show", "hide"]


def test_search_pages_in_one_order_follows_changes_and_takes_the_read_key(api):
    whole = ids(api.get("/v1/search", q="guitar recipe wicket", n=100))
    assert [id_ for page in api.pages("/v1/search", q="guitar recipe wicket", n=4) for id_ in ids(page)] == whole
    api.call("PATCH", at_path("items", whole[0]), {"hidden": True})
    assert whole[0] not in ids(api.get("/v1/search", q="guitar recipe wicket"))
    api.post("items", [{"item_id": "new", "title": "xylophone duet"}])
    eventually(lambda: ids(api.get("/v1/search", q="xylophone")) == ["new"])
    found = api.http.get("/v1/search?q=music&explain=true&user_id=u", headers=bearer(api.keys.read)).json()
    assert (found["understanding"]["head"], found["items"][0]["tags"] > 0) == ("music", True)
