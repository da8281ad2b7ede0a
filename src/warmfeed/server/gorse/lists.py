"""Gorse's routes that give lists."""

import time
from asyncio import to_thread
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

import numpy as np
from fastapi import APIRouter, Header, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from warmfeed.data.errors import InputError, NotFoundError
from warmfeed.numerics.rows import Rows
from warmfeed.recall.eligibility import Filters
from warmfeed.server.feeds import Listed
from warmfeed.server.gorse.feedback import due, record
from warmfeed.server.gorse.queries import OffsetQuery, RecommendQuery, SharedListQuery
from warmfeed.server.gorse.records import Feedback, joined
from warmfeed.server.service import Service
from warmfeed.server.wire import Json, Running, reply
from warmfeed.workspace.lists import EVENTS_PER_USER, Asker

router = APIRouter()

Route = TypeVar("Route", bound=Callable[..., Any])
Shared = Annotated[SharedListQuery, Query()]

UNDATED = datetime.min.replace(tzinfo=UTC).timestamp()  # Go's zero time


def _listing(method: str, path: str, **described: Any) -> Callable[[Route], Route]:
    """A route, and its older form that ends in a category, which SDKs also call with an empty one."""

    def add(route: Route) -> Route:
        router.add_api_route(path, route, methods=[method], **described)
        router.add_api_route(path + "/{in_category:path}", route, methods=[method], include_in_schema=False)
        return route

    return add


@_listing("GET", "/recommend/{user_id}")
async def recommend(
    service: Running,
    request: Request,
    user_id: str,
    query: Annotated[RecommendQuery, Query()],
    x_api_version: Annotated[str, Header(description="2 for scores.")] = "",
) -> Response:
    """A user's feed, without the items on which they have any feedback."""
    user_id, now, delay = user_id.strip(), time.time(), query.delay()
    if not user_id:
        raise InputError("The user id is empty.")
    # A Gorse client cannot be told to show its own feed.
    experiment = service.workspace.settings.experiment
    assign = not (experiment and any(arm.own_feed for arm in experiment.arms.values()))
    filters = await _filters(service, request, query, user_id)
    listed = (await service.feed(Asker(user_id, until=now), filters, query.n, query.offset, assign)).listed
    if query.write_back_type:
        sent = (datetime.now(UTC) + delay).isoformat()
        shared = {"FeedbackType": query.write_back_type, "UserId": user_id, "Timestamp": sent}
        feedback = [Feedback.model_validate(shared | {"ItemId": item_id}) for item_id in listed.item_ids]
        await run_in_threadpool(record, service, feedback, accumulate=True)
    return _scored(listed) if x_api_version.strip() == "2" else reply(listed.item_ids)


@_listing("POST", "/session/recommend", openapi_extra=Feedback.body(many=True))
async def session(service: Running, request: Request, query: Annotated[OffsetQuery, Query()], body: Json) -> Response:
    """A feed from the posted feedback alone, which is not stored."""
    asker, filters = await to_thread(_visitor, service, body), await _filters(service, request, query)
    return _scored((await service.feed(asker, filters, query.n, query.offset)).listed)


@_listing("GET", "/item/{item_id}/neighbors")
async def neighbors(service: Running, request: Request, item_id: str, query: Shared) -> Response:
    """An unknown item has none."""
    filters = await _filters(service, request, query, query.user_id)
    try:
        return _scored((await service.similar(item_id, filters, query.n, query.offset)).listed)
    except NotFoundError:
        return reply([])


@router.get("/item-to-item/{name}/{item_id}")
async def item_to_item(service: Running, request: Request, name: str, item_id: str, query: Shared) -> Response:
    """The one name is `neighbors`."""
    if name != "neighbors":
        raise NotFoundError(f"There is no item-to-item recommender {name!r:.60}. There is: neighbors.")
    return await neighbors(service, request, item_id, query)


@_listing("GET", "/popular")
async def popular(service: Running, request: Request, query: Shared) -> Response:
    filters = await _filters(service, request, query, query.user_id)
    return _scored((await service.trending(filters, query.n, query.offset)).listed)


@_listing("GET", "/latest")
async def latest(service: Running, request: Request, query: Shared) -> Response:
    """The score is the item's time, in epoch seconds."""
    filters = await _filters(service, request, query, query.user_id)

    def listed(earlier: tuple[str, ...], n: int) -> Listed:
        lister = service.follower.lister()
        gate = lister.gate([], lister.in_a_domain(filters), Rows.empty(1))
        items = np.flatnonzero(gate.allowed)
        times = np.nan_to_num(lister.catalog.published[items], nan=UNDATED)
        newest = np.argsort(-times, kind="stable")[len(earlier) : len(earlier) + n]
        ids = lister.catalog.ids[items[newest]].tolist()
        return Listed(ids, np.floor(times[newest]).tolist(), ["new"] * len(ids))

    answer = await service.paged("latest", None, query.n, query.offset, lambda *asked: to_thread(listed, *asked), {})
    return _scored(answer.listed)


@router.get("/non-personalized/{name}")
async def non_personalized(service: Running, request: Request, name: str, query: Shared) -> Response:
    """The names are `popular`, `trending` and `latest`."""
    routes = {"popular": popular, "trending": popular, "latest": latest}
    if name not in routes:
        raise NotFoundError(f"There is no non-personalized recommender {name!r:.60}. There are: {', '.join(routes)}.")
    return await routes[name](service, request, query)


@router.get("/user/{user_id}/neighbors{rest:path}", include_in_schema=False)
@router.get("/user-to-user/{rest:path}", include_in_schema=False)
@router.get("/collaborative-filtering/{rest:path}", include_in_schema=False)
async def without_equivalent() -> None:
    raise NotFoundError("Warmfeed keeps neither similar users nor a list for each user. Ask /api/recommend for a feed.")


async def _filters(service: Service, request: Request, query: OffsetQuery, user_id: str = "") -> Filters:
    """A category in the path overrules those in the query. Items on which the user has feedback are left out."""
    in_path = request.path_params.get("in_category", "").strip("/")
    filters = Filters(category=joined([in_path] if in_path else query.category))
    if not user_id:
        return filters
    events = await to_thread(service.store.events_of, [user_id], EVENTS_PER_USER)
    return replace(filters, exclude=tuple(due(events, time.time())["item_id"]))


def _visitor(service: Service, body: Any) -> Asker:
    feedback, weights = Feedback.many(service, body), service.workspace.settings.events.weights
    events = service.read("events", [one.row() | {"user_id": "visitor"} for one in feedback]).rows
    newest_first = events.sort("timestamp", maintain_order=True).reverse().select("item_id", "event").rows()
    liked = tuple(item_id for item_id, event in newest_first if weights.get(event, 0) > 0)
    return Asker(None, liked, tuple(events["item_id"]))


def _scored(listed: Listed) -> Response:
    return reply([{"Id": id_, "Score": score} for id_, score in zip(listed.item_ids, listed.scores, strict=True)])
