"""The store: items, events, users and triples in SQL, given and taken as frames."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import sqlalchemy as sa

from warmfeed.data import attributes
from warmfeed.data.errors import InputError, NotFoundError
from warmfeed.data.schemas import ATTRIBUTES, DEFAULTS, REQUIRED, SCHEMAS, Kind
from warmfeed.data.table import Table
from warmfeed.store import (
    backups,
    changes,
    dialect,
    event_log,
    forgetting,
    frames,
    history,
    media,
    origins,
    reviews,
    tallies,
    upserts,
)
from warmfeed.store.accounts import Accounts
from warmfeed.store.connections import Connections
from warmfeed.store.listing import Listing
from warmfeed.store.migrate import migrate
from warmfeed.store.notes import Notes
from warmfeed.store.retention import Retention
from warmfeed.store.served import Served
from warmfeed.store.summary import Gauges, Summary, gauges, summarise
from warmfeed.store.tables import counters, events, holds, items, triples, users
from warmfeed.store.window import Windows

log = logging.getLogger(__name__)

ITEM_COLUMNS = pl.Schema({**SCHEMAS["items"], "revision": pl.Int64(), "deleted": pl.Boolean()})

_MARKS = sa.select(counters)
_LOCK_MARKS = _MARKS.with_for_update()
_SET_MARKS = sa.update(counters)
_USERS = frames.select(users, SCHEMAS["users"])


@dataclass(frozen=True)
class Added:
    kind: Kind
    read: int
    new: int
    changed: int
    held: int = 0
    """Items that stay hidden against their rows, since an editor hid them."""
    forgotten: int = 0
    """Rows of erased users, which were left out."""
    origin: int | None = None
    """The number of the import, if it has brought new events."""


class Erased(NamedTuple):
    users: int  # of whom anything was stored
    events: int
    first_event: int | None  # by seq


@dataclass(frozen=True)
class Marks:
    """The newest event seq, item revision and graph revision. Each only grows, and in commit order."""

    events: int
    items: int
    graph: int
    erasures: int = 0
    """Grows when users or events are deleted, which no other mark shows."""


class Store:
    """Safe to share between threads, and to open from several processes."""

    def __init__(self, url: str, wait_seconds: float = 120, backups: Path | None = None) -> None:
        """One of an older release is migrated, after it was backed up under `backups`."""
        self.connections = Connections(url, wait_seconds)
        self.served = Served(self.connections)
        self.reviews = reviews.Reviews(self.connections)
        self.media = media.Media(self.connections)
        self.listing = Listing(self.connections)
        self.changes = changes.Changes(self.connections)
        self.accounts = Accounts(self.connections)
        self.notes, self.origins = Notes(self.connections), origins.Origins(self.connections)
        self.windows = Windows(self.connections, self.origins, self.notes)
        self.retention = Retention(self.connections)
        try:
            with self.connections.open() as connection:
                migrate(connection, wait_seconds, partial(self._back_up, backups))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.connections.close()

    def add(
        self, tables: Sequence[Table], *, unknown_only: bool = False, imported: bool = False, origin: int | None = None
    ) -> list[Added]:
        """Store all of the tables or none. Rows that are already stored change nothing.

        With `unknown_only`, which is for items and users, no stored one is changed and no deleted item comes back.
        Neither that nor what is `imported` brings back an erased user's profile. Imported events are noted: as a new
        import, or as more of the one numbered `origin`.
        """
        added = []
        with self._writing() as (connection, before):
            marks = before
            for table in tables:
                if unknown_only and (table := upserts.unknown(connection, table)).rows.is_empty():
                    continue
                held, read = 0, table.rows.height
                if marks.erasures and (
                    table.kind == "events" or (table.kind == "users" and (imported or unknown_only))
                ):
                    table = forgetting.without_forgotten(connection, table)
                if table.kind == "events":
                    new, changed = event_log.append(connection, table.rows, marks.events), 0
                    if new and imported:
                        origin = origin or marks.events + 1
                        origins.note(connection, table.name, origin, marks.events, marks.events + new)
                    marks = replace(marks, events=marks.events + new)
                elif table.kind == "items":
                    allowed, held = upserts.under_holds(connection, table)
                    new, changed = upserts.upsert_items(connection, allowed, marks.items + 1)
                    marks = replace(marks, items=marks.items + bool(new or changed))
                elif table.kind == "graph":
                    new, changed = upserts.add_triples(connection, table)
                    marks = replace(marks, graph=marks.graph + bool(new))
                elif table.kind == "users":
                    new, changed = upserts.upsert_users(connection, table)
                else:
                    raise InputError(f"{table.name}: {table.kind} are not stored.")
                added.append(Added(table.kind, read, new, changed, held, read - table.rows.height, origin))
            if marks != before:
                connection.execute(_SET_MARKS, vars(marks))
        return added

    def fill(self, name: str, pieces: Iterable[pl.DataFrame]) -> Added | None:
        """All of one source's events, if none was ever stored or erased. Otherwise no piece is taken."""
        with self._writing() as (connection, marks):
            if marks.events or marks.erasures:
                return None
            if new := event_log.fill(connection, pieces):
                origins.note(connection, name, 1, 0, new)
                connection.execute(_SET_MARKS, {"events": new})
        return Added("events", new, new, 0, origin=1 if new else None)

    def upsert_feedback(self, table: Table, *, accumulate: bool) -> Added:
        """Keep one event for each (event, user_id, item_id), with `value` added to the stored one or replacing it.

        The event takes a new seq, and its other columns from the last row given; one that is added to keeps its
        earliest time. Those that it supersedes are removed, which is not counted as an erasure.
        """
        with self._writing() as (connection, marks):
            allowed = forgetting.without_forgotten(connection, table) if marks.erasures else table
            new, changed = tallies.upsert(connection, allowed, marks.events, accumulate)
            connection.execute(_SET_MARKS, {"events": marks.events + new + changed})
        return Added("events", table.rows.height, new, changed)

    def delete_items(self, ids: Sequence[str]) -> int:
        """Erase the items' content, leaving tombstones so that whoever follows `items(after)` hears of it."""
        erased = {name: None for name in SCHEMAS["items"] if name != "item_id"} | DEFAULTS["items"]
        with self._writing() as (connection, marks):
            media.erase(connection, frames.possible_ids(ids))
            bury = sa.update(items).values({**erased, "hidden": True, "deleted": True, "revision": marks.items + 1})
            count = sum(
                connection.execute(bury.where(items.c.item_id.in_(chunk), ~items.c.deleted)).rowcount
                for chunk in frames.chunks(frames.possible_ids(ids))
            )
            if count:
                reviews.erase(connection, frames.possible_ids(ids))
                upserts.delete(connection, holds.c.item_id, frames.possible_ids(ids))
                connection.execute(_SET_MARKS, {"items": marks.items + 1})
        return count

    def decide(self, decisions: pl.DataFrame, by: str) -> int:
        """Keep `reviews.DECISIONS`, and count those that change anything. Their items count as changed."""
        with self._writing() as (connection, marks):
            if unknown := reviews.unknown_items(connection, decisions["item_id"]):
                raise NotFoundError(f"The item {unknown[0]!r:.200} was not found, so no decision was stored.")
            done = reviews.decide(connection, decisions)
            subject = pl.when(reviews.IS_QUALITY).then("tag_id").otherwise("tag")
            changes.record(connection, by, done.select("item_id", action=reviews.WORD, subject=subject))
            _touch(connection, done["item_id"].unique().to_list(), marks)
        return done.height

    def hide(self, table: Table, by: str) -> None:
        """Hide or show one item, by its `hidden`. What is hidden so stays hidden, whatever is imported later."""
        item_id, hidden = table.rows["item_id", "hidden"].row(0)
        with self._writing() as (connection, marks):
            was_held = connection.execute(sa.delete(holds).where(holds.c.item_id == item_id)).rowcount > 0
            if hidden:
                connection.execute(sa.insert(holds), {"item_id": item_id})
            if changed := any(upserts.upsert_items(connection, table, marks.items + 1)):
                connection.execute(_SET_MARKS, {"items": marks.items + 1})
            if changed or was_held != hidden:
                changes.note(connection, by, "hide" if hidden else "show", item_id, None)

    def keep_media(self, seen: pl.DataFrame, item_ids: Sequence[str]) -> None:
        """Keep rows of `media.SEEN`. The items that name their files count as changed."""
        with self._writing() as (connection, marks):
            media.keep(connection, seen)
            _touch(connection, item_ids, marks)

    def known_users(self, ids: Sequence[str]) -> set[str]:
        with self.connections.open() as connection:
            return forgetting.known(connection, frames.possible_ids(ids))

    def forget(self, ids: Sequence[str], remembered: pl.DataFrame) -> Erased:
        """Erase the users' profiles, events and served pages, and keep rows of `forgetting.FORGOTTEN`."""
        ids = frames.possible_ids(ids)
        with self._writing() as (connection, marks):
            erased = Erased(len(forgetting.known(connection, ids)), *forgetting.erase(connection, ids))
            forgetting.keep(connection, remembered)
            connection.execute(_SET_MARKS, {"erasures": marks.erasures + 1})
        self.connections.scrub()
        return erased

    def delete_events(self, user_id: str | None, item_id: str, event: str | None = None) -> int:
        """Erase one user's or every user's events on an item, or only those of one name, and say how many they were."""
        with self._writing() as (connection, marks):
            count = event_log.remove(connection, *event_log.matching(user_id, item_id, event))
            if count:
                connection.execute(_SET_MARKS, {"erasures": marks.erasures + 1})
        return count

    def marks(self) -> Marks:
        return Marks(*self.connections.lookup(_MARKS)[0])

    def item(self, item_id: str) -> dict[str, Any] | None:
        return next(self.items_by_id([item_id]).iter_rows(named=True), None)

    def items_by_id(self, ids: Sequence[str], columns: Sequence[str] | None = None) -> pl.DataFrame:
        """Those of the items that are stored and not deleted, each once, in the order given."""
        names = ITEM_COLUMNS if columns is None else ("item_id", *columns, "revision", "deleted")
        rows = self._by_id(items.c.item_id, ids, pl.Schema({name: ITEM_COLUMNS[name] for name in names}))
        place = {
            item_id: at for at, (item_id, deleted) in enumerate(rows[["item_id", "deleted"]].rows()) if not deleted
        }
        return rows.drop("revision", "deleted")[[place[item_id] for item_id in dict.fromkeys(ids) if item_id in place]]

    def items(self, after: int = 0, columns: Sequence[str] = tuple(ITEM_COLUMNS)) -> pl.DataFrame:
        """Items changed after a revision, in order of first arrival. Deleted ones are among them, as tombstones."""
        # Ordering by the bare key would have SQLite scan the table instead of using the index on revisions.
        order = items.c.position + 0 if after else items.c.position
        query = frames.select(items, columns).where(items.c.revision > after).order_by(order)
        with self.connections.open() as connection:
            return frames.fetch(connection, query, {name: ITEM_COLUMNS[name] for name in columns})

    def events(self, after: int = 0, upto: int | None = None, last: int | None = None) -> pl.DataFrame:
        """Events with after < seq <= upto in time order, or only the `last` newest of them."""
        upto = self.marks().events if upto is None else upto
        return history.between(self.connections, after, upto, last)

    def comments(self, after: int, upto: int, last: int) -> pl.DataFrame:
        """Of the events with after < seq <= upto, the `last` that are comments or have a text, in time order."""
        return history.comments(self.connections, after, upto, last)

    def events_of(self, user_ids: Sequence[str], last: int = 2000) -> pl.DataFrame:
        """The `last` newest events of each user, in time order, with the users in the order given."""
        return frames.to_frame(self.event_rows_of(user_ids, last), history.EVENT_COLUMNS)

    def event_rows_of(self, user_ids: Sequence[str], last: int) -> list[Sequence[Any]]:
        """The same as the driver gives them, with times in microseconds."""
        return history.of_users(self.connections, user_ids, last)

    def users(self, user_ids: Sequence[str] | None = None) -> pl.DataFrame:
        """Declared users: all of them, or those among `user_ids`."""
        if user_ids is not None:
            return self._by_id(users.c.user_id, user_ids, SCHEMAS["users"])
        with self.connections.open() as connection:
            return frames.fetch(connection, _USERS.order_by(users.c.user_id), SCHEMAS["users"])

    def user_ids(self, near: Sequence[str] | None = None) -> pl.DataFrame:
        """Of all who have events. Given items to be `near`, it may leave out those who neither met one nor searched."""
        with self.connections.open() as connection:
            if near is not None and len(near) <= dialect.MAX_PARAMETERS:
                return history.users_near(connection, near)
            return frames.fetch(connection, history.user_ids(connection), {"user_id": pl.String()})

    def newest_user(self) -> str | None:
        with self.connections.open() as connection:
            return connection.scalar(sa.select(events.c.user_id).order_by(events.c.seq.desc()).limit(1))

    def triples(self) -> pl.DataFrame:
        query = frames.select(triples, SCHEMAS["graph"]).order_by(triples.c.position)
        with self.connections.open() as connection:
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
            columns = history.FULL_EVENT_COLUMNS
            with self.connections.open() as connection:
                rows = frames.fetch(connection, frames.select(events, columns), columns)
            rows = history.in_time_order(rows).drop("seq")
        required = {group[0] for group in REQUIRED[kind]}
        kept = [column for column in rows.drop(ATTRIBUTES) if column.name in required or column.count()]
        return pl.DataFrame([*kept, *attributes.unpack(rows[ATTRIBUTES])])

    def summary(self) -> Summary:
        with self.connections.reading() as connection:
            return summarise(connection)

    def gauges(self, revision: int) -> Gauges:
        with self.connections.open() as connection:
            return gauges(connection, revision)

    def _back_up(self, folder: Path | None, revision: str) -> None:
        if folder:
            target = folder / f"schema-{revision}-{datetime.now(UTC):%Y%m%d-%H%M%S}"
            log.warning("The store is from an earlier release. It is backed up to %s, and then migrated.", target)
            with backups.making(target, self.connections):
                pass

    def _by_id(self, key: sa.Column[str], ids: Sequence[str], columns: pl.Schema) -> pl.DataFrame:
        ids = frames.possible_ids(ids)
        if len(ids) == 1:
            query, _ = frames.by_id(key, tuple(columns))
            return frames.to_frame(self.connections.lookup(query, id=ids[0]), columns)
        with self.connections.open() as connection:
            return frames.fetch_by_id(connection, key, ids, columns)

    @contextmanager
    def _writing(self) -> Iterator[tuple[sa.Connection, Marks]]:
        with self.connections.writing() as connection:
            yield connection, Marks(*connection.execute(_LOCK_MARKS).one())


def _touch(connection: sa.Connection, item_ids: Sequence[str], marks: Marks) -> None:
    for chunk in frames.chunks(item_ids):
        connection.execute(sa.update(items).values(revision=marks.items + 1).where(items.c.item_id.in_(chunk)))
    if item_ids:
        connection.execute(_SET_MARKS, {"items": marks.items + 1})
