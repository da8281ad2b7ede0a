"""Appending events, each only once."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import polars as pl
import polars_hash as plh
import sqlalchemy as sa

from warmfeed.data.schemas import can_be_id, nulls
from warmfeed.store import dialect, frames
from warmfeed.store.tables import event_counts, events

# Stored keys depend on these names and their order: only ever add to the end.
_CONTENT = (
    "user_id",
    "item_id",
    "query",
    "timestamp",
    "event",
    "value",
    "rating",
    "clicked",
    "watch_time",
    "request_id",
    "text",
    "attributes",
)
_COUNT = sa.text(
    "INSERT INTO event_counts VALUES (:event, :count) "
    "ON CONFLICT (event) DO UPDATE SET count = event_counts.count + excluded.count"
)
_BY_ID, _BY_CONTENT = ["event_id"], ["user_id", "content_key"]
_HASH_ROWS = 200_000
_BULK_ROWS = 50_000
# One lookup through an index costs about as much as reading this many keys in a scan.
_LOOKUP_COST = 4


def append(connection: sa.Connection, rows: pl.DataFrame, last_seq: int) -> int:
    """Store the events that are new, numbered on from `last_seq`, and say how many they were.

    Rows that are only a piece of their source come with their `content_key`.
    """
    rows = _new(connection, rows, last_seq, _BY_ID, _BY_CONTENT)
    with _in_bulk(connection, events.indexes) if rows.height > max(_BULK_ROWS, last_seq // 2) else nullcontext():
        return _insert(connection, rows, last_seq)


def fill(connection: sa.Connection, pieces: Iterable[pl.DataFrame]) -> int:
    """Likewise for all pieces of one source and an empty log, where no content key can have come before."""
    count = 0
    with _in_bulk(connection, [index for index in events.indexes if not index.unique]):
        for rows in pieces:
            count += _insert(connection, _new(connection, rows, count, _BY_ID), count)
    return count


def _new(connection: sa.Connection, rows: pl.DataFrame, last_seq: int, *keys: list[str]) -> pl.DataFrame:
    if rows.is_empty():
        return rows
    rows = rows if "content_key" in rows.columns else rows.hstack([content_keys(rows)])
    ids = rows["event_id"]
    if ids.n_unique() - ids.has_nulls() < ids.count():
        rows = rows.filter(ids.is_null() | ids.is_first_distinct())
    return _without_stored(connection, rows, last_seq, keys) if last_seq else rows


def _insert(connection: sa.Connection, rows: pl.DataFrame, last_seq: int) -> int:
    seqs = pl.Series("seq", range(last_seq + 1, last_seq + 1 + rows.height), pl.Int64)
    frames.insert(connection, events, rows.hstack([seqs]))
    _count(connection, rows["event"].value_counts().rows())
    return rows.height


@contextmanager
def _in_bulk(connection: sa.Connection, indexes: Iterable[sa.Index]) -> Iterator[None]:
    """Sorting once is several times quicker than keeping an index in order through a large load.

    In PostgreSQL, though, dropping an index shuts readers out until the commit.
    """
    dropped = sorted(indexes, key=lambda index: str(index.name)) if dialect.is_embedded(connection) else []
    for index in dropped:
        index.drop(connection)
    yield
    if dropped:
        with dialect.sorting(connection):
            for index in dropped:
                index.create(connection)
    else:  # plans that were made for the smaller table would scan this one
        connection.exec_driver_sql(f"ANALYZE {events.name}")


def remove(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> int:
    query = sa.select(events.c.event, -sa.func.count()).where(*conditions).group_by(events.c.event)
    _count(connection, [(name, count) for name, count in connection.execute(query)])
    return connection.execute(sa.delete(events).where(*conditions)).rowcount


def counts(connection: sa.Connection) -> dict[str, int]:
    """By name, the commonest first. They are kept as events come and go, since counting a long log takes minutes."""
    name, count = event_counts.c.event, event_counts.c["count"]
    query = sa.select(name, count).where(count > 0).order_by(count.desc(), name)
    return dict(connection.execute(query).all())


def _count(connection: sa.Connection, changes: Sequence[tuple[Any, ...]]) -> None:
    if changes:
        connection.execute(_COUNT, [{"event": name, "count": count} for name, count in changes])


def matching(user_id: str | None, item_id: str | None, event: str | None) -> list[sa.ColumnElement[bool]]:
    """Conditions for the events that have all of the values given."""
    wanted = ((events.c.user_id, user_id), (events.c.item_id, item_id), (events.c.event, event))
    return [column == value if can_be_id(value) else sa.false() for column, value in wanted if value is not None]


def content_keys(rows: pl.DataFrame, earlier: "Repeats | None" = None) -> pl.Series:
    """A hash of each event's content and of which repeat of that content it is; null where it has an event_id."""
    if not rows["event_id"].has_nulls():
        return nulls(pl.Int64(), rows.height).alias("content_key")
    hashes = pl.concat(_content_hashes(piece) for piece in rows.iter_slices(_HASH_ROWS)).to_frame("key")
    key = pl.col("key")
    hashes = hashes.select(pl.when(rows["event_id"].is_null()).then(key))
    repeats = earlier.met(hashes["key"], rows["timestamp"]) if earlier else 0
    if hashes["key"].n_unique() < rows.height:
        # The sum wraps round, and leaves the first of each content with its plain hash.
        hashes = hashes.select(key + pl.int_range(pl.len(), dtype=pl.UInt64).over(key))
    return (hashes["key"] + repeats).reinterpret(signed=True).alias("content_key")


class Repeats:
    """The contents of a source's earlier pieces. They wait on disk, and only pieces of the same times are compared."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._spans: list[tuple[Any, Any]] = []

    def met(self, hashes: pl.Series, times: pl.Series) -> pl.Series:
        """How often each has come before. These count for the pieces to come."""
        times, counts = times.to_physical().fill_null(-(2**63)), pl.zeros(len(hashes), pl.UInt64, eager=True)
        for at, (first, last) in enumerate(self._spans):
            if times.is_between(first, last).any():
                earlier = pl.read_ipc(self._folder / f"{at}.keys").to_series()
                counts += earlier.search_sorted(hashes, "right") - earlier.search_sorted(hashes, "left")
        hashes.drop_nulls().sort().to_frame().write_ipc(self._folder / f"{len(self._spans)}.keys")
        self._spans.append((times.min(), times.max()))
        return counts


def _content_hashes(rows: pl.DataFrame) -> pl.Series:
    """XXH3 of a spelling that no library version can change: floats as their bits, times as integers."""
    parts = []
    for at, name in enumerate(_CONTENT):
        column = rows[name]
        if column.null_count() == rows.height:
            continue
        if column.dtype == pl.Float64:
            bits = pl.Series(column.fill_null(0).to_numpy().view("int64"))
            column = bits.set(column.is_null(), None)
        elif column.dtype != pl.String:
            column = column.cast(pl.Int64)
        parts.append(pl.lit(f"{at}:") + pl.lit(column).cast(pl.String))
    # The readers refuse NUL, so no value can imitate the separator.
    return pl.select(plh.concat_str(parts, separator="\x00", ignore_nulls=True).nchash.xxh3_64()).to_series()


def _without_stored(
    connection: sa.Connection, rows: pl.DataFrame, stored_at_most: int, keys: Iterable[list[str]]
) -> pl.DataFrame:
    for columns in keys:
        name = columns[-1]
        if not rows[name].count():
            continue
        wanted = rows[columns].drop_nulls() if rows[name].has_nulls() else rows[columns]
        key = {name: rows[name].dtype}
        if wanted.height * _LOOKUP_COST < stored_at_most:
            stored = frames.fetch_matching(connection, events, wanted, key)
        else:
            stored = frames.fetch(connection, sa.select(events.c[name]).where(events.c[name].is_not(None)), key)
        if stored.height:
            rows = rows.filter(~pl.col(name).is_in(stored[name].implode()).fill_null(False))
    return rows
