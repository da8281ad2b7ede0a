"""Reading cells as numbers and as lengths of time."""

import polars as pl

from warmfeed.data.values import Fault, Parsed, as_text, evaluate, without_placeholders

_EITHER = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_COMMA_DECIMAL = r"^[+-]?([0-9]*,[0-9]+([eE][+-]?[0-9]+)?|[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]+)?)$"
_POINT_DECIMAL = r"^[+-]?([0-9]*\.[0-9]+|[1-9][0-9]{0,2}(,[0-9]{2,3})*,[0-9]{3}(\.[0-9]+)?)$"
_CLOCK = r"^(?:(?<h>[0-9]+):)?(?<m>[0-9]+):(?<s>[0-5][0-9](?:[.,][0-9]+)?)$"
# Covers ISO 8601 (PT3M25S, as video platforms give it) and what people type (3m 25s, 90 sec).
_UNITS = (
    r"(?i)^(?:pt)?(?:(?<h>[0-9]+(?:\.[0-9]+)?) ?h(?:rs?|ours?)? ?)?"
    r"(?:(?<m>[0-9]+(?:\.[0-9]+)?) ?m(?:ins?|inutes?)? ?)?(?:(?<s>[0-9]+(?:\.[0-9]+)?) ?s(?:ecs?|econds?)?)?$"
)


def parse_numbers(cells: pl.Series) -> Parsed:
    """Read decimal points or commas. Whether `1,234` has decimals is settled by the rest of its column."""
    faults: tuple[Fault, ...] = ()
    if cells.dtype == pl.Float64 or cells.dtype.is_integer():
        numbers = cells.cast(pl.Float64)
    else:
        text = as_text(cells)
        numbers = text.cast(pl.Float64, strict=False)
        if numbers.null_count() > text.null_count():
            numbers, faults = _typed_numbers(without_placeholders(text))
    # Minus zero would be another event than zero, and SQLite does not keep its sign.
    numbers = evaluate(numbers, pl.when(pl.first() == 0).then(0.0).otherwise(pl.first().fill_nan(None)))
    return Parsed(numbers, (*faults, Fault(numbers.is_infinite(), "is not a finite number")))


def parse_seconds(cells: pl.Series) -> Parsed:
    """Read a number of seconds, `mm:ss`, `h:mm:ss` or `1h 2m 3s`."""
    spelled = None
    if not cells.dtype.is_numeric():
        cells = as_text(cells)
        if cells.str.contains(r"(?i)[:hms]").any():
            spelled = evaluate(cells, pl.coalesce(_seconds(_CLOCK), _seconds(_UNITS)))
            cells = cells.set(spelled.is_not_null(), None)
    seconds, faults = parse_numbers(cells)
    if spelled is not None:
        seconds = seconds.fill_null(spelled)
    return Parsed(seconds, (*faults, Fault((seconds < 0) | seconds.is_infinite(), "is not a length of time")))


def _seconds(pattern: str) -> pl.Expr:
    parts = pl.first().str.extract_groups(pattern).struct
    hours, minutes, seconds = (parts.field(unit).str.replace(",", ".").cast(pl.Float64) for unit in "hms")
    total = hours.fill_null(0) * 3600 + minutes.fill_null(0) * 60 + seconds.fill_null(0)
    return pl.when(pl.coalesce(hours, minutes, seconds).is_not_null()).then(total)


def _typed_numbers(text: pl.Series) -> tuple[pl.Series, tuple[Fault, ...]]:
    text = text.str.normalize("NFKC").str.replace("−", "-", literal=True)
    text = text.str.replace_all(r"[\s'’]([0-9]{3})\b", "${1}")
    either = text.str.contains(_EITHER)
    comma = text.str.contains(_COMMA_DECIMAL) & ~either
    point = text.str.contains(_POINT_DECIMAL) & ~either
    if comma.any() == point.any():
        unsettled = either if comma.any() else either & text.str.contains(",", literal=True)
    else:
        unsettled = either & False
        comma, point = (comma | either, point) if comma.any() else (comma, point | either)
    plain = text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True).zip_with(comma, text)
    plain = text.str.replace_all(",", "", literal=True).zip_with(point, plain)
    numbers = plain.cast(pl.Float64, strict=False)
    return numbers, (
        Fault(unsettled, "could have decimals or thousands; write it with a decimal point and no other separator"),
        Fault(numbers.is_null() & text.is_not_null(), "is not a number"),
    )
