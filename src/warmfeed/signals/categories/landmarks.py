"""Kernel ridge regression over some labelled texts' vectors, for categories that no one direction describes."""

from collections.abc import Mapping

import numpy as np

from warmfeed.numerics.rows import Array
from warmfeed.numerics.spaces import unit

MOST = 4_000
NARROWNESS, RIDGE, WHITENING = 2.0, 0.3, 0.25
TO_LOG_ODDS = 10.0


def fit(vectors: Array, targets: Array, trust: Array) -> dict[str, Array]:
    """Nothing, if there are no vectors."""
    from scipy.linalg import solve

    if not vectors.any():
        return {}
    rows = np.random.default_rng(0).permutation(len(vectors))[:MOST]
    spreads, axes = np.linalg.eigh(vectors.T @ vectors)
    turn = (axes / (spreads + 0.3 * spreads.mean()) ** WHITENING).astype(np.float32)
    places = unit(vectors[rows] @ turn)
    near = _near(places, places) + np.diag(RIDGE / trust[rows]).astype(np.float32)
    weights = solve(near, targets[rows] - targets[rows].mean(axis=0), assume_a="pos")
    return {"turn": turn, "places": places, "weights": TO_LOG_ODDS * weights}


def scores(vectors: Array, learned: Mapping[str, Array]) -> Array:
    return _near(unit(vectors @ learned["turn"]), learned["places"]) @ learned["weights"]


def _near(some: Array, others: Array) -> Array:
    return np.exp(NARROWNESS * (some @ others.T - 1))
