"""The overview, and what only an admin may do."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from warmfeed.data.choices import Role
from warmfeed.server.dashboard.access import Admin, Admitted
from warmfeed.server.dashboard.drawing import Sheet, download, go, link, page
from warmfeed.server.dashboard.login import Text
from warmfeed.server.wire import Running

router = APIRouter(route_class=Admitted)
CHANGES, MOST_EXPORTED = 100, 1_000_000


@router.get("/")
def overview(request: Request, service: Running) -> Response:
    return page(request, "overview", **service.overview())


@router.post("/dashboard/rollback")
def roll_back(service: Running, admin: Admin, to: Annotated[int | None, Form(ge=1)] = None) -> Response:
    service.workspace.rollback(to, release=to is None, by=admin.name)
    return go("/")


@router.post("/dashboard/forget")
def forget(service: Running, admin: Admin, user_id: str) -> Response:
    service.forget(user_id, admin.name)
    return go(link("changes"))


@router.get("/dashboard/changes")
def changes(
    request: Request,
    service: Running,
    before: Annotated[int | None, Query(ge=0, lt=2**63)] = None,
    form: Sheet | None = None,
) -> Response:
    if form:
        return download(service.workspace.changes(n=MOST_EXPORTED), "changes", form)
    rows = service.store.changes.newest(CHANGES, before).to_dicts()
    return page(request, "changes", changes=rows, older=rows[-1]["seq"] if len(rows) == CHANGES else None)


@router.get("/dashboard/accounts")
def accounts(request: Request, service: Running, _: Admin) -> Response:
    return page(request, "accounts", accounts=service.workspace.accounts().to_dicts())


@router.post("/dashboard/accounts")
def set_account(
    request: Request, service: Running, admin: Admin, name: Text, role: Annotated[Role, Form()] = "editor"
) -> Response:
    password = service.workspace.set_account(name, role, by=admin.name)
    return page(request, "accounts", accounts=service.workspace.accounts().to_dicts(), name=name, password=password)


@router.post("/dashboard/accounts/remove")
def remove_account(service: Running, admin: Admin, name: Text) -> Response:
    service.workspace.remove_account(name, by=admin.name)
    return go(link("accounts"))
