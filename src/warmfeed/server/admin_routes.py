"""The routes for whoever runs the service."""

from asyncio import to_thread
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from prometheus_client import CONTENT_TYPE_LATEST

from warmfeed.data.errors import InputError, WarmfeedError
from warmfeed.server import metrics
from warmfeed.server.keys import BY_KEY
from warmfeed.server.wire import Json, Running, only_known_parameters, reply, takes
from warmfeed.workspace import reports

router = APIRouter(tags=["operation"])


@router.get("/health/live", openapi_extra={"security": []})
async def live() -> dict[str, str]:
    """Whether the process answers."""
    return {"status": "ok"}


@router.get("/health", openapi_extra={"security": []})
async def health(service: Running) -> Response:
    """Whether it can serve: 503 while the store cannot be reached."""
    try:
        await to_thread(service.store.marks)
    except WarmfeedError:
        return reply({"status": "the store cannot be reached", "ready": False}, 503)
    return reply({"status": "ok", "ready": True, "snapshot": service.follower.view.snapshot})


@router.get("/metrics")
def prometheus(service: Running) -> Response:
    try:
        found = reports.health(service.workspace)
    except WarmfeedError:  # the other metrics are most wanted when the store is down
        found = {}
    return Response(metrics.exposition(found), media_type=CONTENT_TYPE_LATEST)


@router.get("/v1/status")
def status(service: Running) -> Response:
    """What is stored, and what is served."""
    return reply(service.workspace.status())


@router.get("/v1/experiment")
def experiment(service: Running, name: str | None = None) -> Response:
    """Click rates by arm, of the current experiment or a named one."""
    service.flush()
    return reply(service.workspace.experiment(name).to_dicts())


@router.post("/v1/rollback", dependencies=[Depends(only_known_parameters)])
def rollback(service: Running, to: Annotated[int | None, Query(ge=1)] = None) -> Response:
    """Pin the build before the served one's, or number `to`."""
    return reply(service.workspace.rollback(to, by=BY_KEY))


@router.delete("/v1/rollback")
def release(service: Running) -> Response:
    """Serve the newest snapshot again."""
    return reply(service.workspace.rollback(release=True, by=BY_KEY))


@router.post("/v1/forget", openapi_extra=takes({"type": "array", "items": {"type": "string"}}))
def forget(service: Running, body: Json) -> Response:
    """Erase a list of users for good, known or not, and say which snapshots were trained on them."""
    if not isinstance(body, list):
        raise InputError('The body must be a JSON list of ids, as in ["u1", "u2"].')
    users = service.read("requests", [{"user_id": user_id} for user_id in body]).rows["user_id"].to_frame()
    return reply(service.forget(users=users))


@router.get("/v1/imports")
def imports(service: Running) -> Response:
    return reply(service.workspace.imports().to_dicts())


@router.get("/v1/exclusions")
def exclusions(service: Running) -> Response:
    return reply(service.workspace.exclude().to_dicts())


@router.post("/v1/exclusions", dependencies=[Depends(only_known_parameters)])
def exclude(
    service: Running,
    number: Annotated[int | None, Query(alias="import")] = None,
    start: str | None = None,
    end: str | None = None,
    undo: int | None = None,
) -> Response:
    """Leave an import, or the events from `start` up to `end`, out of training; or `undo` an exclusion."""
    return reply(service.workspace.exclude(number, start=start, end=end, undo=undo, by=BY_KEY).to_dicts())
