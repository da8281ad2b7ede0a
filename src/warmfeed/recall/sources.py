"""All channels of one model, asked together."""

from __future__ import annotations

import threading
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from warmfeed.data.errors import ChannelError
from warmfeed.numerics.kernels import kernel
from warmfeed.numerics.rows import Array, Gate, Rows
from warmfeed.recall.activity import Activity
from warmfeed.recall.batch import Batch
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.channel import Channel, Corpus, Learned, Prepares
from warmfeed.recall.channels import CHANNELS
from warmfeed.recall.log import Histories

PAGE = 20  # the list length for which channels' places are set; a longer list gets more in proportion
BORROWED = 15
# In a large catalogue, scanning vectors is most of a request. `factors` takes in the embeddings, so there these
# channels look at new items alone.
LARGE, COVERED = 10_000, ("embedding", "taste")


@dataclass(frozen=True)
class Candidates:
    batch: Batch
    items: Rows  # users x items; the value is 1 where a channel proposed the item
    ranks: dict[str, Array]  # by channel, float32 [candidates]: from 1, or infinite where it did not propose it

    def where(self, keep: Array) -> Candidates:
        return Candidates(self.batch, self.items.where(keep), {name: rank[keep] for name, rank in self.ranks.items()})

    def given(self, items: Rows) -> Array:
        """Which entries are the `items` that were given to `gather`."""
        return self.items.places < items.sizes.repeat(self.items.sizes)

    def pick(self, bounds: Array, entries: Array) -> Candidates:
        """Some entries in another order, as rows with these bounds."""
        items = Rows(bounds, self.items.columns[entries], self.items.values[entries])
        return Candidates(self.batch, items, {name: rank[entries] for name, rank in self.ranks.items()})


class _Bound(Mapping[str, Channel]):
    """Channels that are bound when first asked for, since a snapshot's catalogue is often out of date before that."""

    def __init__(self, catalog: Catalog, activity: Activity, learned: Mapping[str, Learned]) -> None:
        self._unbound = {
            name: partial(CHANNELS[name], learned[name], catalog, activity) for name in CHANNELS if name in learned
        }
        self._channels: dict[str, Channel] | None = None
        self._lock = threading.Lock()

    def _all(self) -> dict[str, Channel]:
        with self._lock:
            if self._channels is None:
                bound = {name: bind() for name, bind in self._unbound.items()}
                self._channels = {name: channel for name, channel in bound.items() if not channel.idle}
            return self._channels

    def __getitem__(self, name: str) -> Channel:
        return self._all()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())


@dataclass(frozen=True)
class Sources:
    catalog: Catalog
    activity: Activity
    learned: Mapping[str, Learned]
    channels: Mapping[str, Channel]  # those that are not idle
    bound_with: Activity  # only the live channels have seen any later one

    @classmethod
    def learn(cls, corpus: Corpus) -> Sources:
        return cls.bind(corpus.catalog, corpus.activity, {name: kind.learn(corpus) for name, kind in CHANNELS.items()})

    @classmethod
    def bind(
        cls,
        catalog: Catalog,
        activity: Activity,
        learned: Mapping[str, Learned],
        prepared: Mapping[str, Learned] | None = None,
    ) -> Sources:
        """What was `prepared` holds for this catalogue alone."""
        whole = {name: held | (prepared or {}).get(name, {}) for name, held in learned.items()}
        return cls(catalog, activity, learned, _Bound(catalog, activity, whole), activity)

    def prepared(self) -> dict[str, Learned]:
        return {name: channel.prepare() for name, channel in self.channels.items() if isinstance(channel, Prepares)}

    def __reduce__(self) -> tuple[Any, ...]:
        """For a cluster, where the channels are bound again."""
        return _bound_again, (self.catalog, self.bound_with, self.learned, self.activity)

    def updated(self, catalog: Catalog, later: Histories) -> Sources:
        """With the items and events that have come since."""
        activity = self.activity.plus(later, catalog.size)
        return self._counting(activity) if catalog is self.catalog else self.bind(catalog, activity, self.learned)

    def _counting(self, activity: Activity) -> Sources:
        channels = {
            name: CHANNELS[name](self.learned[name], self.catalog, activity) if channel.live else channel
            for name, channel in self.channels.items()
        }
        return replace(self, activity=activity, channels=channels)

    def only(self, names: Collection[str]) -> Sources:
        return replace(self, channels={name: channel for name, channel in self.channels.items() if name in names})

    @cached_property
    def new(self) -> Array:
        return self.activity.new(self.catalog)

    @cached_property
    def newest(self) -> float:
        """The time of the newest event or item. One that is scheduled for later is not there yet."""
        published = self.catalog.published
        return float(np.max(published[published <= time.time()], initial=max(self.activity.now[0], 0.0)))

    @cached_property
    def _everything(self) -> Array:
        return np.ones(self.catalog.size, bool)

    @contextmanager
    def asking(self, name: str) -> Iterator[Channel]:
        """A channel, whose faults are put down to it."""
        try:
            yield self.channels[name]
        except Exception as error:
            raise ChannelError(name) from error

    def widen(self, batch: Batch) -> Batch:
        if "neighbours" not in self.channels:
            return batch
        with self.asking("neighbours") as lender:
            return batch.borrowing(lender.propose(batch, Gate(self._everything, batch.seen, self.new), BORROWED, 0))

    def gather(
        self, batch: Batch, gate: Gate, n: int = PAGE, given: Rows | None = None, whole: bool = False
    ) -> Candidates:
        """Every channel's candidates for lists of `n`, after any that are `given` (distinct in each row).

        With `whole`, every channel searches the whole catalogue, however large.
        """
        stretch = max(n / PAGE, 1) ** 0.8
        batch = self.widen(batch)
        covered = COVERED if "factors" in self.channels and self.catalog.size > LARGE and not whole else ()
        proposed = {}
        for name in self.channels:
            with self.asking(name) as channel:
                k, k_new = (round(places * stretch) for places in channel.places)
                k, k_new = (0, k_new + k // 2) if name in covered else (k, k_new)
                proposed[name] = channel.propose(batch, gate, max(k, n) if name == "trending" else k, k_new)
        items, ranks = merge([given or Rows.empty(batch.size), *proposed.values()], self.catalog.size)
        offered = np.isfinite(ranks[1:].min(axis=0))
        return Candidates(batch, items.weighted(offered), dict(zip(proposed, ranks[1:], strict=True)))


def _bound_again(catalog: Catalog, then: Activity, learned: Mapping[str, Learned], now: Activity) -> Sources:
    return Sources.bind(catalog, then, learned)._counting(now)


def merge(lists: list[Rows], width: int) -> tuple[Rows, Array]:
    """Row by row, the union of the lists in order of first mention, and each list's rank [lists, entries] of each."""
    offsets = np.cumsum([0, *(len(rows.columns) for rows in lists[:-1])])
    starts = np.stack([rows.bounds for rows in lists]) + offsets[:, None]
    bounds, items, ranks = _merge(starts, np.concatenate([rows.columns for rows in lists]), width)
    return Rows(bounds, items, np.ones(len(items), np.float32)), ranks


@kernel
def _merge(starts: Array, columns: Array, width: int) -> tuple[Array, Array, Array]:
    lists, height = starts.shape[0], starts.shape[1] - 1
    bounds, items = np.zeros(height + 1, np.int64), np.empty(len(columns), np.int32)
    slot, merged = np.zeros(width, np.int32), np.empty(len(columns), np.int32)  # a slot counts from 1
    end = 0
    for row in range(height):
        for index in range(lists):
            for entry in range(starts[index, row], starts[index, row + 1]):
                if slot[columns[entry]] <= bounds[row]:
                    items[end], slot[columns[entry]] = columns[entry], end + 1
                    end += 1
                merged[entry] = slot[columns[entry]] - 1
        bounds[row + 1] = end
    ranks = np.full((lists, end), np.inf, np.float32)
    for index in range(lists):
        for row in range(height):
            for entry in range(starts[index, row], starts[index, row + 1]):
                ranks[index, merged[entry]] = entry - starts[index, row] + 1
    return bounds, items[:end], ranks
