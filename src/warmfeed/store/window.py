"""The events that a build reads. Their cost follows the window, not the log."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
import polars_hash as plh
import sqlalchemy as sa

from warmfeed.data.errors import BusyError
from warmfeed.store import event_log, frames, history
from warmfeed.store.connections import Connections
from warmfeed.store.history import EVENT_COLUMNS
from warmfeed.store.notes import Notes
from warmfeed.store.origins import Origins
from warmfeed.store.shards import Spool, shard_of
from warmfeed.store.tables import events

PAGE = 250_000  # events in hand at a time
LEAST_SHARE = 0.2  # of the users, whose impressions are read
OLDER_LIKES = 5  # of each user, from before the window
_NOTE = "remembered"
_SELECT = frames.select(events, EVENT_COLUMNS)
_IS_BARE = (pl.col("event") == "impression") & pl.col("clicked").ne_missing(True)


class Window(NamedTuple):
    events: pl.DataFrame  # in time order
    share: float  # of the users, whose bare impressions are among them


def is_sampled(share: float) -> pl.Expr:
    """Whole users are sampled, so that each one's rates stay true."""
    return plh.col("user_id").nchash.xxh3_64() % 1_000 < share * 1_000


def thinned(rows: pl.DataFrame, share: float) -> pl.DataFrame:
    return rows if share >= 1 else rows.filter(~_IS_BARE | is_sampled(share))


@dataclass(frozen=True)
class Windows:
    connections: Connections
    origins: Origins
    notes: Notes

    def length(self, size: int) -> int:
        """How many events a window of that `size` has, at most."""
        return min(sum(self._counts().values()), size)

    def read(self, upto: int, size: int, liking: Sequence[str], spool: Spool | None = None) -> Window:
        """The newest `size` events, after each user's last few with a name in `liking`, and each item's first.

        With a `spool`, only the first shard is given. The others go there, and have no older likes.
        """
        kept, counts = self.origins.kept(), self._counts()
        if (total := sum(counts.values())) <= size and not spool:
            return Window(history.between(self.connections, 0, upto, None).filter(kept), 1.0)
        # Impressions take half of the window, or more where that leaves room for the whole log.
        bare = counts.get("impression", 0)
        share = round(min(max(max(total - bare, size - (total - bare)) / max(bare, 1), LEAST_SHARE), 1), 3)
        share, shards = share if total > size else 1.0, spool.shards if spool else 1
        earlier = self._remembered(upto, liking, kept, shards) if total > size else EVENT_COLUMNS.to_frame()
        parts, wanted, own = [], size, spool.split if spool else lambda rows: rows
        for page in self._newest_first(upto):
            page = thinned(page.filter(kept), share).head(wanted)
            parts.append(own(page))
            earlier = earlier.join(page, on="seq", how="anti")
            if not (wanted := wanted - page.height):
                break
        return Window(history.in_time_order(pl.concat([own(earlier), *parts])), share)

    def _counts(self) -> dict[str, int]:
        with self.connections.open() as connection:
            return event_log.counts(connection)

    def _newest_first(self, upto: int) -> Iterator[pl.DataFrame]:
        time, seq = events.c.timestamp, events.c.seq
        for among, key in ((time.is_not(None), (time, seq)), (time.is_(None), (seq,))):
            first = _SELECT.where(among, seq + 0 <= upto).order_by(*(column.desc() for column in key)).limit(PAGE)
            query = first
            while (page := self._fetch(query)).height:
                yield page
                last = page.tail(1).select(pl.col(column.name).to_physical() for column in key).row(0)
                query = first.where(sa.tuple_(*key) < sa.tuple_(*(sa.literal(one, sa.BigInteger) for one in last)))

    def _remembered(self, upto: int, liking: Sequence[str], kept: pl.Expr, shards: int) -> pl.DataFrame:
        """Their seqs are noted, so that the next build has only the events since to look through."""
        rules = hashlib.sha256(repr((sorted(liking), self.origins.ranges().rows(), shards)).encode()).digest()
        noted = self.notes.get(_NOTE) or b""
        mark, *seqs = np.frombuffer(noted, "<i8", offset=len(rules)).tolist() if noted.startswith(rules) else [0]
        mark, seqs = (mark, seqs) if mark <= upto else (0, [])
        with self.connections.open() as connection:
            rows = frames.fetch_by_id(connection, events.c.seq, seqs, EVENT_COLUMNS)
        is_like, step = pl.col("event").is_in(liking) & (shard_of(shards) == 0), max(PAGE, len(seqs))
        is_last = is_like & (is_like.cum_sum(reverse=True).over("user_id") <= OLDER_LIKES)
        while (
            later := self._fetch(
                _SELECT.where(events.c.seq > mark, events.c.seq <= upto).order_by(events.c.seq).limit(step)
            )
        ).height:
            mark, rows = later["seq"][-1], history.in_time_order(pl.concat([rows, later.filter(kept)]))
            rows = rows.filter(is_last | pl.col("item_id").is_first_distinct())
            step = max(PAGE, rows.height)
        with suppress(BusyError):
            self.notes.put(_NOTE, rules + np.append(upto, np.sort(rows["seq"].to_numpy())).astype("<i8").tobytes())
        return rows

    def _fetch(self, query: sa.Executable) -> pl.DataFrame:
        with self.connections.open() as connection:
            return frames.fetch(connection, query, EVENT_COLUMNS)
