"""Reading cells as instants. A time with no zone is UTC."""

import polars as pl

from warmfeed.data.choices import DateOrder
from warmfeed.data.errors import InputError
from warmfeed.data.schemas import TIME, nulls
from warmfeed.data.values import Fault, Parsed, as_text, evaluate, without_placeholders

# Microseconds at the start of the years 1000 and 10000.
_EARLIEST, _LATEST = -30_610_224_000_000_000, 253_402_300_800_000_000
_NOT_A_TIME = "is not a time; write it as 2024-05-31T18:30:00Z, or as epoch seconds or milliseconds"

_ISO_FORMATS = ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f%#z")
_NUMBER = r"^[+-]?[0-9]+(\.[0-9]+)?$"
# As epoch numbers these would fall in the 1970s or after 2500, so a valid calendar reading wins.
_COMPACT = (
    r"^((?:19|20)[0-9]{2})(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])"
    r"(?:[tT ]?([01][0-9]|2[0-3])([0-5][0-9])([0-5][0-9])?([zZ]|[+-][0-9]{4})?)?$"
)
_PARTS = (
    r"^(?<date>.+?)(?:(?:t|[\s,_]+)(?:at )?(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9])(?:[.,](?<fraction>[0-9]+))?)? ?(?:(?<half>[ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)? ?(?:(?<sign>[+-])(?<zone_hours>[01]?[0-9])(?::?(?<zone_minutes>[0-5][0-9]))?"
    r"(?: utc| \(.*\))?)?)?$"
)
_WEEKDAY = r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_MONTH = r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b"
_YEAR_LAST = r"^[0-9]{1,2}-[0-9]{1,2}-([0-9]{2}|[0-9]{4})$"


def parse_times(cells: pl.Series, order: DateOrder | None, where: str) -> Parsed:
    """Read ISO 8601, epoch numbers and typed dates. `where` names the column if its dates are ambiguous."""
    if cells.dtype in (pl.Datetime, pl.Date):
        micros = cells.dt.epoch("us")
        present = cells.is_not_null()
    else:
        text = as_text(cells)
        micros = _machine_times(text)
        if micros.null_count() > text.null_count():
            text = without_placeholders(text)
            rest = (micros.is_null() & text.is_not_null()).arg_true()
            if len(rest):
                micros = micros.scatter(rest, _typed_times(text.gather(rest), order, where))
        present = text.is_not_null()
    micros = evaluate(micros, pl.when(pl.first().is_between(_EARLIEST, _LATEST, closed="left")).then(pl.first()))
    return Parsed(micros.cast(TIME), (Fault(present & micros.is_null(), _NOT_A_TIME),))


def _machine_times(text: pl.Series) -> pl.Series:
    """The forms that programs write, which are most of any long file and are quick to read."""
    micros = nulls(pl.Int64(), len(text))
    is_number = text.str.contains(_NUMBER)
    if is_number.any():
        micros = evaluate(text, pl.when(pl.lit(is_number) & ~pl.first().str.contains(_COMPACT)).then(_epoch()))
    for form in _ISO_FORMATS:
        if micros.null_count() == text.null_count() or is_number.all():
            break
        read = text.str.to_datetime(form, time_unit="us", strict=False, cache=False).dt.epoch("us")
        # %Y also takes the day of 01-02-24 for a year.
        micros = micros.fill_null(read.set(read < _EARLIEST, None))
    return micros


def _epoch() -> pl.Expr:
    """Seconds, milliseconds, microseconds or nanoseconds, told apart by size, in integers so that none is rounded."""
    whole = pl.first().str.extract(r"^[+-]?([0-9]+)").cast(pl.Int64, strict=False)
    millionths = _millionths(pl.first().str.extract(r"\.([0-9]+)$"))
    micros = (
        pl.when(whole < 10**11)
        .then(whole * 1_000_000 + millionths)
        .when(whole < 10**14)
        .then(whole * 1_000 + millionths // 1_000)
        .when(whole < 10**17)
        .then(whole)
        .otherwise(whole // 1_000)
    )
    return pl.when(pl.first().str.starts_with("-")).then(-micros).otherwise(micros)


def _millionths(digits: pl.Expr) -> pl.Expr:
    return digits.str.head(6).str.pad_end(6, "0").cast(pl.Int64).fill_null(0)


def _typed_times(text: pl.Series, order: DateOrder | None, where: str) -> pl.Series:
    tidy = (
        text.str.normalize("NFKC")
        .str.replace(_COMPACT, "${1}-${2}-${3} ${4}:${5}:${6}${7}")
        .str.replace(r" ::$|:$", "")
        .str.to_lowercase()
        .str.replace_all(r"\s+", " ")
        .str.replace(_WEEKDAY, "")
        # The year comes last in `Fri May 31 18:30:00 +0000 2024`.
        .str.replace(r"^([a-z]{3} [0-9]{1,2}) ([0-9]{2}:.*) ([0-9]{4})$", "${1} ${3} ${2}")
    )
    parts = tidy.str.extract_groups(_PARTS).struct.unnest()
    dates = (
        parts["date"]
        .str.replace(r"([0-9])(st|nd|rd|th)( of)?\b", "${1}")
        .str.replace(r"^([0-9]{1,2})([a-z]{3})([0-9]{4})$", "${1}-${2}-${3}")
        .str.replace(_MONTH, "${1}")
        .str.replace_all(r"[\s,./\-年月日년월일]+", "-")
        .str.strip_chars("-")
    )
    first_two = "%d-%m" if _settle_order(text, dates, order, where) == "day-first" else "%m-%d"
    forms = {
        r"^[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}$": "%Y-%m-%d",
        r"^[0-9]{4}-[a-z]{3}-[0-9]{1,2}$": "%Y-%b-%d",
        r"^[0-9]{1,2}-[a-z]{3}-[0-9]{4}$": "%d-%b-%Y",
        r"^[0-9]{1,2}-[a-z]{3}-[0-9]{2}$": "%d-%b-%y",
        r"^[a-z]{3}-[0-9]{1,2}-[0-9]{4}$": "%b-%d-%Y",
        r"^[0-9]{1,2}-[0-9]{1,2}-[0-9]{4}$": f"{first_two}-%Y",
        r"^[0-9]{1,2}-[0-9]{1,2}-[0-9]{2}$": f"{first_two}-%y",
    }
    date = pl.col("date")
    day = pl.coalesce(
        pl.when(date.str.contains(shape)).then(date).str.to_date(form, strict=False) for shape, form in forms.items()
    )
    hour, minute, second, zone_hours, zone_minutes = (
        pl.col(part).cast(pl.Int64).fill_null(0) for part in ("hour", "minute", "second", "zone_hours", "zone_minutes")
    )
    half = pl.col("half")
    hour = (
        pl.when(half.is_null() & (hour < 24))
        .then(hour)
        .when(hour.is_between(1, 12))
        .then(hour % 12 + (half == "p").cast(pl.Int64) * 12)
    )
    offset = (zone_hours * 60 + zone_minutes) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    seconds = (hour * 60 + minute - offset) * 60 + second
    micros = day.dt.epoch("us") + seconds * 1_000_000 + _millionths(pl.col("fraction"))
    return parts.with_columns(date=dates).select(micros).to_series()


def _settle_order(text: pl.Series, dates: pl.Series, order: DateOrder | None, where: str) -> DateOrder:
    """A day past the 12th anywhere in the column settles the order for all of it."""
    if order is not None:
        return order
    year_last = dates.str.contains(_YEAR_LAST)
    text, fields = text.filter(year_last), dates.filter(year_last).str.split("-")
    first, second, year = (fields.list.get(at).cast(pl.Int64) for at in range(3))
    day_first, month_first = first.is_between(13, 31) & (second <= 12), second.is_between(13, 31) & (first <= 12)
    remedy = "Say which with --date-order day-first or --date-order month-first"
    if day_first.any() and month_first.any():
        examples = f"{text.filter(day_first)[0]!r} is day-first but {text.filter(month_first)[0]!r} is month-first"
        raise InputError(f"{where}: {examples}. {remedy}, or write dates as 2024-05-31.")
    if month_first.any():
        return "month-first"
    if day_first.any() and (year <= 31).all():
        raise InputError(
            f"{where}: {text[0]!r} could be day-first or year-first. "
            "Add --date-order day-first if it is, or write dates as 2024-05-31."
        )
    if not day_first.any() and len(unsettled := text.filter((first != second) & (first <= 12) & (second <= 12))):
        raise InputError(f"{where}: dates such as {unsettled[0]!r} could be day-first or month-first. {remedy}.")
    return "day-first"
