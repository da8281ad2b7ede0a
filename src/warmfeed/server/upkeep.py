"""Pruning. The worker that does it holds the lock which tells a restore or a move that a server is running."""

import time

from warmfeed.server.background import Turn
from warmfeed.workspace.backing_up import SERVING
from warmfeed.workspace.verbs import Workspace

POLL_SECONDS, PRUNE_SECONDS = 1.0, 3600.0


class Upkeep:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._due = workspace, 0.0
        self._turn = Turn(workspace.snapshots.folder / SERVING)

    def step(self) -> float:
        if self._turn.is_mine() and time.monotonic() >= self._due:
            self._workspace.prune()
            self._due = time.monotonic() + PRUNE_SECONDS
        return POLL_SECONDS

    def close(self) -> None:
        self._turn.release()
