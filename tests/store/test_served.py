from datetime import UTC, datetime, timedelta

import pytest

from tests.store.rows import IMPOSSIBLE_IDS, NOON, add, event, forget
from warmfeed.data.errors import InputError
from warmfeed.store.database import Marks
from warmfeed.store.served import Page

START = datetime.fromtimestamp(NOON, UTC)


def page(request_id, second=0, **more):
    usual = {"session": request_id, "kind": "feed", "items": ("a", "b"), "user_id": "u"}
    return Page(request_id=request_id, time=START + timedelta(seconds=second), **usual | more)


def test_a_session_comes_back_as_it_was_served_and_is_no_event(store):
    pages = [
        page("z", 0.000001, items=("视频", "007", '"'), experiment="e", arm="new", history=3),
        page("y", 0, session="z", parent="z"),
        page("x", 2, session="z", parent="y", items=(), user_id=None, kind="trending"),
    ]
    store.served.add([*reversed(pages), page("other")])
    store.served.add(pages)
    store.served.add([])
    assert store.served.session("z") == pages
    assert store.marks() == Marks(0, 0, 0)
    assert store.summary().events == 0


@pytest.mark.parametrize("text", IMPOSSIBLE_IDS, ids=["nul", "surrogate", "long"])
def test_an_impossible_id_is_refused_before_it_can_spoil_a_batch(store, text):
    with pytest.raises(InputError, match="user_id"):
        page("r", user_id=text)
    assert store.served.session(text) == []


def test_pruning_drops_only_older_pages(store):
    store.served.add([page(str(second), second, session="s") for second in range(2_102)])
    assert store.retention.served(START + timedelta(seconds=2_100)) == 2_100
    assert [kept.request_id for kept in store.served.session("s")] == ["2100", "2101"]


def test_a_deleted_user_loses_their_pages(store):
    store.served.add([page("mine"), page("theirs", user_id="v")])
    assert forget(store, ["u"]).users == 1
    assert (store.served.session("mine"), len(store.served.session("theirs"))) == ([], 1)


def test_outcomes_are_an_experiments_pages_and_what_its_users_did_afterwards(store):
    assert [frame.height for frame in store.served.outcomes("e")] == [0, 0]
    ours, own = {"experiment": "e", "arm": "ours"}, {"experiment": "e", "arm": "own", "items": (), "user_id": "v"}
    store.served.add(
        [
            page("full", 0, history=2, **ours),
            page("end", 1, items=(), **ours),
            page("first", 10, **own),
            page("second", 20, **own),
            page("anonymous", 30, **own | {"user_id": None}),
            page("late", 40, **own | {"user_id": "w"}),
            page("elsewhere", 0, experiment="other", arm="ours"),
        ]
    )
    log = [
        event("cited", request_id="full"),
        event("also cited", request_id="full", event="like"),
        event("uncited", timestamp=NOON + 5),
        event("other experiment", request_id="elsewhere"),
        event("too early", "v", timestamp=NOON + 9),
        event("undated", "v"),
        event("at once", "v", timestamp=NOON + 10),
        event("cites an older page", "v", timestamp=NOON + 25, request_id="first"),
        event("later", "v", timestamp=NOON + 99, request_id="their own id"),
        event("before their own page", "w", timestamp=NOON + 39),
    ]
    add(store, "events", log)
    pages, events = store.served.outcomes("e")
    assert pages["request_id"].to_list() == ["full", "end", "first", "second", "anonymous", "late"]
    assert pages["items"].list.len().to_list()[1:] == [0] * 5
    assert set(events["item_id"]) == {row["item_id"] for row in log} - {"other experiment", "undated"}
