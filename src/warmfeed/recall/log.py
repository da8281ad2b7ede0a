"""Events as arrays, and each user's standing with each item."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from warmfeed.data.feedback import Events, depths, rating_scale, weigh
from warmfeed.data.settings import EventSettings
from warmfeed.numerics.kernels import kernel
from warmfeed.numerics.rows import Array, Rows
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.trail import Query, Searches, Trail

FAR_AHEAD = 86400.0  # seconds from now, past which an event's time is not believed
UNTIMED_SPAN = 70 * 86400.0  # a log with no times is spread evenly over this many seconds
MOST_QUERIES, QUERY_CHARACTERS = 30_000, 200
SAME_SEARCH_SECONDS = 1800.0


class Log(NamedTuple):
    """Events that say something about an item, each user's in time order."""

    user: Array  # int32 [events]
    item: Array  # int32
    time: Array  # float64, epoch seconds
    weight: Array  # float32; 0 for a bare showing
    depth: Array  # float32, as `depths`

    def pick(self, events: slice | Array) -> Log:
        return Log(*(array[events] for array in self))

    def followed_by(self, likes: Rows, time: float) -> Log:
        """With a plain like of each of `likes` [users x items], in order."""
        unknown = np.full_like(likes.values, np.nan)
        added = likes.owners.astype(np.int32), likes.columns, np.full(len(unknown), time), likes.values, unknown
        return Log(*(np.concatenate(arrays) for arrays in zip(self, added, strict=True)))

    def by_user(self, users: int) -> tuple[Array, Array]:
        """The order that puts each user's events together, and the bounds [users + 1] of each user in it."""
        grouped = Rows.singles(self.user).transposed(users)
        return grouped.columns, grouped.bounds

    def histories(self, users: int, items: int) -> Histories:
        order, bounds = self.by_user(users)
        return self.between(order, bounds[:-1], bounds[1:], items)

    def between(self, order: Array, starts: Array, stops: Array, items: int) -> Histories:
        """A history for each stretch `order[start:stop]` of one user's events."""
        bounds, deciding = _deciding(self.item, self.weight, order, starts, stops, items)
        standing = Rows(bounds, self.item[deciding], self.weight[deciding])
        return Histories(standing, self.time[deciding], self.depth[deciding])


class Histories(NamedTuple):
    """Each user's items, newest first, with the weight and time of the strongest event (the latest of equals)."""

    standing: Rows
    time: Array
    depth: Array | None = None

    def where(self, keep: Array) -> Histories:
        return Histories(self.standing.where(keep), self.time[keep], None if self.depth is None else self.depth[keep])

    @property
    def trail(self) -> Trail:
        return Trail(self.standing, self.time)

    @property
    def outcomes(self) -> Array:
        """Of each entry [3, entries]: whether it was liked, and where that is known its depth and whether that is 0."""
        depth = np.full(len(self.time), np.nan) if self.depth is None else self.depth
        return np.array([self.standing.values > 0, depth, 1 - np.sign(depth)], np.float32)

    @property
    def liked(self) -> Rows:
        return self.standing.where(self.standing.values > 0)


@dataclass(frozen=True)
class Reading:
    """How a build read its events. Later events are read the same way."""

    scale: float  # the best rating, or 0 before there is any
    origin: float  # the time given to the last event that has none
    last_untimed: int  # that event's seq
    step: float  # seconds from one untimed event to the next
    timed: bool
    latest: float  # the time of the newest event that can be believed
    share: float = 1.0  # of the users, whose bare impressions are counted

    @classmethod
    def of(cls, events: Events, catalog: Catalog, settings: EventSettings) -> Reading:
        times = events.time
        untimed = events.seq[np.isnan(times)]
        timed = len(untimed) < len(times)
        origin = np.nanmin(times) if timed else np.fmax.reduce(catalog.published, initial=np.nan)
        last, first = (int(untimed.max()), int(untimed.min())) if len(untimed) else (0, 0)
        step = min(UNTIMED_SPAN / max(last - first, 1), 3600.0)
        origin = float(np.fmin(origin, time.time()))
        latest = float(np.max(times[times <= time.time()], initial=origin))
        return cls(rating_scale(events, settings), origin, last, step, timed, latest)

    @property
    def dated_from(self) -> float:
        """Times before this were made up."""
        return self.origin if self.timed else np.inf

    def having_met(self, events: Events, settings: EventSettings) -> Reading:
        """With the scale of these ratings, if the build met none."""
        return replace(self, scale=self.scale or rating_scale(events, settings))

    def log(self, events: Events, users: Array, catalog: Catalog, settings: EventSettings) -> Log:
        """`users` numbers each event's user. Events of no weight, or on no known item, are left out."""
        weighed, kept = self._weighed(events, users, catalog, settings)
        return weighed.pick(kept)

    def searches(
        self,
        events: Events,
        users: Array,
        catalog: Catalog,
        settings: EventSettings,
        understood: Callable[[list[str]], Sequence[Query]],
        most: int,
    ) -> Searches:
        """Beside that `log`: each user's `most` newest, of the `MOST_QUERIES` that were last used."""
        texts = pl.Series(events.queries, dtype=pl.String)
        weighed, kept = self._weighed(events, users, catalog, settings)
        said = np.flatnonzero(np.isin(users, users[texts.is_not_null().to_numpy()]) & (weighed.weight > 0))
        rows = pl.DataFrame({"event": said, "user": users[said], "time": weighed.time[said], "text": texts[said]})
        text = pl.col("text")
        rows = rows.with_columns(text.str.head(QUERY_CHARACTERS).str.replace_all(r"\s+", " ").str.strip_chars())
        # Each page and each click of one search names it again. Any other like ends it.
        again = text.str.to_lowercase().eq_missing(text.str.to_lowercase().shift()) & (
            pl.col("time").diff() < SAME_SEARCH_SECONDS
        )
        rows = rows.filter(~again.over("user") & (text != "")).group_by("user").tail(most).sort("event")
        distinct = rows["text"].reverse().unique(maintain_order=True).head(MOST_QUERIES)
        rows = rows.join(distinct.to_frame().with_row_index("query"), on="text", maintain_order="left")
        said, queries = rows["event"].to_numpy(), understood(distinct.to_list())
        after = (kept.cumsum() - kept)[said]
        return Searches(users[said], rows["query"].to_numpy(), weighed.time[said], weighed.weight[said], after, queries)

    def _weighed(self, events: Events, users: Array, catalog: Catalog, settings: EventSettings) -> tuple[Log, Array]:
        items = catalog.find(events.item_ids)
        durations = np.where(items < 0, np.nan, catalog.duration[items] if catalog.size else 0)
        weight, shown = weigh(events, durations, self.scale or rating_scale(events, settings), settings)
        # One wrong clock must not make all else look old.
        times = np.where(events.time > time.time() + FAR_AHEAD, self.latest, np.minimum(events.time, time.time()))
        if (untimed := np.isnan(times)).any():
            steps = events.seq[untimed] - self.last_untimed
            times[untimed] = self.origin + self.step * (np.minimum(steps, 0) if self.timed else steps)
        weighed = Log(users.astype(np.int32), items, times, weight, depths(events, durations))
        return weighed, (items >= 0) & ((weight != 0) | shown)


def number_users(user_ids: pl.Series) -> tuple[Array, pl.Series]:
    """A number for each entry, and the id behind each number. The most recently active user is 0."""
    names = user_ids.reverse().unique(maintain_order=True)
    numbered = user_ids.to_frame().join(names.to_frame().with_row_index(), on=names.name, maintain_order="left")
    return numbered["index"].to_numpy(), names


@kernel
def _deciding(item: Array, weight: Array, order: Array, starts: Array, stops: Array, items: int) -> tuple[Array, Array]:
    total = 0
    for row in range(len(starts)):
        total += stops[row] - starts[row]
    bounds, deciding = np.zeros(len(starts) + 1, np.int64), np.empty(total, np.int64)
    strongest = np.full(items, -1, np.int32)
    end = 0
    for row in range(len(starts)):
        for place in range(starts[row], stops[row]):
            event = order[place]
            rival = strongest[item[event]]
            if rival < 0 or abs(weight[event]) >= abs(weight[rival]):
                strongest[item[event]] = event
        for place in range(stops[row] - 1, starts[row] - 1, -1):
            event = order[place]
            if strongest[item[event]] == event:
                strongest[item[event]], deciding[end] = -1, event
                end += 1
        bounds[row + 1] = end
    return bounds, deciding[:end]
