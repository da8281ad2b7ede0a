"""How much attention each item has had, over several time scales. Later events are added without a build."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from warmfeed.numerics.rows import Array
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.log import Histories

SCALES = 6  # the last never fades
SHORTEST = 300  # events in the shortest half-life of a large log
PRIOR = 10.0  # a scale with fewer events than this leans on the next longer one
NEW_UNTIL_FANS, SHOWINGS_PER_FAN, NEW_FOR_SECONDS = 3, 30, 7 * 86400.0


@dataclass(frozen=True)
class Activity:
    """Counts are of distinct users, so that one user cannot make an item trend."""

    now: Array  # [1], the time of the newest event
    half_lives: Array  # [scales], seconds
    mix: Array  # [scales], how far each scale predicts what comes next
    recent: Array  # [scales, items], fans, faded to `now`
    shown: Array  # [items], users who were shown it and did nothing
    put_off: Array  # [items], users who skipped or disliked it
    strength: Array  # [items], the fans' weights, summed
    debut: Array  # [items], the time of the first event, or NaN

    @classmethod
    def learn(cls, histories: Histories, items: int) -> Activity:
        """Half-lives are how long the last few hundred, thousand, ... events took, so they suit a site of any pace."""
        liked = histories.standing.values > 0
        times = np.sort(histories.time[liked])
        half_lives = np.full(SCALES, np.inf)
        if len(times):
            counts = np.geomspace(min(SHORTEST, len(times) / 30), len(times) / 3, SCALES - 1)
            spans = times[-1] - times[-np.ceil(counts).astype(int)]
            half_lives[:-1] = np.maximum(spans, counts / len(times) * (times[-1] - times[0]) / 10 + 1)
        nothing = np.zeros(0)
        blank = cls(np.array([-np.inf]), half_lives, np.full(SCALES, 1 / SCALES), np.zeros((SCALES, 0)), *[nothing] * 4)
        if len(times) >= 1000:
            later = histories.time >= times[-min(len(times) // 30, 5000)]
            earlier = Histories(histories.standing.where(~later), histories.time[~later])
            next_items = histories.standing.columns[later & liked]
            blank = replace(blank, mix=_best_mix(blank.plus(earlier, items).shares[:, next_items]))
        return blank.plus(histories, items)

    def plus(self, histories: Histories, items: int) -> Activity:
        """With further users' standings counted, for a catalogue that may have grown to `items`."""
        item, weight, time = histories.standing.columns, histories.standing.values, histories.time
        now = np.maximum(self.now, time.max(initial=-np.inf))
        grown = (0, items - len(self.debut))
        liked = weight > 0
        recent = np.pad(self.recent, ((0, 0), grown))
        if np.isfinite(self.now[0]):
            recent *= np.exp2((self.now - now) / self.half_lives)[:, None]
        for scale, half_life in enumerate(self.half_lives):
            recent[scale] += np.bincount(item[liked], np.exp2((time[liked] - now) / half_life), items)
        debut = np.pad(self.debut, grown, constant_values=np.nan)
        np.fmin.at(debut, item, time)
        return replace(
            self,
            now=now,
            recent=recent,
            shown=np.pad(self.shown, grown) + np.bincount(item[weight == 0], minlength=items),
            put_off=np.pad(self.put_off, grown) + np.bincount(item[weight < 0], minlength=items),
            strength=np.pad(self.strength, grown) + np.bincount(item[liked], weight[liked], items),
            debut=debut,
        )

    def arrays(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def fans(self) -> Array:
        return self.recent[-1]

    @cached_property
    def shares(self) -> Array:
        """Each item's share of attention [scales, items]."""
        shares = np.zeros_like(self.recent)
        longer = np.zeros_like(self.fans)
        for scale in reversed(range(SCALES)):
            shares[scale] = longer = (self.recent[scale] + PRIOR * longer) / (self.recent[scale].sum() + PRIOR)
        return shares

    @cached_property
    def trend(self) -> Array:
        """Each item's expected share of the next events [items]."""
        return self.mix @ self.shares

    def ages(self, catalog: Catalog) -> Array:
        """Seconds from publication, or else the first event, to the newest event; 0 for what is newer."""
        born = np.where(np.isnan(catalog.published), self.debut, catalog.published)
        now = self.now[0] if np.isfinite(self.now[0]) else np.fmax.reduce(born, initial=0.0)
        return np.fmax(now - born, 0)

    def new(self, catalog: Catalog) -> Array:
        """Whether each item is young, and has not had its chance yet."""
        tried = self.fans + self.put_off + self.shown / SHOWINGS_PER_FAN
        return (tried < NEW_UNTIL_FANS) & (self.ages(catalog) <= NEW_FOR_SECONDS)


def _best_mix(chances: Array) -> Array:
    """The mixture of scales under which held-out events [scales, events] are likeliest, by EM with a flat prior."""
    chances = chances[:, chances[-1] > 0]
    mix = np.full(SCALES, 1 / SCALES)
    for _ in range(50):
        claims = mix[:, None] * chances
        mix = (claims / claims.sum(0)).sum(1) + 5
        mix /= mix.sum()
    return mix
