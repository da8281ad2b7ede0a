"""Importing files and frames, with an account of how each was read."""

from __future__ import annotations

import logging
import uuid
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

import polars as pl

from warmfeed.data.readers import ReadOptions, Source, Table, read_table
from warmfeed.data.schemas import Kind, ReadKind
from warmfeed.data.settings import EventSettings
from warmfeed.data.writers import write_table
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
    }
)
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
    return [said] if added.held else []


def import_tables(
    sources: Mapping[Kind, Source],
    options: ReadOptions,
    settings: EventSettings,
    store: Callable[[], Store] | None,
    rejects: Path,
) -> pl.DataFrame:
    """A row for each source. With no `store`, nothing is written."""
    tables = [read(kind, source, options, settings) for kind, source in sources.items()]
    opened = store and store()
    for table in () if opened else tables:
        for line, column, cause, *_ in table.rejects.head(5).rows():
            log.warning("%s, line %s: %s", table.name, line, f"the value of {column!r} {cause}" if column else cause)
    files = [_keep_rejects(table, rejects) if opened else None for table in tables]
    stored = opened.add(tables) if opened else []
    counts = [(added.new, added.changed) for added in stored] if opened else [(None, None)] * len(tables)
    for warning in chain.from_iterable(map(held_back, stored)):
        log.warning("%s", warning)
    rows = []
    for table, count, file in zip(tables, counts, files, strict=True):
        columns = [{"name": theirs, "read_as": ours} for theirs, ours in table.columns.items()]
        names = table.rows["event"].value_counts(sort=True).rows() if table.kind == "events" else []
        events = [{"name": name, "rows": rows, "read_as": meaning(name, settings)} for name, rows in names]
        rows.append((table.kind, table.name, table.rows.height, *count, table.rejects.height, file, columns, events))
    return pl.DataFrame(rows, REPORT, orient="row")


def meaning(event: str, settings: EventSettings) -> str:
    if event == "impression":
        return "shown"
    if (weight := settings.weights.get(event)) is None:
        return UNKNOWN
    return f"{'positive' if weight > 0 else 'negative'}, weight {weight:g}" if weight else "no weight"


def _keep_rejects(table: Table, folder: Path) -> str | None:
    if table.rejects.is_empty():
        return None
    folder.mkdir(exist_ok=True)
    path = folder / f"{table.kind}-{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}.csv"
    write_table(table.rejects, path)
    log.warning("%s: skipped %s bad rows, which are listed in %s", table.name, f"{table.rejects.height:,}", path)
    return str(path)
