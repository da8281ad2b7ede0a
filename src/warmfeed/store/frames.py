"""Moving frames in and out of SQL tables in bulk, past SQLAlchemy's handling of single rows."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, TypeVar

import polars as pl
import sqlalchemy as sa

from warmfeed.data.attributes import json_text
from warmfeed.data.schemas import TIME
from warmfeed.store import dialect

T = TypeVar("T")
Columns = Mapping[str, pl.DataType]

_FETCH_ROWS = 20_000
_ROWS_PER_STATEMENT = 250
_BATCH_VALUES = 300_000
_TAGS, _VECTOR = pl.List(pl.String), pl.List(pl.Float32)


def chunks(values: Sequence[T]) -> Iterator[Sequence[T]]:
    """Pieces small enough to bind in one statement."""
    return (values[at : at + dialect.MAX_PARAMETERS] for at in range(0, len(values), dialect.MAX_PARAMETERS))


def select(table: sa.Table, columns: Columns) -> sa.Select[Any]:
    return sa.select(*(table.c[name] for name in columns))


def fetch(connection: sa.Connection, query: sa.Executable, columns: Columns, **parameters: Any) -> pl.DataFrame:
    with connection.execute(query, parameters) as result:
        return _drain(result.cursor, columns)


def fetch_by_id(connection: sa.Connection, key: sa.Column[str], ids: Sequence[str], columns: Columns) -> pl.DataFrame:
    query = select(key.table, columns).where(key.in_(sa.bindparam("ids", expanding=True)))
    return concat([fetch(connection, query, columns, ids=chunk) for chunk in chunks(ids)], columns)


def fetch_matching(connection: sa.Connection, table: sa.Table, keys: pl.DataFrame) -> pl.DataFrame:
    """Those rows of `keys` that the table holds, found through an index that starts with its columns."""
    names = ", ".join(f"stored.{name}" for name in keys.columns)
    equal = " AND ".join(f"stored.{name} = wanted.column{at}" for at, name in enumerate(keys.columns, start=1))
    found = []
    for piece in keys.iter_slices(_ROWS_PER_STATEMENT):
        wanted = _values(connection, piece.width, piece.height)
        # CROSS JOIN keeps SQLite from scanning the stored table as the outer loop.
        query = f"SELECT {names} FROM ({wanted}) AS wanted CROSS JOIN {table.name} AS stored WHERE {equal}"
        with connection.exec_driver_sql(query, tuple(chain.from_iterable(piece.iter_rows()))) as result:
            found += result.cursor.fetchall()
    return to_frame(found, keys.schema)


def concat(frames: Sequence[pl.DataFrame], columns: Columns) -> pl.DataFrame:
    if len(frames) == 1:
        return frames[0]
    return pl.concat(frames) if frames else pl.DataFrame(schema=columns)


def insert(connection: sa.Connection, table: sa.Table, frame: pl.DataFrame) -> None:
    """Bind only the columns that hold anything, and many rows to a statement: both cost by the value."""
    if frame.is_empty():
        return
    columns = [_encode(column) for column in frame if column.null_count() < frame.height]
    width = len(columns)
    quote = connection.dialect.identifier_preparer.quote
    head = f"INSERT INTO {table.name} ({', '.join(quote(column.name) for column in columns)}) "
    step = _ROWS_PER_STATEMENT * width
    batch_rows = _BATCH_VALUES // step * _ROWS_PER_STATEMENT
    for start in range(0, frame.height, batch_rows):
        values: list[Any] = [None] * (min(batch_rows, frame.height - start) * width)
        for at, column in enumerate(columns):
            values[at::width] = column.slice(start, batch_rows).to_list()
        full = len(values) // step * step
        if full:
            statements = [tuple(values[at : at + step]) for at in range(0, full, step)]
            connection.exec_driver_sql(head + _values(connection, width, _ROWS_PER_STATEMENT), statements)
        if rest := tuple(values[full:]):
            connection.exec_driver_sql(head + _values(connection, width, len(rest) // width), rest)


def to_frame(rows: Sequence[Sequence[Any]], columns: Columns) -> pl.DataFrame:
    cells = zip(*rows, strict=True) if rows else [()] * len(columns)
    return pl.DataFrame(
        [_decode(name, dtype, values) for (name, dtype), values in zip(columns.items(), cells, strict=True)]
    )


def _drain(cursor: Any, columns: Columns) -> pl.DataFrame:
    frames = []
    while rows := cursor.fetchmany(_FETCH_ROWS):
        frames.append(to_frame(rows, columns))
    return concat(frames, columns)


def _values(connection: sa.Connection, width: int, height: int) -> str:
    row = f"({','.join([dialect.placeholder(connection)] * width)})"
    return "VALUES " + ",".join([row] * height)


def _encode(column: pl.Series) -> pl.Series:
    if column.dtype == TIME:
        return column.to_physical()
    if column.dtype == _TAGS:
        return column.to_frame().select(json_text(pl.first()).alias(column.name)).to_series()
    if column.dtype == _VECTOR:
        packed = [None if vector is None else vector.to_numpy().astype("<f4").tobytes() for vector in column]
        return pl.Series(column.name, packed, dtype=pl.Binary)
    return column


def _decode(name: str, dtype: pl.DataType, values: Sequence[Any]) -> pl.Series:
    if values.count(None) == len(values):
        return pl.Series(name, [], dtype=dtype).clear(len(values))
    if dtype in (TIME, pl.Boolean):
        return pl.Series(name, values, dtype=pl.Int64).cast(dtype)
    if dtype == _TAGS:
        return pl.Series(name, values, dtype=pl.String).str.json_decode(dtype)
    if dtype == _VECTOR:
        import numpy as np

        return pl.Series(name, [value and pl.Series(np.frombuffer(value, "<f4")) for value in values], dtype=dtype)
    return pl.Series(name, values, dtype=dtype)
