"""Appending events, each only once."""

import polars as pl
import polars_hash as plh
import sqlalchemy as sa

from warmfeed.data.schemas import nulls
from warmfeed.store import dialect, frames
from warmfeed.store.tables import events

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
_HASH_ROWS = 200_000
_BULK_ROWS = 50_000
# One lookup through an index costs about as much as reading this many keys in a scan.
_LOOKUP_COST = 4


def append(connection: sa.Connection, rows: pl.DataFrame, last_seq: int) -> int:
    """Store the events that are new, numbered on from `last_seq`, and say how many they were."""
    if rows.is_empty():
        return 0
    rows = rows.with_columns(content_keys(rows))
    if rows["event_id"].count():
        rows = rows.filter(pl.col("event_id").is_null() | pl.col("event_id").is_first_distinct())
    if last_seq:
        rows = _without_stored(connection, rows, last_seq)
    rows = rows.with_columns(seq=pl.int_range(last_seq + 1, last_seq + 1 + rows.height, dtype=pl.Int64))

    # Sorting once is several times quicker than keeping an index in order through a large load.
    rebuild = rows.height > max(_BULK_ROWS, last_seq // 2) and dialect.can_rebuild_indexes(connection)
    indexes = sorted(events.indexes, key=lambda index: str(index.name)) if rebuild else []
    for index in indexes:
        index.drop(connection)
    frames.insert(connection, events, rows)
    for index in indexes:
        index.create(connection)
    return rows.height


def content_keys(rows: pl.DataFrame) -> pl.Series:
    """A hash of each event's content and of which repeat of that content it is; null where it has an event_id."""
    if not rows["event_id"].has_nulls():
        return nulls(pl.Int64(), rows.height).alias("content_key")
    hashes = pl.concat(_content_hashes(piece) for piece in rows.iter_slices(_HASH_ROWS)).to_frame("key")
    key = pl.col("key")
    hashes = hashes.select(pl.when(rows["event_id"].is_null()).then(key))
    if hashes["key"].n_unique() < rows.height:
        # The sum wraps round, and leaves the first of each content with its plain hash.
        hashes = hashes.select(key + pl.int_range(pl.len(), dtype=pl.UInt64).over(key))
    return hashes["key"].reinterpret(signed=True).alias("content_key")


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


def _without_stored(connection: sa.Connection, rows: pl.DataFrame, stored_at_most: int) -> pl.DataFrame:
    for columns in (["event_id"], ["user_id", "content_key"]):
        name = columns[-1]
        wanted = rows.select(columns).drop_nulls()
        if wanted.is_empty():
            continue
        if wanted.height * _LOOKUP_COST < stored_at_most:
            stored = frames.fetch_matching(connection, events, wanted)
        else:
            query = sa.select(events.c[name]).where(events.c[name].is_not(None))
            stored = frames.fetch(connection, query, {name: rows.schema[name]})
        if stored.height:
            rows = rows.filter(~pl.col(name).is_in(stored[name].implode()).fill_null(False))
    return rows
