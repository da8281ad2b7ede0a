"""Copying a whole store, of any schema, as it was at one moment."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
import sqlalchemy as sa

from warmfeed.store import dialect, frames
from warmfeed.store.connections import Connections
from warmfeed.store.migrate import stored_revision, upgrade

PAGE_ROWS, PAGE_ROWS_WITH_BYTES = 200_000, 5_000
_TYPES: dict[type, pl.DataType] = {
    int: pl.Int64(),
    float: pl.Float64(),
    bool: pl.Boolean(),
    str: pl.String(),
    bytes: pl.Binary(),
}


def to_file(source: Connections, path: Path) -> None:
    """As a new SQLite file. Writers go on meanwhile."""
    with source.open() as connection:
        if dialect.is_embedded(connection):
            connection.exec_driver_sql("VACUUM INTO ?", (str(path),)).close()
            return
    target = Connections(dialect.sqlite_url(path), 1)
    try:
        with source.reading() as connection, target.writing() as copy:
            upgrade(copy, stored_revision(connection) or "head")
            copy_tables(connection, copy)
    finally:
        target.close()


def copy_tables(source: sa.Connection, target: sa.Connection) -> dict[str, int]:
    """In place of all that the target holds, which has the same schema. Gives each table's rows."""
    metadata, counts = sa.MetaData(), {}
    metadata.reflect(target)
    for table in (table for table in metadata.sorted_tables if table.name != "alembic_version"):
        if not sa.inspect(source).has_table(table.name):  # someone else's, in a shared database
            continue
        target.execute(sa.delete(table))
        indexes = table.indexes if table.name == "events" else ()  # sorting once is quicker than keeping them in order
        for index in indexes:
            index.drop(target)
        counts[table.name] = 0
        for page in _pages(source, table):
            frames.insert(target, table, page)
            counts[table.name] += page.height
        for index in indexes:
            index.create(target)
    if not dialect.is_embedded(target):
        target.exec_driver_sql(f"ANALYZE {', '.join(counts)}")
    return counts


def _pages(source: sa.Connection, table: sa.Table) -> Iterator[pl.DataFrame]:
    """By key, since a driver would hold all of one query's rows at once."""
    columns, key = {column.name: _TYPES[column.type.python_type] for column in table.c}, list(table.primary_key)
    size = PAGE_ROWS_WITH_BYTES if pl.Binary() in columns.values() else PAGE_ROWS
    first: sa.Select[Any] = sa.select(table).order_by(*key).limit(size)
    query = first
    while (page := frames.fetch(source, query, columns)).height:
        yield page
        if page.height < size:
            return
        last = (sa.literal(page[column.name][-1], column.type) for column in key)
        query = first.where(sa.tuple_(*key) > sa.tuple_(*last))
