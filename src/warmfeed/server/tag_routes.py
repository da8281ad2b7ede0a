"""The routes for content tags and their review."""

from itertools import pairwise
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query, Response
from pydantic import BaseModel

from warmfeed.data.errors import InputError
from warmfeed.server.data_routes import row_schema, rows_schema
from warmfeed.server.service import TooManyError
from warmfeed.server.wire import Json, Running, reply, takes
from warmfeed.tagging.pipeline import Asked, Strategy
from warmfeed.workspace import reviewing
from warmfeed.workspace.arguments import LONGEST_LIST
from warmfeed.workspace.lists import Asker
from warmfeed.workspace.tagger import MOST_TAGS, named, tag_rows

router = APIRouter(prefix="/v1", tags=["tags"])

MOST_ITEMS = 1_000  # in one request, which is a few seconds of a core


class Tag(BaseModel):
    tag: str
    score: float
    source: str
    accepted: bool
    tag_id: str


class TaggedItem(BaseModel):
    item_id: str | None
    tags: list[Tag]


class Tagged(BaseModel):
    items: list[TaggedItem]


@router.post("/tag", response_model=Tagged, openapi_extra=takes({"type": "array", "items": row_schema("items")}))
def tag(
    service: Running,
    body: Json,
    n: Annotated[int | None, Query(ge=1, le=MOST_TAGS)] = None,
    strategy: Strategy = "merged",
    source: str | None = None,
    quick: bool = False,
) -> Response:
    """Tags for a list of items, which are not stored. An `item_id` is optional, and alone it names a stored item."""
    if not isinstance(body, list):
        raise InputError('The body must be a JSON list of items, as in [{"title": "..."}].')
    if len(body) > MOST_ITEMS:
        raise TooManyError(f"{len(body):,} items are more than the limit of {MOST_ITEMS:,} in one request for tags.")
    given = named(body)
    rows = service.read("items", given).rows
    found = tag_rows(service.follower.view.tagging, rows, service.store, Asked(n, strategy, source, quick))
    tags = found.select(*Tag.model_fields).to_dicts()
    bounds = pairwise(found["row"].to_numpy().searchsorted(np.arange(rows.height + 1)))
    made_up = {row["item_id"] for row, posted in zip(given, body, strict=True) if row is not posted}
    ids = (None if item_id in made_up else item_id for item_id in rows["item_id"])
    return reply({"items": [{"item_id": id_, "tags": tags[a:b]} for id_, (a, b) in zip(ids, bounds, strict=True)]})


@router.get("/tag/rules")
def rules(service: Running) -> Response:
    """The associations between tags that were mined."""
    return reply(service.follower.view.tagging.rules().to_dicts())


@router.get("/review")
def review(service: Running, decided: bool = False) -> Response:
    """The tags that wait for a decision, the most useful first; or the decisions so far."""
    return reply(service.workspace.review(decided=decided).to_dicts())


@router.post("/review", openapi_extra=rows_schema("decisions"))
def decide(service: Running, body: Json) -> dict[str, int]:
    """Accept or reject tags of stored items, queued or not."""
    return reviewing.decide(service.store, service.workspace.vocabulary, service.read("decisions", body))


@router.get("/profile")
def profile(service: Running, user_id: str, n: Annotated[int, Query(ge=1, le=LONGEST_LIST)] = 20) -> Response:
    """A user's interests: the tags of what they liked, given or predicted."""
    return reply(service.follower.lister().profile(Asker(user_id), n).to_dicts())
