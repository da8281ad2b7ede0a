"""The store: items, events, users and triples in SQL, given and taken as frames."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import polars as pl
import sqlalchemy as sa

from warmfeed.data import attributes
from warmfeed.data.errors import BusyError, InputError, WorkspaceError
from warmfeed.data.schemas import ATTRIBUTES, DEFAULTS, REQUIRED, SCHEMAS, Kind
from warmfeed.data.table import Table
from warmfeed.store import dialect, event_log, frames, history, upserts
from warmfeed.store.migrate import migrate
from warmfeed.store.tables import counters, events, items, triples, users

ITEM_COLUMNS = pl.Schema({**SCHEMAS["items"], "revision": pl.Int64(), "deleted": pl.Boolean()})

_MARKS = sa.select(counters)
_ITEMS = frames.select(items, ITEM_COLUMNS)
_USERS = frames.select(users, SCHEMAS["users"])
_BUSY = "The store is busy with another write, such as a large import. Try again when that has finished."


@dataclass(frozen=True)
class Added:
    kind: Kind
    read: int
    new: int
    changed: int


@dataclass(frozen=True)
class Marks:
    """The newest event seq, item revision and graph revision. Each only grows, and in commit order."""

    events: int
    items: int
    graph: int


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


class Store:
    """Safe to share between threads, and to open from several processes."""

    def __init__(self, url: str, wait_seconds: float = 120) -> None:
        self._wait_seconds = wait_seconds
        # Threads queue here and wake at once, where the database would have them poll.
        self._writer = threading.Lock()
        try:
            self._engine = dialect.create_engine(url, wait_seconds)
        except (sa.exc.ArgumentError, ImportError) as error:
            raise InputError(f"The database URL cannot be used: {error}") from None
        try:
            with self._connection() as connection:
                migrate(connection, wait_seconds)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._engine.dispose()

    def add(self, tables: Sequence[Table]) -> list[Added]:
        """Store all of the tables or none. Rows that are already stored change nothing."""
        added = []
        with self._writing() as (connection, before):
            marks = before
            for table in tables:
                if table.kind == "events":
                    new, changed = event_log.append(connection, table.rows, marks.events), 0
                    marks = replace(marks, events=marks.events + new)
                elif table.kind == "items":
                    new, changed = upserts.upsert_items(connection, table, marks.items + 1)
                    marks = replace(marks, items=marks.items + bool(new or changed))
                elif table.kind == "graph":
                    new, changed = upserts.add_triples(connection, table)
                    marks = replace(marks, graph=marks.graph + bool(new))
                elif table.kind == "users":
                    new, changed = upserts.upsert_users(connection, table)
                else:
                    raise InputError(f"{table.name}: {table.kind} are not stored.")
                added.append(Added(table.kind, table.rows.height, new, changed))
            if marks != before:
                connection.execute(sa.update(counters), vars(marks))
        return added

    def delete_items(self, ids: Sequence[str]) -> int:
        """Erase the items' content, leaving tombstones so that whoever follows `items(after)` hears of it."""
        erased = {name: None for name in SCHEMAS["items"] if name != "item_id"} | DEFAULTS["items"]
        with self._writing() as (connection, marks):
            bury = sa.update(items).values({**erased, "hidden": True, "deleted": True, "revision": marks.items + 1})
            count = sum(
                connection.execute(bury.where(items.c.item_id.in_(chunk), ~items.c.deleted)).rowcount
                for chunk in frames.chunks(list(ids))
            )
            if count:
                connection.execute(sa.update(counters), {"items": marks.items + 1})
        return count

    def delete_users(self, ids: Sequence[str]) -> int:
        """Erase the users' profiles and events, and say how many of them had either."""
        found: set[str] = set()
        with self._writing() as (connection, _):
            for key in (users.c.user_id, events.c.user_id):
                for chunk in frames.chunks(list(ids)):
                    found.update(connection.scalars(sa.select(key).where(key.in_(chunk)).distinct()))
                upserts.delete(connection, key, list(ids))
        if found:
            with self._connection() as connection:
                dialect.scrub(connection, self._wait_seconds)
        return len(found)

    def marks(self) -> Marks:
        with self._connection() as connection:
            return Marks(*connection.execute(_MARKS).one())

    def items(self, after: int = 0) -> pl.DataFrame:
        """Items changed after a revision, in order of first arrival. Deleted ones are among them, as tombstones."""
        # Ordering by the bare key would have SQLite scan the table instead of using the index on revisions.
        order = items.c.position + 0 if after else items.c.position
        with self._connection() as connection:
            return frames.fetch(connection, _ITEMS.where(items.c.revision > after).order_by(order), ITEM_COLUMNS)

    def events(self, after: int = 0, upto: int | None = None, last: int | None = None) -> pl.DataFrame:
        """Events with after < seq <= upto in time order, or only the `last` newest of them."""
        upto = self.marks().events if upto is None else upto
        with self._connection() as connection:
            return history.between(connection, after, upto, last)

    def events_of(self, user_ids: Sequence[str], last: int = 2000) -> pl.DataFrame:
        """The `last` newest events of each user, in time order, with the users in the order given."""
        with self._connection() as connection:
            return history.of_users(connection, user_ids, last)

    def users(self, user_ids: Sequence[str] | None = None) -> pl.DataFrame:
        """Declared users: all of them, or those among `user_ids`."""
        with self._connection() as connection:
            if user_ids is None:
                return frames.fetch(connection, _USERS.order_by(users.c.user_id), SCHEMAS["users"])
            return frames.fetch_by_id(connection, users.c.user_id, list(dict.fromkeys(user_ids)), SCHEMAS["users"])

    def triples(self) -> pl.DataFrame:
        query = frames.select(triples, SCHEMAS["graph"]).order_by(triples.c.position)
        with self._connection() as connection:
            return frames.fetch(connection, query, SCHEMAS["graph"])

    def export(self, kind: Kind) -> pl.DataFrame:
        """A table in the form that imports back."""
        if kind == "graph":
            return self.triples()
        if kind == "users":
            rows = self.users()
        elif kind == "items":
            rows = self.items().filter(~pl.col("deleted")).drop("revision", "deleted")
        else:
            columns = {"seq": pl.Int64(), **SCHEMAS["events"]}
            with self._connection() as connection:
                rows = frames.fetch(connection, frames.select(events, columns), columns)
            rows = history.in_time_order(rows).drop("seq")
        required = {group[0] for group in REQUIRED[kind]}
        kept = [column for column in rows.drop(ATTRIBUTES) if column.name in required or column.count()]
        return pl.DataFrame([*kept, *attributes.unpack(rows[ATTRIBUTES])])

    def summary(self) -> Summary:
        count, time = sa.func.count(), events.c.timestamp
        by_name = sa.select(events.c.event, count, sa.func.min(time), sa.func.max(time)).group_by(events.c.event)
        with self._connection() as connection:
            dialect.begin(connection, write=False)
            names = connection.execute(by_name.order_by(count.desc(), events.c.event)).all()
            totals = [
                connection.execute(query).scalar_one()
                for query in (
                    sa.select(count).where(~items.c.deleted),
                    sa.select(sa.func.count(events.c.user_id.distinct())),
                    sa.select(count).select_from(users),
                    sa.select(count).select_from(triples),
                )
            ]
        epoch = datetime(1970, 1, 1, tzinfo=UTC)
        times = [epoch + timedelta(microseconds=micros) for row in names for micros in row[2:] if micros is not None]
        return Summary(
            items=totals[0],
            events=sum(row[1] for row in names),
            users=totals[1],
            declared_users=totals[2],
            triples=totals[3],
            events_by_name={row[0]: row[1] for row in names},
            first_timestamp=min(times, default=None),
            last_timestamp=max(times, default=None),
        )

    @contextmanager
    def _connection(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except (sa.exc.DBAPIError, self._engine.dialect.loaded_dbapi.Error) as error:
            # Only the driver's own message is shown: SQLAlchemy's would quote the users' rows.
            cause = getattr(error, "orig", error)
            if dialect.is_busy(cause):
                raise BusyError(_BUSY) from None
            raise WorkspaceError(f"The store {self._engine.url.database} cannot be used: {cause}.") from cause

    @contextmanager
    def _writing(self) -> Iterator[tuple[sa.Connection, Marks]]:
        if not self._writer.acquire(timeout=self._wait_seconds):
            raise BusyError(_BUSY)
        try:
            with self._connection() as connection:
                dialect.begin(connection, write=True)
                yield connection, Marks(*connection.execute(_MARKS.with_for_update()).one())
                connection.commit()
        finally:
            self._writer.release()
