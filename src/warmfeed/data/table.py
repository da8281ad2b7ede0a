"""What goes into a reader and what comes out of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import polars as pl

from warmfeed.data.choices import DateOrder
from warmfeed.data.schemas import ReadKind

ATTRIBUTE = "attribute"
IGNORED = "ignored"
FLAG = "event:"  # before the name of the further event that a true value stands for


@dataclass(frozen=True)
class ReadOptions:
    columns: Mapping[str, str] = field(default_factory=dict)
    """Their header to our column, or to "ignored". One mapping serves tables of every kind."""
    date_order: DateOrder | None = None
    skip_bad_rows: bool | None = None  # None where the caller offers no such choice
    resolve_media: bool = True
    """Whether a relative `cover` or `video` is joined to its file's folder, or for rows to the working directory."""


@dataclass(frozen=True, eq=False)
class Table:
    """The checked rows of one source."""

    kind: ReadKind
    name: str
    rows: pl.DataFrame
    """Every canonical column, with defaults applied."""
    given: tuple[str, ...]
    """The canonical columns that the source had."""
    columns: dict[str, str] = field(default_factory=dict)
    """How each header was read: our column, "attribute" or "ignored"."""
    rejects: pl.DataFrame = field(default_factory=pl.DataFrame)
    """One row for each skipped row: line, column, cause and the original values."""
    notes: tuple[str, ...] = ()
    """Warnings for the user, about things that were read but may not be what was meant."""
    omitted: Mapping[str, pl.Series] = field(default_factory=dict)
    """For a column or attribute, the JSON rows that had no such key: those leave a stored value alone."""

    @classmethod
    def joined(cls, pieces: Sequence[Self]) -> Self:
        """Of a table that is not stored, so that it does not matter which keys were omitted."""
        if len(pieces) == 1:
            return pieces[0]
        given = tuple(dict.fromkeys(name for piece in pieces for name in piece.given))
        return replace(pieces[0], rows=pl.concat(piece.rows for piece in pieces), given=given, omitted={})

    def where(self, keep: pl.Series) -> Self:
        omitted = {name: mask.filter(keep) for name, mask in self.omitted.items()}
        return replace(self, rows=self.rows.filter(keep), omitted=omitted)
