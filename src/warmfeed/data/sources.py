"""Opening a file, a frame or a list of rows as a sheet of cells."""

import codecs
import gzip
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, Protocol

import polars as pl

from warmfeed.data.delimited import Layout, read_delimited
from warmfeed.data.errors import InputError
from warmfeed.data.headers import Headers
from warmfeed.data.places import File, explained
from warmfeed.data.records import read_json, read_json_lines, read_records
from warmfeed.data.sheet import Sheet, by_header, row_numbers
from warmfeed.data.spreadsheet import read_spreadsheet

PIECE_BYTES, PIECE_ROWS = 2**26, 1_000_000

_ONLY_READ = re.compile(r"\.(txt|dat|data)(?=(\.gz)?$)", re.IGNORECASE)
_FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
}


class ArrowTable(Protocol):
    """A pandas frame, an Arrow table or anything else that offers its columns the Arrow way."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Source = str | os.PathLike[str] | pl.DataFrame | ArrowTable | Sequence[Mapping[str, Any]]


def file_format(path: Path) -> tuple[str, bool]:
    """The format that a file's name states, and whether it is gzipped."""
    zipped = path.suffix.lower() == ".gz"
    form = _FORMATS.get((Path(path.stem) if zipped else path).suffix.lower())
    if form is None or (zipped and form in ("parquet", "xlsx")):
        raise InputError(
            f"{path}: the name must end in .csv, .tsv, .jsonl or .json (each may have .gz after it), .parquet or .xlsx."
        )
    return form, zipped


def open_file(file: File, headers: Headers, kind: str) -> Iterator[Sheet]:
    """In pieces if it is large, unless it is a JSON document or a spreadsheet. There is always one."""
    name, (form, zipped) = file.name, file_format(Path(_ONLY_READ.sub(".csv", file.name)))
    with explained(name), file.open() as raw:
        stream: IO[bytes] = gzip.GzipFile(fileobj=raw) if zipped else raw  # type: ignore[assignment]
        try:
            if form == "parquet":
                yield from _parquet_pieces(name, stream)
            elif form == "xlsx":
                yield read_spreadsheet(name, stream.read(), headers, kind)
            else:
                yield from _text_pieces(name, stream, form, headers)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, ValueError) as error:
            raise InputError(f"{name} cannot be read as {form}: {str(error).splitlines()[0]}") from None


def text_of(path: Path) -> str:
    with explained(str(path)), File.at(path).open() as file:
        return _utf8(str(path), gzip.decompress(file.read()) if path.suffix.lower() == ".gz" else file.read()).decode()


def _text_pieces(name: str, stream: IO[bytes], form: str, headers: Headers) -> Iterator[Sheet]:
    def block() -> bytes:
        return stream.read(PIECE_BYTES) + stream.readline()

    data, following, lines = _utf8(name, block()), block(), 0
    if form != "jsonl" and not following and (not data or data.isspace()):
        raise InputError(f"{name} is empty.")
    if form == "json" or (form == "jsonl" and re.match(rb"\s*\[\s*\{", data)):
        yield read_json(name, data + _utf8(name, following + stream.read(), data.count(b"\n")), headers)
        return
    layout = None if form == "jsonl" else Layout.of(name, data, headers, "," if form == "csv" else "\t")
    if layout:
        data, lines = data[layout.start :], layout.lines
    while True:
        end = layout.whole_rows(data) if layout and following else len(data)
        piece, rest = data[:end], data[end:]
        yield read_delimited(name, piece, layout, lines) if layout else read_json_lines(name, piece, lines)
        if not following:
            return
        lines += piece.count(b"\n")
        data, following = rest + _utf8(name, following, lines + rest.count(b"\n")), block()


def open_rows(name: str, source: Any) -> Sheet:
    if isinstance(source, pl.DataFrame):
        return _from_frame(name, source)
    if hasattr(source, "reset_index"):
        # A named pandas index is a column to its owner.
        named = [level for level in source.index.names if level is not None and level not in source.columns]
        source = source.reset_index(named) if named else source
        try:
            return _from_frame(name, pl.from_pandas(source))
        except (ValueError, TypeError, OverflowError, pl.exceptions.ComputeError):
            # Arrow cannot hold a column of mixed types, nor Polars a zone such as +05:30.
            return read_records(name, source.to_dict("records"))
    if hasattr(source, "__arrow_c_stream__"):
        return _from_frame(name, _from_arrow(source))
    if isinstance(source, Sequence):
        return read_records(name, source)
    raise InputError(f"{name} must be a file, a data frame or a list of rows, not {type(source).__name__}.")


def _parquet_pieces(name: str, stream: IO[bytes]) -> Iterator[Sheet]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    file, read = pq.ParquetFile(stream, pre_buffer=False, buffer_size=2**20), 0
    count = file.metadata.num_rows
    size = sum(file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))
    batches = file.iter_batches(min(PIECE_ROWS, max(count * PIECE_BYTES // max(size, 1), 1)))
    for batch in batches if count else [file.schema_arrow.empty_table()]:
        yield _from_frame(name, _from_arrow(pa.table(batch)), read)
        read += batch.num_rows


def _from_arrow(source: ArrowTable) -> pl.DataFrame:
    import pyarrow as pa

    table = pa.table(source)
    for at, field in enumerate(table.schema):
        if _has_offset_zone(field):
            table = table.set_column(at, field.name, table[at].cast(pa.timestamp(field.type.unit, "UTC")))
    return pl.DataFrame(table)


def _has_offset_zone(field: Any) -> bool:
    """Polars knows zones only by name, and fails on one such as +05:30."""
    return (getattr(field.type, "tz", None) or "").startswith(("+", "-"))


def _from_frame(name: str, frame: pl.DataFrame, before: int = 0) -> Sheet:
    # pandas saves its row numbers in Parquet under this name.
    frame = frame.drop("__index_level_0__", strict=False)
    for column in frame:
        if column.dtype == pl.Binary:
            try:
                frame = frame.with_columns(column.cast(pl.String))
            except pl.exceptions.ComputeError:
                raise InputError(f"{name}, column {column.name!r} holds raw bytes. Save it as text.") from None
    return Sheet(by_header(name, frame.columns, frame.get_columns()), row_numbers(frame.height, before + 1), "row")


def _utf8(name: str, data: bytes, lines: int = 0) -> bytes:
    try:
        return data.decode("utf-8-sig").encode()
    except UnicodeDecodeError as error:
        line = lines + data.removeprefix(codecs.BOM_UTF8).count(b"\n", 0, error.start) + 1
        raise InputError(
            f'{name}, line {line}: not UTF-8 text. Save it as UTF-8 ("CSV UTF-8" in Excel), or convert it with iconv.'
        ) from None
