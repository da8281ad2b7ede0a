from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.store.rows import NOON, add, event
from warmfeed.data.errors import InputError
from warmfeed.data.readers import read_table
from warmfeed.store.database import Marks, Store


def send(store, *rows, accumulate=True):
    added = store.upsert_feedback(read_table("events", rows), accumulate=accumulate)
    return added.new, added.changed


def stored(store):
    return store.listing.events(100).select("event", "item_id", "value").rows()


def test_a_value_is_added_to_or_replaced(store):
    assert send(store, event("a", value=1), event("a", event="like"), event("a", value=2)) == (2, 0)
    assert send(store, event("a", value=1), event("b", value=5)) == (1, 1)
    assert stored(store) == [("like", "a", None), ("click", "a", 4), ("click", "b", 5)]
    assert send(store, event("a", value=9), event("a", value=7), accumulate=False) == (0, 1)
    assert stored(store) == [("like", "a", None), ("click", "b", 5), ("click", "a", 7)]
    assert send(store) == (0, 0)


def test_feedback_supersedes_imported_events_and_shows_after_the_mark(store):
    add(store, "events", [event("a", value=1), event("a", value=1), event("a", "v")])
    assert send(store, event("a", value=1, timestamp=NOON)) == (0, 1)
    assert store.marks() == Marks(4, 0, 0, erasures=0)
    assert store.events(after=3)["timestamp"].dt.epoch("s").to_list() == [NOON]
    assert stored(store) == [("click", "a", None), ("click", "a", 3)]
    assert add(store, "events", store.export("events")) == (0, 0)


def test_no_addition_is_lost_between_writers(store, database_url):
    with closing(Store(database_url)) as second, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda job: send((store, second)[job % 2], event("a", value=1)), range(20)))
    assert stored(store) == [("click", "a", 20)]


@pytest.mark.parametrize("row", [event(None, query="q"), event("a", event_id="e"), event("a", value=1e308)])
def test_unfit_feedback_changes_nothing(store, row):
    send(store, event("a", value=1e308))
    with pytest.raises(InputError):
        send(store, event("b"), row)
    assert stored(store) == [("click", "a", 1e308)]
