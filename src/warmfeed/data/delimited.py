"""CSV and TSV. Arrow splits the cells, because it can report a ragged row by number and carry on."""

import csv
import io
import re
from collections import deque
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import polars as pl

from warmfeed.data.errors import InputError
from warmfeed.data.headers import HEADER_SEARCH_ROWS, Headers
from warmfeed.data.schemas import MAX_COLUMNS
from warmfeed.data.sheet import Sheet, by_header, row_numbers

_SEPARATORS = ",;\t|"
_NUMBERED = [f"column{place}" for place in range(1, MAX_COLUMNS + 2)]
_LINE_BREAK = r"\r\n|\r|\n"
_BLOCK_BYTES = 1 << 24
_TOO_LONG = "a row is longer than the limit of 16 MB, or has a quote that is never closed."
# The writer puts an apostrophe before text that a spreadsheet would run.
_GUARDED = r"^'('*[=+\-@\t\r])"

csv.field_size_limit(max(csv.field_size_limit(), _BLOCK_BYTES))


class Layout(NamedTuple):
    separator: str
    header: list[str]
    lines: int  # up to the header's end
    start: int  # of the rows, in bytes
    colons: bool = False  # whether `::` stands for the separator

    @classmethod
    def of(cls, name: str, data: bytes, headers: Headers, usual_separator: str) -> "Layout":
        """The header is the early row, under any usual separator, that best names our columns."""
        separator, header, lines = _find_header(data, headers, usual_separator)
        colons = False
        if (
            not headers.likeness(header)[0] and headers.likeness(_NUMBERED)[0]
        ):  # it has none, and they are named by place
            top = b"".join(islice(io.BytesIO(data.lstrip(b"\r\n")), HEADER_SEARCH_ROWS))
            top = top.replace(b"::", b"\t") if (colons := bool(re.match(rb"[^,;|\t\n]*::", top))) else top
            widths = {one: len(next(csv.reader(_text(top), delimiter=one))) for one in _SEPARATORS}
            enough = [one for one, width in widths.items() if not headers.likeness(_NUMBERED[width:])[1]]
            if not enough:
                raise InputError(f"{name}: its first row has fewer columns than --column names.")
            separator = "\t" if colons or ("\t" in enough and widths["\t"] > 1) else max(enough, key=widths.__getitem__)
            header, lines = _NUMBERED[: widths[separator]], 0
        if len(header) > MAX_COLUMNS:
            raise InputError(f"{name} has {len(header):,} columns; the limit is {MAX_COLUMNS:,}.")
        return cls(separator, header, lines, _length(data, lines), colons)

    def whole_rows(self, body: bytes) -> int:
        """The bytes of all its rows but a last one, which may go on inside quotes."""
        if b'"' not in body:
            return len(body)
        reader, ends = csv.reader(_text(body), delimiter=self.separator, skipinitialspace=True), deque([0], maxlen=2)
        with suppress(csv.Error):
            ends.extend(reader.line_num for _ in reader)
            return _length(body, ends[0]) or len(body)
        return len(body)  # reading it names the fault


def read_delimited(name: str, body: bytes, layout: Layout, before: int) -> Sheet:
    """UTF-8 rows that follow line `before`."""
    separator, header = layout.separator, layout.header
    body = body.replace(b"::", b"\t") if layout.colons else body
    quoted = b'"' in body and _is_quoted(name, body, separator, before)
    if quoted and f'{separator} "'.encode() in body:
        body = _without_padding(body, separator)
    try:
        grid, broken = _split(body, separator, len(header), quoted)
    except ValueError as error:
        if "straddl" in str(error):
            raise InputError(f"{name}: {_TOO_LONG}") from None
        raise

    lines = row_numbers(grid.height, before + 1)
    if quoted:
        breaks = grid.select(pl.sum_horizontal(pl.all().str.count_matches(_LINE_BREAK))).to_series().cast(pl.Int64)
        lines += breaks.cum_sum() - breaks
    if b"'" in body:
        grid = grid.select(pl.all().str.replace(_GUARDED, "${1}"))
    names = pl.Series(header, dtype=pl.String).str.replace(_GUARDED, "${1}").to_list()
    causes = dict(zip(lines.gather(list(broken)), broken.values(), strict=True))
    return Sheet(by_header(name, names, grid.get_columns()), lines, broken=causes, has_header_row=True)


def _text(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")


def _length(data: bytes, lines: int) -> int:
    return sum(len(line.encode()) for line in islice(_text(data), lines))


def _find_header(data: bytes, headers: Headers, usual_separator: str) -> tuple[str, list[str], int]:
    top = [line[: _BLOCK_BYTES // HEADER_SEARCH_ROWS] for line in islice(_text(data), HEADER_SEARCH_ROWS)]
    best: tuple[str, list[str], int] = (usual_separator, [], 0)
    best_score = (False, 0, 0)
    for separator in dict.fromkeys(usual_separator + _SEPARATORS):
        reader = csv.reader(top, delimiter=separator, skipinitialspace=True)
        for cells in reader:
            complete, known = headers.likeness(cells[: MAX_COLUMNS + 1])
            score = (complete, known, sum(map(bool, cells)))
            if score > best_score:
                best, best_score = (separator, cells, reader.line_num), score
            if complete:
                break
    return best


def _is_quoted(name: str, body: bytes, separator: str, lines_before: int) -> bool:
    """Check the quoting strictly, because Arrow lets an unclosed quote swallow the rows after it."""
    reader = csv.reader(_text(body), delimiter=separator, strict=True, skipinitialspace=True)
    last_good = deque([0], maxlen=1)
    try:
        last_good.extend(reader.line_num for _ in reader)
    except csv.Error as error:
        if "limit" in str(error):
            raise InputError(f"{name}, line {lines_before + last_good[0] + 1}: {_TOO_LONG}") from None
        if separator == "\t":
            # Databases write TSV with no quoting at all, so a quote there is an ordinary character.
            return False
        raise InputError(
            f"{name}, line {lines_before + last_good[0] + 1}: a quoted value is not closed where its cell ends. "
            'Put the whole value in quotes and double each quote inside it, as in "a ""big"" day".'
        ) from None
    return True


def _without_padding(body: bytes, separator: str) -> bytes:
    """Arrow sees a quote only at the very start of a cell, but people type `1, "a, b"`."""
    tight = io.StringIO(newline="")
    rows = csv.reader(_text(body), delimiter=separator, skipinitialspace=True)
    csv.writer(tight, delimiter=separator).writerows(rows)
    return tight.getvalue().encode()


def _split(body: bytes, separator: str, width: int, quoted: bool) -> tuple[pl.DataFrame, dict[int, str]]:
    """Give every row, blank and ragged ones too, and the cause for each ragged row by its position."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    names = [str(position) for position in range(width)]
    schema = dict.fromkeys(names, pl.String)
    if not body or not width:
        return pl.DataFrame(schema=schema), {}
    ragged: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    blocks = arrow_csv.read_csv(
        pa.BufferReader(body),
        # Arrow numbers the rows only when it reads on one thread.
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
        arrow_csv.ParseOptions(
            delimiter=separator,
            quote_char='"' if quoted else False,
            newlines_in_values=quoted,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    grid = pl.DataFrame(blocks)
    if not ragged:
        return grid, {}

    rows = csv.reader(ragged.values(), delimiter=separator, quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE)
    broken: dict[int, str] = {}
    fitted = []
    for position, cells in zip(ragged, rows, strict=True):
        if "".join(cells[width:]).strip():
            broken[position] = f"{len(cells)} values for {width} columns; put quotes round one that holds {separator!r}"
            cells[width - 1] = separator.join(cells[width - 1 :])
        elif len(cells) < width and "".join(cells).strip():
            broken[position] = f"only {len(cells)} of {width} values"
        fitted.append((cells + [""] * width)[:width])
    positions = row_numbers(grid.height + len(ragged), 0)
    order = pl.concat([positions.filter(~positions.is_in(list(ragged))), pl.Series(list(ragged))]).arg_sort()
    return pl.concat([grid, pl.DataFrame(fitted, schema=schema, orient="row")])[order], broken
