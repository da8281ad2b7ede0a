import pytest

from tests.store.rows import IMPOSSIBLE_IDS, add, event, forget
from warmfeed.data.errors import InputError
from warmfeed.data.schemas import SCHEMAS
from warmfeed.store.history import FULL_EVENT_COLUMNS

IDS = ["7", "B", "a", "a b", "ab", "é", "视频"]


@pytest.mark.parametrize(("kind", "key"), [("items", "item_id"), ("users", "user_id")])
def test_pages_hold_each_row_once_while_rows_change(store, kind, key):
    add(store, kind, [{key: row_id} for row_id in reversed(IDS)])
    seen = []
    while (rows := getattr(store.listing, kind)(3, seen[-1] if seen else "")).height:
        seen += rows[key].to_list()
        add(store, kind, [{key: seen[0], "language": "hi"}])
        store.delete_items(seen[-1:]) if kind == "items" else forget(store, seen[-1:])
    assert seen == IDS
    assert rows.schema == SCHEMAS[kind]
    assert getattr(store.listing, kind)(10).height == 4


def test_events_are_listed_by_arrival_under_any_filters(store):
    add(store, "events", [event("a", value=2), event("b", event="like"), event("a", "v"), event("a", event="like")])

    def listed(n=10, after=0, **filters):
        return store.listing.events(n, after, **filters)["seq"].to_list()

    assert store.listing.events(1).schema == FULL_EVENT_COLUMNS
    assert (listed(3), listed(3, after=3), listed(after=2**40), listed(0)) == ([1, 2, 3], [4], [], [])
    assert (listed(user_id="u"), listed(item_id="a"), listed(event="like")) == ([1, 2, 4], [1, 3, 4], [2, 4])
    assert listed(user_id="u", item_id="a", event="like") == [4]
    assert listed(user_id="") == listed(item_id=IMPOSSIBLE_IDS[0]) == []


def test_a_cursor_that_no_list_gave_is_refused(store):
    with pytest.raises(InputError, match="cursor"):
        store.listing.items(1, "a\x00")
    with pytest.raises(InputError, match="cursor"):
        store.listing.events(1, 2**63)
