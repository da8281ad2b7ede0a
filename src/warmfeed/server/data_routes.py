"""The routes that store, show, change and delete items, events and users."""

import json
from typing import Annotated, Any, Literal

import polars as pl
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field
from starlette.convertors import PathConvertor, register_url_convertor

from warmfeed.data.errors import InputError
from warmfeed.data.schemas import ATTRIBUTES, READ_SCHEMAS, REQUIRED, Kind, ReadKind
from warmfeed.recall.catalog import DEFAULT_DOMAIN
from warmfeed.server.service import Service
from warmfeed.server.wire import Json, Running, reply, takes
from warmfeed.workspace.importing import held_back, warnings_about

router = APIRouter(prefix="/v1", tags=["data"])


class _AnyId(PathConvertor):
    regex = "(?s:.*)"  # an id may hold a line break, at which Starlette's `path` stops


register_url_convertor("id", _AnyId())


class Stored(BaseModel):
    read: int
    new: int
    changed: int
    warnings: list[str] = Field(description="What was stored but may not be what was meant.")


def _schema(dtype: Any) -> dict[str, Any]:
    if isinstance(dtype, pl.List):
        return {"type": ["array", "null"], "items": _schema(dtype.inner)}
    if isinstance(dtype, pl.Datetime):
        return {"type": ["string", "number", "null"], "format": "date-time"}
    return {"type": ["number" if dtype.is_numeric() else "boolean" if dtype == pl.Boolean else "string", "null"]}


def row_schema(kind: ReadKind) -> dict[str, Any]:
    """Further keys are kept as attributes."""
    columns = {name: _schema(dtype) for name, dtype in READ_SCHEMAS[kind].items() if name != ATTRIBUTES}
    return {"type": "object", "properties": columns}


def rows_schema(kind: ReadKind) -> dict[str, Any]:
    return takes(
        {
            "type": "array",
            "items": row_schema(kind) | {"required": [group[0] for group in REQUIRED[kind] if len(group) == 1]},
        }
    )


@router.post("/items", response_model=Stored, openapi_extra=rows_schema("items"))
def add_items(service: Running, body: Json) -> Response:
    """Add items, or change the given keys of those that are stored."""
    return _store(service, "items", body)


@router.post("/events", response_model=Stored, openapi_extra=rows_schema("events"))
def add_events(service: Running, body: Json) -> Response:
    """Record events. With an `event_id`, a retry changes nothing."""
    return _store(service, "events", body)


@router.post("/users", response_model=Stored, openapi_extra=rows_schema("users"))
def add_users(service: Running, body: Json) -> Response:
    """Declare users' languages and interests."""
    return _store(service, "users", body)


@router.post("/media", openapi_extra={"requestBody": {"required": True, "content": {"application/octet-stream": {}}}})
async def upload(service: Running, request: Request) -> dict[str, str]:
    """Store the body as a file. Give the `path` in the answer as an item's `cover` or `video`."""
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise InputError("Send the file's bytes as the body, as `curl --data-binary @FILE` does, and not a form.")
    return {"path": await service.media.upload(request.stream())}


@router.get("/media")
def media(
    service: Running,
    state: Literal["failed", "waiting", "read"] = "failed",
    n: Annotated[int, Query(ge=1, le=10_000)] = 100,
) -> Response:
    """How many of the stored items' covers and videos are in each state, and the newest that are in one of them."""
    files = service.workspace.media(minutes=0)
    counts = dict(files["state"].value_counts().iter_rows())
    return reply({"counts": counts, "files": files.filter(state=state).reverse().head(n).to_dicts()})


@router.get("/items/{item_id:id}")
def item(service: Running, item_id: str) -> Response:
    return reply(as_posted(service.item(item_id)))


@router.patch("/items/{item_id:id}", openapi_extra=takes(row_schema("items")))
def change_item(service: Running, item_id: str, body: Json) -> Response:
    """Change the given keys; null clears one. `{"hidden": true}` takes the item out of every list at once."""
    service.item(item_id)
    warnings = _change(service, "items", "item_id", item_id, body)
    return reply(as_posted(service.item(item_id)) | warnings)


@router.delete("/items/{item_id:id}")
def delete_item(service: Running, item_id: str) -> dict[str, str]:
    service.delete_item(item_id)
    return {"deleted": item_id}


@router.get("/users/{user_id:id}")
def user(service: Running, user_id: str) -> Response:
    """What the user declared, and their newest events, the newest first."""
    return reply(_user(service, user_id))


@router.patch("/users/{user_id:id}", openapi_extra=takes(row_schema("users")))
def change_user(service: Running, user_id: str, body: Json) -> Response:
    _user(service, user_id)
    warnings = _change(service, "users", "user_id", user_id, body)
    return reply(_user(service, user_id) | warnings)


@router.delete("/users/{user_id:id}")
def delete_user(service: Running, user_id: str) -> dict[str, str]:
    """Erase the user's profile, events and served lists. The models forget them at the next build from nothing."""
    service.forget(user_id)
    return {"deleted": user_id}


def as_posted(row: dict[str, Any]) -> dict[str, Any]:
    """A stored row with its attributes as keys again."""
    further = json.loads(row.pop(ATTRIBUTES) or "{}")
    return row | further


def _store(service: Service, kind: Kind, rows: Any) -> Response:
    table = service.read(kind, rows)
    added, warnings = service.add(table), warnings_about(table, service.workspace.settings.events)
    warnings += held_back(added)
    main = service.follower.view.model.pipeline.sources.catalog.main_domain
    if kind == "items" and added.new and "domain" not in table.given and main != DEFAULT_DOMAIN:
        warnings.append(f"items: with no domain, new items are in {DEFAULT_DOMAIN!r}, and lists draw on {main!r}.")
    return reply({"read": added.read, "new": added.new, "changed": added.changed, "warnings": warnings})


def _change(service: Service, kind: Kind, key: str, value: str, body: Any) -> dict[str, Any]:
    """Gives any warnings, as a key for the answer."""
    if not isinstance(body, dict):
        raise InputError('The body must be a JSON object of the keys to change, as in {"language": "hi"}.')
    if str(body.get(key, value)) != value:
        raise InputError(f"The body's {key} is not the one in the path. An id cannot be changed.")
    table = service.read(kind, [body | {key: value}])
    (service.change_item if kind == "items" else service.add)(table)
    return {"warnings": table.notes} if table.notes else {}


def _user(service: Service, user_id: str) -> dict[str, Any]:
    found = service.user(user_id)
    return as_posted(found) | {"events": found["events"]}
