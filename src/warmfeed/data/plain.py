"""A short cut for small batches, whose columns mostly hold just what a program would write.

The full parsers cost a millisecond or more a column however short it is, which is most of the work of an HTTP request.
This only recognises cells that they would accept as they are; any other column, and so every fault, is left to them.
"""

import re
from datetime import datetime

import polars as pl

from warmfeed.data.schemas import ID_COLUMNS, TIME, to_micros

MAX_ROWS = 2_000


def _column_of(cell: str) -> re.Pattern[str]:
    return re.compile(f"(?:{cell})(?:\n(?:{cell}))*+")


_IDS = _column_of(r"[\w\-.:/@=]{1,500}+")
_NAMES = _column_of(r"[a-z0-9_]{1,500}+")
_TEXT = _column_of(r"[\w#@][^\x00\n]{0,10000}+(?<![\s\ufeff])")
_FLAGS = _column_of("true|false")
_NUMBERS = _column_of(r"[0-9]{1,15}+(?:\.[0-9]++)?")
_SECONDS = _column_of(r"[1-9][0-9]{9}(?:\.[0-9]++)?")
_MILLISECONDS = _column_of(r"[1-9][0-9]{12}")
_ISO = _column_of(
    r"2[0-9]{3}-[0-9]{2}-[0-9]{2}T(?:[01][0-9]|2[0-3]):[0-9]{2}:[0-9]{2}(?:\.[0-9]{1,9})?"
    r"(?:Z|[+-][01][0-9]:[0-5][0-9])?"
)


def read_plain(ours: str, dtype: pl.DataType, cells: pl.Series) -> pl.Series | None:
    """The values of one of our columns, or None if it needs its full parser."""
    if len(cells) > MAX_ROWS or cells.dtype != pl.String or ours in ("cover", "video"):
        return None
    texts = cells.to_list()
    present = [text for text in texts if text is not None]
    # One match over the whole column is much quicker than one for each cell.
    column = "\n".join(present)
    if column.count("\n") != len(present) - 1:
        return None
    if dtype == pl.String:
        form = _IDS if ours in ID_COLUMNS else _NAMES if ours == "event" else _TEXT
        return cells if form.fullmatch(column) else None
    if dtype == pl.Float64 and _NUMBERS.fullmatch(column):
        return cells.cast(dtype)
    if dtype == pl.Boolean and _FLAGS.fullmatch(column):
        return cells == "true"
    return _times(texts, column) if dtype == TIME else None


def _times(texts: list[str | None], column: str) -> pl.Series | None:
    if _SECONDS.fullmatch(column):
        micros = [text and int(text[:10] + text[11:17].ljust(6, "0")) for text in texts]
    elif _MILLISECONDS.fullmatch(column):
        micros = [text and int(text) * 1000 for text in texts]
    elif _ISO.fullmatch(column):
        try:
            micros = [text and to_micros(datetime.fromisoformat(text)) for text in texts]
        except ValueError:
            return None
    else:
        return None
    return pl.Series(micros, dtype=pl.Int64).cast(TIME)
