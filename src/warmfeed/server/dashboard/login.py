"""Logging in and out, and the files that the login page needs."""

import secrets
import time
from asyncio import to_thread
from collections import deque
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, Request, Response

from warmfeed.data.choices import OWNER
from warmfeed.server.dashboard.access import COOKIE, Admitted, check_origin, own_path, sealed
from warmfeed.server.dashboard.drawing import HEADERS, TEMPLATES, go, page
from warmfeed.server.wire import Running
from warmfeed.store.accounts import Account

door = APIRouter()  # open to all
router = APIRouter(route_class=Admitted)

LASTS = timedelta(days=7)
TRIES, ALL_TRIES, SECONDS = 10, 100, 60.0  # the most that may fail in that time, for one name and for all
Text = Annotated[str, Form()]


class Tries:
    """The logins of one worker that failed or are under way. Each costs a quarter of a second of a core."""

    def __init__(self) -> None:
        self._recent: deque[tuple[float, str]] = deque()

    def begin(self, name: str) -> bool:
        while self._recent and self._recent[0][0] < time.monotonic() - SECONDS:
            self._recent.popleft()
        if len(self._recent) >= ALL_TRIES or sum(tried == name for _, tried in self._recent) >= TRIES:
            return False
        self._recent.append((time.monotonic(), name))
        return True

    def succeed(self, name: str) -> None:
        self._recent = deque(entry for entry in self._recent if entry[1] != name)


@door.get("/login")
async def form(request: Request) -> Response:
    return page(request, "login")


@door.post("/login", dependencies=[Depends(check_origin)])
async def log_in(request: Request, service: Running, name: Text = "", password: Text = "", back: Text = "") -> Response:
    state, accounts, name = request.app.state, service.store.accounts, name.strip().lower()
    if not state.tries.begin(name):
        return page(request, "login", 429, back=back, fault="There were too many tries. Wait a minute.")
    if name == OWNER:
        is_key = secrets.compare_digest(password.strip().encode(errors="replace"), state.keys.full)
        account = Account(OWNER, "admin") if is_key else None
    else:
        async with service.password_turn:
            account = await to_thread(accounts.verified, name, password)
    if account is None:
        return page(request, "login", 401, back=back, fault="The name or the password is wrong.")
    state.tries.succeed(name)
    cookie, response = secrets.token_urlsafe(32), go(own_path(back))
    await to_thread(accounts.log_in, sealed(request, "login", cookie), account, datetime.now(UTC) + LASTS)
    secure = request.headers.get("origin", "").startswith("https:")
    response.set_cookie(COOKIE, cookie, int(LASTS.total_seconds()), secure=secure, httponly=True, samesite="lax")
    return response


@router.post("/dashboard/logout")
def log_out(request: Request, service: Running) -> Response:
    service.store.accounts.log_out(sealed(request, "login", request.cookies.get(COOKIE, "")))
    response = go("/login")
    response.delete_cookie(COOKIE)
    return response


@door.get("/assets/{name}")
def asset(name: Literal["style.css", "keys.js"]) -> Response:
    headers = HEADERS | {"Cache-Control": "max-age=300"}
    if name == "style.css":
        return Response(TEMPLATES.get_template(name).render(), headers=headers, media_type="text/css")
    return Response(files(__package__).joinpath(name).read_bytes(), headers=headers, media_type="text/javascript")
