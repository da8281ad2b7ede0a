"""Counting what the store holds."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import sqlalchemy as sa

from warmfeed.data.schemas import from_micros, to_micros
from warmfeed.store import dialect, event_log, history
from warmfeed.store.tables import events, items, reviews, triples, users


@dataclass(frozen=True)
class Summary:
    items: int
    events: int
    users: int
    """Users with events."""
    declared_users: int
    triples: int
    events_by_name: dict[str, int]
    first_timestamp: datetime | None
    last_timestamp: datetime | None


def summarise(connection: sa.Connection) -> Summary:
    count, by_name = sa.func.count(), event_log.counts(connection)
    first, last = time_span(connection)
    return Summary(
        items=connection.execute(sa.select(count).where(~items.c.deleted)).scalar_one(),
        events=sum(by_name.values()),
        users=connection.execute(sa.select(count).select_from(history.user_ids(connection).subquery())).scalar_one(),
        declared_users=connection.execute(sa.select(count).select_from(users)).scalar_one(),
        triples=connection.execute(sa.select(count).select_from(triples)).scalar_one(),
        events_by_name=by_name,
        first_timestamp=first,
        last_timestamp=last,
    )


def time_span(connection: sa.Connection) -> list[datetime | None]:
    ends = (connection.scalar(sa.select(end(events.c.timestamp))) for end in (sa.func.min, sa.func.max))
    return [None if micros is None else from_micros(micros) for micros in ends]


class Gauges(NamedTuple):
    """What is quick enough to measure at any time."""

    bytes: int
    newest_event: datetime | None  # that is not in the future
    items_changed: int
    reviews_waiting: int


def gauges(connection: sa.Connection, revision: int) -> Gauges:
    """Items count as changed if that was after a revision."""
    time, count = events.c.timestamp, sa.func.count()
    newest = connection.scalar(sa.select(sa.func.max(time)).where(time <= to_micros(datetime.now(UTC))))
    return Gauges(
        dialect.size(connection),
        None if newest is None else from_micros(newest),
        connection.execute(sa.select(count).where(items.c.revision > revision)).scalar_one(),
        connection.execute(sa.select(count).where(reviews.c.accepted.is_(None))).scalar_one(),
    )
