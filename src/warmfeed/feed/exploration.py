"""Places in a feed that are kept for new items, so that each gets its chance with the users whom it suits."""

import numpy as np

from warmfeed.feed.resemblance import Content
from warmfeed.numerics.kernels import kernel
from warmfeed.numerics.rows import Array, Rows
from warmfeed.ranking.fusion import fuse
from warmfeed.recall.sources import Candidates

SUITS = 0.3  # the resemblance to something that the user liked from which a new item is offered
HEAD_START = 0.3  # of the gap between two places: at a share of 0.1, they are the 7th, the 17th and so on


def prospects(content: Content, candidates: Candidates, new: Array, factors: Array) -> Array:
    """How well each candidate would fill such a place; 0 for one that is not new, or does not suit."""
    batch, fresh = candidates.batch, new[candidates.items.columns] & (factors > 0.5)
    some = candidates.where(fresh)
    anchors = batch.anchors.head(10)
    fit = content.closest(some.items, anchors)
    comparable = (anchors.sums(content.described(anchors.columns)) > 0).repeat(some.items.sizes)
    comparable &= content.described(some.items.columns)
    worth = np.zeros(len(fresh), np.float32)
    worth[fresh] = np.where(comparable, fit * (fit >= SUITS), SUITS) * factors[fresh] * (0.2 + fuse(some))
    return worth


def explored(listed: Rows, newcomers: Rows, new: Array, n: int, share: float, start: int) -> tuple[Array, Array]:
    """`listed` with `newcomers` put in wherever it falls short of its share of `new` items, cut to `n`.

    The columns of all three are candidates' positions. `start` items were served before this page.
    """
    due = np.floor((start + np.arange(n + 1)) * share + HEAD_START + 1e-9).astype(np.int64)
    return _explored(listed.bounds, listed.columns, newcomers.bounds, newcomers.columns, new, due[1:] - due[0])


@kernel
def _explored(
    bounds: Array, listed: Array, new_bounds: Array, newcomers: Array, new: Array, due: Array
) -> tuple[Array, Array]:
    picks, taken = np.empty(len(listed), np.int64), np.zeros(len(new), np.bool_)
    for row in range(len(bounds) - 1):
        regular, newcomer, given = bounds[row], new_bounds[row], 0
        for place in range(bounds[row + 1] - bounds[row]):
            while newcomer < new_bounds[row + 1] and taken[newcomers[newcomer]]:
                newcomer += 1
            while taken[listed[regular]]:
                regular += 1
            pick = newcomers[newcomer] if given < due[place] and newcomer < new_bounds[row + 1] else listed[regular]
            picks[bounds[row] + place], taken[pick] = pick, True
            given += new[pick]
    return bounds, picks
