"""Counting what the store holds."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from warmfeed.data.schemas import from_micros
from warmfeed.store.tables import events, items, triples, users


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
    count, time = sa.func.count(), events.c.timestamp
    by_name = sa.select(events.c.event, count, sa.func.min(time), sa.func.max(time)).group_by(events.c.event)
    names = connection.execute(by_name.order_by(count.desc(), events.c.event)).all()
    times = [from_micros(micros) for row in names for micros in row[2:] if micros is not None]
    return Summary(
        items=connection.execute(sa.select(count).where(~items.c.deleted)).scalar_one(),
        events=sum(row[1] for row in names),
        users=connection.execute(sa.select(sa.func.count(events.c.user_id.distinct()))).scalar_one(),
        declared_users=connection.execute(sa.select(count).select_from(users)).scalar_one(),
        triples=connection.execute(sa.select(count).select_from(triples)).scalar_one(),
        events_by_name={row[0]: row[1] for row in names},
        first_timestamp=min(times, default=None),
        last_timestamp=max(times, default=None),
    )
