"""Adding and changing items, users and triples. Each function gives the numbers of new and of changed rows."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl
import sqlalchemy as sa

from warmfeed.data import attributes
from warmfeed.data.errors import InputError
from warmfeed.data.schemas import ATTRIBUTES, DEFAULTS, SCHEMAS
from warmfeed.data.table import ATTRIBUTE, Table
from warmfeed.store import frames
from warmfeed.store.tables import holds, items, triples, users

_PLACE = {"position": pl.Int64(), "deleted": pl.Boolean()}
_FLOAT_BYTES = 4


def upsert_items(connection: sa.Connection, table: Table, revision: int) -> tuple[int, int]:
    ids = table.rows["item_id"].unique().to_list()
    stored = frames.fetch_by_id(connection, items.c.item_id, ids, {**SCHEMAS["items"], **_PLACE})
    rows, new = _differences(table, stored.filter(~pl.col("deleted")).drop(*_PLACE), "item_id")
    if rows.is_empty():
        return 0, 0
    rows = rows.join(stored.select("item_id", "position"), on="item_id", how="left", maintain_order="left")
    last = _last_position(connection, items)
    delete(connection, items.c.position, rows["position"].drop_nulls().to_list())
    _check_vector_size(connection, table, rows)
    position = pl.col("position")
    rows = rows.with_columns(
        position.fill_null(position.is_null().cum_sum().cast(pl.Int64) + last),
        revision=pl.lit(revision, pl.Int64),
        deleted=False,
    )
    frames.insert(connection, items, rows)
    return new, rows.height - new


def under_holds(connection: sa.Connection, table: Table) -> tuple[Table, int]:
    """With the items that an editor hid still hidden, and how many of them it would have shown."""
    if "hidden" not in table.given:
        return table, 0
    held = frames.fetch(connection, sa.select(holds), {"item_id": pl.String()})["item_id"]
    shown = table.rows["item_id"].is_in(held.implode()) & ~table.rows["hidden"].fill_null(False)
    shown = shown & ~table.omitted["hidden"] if "hidden" in table.omitted else shown
    rows = table.rows.with_columns(pl.when(shown).then(True).otherwise("hidden").alias("hidden"))
    return replace(table, rows=rows), int(shown.sum())


def upsert_users(connection: sa.Connection, table: Table) -> tuple[int, int]:
    ids = table.rows["user_id"].unique().to_list()
    rows, new = _differences(table, frames.fetch_by_id(connection, users.c.user_id, ids, SCHEMAS["users"]), "user_id")
    if new < rows.height:
        delete(connection, users.c.user_id, rows["user_id"].to_list())
    frames.insert(connection, users, rows)
    return new, rows.height - new


def add_triples(connection: sa.Connection, table: Table) -> tuple[int, int]:
    rows = table.rows.unique(maintain_order=True)
    stored = frames.fetch_by_id(connection, triples.c.head, rows["head"].unique().to_list(), SCHEMAS["graph"])
    rows = rows.join(stored, on=rows.columns, how="anti", maintain_order="left")
    first = _last_position(connection, triples) + 1
    frames.insert(connection, triples, rows.with_columns(position=pl.int_range(first, first + rows.height)))
    return rows.height, 0


def unknown(connection: sa.Connection, table: Table) -> Table:
    """Only the items or users that are not stored. A deleted item is: it has a tombstone."""
    key = items.c.item_id if table.kind == "items" else users.c.user_id
    ids = table.rows[key.name]
    stored = frames.fetch_by_id(connection, key, ids.unique().to_list(), {key.name: pl.String()})
    return table.where(~ids.is_in(stored[key.name].implode()))


def delete(connection: sa.Connection, key: sa.Column[str] | sa.Column[int], values: Sequence[str | int]) -> None:
    for chunk in frames.chunks(values):
        connection.execute(sa.delete(key.table).where(key.in_(chunk)))


def _check_vector_size(connection: sa.Connection, table: Table, rows: pl.DataFrame) -> None:
    """Call this once the rows that are being replaced have been deleted, so that only the vectors that stay count."""
    if not table.rows["vector"].count():
        return
    given = len(table.rows["vector"].drop_nulls()[0])
    newest = sa.select(sa.func.length(items.c.vector)).where(items.c.vector.is_not(None))
    stored_bytes = connection.scalar(newest.order_by(items.c.position.desc()).limit(1))
    sizes = {*rows["vector"].list.len().drop_nulls().unique(), stored_bytes and stored_bytes // _FLOAT_BYTES}
    if others := sizes - {given, None}:
        raise InputError(
            f"{table.name}: its vectors have {given:,} numbers, but the stored ones have {others.pop():,}. "
            "To change the size, give every item that has a vector a new one, or an empty one, in one file."
        )


def _last_position(connection: sa.Connection, table: sa.Table) -> int:
    return connection.scalar(sa.select(sa.func.max(table.c.position))) or 0


def _differences(table: Table, stored: pl.DataFrame, key: str) -> tuple[pl.DataFrame, int]:
    """The rows as they should now be, for the ids that are new or would change; and how many are new."""
    rows = table.rows
    ids = rows.select(key).unique(maintain_order=True)
    before = ids.join(stored.with_columns(known=True), on=key, how="left", maintain_order="left")
    is_new = before["known"].is_null()
    differs = is_new
    after = [ids[key]]
    for name in rows.columns[1:]:
        column = before[name]
        if name == ATTRIBUTES and name in table.given:
            column = _merged_attributes(table, before, key)
        elif name in table.given:
            column = _last_stated(table, name, before, key)
        if (default := DEFAULTS.get(table.kind, {}).get(name)) is not None:
            column = column.fill_null(default)
        if name in table.given:
            differs = differs | column.ne_missing(before[name])
        after.append(column.alias(name))
    return pl.DataFrame(after).filter(differs), int(is_new.sum())


def _last_stated(table: Table, name: str, before: pl.DataFrame, key: str) -> pl.Series:
    """For each id, the value in the last row that has this column, or else the stored one."""
    if name not in table.omitted and before.height == table.rows.height:
        return table.rows[name]
    stated = table.rows.select(key, name, stated=True)
    if name in table.omitted:
        stated = stated.filter(~table.omitted[name])
    latest = before.select(key).join(stated.unique(key, keep="last"), on=key, how="left", maintain_order="left")
    return latest[name].zip_with(latest["stated"].is_not_null(), before[name])


def _merged_attributes(table: Table, before: pl.DataFrame, key: str) -> pl.Series:
    given = table.rows[ATTRIBUTES]
    if (
        before.height == len(given)
        and not (before[ATTRIBUTES].is_not_null() & before[ATTRIBUTES].ne_missing(given)).any()
    ):
        return given
    # Keys differ from row to row, so a true merge has no columnar form.
    names = [header for header, read_as in table.columns.items() if read_as == ATTRIBUTE]
    omitted = {name: table.omitted[name].to_list() for name in names if name in table.omitted}
    merged = dict(before.select(key, ATTRIBUTES).iter_rows())
    for at, (row_id, changes) in enumerate(zip(table.rows[key], given, strict=True)):
        if changes != merged[row_id]:
            cleared = (name for name in names if name not in omitted or not omitted[name][at])
            merged[row_id] = attributes.merge(merged[row_id], changes, cleared)
    return pl.Series(list(merged.values()), dtype=pl.String)
