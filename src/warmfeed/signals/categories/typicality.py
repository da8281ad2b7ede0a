"""Whether a text is like its category's own. A softmax cannot say that none fits, and labels seldom cover a site."""

from collections.abc import Mapping

import numpy as np

from warmfeed.numerics.rows import Array
from warmfeed.numerics.spaces import unit

DOUBTED, ALIEN = 0.5, 2.0  # deviations under the usual cosine, between which a text's fit falls from 1 to 0
LEAST = 2  # labels, without which a leaf fits anything


def learn(vectors: Array, targets: Array) -> dict[str, Array]:
    """Each leaf's `directions`, and the `cosines` with it of its own texts when left out, with their `spread`."""
    members = (targets > 0).astype(np.float32)
    sums, sizes = members.T @ vectors, members.sum(axis=0)
    rows, leaves = np.nonzero(members * (sizes >= LEAST))
    if not len(rows):
        return {}
    own = (vectors[rows] * unit(sums[leaves] - vectors[rows])).sum(axis=1)
    cosines = np.where(sizes >= LEAST, np.bincount(leaves, own, len(sizes)) / sizes.clip(1), -1)
    return {
        "directions": unit(sums).T,
        "cosines": cosines,
        "spread": np.array([max((own - cosines[leaves]).std(), 0.05)]),
    }


def fits(vectors: Array, learned: Mapping[str, Array]) -> Array:
    """From 0 to 1 [texts, leaves]."""
    short = (learned["cosines"] - vectors @ learned["directions"]) / learned["spread"]
    return ((ALIEN - short) / (ALIEN - DOUBTED)).clip(0, 1)
