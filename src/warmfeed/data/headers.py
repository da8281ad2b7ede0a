"""Matching a source's headers to canonical columns."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from warmfeed.data.errors import InputError
from warmfeed.data.schemas import ATTRIBUTES, ID_COLUMNS, MAX_COLUMNS, READ_SCHEMAS, REQUIRED, ReadKind
from warmfeed.data.table import ATTRIBUTE, FLAG, IGNORED

HEADER_SEARCH_ROWS = 50
LENGTHS = ("duration", "watch_time")
_IN_MILLISECONDS = re.compile(r"(?i:[\W_](ms|millis\w*)\W*$)|[a-z](Ms|Millis\w*)$")

_TARGETS = {name for schema in READ_SCHEMAS.values() for name in schema} - {ATTRIBUTES} | {IGNORED}

# The row numbers that pandas and R save in an unnamed first column would make one event differ from file to file.
_ROW_NUMBERS = ("unnamed1", "unnamed:0")

# Never mapped unasked, since a guess can be wrong; they only prompt a note.
_LOOKALIKES = {
    "timestamp": r"ts|when|created|(?!watch|play|dwell|view|read|.*stay).*(time|date|timestamp|edat)(ms|s|utc)?|时间",
    "event": r"(event|action|feedback|behaviou?r|interaction)(type|name)?|type",
    "rating": r"stars|score|ratings",
    "clicked": r"(is)?click(ed)?|label",
    "watch_time": r"(watch|play|dwell|view)(ed)?(time|duration|seconds)(ms|s|sec)?",
    "title": r"name|headline|caption|(item|video|movie|article)(title|name)",
    "description": r"desc|summary|abstract|body",
    "tags": r"tag|hashtags?|labels|keywords|genres?",
    "category": r"categories",
    "language": r"lang|locale",
    "author": r"(author|creator|uploader)(id|name)?",
    "published_at": r"(publish(ed)?|pub|created?|upload(ed)?|release)(at|on|dt|date|time)?|date|timestamp",
    "expires_at": r"(expires?|expiry|expiration)(at|on|date|time)?",
    "duration": r"length|duration(ms|s|sec|secs|seconds)",
    "hidden": r"ishidden|(is)?deleted",
    "vector": r"embeddings?",
    f"{FLAG}like": r"(is)?liked?",
    f"{FLAG}dislike": r"(is)?(dislike|hate)d?",
    f"{FLAG}share": r"(is)?(shared?|forward(ed)?)",
    f"{FLAG}follow": r"(is)?follow(ed)?",
    f"{FLAG}comment": r"iscomment|commented",
    f"{FLAG}long_view": r"(is)?longview",
}


def fold(header: str) -> str:
    """Drop what people vary, so that `User ID`, `userId` and `user_id` are one name."""
    return re.sub(r"[\s_\-.\ufeff\u200b]+", "", unicodedata.normalize("NFKC", header)).casefold()


@cache
def _own_names(kind: ReadKind) -> dict[str, str]:
    return {fold(name): name for name in READ_SCHEMAS[kind] if name != ATTRIBUTES}


class Headers:
    """The names under which a table of one kind can hold its columns."""

    def __init__(self, kind: ReadKind, mapping: Mapping[str, str]) -> None:
        self._kind = kind
        self._schema = READ_SCHEMAS[kind]
        self._own = _own_names(kind)
        self._mapped: dict[str, str] = {}
        self._milliseconds: set[str] = set()
        for theirs, ours in mapping.items():
            if fold(ours) in (f"{fold(length)}ms" for length in LENGTHS):
                self._milliseconds.add(fold(theirs))
                ours = fold(ours).removesuffix("ms")
            target = next((name for name in _TARGETS if fold(name) == fold(ours)), None)
            if ours.lower().startswith(FLAG) and (event := ours[len(FLAG) :].strip()):
                self._mapped |= {fold(theirs): FLAG + event} if kind == "events" else {}
                continue
            if target is None:
                raise InputError(
                    f"--column {theirs}={ours}: no table has a column {ours!r}. "
                    f"Write --column THEIRS=OURS, where OURS is one of {', '.join(sorted(_TARGETS))}."
                )
            if target in self._schema or target == IGNORED:
                self._mapped[fold(theirs)] = target

    def is_in_milliseconds(self, header: str) -> bool:
        return fold(header) in self._milliseconds or bool(_IN_MILLISECONDS.search(header))

    def likeness(self, cells: Iterable[str | None]) -> tuple[bool, int]:
        """How well a row would serve as the header: whether it has the required columns, and how many of ours."""
        found = {self._target(cell) for cell in cells if cell} - {ATTRIBUTE, IGNORED}
        return all(found.intersection(group) for group in REQUIRED[self._kind]), len(found)

    def match(self, name: str, headers: Sequence[str]) -> dict[str, str]:
        """Say how each header is read, or refuse a source that lacks a required column."""
        if len(headers) > MAX_COLUMNS:
            raise InputError(f"{name} has {len(headers):,} columns; the limit is {MAX_COLUMNS:,}.")
        columns = {header: self._target(header) for header in headers}
        own = {ours for header, ours in columns.items() if fold(header) == fold(ours)}
        for header, ours in columns.items():
            # `id=item_id`, meant for the items file, must not take over an events file that has both.
            if ours in ID_COLUMNS and ours in own and fold(header) != fold(ours):
                columns[header] = self._own.get(fold(header), ATTRIBUTE)
        if ATTRIBUTES not in self._schema:
            columns = {header: IGNORED if ours == ATTRIBUTE else ours for header, ours in columns.items()}
        for group in REQUIRED[self._kind]:
            if not set(group) & set(columns.values()):
                found = ", ".join(repr(header[:40]) for header in headers[:20]) or "none"
                raise InputError(
                    f"{name} has no {' or '.join(group)} column, which {self._kind} need. Its columns are: {found}. "
                    f"Name yours with --column THEIRS={group[0]}, "
                    f"or in a file with no header by its place, as in column1={group[0]}."
                )
        return columns

    def lookalikes(self, columns: Mapping[str, str]) -> list[str]:
        """Notes on attributes that look like a column which the source otherwise lacks."""
        missing = [
            ours for ours in _LOOKALIKES if ours.partition(":")[0] in self._schema and ours not in columns.values()
        ]
        return [
            f"{header!r} is only kept as an attribute. If it is the {ours} column, add --column '{header}={ours}'."
            for header, read_as in columns.items()
            for ours in missing
            if read_as == ATTRIBUTE and re.fullmatch(_LOOKALIKES[ours], fold(header))
        ]

    def _target(self, header: str) -> str:
        folded = fold(header)
        return self._mapped.get(folded) or self._own.get(folded, IGNORED if folded in _ROW_NUMBERS else ATTRIBUTE)
