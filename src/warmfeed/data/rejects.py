"""Collecting the faults of a sheet's rows, to refuse the sheet or to set those rows aside."""

from functools import reduce
from operator import and_, or_

import polars as pl

from warmfeed.data.errors import InputError
from warmfeed.data.sheet import Sheet
from warmfeed.data.values import Fault, Parsed, as_text

_SKIP_ADVICE = " Fix the source, or add --skip-bad-rows."
_SCHEMA = pl.Schema({"line": pl.Int64(), "column": pl.String(), "cause": pl.String()})
_NO_REJECTS = _SCHEMA.to_frame()
_ROWS_SHOWN = 5
_CHARACTERS_SHOWN = 60


class Faults:
    def __init__(self, name: str, sheet: Sheet) -> None:
        self._name = name
        self._sheet = sheet
        self._found: list[tuple[str, Fault]] = []
        self._passed_over: list[pl.Series] = []

    def note(self, header: str, parsed: Parsed) -> pl.Series:
        self._found += [(header, fault) for fault in parsed.faults if fault.rows.any()]
        return parsed.values

    def refuse_nested(self, header: str) -> None:
        cells = self._sheet.cells[header]
        nested = cells.is_not_null() if cells.dtype.is_nested() else self._sheet.nested.get(header)
        if nested is not None:
            self.note(header, Parsed(cells, (Fault(nested, "is a list or an object, where one value is needed"),)))

    def note_missing(self, header: str, fault: Fault) -> None:
        """Note a missing required value, except in blank rows, which are simply passed over."""
        if not fault.rows.any():
            return
        at = fault.rows.arg_true()
        blank = reduce(and_, (as_text(cells.gather(at)).is_null() for cells in self._sheet.cells.values()))
        self._passed_over.append(fault.rows.clone().scatter(at, blank))
        self._found.append((header, fault))

    def pass_over_repeated_headers(self, header: str) -> None:
        """Files that were joined end to end have their header again in the middle."""
        cells = self._sheet.cells
        if self._sheet.has_header_row and len(cells) > 1 and cells[header].str.ends_with(header).any():
            repeats = reduce(and_, (as_text(column).eq_missing(name) for name, column in cells.items()))
            self._passed_over.append(repeats)

    def settle(self, skip_bad_rows: bool | None) -> tuple[pl.Series | None, pl.DataFrame]:
        """Give the rows to keep (None for all) and the rejects, or raise if bad rows may not be skipped."""
        sheet = self._sheet
        kept = ~reduce(or_, self._passed_over) if self._passed_over else None
        found = [
            (header, fault.rows if kept is None else fault.rows & kept, fault.cause) for header, fault in self._found
        ]
        found = [(header, rows, cause) for header, rows, cause in found if rows.any()]
        if not found and not sheet.broken:
            return kept, _NO_REJECTS.clone()

        broken = {"line": list(sheet.broken), "column": None, "cause": list(sheet.broken.values())}
        parts = [pl.DataFrame(broken, schema=_SCHEMA)] if sheet.broken else []
        for header, rows, cause in found:
            lines = sheet.lines.filter(rows).to_frame("line")
            parts.append(lines.with_columns(column=pl.lit(header), cause=pl.lit(cause)))
        rejects = pl.concat(parts).unique("line", keep="first").sort("line")
        bad = sheet.lines.is_in(rejects["line"].implode())
        if not skip_bad_rows:
            raise InputError(self._message(rejects) + ("" if skip_bad_rows is None else _SKIP_ADVICE))
        originals = [
            as_text(cells.filter(bad)).alias(f"{header} (original)" if header in _SCHEMA else header)
            for header, cells in sheet.cells.items()
        ]
        return ~bad if kept is None else kept & ~bad, rejects.hstack(originals)

    def _message(self, rejects: pl.DataFrame) -> str:
        sheet = self._sheet
        described = []
        for line, header, cause in rejects.head(_ROWS_SHOWN).iter_rows():
            place = f"{self._name}, {sheet.unit} {line}"
            if header is None:
                described.append(f"{place}: {cause}")
                continue
            value = as_text(sheet.cells[header].filter(sheet.lines == line))[0]
            if value is not None and len(value) > _CHARACTERS_SHOWN:
                value = value[:_CHARACTERS_SHOWN] + "..."
            described.append(f"{place}, column {header!r}: {'the value' if value is None else repr(value)} {cause}")
        count = "1 row is bad" if rejects.height == 1 else f"{rejects.height:,} rows are bad"
        return "\n".join([*described, f"{count}, so none was read."])
