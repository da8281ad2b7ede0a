"""How alike each candidate is to a user's anchors, by links, by terms or by vectors, pooled one way for all three."""

import numpy as np

from warmfeed.numerics.kernels import kernel, prefetch, summing
from warmfeed.numerics.rows import Array, Rows, prefetch_rows, scratch
from warmfeed.numerics.scan import Scan

# The rows of every result [ROWS, candidates]. After the pools come the weighted likeness to the borrowed items, and the
# anchor most like the candidate, by its place.
POOLS = ("recent", "overall", "last", "closest")
RECENT, OVERALL, LAST, CLOSEST, BORROWED, ANCHOR, ROWS = range(7)


def by_links(anchors: Rows, candidates: Rows, links: Rows) -> Array:
    return _by_links(*anchors, candidates.bounds, candidates.columns, *links, scratch(links.height)[1])


def by_terms(anchors: Rows, candidates: Rows, vectors: Rows, width: int, borrowed: Rows | None = None) -> Array:
    borrowed = borrowed or Rows.empty(anchors.height)
    return _by_terms(*anchors, *borrowed, candidates.bounds, candidates.columns, *vectors, *scratch(width)[:2])


def by_vectors(anchors: Rows, candidates: Rows, space: Scan, borrowed: Rows | None = None) -> Array:
    borrowed = borrowed or Rows.empty(anchors.height)
    return _by_vectors(*anchors, *borrowed, candidates.bounds, candidates.columns, space.steps, space.scales**2)


@kernel
def _pool(likeness: Array, weights: Array, pooled: Array, start: int) -> None:
    """`likeness` is one user's [anchors, candidates]."""
    anchors, count = likeness.shape
    for anchor in range(anchors):
        for candidate in range(count):
            value, at = likeness[anchor, candidate], start + candidate
            pooled[RECENT, at] += weights[anchor] * value
            pooled[OVERALL, at] += value / anchors
            if anchor == 0:
                pooled[LAST, at] = value
            if value > pooled[CLOSEST, at]:
                pooled[CLOSEST, at], pooled[ANCHOR, at] = value, anchor


@kernel
def _by_links(
    anchor_bounds: Array, anchors: Array, weights: Array, bounds: Array, candidates: Array,
    link_bounds: Array, linked: Array, strengths: Array, slot: Array,
) -> Array:  # fmt: skip
    pooled = np.zeros((ROWS, len(candidates)), np.float32)
    # A slot is a candidate's place in its row, from 1.
    for user in range(len(bounds) - 1):
        first, last = anchor_bounds[user], anchor_bounds[user + 1]
        mine = candidates[bounds[user] : bounds[user + 1]]
        for place, item in enumerate(mine):
            slot[item] = place + 1
        likeness = np.zeros((last - first, len(mine)), np.float32)
        for place, anchor in enumerate(anchors[first:last]):
            for link in range(link_bounds[anchor], link_bounds[anchor + 1]):
                if slot[linked[link]]:
                    likeness[place, slot[linked[link]] - 1] = strengths[link]
        _pool(likeness, weights[first:last], pooled, bounds[user])
        for item in mine:
            slot[item] = 0
    return pooled


@kernel
def _by_terms(
    anchor_bounds: Array, anchors: Array, weights: Array, loan_bounds: Array, loans: Array, loan_weights: Array,
    bounds: Array, candidates: Array,
    term_bounds: Array, terms: Array, values: Array, lent: Array, head: Array,
) -> Array:  # fmt: skip
    pooled = np.zeros((ROWS, len(candidates)), np.float32)
    # A term's head starts the list of the anchors that have it, whose nodes count from 1.
    for user in range(len(bounds) - 1):
        first, last = anchor_bounds[user], anchor_bounds[user + 1]
        if first == last:
            continue
        total = 1
        prefetch_rows(candidates[bounds[user] : bounds[user + 1]], term_bounds, terms, values)
        for anchor in anchors[first:last]:
            total += term_bounds[anchor + 1] - term_bounds[anchor]
        following, holder, held = np.empty(total, np.int32), np.empty(total, np.int32), np.empty(total, np.float32)
        node = 1
        for place, anchor in enumerate(anchors[first:last]):
            for entry in range(term_bounds[anchor], term_bounds[anchor + 1]):
                following[node], holder[node], held[node] = head[terms[entry]], place, values[entry]
                head[terms[entry]] = node
                node += 1
        for loan in range(loan_bounds[user], loan_bounds[user + 1]):
            for entry in range(term_bounds[loans[loan]], term_bounds[loans[loan] + 1]):
                lent[terms[entry]] += loan_weights[loan] * values[entry]
        likeness = np.zeros((last - first, bounds[user + 1] - bounds[user]), np.float32)
        for place, item in enumerate(candidates[bounds[user] : bounds[user + 1]]):
            for entry in range(term_bounds[item], term_bounds[item + 1]):
                pooled[BORROWED, bounds[user] + place] += lent[terms[entry]] * values[entry]
                node = head[terms[entry]]
                while node:
                    likeness[holder[node], place] += held[node] * values[entry]
                    node = following[node]
        _pool(likeness, weights[first:last], pooled, bounds[user])
        for anchor in anchors[first:last]:
            for entry in range(term_bounds[anchor], term_bounds[anchor + 1]):
                head[terms[entry]] = 0
        for item in loans[loan_bounds[user] : loan_bounds[user + 1]]:
            for entry in range(term_bounds[item], term_bounds[item + 1]):
                lent[terms[entry]] = 0
    return pooled


@summing
def _by_vectors(
    anchor_bounds: Array, anchors: Array, weights: Array, loan_bounds: Array, loans: Array, loan_weights: Array,
    bounds: Array, candidates: Array, steps: Array, squares: Array,
) -> Array:  # fmt: skip
    pooled = np.zeros((ROWS, len(candidates)), np.float32)
    for user in range(len(bounds) - 1):
        first, last = anchor_bounds[user], anchor_bounds[user + 1]
        for item in candidates[bounds[user] : bounds[user + 1]]:
            for start in range(0, len(squares), 64):
                prefetch(steps[item], start)
        mine = np.zeros((last - first + 1, len(squares)), np.float32)  # the anchors, then all that is borrowed
        for step, anchor in enumerate(anchors[first:last]):
            for dimension in range(len(squares)):
                mine[step, dimension] = steps[anchor, dimension] * squares[dimension]
        for loan in range(loan_bounds[user], loan_bounds[user + 1]):
            for dimension in range(len(squares)):
                mine[-1, dimension] += loan_weights[loan] * steps[loans[loan], dimension] * squares[dimension]
        likeness = np.empty((len(mine), bounds[user + 1] - bounds[user]), np.float32)
        for place, item in enumerate(candidates[bounds[user] : bounds[user + 1]]):
            for step in range(len(mine)):
                total = np.float32(0)
                for dimension in range(len(squares)):
                    total += np.float32(steps[item, dimension]) * mine[step, dimension]
                likeness[step, place] = total
            pooled[BORROWED, bounds[user] + place] = likeness[-1, place]
        _pool(likeness[:-1], weights[first:last], pooled, bounds[user])
    return pooled
