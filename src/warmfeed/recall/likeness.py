"""How alike each candidate is to a user's anchors, by links, by terms or by vectors, pooled one way for all three."""

import numba
import numpy as np

from warmfeed.graph.rows import Array, Rows, kernel

# The rows of every result [POOLS + 1, candidates]. The last is the anchor most like the candidate, by its place.
POOLS = ("recent", "overall", "last", "closest")
RECENT, OVERALL, LAST, CLOSEST, ANCHOR = range(5)


def by_links(anchors: Rows, candidates: Rows, links: Rows) -> Array:
    return _by_links(*anchors, candidates.bounds, candidates.columns, *links)


def by_terms(anchors: Rows, candidates: Rows, vectors: Rows, width: int) -> Array:
    return _by_terms(*anchors, candidates.bounds, candidates.columns, *vectors, width)


def by_vectors(anchors: Rows, candidates: Rows, vectors: Array) -> Array:
    return _by_vectors(*anchors, candidates.bounds, candidates.columns, vectors)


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
    link_bounds: Array, linked: Array, strengths: Array,
) -> Array:  # fmt: skip
    pooled = np.zeros((ANCHOR + 1, len(candidates)), np.float32)
    slot = np.zeros(len(link_bounds), np.int32)  # a candidate's place in its row, from 1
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
    anchor_bounds: Array, anchors: Array, weights: Array, bounds: Array, candidates: Array,
    term_bounds: Array, terms: Array, values: Array, width: int,
) -> Array:  # fmt: skip
    pooled = np.zeros((ANCHOR + 1, len(candidates)), np.float32)
    head = np.zeros(width, np.int32)  # each term's anchors, as a linked list whose nodes count from 1
    for user in range(len(bounds) - 1):
        first, last = anchor_bounds[user], anchor_bounds[user + 1]
        if first == last:
            continue
        total = 1
        for anchor in anchors[first:last]:
            total += term_bounds[anchor + 1] - term_bounds[anchor]
        following, holder, held = np.empty(total, np.int32), np.empty(total, np.int32), np.empty(total, np.float32)
        node = 1
        for place, anchor in enumerate(anchors[first:last]):
            for entry in range(term_bounds[anchor], term_bounds[anchor + 1]):
                following[node], holder[node], held[node] = head[terms[entry]], place, values[entry]
                head[terms[entry]] = node
                node += 1
        likeness = np.zeros((last - first, bounds[user + 1] - bounds[user]), np.float32)
        for place, item in enumerate(candidates[bounds[user] : bounds[user + 1]]):
            for entry in range(term_bounds[item], term_bounds[item + 1]):
                node = head[terms[entry]]
                while node:
                    likeness[holder[node], place] += held[node] * values[entry]
                    node = following[node]
        _pool(likeness, weights[first:last], pooled, bounds[user])
        for anchor in anchors[first:last]:
            for entry in range(term_bounds[anchor], term_bounds[anchor + 1]):
                head[terms[entry]] = 0
    return pooled


@numba.njit(cache=True, nogil=True, fastmath=True)  # so that the sums may be reordered into vector instructions
def _by_vectors(
    anchor_bounds: Array, anchors: Array, weights: Array, bounds: Array, candidates: Array, vectors: Array
) -> Array:
    pooled = np.zeros((ANCHOR + 1, len(candidates)), np.float32)
    for user in range(len(bounds) - 1):
        first, last = anchor_bounds[user], anchor_bounds[user + 1]
        likeness = np.empty((last - first, bounds[user + 1] - bounds[user]), np.float32)
        for place, item in enumerate(candidates[bounds[user] : bounds[user + 1]]):
            for step, anchor in enumerate(anchors[first:last]):
                total = np.float32(0)
                for dimension in range(vectors.shape[1]):
                    total += vectors[item, dimension] * vectors[anchor, dimension]
                likeness[step, place] = total
        _pool(likeness, weights[first:last], pooled, bounds[user])
    return pooled
