"""Scheduled rebuilds, in a process of their own. Of all the workers on one snapshot folder, one keeps the schedule."""

import logging
import time
from contextlib import suppress
from datetime import UTC, datetime

from filelock import FileLock, Timeout

from warmfeed.server import metrics
from warmfeed.server.children import Child
from warmfeed.store.database import Marks
from warmfeed.workspace.verbs import Workspace

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0
SHORTEST_GAP = 30.0  # seconds between early builds, while a new workspace fills


class Rebuilds:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._settings = workspace, workspace.settings.server
        self._turn = FileLock(workspace.snapshots.folder / "schedule.lock", thread_local=False)
        self._child = Child("warmfeed.cli", self._settings.rebuild_threads)
        self._tried_at, self._failures = 0.0, 0

    def step(self) -> float:
        if not self._turn.is_locked:
            with suppress(Timeout):
                self._turn.acquire(blocking=False)
        if self._turn.is_locked and self._due():
            self._build()
        return min(POLL_SECONDS, self._settings.rebuild_minutes * 60)

    def close(self) -> None:
        self._child.close()
        self._turn.release()

    def _due(self) -> bool:
        """When the store has changed and the time is up; sooner if there is no snapshot, or the store has doubled."""
        snapshots, marks = self._workspace.snapshots, self._workspace.store.marks()
        newest = max(snapshots.numbers(), default=None)
        manifest = {"marks": vars(Marks(0, 0, 0))} if newest is None else snapshots.manifest(newest)
        if marks == (built := Marks(**manifest["marks"])):
            return False
        built_at = 0.0 if newest is None else datetime.fromisoformat(manifest["report"]["built_at"]).timestamp()
        wait = self._settings.rebuild_minutes * 60
        if marks.events > 2 * built.events or (marks.items and not built.items):
            wait = min(wait, SHORTEST_GAP * 2 ** min(self._failures, 20))
        return time.time() >= max(built_at, self._tried_at) + wait

    def _build(self) -> None:
        settings, started = self._settings, time.time()
        command = ["build", "-w", str(self._workspace.path), "--effort", settings.rebuild_effort, "--unless-worse"]
        log.info("A rebuild has started")
        self._tried_at = started
        cause = self._child.run(*command, "--media-minutes", "0")
        self._tried_at, failed = time.time(), cause is not None
        if self._child.closed:
            return
        self._failures = self._failures + 1 if failed else 0
        outcome = {
            "published": not failed,
            "at": datetime.now(UTC).isoformat(timespec="seconds"),
            "seconds": round(time.time() - started, 1),
            "cause": cause,
        }
        metrics.REBUILDS.labels("not published" if failed else "published").inc()
        log.log(logging.ERROR if failed else logging.INFO, "A rebuild has ended", extra={"fields": outcome})
        self._workspace.snapshots.note("last-rebuild", outcome)
