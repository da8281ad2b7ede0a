"""The blender as it is served: trees over the channels' scores and the statistics of item and user."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from warmfeed.metrics.calibration import chance
from warmfeed.numerics.forest import Forest
from warmfeed.numerics.rows import Array, places_in
from warmfeed.ranking.features import Features
from warmfeed.ranking.fusion import fuse, led_by
from warmfeed.ranking.semi.ranker import Semi
from warmfeed.recall.channel import Learned
from warmfeed.recall.sources import Candidates

HISTORIES = {"none": 0, "1-3": 1, "4-19": 4, "20+": 20}  # bands of history length, by their shortest
SHORTLIST = 80  # candidates, or a quarter of them if that is more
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
    shown_in: tuple[str, ...] | None = None  # the domains that `clicks` learned from, or None for all
    semi: Learned = field(default_factory=dict)
    semi_says: tuple[float, ...] = (0.0, 0.0)  # how far SEMI's log odds add to `relevance`, and to `clicks`

    def scores(self, features: Features, candidates: Candidates, semi: Semi | None) -> Array:
        """Relevance in (0, 1)."""
        batch = candidates.batch
        leaders = [self.leaders[band] for band in history_bands(batch.length).tolist()]
        for row in (*batch.interests, *batch.searches.sizes.nonzero()[0]):
            if not batch.length[row]:  # what they said is all that is known, however seldom training met that
                leaders[row] = FUSION
        scores = np.empty(len(candidates.items.columns), np.float32)
        for leader in set(leaders):
            mine = np.array([name == leader for name in leaders]).repeat(candidates.items.sizes)
            some = candidates if mine.all() else candidates.where(mine)
            if leader == BLENDER and self.relevance is not None:
                scores[mine] = self.like_chances(features, some, semi, shortlist=True)
            else:
                scores[mine] = led_by(some, leader) if leader in some.ranks else fuse(some)
        return scores

    def like_chances(
        self, features: Features, candidates: Candidates, semi: Semi | None, shortlist: bool = False
    ) -> Array:
        """By the trees, whoever leads, since only their scores are chances.

        With `shortlist`, SEMI reads only the trees' best, and the others get the least that it gave to any of those.
        """
        assert self.relevance is not None
        log_odds, items = self.relevance.predict(features.of(candidates, self.channels)), candidates.items
        if not (shortlist and semi and self.semi_says[0]):
            return chance(log_odds + _said(semi, self.semi_says[0], features, candidates))
        read = places_in(items.owners, -log_odds) < np.maximum(items.sizes // 4, SHORTLIST).repeat(items.sizes)
        some = items.where(read)
        scores = semi.scores(features, candidates.batch, some)
        said = some.dense(scores, np.inf).min(axis=1).repeat(items.sizes)
        said[read] = scores
        return chance(log_odds + np.float32(self.semi_says[0]) * said)

    def knows_clicks(self, domain: str) -> bool:
        return self.clicks is not None and (self.shown_in is None or domain in self.shown_in)

    def click_chances(self, features: Features, candidates: Candidates, given: Array, semi: Semi | None) -> Array:
        """Of the `given` candidates, in a domain that it `knows_clicks` in."""
        assert self.clicks is not None
        log_odds = self.clicks.predict(features.for_clicks(candidates, self.channels, given))
        return chance(log_odds + _said(semi, self.semi_says[1], features, candidates.where(given)))


def _said(semi: Semi | None, say: float, features: Features, candidates: Candidates) -> Array | float:
    return np.float32(say) * semi.scores(features, candidates.batch, candidates.items) if semi and say else 0.0
