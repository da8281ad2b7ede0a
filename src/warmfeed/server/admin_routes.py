"""The routes for whoever runs the service."""

from asyncio import to_thread
from typing import Annotated

from fastapi import APIRouter, Query, Response
from prometheus_client import CONTENT_TYPE_LATEST

from warmfeed.data.errors import WarmfeedError
from warmfeed.server import metrics
from warmfeed.server.keys import BY_KEY
from warmfeed.server.wire import Running, reply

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
def prometheus() -> Response:
    return Response(metrics.exposition(), media_type=CONTENT_TYPE_LATEST)


@router.get("/v1/status")
def status(service: Running) -> Response:
    """What is stored, and what is served."""
    return reply(service.workspace.status())


@router.get("/v1/experiment")
def experiment(service: Running, name: str | None = None) -> Response:
    """Click rates by arm, of the current experiment or a named one."""
    service.flush()
    return reply(service.workspace.experiment(name).to_dicts())


@router.post("/v1/rollback")
def rollback(service: Running, to: Annotated[int | None, Query(ge=1)] = None) -> Response:
    """Pin the snapshot before the current one, or number `to`."""
    return reply(service.workspace.rollback(to, by=BY_KEY))


@router.delete("/v1/rollback")
def release(service: Running) -> Response:
    """Serve the newest snapshot again."""
    return reply(service.workspace.rollback(release=True, by=BY_KEY))
