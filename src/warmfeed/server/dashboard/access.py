"""Who is asking, and whether a form really came from one of our pages."""

import hmac
from asyncio import to_thread
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, NamedTuple

from fastapi import Depends, Request, Response
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from warmfeed.server.keys import BY_KEY
from warmfeed.server.wire import service_of

COOKIE = "warmfeed_login"


class Visitor(NamedTuple):
    name: str
    role: str
    form_token: str = ""


def sealed(request: Request, purpose: str, cookie: str) -> str:
    """Under the API key, so that a new key ends every login, and the store holds nothing to log in with."""
    return hmac.new(request.app.state.keys.full, f"{purpose} {cookie}".encode(), "sha256").hexdigest()


class Admitted(APIRoute):
    """A dependency would not do: FastAPI reads a form, uploads and all, before it runs those."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        answer = super().get_route_handler()

        async def admitted(request: Request) -> Response:
            await _admit(request)
            return await answer(request)

        return admitted


async def _admit(request: Request) -> None:
    if request.state.keyed:  # no other site can make a browser send that header
        request.state.visitor = Visitor(BY_KEY, "admin")
        return
    cookie, accounts = request.cookies.get(COOKIE), service_of(request).store.accounts
    if not (cookie and (account := await to_thread(accounts.logged_in, sealed(request, "login", cookie)))):
        raise HTTPException(401, "Log in to go on.")
    request.state.visitor = Visitor(*account, token := sealed(request, "form", cookie))
    if request.method != "GET":
        check_origin(request)
        if not hmac.compare_digest(str((await request.form()).get("token")).encode(errors="replace"), token.encode()):
            raise HTTPException(
                403, "The form is from an earlier login or another site. Reload the page, and try again."
            )


def check_origin(request: Request) -> None:
    """Browsers say where a request comes from: over TLS and on localhost directly, and otherwise by its origin."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    hosts = request.headers.get("host"), request.headers.get("x-forwarded-host")
    if site not in ("same-origin", "none") if site else origin and origin.partition("://")[2] not in hosts:
        raise HTTPException(403, "The form was sent from another site, and nothing was done.")


def own_path(target: str) -> str:
    """Where to go next, if that is a page of ours."""
    return target if target.isprintable() and target.startswith("/dashboard/") else "/"


async def _visitor(request: Request) -> Visitor:
    return request.state.visitor


async def _admin(request: Request) -> Visitor:
    if request.state.visitor.role != "admin":
        raise HTTPException(403, "Only an admin may do that.")
    return request.state.visitor


Editor = Annotated[Visitor, Depends(_visitor)]
Admin = Annotated[Visitor, Depends(_admin)]
