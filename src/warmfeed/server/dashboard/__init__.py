"""The editors' dashboard: pages drawn on the server, over the same verbs as the API."""

from fastapi import APIRouter

from warmfeed.server.dashboard import catalogue, login, operation, playground, reports, review

router = APIRouter(include_in_schema=False)
router.include_router(login.door)
for _routes in (login, operation, playground, catalogue, review, reports):
    router.include_router(_routes.router)
