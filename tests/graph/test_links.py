from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

from warmfeed.graph import cooccurrence
from warmfeed.graph.swing import A1, A2, B, swing
from warmfeed.numerics.rows import Rows
from warmfeed.numerics.terms import Terms


def swing_by_formula(liked):
    users, items = liked.shape
    weights, scores = (A1 + liked.sum(axis=1)) ** -B, np.zeros((items, items))
    for u, v in combinations(range(users), 2):
        both = liked[u] & liked[v]
        scores += np.outer(both, both) * weights[u] * weights[v] / (A2 + both.sum())
    np.fill_diagonal(scores, 0)
    return scores


def histories(*users):
    """Each user's items are given oldest first."""
    return Rows.of(np.array([len(items) for items in users]), np.concatenate([items[::-1] for items in users]))


@pytest.mark.parametrize(("seed", "density"), [(0, 0.0), (1, 0.1), (2, 0.3), (3, 0.7), (4, 1.0)])
def test_swing_equals_its_formula(seed, density):
    liked = np.random.default_rng(seed).random((25, 12)) < density
    links = swing(csr_array(liked.astype(np.float32)), k=12)
    assert links.to_matrix(12).toarray() == pytest.approx(swing_by_formula(liked), rel=1e-4)


def test_swing_keeps_each_items_best_links_in_order():
    liked = np.random.default_rng(0).random((25, 12)) < 0.5
    links = swing(csr_array(liked.astype(np.float32)), k=3)
    assert links.values.reshape(12, 3) == pytest.approx(-np.sort(-swing_by_formula(liked))[:, :3], rel=1e-4)


def test_swing_reads_only_the_first_fans_of_a_popular_item():
    liked = np.ones((40, 3), bool)
    links = swing(csr_array(liked.astype(np.float32)), users_per_item=5)
    assert links.to_matrix(3).toarray() == pytest.approx(swing_by_formula(liked[:5]), rel=1e-4)


def test_neighbours_are_the_items_that_share_fans_the_most_shared_first():
    links = cooccurrence.neighbours(histories([0, 1], [0, 1], [0, 2], [2, 3], [4]), 6, k=5)
    assert [links.row(item).tolist() for item in (0, 1, 4, 5)] == [[1, 2], [0], [], []]


def test_transitions_point_forward_and_never_from_one_user_to_the_next():
    links = cooccurrence.transitions(histories([0, 1, 2], [3, 4]), 5, k=5, backward=0.0)
    assert [links.row(item).tolist() for item in range(5)] == [[1, 2], [2], [], [4], []]


def test_two_hops_reach_items_that_no_user_put_together():
    together = cooccurrence.transitions(histories([0, 1], [1, 2]), 3, k=5, backward=1.0)
    assert cooccurrence.two_hops(together, k=5).row(0).tolist() == [2]


def test_one_user_with_ten_thousand_likes_adds_links_in_proportion():
    liked = histories(list(range(10_000)))
    assert len(cooccurrence.neighbours(liked, 10_000, k=500).columns) < 20 * 10_000
    assert len(cooccurrence.transitions(liked, 10_000, k=500, backward=1.0).columns) < 20 * 10_000


def test_a_term_keeps_its_number_when_items_change():
    before = Terms.of(pl.Series([["a", "b", "a"], ["b"], None]))
    after = before.updated(np.array([2, 0]), pl.Series([["a"], ["c"]]))
    assert before.held.sizes.tolist() == [2, 1, 0]
    assert after.spelled == ["a", "b", "c"]
    assert [after.having(name).tolist() for name in "abcd"] == [[2], [1], [0], []]


def test_a_term_on_every_item_counts_for_next_to_nothing():
    terms = Terms.of(pl.Series([["all", f"kind{item % 10}"] for item in range(100)]))
    vectors = terms.vectors.to_matrix(terms.width).toarray()
    assert vectors[0] @ vectors[10] == pytest.approx(1)
    assert vectors[0] @ vectors[1] < 0.01
