"""What the dashboard shows and does, for programs."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response

from warmfeed.feed.pipeline import Page
from warmfeed.recall.eligibility import Filters
from warmfeed.recall.sources import PAGE
from warmfeed.server.keys import BY_KEY
from warmfeed.server.wire import Running, only_known_parameters, reply
from warmfeed.workspace import catalogue
from warmfeed.workspace.arguments import LONGEST_LIST
from warmfeed.workspace.explaining import Explainer
from warmfeed.workspace.insights import supply_and_consumption
from warmfeed.workspace.lists import Asker

router = APIRouter(prefix="/v1", tags=["editors"], dependencies=[Depends(only_known_parameters)])
Length = Annotated[int, Query(ge=1, le=LONGEST_LIST)]


@router.get("/overview")
def overview(service: Running) -> Response:
    """The last day's traffic and click rate, the time to answer, and the state of the build."""
    return reply(service.overview())


@router.get("/why")
def why(
    service: Running, item_id: str, user_id: str = "", domain: str = "", n: Annotated[int, Query(ge=1, le=500)] = PAGE
) -> Response:
    """Why an item is in a user's feed, or what keeps it out."""
    lister = service.follower.lister()
    feed = Explainer(lister, Asker(user_id or None), Filters(domain or None), Page(n, settings=lister.settings.feed))
    return reply(feed.why(item_id))


@router.get("/inspect")
def inspect(service: Running, item_id: str) -> Response:
    """Whether an item may be served, its tags with their scores, and every signal."""
    return reply(catalogue.inspect(service.follower.lister(), item_id))


@router.post("/hide")
def hide(service: Running, item_id: str, undo: bool = False) -> dict[str, bool]:
    """Take an item out of every list, whatever is posted or imported later; or undo that."""
    catalogue.hide(service.store, service.follower.lister, item_id, not undo, BY_KEY)
    return {"hidden": not undo}


@router.get("/insights")
def insights(service: Running, domain: str = "", language: str = "", category: str = "", n: Length = 100) -> Response:
    """Each tag's supply against its consumption, with what to make more of first."""
    lister = service.follower.lister()
    filters = lister.in_a_domain(Filters.of(domain, language, category, None, ()))
    return reply(supply_and_consumption(lister, filters).head(n).to_dicts())


@router.get("/changes")
def changes(service: Running, item_id: str | None = None, n: Length = 100) -> Response:
    """Who changed what, the newest first."""
    return reply(service.workspace.changes(n=n, item_id=item_id).to_dicts())
