"""Checking what a caller gives to a verb."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from numbers import Integral
from typing import TYPE_CHECKING, Any, get_args

from warmfeed.data.errors import InputError

if TYPE_CHECKING:
    from warmfeed.recall.eligibility import Filters

LONGEST_LIST, MOST_AUDIENCE = 10_000, 1_000_000
Id = str | int


def filters(
    domain: str | None, language: str | None, category: str | None, tag: str | None, exclude: Iterable[Id]
) -> Filters:
    from warmfeed.recall.eligibility import Filters

    if not all(value is None or isinstance(value, str) for value in (language, category, tag)):
        raise InputError("language, category and tag each take one text.")
    return Filters.of(domain, language, category, tag, ids(exclude))


def ids(values: Iterable[Id] | None) -> tuple[str, ...]:
    values = () if values is None else values
    return tuple(one_id(value, "item") for value in ([values] if isinstance(values, str | Integral) else values))


def one_id(value: object, what: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | Integral) or not str(value).strip():
        raise InputError(f"{value!r:.60} is not a {what} id, which is text or a whole number.")
    return str(value).strip()


def texts(values: Iterable[str]) -> list[str]:
    listed = [values] if isinstance(values, str) else list(values)
    if others := [value for value in listed if not isinstance(value, str)]:
        raise InputError(f"{others[0]!r:.60} is not text.")
    return listed


def length(n: int, most: int = LONGEST_LIST) -> int:
    if not isinstance(n, Integral) or not 1 <= n <= most:
        raise InputError(f"n must be a whole number from 1 to {most:,}, not {n!r}.")
    return int(n)


def check_choice(name: str, value: str, choices: Any) -> None:
    if value not in get_args(choices):
        raise InputError(f"{name} must be one of {', '.join(get_args(choices))}, not {value!r}.")


def minutes(value: float | None) -> float | None:
    """None is no limit."""
    if value is not None and not (isinstance(value, int | float) and value >= 0):
        raise InputError(f"The minutes must be a number from 0 up, not {value!r:.60}.")
    return value


def number(value: int) -> int:
    if not isinstance(value, Integral) or not 0 < value < 2**62:
        raise InputError(f"{value!r:.60} is no number of an import or an exclusion.")
    return int(value)


def span(*times: datetime | str) -> tuple[datetime, datetime]:
    """In any spelling that an event's time may have."""
    from warmfeed.data.readers import read_table

    rows = ([{"user_id": "-", "item_id": "-", "timestamp": time}] for time in times)
    try:
        start, end = (read_table("events", row).rows["timestamp"][0] for row in rows)
    except InputError:
        start = end = None
    if start is None or end is None or start >= end:
        raise InputError("The start and the end must be times such as 2026-05-31T18:00Z, with the end after the start.")
    return start, end
