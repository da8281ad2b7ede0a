"""A source's cells before any of them is interpreted, whatever the format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from warmfeed.data.errors import InputError

UNNAMED = "unnamed_"


@dataclass(frozen=True, eq=False)
class Sheet:
    cells: dict[str, pl.Series]
    """Columns by header. Not a frame, whose expressions would take a header such as `*` for a pattern."""
    lines: pl.Series
    """Where each row starts in the source, from 1."""
    unit: str = "line"
    broken: Mapping[int, str] = field(default_factory=dict)
    """The cause, by line, for rows that could not be split into these columns."""
    omitted: Mapping[str, pl.Series] = field(default_factory=dict)
    nested: Mapping[str, pl.Series] = field(default_factory=dict)
    """By header, the cells that were a list or an object before they were made text."""
    notes: tuple[str, ...] = ()
    has_header_row: bool = False


def by_header(name: str, headers: Sequence[str | None], columns: Sequence[pl.Series]) -> dict[str, pl.Series]:
    """Name the columns, leaving out the empty, unnamed ones that spreadsheets add."""
    cells: dict[str, pl.Series] = {}
    for position, (written, column) in enumerate(zip(headers, columns, strict=True), start=1):
        header = (written or "").strip()
        if not header and not (column.cast(pl.String).str.strip_chars() != "").any():
            continue
        header = header or f"{UNNAMED}{position}"
        if header in cells:
            raise InputError(f"{name} has two columns named {header!r}. Rename or remove one.")
        cells[header] = column
    return cells


def row_numbers(count: int, first: int = 1) -> pl.Series:
    return pl.Series("line", range(first, first + count), dtype=pl.Int64)
