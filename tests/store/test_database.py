from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.store.rows import IMPOSSIBLE_IDS, NOON, add, event, forget
from warmfeed.data.errors import InputError
from warmfeed.data.readers import read_table
from warmfeed.data.schemas import SCHEMAS
from warmfeed.store.database import ITEM_COLUMNS, Added, Marks, Store
from warmfeed.store.event_log import content_keys
from warmfeed.store.history import EVENT_COLUMNS
from warmfeed.store.summary import Summary

IDS = ["007", "7", "NA", "1e3", "9007199254740993", "a/b", "视频 1"]
AWKWARD = ["\\.", "\\N", 'a,"b"\r\nc', "%s", "NULL", "\\x00", "视频 🙂"]
# Each example makes its own database.
EXAMPLES = settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])


def test_an_empty_store_gives_typed_empty_frames(store):
    assert store.marks() == Marks(0, 0, 0)
    assert store.items().schema == ITEM_COLUMNS
    assert store.events().schema == store.events_of(["u"]).schema == store.events_of([]).schema == EVENT_COLUMNS
    assert store.users([]).is_empty()
    assert store.summary() == Summary(0, 0, 0, 0, 0, {}, None, None)


def test_each_opaque_id_is_readable_and_deletable(store):
    add(store, "items", [{"item_id": item} for item in IDS])
    for at, item in enumerate(IDS):
        assert store.export("items")["item_id"].to_list() == IDS[at:]
        assert store.delete_items([item]) == 1


def test_events_come_in_time_order_with_ties_in_arrival_order(store):
    times = {"d": NOON + 1, "b": NOON, "c": NOON, "a": None}
    add(store, "events", [event(item, timestamp=time) for item, time in times.items()])
    for rows in (store.events(), store.events_of(["u"]), store.export("events")):
        assert rows["item_id"].to_list() == ["a", "b", "c", "d"]
    assert store.events(last=2)["item_id"].to_list() == store.events_of(["u"], 2)["item_id"].to_list() == ["c", "d"]
    assert store.events(after=1, upto=3)["seq"].to_list() == [2, 3]


def test_one_instant_in_three_spellings_is_one_event(store):
    for time in (NOON, NOON * 1000, "2024-05-31T17:30:00+05:30"):
        add(store, "events", [event("a", timestamp=time)])
    assert store.events()["timestamp"].to_list() == [datetime(2024, 5, 31, 12, tzinfo=UTC)]


def test_importing_twice_changes_nothing(store):
    tables = [
        read_table("items", [{"item_id": "a", "tags": "x|y", "vector": [1, 2], "colour": "red"}]),
        read_table("events", [event("a"), event("a"), event("b", event_id="e")]),
        read_table("graph", [{"head": "a", "relation": "r", "tail": "b"}] * 2),
        read_table("users", [{"user_id": "u", "interests": "x"}]),
    ]
    assert [added.new for added in store.add(tables)] == [1, 3, 1, 1]
    assert store.add(tables) == [Added(table.kind, table.rows.height, 0, 0) for table in tables]
    assert store.marks() == Marks(events=3, items=1, graph=1)


def test_an_event_id_is_the_whole_identity(store):
    assert add(store, "events", [event("a", event_id=1), event("a", event_id=2), event("b", event_id=2)]) == (2, 0)
    assert add(store, "events", [event("c", event_id=1), event("a")]) == (1, 0)


def test_content_keys_never_change():
    row = event("a", timestamp=NOON, value=0.1, clicked=True, colour='r"\né')
    assert content_keys(read_table("events", [row, row]).rows).to_list() == [6214020863353366758, 6214020863353366759]


@pytest.mark.parametrize("event_id", [False, True])
def test_a_large_load_and_a_small_one_find_the_same_duplicates(store, event_id):
    log = pl.select(user_id=pl.int_range(60_000) % 30_000, item_id=pl.int_range(60_000))
    log = log.with_columns(event_id="item_id") if event_id else log
    assert add(store, "events", log.head(10)) == (10, 0)
    assert add(store, "events", log.head(59_995)) == (59_985, 0)
    assert add(store, "events", log.tail(600)) == (5, 0)
    if not event_id:
        assert store.events_of([str(user) for user in range(30_000)]).height == 60_000


def test_only_given_columns_change(store):
    add(
        store, "items", [{"item_id": "a", "title": "A", "domain": "news", "colour": "red", "size": 1}, {"item_id": "b"}]
    )
    assert add(store, "items", pl.DataFrame({"item_id": ["a"], "hidden": [True], "size": [2]})) == (0, 1)
    assert store.items()["item_id"].to_list() == ["a", "b"]
    assert store.items(after=1).select("title", "domain", "hidden", "attributes", "revision").rows() == [
        ("A", "news", True, '{"colour":"red","size":"2"}', 2)
    ]


def test_a_missing_key_keeps_a_value_and_a_null_clears_it(store):
    add(store, "items", [{"item_id": item, "title": "old", "colour": "red"} for item in "ab"])
    add(store, "items", [{"item_id": "a", "hidden": True}, {"item_id": "b", "title": None, "colour": None}])
    assert store.export("items").select("title", "colour").rows() == [("old", "red"), (None, None)]


def test_a_deleted_item_leaves_a_tombstone_and_can_return(store):
    add(store, "items", [{"item_id": "a", "title": "secret", "colour": "red"}, {"item_id": "b"}])
    assert store.delete_items(["a", "a", "unknown"]) == 1
    assert store.delete_items(["a"]) == 0
    assert store.items(after=1).select("item_id", "title", "attributes", "deleted").rows() == [("a", None, None, True)]
    assert (store.summary().items, store.marks().items) == (1, 2)
    assert add(store, "items", [{"item_id": "a"}]) == (1, 0)
    assert store.items().select("item_id", "hidden", "deleted").rows() == [("a", False, False), ("b", False, False)]


def test_a_deleted_user_is_erased_and_no_seq_is_reused(store, tmp_path):
    add(store, "events", [event("a"), event("a", user="forget-me")])
    add(store, "users", [{"user_id": "forget-me", "language": "hi"}])
    assert forget(store, ["forget-me", "unknown"]).users == 1
    assert store.marks().erasures == 1
    assert forget(store, ["forget-me"]).users == 0
    assert store.users().is_empty()
    assert not any(b"forget-me" in path.read_bytes() for path in tmp_path.glob("*.db*") if "shm" not in path.name)
    add(store, "events", [event("b")])
    assert store.events()["seq"].to_list() == [1, 3]


def test_events_are_deleted_by_user_item_and_name(store):
    add(store, "events", [event("a"), event("a"), event("a", event="like"), event("b"), event("a", "v")])
    assert [store.delete_events("u", "a", name) for name in ("like", "like", None)] == [1, 0, 2]
    assert store.events()["seq"].to_list() == [4, 5]
    assert store.marks() == Marks(5, 0, 0, erasures=2)


def test_items_are_found_by_id_unless_deleted(store):
    add(store, "items", [{"item_id": item, "tags": ["x"], "hidden": item == "b"} for item in "abc"])
    store.delete_items(["c"])
    assert store.items_by_id(["b", "c", "unknown", "a", "b"])["item_id"].to_list() == ["b", "a"]
    assert store.items_by_id([]).schema == store.items_by_id(["c"]).schema == SCHEMAS["items"]
    assert (store.item("a")["tags"], store.item("c"), store.item("unknown")) == (["x"], None, None)


def test_an_id_that_no_database_can_hold_matches_nothing(store):
    for ids in (IMPOSSIBLE_IDS, *([one] for one in IMPOSSIBLE_IDS)):
        assert store.users(ids).height == store.events_of(ids).height == store.items_by_id(ids).height == 0
        assert forget(store, ids).users == store.delete_items(ids) == store.delete_events(ids[0], "a") == 0


@pytest.mark.parametrize("copies", [1, 10], ids=["few", "bulk"])
def test_every_value_is_stored_exactly(store, copies):
    numbers = [0.1 + 0.2, 5e-324, 1.7976931348623157e308, 1e22, 0, None, 3]
    rows = [
        {"item_id": at, "title": text, "tags": [text], "note": text, "duration": number}
        | ({"vector": [0.1, -2], "published_at": NOON + 0.000001, "hidden": True} if number else {})
        for at, (text, number) in enumerate(zip(AWKWARD * copies, numbers * copies, strict=True))
    ]
    items = read_table("items", rows)
    users = read_table("users", [{"user_id": text + "x" * copy} for text in AWKWARD for copy in range(copies)])
    store.add([items, users])
    assert store.items().drop("revision", "deleted").equals(items.rows)
    assert store.users().equals(users.rows.sort("user_id"))


def test_vectors_keep_one_size_unless_all_are_replaced(store):
    add(store, "items", [{"item_id": item, "vector": [1, 2]} for item in "ab"])
    longer = {"item_id": "a", "vector": [1, 2, 3]}
    for rows in ([longer], [longer | {"item_id": "c"}], [longer, {"item_id": "b", "title": "keeps its vector"}]):
        with pytest.raises(InputError, match="have 3 numbers, but the stored ones have 2"):
            add(store, "items", rows)
    assert add(store, "items", [{"item_id": "c", "vector": [3, 4]}]) == (1, 0)
    assert add(store, "items", [longer, longer | {"item_id": "b"}, {"item_id": "c", "vector": None}]) == (0, 3)


def test_tables_are_added_together_or_not_at_all(store):
    with pytest.raises(InputError, match="not stored"):
        store.add([read_table("events", [event("a")]), read_table("pairs", [event("a")])])
    assert store.events(upto=10).is_empty()
    assert add(store, "events", [event("a")]) == (1, 0)


def test_summary_counts(store):
    add(store, "events", [event("a", timestamp=NOON), event("b"), event("a", "v", event="like", timestamp=NOON + 3600)])
    first, last = (datetime(2024, 5, 31, hour, tzinfo=UTC) for hour in (12, 13))
    assert store.summary() == Summary(0, 3, 2, 0, 0, {"click": 2, "like": 1}, first, last)


def test_concurrent_writers_lose_and_double_nothing(store, database_url):
    with closing(Store(database_url)) as second, ThreadPoolExecutor(6) as pool:

        def write(job):
            new, _ = add((store, second)[job % 2], "events", [event(job // 2), event("shared")])
            mark = store.marks().events
            assert store.events(upto=mark).height == mark
            return new

        assert sum(pool.map(write, range(40))) == 21
    assert sorted(store.events()["seq"]) == list(range(1, 22))


@settings(EXAMPLES, max_examples=12)
@given(st.lists(st.lists(st.tuples(st.sampled_from("uv"), st.sampled_from("ab")), max_size=8), max_size=4))
def test_each_event_is_stored_as_often_as_any_one_file_has_it(new_database_url, files):
    expected = Counter()
    with closing(Store(new_database_url())) as store:
        for rows in files:
            add(store, "events", [event(item, user) for user, item in rows])
            expected |= Counter(rows)
        assert Counter(store.events().select("user_id", "item_id").rows()) == expected
        assert store.marks().events == expected.total()


PATCH = st.fixed_dictionaries(
    {"item_id": st.sampled_from("ab")},
    optional={name: st.sampled_from([None, "x", "y"]) for name in ("title", "author", "colour", "size")},
)


@settings(EXAMPLES, max_examples=20)
@given(st.lists(st.lists(PATCH, max_size=4), max_size=4))
def test_upserts_act_like_updates_to_a_dict(new_database_url, batches):
    def filled(rows):
        return [{name: value for name, value in row.items() if value in ("a", "b", "x", "y")} for row in rows]

    expected = {}
    with closing(Store(new_database_url())) as store:
        for rows in batches:
            before, mark = filled(expected.values()), store.marks().items
            add(store, "items", rows)
            for row in rows:
                expected.setdefault(row["item_id"], {}).update(row)
            assert filled(store.export("items").to_dicts()) == filled(expected.values())
            assert (store.marks().items > mark) == (filled(expected.values()) != before)
