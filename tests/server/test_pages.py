"""Cursors."""

import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.server.serving import ITEMS, eventually, ids, in_process
from tests.worlds import videos
from warmfeed.server import service

ALL = ITEMS["item_id"].to_list()


def test_thirty_five_items_in_tens_come_once_each_and_then_end_with_a_like_between_pages(api_of):
    api, pages = api_of(videos(7, ["music", "travel", "cooking", "gaming", "science"])), []
    for page in api.pages("/v1/feed", user_id="ann", n=10):
        pages.append(ids(page))
        api.record("ann", pages[-1][0])
    assert [len(page) for page in pages] == [10, 10, 10, 5]
    assert len({id_ for page in pages for id_ in page}) == 35


STEPS = st.tuples(st.integers(1, 40), st.sampled_from(["nothing", "like", "dislike", "hide"]), st.sampled_from(ALL))


def test_whatever_happens_between_pages_each_eligible_item_comes_once_and_only_the_last_page_is_short(api):
    users = (f"user{number}" for number in range(10**6))

    @settings(max_examples=12, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(["feed", "trending"]), st.lists(STEPS, max_size=6))
    def pages_through(kind, steps):
        user, cursor, left = next(users), "", set(ALL)
        api.post("items", [{"item_id": id_, "hidden": False} for id_ in ALL])
        for n, action, item_id in [*steps, (100, "nothing", "")]:
            page = api.feed(user, n=n, cursor=cursor) if kind == "feed" else api.get("/v1/trending", n=n, cursor=cursor)
            assert len(page["items"]) == len(left & set(ids(page))) == min(n, len(left))
            left -= set(ids(page))
            if (cursor := page["cursor"]) is None:
                break
            if action == "hide":
                api.call("PATCH", f"/v1/items/{item_id}", {"hidden": True})
            elif action != "nothing":
                api.record(user, item_id, event=action)
            if action == "hide" or (action != "nothing" and kind == "feed"):
                left.discard(item_id)
        assert (left, cursor) == (set(), None)

    pages_through()


def test_similar_items_page_without_repeats(unchanged):
    found = [id_ for page in unchanged.pages("/v1/similar", item_id="music-0", n=4) for id_ in ids(page)]
    assert len(found) == len(set(found) - {"music-0"}) >= 11


def test_a_cursor_that_is_sent_twice_gives_the_same_page(unchanged):
    cursor = unchanged.feed("music-fan0", n=5)["cursor"]
    assert ids(unchanged.feed("music-fan0", n=5, cursor=cursor)) == ids(
        unchanged.feed("music-fan0", n=5, cursor=cursor)
    )


def test_a_cursor_outlives_a_restart_and_a_new_snapshot(usual_site):
    folder = usual_site()
    with in_process(folder) as api:
        api.workspace.build(effort="quick")
        first = api.feed("stranger", n=40)
    with in_process(folder) as api:
        assert sorted(ids(first) + ids(api.feed("stranger", n=40, cursor=first["cursor"]))) == sorted(ALL)


@pytest.mark.parametrize(
    ("path", "query", "message"),
    [
        ("/v1/feed", {"user_id": "bob"}, "another user"),
        ("/v1/feed", {}, "another user"),
        ("/v1/trending", {}, "another kind"),
        ("/v1/feed", {"user_id": "ann", "cursor": "page-2"}, "not one that this service gave"),
        ("/v1/feed", {"user_id": "ann", "cursor": f"{0:032}-{0:032}"}, "expired"),
    ],
)
def test_a_cursor_that_is_not_this_lists_is_refused(unchanged, path, query, message):
    answer = unchanged.http.get(path, params={"cursor": unchanged.feed("ann", n=5)["cursor"]} | query)
    assert (answer.status_code, message in answer.json()["detail"]) == (422, True)


def test_paging_ends_at_a_stated_depth(unchanged, monkeypatch):
    monkeypatch.setattr(service, "DEEPEST", 30)
    assert [len(page["items"]) for page in unchanged.pages("/v1/trending", n=10)] == [10, 10, 10]


def test_served_pages_are_dropped_after_their_time(usual_site):
    folder = usual_site(server="rebuild_minutes = 0\nkeep_served_days = 1e-7")
    with in_process(folder) as api:
        page = api.feed("ann")
    time.sleep(0.01)
    with in_process(folder) as api:
        assert eventually(lambda: not api.workspace.store.served.session(page["request_id"]))
