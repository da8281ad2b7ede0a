"""A search of every vector, rounded to bytes so as to stay in the processor's cache."""

from __future__ import annotations

from typing import NamedTuple

import numba
import numpy as np

from warmfeed.numerics.rows import Array, Gate, Rows, keep_best

LANES = 256  # items scored together
STEP = 8  # dimensions taken together


class Scan(NamedTuple):
    steps: Array  # int8 [items, dimensions]
    scales: Array  # float32 [dimensions]
    searched: Array  # int32, the items that a search looks at
    blocks: Array  # their steps [searched / LANES, dimensions, LANES], both padded with zeros

    @classmethod
    def of(cls, vectors: Array) -> Scan:
        scales = np.maximum(np.abs(vectors).max(axis=0, initial=0), np.float32(1e-9)) / 127
        steps = np.rint(vectors / scales).astype(np.int8)
        return cls(steps, scales, steps, steps).among(np.arange(len(vectors)))

    def among(self, items: Array) -> Scan:
        steps = np.pad(self.steps[items], ((0, -len(items) % LANES), (0, -len(self.scales) % STEP)))
        blocks = steps.reshape(len(steps) // LANES, LANES, steps.shape[1]).transpose(0, 2, 1)
        return self._replace(searched=items.astype(np.int32), blocks=np.ascontiguousarray(blocks))

    def nearest(self, anchors: Rows, gate: Gate, k: int, k_new: int, vectors: Array | None = None) -> Rows:
        """As `top_products`, by the product of each item with the weighted sum of a row's anchors.

        Those are items, or else rows of `vectors`.
        """
        steps = self.steps if vectors is None else vectors / self.scales
        return Rows(*_nearest(steps, *self[1:], *anchors, gate.allowed, *gate.barred[:2], gate.new, k, k_new))


@numba.njit(cache=True, nogil=True, fastmath=True)
def _score(blocks: Array, profile: Array, searched: Array, scores: Array) -> None:
    sums = np.empty(LANES, np.float32)
    for block in range(len(blocks)):
        sums[:] = 0
        for first in range(0, len(profile), STEP):
            steps, weights = blocks[block, first : first + STEP], profile[first : first + STEP]
            for lane in range(LANES):
                total = sums[lane]
                for dimension in range(STEP):
                    total += weights[dimension] * np.float32(steps[dimension, lane])
                sums[lane] = total
        for lane, item in enumerate(searched[block * LANES : (block + 1) * LANES]):
            scores[item] = sums[lane]


@numba.njit(cache=True, nogil=True)
def _nearest(
    steps: Array, scales: Array, searched: Array, blocks: Array, anchor_bounds: Array, anchors: Array, weights: Array,
    allowed: Array, barred_bounds: Array, barred: Array, new: Array, k: int, k_new: int,
) -> tuple[Array, Array, Array]:  # fmt: skip
    height, width = len(anchor_bounds) - 1, len(allowed)
    bounds = np.zeros(height + 1, np.int64)
    columns = np.empty(height * min(k + k_new, width), np.int32)
    values = np.empty(len(columns), np.float32)
    fresh = searched[new[searched]]
    profile, scores = np.empty(blocks.shape[1], np.float32), np.empty(width, np.float32)
    for row in range(height):
        bounds[row + 1] = bounds[row]
        if anchor_bounds[row] == anchor_bounds[row + 1]:
            continue
        profile[:] = 0
        for entry in range(anchor_bounds[row], anchor_bounds[row + 1]):
            for dimension in range(len(scales)):
                profile[dimension] += weights[entry] * steps[anchors[entry], dimension] * scales[dimension] ** 2
        _score(blocks, profile, searched, scores)
        for entry in range(barred_bounds[row], barred_bounds[row + 1]):
            scores[barred[entry]] = 0
        end = keep_best(scores, searched, allowed, columns, values, bounds[row], k)
        bounds[row + 1] = keep_best(scores, fresh, allowed, columns, values, end, k_new)
    return bounds, columns[: bounds[height]], values[: bounds[height]]
