"""What users did in every domain and what they searched for, as one sequence each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from warmfeed.numerics.rows import Array, Rows, places_in, spans

_USER = 1 << 40  # more than any place in a log


class Query(NamedTuple):
    text: str
    words: tuple[str, ...]
    vector: Array | None  # by the text encoder


class Trail(NamedTuple):
    steps: Rows  # users x things, newest first, with the events' weights; a thing is an item, or ~ a place in `queries`
    time: Array
    queries: Sequence[Query] = ()

    @classmethod
    def empty(cls, users: int) -> Trail:
        return cls(Rows.empty(users), np.empty(0))

    def with_searches(self, searched: Trail) -> Trail:
        """A search comes before an item of the same time."""
        if not len(searched.time):
            return self
        time = np.append(self.time, searched.time)
        order = np.lexsort((-time, np.append(self.steps.owners, searched.steps.owners)))
        merged = (np.append(*pair)[order] for pair in zip(self.steps[1:], searched.steps[1:], strict=True))
        return Trail(Rows(self.steps.bounds + searched.steps.bounds, *merged), time[order], searched.queries)

    def where(self, keep: Array) -> Trail:
        return Trail(self.steps.where(keep), self.time[keep], self.queries)

    def in_turns(self, kinds: Array, length: int) -> Trail:
        """Each user's newest `length` steps, taken from all `kinds` [steps] in turn, so that none is crowded out."""
        if self.steps.sizes.max(initial=0) <= length:
            return self
        owners = self.steps.owners
        return self.where(places_in(owners, turns(self.steps, kinds)) < length)


def turns(rows: Rows, kinds: Array) -> Array:
    """Each entry's place among those of its row and kind. Kinds count from 0."""
    return places_in(rows.owners * (int(kinds.max(initial=0)) + 1) + kinds)


@dataclass(frozen=True)
class Searches:
    """A log's searches, each user's in time order."""

    user: Array
    query: Array  # the place in `queries`
    time: Array
    weight: Array
    after: Array  # how many of the log's events on items came before it
    queries: Sequence[Query] = ()

    @classmethod
    def none(cls) -> Searches:
        nothing = np.empty(0, np.int64)
        return cls(nothing, nothing, nothing, nothing, nothing)

    @cached_property
    def _by_user(self) -> tuple[Array, Array]:
        order = np.argsort(self.user, kind="stable")
        return order, (self.user.astype(np.int64) * _USER + self.after)[order]

    def of(self, users: Array, before: Array | int = _USER - 1) -> Trail:
        """The users' searches, up to an event of the log."""
        if not len(self.user):
            return Trail.empty(len(users))
        order, keys = self._by_user
        first, last = (keys.searchsorted(users.astype(np.int64) * _USER + end) for end in (0, before))
        found = order[(first + last - 1).repeat(last - first) - spans(first, last - first)]
        used, places = np.unique(self.query[found], return_inverse=True)
        queries = [self.queries[query] for query in used.tolist()]
        return Trail(Rows.of(last - first, ~places, self.weight[found]), self.time[found], queries)
