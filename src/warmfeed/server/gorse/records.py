"""Gorse's items, users and feedback, to and from our rows."""

import json
from abc import abstractmethod
from collections.abc import Iterable
from datetime import datetime
from functools import cache, lru_cache
from typing import Annotated, Any, Self

import polars as pl
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_pascal

from warmfeed.data.errors import InputError
from warmfeed.data.schemas import ATTRIBUTES
from warmfeed.data.values import as_text, parse_event_names
from warmfeed.recall.catalog import AND
from warmfeed.server.gorse import labels
from warmfeed.server.service import Service
from warmfeed.server.wire import takes

Row = dict[str, Any]

NO_TIME = "0001-01-01T00:00:00Z"  # Go's zero time
COMMENT, SPELLING, UPDATED = "gorse_comment", "gorse_type", "gorse_updated"  # attributes


def joined(categories: Iterable[str]) -> str | None:
    """Several categories as one `category`, of an item or of a filter."""
    names = list(dict.fromkeys(filter(None, map(str.strip, categories))))
    if any(AND in name for name in names):
        raise InputError(f"A category cannot hold {AND!r}, which separates categories.")
    return AND.join(names) or None


def categories_of(item: Row) -> list[str]:
    return list(filter(None, map(str.strip, (item["category"] or "").split(AND))))


@lru_cache(256)
def event_name(feedback_type: str) -> str:
    """Gorse's `read` means shown, where ours would mean liked."""
    name = parse_event_names(as_text(pl.Series([feedback_type]))).values[0]
    if not name:
        raise InputError("The feedback type is empty.")
    return "impression" if name == "read" else name


def _feedback_type(event: str) -> str:
    return "read" if event == "impression" else event


def time_text(time: datetime | None) -> str:
    if time is None:
        return NO_TIME
    return time.replace(tzinfo=None).isoformat(timespec="microseconds").rstrip("0").rstrip(".") + "Z"


def _attributes(row: Row) -> dict[str, str]:
    return json.loads(row[ATTRIBUTES] or "{}")


Time = Annotated[str, AfterValidator(lambda text: "" if text == NO_TIME else text)]


class Record(BaseModel):
    """Read as Go reads JSON: keys in any case, unknown keys ignored, and null as if left out."""

    model_config = ConfigDict(alias_generator=to_pascal, allow_inf_nan=False, coerce_numbers_to_str=True)

    labels: Any = None
    comment: str = ""

    @model_validator(mode="before")
    @classmethod
    def _in_any_case(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {_keys(cls).get(key.lower(), key): value for key, value in given.items() if value is not None}

    @classmethod
    def many(cls, service: Service, body: Any) -> list[Self]:
        if not isinstance(body, list):
            raise InputError("The body must be a JSON list, as in [{...}, {...}].")
        service.check_count(len(body), "rows")
        return [cls.model_validate(record) for record in body]

    @classmethod
    def body(cls, many: bool = False) -> dict[str, Any]:
        """For a route's `openapi_extra`."""
        return takes({"type": "array", "items": cls.model_json_schema()} if many else cls.model_json_schema())

    @abstractmethod
    def columns(self) -> dict[str, Row]:
        """The columns that each field sets."""

    def row(self, patch: bool = False) -> Row:
        """A patch leaves alone what it does not name."""
        stated = (row for field, row in self.columns().items() if not patch or field in self.model_fields_set)
        return {column: value for row in stated for column, value in row.items()}


@cache
def _keys(record: type[Record]) -> dict[str, str]:
    return {key.lower(): key for key in map(to_pascal, record.model_fields)}


class Item(Record):
    item_id: str = ""
    is_hidden: bool = False
    categories: list[str] = []
    timestamp: Time = ""

    def columns(self) -> dict[str, Row]:
        return {
            "item_id": {"item_id": self.item_id},
            "is_hidden": {"hidden": self.is_hidden},
            "categories": {"category": joined(self.categories)},
            "timestamp": {"published_at": self.timestamp or None},
            "labels": {"tags": labels.names(self.labels) or None, labels.LABELS: labels.packed(self.labels)},
            "comment": {"title": self.comment or None},
        }


def shown_item(row: Row) -> Row:
    return {
        "ItemId": row["item_id"],
        "IsHidden": row["hidden"],
        "Categories": categories_of(row),
        "Timestamp": time_text(row["published_at"]),
        "Labels": labels.read_back(_attributes(row), row["tags"]),
        "Comment": row["title"] or "",
    }


class User(Record):
    user_id: str = ""

    def columns(self) -> dict[str, Row]:
        return {
            "user_id": {"user_id": self.user_id},
            "labels": {"interests": labels.names(self.labels) or None, labels.LABELS: labels.packed(self.labels)},
            "comment": {COMMENT: self.comment or None},
        }


def shown_user(row: Row) -> Row:
    attributes = _attributes(row)
    return {
        "UserId": row["user_id"],
        "Labels": labels.read_back(attributes, row["interests"]),
        "Comment": attributes.get(COMMENT, ""),
    }


class Feedback(Record):
    feedback_type: str = Field(min_length=1)
    user_id: str = ""
    item_id: str = Field(min_length=1)
    value: float | None = None
    timestamp: Time = ""

    def columns(self) -> dict[str, Row]:
        event = event_name(self.feedback_type)
        spelling = None if self.feedback_type == _feedback_type(event) else self.feedback_type
        return {
            "feedback_type": {"event": event, SPELLING: spelling},
            "user_id": {"user_id": self.user_id},
            "item_id": {"item_id": self.item_id},
            "value": {"value": self.value},
            "timestamp": {"timestamp": self.timestamp or None},
            "labels": {labels.LABELS: labels.packed(self.labels)},
            "comment": {"text": self.comment or None},
        }


def shown_feedback(row: Row) -> Row:
    attributes, time = _attributes(row), time_text(row["timestamp"])
    shown = {
        "FeedbackType": attributes.get(SPELLING, _feedback_type(row["event"])),
        "UserId": row["user_id"],
        "ItemId": row["item_id"],
        "Value": row["value"] or 0,
        "Timestamp": time,
        "Updated": attributes.get(UPDATED, time),
        "Comment": row["text"] or "",
    }
    return shown | {"Labels": labels.unpacked(attributes)} if labels.LABELS in attributes else shown


def affected(rows: int) -> dict[str, int]:
    return {"RowAffected": rows}
