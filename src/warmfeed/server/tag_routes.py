"""The routes for content tags and their review."""

from itertools import pairwise
from typing import Annotated, Any

import numpy as np
import polars as pl
from fastapi import APIRouter, Query, Response
from pydantic import BaseModel

from warmfeed.data.choices import Strategy
from warmfeed.data.errors import InputError
from warmfeed.recall.eligibility import Filters
from warmfeed.server.data_routes import row_schema, rows_schema
from warmfeed.server.keys import BY_KEY
from warmfeed.server.service import Service, TooManyError
from warmfeed.server.wire import Json, Running, reply, takes
from warmfeed.store.media import KINDS
from warmfeed.tagging.pipeline import Asked, Tagging
from warmfeed.workspace import reviewing
from warmfeed.workspace.analysis import Analysis
from warmfeed.workspace.arguments import LONGEST_LIST
from warmfeed.workspace.lists import Asker
from warmfeed.workspace.tagger import MOST_TAGS, completed, faults, named, tag_rows

router = APIRouter(prefix="/v1", tags=["tags"])

MOST_ITEMS = 1_000  # in one request, which is a few seconds of a core
MOST_WITH_MEDIA = 100
_ITEMS = takes({"type": "array", "items": row_schema("items")})


class Tag(BaseModel):
    tag: str
    score: float
    source: str
    accepted: bool
    tag_id: str


class TaggedItem(BaseModel):
    item_id: str | None
    tags: list[Tag]
    media_fault: str | None = None


class Tagged(BaseModel):
    items: list[TaggedItem]


@router.post("/tag", response_model=Tagged, openapi_extra=_ITEMS)
def tag(
    service: Running,
    body: Json,
    n: Annotated[int | None, Query(ge=1, le=MOST_TAGS)] = None,
    strategy: Strategy = "merged",
    source: str | None = None,
    quick: bool = False,
) -> Response:
    """Tags for a list of items, which are not stored. An `item_id` is optional, and alone it names a stored item."""
    tagging, rows, ids = _asked_about(service, body, quick)
    found = tag_rows(tagging, rows, service.store, Asked(n, strategy, source, quick))
    tags, failed = found.select(*Tag.model_fields).to_dicts(), faults(rows)
    bounds = pairwise(found["row"].to_numpy().searchsorted(np.arange(rows.height + 1)))
    extras = ({"media_fault": failed[item_id]} if item_id in failed else {} for item_id in rows["item_id"])
    answers = zip(ids, bounds, extras, strict=True)
    return reply({"items": [{"item_id": id_, "tags": tags[a:b], **extra} for id_, (a, b), extra in answers]})


@router.post("/analyze", openapi_extra=_ITEMS)
def analyze(
    service: Running,
    body: Json,
    category: Annotated[list[str] | None, Query()] = None,
    quick: bool = False,
    conllu: bool = False,
) -> Response:
    """Each item's language, tokens, entities, category, and what was read from its media. Give items as for tags."""
    tagging, rows, ids = _asked_about(service, body, quick)
    encoder = None if quick else service.reading_all(tagging.encoder)
    found = Analysis(tagging, encoder, service.store, category or (), conllu).of(rows)
    return reply({"items": found.with_columns(item_id=pl.Series(ids, dtype=pl.String)).to_dicts()})


def _asked_about(service: Service, body: Any, quick: bool = False) -> tuple[Tagging, pl.DataFrame, list[str | None]]:
    """The items with their media read, and the ids that they were posted with."""
    if not isinstance(body, list):
        raise InputError('The body must be a JSON list of items, as in [{"title": "..."}].')
    if len(body) > MOST_ITEMS:
        raise TooManyError(f"{len(body):,} items are more than the limit of {MOST_ITEMS:,} in one request for tags.")
    given, tagging = named(body), service.follower.view.tagging
    rows = service.read("items", given).rows
    if (
        tagging.sight
        and not quick
        and (count := rows.filter(pl.any_horizontal(pl.col(KINDS).is_not_null())).height) > MOST_WITH_MEDIA
    ):
        raise TooManyError(f"{count:,} items with media are more than the limit of {MOST_WITH_MEDIA} in one request.")
    made_up = {row["item_id"] for row, posted in zip(given, body, strict=True) if row is not posted}
    ids = [None if item_id in made_up else item_id for item_id in rows["item_id"]]
    return tagging, completed(tagging, rows, service.store, quick), ids


@router.get("/tag/rules")
def rules(service: Running) -> Response:
    """The associations between tags that were mined."""
    return reply(service.follower.view.tagging.rules().to_dicts())


@router.get("/review")
def review(service: Running, decided: bool = False, language: str = "", most_seen: bool = False) -> Response:
    """The tags that wait for a decision, the most useful first; or the decisions so far."""
    rows, code = service.workspace.review(decided=decided), Filters.of(None, language, None, None, ()).language
    return reply(
        (reviewing.arranged(rows, service.follower.lister(), code, most_seen) if code or most_seen else rows).to_dicts()
    )


@router.post("/review", openapi_extra=rows_schema("decisions"))
def decide(service: Running, body: Json) -> dict[str, int]:
    """Accept or reject tags of stored items, queued or not."""
    return reviewing.decide(service.store, service.workspace.vocabulary, service.read("decisions", body), BY_KEY)


@router.get("/profile")
def profile(
    service: Running, user_id: str, n: Annotated[int, Query(ge=1, le=LONGEST_LIST)] = 20, languages: bool = False
) -> Response:
    """A user's interests: the tags of what they liked, given or predicted; or their `languages`."""
    return reply(service.follower.lister().profile(Asker(user_id), n, languages).to_dicts())
