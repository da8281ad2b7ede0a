"""A search of vectors, rounded to bytes: of every one while they are few, else of the clusters that promise most."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from warmfeed.numerics.clustering import k_means, nearest
from warmfeed.numerics.kernels import kernel, prefetch, summing
from warmfeed.numerics.rows import Array, Gate, Rows, keep_best

LANES = 256  # items scored together
STEP = 8  # dimensions taken together
EXACT_UP_TO = 100_000  # vectors
PER_CLUSTER, MOST_CLUSTERS = 250, 4_096
SEARCHED, LEAST_SEARCHED = 0.025, 15_000  # a share of the vectors, counting only those that the gate allows
_SAMPLED = 32  # vectors for each cluster
_AHEAD = 12  # rows that are being loaded while one is scored


def clusters(vectors: Array) -> dict[str, Array]:
    """The `centres`, and each vector's cluster among its `members`; nothing while the vectors are few."""
    if len(vectors) <= EXACT_UP_TO or not len(given := np.flatnonzero(vectors.any(axis=1))):
        return {}
    count = min(len(given) // PER_CLUSTER + 1, MOST_CLUSTERS)
    sample = vectors[np.random.default_rng(0).permutation(given)[: count * _SAMPLED]]
    centres = k_means(sample, sample[::_SAMPLED], 6)
    return {"centres": centres, "members": nearest(vectors, centres)}


class Blocks(NamedTuple):
    searched: Array  # int32, the items that a search looks at
    blocks: Array  # their steps [searched / LANES, dimensions, LANES], both padded with zeros

    @classmethod
    def of(cls, steps: Array, items: Array) -> Blocks:
        steps = np.pad(steps[items], ((0, -len(items) % LANES), (0, -steps.shape[1] % STEP)))
        blocks = steps.reshape(len(steps) // LANES, LANES, steps.shape[1]).transpose(0, 2, 1)
        return cls(items.astype(np.int32), np.ascontiguousarray(blocks))


class Clusters(NamedTuple):
    means: Array  # float32 [clusters, dimensions], in steps
    members: Rows  # clusters x items, but for those with no vector
    newcomers: Rows  # the new among them


class Scan(NamedTuple):
    steps: Array  # int8 [items, dimensions]
    scales: Array  # float32 [dimensions]
    layout: Blocks | Clusters

    @classmethod
    def of(cls, vectors: Array, learned: Mapping[str, Array] | None = None, new: Array | bool = False) -> Scan:
        """With any `clusters` that were `learned`. Vectors that came later join the nearest."""
        scales = np.maximum(np.abs(vectors).max(axis=0, initial=0), np.float32(1e-9)) / 127
        steps = np.rint(vectors / scales).astype(np.int8)
        if not learned or "members" not in learned:
            return cls(steps, scales, Blocks.of(steps, np.arange(len(steps))))
        known, centres = learned["members"], learned["centres"]
        members = Rows.singles(np.append(known, nearest(vectors[len(known) :], centres))).transposed(len(centres))
        members = members.where(steps.any(axis=1)[members.columns])
        means = members.to_matrix(len(vectors)) @ vectors / members.sizes.clip(1)[:, None] / scales
        newcomers = members.where(np.broadcast_to(new, len(vectors))[members.columns])
        return cls(steps, scales, Clusters(means.astype(np.float32), members, newcomers))

    def for_new(self, new: Array) -> Scan:
        """One that is quicker for the places of `new` items, and of use for no others."""
        is_exact = isinstance(self.layout, Blocks)
        return self._replace(layout=Blocks.of(self.steps, np.flatnonzero(new))) if is_exact else self

    def nearest(self, anchors: Rows, gate: Gate, k: int, k_new: int, vectors: Array | None = None) -> Rows:
        """As `top_products`, by the product of each item with the weighted sum of a row's anchors.

        Those are items, or else rows of `vectors`.
        """
        profiles = _profiles(self.steps if vectors is None else vectors / self.scales, self.scales, *anchors)
        asked: tuple[Any, ...] = gate.allowed, gate.barred.bounds, gate.barred.columns, gate.new, k, k_new
        if isinstance(self.layout, Blocks):
            return Rows(*_in_blocks(profiles, *self.layout, *asked))
        means, members, newcomers = self.layout
        order, wanted = np.argsort(-(profiles @ means.T)), max(int(SEARCHED * len(self.steps)), LEAST_SEARCHED, 20 * k)
        held = members.bounds, members.columns, newcomers.bounds, newcomers.columns
        return Rows(*_in_clusters(profiles, self.steps, order, *held, wanted, *asked))


@kernel
def _profiles(steps: Array, scales: Array, bounds: Array, anchors: Array, weights: Array) -> Array:
    """For each row, what an item's steps are multiplied with."""
    profiles = np.zeros((len(bounds) - 1, len(scales)), np.float32)
    for row in range(len(profiles)):
        for entry in range(bounds[row], bounds[row + 1]):
            for dimension in range(len(scales)):
                profiles[row, dimension] += weights[entry] * steps[anchors[entry], dimension] * scales[dimension] ** 2
    return profiles


@kernel
def _is_zero(profile: Array) -> bool:
    """Numba's own `any` would have every command import SciPy."""
    found = False
    for weight in profile:
        found |= weight != 0
    return not found


@summing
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


@kernel
def _in_blocks(
    profiles: Array, searched: Array, blocks: Array,
    allowed: Array, barred_bounds: Array, barred: Array, new: Array, k: int, k_new: int,
) -> tuple[Array, Array, Array]:  # fmt: skip
    height, width = len(profiles), len(allowed)
    bounds = np.zeros(height + 1, np.int64)
    columns = np.empty(height * min(k + k_new, width), np.int32)
    values = np.empty(len(columns), np.float32)
    fresh = searched[new[searched]]
    profile, scores = np.zeros(blocks.shape[1], np.float32), np.empty(width, np.float32)
    for row in range(height):
        bounds[row + 1] = bounds[row]
        if _is_zero(profiles[row]):
            continue
        for dimension, weight in enumerate(profiles[row]):
            profile[dimension] = weight
        _score(blocks, profile, searched, scores)
        for entry in range(barred_bounds[row], barred_bounds[row + 1]):
            scores[barred[entry]] = 0
        end = keep_best(scores, searched, allowed, columns, values, bounds[row], k)
        bounds[row + 1] = keep_best(scores, fresh, allowed, columns, values, end, k_new)
    return bounds, columns[: bounds[height]], values[: bounds[height]]


@summing
def _score_rows(steps: Array, profile: Array, items: Array, scores: Array) -> None:
    flat, width = steps.reshape(-1), len(profile)
    for place, item in enumerate(items):
        if place + _AHEAD < len(items):
            for at in range(0, width + 63, 64):
                prefetch(flat, items[place + _AHEAD] * width + at)
        total, row = np.float32(0), steps[item]
        for dimension in range(width):
            total += profile[dimension] * np.float32(row[dimension])
        scores[place] = total


@kernel
def _in_clusters(
    profiles: Array, steps: Array, order: Array,
    member_bounds: Array, members: Array, newcomer_bounds: Array, newcomers: Array, wanted: int,
    allowed: Array, barred_bounds: Array, barred: Array, new: Array, k: int, k_new: int,
) -> tuple[Array, Array, Array]:  # fmt: skip
    height, width = len(profiles), len(allowed)
    bounds = np.zeros(height + 1, np.int64)
    columns = np.empty(height * min(k + k_new, width), np.int32)
    values = np.empty(len(columns), np.float32)
    met, scores = np.empty(wanted, np.int32), np.empty(wanted, np.float32)
    places, every, closed = np.arange(wanted).astype(np.int32), np.ones(wanted, np.bool_), np.zeros(width, np.bool_)
    for row in range(height):
        end, own = bounds[row], barred[barred_bounds[row] : barred_bounds[row + 1]]
        closed[own] = True
        for starts, items, is_new, best, most in (
            (member_bounds, members, False, k, wanted),
            (newcomer_bounds, newcomers, True, k_new, wanted // 2),
        ):
            count = 0
            for cluster in order[row] if best and not _is_zero(profiles[row]) else order[row, :0]:
                for item in items[starts[cluster] : starts[cluster + 1]]:
                    if count < most and allowed[item] and not closed[item] and (not is_new or new[item]):
                        met[count] = item
                        count += 1
                if count == most:
                    break
            _score_rows(steps, profiles[row], met[:count], scores)
            first, end = end, keep_best(scores, places[:count], every, columns, values, end, best)
            for entry in range(first, end):
                columns[entry] = met[columns[entry]]
                closed[columns[entry]] = True
        closed[own], closed[columns[bounds[row] : end]], bounds[row + 1] = False, False, end
    return bounds, columns[: bounds[height]], values[: bounds[height]]
