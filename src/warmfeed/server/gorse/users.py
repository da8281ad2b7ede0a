"""Gorse's routes for users."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from warmfeed.data.errors import NotFoundError
from warmfeed.server.gorse.queries import CursorQuery
from warmfeed.server.gorse.records import Row, User, affected, shown_user
from warmfeed.server.service import Service
from warmfeed.server.wire import Json, Running, reply

router = APIRouter()


@router.post("/user", openapi_extra=User.body())
def insert_user(service: Running, body: Json) -> dict[str, int]:
    return insert_users(service, [body])


@router.post("/users", openapi_extra=User.body(many=True))
def insert_users(service: Running, body: Json) -> dict[str, int]:
    """Add users, or overwrite Gorse's fields of those that are stored."""
    return affected(service.add(service.read("users", [user.row() for user in User.many(service, body)])).read)


@router.get("/users")
def list_users(service: Running, query: Annotated[CursorQuery, Query()]) -> Response:
    rows, cursor = query.page(service, service.store.listing.users)
    return reply({"Cursor": cursor, "Users": [shown_user(row) for row in rows.to_dicts()]})


@router.get("/user/{user_id}")
def get_user(service: Running, user_id: str) -> Response:
    if (profile := _profile(service, user_id)) is None:
        raise NotFoundError(f"The user {user_id!r:.200} was not found.")
    return reply(shown_user(profile))


@router.patch("/user/{user_id}", openapi_extra=User.body())
def modify_user(service: Running, user_id: str, body: Json) -> dict[str, int]:
    """Change the fields that are given and not null."""
    changes = User.model_validate(body).row(patch=True)
    if _profile(service, user_id) is None:
        return affected(0)
    return affected(service.add(service.read("users", [changes | {"user_id": user_id}])).read)


@router.delete("/user/{user_id}")
def delete_user(service: Running, user_id: str) -> dict[str, int]:
    """Erase the user's profile, feedback and served lists."""
    try:
        service.forget(user_id)
    except NotFoundError:
        return affected(0)
    return affected(1)


def _profile(service: Service, user_id: str) -> Row | None:
    """A user whom only events name has an empty one."""
    declared = service.store.users([user_id])
    if declared.height:
        return declared.row(0, named=True)
    bare: Row = dict.fromkeys(declared.columns) | {"user_id": user_id}
    return bare if service.store.events_of([user_id], 1).height else None
