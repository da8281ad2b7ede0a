"""K-means."""

import numpy as np

from warmfeed.numerics.rows import Array, Rows

_BLOCK = 8_192


def k_means(vectors: Array, starts: Array, rounds: int, fixed: int = 0) -> Array:
    """The centres, of which the first so many stay where they start."""
    centres = starts.copy()
    for _ in range(rounds):
        members = Rows.singles(nearest(vectors, centres)).transposed(len(centres))
        sums, moved = (
            members.to_matrix(len(vectors)) @ vectors,
            (members.sizes > 0) & (np.arange(len(centres)) >= fixed),
        )
        centres[moved] = sums[moved] / members.sizes[moved, None]
    return centres


def nearest(vectors: Array, centres: Array) -> Array:
    halves = (centres**2).sum(axis=1) / 2
    blocks = ((vectors[at : at + _BLOCK] @ centres.T - halves).argmax(axis=1) for at in range(0, len(vectors), _BLOCK))
    return np.concatenate([np.empty(0, np.int64), *blocks]).astype(np.int32)
