"""Reading events in time order: rows with no time first, and ties in order of arrival."""

from collections.abc import Sequence
from typing import Any

import polars as pl
import sqlalchemy as sa

from warmfeed.data.schemas import SCHEMAS
from warmfeed.store import frames
from warmfeed.store.connections import Connections
from warmfeed.store.tables import events

_READ = ("user_id", "item_id", "timestamp", "event", "rating", "clicked", "watch_time", "value", "query")
EVENT_COLUMNS = pl.Schema({"seq": pl.Int64(), **{name: SCHEMAS["events"][name] for name in _READ}})
FULL_EVENT_COLUMNS = pl.Schema({"seq": pl.Int64(), **SCHEMAS["events"]})

_SELECT = frames.select(events, EVENT_COLUMNS)
_NEWEST_FIRST = (events.c.timestamp.desc().nulls_last(), events.c.seq.desc())
_OF_ONE_USER = (
    _SELECT.where(events.c.user_id == sa.bindparam("user_id")).order_by(*_NEWEST_FIRST).limit(sa.bindparam("last"))
)
_TOGETHER, _MOST_TOGETHER = 32, 50_000  # users in one query, and their events
_OF_MANY_USERS = _SELECT.where(events.c.user_id.in_([sa.bindparam(f"user{at}") for at in range(_TOGETHER)])).limit(
    _MOST_TOGETHER
)
_SAMPLED, _MANY = 10_000, 30  # events that tell how many a user has, and how many are many
_RECENT = _SELECT.where(events.c.seq > sa.bindparam("after"), events.c.seq <= sa.bindparam("upto")).order_by(
    events.c.timestamp.nulls_first(), events.c.seq
)
COMMENTS = pl.Schema({name: FULL_EVENT_COLUMNS[name] for name in ("seq", "user_id", "item_id", "timestamp", "text")})
_SAID = pl.Schema({**COMMENTS, "event": pl.String()})
_COMMENTS = (
    frames.select(events, _SAID)
    .where(events.c.seq > sa.bindparam("after"), events.c.seq <= sa.bindparam("upto"), events.c.item_id.is_not(None))
    .where(events.c.text.is_not(None) | (events.c.event == sa.bindparam("name")))
    .order_by(events.c.seq.desc())
    .limit(sa.bindparam("last"))
)


def comments(connections: Connections, after: int, upto: int, last: int) -> pl.DataFrame:
    """A row with columns of flags is several events, all with its text. Those of one name stand for it."""
    rows = frames.to_frame(connections.lookup(_COMMENTS, after=after, upto=upto, last=last, name="comment"), _SAID)
    if rows.height > 1:
        name = pl.col("event").sort_by(~pl.col("event").is_in(["comment", "review"]), "seq").first()
        rows = rows.filter(pl.col("event") == name.over("user_id", "item_id", "timestamp", "text"))
    return in_time_order(rows.drop("event"))


def in_time_order(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.sort("timestamp", "seq", nulls_last=False)


def between(connections: Connections, after: int, upto: int, last: int | None) -> pl.DataFrame:
    last = upto - after if last is None else last
    if upto - after <= min(last, frames.FETCH_ROWS):
        return frames.to_frame(connections.lookup(_RECENT, after=after, upto=upto), EVENT_COLUMNS)
    in_range = (events.c.seq > after, events.c.seq <= upto)
    query = _SELECT.where(*in_range)
    if last < upto - after:
        # Only the keys are sorted, and only the rows that are kept reach Python.
        newest = sa.select(events.c.seq).where(*in_range).order_by(*_NEWEST_FIRST).limit(max(last, 0))
        query = _SELECT.where(events.c.seq.in_(newest))
    with connections.open() as connection:
        return in_time_order(frames.fetch(connection, query, EVENT_COLUMNS))


def user_ids(connection: sa.Connection) -> sa.Select[Any]:
    """Where users have many events, each is found from the one before through the index, so those cost nothing."""
    user = events.c.user_id
    first = sa.select(user).order_by(user).limit(_SAMPLED).subquery()
    if connection.execute(sa.select(sa.func.count(first.c.user_id.distinct()))).scalar_one() * _MANY > _SAMPLED:
        return sa.select(user).distinct().order_by(user)
    found = sa.select(sa.func.min(user).label("user_id")).cte("found", recursive=True)
    later = sa.select(sa.func.min(user)).where(user > found.c.user_id).scalar_subquery()
    found = found.union_all(sa.select(later).where(found.c.user_id.is_not(None)))
    return sa.select(found.c.user_id).where(found.c.user_id.is_not(None))


def users_near(connection: sa.Connection, item_ids: Sequence[str]) -> pl.DataFrame:
    """Those who have an event on one of the items, or a search. With a DISTINCT, SQLite would leap about the log."""
    query = sa.select(events.c.user_id).where(events.c.item_id.in_(item_ids) | events.c.query.is_not(None))
    return frames.fetch(connection, query, {"user_id": pl.String()}).unique().sort("user_id")


def of_users(connections: Connections, user_ids: Sequence[str], last: int) -> list[Sequence[Any]]:
    """Users come in the order asked for."""
    ids, rows, last = frames.possible_ids(user_ids), list[Sequence[Any]](), max(last, 0)
    for some in (ids[at : at + _TOGETHER] for at in range(0, len(ids), _TOGETHER)):
        found = _of_many(connections, some) if len(some) > 1 else None
        for user_id in some:
            own = connections.lookup(_OF_ONE_USER, user_id=user_id, last=last) if found is None else found[user_id]
            rows += reversed(own[:last])
    return rows


def _of_many(connections: Connections, ids: Sequence[str]) -> dict[str, list[Sequence[Any]]] | None:
    """Each one's events, the newest first. None if they are too many, as a robot's may be."""
    padded = (*ids, *[ids[0]] * (_TOGETHER - len(ids)))
    rows = connections.lookup(_OF_MANY_USERS, **{f"user{at}": id_ for at, id_ in enumerate(padded)})
    if len(rows) == _MOST_TOGETHER:
        return None
    found: dict[str, list[Sequence[Any]]] = {user_id: [] for user_id in ids}
    for row in sorted(rows, key=lambda row: (row[3] is not None, row[3] or 0, row[0]), reverse=True):
        found[row[1]].append(row)
    return found
