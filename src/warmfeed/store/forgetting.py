"""Erasing users, and keeping what is imported later from bringing them back."""

from collections.abc import Sequence
from datetime import UTC, datetime

import polars as pl
import polars_hash as plh
import sqlalchemy as sa

from warmfeed.data.schemas import TIME, to_micros
from warmfeed.data.table import Table
from warmfeed.store import event_log, frames, history, upserts
from warmfeed.store.tables import events, forgotten, served, users

_WORD = r"""[^\s"',;:|{}\[\]]+"""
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
    queries = history.user_ids(connection), sa.select(users.c.user_id), sa.select(served.c.user_id).distinct()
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


def marks_for(connection: sa.Connection, ids: Sequence[str]) -> pl.DataFrame:
    """As of now, or of the user's last event if a clock or a zone has put that later."""
    ids = frames.possible_ids(ids)
    now, latest = datetime.now(UTC), sa.select(events.c.user_id, sa.func.max(events.c.timestamp))
    queries = (latest.where(events.c.user_id.in_(some)).group_by(events.c.user_id) for some in frames.chunks(ids))
    last = {user_id: time for query in queries for user_id, time in connection.execute(query) if time}
    times = pl.Series("time", [max(to_micros(now), last.get(user_id, 0)) for user_id in ids], pl.Int64)
    return pl.DataFrame([keys(pl.Series(ids, dtype=pl.String)), times.cast(TIME)])


def keep(connection: sa.Connection, marks: pl.DataFrame) -> None:
    upserts.delete(connection, forgotten.c.key, marks["key"].to_list())
    frames.insert(connection, forgotten, marks.group_by("key").max())


def listed(connection: sa.Connection) -> pl.DataFrame:
    return frames.fetch(connection, frames.select(forgotten, FORGOTTEN), FORGOTTEN)


def among(connection: sa.Connection, ids: pl.Series) -> pl.DataFrame:
    """Each `user_id` of these that was forgotten, with the `time`."""
    hashed = pl.DataFrame([ids := ids.drop_nulls().unique().alias("user_id"), keys(ids)])
    return hashed.join(frames.fetch_by_id(connection, forgotten.c.key, hashed["key"].to_list(), FORGOTTEN), on="key")


def unnamed(connection: sa.Connection, rejects: pl.DataFrame, user_columns: Sequence[str]) -> pl.DataFrame:
    """The rejected rows that name nobody forgotten: in those columns, or in any word of a row that did not split."""
    quoted = pl.col("cause").str.extract(r"(?s)\): (.*)")
    words = pl.concat_str(
        quoted, *map(pl.nth, range(3, rejects.width)), separator=" ", ignore_nulls=True
    ).str.extract_all(_WORD)
    cells = (pl.col(name).str.strip_chars().str.strip_prefix("'") for name in user_columns if name in rejects.columns)
    users = pl.concat_list(*cells, pl.repeat(None, pl.len(), dtype=pl.String))
    words = pl.when(pl.col("column").is_null()).then(words).otherwise(pl.lit([], pl.List(pl.String)))
    said = rejects.select(pl.concat_list(users, words)).to_series()
    gone = among(connection, said.explode())["user_id"].implode()
    return rejects.filter(~said.list.eval(pl.element().is_in(gone)).list.any().fill_null(False))


def without_forgotten(connection: sa.Connection, table: Table) -> Table:
    """One who comes back under the same id is a new user, whose events after the erasure count."""
    gone = among(connection, table.rows["user_id"])
    if gone.is_empty():
        return table
    erased_at = table.rows.select("user_id").join(gone, on="user_id", how="left", maintain_order="left")["time"]
    is_later = (table.rows["timestamp"] > erased_at).fill_null(False) if table.kind == "events" else False
    return table.where(erased_at.is_null() | is_later)
