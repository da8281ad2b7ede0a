"""What every request passes before any route sees it: the key and the size limit. It is also logged and timed here."""

import logging
import secrets
import time

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from warmfeed.data.settings import ServerSettings
from warmfeed.server import metrics
from warmfeed.server.gorse import access as gorse
from warmfeed.server.keys import Keys

log = logging.getLogger(__name__)

OPEN = frozenset({"/health", "/health/live", *gorse.OPEN})
# All that the read-only key may call, besides Gorse's lists. Any other route needs the full key.
READABLE = frozenset(
    {*(("GET", f"/v1/{name}") for name in ("feed", "similar", "trending", "stories", "search")), ("POST", "/v1/rank")}
)
UPLOADS = ("/v1/media", "/dashboard/try")
LOGIN_MB = 0.01
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"})


def is_page(path: str) -> bool:
    """Whether it is the dashboard's, which has a login of its own."""
    return path in ("/", "/login") or path.startswith(("/dashboard/", "/assets/"))


class Guard:
    def __init__(self, app: ASGIApp, keys: Keys, settings: ServerSettings) -> None:
        self.app, self.keys, self.settings = app, keys, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        started, status, received = time.perf_counter(), 500, 0
        megabytes = self.settings.max_upload_mb if scope["path"] in UPLOADS else self.settings.max_body_mb
        megabytes = LOGIN_MB if scope["path"] == "/login" else megabytes

        def check_size(size: int) -> None:
            if size > megabytes * 2**20:
                raise HTTPException(413, f"The body is larger than the limit of {megabytes:g} MB.")

        async def limited() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            check_size(received)
            return message

        async def watched(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            headers = Headers(scope=scope)
            scope.setdefault("state", {})["keyed"] = self._has_full_key(scope, headers)
            check_size(int(headers.get("content-length") or 0))
            await self.app(scope, limited, watched)
        except HTTPException as refusal:
            await JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)(
                scope, receive, watched
            )
        finally:
            # The route's pattern is recorded, never the path or the query, which hold ids.
            route, seconds = getattr(scope.get("route"), "path", "none"), time.perf_counter() - started
            method = scope["method"] if scope["method"] in _METHODS else "other"
            metrics.REQUESTS.labels(method, route, status).observe(seconds)
            fields = {"method": method, "route": route, "status": status, "ms": round(1000 * seconds, 2)}
            log.info("request", extra={"fields": fields})

    def _has_full_key(self, scope: Scope, headers: Headers) -> bool:
        """Raises where the route needs more than the request has."""
        scheme, _, token = headers.get("authorization", "").partition(" ")
        # A gateway in front may have put a token of its own in one of the two.
        offered = (token if scheme.lower() == "bearer" else "", headers.get("x-api-key", ""))
        keys = [key.strip().encode("latin-1") for key in offered]
        if any(secrets.compare_digest(key, self.keys.full) for key in keys):
            return True
        if scope["path"] in OPEN:
            return False
        if any(secrets.compare_digest(key, self.keys.read) for key in keys):
            if (scope["method"], scope["path"]) not in READABLE and not gorse.only_lists(scope):
                raise HTTPException(403, "The read-only key can only ask for lists.")
        elif not is_page(scope["path"]):
            raise HTTPException(401, "Send the API key as `Authorization: Bearer KEY`.", {"WWW-Authenticate": "Bearer"})
        return False
