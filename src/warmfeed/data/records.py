"""JSON, JSON Lines and lists of dicts, in which any key may be missing and any value of any type."""

import io
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from itertools import chain, islice
from typing import Any

import polars as pl

from warmfeed.data.errors import InputError
from warmfeed.data.headers import Headers
from warmfeed.data.schemas import MAX_COLUMNS, MAX_NESTING, nulls
from warmfeed.data.sheet import UNNAMED, Sheet

# From here up, a float no longer tells neighbouring whole numbers apart.
EXACT_FLOATS = 2.0**53

_BATCH_ROWS = 50_000
_CONTAINERS = (list, tuple, dict)


class _Unreadable(str):
    """Stands in for a row, and holds the cause."""


def read_json(name: str, data: bytes, headers: Headers) -> Sheet:
    """Read a list of objects, which may be wrapped as in `{"items": [...]}`."""
    try:
        document = json.loads(data)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" and data.lstrip().startswith(b"{"):
            return read_json_lines(name, data)
        raise InputError(f"{name}, line {error.lineno}: not valid JSON ({error.msg}, column {error.colno}).") from None
    except (RecursionError, ValueError):
        raise InputError(f"{name} holds JSON that is nested too deeply, or a number of thousands of digits.") from None
    if isinstance(document, dict):
        lists = [value for value in document.values() if isinstance(value, list)]
        wrapped = [value for value in lists if value and isinstance(value[0], dict)] or lists
        is_row, _ = headers.likeness(document)
        document = wrapped[0] if len(wrapped) == 1 and not is_row else [document]
    if not isinstance(document, list):
        raise InputError(f"{name} must hold a list of objects, one for each row.")
    return read_records(name, document)


def read_json_lines(name: str, data: bytes, before: int = 0) -> Sheet:
    numbered = enumerate(io.TextIOWrapper(io.BytesIO(data), encoding="utf-8"), start=before + 1)
    return _gather(name, ((number, _decode(line)) for number, line in numbered if not line.isspace()), "line")


def read_records(name: str, records: Iterable[Any], before: int = 0) -> Sheet:
    return _gather(name, enumerate(records, start=before + 1), "row")


def cell_text(value: Any) -> str | None:
    """The text of any value, such that the number 7, the number 7.0 and the text "7" are one id."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        if math.isnan(value):
            return None
        if not value.is_integer():
            return repr(float(value))
        return str(int(value)) if abs(value) < EXACT_FLOATS else f"{value:.16e}"
    if isinstance(value, _CONTAINERS):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_plain)
    if isinstance(value, int):
        return str(value)
    return cell_text(_plain(value))


def _plain(value: Any) -> Any:
    if type(value).__name__ in ("NaTType", "NAType"):
        return None
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == int(value) else float(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _decode(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError) as error:
        return _Unreadable(f"not valid JSON ({getattr(error, 'msg', 'too deep or too long')}): {line.strip()[:200]}")


def _depth_allowed(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        members = list(chain.from_iterable(part.values() if isinstance(part, dict) else part for part in level))
        if set(map(type, members)).isdisjoint(_CONTAINERS):
            return True
        level = [member for member in members if isinstance(member, _CONTAINERS)]
    return False


def _checked_text(value: Any) -> str | None:
    if isinstance(value, _CONTAINERS) and not _depth_allowed(value):
        raise ValueError(f"nested more than {MAX_NESTING} deep")
    return cell_text(value)


def _column(key: Any, values: list[Any], lines: Sequence[int], broken: dict[int, str]) -> pl.Series:
    try:
        types = set(map(type, values)) - {type(None)}
        return pl.Series(values if types <= {str} else list(map(_checked_text, values)), dtype=pl.String)
    except (ValueError, TypeError):
        pass
    texts: list[str | None] = []
    for line, value in zip(lines, values, strict=True):
        try:
            text = _checked_text(value)
            texts.append(text and text.encode().decode())
        except (ValueError, TypeError) as error:
            broken[line] = (
                f"{key!r} cannot be read: {'not valid Unicode' if isinstance(error, UnicodeError) else error}"
            )
            texts.append(None)
    return pl.Series(texts, dtype=pl.String)


def _gather(name: str, numbered: Iterator[tuple[int, Any]], unit: str) -> Sheet:
    """Turn rows into text columns a batch at a time, so that a long file never exists whole as Python objects."""
    all_lines = pl.Series("line", [], dtype=pl.Int64)
    broken: dict[int, str] = {}
    cells: dict[Any, pl.Series] = {}
    omitted: dict[Any, list[int]] = {}
    nested: dict[Any, list[int]] = {}
    while batch := list(islice(numbered, _BATCH_ROWS)):
        lines, rows = map(list, zip(*batch, strict=True))
        if set(map(type, rows)) != {dict}:
            for at, row in enumerate(rows):
                if not isinstance(row, Mapping):
                    broken[lines[at]] = str(row) if isinstance(row, _Unreadable) else "not an object with named values"
                    rows[at] = {}
        keys = dict.fromkeys(chain(cells, chain.from_iterable(rows)))
        if len(keys) > MAX_COLUMNS:
            raise InputError(f"{name} has {len(keys):,} different keys; the limit is {MAX_COLUMNS:,}.")
        start = len(all_lines)
        for key in keys:
            if key not in cells:
                cells[key] = nulls(pl.String(), start)
                omitted[key], nested[key] = list(range(start)), []
            values = [row.get(key) for row in rows]
            types = set(map(type, values))
            if type(None) in types:
                omitted[key] += [at for at, row in enumerate(rows, start) if key not in row]
            if not types.isdisjoint(_CONTAINERS):
                nested[key] += [at for at, value in enumerate(values, start) if isinstance(value, _CONTAINERS)]
            cells[key].append(_column(key, values, lines, broken))
        all_lines.append(pl.Series(lines, dtype=pl.Int64))

    headers = {key: str(key).encode(errors="replace").decode().strip() or UNNAMED for key in cells}
    if len(set(headers.values())) < len(headers):
        raise InputError(f"{name} has keys that differ only in the spaces round them. Rename or remove one.")

    def masks(positions: dict[Any, list[int]]) -> dict[str, pl.Series]:
        return {
            headers[key]: pl.Series([False] * len(all_lines)).scatter(at, True) for key, at in positions.items() if at
        }

    return Sheet({headers[key]: cells[key] for key in cells}, all_lines, unit, broken, masks(omitted), masks(nested))
