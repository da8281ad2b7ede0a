"""Reading cells as lists: tags, interests and vectors."""

import ast
import json
import warnings

import polars as pl

from warmfeed.data.records import cell_text
from warmfeed.data.schemas import MAX_TAG_BYTES, MAX_TAGS, MAX_TEXT_BYTES, MAX_VECTOR_SIZE
from warmfeed.data.values import Fault, Parsed, as_text, evaluate, without_placeholders

_TAGS = pl.List(pl.String)
_LISTED = r"""^\[\s*(["'\[{\]]|(-?[0-9.]+|null|true|false)\s*(,|\]$))|^\{\s*["'].*["']\s*:"""


def parse_tags(cells: pl.Series) -> Parsed:
    """Read a list, JSON or Python's spelling of one, or text joined by `|` or else by commas or semicolons."""
    faults: tuple[Fault, ...] = ()
    if isinstance(cells.dtype, pl.List | pl.Array) and cells.dtype.inner in (pl.String, pl.Categorical, pl.Null):
        tags = cells.cast(_TAGS)
    else:
        text, too_long = _bounded(as_text(cells))
        tags = evaluate(text, _split())
        listed = text.str.contains(_LISTED).arg_true()
        if len(listed):
            tags = pl.Series(_replace_listed(tags.to_list(), text, listed), dtype=_TAGS)
        faults = (too_long, Fault(tags.is_null() & text.is_not_null(), "is not a flat list of names"))
    tag = pl.element().str.strip_chars()
    tags = tags.list.eval(tag.filter(tag != "")).list.unique(maintain_order=True)
    unfit = (pl.element().str.len_bytes() > MAX_TAG_BYTES) | pl.element().str.contains("\x00", literal=True)
    return Parsed(
        _null_if_empty(tags),
        (
            *faults,
            Fault(tags.list.len() > MAX_TAGS, f"has more than the limit of {MAX_TAGS:,} names"),
            Fault(tags.list.eval(unfit).list.any(), f"has a name with a NUL or over {MAX_TAG_BYTES:,} bytes"),
        ),
    )


def parse_vectors(cells: pl.Series) -> Parsed:
    faults: tuple[Fault, ...] = ()
    if isinstance(cells.dtype, pl.List | pl.Array) and cells.dtype.inner.is_numeric():
        vectors = cells.cast(pl.List(pl.Float32))
    else:
        text, too_long = _bounded(without_placeholders(as_text(cells)))
        faults = (too_long,)
        inside = text.str.replace(r"(?s)^[\[({](.*)[\])}]$", "${1}").str.strip_chars()
        # Where another separator is used, a comma is a decimal comma.
        has_separator = inside.str.contains(r"[|;]|^-?[0-9]+,[0-9]+ +-?[0-9]")
        inside = inside.str.replace_all(",", ".", literal=True).zip_with(has_separator, inside)
        numbers = inside.set(inside == "", None).str.replace_all(r"\s*[,|;]\s*|\s+", ",").str.split(",")
        vectors = numbers.cast(pl.List(pl.Float32), strict=False)
    vectors = _null_if_empty(vectors)
    sizes = vectors.list.len()
    usual = sizes.filter(sizes <= MAX_VECTOR_SIZE).mode().max() or 0
    unfit = vectors.list.eval(~pl.element().is_finite().fill_null(False)).list.any()
    return Parsed(
        vectors,
        (
            *faults,
            Fault(sizes > MAX_VECTOR_SIZE, f"has more than the limit of {MAX_VECTOR_SIZE:,} numbers"),
            Fault(unfit, "is not a list of finite numbers"),
            Fault(sizes != usual, f"does not have {usual!s} numbers, as the other vectors do"),
        ),
    )


def _bounded(text: pl.Series) -> tuple[pl.Series, Fault]:
    too_long = (text.str.len_bytes() > MAX_TEXT_BYTES).fill_null(False)
    return text.set(too_long, None), Fault(too_long, f"is longer than the limit of {MAX_TEXT_BYTES:,} bytes")


def _null_if_empty(lists: pl.Series) -> pl.Series:
    return evaluate(lists, pl.when(pl.first().list.len() > 0).then(pl.first()))


def _split() -> pl.Expr:
    # Brackets round the whole cell are PostgreSQL's {a,b}, or a list printed without quotes.
    wrapped = pl.first().str.contains(r"^(\{[^{}]*\}|\[[^\[\]]*,[^\[\]]*\])$")
    text = (
        pl.when(wrapped)
        .then(pl.first().str.strip_chars("{}[]").str.extract_all(r'"[^"]*"|[^,"]+').list.join("|"))
        .otherwise(pl.first())
    )
    text = pl.when(wrapped).then(text.str.replace_all('"', "", literal=True)).otherwise(text)
    joined = (
        pl.when(text.str.contains("|", literal=True))
        .then(text)
        .when(text.str.contains(r"^#[^#\s,;]+(\s+#[^#\s,;]+)+$"))
        .then(text.str.replace_all(r"\s+", "|"))
        .otherwise(text.str.replace_all(r"[,;，；、\n]", "|"))
    )
    return joined.str.split("|")


def _replace_listed(tags: list[list[str] | None], text: pl.Series, listed: pl.Series) -> list[list[str] | None]:
    for at, cell in zip(listed, text.gather(listed), strict=True):
        tags[at] = _decode_list(cell)
    return tags


def _decode_list(cell: str) -> list[str] | None:
    try:
        try:
            members = json.loads(cell)
        except json.JSONDecodeError:
            # pandas saves a list as ['a', 'b'] and an array as ['a' 'b'].
            with warnings.catch_warnings(action="ignore"):
                members = ast.literal_eval(cell.replace("'\n '", "', '").replace("' '", "', '"))
        if not isinstance(members, list) or any(isinstance(member, list | tuple | dict) for member in members):
            return None
        return [(cell_text(member) or "").encode().decode() for member in members]
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
