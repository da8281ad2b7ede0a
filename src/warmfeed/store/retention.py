"""Dropping what is older than a time, a little at a time so that other writers get their turns."""

from collections.abc import Callable
from datetime import datetime

import sqlalchemy as sa

from warmfeed.data.schemas import to_micros
from warmfeed.store import dialect, event_log, media, origins, reviews, upserts
from warmfeed.store.connections import Connections
from warmfeed.store.tables import counters, events, items, served

ROWS = 8_000


class Retention:
    """Each method says how many rows went."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    def served(self, before: datetime) -> int:
        old = sa.select(served.c.request_id).where(served.c.time < to_micros(before))
        with self._connections.writing(queue=False) as connection:
            origins.prune(connection)
        return self._in_turns(old, lambda connection, ids: upserts.delete(connection, served.c.request_id, ids))

    def events(self, before: datetime) -> int:
        """Those with no time stay."""
        old = sa.select(events.c.seq).where(events.c.timestamp < to_micros(before))
        return self._in_turns(old, lambda connection, seqs: event_log.remove(connection, events.c.seq.in_(seqs)))

    def items(self, before: datetime, upto: int | None) -> int:
        """Those that expired by then, and have not changed since the revision `upto`. They leave no tombstone."""

        def remove(connection: sa.Connection, ids: list[str]) -> None:
            media.erase(connection, ids)
            reviews.erase(connection, ids)
            upserts.delete(connection, items.c.item_id, ids)

        old = sa.select(items.c.item_id).where(items.c.expires_at < to_micros(before))
        return self._in_turns(old if upto is None else old.where(items.c.revision <= upto), remove)

    def _in_turns(self, old: sa.Select, remove: Callable[[sa.Connection, list], object]) -> int:  # type: ignore[type-arg]
        total, count = 0, ROWS
        while count == ROWS:
            with self._connections.writing() as connection:
                connection.execute(sa.select(counters).with_for_update()).close()
                remove(connection, keys := list(connection.scalars(old.limit(ROWS))))
            total += (count := len(keys))
            if count == ROWS:
                dialect.give_way()
        return total
