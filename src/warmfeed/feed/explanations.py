"""A true reason for each listed item, from the channel that backed it most."""

import numpy as np

from warmfeed.numerics.rows import Array
from warmfeed.ranking.fusion import votes
from warmfeed.recall.sources import Candidates, Sources

ATTEMPTS = 3
# A channel that proposed an item and has no reason of its own reached it through the anchors' neighbours, or by a
# likeness too faint to cite.
INDIRECT = "loosely related to your history"


def explain(sources: Sources, listed: Candidates) -> Array:
    """An array of texts, one for each of `listed`."""
    support, names = votes(listed), list(listed.ranks)
    reasons = np.full(len(listed.items.columns), INDIRECT, object)
    waiting = np.arange(len(reasons))
    for _ in range(ATTEMPTS):
        backers = np.full(len(reasons), -1)
        backers[waiting] = np.where(support[:, waiting].any(axis=0), support[:, waiting].argmax(axis=0), -1)
        unexplained = []
        for backer in set(backers.tolist()) - {-1}:
            mine = backers == backer
            with sources.asking(names[backer]) as channel:
                found = channel.explain(listed.batch, listed.items.where(mine))
            for at, reason in zip(mine.nonzero()[0].tolist(), found, strict=True):
                if reason is None:
                    unexplained.append(at)
                    support[backer, at] = 0
                else:
                    reasons[at] = reason
        if not unexplained:
            break
        waiting = np.array(unexplained)
    return reasons
