"""The routes that give lists."""

from asyncio import to_thread
from collections.abc import Sequence
from typing import Any, Self

from fastapi import APIRouter, Request, Response
from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from warmfeed.data.errors import InputError
from warmfeed.data.schemas import can_be_id
from warmfeed.recall.eligibility import Filters
from warmfeed.recall.sources import PAGE
from warmfeed.server.service import Answer, Service
from warmfeed.server.wire import Json, Running, reply, service_of, takes
from warmfeed.workspace import overviews
from warmfeed.workspace.arguments import MOST_AUDIENCE
from warmfeed.workspace.lists import Asker

router = APIRouter(prefix="/v1", tags=["lists"])

_REPEATED = ("exclude", "recent")


class Parameters(BaseModel):
    # A mistyped filter would otherwise give an unfiltered list.
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    @classmethod
    def of(cls, request: Request) -> Self:
        """FastAPI's own reading of a model would take longer than the rest of its work on a request."""
        given: dict[str, Any] = {}
        for name, value in request.query_params.multi_items():
            if name in _REPEATED:
                given.setdefault(name, []).append(value)
            elif name in given:
                raise InputError(f"{name:.100} is given more than once, and takes one value.")
            else:
                given[name] = value
        return cls.model_validate(cls.defaults(service_of(request)) | given)

    @classmethod
    def defaults(cls, service: Service) -> dict[str, Any]:
        """Those that depend on the settings."""
        return {}

    @classmethod
    def described(cls) -> dict[str, Any]:
        """For a route's `openapi_extra`."""
        schema = cls.model_json_schema()
        parameters = [
            {"name": name, "in": "query", "required": name in schema.get("required", ()), "schema": field}
            for name, field in schema["properties"].items()
        ]
        return {"parameters": parameters}


class ListQuery(Parameters):
    n: int = Field(PAGE, ge=1, description="Items on the page, up to `max_n` in the settings.")
    cursor: str = Field("", description="From the page before. Send the other parameters again with it.")
    domain: str = ""
    language: str = ""
    category: str = Field("", description="A parent takes in its children.")
    tag: str = ""
    exclude: list[str] = Field(default_factory=list, description="Items to leave out: repeated, or joined by commas.")

    @classmethod
    def defaults(cls, service: Service) -> dict[str, Any]:
        return {"n": min(PAGE, service.settings.max_n)}

    def filters(self, service: Service) -> Filters:
        return Filters.of(self.domain, self.language, self.category, self.tag, _ids(service, self.exclude))


class FeedQuery(ListQuery):
    user_id: str = Field("", description="Leave it out for an anonymous session.")
    recent: list[str] = Field(
        default_factory=list, description="Items just liked, the newest first: repeated, or joined by commas."
    )


class SimilarQuery(ListQuery):
    item_id: str


class SearchQuery(ListQuery):
    q: str = Field(min_length=1)
    user_id: str = Field("", description="Orders the matches by this user's taste.")
    explain: bool = Field(False, description="Adds the query's `understanding`, and the parts of each score.")


class Candidates(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, coerce_numbers_to_str=True)

    user_id: str | None = None
    item_ids: list[str] = Field(validation_alias=AliasChoices("item_ids", "candidates", "items"))
    recent: list[str] = []


class Entry(BaseModel):
    item_id: str
    score: float
    reason: str


class ItemList(BaseModel):
    request_id: str = Field(description="For events to cite.")
    items: Sequence[Entry]
    cursor: str | None = Field(description="Null at the end.")


class Feed(ItemList):
    fallback: bool = Field(description="Whether a fault left only trending items to serve.")
    experiment: str | None
    arm: str | None
    own_feed: bool = Field(description="Whether this user's arm is the caller's own feed. Then there are no items.")


class Ranked(Entry):
    click_probability: float


class Ranking(ItemList):
    items: Sequence[Ranked]
    omitted: list[str] = Field(description="Candidates that are unknown or may not be served.")


class AudienceQuery(Parameters):
    item_id: str
    n: int = Field(100, ge=1, le=MOST_AUDIENCE)


class StoriesQuery(Parameters):
    n: int = Field(PAGE, ge=1, le=500)
    domain: str = ""
    language: str = ""
    category: str = ""


class Member(BaseModel):
    user_id: str
    score: float


class Audience(BaseModel):
    users: list[Member]


@router.get("/feed", response_model=Feed, openapi_extra=FeedQuery.described())
async def feed(request: Request) -> Response:
    """A page of a user's feed."""
    service, query = service_of(request), FeedQuery.of(request)
    asker = Asker(_user(query.user_id), _ids(service, query.recent))
    answer = await service.feed(asker, query.filters(service), query.n, query.cursor)
    labels = {"experiment": answer.page.experiment, "arm": answer.page.arm, "own_feed": answer.own_feed}
    return _reply(answer, fallback=answer.listed.fallback, **labels)


@router.get("/similar", response_model=ItemList, openapi_extra=SimilarQuery.described())
async def similar(request: Request) -> Response:
    """Items like one item."""
    service, query = service_of(request), SimilarQuery.of(request)
    return _reply(await service.similar(query.item_id, query.filters(service), query.n, query.cursor))


@router.get("/search", response_model=ItemList, openapi_extra=SearchQuery.described())
async def search(request: Request) -> Response:
    """Items by words, meaning and tags."""
    service, query = service_of(request), SearchQuery.of(request)
    asker = Asker(_user(query.user_id))
    answer, found = await service.search(query.q, asker, query.filters(service), query.n, query.cursor)
    if not query.explain:
        return _reply(answer)
    items = [entry | parts for entry, parts in zip(_entries(answer), found.parts().to_dicts(), strict=True)]
    return _reply(answer, items=items, understanding=found.understanding.shown())


@router.get("/trending", response_model=ItemList, openapi_extra=ListQuery.described())
async def trending(request: Request) -> Response:
    """What is popular now."""
    service, query = service_of(request), ListQuery.of(request)
    return _reply(await service.trending(query.filters(service), query.n, query.cursor))


@router.post("/rank", response_model=Ranking, openapi_extra=takes(Candidates.model_json_schema()))
async def rank(service: Running, body: Json) -> Response:
    """The caller's own candidates, in the order that suits a user."""
    asked = Candidates.model_validate(body)
    asker = Asker(_user(asked.user_id or ""), tuple(asked.recent))
    answer, chances = await to_thread(service.rank, asker, asked.item_ids)
    ranked = set(answer.listed.item_ids)
    items = [entry | {"click_probability": chance} for entry, chance in zip(_entries(answer), chances, strict=True)]
    omitted = [item_id for item_id in dict.fromkeys(asked.item_ids) if item_id not in ranked]
    return _reply(answer, items=items, omitted=omitted)


@router.get("/audience", response_model=Audience, openapi_extra=AudienceQuery.described())
async def audience(request: Request) -> Response:
    """The users who are likeliest to want an item."""
    query = AudienceQuery.of(request)
    return reply({"users": (await service_of(request).audience(query.item_id, query.n)).drop("rank").to_dicts()})


@router.get("/stories", openapi_extra=StoriesQuery.described())
async def stories(request: Request) -> Response:
    """The hottest stories, each with its newest items."""
    service, query = service_of(request), StoriesQuery.of(request)
    filters = Filters.of(query.domain, query.language, query.category, None, ())
    found = await to_thread(lambda: overviews.hot_stories(service.follower.lister(), filters, query.n))
    return reply({"stories": found.to_dicts()})


@router.get("/clusters")
def clusters(service: Running) -> Response:
    """The clusters of texts and of pictures."""
    return reply({"clusters": overviews.clusters(service.follower.lister()).to_dicts()})


def _user(user_id: str) -> str | None:
    if not can_be_id(user_id):
        raise InputError("user_id is too long, or holds a NUL character.")
    return user_id or None


def _ids(service: Service, values: list[str]) -> tuple[str, ...]:
    """A value that is not itself an item's id is split at commas."""
    known = service.follower.view.model.pipeline.sources.catalog.numbers
    ids = tuple(part.strip() for value in values for part in ([value] if value in known else value.split(",")))
    service.check_count(len(ids), "ids")
    return ids


def _entries(answer: Answer) -> list[dict[str, Any]]:
    entries = zip(*answer.listed[:3], strict=True)
    return [{"item_id": item_id, "score": score, "reason": reason} for item_id, score, reason in entries]


def _reply(answer: Answer, **further: Any) -> Response:
    return reply({"request_id": answer.page.request_id, "items": _entries(answer), "cursor": answer.cursor} | further)
