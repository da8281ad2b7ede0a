"""Excel workbooks."""

from typing import Any

import polars as pl

from warmfeed.data.errors import InputError
from warmfeed.data.headers import HEADER_SEARCH_ROWS, Headers
from warmfeed.data.sheet import Sheet, by_header, row_numbers
from warmfeed.data.values import as_text

# Excel keeps 15 digits of a number and turns the rest into zeros.
_EXACT_NUMBERS = 1e15


def read_spreadsheet(name: str, data: bytes, headers: Headers, kind: str) -> Sheet:
    """Read the sheet named for the kind of table, or else the one whose header best names our columns."""
    import fastexcel

    try:
        book = fastexcel.read_excel(data)
        titles = [title for title in book.sheet_names if title.strip().lower() == kind] or book.sheet_names
        found = {title: _find_header(_load(book, title, "string", HEADER_SEARCH_ROWS), headers) for title in titles}
        title = max(found, key=lambda title: found[title][0])
        grid = _cells(book, title)
    except fastexcel.FastExcelError as error:
        raise InputError(f"{name} is not a readable xlsx workbook: {str(error).splitlines()[0]}") from None
    if grid.is_empty():
        return Sheet({}, row_numbers(0), "row")

    at = found[title][1]
    body = grid.slice(at + 1)
    unread = [other for other, (score, _) in found.items() if other != title and score[0]]
    notes = (f"Only the sheet {title!r} was read, not {', '.join(map(repr, unread))}.",) if unread else ()
    cells = by_header(name, grid.row(at), body.get_columns())
    return Sheet(cells, row_numbers(body.height, at + 2), "row", notes=notes, has_header_row=True)


def _load(book: Any, title: str, dtype: str, rows: int | None = None) -> pl.DataFrame:
    # An explicit skip_rows keeps leading blank rows, so that row numbers are the ones that Excel shows.
    return book.load_sheet(title, header_row=None, skip_rows=0, n_rows=rows, dtypes=dtype).to_polars()


def _find_header(top: pl.DataFrame, headers: Headers) -> tuple[tuple[bool, int, int], int]:
    scores = [(*headers.likeness(row), sum(map(bool, row))) for row in top.iter_rows()] or [(False, 0, 0)]
    best = next((score for score in scores if score[0]), max(scores))
    return best, scores.index(best)


def _cells(book: Any, title: str) -> pl.DataFrame:
    """Every cell as text. fastexcel rounds a number that it makes text, so numbers are read a second time."""
    texts = _load(book, title, "string")
    # Text never converts to a Boolean, which tells the number 7 from the text "007".
    not_text = _load(book, title, "boolean")
    numbers = _load(book, title, "float")
    columns = []
    for text, flag, number in zip(texts, not_text, numbers, strict=True):
        is_number = flag.is_not_null() & number.is_not_null() & ~text.is_in(["true", "false"])
        exact = as_text(number, _EXACT_NUMBERS)
        columns.append(exact.zip_with(is_number.fill_null(False), text).alias(text.name))
    return pl.DataFrame(columns)
