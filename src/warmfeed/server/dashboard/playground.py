"""Any user's feed with its workings. Clicks there live in the page's address, and nothing is stored."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from warmfeed.data.errors import NotFoundError
from warmfeed.feed.pipeline import Page
from warmfeed.recall.eligibility import Filters
from warmfeed.server.dashboard.access import Admitted
from warmfeed.server.dashboard.drawing import page
from warmfeed.server.wire import Running
from warmfeed.workspace import catalogue
from warmfeed.workspace.explaining import Explainer
from warmfeed.workspace.lists import Asker

router = APIRouter(prefix="/dashboard", route_class=Admitted)
MOST_CLICKS, FOUND, HISTORY = 30, 5, 8


@router.get("/playground")
def playground(
    request: Request,
    service: Running,
    user_id: str = "",
    clicked: Annotated[tuple[str, ...], Query()] = (),
    domain: str = "",
    why: str = "",
) -> Response:
    lister, asker = service.follower.lister(), Asker(user_id.strip() or None, clicked[:MOST_CLICKS])
    feed = Explainer(lister, asker, Filters(domain or None), Page(settings=lister.settings.feed))
    results, answer, meant = feed.feed(), None, []
    if why := why.strip():
        try:
            answer = feed.why(why)
        except NotFoundError:
            meant = catalogue.browse(lister, why, Filters(), False, 0, FOUND)
    liked = [id_ for id_ in lister.catalog.ids[feed.batch.anchors.columns] if id_ not in clicked][:HISTORY]
    shown = [*(result["item_id"] for result in results), *asker.recent, *liked, *meant, *([why] if answer else [])]
    return page(
        request,
        "playground",
        asked={"user_id": asker.user_id, "domain": domain},
        clicked=list(asker.recent),
        domains=lister.catalog.domains.names,
        domain=feed.filters.domain,
        results=results,
        liked=liked,
        profile=lister.profile(asker, HISTORY).to_dicts(),
        why=why,
        answer=answer,
        meant=meant,
        cards=catalogue.cards(lister, shown),
        someone=service.store.newest_user(),
    )
