"""Erasing users, and keeping what is imported later from bringing them back."""

from collections.abc import Sequence
from datetime import UTC, datetime

import polars as pl
import polars_hash as plh
import sqlalchemy as sa

from warmfeed.data.schemas import TIME
from warmfeed.data.table import Table
from warmfeed.store import event_log, frames, history, upserts
from warmfeed.store.tables import events, forgotten, served, users

FORGOTTEN = pl.Schema({"key": pl.Int64(), "time": TIME})


def keys(user_ids: pl.Series) -> pl.Series:
    hashed = plh.concat_str(pl.lit("forgotten "), pl.lit(user_ids)).nchash.xxh3_64()
    return pl.select(key=hashed.reinterpret(signed=True)).to_series()


def known(connection: sa.Connection, ids: Sequence[str]) -> set[str]:
    """Those who have a profile, events or served pages."""
    columns = users.c.user_id, events.c.user_id, served.c.user_id
    queries = (
        sa.select(column).where(column.in_(some)).distinct() for column in columns for some in frames.chunks(ids)
    )
    return {user_id for query in queries for user_id in connection.scalars(query)}


def everyone(connection: sa.Connection) -> pl.Series:
    queries = history.user_ids(), sa.select(users.c.user_id), sa.select(served.c.user_id).distinct()
    found = (frames.fetch(connection, query, {"user_id": pl.String()}) for query in queries)
    return pl.concat(found)["user_id"].drop_nulls().unique()


def erase(connection: sa.Connection, ids: Sequence[str]) -> tuple[int, int | None]:
    """Gives the number of their events, and the seq of the first."""
    count, firsts = 0, []
    for some in frames.chunks(ids):
        firsts.append(connection.scalar(sa.select(sa.func.min(events.c.seq + 0)).where(events.c.user_id.in_(some))))
        count += event_log.remove(connection, events.c.user_id.in_(some))
    for column in (users.c.user_id, served.c.user_id):
        upserts.delete(connection, column, ids)
    return count, min(filter(None, firsts), default=None)


def marks_for(ids: Sequence[str]) -> pl.DataFrame:
    return keys(pl.Series(ids, dtype=pl.String)).to_frame().with_columns(time=pl.lit(datetime.now(UTC), TIME))


def keep(connection: sa.Connection, marks: pl.DataFrame) -> None:
    upserts.delete(connection, forgotten.c.key, marks["key"].to_list())
    frames.insert(connection, forgotten, marks.group_by("key").max())


def listed(connection: sa.Connection) -> pl.DataFrame:
    return frames.fetch(connection, frames.select(forgotten, FORGOTTEN), FORGOTTEN)


def without_forgotten(connection: sa.Connection, table: Table) -> Table:
    """One who comes back under the same id is a new user: events after the erasure count, and then a profile."""
    ids = table.rows["user_id"].unique()
    hashed = pl.DataFrame([ids, keys(ids)])
    gone = hashed.join(frames.fetch_by_id(connection, forgotten.c.key, hashed["key"].to_list(), FORGOTTEN), on="key")
    if gone.is_empty():
        return table
    if table.kind == "users":
        gone = gone.filter(~pl.col("user_id").is_in(known(connection, gone["user_id"].to_list())))
    erased_at = table.rows.select("user_id").join(gone, on="user_id", how="left", maintain_order="left")["time"]
    is_later = (table.rows["timestamp"] > erased_at).fill_null(False) if table.kind == "events" else False
    return table.where(erased_at.is_null() | is_later)
