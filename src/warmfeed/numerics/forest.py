"""LightGBM's trees, evaluated a node at a time across many candidates.

This is QuickScorer (Lucchese et al., SIGIR 2015): a failed test strikes out the leaves to its left, and the leftmost
leaf that remains is the exit. It has no branches, so it compiles to vector instructions, and serving need not import
LightGBM.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from warmfeed.numerics.kernels import kernel
from warmfeed.numerics.rows import Array

if TYPE_CHECKING:
    from lightgbm import Booster

LEAVES = 32  # the most that a tree may have: one bit each
BLOCK = 256  # candidates whose features stay in cache together
# LightGBM's settings for trees that a `Forest` can hold, and that come out the same each time.
BOOSTING = {
    "num_leaves": LEAVES - 1,
    "metric": "None",
    "use_missing": False,
    "feature_pre_filter": False,
    "force_col_wise": True,
    "deterministic": True,
    "verbosity": -1,
}


class Forest(NamedTuple):
    feature: Array  # int32 [trees, LEAVES - 1]
    threshold: Array  # float32
    survivors: Array  # uint32, the leaves that remain when a feature is above its threshold
    leaves: Array  # float32 [trees, LEAVES]

    @classmethod
    def of(cls, booster: Booster) -> Forest:
        """From a model trained on numbers with none missing."""
        trees = [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]]
        nodes = (len(trees), LEAVES - 1)
        forest = cls(
            np.zeros(nodes, np.int32),
            np.full(nodes, np.inf, np.float32),
            np.zeros(nodes, np.uint32),
            np.zeros((len(trees), LEAVES), np.float32),
        )
        for tree, root in enumerate(trees):
            forest._add(tree, root, 0)
        return forest

    def _add(self, tree: int, node: dict[str, Any], first_leaf: int) -> int:
        """Number the leaves under `node` from `first_leaf`, and give the next number."""
        if "leaf_value" in node:
            self.leaves[tree, first_leaf] = node["leaf_value"]
            return first_leaf + 1
        middle = self._add(tree, node["left_child"], first_leaf)
        at = tree, node["split_index"]
        self.feature[at] = node["split_feature"]
        # Rounded down, a threshold parts float32 values exactly as the float64 one does.
        threshold = np.float32(node["threshold"])
        self.threshold[at] = np.nextafter(threshold, -np.inf) if float(threshold) > node["threshold"] else threshold
        self.survivors[at] = 0xFFFFFFFF ^ ((1 << middle) - (1 << first_leaf))
        return self._add(tree, node["right_child"], middle)

    @classmethod
    def joined(cls, forests: Sequence[Forest]) -> Forest:
        """One that predicts the sum of theirs."""
        return cls(*(np.concatenate(arrays) for arrays in zip(*forests, strict=True)))

    def blind_to(self, features: Array) -> Forest:
        """One that predicts as if the marked `features` were zero."""
        settled = np.where(self.threshold < 0, -np.inf, np.inf).astype(np.float32)
        return self._replace(threshold=np.where(features[self.feature], settled, self.threshold))

    def rescaled(self, slope: float, intercept: float) -> Forest:
        """One that predicts `slope * score + intercept`."""
        return self._replace(leaves=(self.leaves * slope + intercept / len(self.leaves)).astype(np.float32))

    def predict(self, features: Array) -> Array:
        """Raw scores [candidates] from float32 [features, candidates]."""
        return _predict(np.ascontiguousarray(features), *self)


@kernel
def _predict(features: Array, feature: Array, threshold: Array, survivors: Array, leaves: Array) -> Array:
    count = features.shape[1]
    scores, alive = np.zeros(count, np.float32), np.empty(BLOCK, np.uint32)
    block = np.zeros((len(features), BLOCK), np.float32)
    everyone = np.uint32(0xFFFFFFFF)
    for start in range(0, count, BLOCK):
        size = min(BLOCK, count - start)
        lanes = (size + 63) // 64 * 64
        for row in range(len(features)):
            for at in range(size):
                block[row, at] = features[row, start + at]
        for tree in range(len(leaves)):
            for at in range(lanes):
                alive[at] = everyone
            for node in range(LEAVES - 1):
                row, bar, left = feature[tree, node], threshold[tree, node], survivors[tree, node]
                for at in range(lanes):
                    alive[at] &= left if block[row, at] > bar else everyone
            for at in range(size):
                scores[start + at] += leaves[tree, trailing_zeros(alive[at])]  # type: ignore[index, call-arg]
    return scores
