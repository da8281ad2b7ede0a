import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from warmfeed.numerics.rows import Rows
from warmfeed.recall.trail import Query, Searches, Trail

QUERIES = [Query(str(number), (), None) for number in range(4)]


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(0, 9))), st.integers(0, 10))
def test_a_users_searches_are_those_before_an_event_and_the_newest_come_first(rows, before):
    rows.sort(key=lambda row: row[2])
    user, query, after = np.array(rows, np.int64).reshape(-1, 3).T
    found = Searches(user, query, after * 1.0, np.ones(len(rows)), after, QUERIES).of(np.array([2, 0, 7]), before)
    for row, asked in enumerate((2, 0, 7)):
        expected = [str(text) for who, text, place in reversed(rows) if who == asked and place < before]
        assert [found.queries[~thing].text for thing in found.steps.row(row)] == expected


def test_searches_join_items_by_time_and_come_before_those_of_the_same_time():
    items = Trail(Rows.of(np.array([2, 1]), np.array([5, 6, 7])), np.array([9.0, 3, 1]))
    searched = Trail(Rows.of(np.array([1, 1]), np.array([-1, -2])), np.array([9.0, 2]), QUERIES)
    steps = items.with_searches(searched).steps
    assert [steps.row(0).tolist(), steps.row(1).tolist()] == [[5, -1, 6], [-2, 7]]


@given(st.lists(st.integers(0, 2), max_size=30), st.integers(3, 8))
def test_taking_in_turns_keeps_the_order_and_every_kinds_newest(kinds, length):
    trail = Trail(Rows.of(np.array([len(kinds)]), np.arange(len(kinds))), np.zeros(len(kinds)))
    kept = trail.in_turns(np.array(kinds, np.int64), length).steps.columns.tolist()
    assert kept == sorted(kept)
    assert len(kept) == min(length, len(kinds))
    assert {kinds.index(kind) for kind in kinds} <= set(kept)
