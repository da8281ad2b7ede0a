"""The record of who changed what."""

from datetime import UTC, datetime

import polars as pl
import sqlalchemy as sa

from warmfeed.data.schemas import TIME, can_be_id
from warmfeed.store import frames
from warmfeed.store.connections import Connections
from warmfeed.store.tables import changes, counters

DONE = pl.Schema(dict.fromkeys(("action", "item_id", "subject"), pl.String()))
CHANGES = pl.Schema({"seq": pl.Int64(), "time": TIME, "who": pl.String(), **DONE})


class Changes:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    def add(self, who: str, action: str, item_id: str | None = None, subject: str | None = None) -> None:
        with self._connections.writing() as connection:
            note(connection, who, action, item_id, subject)

    def newest(self, n: int, before: int | None = None, item_id: str | None = None) -> pl.DataFrame:
        query = frames.select(changes, CHANGES).order_by(changes.c.seq.desc()).limit(n)
        if before is not None:
            query = query.where(changes.c.seq < before)
        if item_id is not None:
            query = query.where(changes.c.item_id == item_id if can_be_id(item_id) else sa.false())
        with self._connections.open() as connection:
            return frames.fetch(connection, query, CHANGES)


def note(connection: sa.Connection, who: str, action: str, item_id: str | None, subject: str | None) -> None:
    record(connection, who, pl.DataFrame([(action, item_id, subject)], DONE, orient="row"))


def record(connection: sa.Connection, who: str, done: pl.DataFrame) -> None:
    """Rows of `DONE`, in the transaction that does them."""
    connection.execute(sa.select(counters).with_for_update()).close()
    first = (connection.scalar(sa.select(sa.func.max(changes.c.seq))) or 0) + 1
    when = {"seq": pl.int_range(first, first + done.height), "time": pl.lit(datetime.now(UTC), TIME)}
    frames.insert(connection, changes, done.with_columns(**when, who=pl.lit(who)))
