"""The blender as it is served: trees over the channels' scores and the statistics of item and user."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from warmfeed.numerics.forest import Forest
from warmfeed.numerics.rows import Array
from warmfeed.ranking.features import Features
from warmfeed.ranking.fusion import fuse, led_by
from warmfeed.recall.sources import Candidates

HISTORIES = {"none": 0, "1-3": 1, "4-19": 4, "20+": 20}  # bands of history length, by their shortest
BLENDER, FUSION = "blender", "fusion"


def history_bands(lengths: Array) -> Array:
    return np.searchsorted(list(HISTORIES.values()), lengths, side="right") - 1


@dataclass(frozen=True)
class Blender:
    """With no trees it is fixed rank fusion."""

    channels: tuple[str, ...] = ()  # whose features the trees read
    dropped: tuple[str, ...] = ()  # channels that did not help, and are not asked
    leaders: tuple[str, ...] = (FUSION,) * len(HISTORIES)  # for each band: the blender, fusion or one channel
    relevance: Forest | None = None  # log odds that a candidate is liked soon, shown or not
    clicks: Forest | None = None  # log odds that it is liked when shown

    def scores(self, features: Features, candidates: Candidates) -> Array:
        """Relevance in (0, 1)."""
        batch = candidates.batch
        leaders = [self.leaders[band] for band in history_bands(batch.length).tolist()]
        for row in batch.interests:
            if not batch.length[row]:  # what they declared is all that is known, however seldom training met that
                leaders[row] = FUSION
        scores = np.empty(len(candidates.items.columns), np.float32)
        for leader in set(leaders):
            mine = np.array([name == leader for name in leaders]).repeat(candidates.items.sizes)
            some = candidates if mine.all() else candidates.where(mine)
            if leader == BLENDER and self.relevance is not None:
                scores[mine] = _chance(self.relevance.predict(features.of(some, self.channels)))
            else:
                scores[mine] = led_by(some, leader) if leader in some.ranks else fuse(some)
        return scores

    def click_chances(self, features: Features, candidates: Candidates) -> Array:
        """Only for a blender that had impressions to learn from."""
        assert self.clicks is not None
        return _chance(self.clicks.predict(features.of(candidates, self.channels)))


def _chance(log_odds: Array) -> Array:
    return 1 / (1 + np.exp(-np.clip(log_odds, -30, 15)))
