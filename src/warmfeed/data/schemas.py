"""The canonical columns of each input table, and the limits on their values."""

from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Literal

import polars as pl

Kind = Literal["items", "events", "graph", "users"]
Exported = Literal[Kind, "user_vectors", "item_vectors", "signals", "comments"]
ReadKind = Literal[
    "items", "events", "graph", "users", "requests", "pairs", "vocabulary", "decisions", "examples", "labels"
]

TIME = pl.Datetime("us", "UTC")
ATTRIBUTES = "attributes"

SCHEMAS: dict[Kind, pl.Schema] = {
    "items": pl.Schema(
        {
            "item_id": pl.String(),
            "title": pl.String(),
            "description": pl.String(),
            "tags": pl.List(pl.String),
            "category": pl.String(),
            "domain": pl.String(),
            "language": pl.String(),
            "author": pl.String(),
            "source": pl.String(),
            "published_at": TIME,
            "expires_at": TIME,
            "duration": pl.Float64(),
            "cover": pl.String(),
            "video": pl.String(),
            "vector": pl.List(pl.Float32),
            "hidden": pl.Boolean(),
            ATTRIBUTES: pl.String(),
        }
    ),
    "events": pl.Schema(
        {
            "user_id": pl.String(),
            "item_id": pl.String(),
            "query": pl.String(),
            "timestamp": TIME,
            "event": pl.String(),
            "value": pl.Float64(),
            "rating": pl.Float64(),
            "clicked": pl.Boolean(),
            "watch_time": pl.Float64(),
            "event_id": pl.String(),
            "request_id": pl.String(),
            "text": pl.String(),
            ATTRIBUTES: pl.String(),
        }
    ),
    "graph": pl.Schema({"head": pl.String(), "relation": pl.String(), "tail": pl.String()}),
    "users": pl.Schema(
        {"user_id": pl.String(), "language": pl.String(), "interests": pl.List(pl.String), ATTRIBUTES: pl.String()}
    ),
}

READ_SCHEMAS: dict[ReadKind, pl.Schema] = {
    **{kind: SCHEMAS[kind] for kind in SCHEMAS},
    "requests": pl.Schema({"user_id": pl.String(), "domain": pl.String()}),
    "pairs": pl.Schema({"user_id": pl.String(), "item_id": pl.String()}),
    "vocabulary": pl.Schema({"tag": pl.String(), "relation": pl.String(), "target": pl.String()}),
    "decisions": pl.Schema({"item_id": pl.String(), "tag": pl.String(), "decision": pl.String()}),
    "examples": pl.Schema(
        dict.fromkeys(("title", "description", "language", "category", "author", "source", "parallel_id"), pl.String())
        | {"words": pl.List(pl.String)}
    ),
    "labels": pl.Schema(dict.fromkeys(("title", "description", "text", "language", "cover", "label"), pl.String())),
}

# A row needs a value in one column of each group.
REQUIRED: dict[ReadKind, tuple[tuple[str, ...], ...]] = {
    "items": (("item_id",),),
    "events": (("user_id",), ("item_id", "query")),
    "graph": (("head",), ("relation",), ("tail",)),
    "users": (("user_id",),),
    "requests": (("user_id",),),
    "pairs": (("user_id",), ("item_id",)),
    "vocabulary": (("tag",),),
    "decisions": (("item_id",), ("tag",)),
    "examples": (("title", "description", "category"),),
    "labels": (("title", "description", "text", "cover"),),
}

DEFAULTS: dict[ReadKind, dict[str, str | bool]] = {
    "items": {"domain": "video", "hidden": False},
    "events": {"event": "click"},
}

ID_COLUMNS = frozenset({"item_id", "user_id", "event_id", "request_id", "head", "relation", "tail"})

# Ids are indexed, and a PostgreSQL index entry holds about 2,700 bytes.
MAX_ID_BYTES = 2_000
MAX_TEXT_BYTES = 1_000_000
MAX_TAGS = 1_000
MAX_TAG_BYTES = 1_000
MAX_VECTOR_SIZE = 16_384
MAX_COLUMNS = 2_000
MAX_NESTING = 32

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


def can_be_id(text: str) -> bool:
    """Whether a database can index this text. What it cannot is no stored id, and is not worth looking for."""
    try:
        return "\x00" not in text and len(text.encode()) <= MAX_ID_BYTES
    except UnicodeError:
        return False


def to_micros(time: datetime) -> int:
    """Microseconds since 1970. A time with no zone is UTC."""
    return ((time if time.tzinfo else time.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND


def from_micros(micros: int) -> datetime:
    return _EPOCH + micros * _MICROSECOND


def nulls(dtype: pl.DataType, length: int) -> pl.Series:
    return _one_null(dtype).new_from_index(0, length)


@cache
def _one_null(dtype: pl.DataType) -> pl.Series:
    return pl.Series([None], dtype=dtype)
