"""What the blender sees of each candidate: the channels' scores, and statistics of the item and the user."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from warmfeed.numerics.kernels import kernel
from warmfeed.numerics.rows import Array, Rows
from warmfeed.ranking.rates import Rates
from warmfeed.recall.batch import Batch
from warmfeed.recall.channels import CHANNELS
from warmfeed.recall.sources import Candidates, Sources

# Item statistics that are also given as the user's mean over their anchors, and as the difference from that.
COMPARED = ("fans", "age", "debut", "duration")
ITEM = (*COMPARED, "new", "shown", "take_up", "put_off", "strength")
USER = ("length", "away", "passed", "take_up", "shown_before", "language", "domain", "last_domain")
ITEM_FACTS, USER_FACTS = 14, 19  # the same for a network; the first of each is its effect among the `Rates`


def feature_names(channels: Sequence[str]) -> list[str]:
    """Each name starts with its channel, or with the group of statistics that it belongs to.

    Stored trees know features by their places, so new statistics go at the end.
    """
    names = [f"{name}.{feature}" for name in channels for feature in CHANNELS[name].features]
    names += [f"{name}.relative" for name in channels]
    names += [f"item.{name}" for name in ITEM]
    names += [f"{side}.{name}" for side in ("user", "apart", "from_last") for name in COMPARED]
    return names + [f"user.{name}" for name in USER] + ["item.effect"]


class Features:
    def __init__(self, sources: Sources) -> None:
        self.sources, self.rates = sources, Rates.of(sources.activity, sources.catalog)
        activity, catalog = sources.activity, sources.catalog
        fans, offered = activity.fans, activity.offered
        ages = activity.ages(catalog)
        self.items = np.stack(  # [items, ITEM]
            [
                np.log1p(fans),
                np.log1p(ages / 3600),
                np.log1p(np.sort(ages[ages > 0]).searchsorted(ages)),  # items that came later, whatever the pace
                np.log1p(np.fmax(catalog.duration, 0)),
                sources.new,
                activity.shown,
                (fans + 5 * fans.sum() / max(offered.sum(), 1)) / (offered + 5),
                activity.put_off / (offered + 10),
                (activity.strength + 5 * activity.strength.sum() / max(fans.sum(), 1)) / (fans + 5),
            ],
            axis=1,
            dtype=np.float32,
        )

    @cached_property
    def item_facts(self) -> Array:
        """Float32 [items, ITEM_FACTS], each of about unit size, and none growing with the length of the log.

        The plain rate of take-up is left out: it tells more of who was shown an item than of what a user prefers.
        """
        activity, size = self.sources.activity, self.sources.catalog.size
        item = dict(zip(ITEM, self.items.T, strict=True))
        attention = [np.log(shares * size + 0.05) / 2 for shares in (activity.trend, *activity.shares[1::4])]
        lasts = np.where(item["duration"] > 0, item["duration"] - 4, 0)
        reception = activity.offered / (activity.offered + 10), 10 * item["put_off"], np.log1p(item["strength"])
        age = item["debut"] / np.log1p(size), item["new"]
        effects = self.rates.contrasts, self.rates.items
        facts = *effects, *attention, *reception, *age, lasts, np.abs(lasts), *(10 * self.rates.depths)
        return np.stack(facts, axis=1, dtype=np.float32)

    def user_facts(self, batch: Batch) -> Array:
        """Likewise [users, USER_FACTS]. The last four are means: of their items' crowds, weights and pace."""
        (length, away, passed, take_up), met = self._users(batch), batch.met.standing
        odds = np.log((length + 1) / (passed + 1)).clip(-3, 3)
        facts = [np.log1p(length) / 2, length == 0, away / 5, np.exp(-away / 3), np.log1p(passed) / 2, take_up, odds]
        pauses = np.where(met.places > 0, -np.diff(batch.met.time, prepend=0), np.inf)
        habits = 2 * self.rates.crowds[met.columns], met.values.clip(-3, 3), pauses < 2, pauses < 120
        facts += [2 * met.sums(held) / (met.sizes + 1) for held in habits]
        effects = (self.rates.users(batch, decay) for decay in (1, 0.9, 0.6))
        depths = (5 * held for held in self.rates.user_depths(batch))
        return np.stack([*effects, *depths, *facts], axis=1, dtype=np.float32)

    def habits(self, batch: Batch, items: Rows) -> Array:
        """What needs no channel: float32 [ITEM_FACTS + USER_FACTS + 1, items]."""
        own, users = self.item_facts[items.columns].T, self.user_facts(batch)[items.owners].T
        return np.vstack([own, users, own[0] + users[0]], dtype=np.float32)

    def for_clicks(self, candidates: Candidates, channels: Sequence[str], given: Array) -> Array:
        """Of the `given` candidates, which the others only serve to measure."""
        habits = self.habits(candidates.batch, candidates.items.where(given))
        return np.vstack([self.of(candidates, channels)[:, given], habits])

    def _users(self, batch: Batch) -> Array:
        away = np.log1p(np.fmax(self.sources.activity.now[0] - batch.last_time, 0) / 60)
        passed = batch.shown.sizes + batch.disliked.sizes
        take_up = (batch.seen.sizes - batch.disliked.sizes + 2) / (batch.seen.sizes + batch.shown.sizes + 4)
        return np.array([batch.length, away, passed, take_up * (passed > 0)], np.float32)

    def of(self, candidates: Candidates, channels: Sequence[str]) -> Array:
        """Float32 [feature_names(channels), candidates]. A channel that was not asked reads as zeros."""
        batch, items, sources = candidates.batch, candidates.items, self.sources
        measured = []
        for name in channels:
            if name in candidates.ranks:
                with sources.asking(name) as channel:
                    measured.append(channel.measure(batch, items))
            else:
                measured.append(np.zeros((len(CHANNELS[name].features), len(items.columns)), np.float32))
        domains = sources.catalog.domains.codes
        return np.concatenate(
            [
                *measured,
                _over_best(np.array([scores[0] for scores in measured], np.float32), items.bounds, items.values),
                _statistics(self.items, items.bounds, items.columns, *batch.anchors, len(COMPARED)),
                self._users(batch).repeat(items.sizes, axis=1),
                items.lookup(batch.shown.weighted(np.ones_like(batch.shown.values)))[None],
                items.lookup(batch.anchors, sources.catalog.languages.codes)[None],
                items.lookup(batch.anchors, domains)[None],
                items.lookup(batch.anchors.head(1), domains)[None] > 0,
                self.rates.items[None, items.columns],
            ],
            dtype=np.float32,
        )


@kernel
def _over_best(scores: Array, bounds: Array, proposed: Array) -> Array:
    """Each score over the user's best among proposed candidates."""
    for row in scores:
        for user in range(len(bounds) - 1):
            best = np.float32(1e-12)
            for at in range(bounds[user], bounds[user + 1]):
                best = max(best, row[at] * proposed[at])
            for at in range(bounds[user], bounds[user + 1]):
                row[at] /= best
    return scores


@kernel
def _statistics(
    table: Array, bounds: Array, items: Array, anchor_bounds: Array, anchors: Array, weights: Array, compared: int
) -> Array:
    width = table.shape[1]
    out = np.zeros((width + 3 * compared, len(items)), np.float32)
    for user in range(len(bounds) - 1):
        first, last = anchor_bounds[user], anchor_bounds[user + 1]
        for column in range(width):
            for at in range(bounds[user], bounds[user + 1]):
                out[column, at] = table[items[at], column]
        for column in range(compared if last > first else 0):
            mean = np.float32(0)
            for entry in range(first, last):
                mean += weights[entry] * table[anchors[entry], column]
            for at in range(bounds[user], bounds[user + 1]):
                out[width + column, at] = mean
                out[width + compared + column, at] = out[column, at] - mean
                out[width + 2 * compared + column, at] = out[column, at] - table[anchors[first], column]
    return out
