"""Reading cells as text, ids, event names, media and flags."""

from pathlib import Path
from typing import NamedTuple

import polars as pl

from warmfeed.data.records import EXACT_FLOATS, cell_text
from warmfeed.data.schemas import MAX_ID_BYTES, MAX_TEXT_BYTES, nulls

# How databases and spreadsheets spell "no value". Only numbers, times and flags read them so: `NA` is a good id.
NO_VALUE = ["na", "n/a", "#n/a", "nan", "nat", "null", "none", "nil", "<na>", "\\n", "-", "–", "—"]

# Unicode's white space, and the byte-order mark that joining files leaves in the middle of one.
_PADDING = " \t\n\v\f\r\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x200B)))
_FLAGS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "on", "是"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0", "off", "否"], False),
}
_ROUNDED_NUMBER = r"^-?[0-9]([.,][0-9]+)?[eE]\+[0-9]{2,3}$"
_ABSOLUTE = r"^([A-Za-z][A-Za-z0-9+.\-]*://|data:|[/\\]|[A-Za-z]:[/\\])"


class Fault(NamedTuple):
    rows: pl.Series
    """True where the cause applies; null counts as false."""
    cause: str


class Parsed(NamedTuple):
    values: pl.Series
    faults: tuple[Fault, ...] = ()


def as_text(cells: pl.Series, exact_below: float = EXACT_FLOATS) -> pl.Series:
    """Cells of any type as trimmed text, with null for an empty one."""
    dtype = cells.dtype
    if dtype.is_float():
        return _float_text(cells, exact_below if dtype == pl.Float64 else 2.0**24)
    if cells.null_count() == len(cells):
        return nulls(pl.String(), len(cells))
    if dtype.is_integer() or dtype in (pl.Boolean, pl.Date):
        return cells.cast(pl.String)
    if dtype == pl.Decimal:
        return cells.cast(pl.String).str.replace(r"\.0+$", "")
    if isinstance(dtype, pl.Datetime):
        return cells.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + ("%:z" if dtype.time_zone else ""))
    if dtype == pl.Duration:
        return _float_text(cells.dt.total_microseconds() / 1e6, exact_below)
    if dtype.is_nested() or dtype == pl.Object:
        cells = pl.Series(list(map(cell_text, cells.to_list())), dtype=pl.String)
    elif dtype != pl.String:
        cells = cells.cast(pl.String)
    text = cells.str.strip_chars(_PADDING)
    empty = text == ""
    return text.set(empty, None) if empty.any() else text


def evaluate(cells: pl.Series, expression: pl.Expr) -> pl.Series:
    """Run an expression over one column, which it refers to as `pl.first()`."""
    return cells.to_frame("cell").select(expression).to_series()


def without_placeholders(text: pl.Series) -> pl.Series:
    return evaluate(text, pl.when(~pl.first().str.to_lowercase().is_in(NO_VALUE)).then(pl.first()))


def parse_text(text: pl.Series, limit: int = MAX_TEXT_BYTES) -> Parsed:
    return Parsed(
        text,
        (
            Fault(text.str.len_bytes() > limit, f"is longer than the limit of {limit:,} bytes"),
            Fault(text.str.contains("\x00", literal=True), "holds a NUL character"),
        ),
    )


def parse_ids(text: pl.Series) -> Parsed:
    rounded = Fault(text.str.contains(_ROUNDED_NUMBER), "is a long number that has lost digits; save ids as text")
    return Parsed(text, (*parse_text(text, MAX_ID_BYTES).faults, rounded))


def parse_event_names(text: pl.Series) -> Parsed:
    names = text.drop_nulls().unique()
    folded = names.str.to_lowercase().str.replace_all(r"[\s\-]+", "_")
    return parse_text(text if names.equals(folded) else text.replace(names, folded), MAX_ID_BYTES)


def parse_media(text: pl.Series, folder: Path) -> Parsed:
    path = pl.first()
    relative = path.str.replace_all("\\", "/", literal=True).str.strip_prefix("./")
    resolved = pl.lit(folder.as_posix().rstrip("/") + "/") + relative
    return parse_text(evaluate(text, pl.when(path.str.contains(_ABSOLUTE)).then(path).otherwise(resolved)))


def parse_flags(text: pl.Series) -> Parsed:
    lower = text.str.to_lowercase()
    flags = lower.replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)
    return Parsed(flags, (Fault(flags.is_null() & ~lower.is_in(NO_VALUE), "is not true or false"),))


def _float_text(cells: pl.Series, exact_below: float) -> pl.Series:
    number = pl.first().fill_nan(None)
    whole = number == number.round()
    text = evaluate(
        cells,
        pl.when(whole & (number.abs() < exact_below))
        .then(number.cast(pl.Int64, strict=False).cast(pl.String))
        .otherwise(number.cast(pl.String)),
    )
    # Written with an exponent, a number that may have lost digits is refused if it is used as an id.
    rounded = (cells.is_finite() & (cells.abs() >= exact_below)).arg_true()
    return text.scatter(rounded, [f"{value:.16e}" for value in cells.gather(rounded)]) if len(rounded) else text
