"""Moving frames in and out of SQL tables in bulk, past SQLAlchemy's handling of single rows."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any, TypeVar

import polars as pl
import sqlalchemy as sa

from warmfeed.data.attributes import json_text
from warmfeed.data.schemas import TIME, can_be_id, nulls
from warmfeed.store import dialect

T = TypeVar("T")
Columns = Mapping[str, pl.DataType]

FETCH_ROWS = 4_000
_ROWS_PER_STATEMENT = 250
_BATCH_VALUES = 300_000
_COPY_FROM_ROWS = 20
_COPY_BYTES = 16_000_000
# Below this many rows, planning a Polars query costs more than doing its work in Python.
_FEW_ROWS = 50
_TAGS, _VECTOR = pl.List(pl.String), pl.List(pl.Float32)


def chunks(values: Sequence[T]) -> Iterator[Sequence[T]]:
    """Pieces small enough to bind in one statement."""
    return (values[at : at + dialect.MAX_PARAMETERS] for at in range(0, len(values), dialect.MAX_PARAMETERS))


def possible_ids(ids: Iterable[str]) -> list[str]:
    """The ids that could be stored, each once. A driver would fail on the others, where they should match nothing."""
    return list(filter(can_be_id, dict.fromkeys(ids)))


def select(table: sa.Table, columns: Iterable[str]) -> sa.Select[Any]:
    return sa.select(*(table.c[name] for name in columns))


def fetch(connection: sa.Connection, query: sa.Executable, columns: Columns, **parameters: Any) -> pl.DataFrame:
    with connection.execute(query, parameters) as result:
        return _drain(result.cursor, columns)


def fetch_by_id(connection: sa.Connection, key: sa.Column[Any], ids: Sequence[Any], columns: Columns) -> pl.DataFrame:
    one, many = by_id(key, tuple(columns))
    if len(ids) == 1:
        return fetch(connection, one, columns, id=ids[0])
    return concat([fetch(connection, many, columns, ids=chunk) for chunk in chunks(ids)], columns)


@cache
def by_id(key: sa.Column[str], names: tuple[str, ...]) -> tuple[sa.Select[Any], sa.Select[Any]]:
    """Queries for one `id` and for many `ids`. Building a statement costs more than running it."""
    query = select(key.table, names)
    return query.where(key == sa.bindparam("id")), query.where(key.in_(sa.bindparam("ids", expanding=True)))


def fetch_matching(connection: sa.Connection, table: sa.Table, keys: pl.DataFrame, columns: Columns) -> pl.DataFrame:
    """The stored rows that equal a row of `keys`, found through an index that starts with its columns."""
    names = ", ".join(f"stored.{name}" for name in columns)
    equal = " AND ".join(f"stored.{name} = wanted.column{at}" for at, name in enumerate(keys.columns, start=1))
    found: list[Sequence[Any]] = []
    for piece in keys.iter_slices(_ROWS_PER_STATEMENT):
        wanted = _values(connection, piece.width, piece.height)
        # CROSS JOIN keeps SQLite from scanning the stored table as the outer loop.
        query = f"SELECT {names} FROM ({wanted}) AS wanted CROSS JOIN {table.name} AS stored WHERE {equal}"
        with connection.exec_driver_sql(query, tuple(chain.from_iterable(piece.rows()))) as result:
            found += result.cursor.fetchall()
    return to_frame(found, columns)


def concat(frames: Sequence[pl.DataFrame], columns: Columns) -> pl.DataFrame:
    if len(frames) == 1:
        return frames[0]
    return pl.concat(frames, rechunk=True) if frames else to_frame([], columns)


def insert(connection: sa.Connection, table: sa.Table, frame: pl.DataFrame) -> None:
    """Bind only the columns that hold anything, and many rows to a statement: both cost by the value."""
    if frame.is_empty():
        return
    columns = [_encode(column) for column in frame if column.null_count() < frame.height]
    width = len(columns)
    quote = connection.dialect.identifier_preparer.quote
    target = f"{table.name} ({', '.join(quote(column.name) for column in columns)})"
    if frame.height >= _COPY_FROM_ROWS and not dialect.is_embedded(connection):
        dialect.copy_csv(connection, target, _as_csv(pl.DataFrame(columns)))
        return
    head = f"INSERT INTO {target} "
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
    empty, stored, lists = _layout(tuple(columns.items()))
    if not rows:
        return empty.clone()
    frame = pl.DataFrame(rows, schema=stored, orient="row")
    for at, dtype in lists:
        frame.replace_column(at, _decode(frame.to_series(at), dtype))
    return frame


@cache
def _layout(columns: tuple[tuple[str, pl.DataType], ...]) -> tuple[pl.DataFrame, pl.Schema, list[tuple[int, Any]]]:
    """An empty frame, the types in which the columns are stored, and the place and type of each list."""
    packed: dict[pl.DataType, pl.DataType] = {_TAGS: pl.String(), _VECTOR: pl.Binary()}
    stored = pl.Schema({name: packed.get(dtype, dtype) for name, dtype in columns})
    lists = [(at, dtype) for at, (_, dtype) in enumerate(columns) if dtype in packed]
    return pl.Schema(columns).to_frame(), stored, lists


def _as_csv(frame: pl.DataFrame) -> Iterator[str]:
    binary = [column.name for column in frame if column.dtype == pl.Binary]
    rows = max(1, int(frame.height * _COPY_BYTES / max(frame.estimated_size(), _COPY_BYTES)))
    for piece in frame.iter_slices(rows):
        text = piece.with_columns((pl.lit("\\x") + pl.col(name).bin.encode("hex")).alias(name) for name in binary)
        # Only an unquoted empty cell is null, and only an unquoted `\.` ends the data.
        yield text.write_csv(include_header=False, quote_style="non_numeric")


def _drain(cursor: Any, columns: Columns) -> pl.DataFrame:
    frames = []
    while rows := cursor.fetchmany(FETCH_ROWS):
        frames.append(to_frame(rows, columns))
    return concat(frames, columns)


def _values(connection: sa.Connection, width: int, height: int) -> str:
    row = f"({','.join([dialect.placeholder(connection)] * width)})"
    return "VALUES " + ",".join([row] * height)


def _encode(column: pl.Series) -> pl.Series:
    if column.dtype == TIME:
        return column.cast(pl.Int64)
    if column.dtype == _TAGS:
        return column.to_frame().select(json_text(pl.first()).alias(column.name)).to_series()
    if column.dtype == _VECTOR:
        packed = [None if vector is None else vector.to_numpy().astype("<f4").tobytes() for vector in column]
        return pl.Series(column.name, packed, dtype=pl.Binary)
    return column


def _decode(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    if not column.count():
        return nulls(dtype, len(column)).alias(column.name)
    if dtype == _TAGS:
        if len(column) > _FEW_ROWS:
            return column.str.json_decode(dtype)
        return pl.Series(column.name, [text and json.loads(text) for text in column.to_list()], dtype=dtype)
    import numpy as np

    vectors = [packed and pl.Series(np.frombuffer(packed, "<f4")) for packed in column]
    return pl.Series(column.name, vectors, dtype=dtype)
