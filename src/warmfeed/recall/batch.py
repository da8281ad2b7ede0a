"""What is known about the users of a batch of requests."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from warmfeed.numerics.rows import Array, Rows, places_in
from warmfeed.recall.catalog import Labels
from warmfeed.recall.log import Histories
from warmfeed.recall.trail import Trail, turns

ANCHORS = 50
DECAY = 0.8  # of an anchor's weight, for each step back
DISLIKES = 20
SEARCHES, FADED = 5, 0.05  # the most that channels start from, and the weight under which one is forgotten
TURNED_DOWN = -0.5  # weights from here down are a judgement; those above are only lukewarm


@dataclass(frozen=True)
class Interests:
    """What one user has declared."""

    names: tuple[str, ...] = ()  # folded
    words: tuple[tuple[str, ...], ...] = ()  # of each name
    vectors: tuple[Array, ...] | None = None  # of each name, by the text encoder
    language: str | None = None


@dataclass(frozen=True)
class Batch:
    """Every `Rows` is users x items, newest first."""

    anchors: Rows  # the liked items that channels start from; the weights of a row sum to 1
    disliked: Rows
    seen: Rows  # all that the user has acted on
    shown: Rows  # shown, and nothing more
    length: Array  # [users], liked items in all
    last_time: Array  # [users], of the newest anchor, or NaN
    met: Histories  # every item, whatever the user made of it
    searched: Trail
    interests: dict[int, Interests] = field(default_factory=dict)  # by row, for the users who have declared any
    borrowed: Rows | None = None  # the anchors' closest neighbours, which stand in for a longer history
    widened: Rows | None = None  # the anchors and the borrowed ones together
    shared: dict[object, Any] = field(default_factory=dict, init=False)  # what a channel needs more than once

    @classmethod
    def of(
        cls,
        histories: Histories,
        interests: dict[int, Interests] | None = None,
        limit: Array | None = None,
        searched: Trail | None = None,
        domains: Labels | None = None,
    ) -> Batch:
        """`limit` [users] cuts histories short, for training: the rest stays seen, and tells nothing."""
        standing, met = histories.standing, histories
        if limit is not None:
            likes = np.cumsum(standing.values > 0)
            met = met.where(likes <= (np.append(0, likes)[standing.bounds[:-1]] + limit).repeat(standing.sizes))
        liked = met.liked
        anchors = _anchors(liked, domains)
        last_time = np.full(standing.height, np.nan)
        last_time[liked.sizes > 0] = histories.time[standing.values > 0][histories.liked.bounds[:-1][liked.sizes > 0]]
        return cls(
            anchors=anchors.weighted(anchors.values / anchors.sums(anchors.values).repeat(anchors.sizes)),
            disliked=standing.where(standing.values <= TURNED_DOWN).head(DISLIKES),
            seen=standing.where(standing.values != 0),
            shown=standing.where(standing.values == 0),
            length=liked.sizes,
            last_time=last_time,
            met=met,
            searched=searched or Trail.empty(standing.height),
            interests=interests or {},
        )

    @classmethod
    def around(cls, items: Array) -> Batch:
        """A user for each item, who has liked that item alone."""
        return cls.of(Histories(Rows.singles(items), np.full(len(items), np.nan)))

    @classmethod
    def blank(cls, size: int) -> Batch:
        """Users of whom nothing is known."""
        return cls.of(Histories(Rows.empty(size), np.empty(0)))

    def borrowing(self, near: Rows) -> Batch:
        """With `near` [users x items, by strength] to lend a short history the taste of longer ones."""
        borrowed = near.weighted(near.values / near.sums(near.values).repeat(near.sizes))
        return replace(self, borrowed=borrowed, widened=self.anchors.joined(borrowed.weighted(borrowed.values * 0.7)))

    @property
    def size(self) -> int:
        return self.anchors.height

    @cached_property
    def trail(self) -> Trail:
        return self.met.trail.with_searches(self.searched)

    @cached_property
    def searches(self) -> Rows:
        """The newest, as in `searched`. Each weighs 1, and less for every like or search since."""
        if not len(self.searched.time):
            return self.searched.steps
        steps = self.trail.steps.where(self.trail.steps.values > 0)
        steps = steps.weighted(DECAY**steps.places)
        return steps.where((steps.columns < 0) & (steps.values > FADED)).head(SEARCHES)


def _anchors(liked: Rows, domains: Labels | None) -> Rows:
    """Half of an anchor's weight fades with any later like, and half only with those of its own domain."""
    if domains is None or len(domains.names) < 2:
        anchors = liked.head(ANCHORS)
        return anchors.weighted(DECAY**anchors.places * np.sqrt(anchors.values))
    own = turns(liked, domains.codes[liked.columns])
    weights = (DECAY**liked.places + DECAY**own) * np.sqrt(liked.values)
    return liked.weighted(weights).where(places_in(liked.owners, own) < ANCHORS)
