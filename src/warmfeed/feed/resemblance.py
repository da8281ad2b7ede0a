"""How much two items resemble each other in content, from 0 to 1: the larger of their terms' and vectors' cosines."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from warmfeed.numerics.kernels import compiled, summing
from warmfeed.numerics.rows import Array, Rows
from warmfeed.recall.channels.vectors import Space
from warmfeed.recall.sources import Sources

REPEAT_FADE = 0.75  # with each further place, an earlier item counts this much against those like it
SAME_AUTHOR = 1.5  # counts as this much resemblance


class Content(NamedTuple):
    vectors: Array  # float32 [items, dimensions]; there may be no dimension
    bounds: Array  # with the next two, `Rows` of items x terms
    terms: Array
    weights: Array
    authors: Array  # int32 [items], or -1

    @classmethod
    def of(cls, sources: Sources) -> Content:
        channels, catalog = sources.channels, sources.catalog
        found: list[object] = [channels.get("vectors"), channels.get("embedding")]
        spaces = [space.vectors for space in found if isinstance(space, Space)]
        names = ("tags", "graph") if spaces else ("tags", "graph", "words")
        fields = [catalog.terms[name].shared for name in names]
        # Of the kinds of terms, the one that describes the most items.
        terms = max(fields, key=lambda rows: np.count_nonzero(rows.sizes))
        order = np.lexsort((terms.columns, terms.owners))
        vectors = spaces[0] if spaces else np.zeros((catalog.size, 0), np.float32)
        return cls(vectors, terms.bounds, terms.columns[order], terms.values[order], catalog.authors.codes)

    def described(self, items: Array) -> Array:
        """Whether each item has any content to be compared by."""
        return (self.bounds[items + 1] > self.bounds[items]) | self.vectors[items].any(axis=1)

    def closest(self, items: Rows, others: Rows) -> Array:
        """Each item's greatest resemblance to any of the same row of `others`."""
        return _closest(items.bounds, items.columns, others.bounds, others.columns, *self[:4])

    def varied(self, ranked: Rows, n: int, strength: float) -> tuple[Array, Array]:
        """Each row's best `n`, picked in turn, when resembling a recent pick costs up to `strength` of a score.

        Gives the rows' bounds, and the entries of `ranked`.
        """
        return _varied(*ranked, n, np.log1p(-strength), *self)


@compiled(fastmath=True, inline="always")
def _resemblance(a: int, b: int, vectors: Array, bounds: Array, terms: Array, weights: Array) -> float:
    cosine = shared = np.float32(0)
    for dimension in range(vectors.shape[1]):
        cosine += vectors[a, dimension] * vectors[b, dimension]
    mine, theirs = bounds[a], bounds[b]
    while mine < bounds[a + 1] and theirs < bounds[b + 1]:
        left, right = terms[mine], terms[theirs]
        if left == right:
            shared += weights[mine] * weights[theirs]
        mine, theirs = mine + (left <= right), theirs + (right <= left)
    return float(max(cosine, shared))


@summing
def _closest(
    item_bounds: Array, items: Array, other_bounds: Array, others: Array,
    vectors: Array, bounds: Array, terms: Array, weights: Array,
) -> Array:  # fmt: skip
    closest = np.zeros(len(items), np.float32)
    for row in range(len(item_bounds) - 1):
        for other in others[other_bounds[row] : other_bounds[row + 1]]:
            for at in range(item_bounds[row], item_bounds[row + 1]):
                closest[at] = max(closest[at], _resemblance(items[at], other, vectors, bounds, terms, weights))
    return closest


@summing
def _varied(
    row_bounds: Array, items: Array, scores: Array, n: int, cost: float,
    vectors: Array, bounds: Array, terms: Array, weights: Array, authors: Array,
) -> tuple[Array, Array]:  # fmt: skip
    kept, picks = np.zeros(len(row_bounds), np.int64), np.empty(len(items), np.int64)
    worth, repeats, free = np.log(scores), np.zeros(len(items)), np.ones(len(items), np.bool_)
    end = 0
    for row in range(len(row_bounds) - 1):
        first, last = row_bounds[row], row_bounds[row + 1]
        for _ in range(min(n, last - first)):
            pick = -1
            for at in range(first, last):
                if free[at] and (pick < 0 or worth[at] + cost * repeats[at] > worth[pick] + cost * repeats[pick]):
                    pick = at
            picks[end], free[pick], item = pick, False, items[pick]
            end += 1
            for at in range(first, last):
                if free[at]:
                    same = authors[item] >= 0 and authors[item] == authors[items[at]]
                    repeats[at] *= REPEAT_FADE
                    repeats[at] += _resemblance(item, items[at], vectors, bounds, terms, weights) ** 2
                    repeats[at] += SAME_AUTHOR * same
        kept[row + 1] = end
    return kept, picks[:end]
