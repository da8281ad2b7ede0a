"""A search of every vector, rounded to bytes so as to stay in the processor's cache."""

from __future__ import annotations

from typing import NamedTuple

import numba
import numpy as np

from warmfeed.graph.rows import Array, Gate, Rows, keep_best

LANES = 256  # items scored together
STEP = 8  # dimensions taken together


class Scan(NamedTuple):
    vectors: Array  # float32 [items, dimensions]
    blocks: Array  # int8 [items / LANES, dimensions, LANES], both padded with zeros
    scales: Array  # float32 [dimensions]

    @classmethod
    def of(cls, vectors: Array) -> Scan:
        items, dimensions = vectors.shape
        scales = np.maximum(np.abs(vectors).max(axis=0, initial=0), np.float32(1e-9)) / 127
        steps = np.pad(np.rint(vectors / scales).astype(np.int8), ((0, -items % LANES), (0, -dimensions % STEP)))
        blocks = steps.reshape(len(steps) // LANES, LANES, steps.shape[1]).transpose(0, 2, 1)
        return cls(vectors, np.ascontiguousarray(blocks), scales)

    def nearest(self, anchors: Rows, gate: Gate, k: int, k_new: int) -> Rows:
        """As `top_products`, by the product of each item with the weighted sum of a row's anchors."""
        barred = gate.barred
        return Rows(*_nearest(*self, *anchors, gate.allowed, barred.bounds, barred.columns, gate.new, k, k_new))


@numba.njit(cache=True, nogil=True, fastmath=True)
def _score(blocks: Array, profile: Array, scores: Array) -> None:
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
        for lane in range(LANES):
            scores[block * LANES + lane] = sums[lane]


@numba.njit(cache=True, nogil=True)
def _nearest(
    vectors: Array, blocks: Array, scales: Array, anchor_bounds: Array, anchors: Array, weights: Array,
    allowed: Array, barred_bounds: Array, barred: Array, new: Array, k: int, k_new: int,
) -> tuple[Array, Array, Array]:  # fmt: skip
    height, width = len(anchor_bounds) - 1, len(vectors)
    bounds = np.zeros(height + 1, np.int64)
    columns = np.empty(height * min(k + k_new, width), np.int32)
    values = np.empty(len(columns), np.float32)
    every, fresh = np.arange(width, dtype=np.int32), np.flatnonzero(new).astype(np.int32)
    profile, scores = np.empty(blocks.shape[1], np.float32), np.empty(len(blocks) * LANES, np.float32)
    for row in range(height):
        bounds[row + 1] = bounds[row]
        if anchor_bounds[row] == anchor_bounds[row + 1]:
            continue
        profile[:] = 0
        for entry in range(anchor_bounds[row], anchor_bounds[row + 1]):
            for dimension in range(len(scales)):
                profile[dimension] += weights[entry] * vectors[anchors[entry], dimension] * scales[dimension]
        _score(blocks, profile, scores)
        for entry in range(barred_bounds[row], barred_bounds[row + 1]):
            scores[barred[entry]] = 0
        end = keep_best(scores, every, allowed, columns, values, bounds[row], k)
        bounds[row + 1] = keep_best(scores, fresh, allowed, columns, values, end, k_new)
    return bounds, columns[: bounds[height]], values[: bounds[height]]
