"""Opening a file, a frame or a list of rows as a sheet of cells."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from warmfeed.data.delimited import read_delimited
from warmfeed.data.errors import InputError
from warmfeed.data.headers import Headers
from warmfeed.data.records import read_json, read_json_lines, read_records
from warmfeed.data.sheet import Sheet, by_header, row_numbers
from warmfeed.data.spreadsheet import read_spreadsheet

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


def open_file(path: Path, headers: Headers, kind: str) -> Sheet:
    name = str(path)
    form = "" if path.is_dir() else file_format(path)[0]
    data = _bytes(path)
    try:
        if form == "parquet":
            return _from_frame(name, _read_parquet(data))
        if form == "xlsx":
            return read_spreadsheet(name, data, headers, kind)
        data = _utf8(name, data)
        if form != "jsonl" and (not data or data.isspace()):
            raise InputError(f"{name} is empty.")
        if form in ("csv", "tsv"):
            return read_delimited(name, data, headers, "," if form == "csv" else "\t")
        is_document = form == "json" or re.match(rb"\s*\[\s*\{", data)
        return read_json(name, data, headers) if is_document else read_json_lines(name, data)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, ValueError, OSError) as error:
        raise InputError(f"{name} cannot be read as {form}: {str(error).splitlines()[0]}") from None


def text_of(path: Path) -> str:
    return _utf8(str(path), _bytes(path)).decode()


def _bytes(path: Path) -> bytes:
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file in it.")
    try:
        return gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None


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


def _read_parquet(data: bytes) -> pl.DataFrame:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(io.BytesIO(data))
    return _from_arrow(file.read()) if any(map(_has_offset_zone, file.schema_arrow)) else pl.read_parquet(data)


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


def _from_frame(name: str, frame: pl.DataFrame) -> Sheet:
    # pandas saves its row numbers in Parquet under this name.
    frame = frame.drop("__index_level_0__", strict=False)
    for column in frame:
        if column.dtype == pl.Binary:
            try:
                frame = frame.with_columns(column.cast(pl.String))
            except pl.exceptions.ComputeError:
                raise InputError(f"{name}, column {column.name!r} holds raw bytes. Save it as text.") from None
    return Sheet(by_header(name, frame.columns, frame.get_columns()), row_numbers(frame.height), "row")


def _utf8(name: str, data: bytes) -> bytes:
    try:
        return data.decode("utf-8-sig").encode()
    except UnicodeDecodeError as error:
        line = data.removeprefix(codecs.BOM_UTF8).count(b"\n", 0, error.start) + 1
        raise InputError(f'{name}, line {line}: not UTF-8 text. Save it as UTF-8 ("CSV UTF-8" in Excel).') from None
