import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from warmfeed.numerics.rows import Gate, Rows, top_products, top_scores

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)
heights, widths = st.integers(0, 6), st.integers(1, 12)


def matrix(rng, height, width, low=-2):
    """Small whole numbers, so that sums are exact and ties are common."""
    return (rng.integers(low, 5, (height, width)) * (rng.random((height, width)) < 0.5)).astype(np.float32)


def sparse(dense):
    return Rows.from_matrix(csr_array(dense))


def dense(rows, width):
    return rows.to_matrix(width).toarray()


def random_gate(rng, height, width):
    return Gate(rng.random(width) < 0.8, sparse(rng.random((height, width)) < 0.2), rng.random(width) < 0.4)


def assert_best(found, scores, gate, k, k_new):
    is_open = (scores > 0) & gate.allowed & (dense(gate.barred, len(gate.allowed)) == 0)
    assert found.height == len(scores)
    for row, mine in enumerate(is_open):
        columns, first = found.row(row), min(k, mine.sum())
        assert len(set(columns)) == len(columns)
        assert mine[columns].all()
        assert found.values[found.owners == row].tolist() == scores[row, columns].tolist()
        assert scores[row, columns[:first]].tolist() == sorted(scores[row, mine], reverse=True)[:k]
        mine[columns[:first]] = False
        assert gate.new[columns[first:]].all()
        assert scores[row, columns[first:]].tolist() == sorted(scores[row, mine & gate.new], reverse=True)[:k_new]


@quick
@given(generators, heights, widths, widths, st.integers(0, 14), st.integers(0, 4))
def test_top_products_are_the_best_open_entries_of_the_dense_product(rng, height, middle, width, k, k_new):
    left, right, gate = matrix(rng, height, middle), matrix(rng, middle, width), random_gate(rng, height, width)
    assert_best(top_products(sparse(left), sparse(right), gate, k, k_new), left @ right, gate, k, k_new)


@quick
@given(generators, heights, widths, st.integers(0, 14), st.integers(0, 4))
def test_top_scores_are_the_best_open_entries(rng, height, width, k, k_new):
    scores, gate = matrix(rng, height, width), random_gate(rng, height, width)
    assert_best(top_scores(scores.copy(), gate, k, k_new), scores, gate, k, k_new)


@quick
@given(generators, heights, widths)
def test_rows_are_rearranged_as_a_dense_matrix_is(rng, height, width):
    a, b = matrix(rng, height, width), matrix(rng, height, width)
    rows, order = sparse(a), rng.permutation(height).repeat(2)
    places = np.sort(rng.choice(height + 3, height, replace=False))
    scattered = np.zeros((height + 3, width))
    scattered[places] = a
    for found, expected in [
        (rows.transposed(width), a.T),
        (rows.take(order), a[order]),
        (rows.where(rows.values > 1), a * (a > 1)),
        (rows.head(2), a * ((a != 0).cumsum(axis=1) <= 2)),
        (rows.head(np.arange(height)), a * ((a != 0).cumsum(axis=1) <= np.arange(height)[:, None])),
        (rows.padded(height + 2), np.pad(a, ((0, 2), (0, 0)))),
        (rows.scattered(places, height + 3), scattered),
        (rows.joined(sparse(b)), a + b),
        (Rows.stack([rows, sparse(b)]), np.vstack([a, b])),
    ]:
        assert np.array_equal(dense(found, expected.shape[1]), expected)
    assert np.array_equal(rows.sums(rows.values), a.sum(axis=1))


@quick
@given(generators, heights, widths)
def test_lookup_reads_the_same_cell_or_the_sum_of_its_group(rng, height, width):
    rows, table, groups = sparse(matrix(rng, height, width)), matrix(rng, height, width), rng.integers(-1, 3, width)
    together = (groups[:, None] == groups) & (groups >= 0)
    assert np.array_equal(rows.lookup(sparse(table)), table[rows.owners, rows.columns])
    assert np.array_equal(rows.lookup(sparse(table), groups), (table @ together)[rows.owners, rows.columns])


@quick
@given(generators, heights, widths, st.integers(0, 14))
def test_best_keeps_the_largest_positive_values_and_says_where_they_were(rng, height, width, k):
    scores = matrix(rng, height, width)
    rows = sparse(scores)
    best, entries = rows.best(k)
    assert_best(best, scores, Gate.open(width, Rows.empty(height)), k, 0)
    assert np.array_equal(rows.columns[entries], best.columns)
    assert np.array_equal(dense(rows, width), scores)
