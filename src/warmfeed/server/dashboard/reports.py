"""Insights, evaluation and experiments."""

from typing import Any

import polars as pl
from fastapi import APIRouter, Request, Response

from warmfeed.data.errors import InputError, NotFoundError
from warmfeed.evaluation.charts import evaluation_charts, experiment_charts
from warmfeed.recall.eligibility import Filters
from warmfeed.server.dashboard.access import Admin, Admitted
from warmfeed.server.dashboard.drawing import Sheet, download, go, link, page
from warmfeed.server.wire import Running
from warmfeed.workspace import catalogue, overviews
from warmfeed.workspace.insights import supply_and_consumption
from warmfeed.workspace.lists import Asker

router = APIRouter(prefix="/dashboard", route_class=Admitted)
TAGS, GROUPS, IN_A_GROUP = 20, 12, 6


@router.get("/insights")
def insights(
    request: Request, service: Running, domain: str = "", language: str = "", form: Sheet | None = None
) -> Response:
    lister = service.follower.lister()
    filters = lister.in_a_domain(Filters.of(domain, language, None, None, ()))
    rows, gap = supply_and_consumption(lister, filters), pl.col("consumption") - pl.col("supply")
    if form:
        return download(rows, "insights", form)
    return page(
        request,
        "insights",
        wanted=rows.filter(gap > 0).head(TAGS).to_dicts(),
        spare=rows.filter(gap < 0, rows["likes"].sum() > 0).tail(TAGS).reverse().to_dicts(),
        asked={"domain": filters.domain, "language": filters.language},
        domains=lister.catalog.domains.names,
        languages=lister.catalog.languages.names,
    )


@router.get("/stories")
def stories(request: Request, service: Running) -> Response:
    try:
        found = overviews.hot_stories(service.follower.lister(), Filters(), 2 * GROUPS)
    except InputError as error:
        return page(request, "stories", groups=[], note=str(error))
    return page(request, "stories", **_galleries(service, found))


@router.get("/clusters")
def clusters(request: Request, service: Running, kind: str = "topic", start: int = 0) -> Response:
    found = overviews.clusters(service.follower.lister()).filter(kind=kind)[max(start, 0) :]
    more = link("clusters", kind=kind, start=start + GROUPS) if found.height > GROUPS else None
    return page(request, "clusters", kind=kind, more=more, **_galleries(service, found.head(GROUPS)))


@router.get("/user")
def user(request: Request, service: Running, user_id: str = "") -> Response:
    if not (user_id := user_id.strip()):
        return page(request, "user", someone=service.store.newest_user())
    lister, found = service.follower.lister(), service.user(user_id)
    events = found.pop("events")[:30]
    return page(
        request,
        "user",
        user_id=user_id,
        declared=found,
        events=events,
        cards=catalogue.cards(lister, [event["item_id"] for event in events if event["item_id"]]),
        tags=lister.profile(Asker(user_id), TAGS).to_dicts(),
        languages=lister.profile(Asker(user_id), TAGS, languages=True).to_dicts(),
    )


@router.get("/evaluation")
def evaluation(request: Request, service: Running) -> Response:
    last = service.workspace.snapshots.noted("evaluation")
    sections = evaluation_charts(pl.DataFrame(last["rows"], infer_schema_length=None)) if last else {}
    report = service.follower.view.model.report
    return page(request, "evaluation", sections=sections, at=last and last["at"], report=report, run=service.evaluation)


@router.post("/evaluation")
def evaluate(service: Running, _: Admin) -> Response:
    service.evaluation.start()
    return go(link("evaluation"))


@router.get("/experiments")
def experiments(request: Request, service: Running, name: str = "") -> Response:
    current = service.workspace.settings.experiment
    name = name.strip() or (current.name if current else "")
    service.flush()
    try:
        return page(
            request, "experiments", name=name, sections=experiment_charts(service.workspace.experiment(name or None))
        )
    except (InputError, NotFoundError) as error:
        return page(request, "experiments", name=name, sections={}, note=str(error))


def _galleries(service: Running, groups: pl.DataFrame) -> dict[str, Any]:
    rows = groups.with_columns(pl.col("item_ids").list.head(IN_A_GROUP)).to_dicts()
    ids = [item_id for row in rows for item_id in row["item_ids"]]
    return {"groups": rows, "cards": catalogue.cards(service.follower.lister(), ids)}
