import numpy as np
import pytest

from warmfeed.numerics import index
from warmfeed.numerics.index import Index, clusters
from warmfeed.numerics.rows import Gate, Rows, top_scores

SIZE, BUILT = 20_000, 19_000
RNG = np.random.default_rng(0)
TOPICS = RNG.standard_normal((60, 16))
VECTORS = (TOPICS[RNG.integers(60, size=SIZE)] + 0.3 * RNG.standard_normal((SIZE, 16))).astype(np.float32)
QUERIES = TOPICS[:20].astype(np.float32)
OPEN = Gate.open(SIZE, Rows.empty(len(QUERIES)))


@pytest.fixture(scope="module")
def clustered():
    """The last thousand came after the clusters."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(index, "EXACT_UP_TO", 1_000)
        return Index.of(VECTORS, clusters(VECTORS[:BUILT]))


def best(gate, k, k_new):
    return top_scores(QUERIES @ VECTORS.T + np.float32(index.LIFT), gate, k, k_new)


def test_few_vectors_are_all_searched_and_lose_little_by_rounding():
    assert clusters(VECTORS) == {}
    exact, found = best(OPEN, 50, 0), Index.of(VECTORS, {}).search(QUERIES, OPEN, 50, 0)
    assert (exact.lookup(found) > 0).mean() > 0.97
    assert found.values == pytest.approx(exact.values, abs=0.2)


def test_the_index_keeps_nearly_all_of_the_exact_list_and_later_vectors_too(clustered):
    exact, found = best(OPEN, 50, 0), clustered.search(QUERIES, OPEN, 50, 0)
    kept = exact.lookup(found) > 0
    assert min(kept.mean(), kept[exact.columns >= BUILT].mean()) > 0.95
    assert found.values - index.LIFT == pytest.approx((QUERIES[found.owners] * VECTORS[found.columns]).sum(1), abs=1e-3)
    assert np.array_equal(clustered.rows(np.array([5, SIZE - 1])), VECTORS[[5, -1]])


def test_a_narrow_gate_still_fills_the_list_and_new_items_are_searched_whole(clustered):
    allowed, new = np.arange(SIZE) % 200 == 0, np.arange(SIZE) % 1_000 == 0
    gate = Gate(allowed, best(OPEN._replace(allowed=allowed), 2, 0), new)
    exact, found = best(gate, 10, 5), clustered.search(QUERIES, gate, 10, 5)
    assert found.sizes.tolist() == [15] * len(QUERIES)
    assert np.array_equal(found.columns, exact.columns)
