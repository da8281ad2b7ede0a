"""How readily each item is taken up when it is shown, apart from how readily its viewers take anything up."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from warmfeed.metrics.calibration import chance
from warmfeed.numerics.rows import Array
from warmfeed.recall.activity import ITEM_PRIOR, Activity
from warmfeed.recall.batch import Batch
from warmfeed.recall.catalog import Catalog

# The precision of each effect's prior. An item starts from the effects of its tags, and then of its author.
USER, TERMS = 0.6, {"tags": 25.0, "authors": 16.0}
DEPTH = 15.0  # viewers who stand for the prior of an item's depths


class Rates(NamedTuple):
    """Log odds that add up, each by one Newton step. Where the log holds only likes, the effects are zero."""

    usual: float
    items: Array  # float32
    contrasts: Array  # the same among each user's own showings, which is what orders them
    depths: Array  # [2, items]: the like of that for how far it is watched, and for its not being started
    usual_depths: Array  # [2]
    crowds: Array  # [items]: the effect of the users who were shown it
    passed: Array  # bool [items]: whether anyone has passed it over; if not, its showings may not be logged

    @classmethod
    def of(cls, activity: Activity, catalog: Catalog) -> Rates:
        refusals, surprise, tested = activity.shown + activity.put_off, activity.surprise[0], activity.tested
        odds = (activity.fans[refusals > 0].sum() + 1) / (refusals.sum() + 1)
        habits = (activity.fans - surprise + 2 * odds / (1 + odds)) / (activity.offered + 2)
        crowds = np.log((habits + 0.01) / (1.01 - habits) / odds) * (refusals > 0)
        effects = _effects(catalog, surprise, tested), _effects(catalog, *activity.contrast)
        depths = activity.surprise[1:] / (activity.offered + DEPTH), activity.depths[:2] / max(activity.depths[2], 1)
        return cls(float(np.log(odds)), *effects, *depths, crowds, refusals > 0)

    def users(self, batch: Batch, decay: float = 1.0) -> Array:
        """With each showing counting `decay` of the next newer one."""
        met = batch.met.standing
        expected = chance(self.usual + self.items[met.columns])
        counted = self.passed[met.columns] * decay**met.places
        surprise = met.sums(((met.values > 0) - expected) * counted)
        return surprise / (met.sums(expected * (1 - expected) * counted) + USER)

    def user_depths(self, batch: Batch) -> list[Array]:
        met = batch.met.standing
        left = np.nan_to_num(batch.met.outcomes[1:] - self.usual_depths[:, None] - self.depths[:, met.columns])
        # Of all that they met, and then of their likes and of the rest apart.
        liked, (depth, unstarted) = met.values > 0, np.nan_to_num(batch.met.outcomes[1:] - self.usual_depths[:, None])
        apart = (depth, liked), (depth, ~liked), (unstarted, ~liked)
        return [met.sums(kind) / (met.sizes + 2) for kind in left] + [
            met.sums(kind * among) / (met.sums(among) + 1) for kind, among in apart
        ]


def _effects(catalog: Catalog, surprise: Array, tested: Array) -> Array:
    prior, own = np.zeros(catalog.size), ITEM_PRIOR / (tested + ITEM_PRIOR)
    for field, precision in TERMS.items() if tested.any() else ():
        terms = catalog.terms[field].vectors
        shares = terms.values * own[terms.owners]
        left = np.bincount(terms.columns, shares * (surprise - tested * prior)[terms.owners])
        effects = left / (np.bincount(terms.columns, shares * tested[terms.owners]) + precision)
        prior += terms.sums(terms.values * effects[terms.columns])
    return (prior + (surprise - tested * prior) / (tested + ITEM_PRIOR)).astype(np.float32)
