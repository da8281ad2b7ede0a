"""How far each term keeps users coming back: a creator's own hashtag does, and a word that is merely rare does not."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from warmfeed.numerics.rows import Array, Rows

if TYPE_CHECKING:
    from scipy.sparse import csr_array

STEPS, STEP_DECAY = 8, 0.9
LEAST_PAIRS = 1_000
MOST_LIKES, MOST_TERMS = 400_000, 20_000_000  # and of all those likes' items
UNSHARED = 0.5  # the lift of an item that shares nothing with the one before
PRIOR = 0.4  # pairs that stand for the weight of terms as common as this one
ROUNDS = 20
_AT_ONCE = 4_000_000  # terms


def loyalties(liked: Rows, terms: Rows, width: int) -> tuple[Array, float] | None:
    """A weight for each term of `terms` [items x terms], and that of the rarest. None with too few likes.

    An item is taken to follow another at its usual rate, times `UNSHARED` plus the weights of the terms that the two
    share. EM fits that, so a tag and the words that spell it divide one weight between them.
    """
    liked = liked.where(np.cumsum(terms.sizes[liked.columns].clip(MOST_TERMS // MOST_LIKES)) <= MOST_TERMS)
    later = [np.flatnonzero(liked.places >= step) for step in range(1, STEPS + 1)]
    at, steps = np.concatenate(later), np.arange(1, STEPS + 1).repeat([len(some) for some in later])
    if len(at) < LEAST_PAIRS or not width:
        return None
    first, second, counts = liked.columns[at], liked.columns[at - steps], STEP_DECAY ** (steps - 1.0)
    held, items = terms.to_matrix(width).sorted_indices(), terms.height
    shared = _shared(held, first, second)
    leaving, arriving = np.bincount(first, counts, items), np.bincount(second, counts, items) / counts.sum()
    expected = ((leaving @ held) * (arriving @ held) - (leaving * arriving) @ held.power(2)).clip(0)
    bands = (2 * np.log2(np.bincount(terms.columns, minlength=width).clip(2) / 2)).astype(np.int64)
    weights = usual = np.ones(width)
    for _ in range(ROUNDS):
        explained = weights * ((counts / (UNSHARED + shared @ weights)) @ shared)
        usual = (np.bincount(bands, explained) + PRIOR) / (np.bincount(bands, expected) + PRIOR)
        weights = (explained + PRIOR) / (expected + PRIOR / usual[bands])
    return weights.astype(np.float32), float(usual[0])


def _shared(held: csr_array, first: Array, second: Array) -> csr_array:
    from scipy.sparse import vstack

    blocks = np.array_split(np.arange(len(first)), len(first) * held.nnz // held.shape[0] // _AT_ONCE + 1)
    return vstack([held[first[block]].multiply(held[second[block]]) for block in blocks], "csr")
