"""Gorse's REST API, as an adapter over the service."""

from fastapi import APIRouter

from warmfeed.server.gorse import feedback, health, items, lists, users

router = APIRouter(prefix="/api", tags=["gorse"])
for _routes in (lists, feedback, items, users, health):
    router.include_router(_routes.router)
