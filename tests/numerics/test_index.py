import numpy as np
import pytest

from warmfeed.numerics import index
from warmfeed.numerics.index import Index, clusters
from warmfeed.numerics.rows import Gate, Rows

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


def test_few_vectors_are_searched_exactly():
    assert clusters(VECTORS) == {}
    found = Index.of(VECTORS, {}).search(QUERIES, OPEN, 5, 0)
    assert found.row(3).tolist() == np.argsort(-(VECTORS @ QUERIES[3]))[:5].tolist()


def test_the_index_keeps_nearly_all_of_the_exact_list_and_later_vectors_too(clustered):
    exact, found = (one.search(QUERIES, OPEN, 50, 0) for one in (Index(VECTORS), clustered))
    kept = exact.lookup(found) > 0
    assert min(kept.mean(), kept[exact.columns >= BUILT].mean()) > 0.95
    assert found.values - index.LIFT == pytest.approx((QUERIES[found.owners] * VECTORS[found.columns]).sum(1), abs=1e-3)
    assert np.array_equal(clustered.rows(np.array([5, SIZE - 1])), VECTORS[[5, -1]])


def test_a_narrow_gate_still_fills_the_list_and_new_items_are_searched_whole(clustered):
    allowed, new = np.arange(SIZE) % 200 == 0, np.arange(SIZE) % 1_000 == 0
    barred = Index(VECTORS).search(QUERIES, OPEN._replace(allowed=allowed), 2, 0)
    exact, found = (one.search(QUERIES, Gate(allowed, barred, new), 10, 5) for one in (Index(VECTORS), clustered))
    assert found.sizes.tolist() == [15] * len(QUERIES)
    assert np.array_equal(found.columns, exact.columns)
