"""Results go to a file, to a terminal as a table, or to a pipe as JSON Lines."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl

TERMINAL_ROWS = 1_000
_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str, lines: bool = False) -> str:
    """Without the characters that a terminal would obey."""
    return _CONTROLS.sub("\ufffd", text if lines else " ".join(text.split()))


def emit(
    make: Callable[[], pl.DataFrame], path: Path | None, show: Callable[[pl.DataFrame], None] | None = None
) -> None:
    """`make` is called only once the path is known to be writable. `show` lays the result out for a terminal."""
    from warmfeed.data.writers import check_output, write_table

    if path is not None:
        check_output(path)
        write_table(make(), path)
    elif sys.stdout.isatty():
        (show or show_table)(make())
    else:
        for rows in make().iter_slices():
            sys.stdout.buffer.write(rows.write_ndjson().encode())
        sys.stdout.buffer.flush()


def emit_report(make: Callable[..., pl.DataFrame], path: Path | None, show: Callable[[pl.DataFrame], None]) -> None:
    if path and path.suffix.lower() in (".html", ".htm"):
        make(html=path)
    else:
        emit(make, path, show)


def emit_record(make: Callable[[], dict[str, Any]], path: Path | None) -> None:
    import polars as pl

    if path is not None:
        emit(lambda: pl.DataFrame([dict(_flat(make()))]), path)
    elif sys.stdout.isatty():
        _show_record(make())
    else:
        emit_text([json.dumps(make(), ensure_ascii=False, default=lambda moment: moment.isoformat()), "\n"])


def emit_text(parts: Iterable[str]) -> None:
    for part in parts:
        shown = "\t".join(printable(cell, lines=True) for cell in part.split("\t")) if sys.stdout.isatty() else part
        sys.stdout.buffer.write(shown.encode())
    sys.stdout.buffer.flush()


def show_table(frame: pl.DataFrame) -> None:
    _print(frame.columns, frame.head(TERMINAL_ROWS).rows())
    if frame.height > TERMINAL_ROWS:
        print(f"... and {frame.height - TERMINAL_ROWS:,} more rows: write them with -o FILE.")


def show_import(report: pl.DataFrame) -> None:
    for row in report.iter_rows(named=True):
        done = "nothing stored" if row["new"] is None else f"{row['new']:,} new, {row['changed']:,} changed"
        print(printable(f"{row['source']}: {row['read']:,} rows of {row['table']}, {row['rejected']:,} bad; {done}"))
        _print(["column", "read as"], (column.values() for column in row["columns"]))
        if row["events"]:
            _print(["event", "rows", "read as"], (event.values() for event in row["events"][:50]))


def show_evaluation(report: pl.DataFrame) -> None:
    """For feeds and then tags: every model over all requests and on abstract tags, and the slices of the main ones."""
    for part, whole in (("", ("all",)), ("tags: ", ("all", "abstract"))):
        rows = [row for row in report.rows(named=True) if row["model"].startswith("tags: ") == bool(part)]
        rows = [row | {key: row[key].removeprefix(part) for key in ("model", "slice")} for row in rows]
        rows = [row for row in rows if row["slice"] in whole or not row["model"].startswith(("only", "without"))]
        if rows:
            rows.sort(key=lambda row: (row["slice"] != "all", row["slice"]))
            _show_intervals(rows, ["slice", "model", "requests"])


def show_experiment(report: pl.DataFrame) -> None:
    _show_intervals(report.rows(named=True), ["slice", "arm", "users", "basis"])


def _show_intervals(rows: list[dict[str, Any]], keys: list[str]) -> None:
    def spread(row: dict[str, Any], name: str) -> str | None:
        low, high = row[f"{name}_low"], row[f"{name}_high"]
        return None if low is None else f"{row[name]:.3f} ±{(high - low) / 2:.3f}"

    measures = [name for name in rows[0] if any(row.get(f"{name}_low") is not None for row in rows)]
    _print([*keys, *measures], ([*map(row.get, keys), *(spread(row, name) for name in measures)] for row in rows))


def _show_record(record: dict[str, Any]) -> None:
    report = record.get("build", record)
    channels = report.pop("channels", None) if "built_at" in report else None
    tables = {
        key: rows for key, rows in record.items() if rows and isinstance(rows, list) and isinstance(rows[0], dict)
    }
    _print([], _flat({key: value for key, value in record.items() if key not in tables}))
    for name, rows in tables.items():
        print(f"{name}:")
        _print(list(rows[0]), (row.values() for row in rows))
    if channels:
        _print(["channel", "NDCG@10 alone", "added", "kept"], (channel.values() for channel in channels))


def _flat(record: Mapping[str, Any], prefix: str = "") -> Iterable[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list) else value


def _print(header: list[str], rows: Iterable[Iterable[Any]]) -> None:
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(name, overflow="fold") for name in header), box=SIMPLE_HEAD, show_header=bool(header))
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    Console().print(table)


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    if isinstance(value, dict) and "text" in value:  # an entity
        return _cell(" ".join(filter(None, (value["text"], value["type"], value["id"]))))
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else printable(str(value))
