"""Warmfeed: a self-hosted recommendation engine for short-video and news feeds."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from warmfeed.data.errors import BusyError, InputError, ModelError, NotFoundError, WarmfeedError, WorkspaceError

# Both libraries read these once, as they load, so they are set before anything can import them.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# LightGBM's threads would spin while they wait, which slows a build many times over when its cores are shared.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

if TYPE_CHECKING:
    from warmfeed.data.queries import Query
    from warmfeed.numerics.cluster import on_ray
    from warmfeed.workspace.tagger import Tagger
    from warmfeed.workspace.verbs import Workspace

__all__ = [
    "BusyError",
    "InputError",
    "ModelError",
    "NotFoundError",
    "Query",
    "Tagger",
    "WarmfeedError",
    "Workspace",
    "WorkspaceError",
    "on_ray",
]
# Loaded on first use, so that `warmfeed --help` imports nothing heavy.
_LAZY = {
    "Query": "data.queries",
    "Tagger": "workspace.tagger",
    "Workspace": "workspace.verbs",
    "on_ray": "numerics.cluster",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(f"warmfeed.{_LAZY[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
