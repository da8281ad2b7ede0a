"""Reading any source into a checked table of canonical columns."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import reduce
from operator import and_
from pathlib import Path

import polars as pl

from warmfeed.data import attributes
from warmfeed.data.errors import InputError
from warmfeed.data.headers import LENGTHS, Headers
from warmfeed.data.lists import parse_tags, parse_vectors
from warmfeed.data.numbers import parse_numbers, parse_seconds
from warmfeed.data.places import File
from warmfeed.data.plain import read_plain
from warmfeed.data.rejects import Faults
from warmfeed.data.schemas import ATTRIBUTES, DEFAULTS, ID_COLUMNS, READ_SCHEMAS, REQUIRED, TIME, ReadKind, nulls
from warmfeed.data.sheet import Sheet
from warmfeed.data.sources import Source, open_file, open_rows
from warmfeed.data.table import ATTRIBUTE, FLAG, IGNORED, ReadOptions, Table
from warmfeed.data.times import parse_times
from warmfeed.data.values import (
    Fault,
    Parsed,
    as_text,
    parse_event_names,
    parse_flags,
    parse_ids,
    parse_media,
    parse_text,
)

__all__ = ["ReadOptions", "Source", "Table", "checked", "read_pieces", "read_table"]

_DEFAULT_OPTIONS = ReadOptions()
_TOTALS = ("total", "totals", "grand total", "sum", "合计", "总计")
_SUSPECT_SECONDS = 3 * 3600  # as the median length of a video or a viewing
_NO_ROWS = "It has no rows."
# Years, spreadsheet day numbers and counters all land before this when they are read as epoch seconds.
_SUSPECT_TIMES = (datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 3, tzinfo=UTC))


def read_table(kind: ReadKind, source: Source, options: ReadOptions = _DEFAULT_OPTIONS) -> Table:
    """Read a file, a frame or a list of rows. A bad row refuses all of it, unless the options say to skip those."""
    if not isinstance(source, str | os.PathLike):
        return checked(kind, kind, open_rows(kind, source), options, Path.cwd())
    return Table.joined(list(read_pieces(kind, File.at(Path(source).expanduser()), options)))


def read_pieces(kind: ReadKind, file: File, options: ReadOptions) -> Iterator[Table]:
    for sheet in open_file(file, Headers(kind, options.columns), kind):
        yield checked(kind, file.name, sheet, options, file.folder)


def checked(kind: ReadKind, name: str, sheet: Sheet, options: ReadOptions, folder: Path | None) -> Table:
    """Relative paths of media are joined to `folder`."""
    headers, schema = Headers(kind, options.columns), READ_SCHEMAS[kind]
    faults = Faults(name, sheet)
    if not sheet.cells:
        _, rejects = faults.settle(options.skip_bad_rows)
        return Table(kind, name, schema.to_frame(), (), rejects=rejects, notes=(f"{name}: {_NO_ROWS}",))

    columns = headers.match(name, list(sheet.cells))
    values: dict[str, pl.Series] = {}
    further: dict[str, pl.Series] = {}
    omitted: dict[str, pl.Series] = {}
    flags: dict[str, pl.Series] = {}
    for header, ours in columns.items():
        cells = sheet.cells[header]
        if ours == IGNORED:
            continue
        if ours.startswith(FLAG):
            event = parse_event_names(pl.Series([ours.removeprefix(FLAG)]))[0][0]
            flags[event] = faults.note(header, parse_flags(as_text(cells))).fill_null(False) | flags.get(event, False)
            continue
        if ours == ATTRIBUTE:
            further[header] = faults.note(header, _parse(ATTRIBUTE, pl.String(), cells, options, folder, name))
            if header in sheet.omitted:
                omitted[header] = sheet.omitted[header]
            continue
        if schema[ours] != pl.List:
            faults.refuse_nested(header)
        column = faults.note(header, _parse(ours, schema[ours], cells, options, folder, f"{name}, column {header!r}"))
        if ours in LENGTHS and headers.is_in_milliseconds(header):
            column = column / 1000
        spellings = [other for other in columns if columns[other] == ours]
        values[ours] = _combine(name, spellings, values[ours], column) if ours in values else column
        if all(other in sheet.omitted for other in spellings):
            omitted[ours] = reduce(and_, (sheet.omitted[other] for other in spellings))
    if further:
        values[ATTRIBUTES] = attributes.pack(further)

    _require(kind, columns, values, faults)
    kept, rejects = faults.settle(options.skip_bad_rows)
    rows = _complete(kind, values, len(sheet.lines))
    if kept is not None:
        rows, omitted = rows.filter(kept), {key: mask.filter(kept) for key, mask in omitted.items()}
    if flags:
        flags = {event: held if kept is None else held.filter(kept) for event, held in flags.items()}
        rows, omitted = _with_flagged(rows, flags), {}
    given = tuple(column for column in schema if column in values)
    notes = (*sheet.notes, *headers.lookalikes(columns), *_doubts(kind, rows, given))
    return Table(kind, name, rows, given, columns, rejects, tuple(f"{name}: {note}" for note in notes), omitted)


def _parse(
    ours: str, dtype: pl.DataType, cells: pl.Series, options: ReadOptions, folder: Path | None, where: str
) -> Parsed:
    if cells.null_count() == len(cells):
        return Parsed(nulls(dtype, len(cells)))
    if (plain := read_plain(ours, dtype, cells)) is not None:
        return Parsed(plain)
    if dtype == TIME:
        times, faults = parse_times(cells, options.date_order, where)
        if ours != "timestamp" and not cells.dtype.is_temporal():
            # An event log may count its time from zero, but an item that expired in 1970 is a mistake.
            small = times.is_between(*_SUSPECT_TIMES) & as_text(cells).str.contains(r"^[0-9.]+$")
            faults = (*faults, Fault(small, "is too small for epoch seconds; write a date, or leave it empty"))
        return Parsed(times, faults)
    if dtype == pl.Float64:
        return parse_seconds(cells) if ours in LENGTHS else parse_numbers(cells)
    if dtype == pl.List:
        return parse_vectors(cells) if ours == "vector" else parse_tags(cells)
    text = as_text(cells)
    if dtype == pl.Boolean:
        return parse_flags(text)
    if ours in ID_COLUMNS:
        return parse_ids(text)
    if ours in ("cover", "video") and options.resolve_media and folder:
        return parse_media(text, folder)
    return parse_event_names(text) if ours == "event" else parse_text(text)


def _combine(name: str, headers: list[str], first: pl.Series, second: pl.Series) -> pl.Series:
    """JSON rows from several clients may spell one key in several ways, which is fine unless a row has both."""
    if (first != second).any():
        raise InputError(
            f"{name}: {' and '.join(map(repr, headers))} are read as the same column, but their values differ. "
            f"Leave one out with --column NAME={IGNORED}."
        )
    return first.zip_with(first.is_not_null(), second)


def _require(kind: ReadKind, columns: dict[str, str], values: dict[str, pl.Series], faults: Faults) -> None:
    for group in REQUIRED[kind]:
        present = [values[ours] for ours in group if ours in values]
        header = next(header for header, ours in columns.items() if ours in group)
        if group == REQUIRED[kind][0]:
            faults.pass_over_repeated_headers(header)
        if all(column.has_nulls() for column in present):
            missing = reduce(and_, (column.is_null() for column in present))
            faults.note_missing(header, Fault(missing, f"is empty, and every row needs {' or '.join(group)}"))


def _complete(kind: ReadKind, values: dict[str, pl.Series], height: int) -> pl.DataFrame:
    defaults = DEFAULTS.get(kind, {})
    columns = []
    for ours, dtype in READ_SCHEMAS[kind].items():
        column = values[ours] if ours in values else nulls(dtype, height)
        if ours == "event" and "query" in values and column.has_nulls():
            # A row with a query and no item has nothing that could have been clicked.
            no_item = values["item_id"].is_null() if "item_id" in values else True
            column = column.set(column.is_null() & no_item, "search")
        if ours in defaults and column.has_nulls():
            column = column.fill_null(defaults[ours])
        columns.append(column.alias(ours))
    return pl.DataFrame(columns)


def _with_flagged(rows: pl.DataFrame, flags: dict[str, pl.Series]) -> pl.DataFrame:
    """Each event is followed by one for each of its flags. Those are not overruled by a click or a time watched."""
    parts, own = (
        [rows := rows.with_row_index()],
        ("index", "user_id", "item_id", "timestamp", "request_id", "text", ATTRIBUTES),
    )
    for event, held in flags.items():
        flagged = rows.filter(held).drop_nulls("item_id")
        parts.append(flagged.select(*own, event=pl.lit(event), event_id=pl.col("event_id") + f"/{event}"))
    return pl.concat(parts, how="diagonal").sort("index", maintain_order=True).drop("index")


def _doubts(kind: ReadKind, rows: pl.DataFrame, given: tuple[str, ...]) -> list[str]:
    notes = [_NO_ROWS] if rows.is_empty() else []
    key = {"items": "item_id", "users": "user_id", "events": "event_id"}.get(kind)
    if key in given and (repeats := rows[key].count() - rows[key].n_unique() + rows[key].has_nulls()):
        winner = "first" if kind == "events" else "last"
        notes.append(f"{repeats:,} of the rows repeat an earlier {key}; the {winner} one counts.")
    if kind == "items" and rows.height and (last := rows["item_id"][-1]).lower().rstrip(":") in _TOTALS:
        notes.append(f"The last row was read as an item with the id {last!r}, but it looks like a row of totals.")
    for length in (
        name for name in LENGTHS if name in given and (rows[name] > _SUSPECT_SECONDS).sum() > rows.height / 2
    ):
        notes.append(
            f"Most of {length} is over three hours. If it is in milliseconds, give --column THEIRS={length}_ms."
        )
    earliest = rows["timestamp"].min() if "timestamp" in given else None
    is_early = isinstance(earliest, datetime) and earliest <= _SUSPECT_TIMES[1]
    if is_early and rows["timestamp"].is_between(*_SUSPECT_TIMES).any():
        notes.append("Some timestamps are small numbers, which as epoch seconds fall in January 1970.")
    return notes
