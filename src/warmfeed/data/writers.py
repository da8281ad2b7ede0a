"""Writing a frame in the format that a file's name states, so that it reads back unchanged."""

import gzip
import io
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO

import polars as pl

from warmfeed.data.attributes import json_text
from warmfeed.data.errors import InputError
from warmfeed.data.sources import file_format

# A spreadsheet runs a cell that starts so. Apostrophes that are there already count, so that reading can undo it.
_FORMULA = r"^'*[=+\-@\t\r]"
_NEGATIVE_NUMBER = r"^-[0-9]+(\.[0-9]+)?$"
# xlsx spells a character as _x0041_, and XlsxWriter cannot protect such text where two of them overlap.
_OVERLAPPING_ESCAPES = r"_x[0-9A-Fa-f]{4}(_x[0-9A-Fa-f]{4}|[\x01-\x08\x0b-\x1f])"
_XLSX_ROWS = 1_048_575
_XLSX_CHARACTERS = 32_767


def check_output(path: str | os.PathLike[str]) -> None:
    """Refuse a path that no table could be written to, before the work that would fill it."""
    file_format(Path(path).expanduser())
    check_writable(path)


def check_writable(path: str | os.PathLike[str]) -> None:
    target = Path(path).expanduser()
    if not target.parent.is_dir():
        raise InputError(f"{target} cannot be written: the folder {target.parent} does not exist.")
    if target.is_dir():
        raise InputError(f"{target} cannot be written: it is a folder.")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"{target} cannot be written: no permission to write in {target.parent}.")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file that is written whole or not at all."""
    check_writable(path)
    target = Path(path).expanduser()
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(target)
    except OSError as error:
        raise InputError(f"{target} cannot be written: {error.strerror or error}.") from None
    finally:
        partial.unlink(missing_ok=True)


def write_table(frame: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    file_format(target := Path(path).expanduser())
    with replacing(target) as file:
        write_as(frame, target, file)


def write_as(frame: pl.DataFrame, name: Path, file: IO[bytes]) -> None:
    """In the format that the name states."""
    form, zipped = file_format(name)
    if zipped:
        # Polars writes straight to a file's descriptor where it finds one, which would bypass a gzip stream.
        plain = io.BytesIO()
        _write(frame, form, plain, name)
        file.write(gzip.compress(plain.getbuffer(), compresslevel=4, mtime=0))
    else:
        _write(frame, form, file, name)


def _write(frame: pl.DataFrame, form: str, file: IO[bytes], target: Path) -> None:
    if form == "parquet":
        frame.write_parquet(file)
    elif form == "jsonl":
        _flatten(frame, lists=False).write_ndjson(file)
    elif form == "json":
        file.write(_flatten(frame, lists=False).write_json().encode())
    elif form == "xlsx":
        _write_xlsx(_flatten(frame, lists=True), file, target)
    else:
        flat = _flatten(frame, lists=True)
        guarded = [_guard(column) if column.dtype == pl.String else column for column in flat]
        names = _guard(pl.Series(flat.columns, dtype=pl.String))
        pl.DataFrame(dict(zip(names, guarded, strict=True))).write_csv(file, separator="," if form == "csv" else "\t")


def _flatten(frame: pl.DataFrame, lists: bool) -> pl.DataFrame:
    """Times as ISO 8601 text, and for formats that have none, lists as JSON text."""
    columns = []
    for column in frame:
        dtype, name = column.dtype, column.name
        if isinstance(dtype, pl.Datetime) and dtype.time_zone:
            column = column.dt.convert_time_zone("UTC").dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
        elif dtype in (pl.Datetime, pl.Date, pl.Categorical, pl.Enum):
            column = column.cast(pl.String)
        elif lists and dtype.is_nested():
            column = column.to_frame("cell").select(json_text(pl.first())).to_series()
        columns.append(column.alias(name))
    return pl.DataFrame(columns)


def _guard(text: pl.Series) -> pl.Series:
    runs = text.str.contains(_FORMULA) & ~text.str.contains(_NEGATIVE_NUMBER)
    return ("'" + text).zip_with(runs.fill_null(False), text) if runs.any() else text


def _write_xlsx(frame: pl.DataFrame, file: IO[bytes], target: Path) -> None:
    import xlsxwriter

    if frame.height > _XLSX_ROWS:
        raise InputError(f"{target}: a sheet holds {_XLSX_ROWS:,} rows, not {frame.height:,}. Use .csv or .parquet.")
    for column in frame:
        if column.dtype == pl.String and (column.str.len_chars() > _XLSX_CHARACTERS).any():
            raise InputError(
                f"{target}: a cell holds {_XLSX_CHARACTERS:,} characters, and {column.name!r} has a longer value. "
                "Use .csv or .parquet."
            )
        if column.dtype == pl.String and column.str.contains(_OVERLAPPING_ESCAPES).any():
            raise InputError(f"{target}: {column.name!r} has text that a sheet would alter. Use .csv or .parquet.")
    with xlsxwriter.Workbook(file, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for at, row in enumerate(chain([frame.columns], frame.iter_rows())):
            for position, value in enumerate(row):
                if isinstance(value, bool):
                    sheet.write_boolean(at, position, value)
                # A number is saved with 16 digits; one that needs more stays exact as text.
                elif isinstance(value, int | float) and abs(value) < 1e15 and float(f"{value:.16g}") == value:
                    sheet.write_number(at, position, value)
                elif value is not None:
                    sheet.write_string(at, position, str(value))
