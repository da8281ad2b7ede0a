"""The review queue."""

from fastapi import APIRouter, Request, Response

from warmfeed.recall.eligibility import Filters
from warmfeed.server.dashboard.access import Admitted
from warmfeed.server.dashboard.drawing import page
from warmfeed.server.wire import Running
from warmfeed.store.reviews import QUALITY
from warmfeed.workspace import catalogue, reviewing

router = APIRouter(prefix="/dashboard", route_class=Admitted)
SHOWN = 100


@router.get("/review")
def review(request: Request, service: Running, language: str = "") -> Response:
    lister, code = service.follower.lister(), Filters.of(None, language, None, None, ()).language
    queue = reviewing.arranged(service.workspace.review(), lister, code, most_seen=True)
    questions = queue.head(SHOWN).to_dicts()
    return page(
        request,
        "review",
        questions=questions,
        waiting=queue.height,
        cards=catalogue.cards(lister, [question["item_id"] for question in questions]),
        language=code,
        languages=lister.catalog.languages.names,
        fault=QUALITY,
    )
