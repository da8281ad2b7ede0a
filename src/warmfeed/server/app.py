"""The ASGI application."""

import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from warmfeed.data.errors import InputError, NotFoundError, WarmfeedError
from warmfeed.server import admin_routes, dashboard, data_routes, editor_routes, gorse, list_routes, tag_routes
from warmfeed.server.dashboard import drawing
from warmfeed.server.dashboard.login import Tries
from warmfeed.server.guard import Guard, is_page
from warmfeed.server.keys import Keys
from warmfeed.server.service import Service, TooManyError
from warmfeed.server.wire import reply
from warmfeed.workspace.verbs import Workspace

log = logging.getLogger(__name__)

_STATUSES = ((TooManyError, 413), (InputError, 422), (NotFoundError, 404), (WarmfeedError, 503))


def create_app(workspace: Workspace) -> FastAPI:
    """The whole service, background work included, for any ASGI server that runs its lifespan."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.service = await run_in_threadpool(Service, workspace)
        try:
            yield
        finally:
            await run_in_threadpool(app.state.service.close)

    workspace.create()
    # The built-in documentation pages are off: they load scripts from other hosts.
    app = FastAPI(
        title="Warmfeed",
        version=version("warmfeed"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.router.redirect_slashes = False
    for routes in (list_routes, data_routes, tag_routes, editor_routes, admin_routes, gorse, dashboard):
        app.include_router(routes.router)
    app.state.keys, app.state.tries = Keys.load(workspace.path), Tries()
    app.add_middleware(Guard, keys=app.state.keys, settings=workspace.settings.server)
    for error in (WarmfeedError, RequestValidationError, ValidationError, ClientDisconnect, HTTPException):
        app.add_exception_handler(error, _refusal)
    description = app.openapi()
    description["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    description["security"] = [{"key": []}]
    return app


async def _refusal(request: Request, error: Exception) -> Response:
    status, cause = next((status for kind, status in _STATUSES if isinstance(error, kind)), 400), str(error)
    headers: Mapping[str, str] = {}
    if isinstance(error, RequestValidationError | ValidationError):
        faults = [f"{'.'.join(map(str, fault['loc'])) or 'body':.100}: {fault['msg']}" for fault in error.errors()[:5]]
        status, cause = 422, "; ".join(faults)
    elif isinstance(error, HTTPException):
        status, cause, headers = error.status_code, error.detail, error.headers or {}
    elif status == 503:
        log.warning("A request could not be served: %s", error)
        headers = {"Retry-After": "1"}
    response = (
        drawing.refusal(request, status, cause) if is_page(request.scope["path"]) else reply({"detail": cause}, status)
    )
    response.headers.update(headers)
    return response
