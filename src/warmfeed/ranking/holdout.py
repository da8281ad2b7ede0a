"""Requests replayed from a window of the log, with what each user then liked as the answer."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_limits

from warmfeed.numerics.rows import Array, Gate, Rows
from warmfeed.recall.batch import Batch, Interests
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.channel import Corpus, Learned
from warmfeed.recall.crowd import Crowd, Tally
from warmfeed.recall.log import Log
from warmfeed.recall.sources import Sources
from warmfeed.recall.trail import Searches

ANSWERS = 20
CHUNK = 256
WHOLE = 1 << 30
SPARSE = 3
REACH = 1.15  # more items will have arrived by the next build than are waiting now
VARIED = 0.4
SHORTEST_SHARE, SHORTEST_EVENTS = 0.05, 8_000  # a window is at least the smaller of these, in likes,
LONGEST_SHARE, LONGEST_EVENTS = 0.15, 60_000  # and at most the smaller of these


@dataclass(frozen=True)
class Evidence:
    """All that a model is trained on."""

    catalog: Catalog
    log: Log  # in time order
    users: int
    interests: dict[int, Interests]  # by user number
    has_items: bool = True  # if not, the events define the items
    searches: Searches = field(default_factory=Searches.none)
    block: float = 3600.0  # seconds in a time block
    dated_from: float = -np.inf  # as in `Reading`
    sampled: Array | bool = True  # [users], whether the log has their bare impressions
    teach: Callable[[Log, int | None], Mapping[str, Learned]] | None = None  # as `Towers.teach`
    crowd: Crowd | None = None  # of a long window, of which the log is then one shard
    until: float = np.inf  # the time at which the crowd's events end

    def before(self, end: int | None) -> Evidence:
        """As it stood before an event of the log."""
        if end is None or end >= len(self.log.item):
            return self
        return replace(self, log=self.log.pick(slice(end)), until=float(self.log.time[end]))

    def corpus(self) -> Corpus:
        return self.crowd.joined(self._own(), self.until) if self.crowd else self._own()

    def sources(self, end: int | None = None) -> Sources:
        """Channels that have learned from the events before `end`."""
        return (past := self.before(end))._sources(len(past.log.item))

    def sources_without(self, users: Array) -> Sources:
        """Channels that have never met `users`."""
        return replace(self, log=self.log.pick(~np.isin(self.log.user, users)))._sources(None)

    def without_channels(self, end: int | None = None) -> Sources:
        """Only the items' activity before `end`, which is all that replaying requests needs."""
        return Sources.bind(self.catalog, self.before(end)._tally.activity, {})

    @property
    def counts(self) -> tuple[int, int]:
        """Of the events and the users in the whole window."""
        events, users = self._tally[2:] if self.crowd else (0, 0)
        return len(self.log.item) + events, self.users + users

    def _own(self) -> Corpus:
        return Corpus.of(self.catalog, self.log.histories(self.users, self.catalog.size))

    @cached_property
    def _tally(self) -> Tally:
        return self.crowd.tally(self._own(), self.until) if self.crowd else Tally(self._own().activity, {})

    def _sources(self, end: int | None) -> Sources:
        towers = self.teach(self.log, end) if self.teach else {}
        # The products are small, and on a shared core BLAS's threads spin for longer than they work.
        import_module("scipy.linalg")  # so that its own copy of BLAS is there to be limited
        with threadpool_limits(1, "blas"):
            return Sources.learn(replace(self.corpus(), towers=towers))

    @cached_property
    def debuts(self) -> Array:
        """The position of each item's first event, or the length of the log."""
        debuts = np.full(self.catalog.size, len(self.log.item))
        np.minimum.at(debuts, self.log.item, np.arange(len(self.log.item)))
        return np.minimum(debuts, self.log.time.searchsorted(self._tally.activity.debut)) if self.crowd else debuts

    @cached_property
    def waiting(self) -> Array:
        """The listed items that have had no event."""
        return np.flatnonzero((self.debuts == len(self.log.item)) & self.catalog.listed)

    @property
    def items_last(self) -> bool:
        """Whether four in five of the newest likes go to items that were there in the first half of the log."""
        newest = self.log.pick(slice(len(self.log.item) * 9 // 10, None))
        old = self.debuts[newest.item[newest.weight > 0]] < len(self.log.item) // 2
        return bool(np.count_nonzero(old) > 0.8 * len(old))

    def windows(self, most: int) -> list[tuple[int, int]]:
        """The start and end of each, going back from the end of the log."""
        ends = [len(self.log.item)]
        while len(ends) <= most and (start := self.window_before(ends[-1])):
            ends.append(start)
        return [(start, end) for end, start in pairwise(ends)]

    def window_before(self, end: int) -> int:
        """Where a window that ends at `end` starts.

        The holdout should look like the time to come, so within bounds it reaches back until about as many items have
        had their first event in it as are now waiting for one.
        """
        likes = np.flatnonzero(self.log.weight[:end] > 0)
        if len(likes) < 2:
            return 0
        latest = likes[-max(int(min(len(likes) * SHORTEST_SHARE, SHORTEST_EVENTS)), 1)]
        earliest = likes[-max(int(min(len(likes) * LONGEST_SHARE, LONGEST_EVENTS)), 1)]
        debuts = np.concatenate([[0], np.sort(self.debuts[self.debuts < end]), [end]])
        return int(np.clip(debuts[max(len(debuts) - 1 - int(REACH * len(self.waiting)), 0)], earliest, latest))


@dataclass(frozen=True)
class Replay:
    """Requests of one domain."""

    users: Array
    batch: Batch
    gate: Gate
    domain: str
    liked: Rows  # the answers
    outcomes: Rows  # all that the user met afterwards; the value is positive where they liked it


class Holdout:
    """The events [start, end) of the log as requests, each a user at a point in their own events."""

    def __init__(self, evidence: Evidence, start: int, end: int, rng: np.random.Generator) -> None:
        self.evidence, self.start, self.rng = evidence, start, rng
        self.log = log = evidence.log.pick(slice(end))
        self.order, self.bounds = log.by_user(evidence.users)
        self.cuts = self.bounds[:-1] + np.bincount(log.user[:start], minlength=evidence.users)
        self.users = np.unique(log.user[start:][log.weight[start:] > 0])
        self.active_users = np.unique(log.user[start:])
        # Items that came after the window would be wrong negatives. But if more are waiting now than had their debut
        # in it, the catalogue holds items that nobody takes up, and the blender has to meet as many.
        published, debuts = evidence.catalog.published, evidence.debuts
        self.existing = (debuts < end) | (published <= log.time[-1])
        undated = evidence.waiting[np.isnan(published[evidence.waiting])]
        debutants = np.count_nonzero((debuts >= start) & (debuts < end) & np.isnan(published))
        self.existing[rng.permutation(undated)[debutants:]] = True
        if start and not evidence.has_items:  # nobody knew of an item before its first event
            self.existing = debuts < start
        self.existing &= evidence.catalog.listed & ~(evidence.catalog.expires <= log.time[start])

    def at_start(self, sources: Sources, users: Array) -> Iterator[Replay]:
        """Each user as the window opens."""
        return self._replay(sources, users, self.cuts[users], np.full(len(users), WHOLE))

    def mixed(self, sources: Sources, users: Array) -> Iterator[Replay]:
        """Each user as the window opens, and some of them `varied` too."""
        yield from self.at_start(sources, users)
        yield from self.varied(sources, users[: int(len(users) * VARIED) + 1])

    def varied(self, sources: Sources, users: Array) -> Iterator[Replay]:
        """Each user a few likes into the window, or with their history cut short, or both.

        A log's newest events come mostly from its regulars, and a blender trained on them alone fails everyone else.
        """
        likes = np.flatnonzero(self.log.weight[self.order] > 0)
        first, last = likes.searchsorted(self.cuts[users]), likes.searchsorted(self.bounds[users + 1])
        earlier = first - likes.searchsorted(self.bounds[users])
        reach = np.where(self.rng.random(len(users)) < 0.5, np.minimum(last - first, SPARSE + 1), last - first)
        steps = np.where(reach > 1, 1 + self.rng.integers(0, np.maximum(reach - 1, 1)), 0)
        short = (steps == 0) | (self.rng.random(len(users)) < 0.5)
        limits = np.where(short, self.rng.integers(1, SPARSE + 1, len(users)), WHOLE)
        stops = np.where(steps > 0, likes[first + steps - 1] + 1, self.cuts[users])
        differs = (steps > 0) | (earlier > limits)
        return self._replay(sources, users[differs], stops[differs], limits[differs])

    def as_newcomers(self, sources: Sources, users: Array) -> Iterator[Replay]:
        """Users whom `sources` never met: after their first few likes, and again anywhere in their history."""
        likes = np.flatnonzero(self.log.weight[self.order] > 0)
        first, last = likes.searchsorted(self.bounds[users]), likes.searchsorted(self.bounds[users + 1])
        users, first, known = users[last - first > 1], first[last - first > 1], (last - first - 1)[last - first > 1]
        for reach in (np.minimum(known, SPARSE), known):
            stops = likes[first + self.rng.integers(0, reach)] + 1
            yield from self._replay(sources, users, stops, np.full(len(users), WHOLE))

    def _replay(self, sources: Sources, users: Array, stops: Array, limits: Array) -> Iterator[Replay]:
        catalog, declared = self.evidence.catalog, self.evidence.interests
        for start in range(0, len(users), CHUNK):
            chunk = slice(start, start + CHUNK)
            some, stop = users[chunk], stops[chunk]
            asked_at = np.maximum(np.where(stop > self.bounds[some], self.order[stop - 1] + 1, 0), self.start)
            # Half are asked only just before their next event, so that a search that leads to it is known.
            late = ((some + stop) % 2 == 0) & (stop < self.bounds[some + 1])
            asked_at[late] = self.order[stop[late]] + 1
            later = self.log.between(self.order, stop, self.bounds[some + 1], catalog.size).standing
            for code in np.unique(catalog.domains.codes[later.columns]):
                mine = later.where(catalog.domains.codes[later.columns] == code)
                rows = mine.sizes.nonzero()[0]
                batch = Batch.of(
                    self.log.between(self.order, self.bounds[some[rows]], stop[rows], catalog.size),
                    {row: declared[user] for row, user in enumerate(some[rows].tolist()) if user in declared},
                    limits[chunk][rows],
                    self.evidence.searches.of(some[rows], asked_at[rows]),
                    catalog.domains,
                )
                mine = mine.take(rows)
                mine = mine.where(mine.lookup(batch.seen) == 0)
                liked = mine.where(mine.values > 0)
                soonest = liked.places >= (liked.sizes - ANSWERS).repeat(liked.sizes)
                yield Replay(
                    users=some[rows],
                    batch=batch,
                    gate=Gate(self.existing & (catalog.domains.codes == code), batch.seen, sources.new),
                    domain=catalog.domains.names[code],
                    liked=liked.where(soonest),
                    outcomes=mine,
                )


def answer_ranks(lists: Rows, answers: Rows) -> Array:
    """The rank from 1 of each answer in its row's list, infinite where it is not listed."""
    ranks = answers.lookup(lists.weighted(lists.places + 1))
    return np.where(ranks > 0, ranks, np.inf)
