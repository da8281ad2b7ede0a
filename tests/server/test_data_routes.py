"""Storing, showing, changing and deleting over HTTP."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from tests.server.serving import EVENTS, ITEMS, at_path, eventually, ids
from tests.worlds import did

ODD_IDS = ["007", "7", "NA", "1e3", "9007199254740993", "a/b", "视频 1"]


def test_odd_ids_are_seven_items_each_readable_servable_and_deletable(api_of):
    api = api_of()
    assert api.post("items", [{"item_id": id_, "title": f"clip {id_}"} for id_ in ODD_IDS])["new"] == 7
    eventually(lambda: api.everything() == set(ODD_IDS))
    for deleted, id_ in enumerate(ODD_IDS, 1):
        assert api.get(at_path("items", id_))["title"] == f"clip {id_}"
        assert api.call("DELETE", at_path("items", id_)) == {"deleted": id_}
        assert api.http.get(at_path("items", id_)).status_code == 404
        assert api.everything() == set(ODD_IDS[deleted:])


def test_ids_with_the_punctuation_of_urls_name_items_and_users(api):
    odd = ["a?b=c#d", "50%", "x,y", "two\nlines", "ends/", "/starts"]
    api.post("items", [{"item_id": id_} for id_ in odd])
    api.post("users", [{"user_id": id_} for id_ in odd])
    assert [api.get(at_path("items", id_))["item_id"] for id_ in odd] == odd
    assert [api.get(at_path("users", id_))["user_id"] for id_ in odd] == odd


def test_a_number_as_an_id_keeps_all_its_digits(api):
    api.post("items", [{"item_id": 9007199254740993}, {"item_id": 7}])
    assert [api.get(f"/v1/items/{id_}")["item_id"] for id_ in (9007199254740993, 7)] == ["9007199254740993", "7"]


def test_events_given_in_reverse_are_kept_in_time_order_and_ties_in_order_of_arrival(api):
    seconds = {"music-3": 2, "music-1": 1, "music-2": 1, "music-0": 0}
    api.post("events", [{"user_id": "u", "item_id": id_, "timestamp": 1717180200 + s} for id_, s in seconds.items()])
    newest_first = api.get("/v1/users/u")["events"]
    assert [event["item_id"] for event in newest_first] == ["music-3", "music-2", "music-1", "music-0"]


def test_one_instant_in_three_spellings_is_one_stored_value(api):
    spellings = [1717180200, 1717180200000, "2024-06-01T00:00:00+05:30"]
    api.post("events", [{"user_id": "u", "item_id": f"music-{n}", "timestamp": t} for n, t in enumerate(spellings)])
    assert [event["timestamp"] for event in api.get("/v1/users/u")["events"]] == ["2024-05-31T18:30:00Z"] * 3


def test_dates_that_could_be_read_two_ways_are_refused_by_column(unchanged):
    answer = unchanged.http.post("/v1/items", json=[{"item_id": "a", "published_at": "03/04/2025"}])
    assert answer.status_code == 422
    assert "published_at" in answer.json()["detail"]


def test_an_event_with_no_time_happened_when_it_was_posted(api):
    before = datetime.now(UTC)
    api.record("u", "music-0")
    assert before <= datetime.fromisoformat(api.get("/v1/users/u")["events"][0]["timestamp"]) <= datetime.now(UTC)


def test_a_batch_with_one_bad_row_is_refused_whole_with_its_column(api):
    answer = api.http.post("/v1/items", json=[{"item_id": "good"}, {"item_id": "bad", "duration": "soon"}])
    assert answer.status_code == 422
    assert all(word in answer.json()["detail"] for word in ("duration", "soon"))
    assert api.get("/v1/status")["items"] == ITEMS.height


@pytest.mark.parametrize(
    "body", [b"", b"[{", b'{"item_id": "a"}', b"[1]", b'[{"title": "a"}]', b'[{"item_id": NaN}]', b"\xff\xfe"]
)
def test_a_body_that_is_not_a_list_of_rows_is_refused_in_words(unchanged, body):
    answer = unchanged.http.post("/v1/items", content=body)
    assert answer.status_code == 422
    assert isinstance(answer.json()["detail"], str)


@pytest.mark.parametrize("table", ["items", "events", "users"])
def test_an_empty_batch_is_no_fault(unchanged, table):
    assert unchanged.post(table, [])["read"] == 0


def test_an_unknown_event_name_is_stored_with_a_warning(api):
    stored = api.record("u", "music-0", event="poke")
    assert stored["new"] == 1
    assert "'poke'" in stored["warnings"][0]


def test_retries_with_an_event_id_are_stored_once_even_when_they_overlap(api):
    rows = [{"user_id": "u", "item_id": "music-0", "event_id": f"e{number}"} for number in range(20)]
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda _: api.post("events", rows), range(4)))
    assert sorted(answer["new"] for answer in answers) == [0, 0, 0, 20]
    assert api.get("/v1/status")["events"] == len(EVENTS) + 20


def test_a_patch_changes_only_its_keys_and_null_clears_one(api):
    before = api.get("/v1/items/music-0")
    after = api.call("PATCH", "/v1/items/music-0", {"title": "New", "author": None, "mood": "calm"})
    assert after == before | {"title": "New", "author": None, "mood": "calm"} == api.get("/v1/items/music-0")
    api.post("users", [{"user_id": "u", "language": "hi", "interests": ["cricket"]}])
    user = api.call("PATCH", "/v1/users/u", {"language": "ta"})
    assert (user["language"], user["interests"]) == ("ta", ["cricket"])


def test_an_item_as_it_is_shown_can_be_posted_back_unchanged(api):
    api.call("PATCH", "/v1/items/music-0", {"published_at": "2024-01-01", "duration": 12.5, "mood": "calm"})
    assert api.post("items", [api.get("/v1/items/music-0")])["changed"] == 0


def test_a_patch_cannot_change_an_id(unchanged):
    assert unchanged.http.patch("/v1/items/music-0", json={"item_id": "music-1"}).status_code == 422


@pytest.mark.parametrize("method", ["GET", "PATCH", "DELETE"])
@pytest.mark.parametrize("table", ["items", "users"])
def test_an_unknown_id_is_not_found(unchanged, method, table):
    answer = unchanged.http.request(method, f"/v1/{table}/nobody", json={})
    assert (answer.status_code, "'nobody' was not found" in answer.json()["detail"]) == (404, True)


def test_an_item_that_only_events_define_can_be_hidden_and_deleted(api_of):
    api = api_of(events=did("ann", "a", "b", "c") + did("bob", "a"))
    assert api.call("PATCH", "/v1/items/a", {"hidden": True})["hidden"]
    api.call("DELETE", "/v1/items/b")
    assert api.everything() == {"c"}
    assert api.http.get("/v1/items/b").status_code == 404


def test_a_deleted_user_leaves_the_store_the_served_lists_and_trending_at_once(api):
    def trending():
        return {item["item_id"]: item["reason"] for item in api.get("/v1/trending", n=500)["items"]}

    api.post("users", [{"user_id": "leaver", "interests": ["gaming"]}])
    api.record("leaver", "gaming-11")
    eventually(lambda: trending()["gaming-11"] == "trending")
    page = api.feed("leaver", n=5)

    assert api.call("DELETE", "/v1/users/leaver") == {"deleted": "leaver"}
    assert api.http.get("/v1/users/leaver").status_code == 404
    assert api.workspace.store.served.session(page["request_id"]) == []
    assert api.get("/v1/status")["events"] == len(EVENTS)
    eventually(lambda: trending()["gaming-11"] != "trending")
    assert ids(api.feed("leaver")) == ids(api.feed("stranger"))


@pytest.mark.parametrize("new_database_url", ["sqlite"], indirect=True)
def test_no_file_keeps_the_id_of_a_deleted_user(api, tmp_path):
    def holders():
        return [path.name for path in tmp_path.rglob("*") if path.is_file() and b"leaver-4711" in path.read_bytes()]

    api.record("leaver-4711", "gaming-1", "gaming-2")
    api.feed("leaver-4711")
    api.workspace.build(effort="quick")
    assert holders()
    api.call("DELETE", "/v1/users/leaver-4711")
    assert holders() == []
