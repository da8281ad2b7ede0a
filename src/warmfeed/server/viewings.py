"""Has new items' covers and videos read, in a process of their own, so that a worker never loads the image model."""

import logging
import os
import signal
import sys
import time
from dataclasses import replace

from warmfeed.data.errors import WarmfeedError
from warmfeed.data.settings import Settings
from warmfeed.server.background import Turn
from warmfeed.server.children import Child
from warmfeed.server.follower import Follower
from warmfeed.workspace.verbs import Workspace

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0
TURN_MINUTES = 2.0  # after which the order is drawn up again, so that new items pass a backlog
SWEEP_SECONDS = 3_600.0  # between looks at all items, for changed files and faults that may have passed
PAUSE_SECONDS = 300.0  # after a failure
_SETTINGS = "WARMFEED_SERVED_SETTINGS"  # the file may have changed since the server read it


class Viewings:
    """Of all the workers on one snapshot folder, one does this."""

    def __init__(self, workspace: Workspace, follower: Follower) -> None:
        self._workspace, self._follower = workspace, follower
        self._turn = Turn(workspace.snapshots.folder / "viewings.lock")
        self._child = Child(__name__, workspace.settings.server.rebuild_threads)
        self._read_with(workspace.settings.image_model)

    def _read_with(self, model: str) -> None:
        changes = {"threads": self._workspace.settings.server.rebuild_threads, "image_model": model}
        settings = self._workspace.settings.model_copy(update=changes)
        queue = replace(self._workspace.builder(), settings=settings).media
        assert queue is not None
        self._queue, self._child.environment[_SETTINGS] = queue, settings.model_dump_json(exclude={"rules"})
        self._done, self._sweep_at = 0, 0.0  # the revision up to which no item waits

    def step(self) -> float:
        if not self._turn.is_mine():
            return POLL_SECONDS
        # New items need the served snapshot's model. A rebuild reads everything with a new one.
        if (pinned := self._follower.view.model.image_encoder) and pinned[0] != self._queue.settings.image_model:
            self._read_with(pinned[0])
        if time.monotonic() >= self._sweep_at:
            self._done, self._sweep_at = 0, time.monotonic() + SWEEP_SECONDS
        if (mark := self._workspace.store.marks().items) == self._done:
            return POLL_SECONDS
        if self._queue.waiting(after=self._done).is_empty():
            self._done = mark
        elif cause := self._child.run(str(self._workspace.path), str(self._done)):
            if not self._child.closed:
                log.error("Media cannot be read", extra={"fields": {"cause": cause}})
            return PAUSE_SECONDS
        return POLL_SECONDS

    def close(self) -> None:
        self._child.close()
        self._turn.release()


def main() -> None:
    """One turn, for the items of a workspace that changed after a revision."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that what was read is kept, and downloads are removed
    try:
        with Workspace(sys.argv[1], settings=Settings.model_validate_json(os.environ[_SETTINGS])) as workspace:
            workspace.builder().read_media(TURN_MINUTES, after=int(sys.argv[2]))
    except WarmfeedError as error:
        sys.exit(str(error))
