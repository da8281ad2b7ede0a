import numpy as np
import pytest

from warmfeed.numerics import index, scan
from warmfeed.numerics.index import Index
from warmfeed.numerics.rows import Gate, Rows, top_scores
from warmfeed.numerics.scan import Scan, clusters

SIZE, BUILT = 20_000, 19_000
RNG = np.random.default_rng(0)
TOPICS = RNG.standard_normal((60, 16))
VECTORS = (TOPICS[RNG.integers(60, size=SIZE)] + 0.3 * RNG.standard_normal((SIZE, 16))).astype(np.float32)
QUERIES = TOPICS[:20].astype(np.float32)
NEW = np.arange(SIZE) % 1_000 == 0
OPEN = Gate.open(SIZE, Rows.empty(len(QUERIES)))


@pytest.fixture
def clustered(monkeypatch):
    """The last thousand came after the clusters."""
    monkeypatch.setattr(scan, "EXACT_UP_TO", 1_000)
    monkeypatch.setattr(scan, "LEAST_SEARCHED", 0)
    return Index.of(VECTORS, clusters(VECTORS[:BUILT]), NEW)


def best(gate, k, k_new):
    return top_scores(QUERIES @ VECTORS.T + np.float32(index.LIFT), gate, k, k_new)


def test_few_vectors_are_all_searched_and_lose_little_by_rounding():
    assert clusters(VECTORS) == {}
    exact, found = best(OPEN, 50, 0), Index.of(VECTORS, {}, NEW).search(QUERIES, OPEN, 50, 0)
    assert (exact.lookup(found) > 0).mean() > 0.97
    assert found.values == pytest.approx(exact.values, abs=0.2)


def test_the_index_keeps_nearly_all_of_the_exact_list_and_later_vectors_too(clustered):
    exact, found = best(OPEN, 50, 0), clustered.search(QUERIES, OPEN, 50, 0)
    kept = exact.lookup(found) > 0
    assert min(kept.mean(), kept[exact.columns >= BUILT].mean()) > 0.95
    assert found.values - index.LIFT == pytest.approx((QUERIES[found.owners] * VECTORS[found.columns]).sum(1), abs=0.3)


def test_a_narrow_gate_still_fills_the_list_and_new_items_are_searched_whole(clustered):
    allowed = np.arange(SIZE) % 200 == 0
    gate = Gate(allowed, best(OPEN._replace(allowed=allowed), 2, 0), NEW)
    exact, found = Index.of(VECTORS, {}, NEW).search(QUERIES, gate, 10, 5), clustered.search(QUERIES, gate, 10, 5)
    assert found.sizes.tolist() == [15] * len(QUERIES)
    assert np.array_equal(found.columns, exact.columns)


def test_items_with_no_vector_and_users_with_no_anchor_get_nothing_from_clusters(clustered):
    vectors = VECTORS * (np.arange(SIZE) % 100 == 0)[:, None]
    anchors = Rows.of(np.array([1, 0, 1]), np.array([100, 101]))
    found = Scan.of(vectors, clusters(vectors)).nearest(anchors, Gate.open(SIZE, anchors), 10, 0)
    assert found.sizes.tolist() == [10, 0, 0]
    assert (found.columns % 100 == 0).all()
    assert 100 not in found.columns
