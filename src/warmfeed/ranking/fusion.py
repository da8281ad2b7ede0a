"""Reciprocal rank fusion with fixed weights, for when there is too little to learn a blend from."""

import numpy as np

from warmfeed.numerics.rows import Array
from warmfeed.recall.channels import CHANNELS
from warmfeed.recall.sources import Candidates

DAMPING = 10


def votes(candidates: Candidates) -> Array:
    """Each channel's support [channels, candidates], in the order of `candidates.ranks`."""
    weights = np.array([CHANNELS[name].weight for name in candidates.ranks], np.float32)
    ranks = np.array(list(candidates.ranks.values()), np.float32).reshape(len(weights), len(candidates.items.columns))
    return weights[:, None] * (DAMPING + 1) / (DAMPING + ranks)


def fuse(candidates: Candidates) -> Array:
    """Scores in (0, 1) that give an order, and are not probabilities."""
    support = votes(candidates).sum(axis=0) + 1e-4
    return support / (support + 2)


def led_by(candidates: Candidates, channel: str) -> Array:
    """One channel's order, and after it the rest by fusion."""
    ranks = candidates.ranks[channel]
    return np.where(np.isfinite(ranks), 0.01 + 0.1 * DAMPING / (DAMPING + ranks), 0.01 * fuse(candidates))
