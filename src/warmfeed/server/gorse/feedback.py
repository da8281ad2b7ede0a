"""Gorse's routes for feedback: one record for each type, user and item, which counts from its timestamp on."""

import json
import operator
import re
import time
from dataclasses import replace
from typing import Annotated

import polars as pl
from fastapi import APIRouter, Query, Response

from warmfeed.data import attributes
from warmfeed.data.feedback import seconds
from warmfeed.data.schemas import ATTRIBUTES
from warmfeed.server.gorse.items import main_domain
from warmfeed.server.gorse.queries import CursorQuery
from warmfeed.server.gorse.records import UPDATED, Feedback, Row, affected, event_name, shown_feedback, time_text
from warmfeed.server.service import Service, TooManyError
from warmfeed.server.wire import Json, Running, reply

router = APIRouter()

CLOCK_ERROR = 5.0  # seconds by which a sender's clock may be ahead, and its feedback still be listed at once
_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "==": operator.eq, "<": operator.lt, ">": operator.gt}
_CONDITION = re.compile(rf"([^<>=]+)({'|'.join(_COMPARISONS)})(-?[0-9]+(?:\.[0-9]+)?)")


def record(service: Service, feedback: list[Feedback], accumulate: bool) -> dict[str, int]:
    """Store feedback, and the users and items in it that have never been stored."""
    table = service.read("events", [one.row() for one in feedback])
    rows = table.rows
    # The timestamp stays the earliest, so the latest is kept beside it.
    stamped = [
        attributes.merge(further, json.dumps({UPDATED: time_text(sent)}), ())
        for further, sent in zip(rows[ATTRIBUTES], rows["timestamp"], strict=True)
    ]
    named = [service.read("users", rows.select("user_id").unique().to_dicts())]
    # Where the events define the items, one stored item would end that at the next build, and unlist the others.
    if service.follower.view.model.has_items:
        domain, item_ids = main_domain(service), rows["item_id"].unique(maintain_order=True)
        named.append(service.read("items", [{"item_id": item_id} | domain for item_id in item_ids]))
    table = replace(table, rows=rows.with_columns(pl.Series(ATTRIBUTES, stamped, pl.String)))
    return affected(service.add_feedback(table, accumulate, named).read)


def due(events: pl.DataFrame, now: float) -> pl.DataFrame:
    """The events on items that are not dated later."""
    return events.filter(events["item_id"].is_not_null() & pl.Series(~(seconds(events["timestamp"]) > now)))


@router.post("/feedback", openapi_extra=Feedback.body(many=True))
def add_feedback(service: Running, body: Json) -> dict[str, int]:
    """Record feedback. Its value is added to that of the same type, user and item."""
    return record(service, Feedback.many(service, body), accumulate=True)


@router.put("/feedback", openapi_extra=Feedback.body(many=True))
def replace_feedback(service: Running, body: Json) -> dict[str, int]:
    """Record feedback, in the place of that of the same type, user and item."""
    return record(service, Feedback.many(service, body), accumulate=False)


@router.get("/feedback")
def list_feedback(service: Running, query: Annotated[CursorQuery, Query()]) -> Response:
    """In order of the last change."""
    return list_typed_feedback(service, "", query)


@router.get("/feedback/{feedback_type}")
def list_typed_feedback(service: Running, feedback_type: str, query: Annotated[CursorQuery, Query()]) -> Response:
    event = _event(feedback_type)
    rows, cursor = query.page(service, lambda n, after: service.store.listing.events(n, int(after or 0), event=event))
    return reply({"Cursor": cursor, "Feedback": _shown(due(rows, time.time() + CLOCK_ERROR))})


@router.get("/user/{user_id}/feedback")
@router.get("/user/{user_id}/feedback/{feedback_type:path}")
def feedback_of_user(service: Running, user_id: str, feedback_type: str = "") -> Response:
    """The type may have a condition on the value, as in `read>=3`."""
    condition = _CONDITION.fullmatch(feedback_type)
    rows = _all(service, user_id, None, condition[1] if condition else feedback_type)
    if condition:
        rows = rows.filter(_COMPARISONS[condition[2]](pl.col("value").fill_null(0), float(condition[3])))
    return reply(_shown(due(rows, time.time() + CLOCK_ERROR)))


@router.get("/item/{item_id}/feedback")
@router.get("/item/{item_id}/feedback/{feedback_type:path}")
def feedback_on_item(service: Running, item_id: str, feedback_type: str = "") -> Response:
    return reply(_shown(due(_all(service, None, item_id, feedback_type), time.time() + CLOCK_ERROR)))


@router.get("/feedback/{user_id}/{item_id}")
def feedback_between(service: Running, user_id: str, item_id: str) -> Response:
    """Whatever its date."""
    return reply(_shown(_all(service, user_id, item_id, "")))


@router.get("/feedback/{feedback_type}/{user_id}/{item_id}")
def get_feedback(service: Running, feedback_type: str, user_id: str, item_id: str) -> Response:
    """An empty object if there is none."""
    return reply(next(iter(_shown(_all(service, user_id, item_id, feedback_type).tail(1))), {}))


@router.delete("/feedback/{user_id}/{item_id}")
@router.delete("/feedback/{feedback_type}/{user_id}/{item_id}")
def delete_feedback(service: Running, user_id: str, item_id: str, feedback_type: str = "") -> dict[str, int]:
    return affected(service.store.delete_events(user_id, item_id, _event(feedback_type)))


def _event(feedback_type: str) -> str | None:
    return event_name(feedback_type) if feedback_type else None


def _all(service: Service, user_id: str | None, item_id: str | None, feedback_type: str) -> pl.DataFrame:
    limit = service.settings.max_batch
    rows = service.store.listing.events(limit + 1, user_id=user_id, item_id=item_id, event=_event(feedback_type))
    if rows.height > limit:
        raise TooManyError(f"There is more feedback than the limit of {limit:,} rows. Page through /api/feedback.")
    return rows


def _shown(events: pl.DataFrame) -> list[Row]:
    return [shown_feedback(row) for row in events.to_dicts()]
