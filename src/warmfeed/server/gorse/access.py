"""Which of Gorse's routes need less than the full key."""

import re

from starlette.datastructures import QueryParams
from starlette.types import Scope

OPEN = ("/api/health/live", "/api/health/ready")
WRITE_BACK = "write-back-type"
_LISTS = {
    "GET": re.compile(r"/api/(recommend|latest|popular|non-personalized|item-to-item|item/[^/]+/neighbors)(/.*)?"),
    "POST": re.compile(r"/api/session/recommend(/.*)?"),
}


def only_lists(scope: Scope) -> bool:
    """Whether a request asks for a list, and writes nothing back."""
    paths = _LISTS.get(scope["method"])
    is_list = paths is not None and paths.fullmatch(scope["path"]) is not None
    return is_list and not any(QueryParams(scope["query_string"]).getlist(WRITE_BACK))
