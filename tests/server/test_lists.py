"""Feeds and the other lists over HTTP: what is in them, and how soon a write shows."""

import math
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from tests.server.serving import EVENTS, ITEMS, configured, eventually, from_now, ids, in_process, share
from tests.worlds import TOPICS, did, tiny_model, videos
from warmfeed import Workspace

LISTS = {
    "feed": ("/v1/feed", {"user_id": "music-fan0"}),
    "anonymous": ("/v1/feed", {}),
    "similar": ("/v1/similar", {"item_id": "music-0"}),
    "trending": ("/v1/trending", {}),
}
each_list = pytest.mark.parametrize(("path", "query"), LISTS.values(), ids=LISTS)


def test_a_feed_has_distinct_items_with_scores_and_reasons_and_none_that_the_user_liked(api):
    page = api.feed("music-fan0")
    assert len(set(ids(page))) == 20
    assert not {"music-0", "music-1", "music-2"} & set(ids(page))
    assert all(math.isfinite(item["score"]) and item["reason"] for item in page["items"])
    assert (page["fallback"], page["experiment"], page["arm"], page["own_feed"]) == (False, None, None, False)


def test_what_is_served_is_what_python_recommends(unchanged):
    assert ids(unchanged.feed("travel-fan1")) == unchanged.workspace.recommend("travel-fan1")["item_id"].to_list()


def test_requests_that_arrive_together_get_what_each_would_alone(api):
    asked = [(f"{name}-fan{n % 2}", {"n": 5 + n % 3, "exclude": f"{name}-{n}"}) for name in TOPICS for n in range(6)]
    alone = [ids(api.feed(user, **query)) for user, query in asked]
    with ThreadPoolExecutor(12) as threads:
        assert list(threads.map(lambda one: ids(api.feed(one[0], **one[1])), asked)) == alone


def test_an_empty_workspace_serves_what_is_posted_before_any_build(api_of):
    api = api_of()
    assert (api.feed("ann")["items"], api.get("/v1/trending")["items"], api.snapshot()) == ([], [], None)
    api.post("items", videos(5, ["music"]).to_dicts())
    eventually(lambda: len(api.feed("ann")["items"]) == 5)
    api.record("ann", "music-0")
    assert sorted(ids(api.feed("ann"))) == ["music-1", "music-2", "music-3", "music-4"]


def test_two_likes_of_a_new_user_shape_their_next_feed(api):
    assert share(api.feed("newcomer", n=6), "science") <= 0.5
    api.record("newcomer", "science-0", "science-1")
    assert share(api.feed("newcomer", n=6), "science") > 0.5


def test_likes_of_many_users_make_an_item_trend_and_repeats_of_one_do_not(api):
    api.record("keen", *["music-11"] * 50)
    api.post("events", [{"user_id": f"u{number}", "item_id": "travel-11"} for number in range(10)])
    assert eventually(lambda: ids(api.get("/v1/trending", n=1)) == ["travel-11"])


def test_an_item_titled_like_an_old_one_has_neighbours_and_reaches_a_feed_with_no_rebuild(api_of, tmp_path_factory):
    api = api_of(ITEMS, EVENTS, text_model=tiny_model(tmp_path_factory))
    api.post("items", [{"item_id": "fresh", "title": api.get("/v1/items/travel-0")["title"] + " again"}])
    assert "travel-0" in eventually(lambda: ids(api.get("/v1/similar", item_id="fresh", n=3)))
    assert "fresh" in ids(api.feed("travel-fan0"))
    assert api.snapshot() == 1


def test_work_that_a_stopped_server_left_undone_is_done_by_the_next(usual_site, monkeypatch):
    folder = usual_site()
    with monkeypatch.context() as patch, in_process(folder) as api:
        patch.setattr(api.workspace.live, "caught_up", lambda view: view)
        api.post("items", [{"item_id": "queued", "title": "guitar chorus melody", "tags": ["music"]}])
        api.record("ann", "queued")
        assert "queued" not in api.everything()
    with in_process(folder) as api:
        eventually(lambda: ids(api.get("/v1/trending", n=1)) == ["queued"])
        assert share(api.get("/v1/similar", item_id="queued", n=5), "music") == 1


def test_hidden_deleted_and_expired_items_leave_every_list_and_older_cursors_and_pages_stay_full(api, monkeypatch):
    # A takedown must not wait for the work in the background.
    monkeypatch.setattr(api.workspace.live, "caught_up", lambda view: view)
    gone = set()
    for path, query in LISTS.values():
        first = api.get(path, n=3, **query)
        hidden, deleted, expired = ids(api.get(path, n=3, cursor=first["cursor"], **query))
        api.call("PATCH", f"/v1/items/{hidden}", {"hidden": True})
        api.call("DELETE", f"/v1/items/{deleted}")
        api.call("PATCH", f"/v1/items/{expired}", {"expires_at": from_now(seconds=-1)})
        gone |= {hidden, deleted, expired}
        for page in api.get(path, n=3, cursor=first["cursor"], **query), api.get(path, n=3, **query):
            assert len(set(ids(page)) - gone) == 3
    assert api.everything() == set(ITEMS["item_id"]) - gone
    assert api.post("rank", {"user_id": "music-fan0", "item_ids": sorted(gone)})["omitted"] == sorted(gone)


def test_items_expire_and_appear_by_the_clock_with_no_write(api):
    soon = from_now(seconds=1)
    api.post("items", [{"item_id": "music-0", "expires_at": soon}, {"item_id": "music-1", "published_at": soon}])
    api.post("items", [{"item_id": "music-2", "published_at": from_now(days=1)}])
    assert eventually(lambda: set(ITEMS["item_id"]) - api.everything() == {"music-0", "music-2"})


def test_an_item_that_is_no_longer_hidden_comes_back(api):
    for hidden in True, False:
        api.call("PATCH", "/v1/items/music-0", {"hidden": hidden})
        assert ("music-0" not in api.everything()) == hidden


@each_list
def test_excluded_items_are_left_out_of_a_full_page_and_no_event_is_recorded(unchanged, path, query):
    three = ids(unchanged.get(path, n=3, **query))
    for spelling in three, ",".join(three):
        assert len(set(ids(unchanged.get(path, n=5, exclude=spelling, **query))) - set(three)) == 5
    assert unchanged.get("/v1/status")["events"] == len(EVENTS)


def test_an_id_with_a_comma_can_be_excluded(api_of):
    api = api_of([{"item_id": id_} for id_ in ("a,b", "a", "b")])
    assert sorted(ids(api.feed("ann", exclude="a,b"))) == ["a", "b"]


def test_served_is_not_seen_until_the_client_says_so(api):
    first, again = api.feed("music-fan0", n=5), api.feed("music-fan0", n=5)
    assert ids(first) == ids(again)
    assert first["request_id"] != again["request_id"]
    assert api.get("/v1/status")["events"] == len(EVENTS)

    (logged,) = eventually(lambda: api.workspace.store.served.session(first["request_id"]))
    assert (logged.user_id, list(logged.items)) == ("music-fan0", ids(first))

    top = first["items"][0]
    api.record("music-fan0", top["item_id"], event="impression", request_id=first["request_id"])
    scores = {item["item_id"]: item["score"] for item in api.feed("music-fan0")["items"]}
    assert scores.get(top["item_id"], 0) < top["score"]
    assert api.workspace.export("events")["request_id"].drop_nulls().to_list() == [first["request_id"]]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """1,200 items, of which each of the filters passes 12."""
    rare = {
        "category": {"category": "rare/birds"},
        "tag": {"tags": ["music", "Rare"]},
        "language": {"language": "hi"},
        "domain": {"domain": "news"},
    }
    few = [
        row | {"item_id": f"{name}-{number}"} | columns
        for name, columns in rare.items()
        for number, row in enumerate(videos(12, ["music"]).to_dicts())
    ]
    with configured(tmp_path_factory.mktemp("large")) as workspace:
        workspace.build(pl.concat([videos(192), pl.DataFrame(few)], how="diagonal"), EVENTS, effort="quick")
    with in_process(workspace.path) as api:
        yield api


@each_list
@pytest.mark.parametrize(
    ("name", "value"), [("category", "rare"), ("tag", "rare"), ("language", "Hindi"), ("domain", "news")]
)
def test_a_filter_on_one_item_in_a_hundred_fills_a_page(large, path, query, name, value):
    page = large.get(path, n=10, **query, **{name: value})
    assert (len(page["items"]), share(page, name)) == (10, 1)


@each_list
def test_a_filter_that_nothing_passes_gives_an_empty_last_page(unchanged, path, query):
    page = unchanged.get(path, tag="knitting", **query)
    assert (page["items"], page["cursor"]) == ([], None)


@pytest.mark.parametrize("query", [{"catgory": "music"}, {"language": "not a language"}, {"n": 0}, {"n": "ten"}])
def test_a_mistyped_parameter_is_refused_and_not_passed_over(unchanged, query):
    answer = unchanged.http.get("/v1/feed", params=query)
    assert answer.status_code == 422
    assert next(iter(query)) in answer.json()["detail"]


def test_asking_for_fifty_where_four_are_eligible_gives_four(api_of):
    page = api_of(videos(5, ["music"]), did("ann", "music-0")).feed("ann", n=50)
    assert (sorted(ids(page)), page["cursor"]) == (["music-1", "music-2", "music-3", "music-4"], None)
    assert all(math.isfinite(item["score"]) for item in page["items"])


def test_an_item_with_no_events_has_content_neighbours_and_an_unknown_one_is_not_found(unchanged):
    assert share(unchanged.get("/v1/similar", item_id="cooking-11", n=5), "cooking") == 1
    answer = unchanged.http.get("/v1/similar", params={"item_id": "nothing"})
    assert (answer.status_code, answer.json()["detail"]) == (404, "The item 'nothing' was not found.")


def test_declared_language_and_interests_shape_a_first_page(api_of):
    items = [
        {"item_id": f"{language}{name}-{number}", "language": language, "tags": [name]}
        for language in ("hi", "zh")
        for name in ("cricket", "cooking")
        for number in range(10)
    ]
    api = api_of(items)
    declared = {"asha": ("Hindi", "cricket"), "bo": ("Chinese", "cooking")}
    api.post("users", [{"user_id": user, "language": a, "interests": [b]} for user, (a, b) in declared.items()])
    assert share(api.feed("asha", n=5), "hicricket") >= 0.8
    assert share(api.feed("bo", n=5), "zhcooking") >= 0.8


def test_groups_with_no_taste_in_common_get_lists_apart_and_a_stranger_is_told_of_the_fallback(unchanged):
    assert len(set(ids(unchanged.feed("music-fan0", n=6))) & set(ids(unchanged.feed("travel-fan0", n=6)))) <= 1
    assert "fallback" in unchanged.feed("stranger")["items"][0]["reason"]


def test_an_author_never_gets_their_own_items_and_others_do(unchanged):
    own = {"music-0", "music-8"}
    assert set(ITEMS["item_id"]) - set(ids(unchanged.feed("music-maker0", n=500))) == own
    assert own <= set(ids(unchanged.feed("stranger", n=500)))


def test_disliked_clips_vanish_and_their_like_falls(api):
    api.record("ann", "cricket-0", "music-0")
    before = api.feed("ann", n=10)
    disliked = [id_ for id_ in ids(before) if id_.startswith("cricket")][:2]
    api.record("ann", *disliked, event="dislike")
    assert not set(disliked) & set(ids(api.feed("ann", n=500)))
    assert share(api.feed("ann", n=10), "cricket") < share(before, "cricket")


def test_an_anonymous_session_follows_its_recent_items_and_stores_no_event(unchanged):
    page = unchanged.get("/v1/feed", recent="gaming-1,gaming-0,never-heard-of", n=6)
    assert share(page, "gaming") > 0.5
    assert not {"gaming-0", "gaming-1"} & set(ids(page))
    assert unchanged.get("/v1/status")["events"] == len(EVENTS)


def test_rank_orders_the_callers_candidates_and_names_those_it_left_out(api):
    candidates = ["music-0", "travel-11", "unknown", "music-3", "travel-11"]
    ranking = api.post("rank", {"user_id": "music-fan0", "item_ids": candidates})
    assert (ids(ranking), ranking["omitted"]) == (["music-3", "travel-11", "music-0"], ["unknown"])
    assert ranking["items"][-1]["reason"] == "already seen"
    assert ids(api.post("rank", {"recent": ["travel-10"], "item_ids": ["music-11", "travel-11"]}))[0] == "travel-11"
    assert api.post("rank", {"user_id": "music-fan0", "item_ids": []})["items"] == []


RULES = """
rules = [
    { action = "pin", item_id = "gaming-11", position = 2 },
    { action = "pin", author = "science-maker3", position = 7 },
    { action = "block", tag = "cooking" },
]
"""


def test_a_pin_counts_positions_across_pages_and_a_block_holds_in_every_list_and_for_new_items(usual_site, start):
    api = start(usual_site(settings=RULES))
    api.post("items", [{"item_id": "cooking-new", "tags": ["cooking"]}, {"item_id": "travel-new"}])
    eventually(lambda: "travel-new" in api.everything())
    feed = [item for page in api.pages("/v1/feed", user_id="music-fan0", n=5) for item in page["items"]]
    pinned = {place: item["item_id"] for place, item in enumerate(feed, 1) if item["reason"].startswith("pinned")}
    assert pinned == {2: "gaming-11", 7: "science-3"}
    lists = [api.get(path, n=500, **query) for path, query in LISTS.values()]
    lists += [{"items": feed}, api.post("rank", {"item_ids": ["cooking-0", "music-0"]})]
    assert {share(page, "cooking") for page in lists} == {0}


def test_what_the_command_line_imports_beside_a_running_server_is_served(api):
    with Workspace(api.folder) as beside:
        beside.import_([{"item_id": "imported"}, {"item_id": "music-0", "hidden": True}])
    assert "music-0" not in api.everything()
    eventually(lambda: "imported" in api.everything())


def test_rank_gives_each_candidates_click_probability(api):
    ranking = api.post("rank", {"user_id": "music-fan0", "item_ids": ["travel-11", "music-3"]})
    near, far = (item["click_probability"] for item in ranking["items"])
    assert 0 < far < near < 1


def test_a_posted_search_changes_the_next_feed(api):
    api.post("events", [{"user_id": "seeker", "query": "telescope"}])
    page = api.feed("seeker", n=3)
    assert [item["reason"] for item in page["items"]] == ["because you searched for “telescope”"] * 3


def test_an_audience_is_users_with_scores(api):
    users = api.get("/v1/audience", item_id="music-11", n=4)["users"]
    assert sorted(user["user_id"] for user in users) == [f"music-fan{n}" for n in range(4)]
    assert all(0 < user["score"] < 1 for user in users)
