"""Gorse's probes."""

from fastapi import APIRouter, Response

from warmfeed.server.admin_routes import health
from warmfeed.server.wire import Running, reply

router = APIRouter(prefix="/health")


@router.get("/live", openapi_extra={"security": []})
async def live(service: Running) -> Response:
    return reply(_status((await health(service)).status_code == 200))


@router.get("/ready", openapi_extra={"security": []})
async def ready(service: Running) -> Response:
    """503 while the store cannot be reached."""
    code = (await health(service)).status_code
    return reply(_status(code == 200), code)


def _status(connected: bool) -> dict[str, bool]:
    """The one store stands for both of Gorse's."""
    return dict.fromkeys(("Ready", "DataStoreConnected", "CacheStoreConnected"), connected)
