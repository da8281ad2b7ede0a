"""Gorse's API, as its own Python client meets it on a real port."""

import asyncio
import inspect
import socket
import threading
from contextlib import ExitStack, contextmanager
from datetime import datetime

import httpx
import pytest
import uvicorn
from gorse import AsyncGorse, Gorse, GorseException

from tests.server.serving import PATIENCE, Api, configured, eventually, from_now, ids
from tests.worlds import did, topic
from warmfeed import Workspace
from warmfeed.server.app import create_app

MORNING, NOON, EVENING = (f"2024-03-01T{hour}:00:00Z" for hour in ("08", "12", "20"))
NO_TIME = "0001-01-01T00:00:00Z"
ONE, NONE = {"RowAffected": 1}, {"RowAffected": 0}
on_sqlite = pytest.mark.parametrize("new_database_url", ["sqlite"], indirect=True)


@contextmanager
def on_a_port(folder):
    with Workspace(folder) as workspace, socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(create_app(workspace), log_config=None, ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            eventually(lambda: server.started or not thread.is_alive())
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            with httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as http:
                api = Api(http, folder)
                api.workspace, api.gorse = workspace, Gorse(url, api.keys.full.decode(), PATIENCE)
                yield api
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def start(database_url, monkeypatch):
    """In the place of the usual one, so that `api` and `api_of` listen on a port."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ExitStack() as running:
        yield lambda folder: running.enter_context(on_a_port(folder))


@pytest.fixture
def empty(api_of):
    return api_of()


def item(item_id, **fields):
    blank = {"IsHidden": False, "Categories": [], "Timestamp": NO_TIME, "Labels": None, "Comment": ""}
    return {"ItemId": item_id, **blank, **fields}


def feedback(kind, user_id, item_id, timestamp=NOON, **fields):
    return {"FeedbackType": kind, "UserId": user_id, "ItemId": item_id, "Timestamp": timestamp, **fields}


def recommended(api, user_id, **options):
    return [score.id for score in api.gorse.get_recommend(user_id, **options)]


def scored(scores):
    return [score["Id"] for score in scores]


def listed(api, path, **query):
    return scored(api.get(f"/api/{path}", **query))


def status_of(call, *arguments, **options):
    with pytest.raises(GorseException) as raised:
        call(*arguments, **options)
    return raised.value.status_code


class Recording:
    """Either client as a blocking one, which notes what was called."""

    def __init__(self, client):
        self.client, self.called = client, set()

    def __getattr__(self, name):
        def call(*arguments, **options):
            answer = getattr(self.client, name)(*arguments, **options)
            return asyncio.run(answer) if inspect.iscoroutine(answer) else answer

        self.called.add(name)
        return call


@pytest.mark.parametrize("kind", [Gorse, AsyncGorse])
def test_every_call_of_the_client_works_from_an_empty_store(empty, kind):
    gorse = Recording(kind(empty.gorse.entry_point, empty.gorse.api_key))
    users = [{"UserId": f"u{n}", "Labels": ["jazz", f"l{n}"], "Comment": "someone"} for n in range(3)]
    assert gorse.insert_user(users[0]) == ONE
    assert gorse.insert_users(users[1:]) == {"RowAffected": 2}
    assert gorse.get_user("u1") == users[1]
    first, cursor = gorse.get_users(2)
    assert (first, gorse.get_users(2, cursor)) == (users[:2], (users[2:], ""))

    genres = {"a": "jazz", "b": "jazz", "c": "rock", "d": "rock"}
    items = [
        item(id_, Labels=[genre], Categories=["music", genre], Timestamp=NOON, Comment=f"Late {genre} night")
        for id_, genre in genres.items()
    ]
    assert [gorse.insert_item(one) for one in items] == [ONE] * 4
    assert gorse.get_item("a") == items[0]
    first, cursor = gorse.get_items(2)
    assert (first, gorse.get_items(2, cursor)) == (items[:2], (items[2:], ""))
    eventually(lambda: len(empty.everything()) == 4)
    assert gorse.search_items("Rock night", 2) == items[2:]
    assert gorse.search_items("polka") == []
    assert scored(gorse.get_neighbors("c", n=1)) == ["d"]
    assert scored(gorse.session_recommend([feedback("like", "", "c")], n=1)) == ["d"]

    assert gorse.insert_feedback("like", "u0", "a", NOON) == ONE
    assert gorse.insert_feedbacks([feedback("read", "u0", "c"), feedback("read", "u1", "c")]) == {"RowAffected": 2}
    read = feedback("read", "u0", "c", Value=0, Updated=NOON, Comment="")
    assert gorse.list_feedbacks("read", "u0") == [read]
    first, cursor = gorse.get_feedbacks(2)
    assert (first[1:], gorse.get_feedbacks(2, cursor)) == ([read], ([read | {"UserId": "u1"}], ""))
    best, other = gorse.get_recommend("u0")
    assert (best.id, other.id, best.score > other.score) == ("b", "d", True)

    assert gorse.delete_feedback("u0", "a") == ONE
    assert gorse.list_feedbacks("like", "u0") == []
    assert gorse.update_item("a", is_hidden=True, labels=["x"]) == ONE
    assert gorse.get_item("a") == items[0] | {"IsHidden": True, "Labels": ["x"]}
    assert (gorse.delete_user("u0"), status_of(gorse.get_user, "u0")) == (ONE, 404)
    assert gorse.list_feedbacks("read", "u0") == []
    assert (gorse.delete_item("c"), status_of(gorse.get_item, "c")) == (ONE, 404)
    assert gorse.get_feedbacks(10) == ([], "")
    assert gorse.called == {name for name in vars(kind) if not name.startswith("_")}


def test_post_adds_to_a_value_and_keeps_the_first_time_where_put_replaces_both(empty):
    def stored():
        (one,) = empty.gorse.list_feedbacks("play", "u")
        return one["Value"], one["Timestamp"], one["Updated"]

    empty.gorse.insert_feedback("play", "u", "a", MORNING, 1.5)
    empty.gorse.insert_feedback("play", "u", "a", NOON, 2)
    assert stored() == (3.5, MORNING, NOON)
    assert empty.call("PUT", "/api/feedback", [feedback("play", "u", "a", EVENING, Value=1)]) == ONE
    assert stored() == (1, EVENING, EVENING)


def test_read_means_shown_and_every_type_reads_back_as_it_was_sent(empty):
    kinds = ["read", "Add-To-Cart", "like"]
    empty.gorse.insert_feedbacks([feedback(kind, "u", "a", Value=n) for n, kind in enumerate(kinds)])
    assert {event["event"] for event in empty.get("/v1/users/u")["events"]} == {"impression", "add_to_cart", "like"}
    for path in "user/u/feedback", "user/u/feedback/", "item/a/feedback/", "feedback/u/a":
        assert [one["FeedbackType"] for one in empty.get(f"/api/{path}")] == kinds
    for kind in kinds:
        one = empty.get(f"/api/feedback/{kind}/u/a")
        assert empty.get(f"/api/item/a/feedback/{kind}") == empty.get(f"/api/feedback/{kind}")["Feedback"] == [one]
    assert [len(empty.gorse.list_feedbacks(kind, "u")) for kind in ("like>=2", "like>2", "read<1")] == [1, 0, 1]
    assert empty.call("DELETE", "/api/feedback/read/u/a") == ONE
    assert empty.get("/api/feedback/read/u/a") == {}
    assert empty.gorse.delete_feedback("u", "a") == {"RowAffected": 2}


def test_feedback_adds_unknown_users_and_items_and_changes_no_known_one(api):
    api.gorse.insert_user(known := {"UserId": "known", "Labels": ["music"], "Comment": "kept"})
    api.gorse.update_item("music-1", is_hidden=True)
    api.gorse.delete_item("music-2")
    before = api.get("/v1/items/music-3")
    named = ("music-1", "music-2", "music-3", "unheard")
    api.gorse.insert_feedbacks([feedback("like", user, id_) for user in ("known", "stranger") for id_ in named])
    assert api.gorse.get_users(10) == ([known, {"UserId": "stranger", "Labels": None, "Comment": ""}], "")
    assert (api.gorse.get_item("unheard"), api.get("/v1/items/music-3")) == (item("unheard"), before)
    assert (api.gorse.update_item("music-2", is_hidden=False), api.gorse.delete_item("music-2")) == (NONE, NONE)
    assert status_of(api.gorse.get_item, "music-2") == 404
    eventually(lambda: "unheard" in api.everything())
    assert not {"music-1", "music-2"} & api.everything()


@on_sqlite
def test_new_items_join_the_domain_that_is_served(api_of):
    api = api_of([{"item_id": "old", "domain": "news", "title": "Old news"}])
    api.gorse.insert_item(item("posted"))
    api.gorse.insert_feedback("like", "u", "implied", NOON)
    eventually(lambda: set(recommended(api, "other")) == {"old", "posted", "implied"})


@on_sqlite
def test_where_events_define_the_items_feedback_leaves_it_so(api_of):
    api = api_of(events=did("u", "a", "b"))
    api.gorse.insert_feedback("like", "v", "c", NOON)
    api.workspace.build(effort="quick")
    eventually(lambda: api.snapshot() == 2)
    assert set(recommended(api, "other")) == {"a", "b", "c"}
    assert api.gorse.get_user("u") == {"UserId": "u", "Labels": None, "Comment": ""}


def test_labels_of_any_shape_read_back_and_their_strings_are_tags(empty):
    shapes = [None, [], "one", 7, [0.5, 2], ["b", " a", "b", "x,y|z"], {"é": {"k": ["v\0", "w" * 2000, None, True]}}]
    shapes.append({"genres": ["Drama", "War"], "embedding": [0.25, -1e-9]})
    for labels in shapes:
        user, sent = {"UserId": "u", "Labels": labels, "Comment": ""}, feedback("like", "u", "a", Labels=labels)
        empty.gorse.insert_item(item("a", Labels=labels))
        empty.gorse.insert_user(user)
        empty.gorse.insert_feedbacks([sent])
        assert (empty.gorse.get_item("a"), empty.gorse.get_user("u")) == (item("a", Labels=labels), user)
        assert empty.gorse.list_feedbacks("like", "u")[0].get("Labels") == labels
    assert empty.get("/v1/items/a")["tags"] == empty.get("/v1/users/u")["interests"] == ["Drama", "War"]
    empty.call("PATCH", "/v1/items/a", {"tags": ["edited"]})
    assert empty.gorse.get_item("a")["Labels"] == ["edited"]


def test_post_overwrites_gorses_fields_and_patch_only_those_that_it_names(empty):
    full = item("a", IsHidden=True, Categories=["x"], Timestamp="2024-03-01T12:00:10.25Z", Labels=["l"], Comment="c")
    assert empty.call("POST", "/api/items", [{key.lower(): value for key, value in full.items()}]) == ONE
    empty.call("PATCH", "/v1/items/a", {"author": "kept"})
    empty.gorse.update_item("a", comment="", categories=[])
    assert empty.gorse.get_item("a") == full | {"Comment": "", "Categories": []}
    empty.gorse.insert_item({"ItemId": "a"})
    assert (empty.gorse.get_item("a"), empty.get("/v1/items/a")["author"]) == (item("a"), "kept")
    empty.gorse.insert_user({"UserId": "u", "Labels": ["l"], "Comment": "c"})
    assert [empty.call("PATCH", f"/api/user/{id_}", {"Comment": "d"}) for id_ in "uv"] == [ONE, NONE]
    assert empty.gorse.get_users(5)[0] == [{"UserId": "u", "Labels": ["l"], "Comment": "d"}]


def test_an_item_is_in_each_of_its_categories_and_several_asked_for_mean_all(api_of):
    api = api_of(settings='[[rules]]\naction = "block"\ncategory = "banned"')
    held = {"xy": ["x", "y"], "yx": ["y", "z/child", "x"], "x": ["x"], "y": ["y"], "none": [], "out": ["x", "banned"]}
    sent = [item(id_, Categories=names, Labels=["same"]) for id_, names in (held | {"anchor": []}).items()]
    api.call("POST", "/api/items", [*sent, item("unlike", Labels=["other"])])
    eventually(api.everything)
    assert {id_: api.gorse.get_item(id_)["Categories"] for id_ in held} == held
    assert set(recommended(api, "u", category="x")) == set(ids(api.feed("u", category="x"))) == {"xy", "yx", "x"}
    assert recommended(api, "u", category="z/child") == recommended(api, "u", category="z") == ["yx"]
    assert set(api.get("/api/recommend/u", category=["x", "y", ""])) == {"xy", "yx"}
    for path in "latest", "popular", "item/anchor/neighbors":
        assert set(listed(api, path, category=["y", "x"])) == {"xy", "yx"}
        assert set(listed(api, f"{path}/y")) == {"xy", "yx", "y"}
    api.call("PUT", "/api/item/x/category/y")
    api.call("DELETE", "/api/item/xy/category/x")
    assert [api.gorse.get_item(id_)["Categories"] for id_ in ("x", "xy")] == [["x", "y"], ["y"]]
    eventually(lambda: set(api.get("/api/recommend/u", category=["x", "y"])) == {"x", "yx"})


def test_offsets_cut_one_list_and_only_the_page_is_logged(usual_site, start):
    api = start(usual_site(settings='[experiment]\nname = "trial"\n[experiment.arms.only]'))
    whole = api.get("/api/recommend/music-fan0", n=100)
    assert (len(set(whole)), topic(whole[0])) == (69, "music")
    assert [id_ for at in range(0, 77, 7) for id_ in recommended(api, "music-fan0", n=7, offset=at)] == whole
    api.get("/v1/experiment")
    assert api.workspace.store.served.outcomes("trial")[0]["items"].list.len().sum() == 2 * 69
    for path in "popular", "latest", "item/music-0/neighbors":
        assert listed(api, path, n=3) + listed(api, path, n=4, offset=3) == listed(api, path, n=7)


@on_sqlite
def test_an_arm_for_the_callers_own_feed_leaves_no_gorse_client_without_one(usual_site, start):
    api = start(usual_site(settings='[experiment]\nname = "trial"\n[experiment.arms.theirs]\nown_feed = true'))
    assert len(recommended(api, "u")) == 10


def test_written_back_items_are_not_shown_again_once_the_delay_has_passed(api):
    shown = recommended(api, "music-fan0", n=5, write_back_type="read")
    assert [one["ItemId"] for one in api.gorse.list_feedbacks("read", "music-fan0")] == shown
    assert not set(shown) & set(recommended(api, "music-fan0", n=100))
    assert not set(shown) & set(listed(api, "popular", n=100, **{"user-id": "music-fan0"}))

    later = {"write_back_type": "read", "write_back_delay": "1h30m"}
    whole = recommended(api, "travel-fan0", n=10)
    assert [id_ for at in (0, 5) for id_ in recommended(api, "travel-fan0", n=5, offset=at, **later)] == whole
    assert api.gorse.list_feedbacks("read", "travel-fan0") == []
    due = datetime.fromisoformat(api.get(f"/api/feedback/read/travel-fan0/{whole[0]}")["Timestamp"])
    assert from_now(minutes=85) < due.isoformat() < from_now(minutes=90)

    # Showing an item again does not put off its time.
    (first,) = recommended(api, "gaming-fan0", n=1, write_back_type="read", write_back_delay="0.5s")
    api.gorse.insert_feedback("read", "gaming-fan0", first, from_now(hours=1))
    eventually(lambda: first not in recommended(api, "gaming-fan0", n=100))


@on_sqlite
def test_a_session_follows_its_likes_leaves_out_all_that_it_names_and_stores_nothing(api):
    marks = api.workspace.store.marks()
    session = [feedback("like", "", "science-5"), *(feedback("read", "", f"science-{n}", EVENING) for n in range(3))]
    session += [feedback("read", "", f"travel-{n}", EVENING) for n in range(3)]
    found = scored(api.gorse.session_recommend(session, n=100))
    assert (topic(found[0]), len(found)) == ("science", 65)
    assert not {one["ItemId"] for one in session} & set(found)
    assert {topic(id_) for id_ in scored(api.call("POST", "/api/session/recommend/outdoors/travel", []))} == {"travel"}
    assert api.workspace.store.marks() == marks


@on_sqlite
def test_latest_is_by_time_which_is_the_score(empty):
    times = {"undated": "", "noon": NOON, "evening": EVENING, "hidden": EVENING, "morning": MORNING}
    empty.call("POST", "/api/items", [item(id_, Timestamp=at, IsHidden=id_ == "hidden") for id_, at in times.items()])
    latest = eventually(lambda: empty.get("/api/latest"))
    assert scored(latest) == listed(empty, "non-personalized/latest") == ["evening", "noon", "morning", "undated"]
    assert latest[1]["Score"] == datetime.fromisoformat(NOON).timestamp()


@on_sqlite
def test_the_read_only_key_gets_lists_unless_they_write_back_and_health_needs_none(api):
    reader = Gorse(api.gorse.entry_point, api.keys.read.decode())
    assert all((reader.get_recommend("u"), reader.get_neighbors("music-0"), reader.session_recommend([])))
    assert status_of(reader.get_recommend, "u", write_back_type="read") == 403
    assert status_of(reader.list_feedbacks, "click", "music-fan0") == status_of(reader.search_items, "guitar") == 403
    assert status_of(Gorse(api.gorse.entry_point, "wrong").get_recommend, "u") == 401
    del api.http.headers["Authorization"]
    assert api.get("/api/health/live")["Ready"] is api.get("/api/health/ready")["Ready"] is True
    api.http.headers["X-API-Key"] = reader.api_key
    for path in "recommend/u?write-back-type=&write%2Dback-type=read", "item/neighbors", "item/a/feedback/neighbors":
        assert api.http.get(f"/api/{path}").status_code == 403
    assert listed(api, "item-to-item/neighbors/music-0") == listed(api, "item/music-0/neighbors/")
    assert listed(api, "non-personalized/popular") == listed(api, "popular/", n="")


def test_what_cannot_be_done_is_refused_with_a_reason_and_stores_nothing(tmp_path, database_url, start):
    with configured(tmp_path, database_url, server="rebuild_minutes = 0\nmax_batch = 20") as workspace:
        workspace.import_(events=did("busy", *map(str, range(21))))
    api, good = start(tmp_path), feedback("like", "u", "a")
    marks = api.workspace.store.marks()
    gets = {
        404: ["user/u/neighbors", "user-to-user/n/u", "collaborative-filtering/u", "non-personalized/weekly"],
        413: ["items?n=21", "items?q=a&n=21", "user/busy/feedback"],
        422: ["users?cursor=zz", "items?cursor=00", "feedback?cursor=61", "feedback?cursor=" + "39" * 30],
    }
    gets[404] += ["item-to-item/mine/a", "item/nul%00", "user/nul%00"]
    gets[422] += ["feedback/%20", "recommend/nul%00", "recommend/%20", "recommend/u/a|b", "latest?n=501"]
    gets[422] += [f"recommend/u?{query}" for query in ("n=0", "n=x", "offset=-1", "offset=5000")]
    gets[422] += [f"recommend/u?write-back-delay={delay}" for delay in ("10", "1d", "9" * 20 + "h")]
    faults = [{"UserId": ""}, {"FeedbackType": " "}, {"Timestamp": "soon"}, {"Value": "x"}, {"Comment": "\0"}]
    posts = [("feedback", [good, good | fault]) for fault in faults]
    posts += [("feedback", good), ("users", [7]), ("item", {}), ("item", item("a", Categories=["a|b"]))]
    answers = [(api.http.get(f"/api/{path}"), status) for status, paths in gets.items() for path in paths]
    answers += [(api.http.post(f"/api/{path}", json=body), 422) for path, body in posts]
    answers += [(api.http.post("/api/feedback", json=[good] * 21), 413)]
    for answer, status in answers:
        assert (answer.status_code, bool(answer.json()["detail"])) == (status, True), answer.url
    assert (api.workspace.store.marks(), api.gorse.get_users(5)) == (marks, ([], ""))
    assert api.gorse.get_neighbors("unknown") == []
    assert [api.call("POST", f"/api/{path}", []) for path in ("items", "users", "feedback")] == [NONE] * 3
