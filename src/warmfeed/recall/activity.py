"""How much attention each item has had, over several time scales. Later events are added without a build."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from warmfeed.numerics.rows import Array, Rows
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.log import Histories

SCALES = 6  # the last never fades
SHORTEST = 300  # events in the shortest half-life of a large log
PRIOR = 10.0  # a scale with fewer events than this leans on the next longer one
HABIT_PRIOR = 2.0
ITEM_PRIOR, ROUNDS = 4.0, 12  # the precision of an item's effect before it is shown
NEW_UNTIL_FANS, SHOWINGS_PER_FAN, NEW_FOR_SECONDS = 3, 30, 7 * 86400.0
_SUMS = ("shown", "put_off", "strength", "surprise", "tested", "depths", "contrast")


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
    surprise: Array  # [3, items], by how much its `Histories.outcomes` were above the habits of those who met it
    tested: Array  # [items], the variance of the first of those
    depths: Array  # [3], the sums of all outcomes of the last two kinds, and their number
    contrast: Array  # [2, items], a surprise and its variance by how it did against its own viewers' other items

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
        blank = cls._blank(half_lives, np.full(SCALES, 1 / SCALES))
        if len(times) >= 1000:
            later = histories.time >= times[-min(len(times) // 30, 5000)]
            earlier = histories.where(~later)
            next_items = histories.standing.columns[later & liked]
            blank = replace(blank, mix=_best_mix(blank.plus(earlier, items).shares[:, next_items]))
        return blank.plus(histories, items)

    @classmethod
    def _blank(cls, half_lives: Array, mix: Array) -> Activity:
        return cls(np.array([-np.inf]), half_lives, mix, np.zeros((SCALES, 0)), *np.zeros((4, 0)), **_untested(0))

    def emptied(self) -> Activity:
        """On the same time scales."""
        return self._blank(self.half_lives, self.mix)

    def joined(self, other: Activity) -> Activity:
        """With other users' counts of the same items, on the same time scales."""
        now = np.maximum(self.now, other.now)
        sums = {name: getattr(self, name) + getattr(other, name) for name in _SUMS}
        recent = self._faded(now) + other._faded(now)
        return replace(self, now=now, recent=recent, debut=np.fmin(self.debut, other.debut), **sums)

    def _faded(self, now: Array) -> Array:
        fading = np.exp2((self.now - now) / self.half_lives)[:, None] if np.isfinite(self.now[0]) else 1
        return self.recent * fading

    def plus(self, histories: Histories, items: int) -> Activity:
        """With further users' standings counted, for a catalogue that may have grown to `items`."""
        item, weight, time = histories.standing.columns, histories.standing.values, histories.time
        now = np.maximum(self.now, time.max(initial=-np.inf))
        grown = (0, items - len(self.debut))
        liked = weight > 0
        recent = np.pad(self._faded(now), ((0, 0), grown))
        for scale, half_life in enumerate(self.half_lives):
            recent[scale] += np.bincount(item[liked], np.exp2((time[liked] - now) / half_life), items)
        debut = np.pad(self.debut, grown, constant_values=np.nan)
        np.fmin.at(debut, item, time)
        shown = np.pad(self.shown, grown) + np.bincount(item[weight == 0], minlength=items)
        put_off = np.pad(self.put_off, grown) + np.bincount(item[weight < 0], minlength=items)
        outcomes, passed = histories.outcomes, shown + put_off > 0
        known = ~np.isnan(outcomes[1])
        depths = self.depths + np.append(outcomes[1:, known].sum(axis=1), known.sum())
        usual = 1 - (shown + put_off).sum() / max((recent[-1] + shown + put_off) @ passed, 1)
        habits = _habits(histories.standing, outcomes[0], passed[item], usual)
        surprise = np.pad(self.surprise, ((0, 0), grown))
        surprise[0] += np.bincount(item, liked - habits, items)
        for kind in (1, 2) if known.any() else ():
            expected = _habits(histories.standing, outcomes[kind], known, depths[kind - 1] / depths[2])
            surprise[kind] += np.bincount(item[known], (outcomes[kind] - expected)[known], items)
        return replace(
            self,
            now=now,
            recent=recent,
            shown=shown,
            put_off=put_off,
            strength=np.pad(self.strength, grown) + np.bincount(item[liked], weight[liked], items),
            debut=debut,
            surprise=surprise,
            depths=depths,
            contrast=np.pad(self.contrast, ((0, 0), grown))
            + _contrast(histories.standing.where(passed[item]), usual, items),
            tested=np.pad(self.tested, grown) + np.bincount(item, habits * (1 - habits), items),
        )

    @classmethod
    def of(cls, arrays: Mapping[str, Array]) -> Activity:
        """From `arrays`. An earlier snapshot lacks the last four, and its trees do not read them."""
        return cls(**_untested(len(arrays["debut"])) | dict(arrays))

    def arrays(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def fans(self) -> Array:
        return self.recent[-1]

    @property
    def offered(self) -> Array:
        """The users who met each item, whatever they made of it."""
        return self.fans + self.shown + self.put_off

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
        """Seconds from its birth to the newest event; 0 for what is newer."""
        born = catalog.births(self.debut)
        now = self.now[0] if np.isfinite(self.now[0]) else np.fmax.reduce(born, initial=0.0)
        return np.fmax(now - born, 0)

    def new(self, catalog: Catalog) -> Array:
        """Whether each item is young, and has not had its chance yet."""
        tried = self.fans + self.put_off + self.shown / SHOWINGS_PER_FAN
        return (tried < NEW_UNTIL_FANS) & (self.ages(catalog) <= NEW_FOR_SECONDS)


def _untested(items: int) -> dict[str, Array]:
    shapes = {"surprise": (3, items), "tested": (items,), "depths": (3,), "contrast": (2, items)}
    return {name: np.zeros(shape) for name, shape in shapes.items()}


def _contrast(standing: Rows, usual: float, size: int) -> Array:
    """Items' effects fitted together with a free one for each user, so that who was shown an item does not count."""
    standing, found = standing.where((standing.sizes > 1).repeat(standing.sizes)), np.zeros((2, size))
    items, places = np.unique(standing.columns, return_inverse=True)
    sizes, variance = standing.sizes.repeat(standing.sizes), max(usual * (1 - usual), 1e-3)
    effects, precisions = np.zeros(len(items)), variance * np.bincount(places) + ITEM_PRIOR
    for _ in range(ROUNDS if len(items) else 0):
        left = (standing.values > 0) - variance * effects[places]
        left -= standing.sums(left).repeat(standing.sizes) / sizes
        effects += (np.bincount(places, left) - ITEM_PRIOR * effects) / precisions
    tested = variance * np.bincount(places, 1 - 1 / sizes)
    found[:, items] = effects * (tested + ITEM_PRIOR), tested
    return found


def _habits(standing: Rows, outcomes: Array, counted: Array, usual: float) -> Array:
    """For each entry, the mean outcome of its user's other entries that are `counted`."""
    sums, met = (
        standing.sums(held).repeat(standing.sizes) - held for held in (np.where(counted, outcomes, 0), counted)
    )
    return (sums + HABIT_PRIOR * usual) / (met + HABIT_PRIOR)


def _best_mix(chances: Array) -> Array:
    """The mixture of scales under which held-out events [scales, events] are likeliest, by EM with a flat prior."""
    chances = chances[:, chances[-1] > 0]
    mix = np.full(SCALES, 1 / SCALES)
    for _ in range(50):
        claims = mix[:, None] * chances
        mix = (claims / claims.sum(0)).sum(1) + 5
        mix /= mix.sum()
    return mix
