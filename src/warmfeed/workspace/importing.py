"""Importing files and frames, with an account of how each was read."""

from __future__ import annotations

import logging
import uuid
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from warmfeed.data.readers import ReadOptions, Source, Table, read_table
from warmfeed.data.schemas import ReadKind
from warmfeed.data.settings import EventSettings
from warmfeed.data.writers import write_table
from warmfeed.store import forgetting
from warmfeed.store.database import Added, Store

log = logging.getLogger(__name__)

_NAMED = pl.List(pl.Struct({"name": pl.String(), "read_as": pl.String}))
REPORT = pl.Schema(
    {
        "table": pl.String(),
        "source": pl.String(),
        "read": pl.Int64(),
        "new": pl.Int64(),
        "changed": pl.Int64(),
        "rejected": pl.Int64(),
        "rejects_file": pl.String(),
        "columns": _NAMED,
        "events": pl.List(pl.Struct({"name": pl.String(), "rows": pl.Int64(), "read_as": pl.String})),
        "import": pl.Int64(),
    }
)
_ERASED = "are of erased users, from before they were erased"
UNKNOWN = "unknown: stored, with no weight"


def read(kind: ReadKind, source: Source, options: ReadOptions, settings: EventSettings) -> Table:
    table = read_table(kind, source, options)
    for warning in warnings_about(table, settings):
        log.warning("%s", warning)
    return table


def warnings_about(table: Table, settings: EventSettings) -> list[str]:
    names = table.rows["event"].unique(maintain_order=True) if table.kind == "events" else ()
    if not (unknown := [name for name in names if meaning(name, settings) == UNKNOWN]):
        return list(table.notes)
    listed = ", ".join(map(repr, unknown[:10])) + (f" and {len(unknown) - 10:,} more" if len(unknown) > 10 else "")
    weightless = f"{table.name}: these event names have no weight until [events.weights] in warmfeed.toml gives one"
    return [*table.notes, f"{weightless}: {listed}"]


def held_back(added: Added) -> list[str]:
    said = f"{added.held:,} of the items stay hidden, since an editor hid them. `warmfeed hide ITEM --undo` shows one."
    return [said] * bool(added.held) + [f"{added.forgotten:,} rows {_ERASED}, and were left out."] * bool(
        added.forgotten
    )


@dataclass
class Account:
    """Of one source, over its pieces."""

    settings: EventSettings
    kind: str = ""
    name: str = ""
    rows: int = 0
    new: int | None = None  # None while nothing was stored
    changed: int | None = None
    rejected: int = 0
    too_old: int = 0
    forgotten: int = 0
    origin: int | None = None
    rejects_file: Path | None = None
    columns: dict[str, str] = field(default_factory=dict)
    events: Counter[str] = field(default_factory=Counter)
    _rejects: list[pl.DataFrame] = field(default_factory=list)
    _said: set[str] = field(default_factory=set)

    def read(self, table: Table) -> Table:
        self.kind, self.name = table.kind, table.name
        self.rows, self.rejected = self.rows + table.rows.height, self.rejected + table.rejects.height
        self.columns |= table.columns
        self.events.update(dict(table.rows["event"].value_counts().rows()) if table.kind == "events" else {})
        self._rejects += [table.rejects] if table.rejects.height else []
        self._warn(warnings_about(table, self.settings))
        return table

    def stored(self, added: Added) -> None:
        self.new, self.changed = (self.new or 0) + added.new, (self.changed or 0) + added.changed
        self.origin, self.forgotten = added.origin if self.kind == "events" else None, self.forgotten + added.forgotten
        self._warn(held_back(replace(added, forgotten=0)))

    def keep_rejects(self, folder: Path, store: Store) -> None:
        if self._rejects:
            folder.mkdir(exist_ok=True)
            name = f"{self.kind}-{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}.csv"
            self.rejects_file = self.rejects_file or folder / name
            rows = pl.concat(self._rejects, how="diagonal")
            if self.kind in ("events", "users"):
                with store.connections.open() as connection:
                    theirs = [header for header, ours in self.columns.items() if ours == "user_id"]
                    rows = forgetting.unnamed(connection, rows, theirs)
            write_table(rows, self.rejects_file)

    @staticmethod
    def report(accounts: Sequence[Account]) -> pl.DataFrame:
        return pl.DataFrame([account._closed() for account in accounts], REPORT, orient="row")

    def _closed(self) -> tuple[Any, ...]:
        if self.rejects_file:
            self._warn([f"{self.name}: skipped {self.rejected:,} bad rows, which are listed in {self.rejects_file}"])
        elif self._rejects:
            for line, column, cause, *_ in self._rejects[0].head(5).rows():
                self._warn([f"{self.name}, line {line}: {f'the value of {column!r} {cause}' if column else cause}"])
        for count, cause in ((self.too_old, "are older than the retention"), (self.forgotten, _ERASED)):
            self._warn([f"{self.name}: {count:,} rows {cause}, and were left out."] if count else [])
        columns = [{"name": theirs, "read_as": ours} for theirs, ours in self.columns.items()]
        events = [
            {"name": name, "rows": rows, "read_as": meaning(name, self.settings)}
            for name, rows in self.events.most_common()
        ]
        counts, file = (self.rows, self.new, self.changed, self.rejected), self.rejects_file and str(self.rejects_file)
        return self.kind, self.name, *counts, file, columns, events, self.origin

    def _warn(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            if warning not in self._said:
                self._said.add(warning)
                log.warning("%s", warning)


def meaning(event: str, settings: EventSettings) -> str:
    if event == "impression":
        return "shown"
    if (weight := settings.weights.get(event)) is None:
        return UNKNOWN
    return f"{'positive' if weight > 0 else 'negative'}, weight {weight:g}" if weight else "no weight"
