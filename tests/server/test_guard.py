"""Keys and limits."""

import json
import re
import stat

import pytest
from fastapi.routing import iter_route_contexts

from tests.server.serving import bearer, configured, in_process
from warmfeed import InputError
from warmfeed.server.keys import Keys

OPEN = {"/health", "/health/live"}
DOOR = {("GET", "/login"): 200, ("GET", "/assets/x"): 422}
LIMITS = "rebuild_minutes = 0\nmax_body_mb = 0.01\nmax_upload_mb = 0.02\nmax_batch = 5\nmax_n = 30"


def routes(api):
    """Every method and path that the app has, whether or not its OpenAPI file shows it."""
    routes = iter_route_contexts(api.http.app.routes)
    found = {(method, re.sub(r"\{.*?\}", "x", route.path)) for route in routes for method in route.methods}
    assert {("GET", "/openapi.json"), ("GET", "/metrics"), ("DELETE", "/v1/users/x")} <= found
    return found


def statuses(api, headers):
    answers = {}
    for method, path in routes(api) | {("GET", "/no/such/route"), ("GET", "/health/../v1/status"), ("GET", "/")}:
        request = api.http.build_request(method, path)
        del request.headers["Authorization"]
        request.headers.update(headers)
        answers[method, path] = api.http.send(request).status_code
    return answers


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    with in_process(configured(tmp_path_factory.mktemp("limited"), server=LIMITS).path) as api:
        yield api


@pytest.mark.parametrize(
    "headers",
    [{}, {"Authorization": "Bearer"}, {"Authorization": "Bearer wrong"}, {"X-API-Key": ""}, {"X-API-Key": "wrong"}],
)
def test_without_the_key_every_route_but_health_and_the_login_answers_401(unchanged, headers):
    answers = statuses(unchanged, headers)
    probes = (*OPEN, "/api/health/live", "/api/health/ready")
    assert {route: status for route, status in answers.items() if status != 401} == {
        ("GET", p): 200 for p in probes
    } | DOOR


def test_the_read_only_key_gets_lists_and_nothing_else(unchanged):
    answers = statuses(unchanged, bearer(unchanged.keys.read))
    ours = {route: status for route, status in answers.items() if status != 403 and not route[1].startswith("/api/")}
    assert ours == {
        **{("GET", path): 200 for path in (*OPEN, "/v1/feed", "/v1/trending")},
        ("GET", "/v1/similar"): 422,
        ("GET", "/v1/stories"): 422,
        ("GET", "/v1/search"): 422,
        ("POST", "/v1/rank"): 422,
    }
    assert {status for (method, _), status in answers.items() if method in ("PUT", "PATCH", "DELETE")} == {403}


def test_a_key_that_is_not_ascii_is_merely_wrong(unchanged):
    answer = unchanged.http.get("/v1/feed", headers={"Authorization": "Bearer ключ".encode()})
    assert (answer.status_code, answer.headers["WWW-Authenticate"]) == (401, "Bearer")


def test_keys_are_made_once_for_the_owners_eyes_and_never_shown(tmp_path, monkeypatch, caplog):
    monkeypatch.delenv("WARMFEED_API_KEY", raising=False)
    monkeypatch.delenv("WARMFEED_READ_KEY", raising=False)
    caplog.set_level("INFO", "warmfeed")
    keys = Keys.load(tmp_path)
    assert keys == Keys.load(tmp_path)
    assert "api-key" in caplog.text
    for key, name in zip(keys, ("api-key", "read-key"), strict=True):
        assert len(key) >= 32
        assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600
        assert key.decode() not in caplog.text + repr(keys)


def test_keys_from_the_environment_win_and_must_differ(tmp_path, monkeypatch):
    Keys.load(tmp_path)
    monkeypatch.setenv("WARMFEED_API_KEY", "chosen")
    assert Keys.load(tmp_path).full == b"chosen"
    monkeypatch.setenv("WARMFEED_READ_KEY", "chosen")
    with pytest.raises(InputError, match="same as the API key"):
        Keys.load(tmp_path)


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("path", "size"), [("/v1/items", 11_000), ("/v1/rank", 11_000), ("/v1/media", 22_000)])
def test_a_body_over_the_limit_is_refused_with_the_limit_and_leaves_nothing(limited, path, size, chunked):
    body = json.dumps([{"item_id": "large", "title": "x" * size}]).encode()
    answer = limited.http.post(path, content=iter([body[:5000], body[5000:]]) if chunked else body)
    assert ("content-length" not in answer.request.headers) == chunked
    assert (answer.status_code, "MB" in answer.json()["detail"]) == (413, True)
    assert limited.http.get("/v1/items/large").status_code == 404
    assert not list(limited.folder.glob("media/uploads/*"))


@pytest.mark.parametrize(("count", "status"), [(5, 200), (6, 413)])
def test_rows_and_ids_are_taken_up_to_the_limit_on_a_batch(limited, count, status):
    some = [f"i{number}" for number in range(count)]
    answers = [
        *(
            limited.http.post(f"/v1/{t}", json=[{"item_id": i, "user_id": i} for i in some])
            for t in ("items", "events")
        ),
        limited.http.post("/v1/users", json=[{"user_id": id_} for id_ in some]),
        limited.http.post("/v1/rank", json={"item_ids": some}),
        limited.http.get("/v1/feed", params={"exclude": ",".join(some)}),
        limited.http.get("/v1/feed", params={"recent": some}),
    ]
    assert [answer.status_code for answer in answers] == [status] * 6
    assert status == 200 or all("limit of 5" in answer.json()["detail"] for answer in answers)


@pytest.mark.parametrize("path", ["/v1/feed?", "/v1/trending?", "/v1/similar?item_id=x&"])
def test_n_over_the_limit_is_refused_with_the_limit(limited, path):
    assert limited.http.get(f"{path}n=30").status_code != 422
    answer = limited.http.get(f"{path}n=31")
    assert (answer.status_code, answer.json()["detail"]) == (422, "n is 31, and the limit is 30.")


@pytest.mark.parametrize("depth", [40, 100_000])
@pytest.mark.parametrize("path", ["/v1/items", "/v1/events", "/v1/users", "/v1/rank"])
def test_deep_nesting_is_refused(unchanged, path, depth):
    body = '[{"item_id": "a", "user_id": "a", "extra": ' + "[" * depth + "]" * depth + "}]"
    assert unchanged.http.post(path, content=body).status_code == 422


def test_ids_that_no_database_can_hold_are_refused_or_not_found(api):
    for id_ in "x" * 3000, "nul\0":
        assert api.http.get("/v1/feed", params={"user_id": id_}).status_code == 422
        assert api.http.post("/v1/events", json=[{"user_id": id_, "item_id": "a"}]).status_code == 422
        assert api.http.get("/v1/similar", params={"item_id": id_}).status_code == 404
    for method in "GET", "PATCH", "DELETE":
        assert {api.http.request(method, f"/v1/{t}/nul%00", json={}).status_code for t in ("items", "users")} == {404}
