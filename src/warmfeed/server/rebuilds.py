"""Scheduled rebuilds, in a process of their own. Of all the workers on one snapshot folder, one keeps the schedule."""

import logging
import os
import subprocess
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime

from filelock import FileLock, Timeout

from warmfeed.server import metrics
from warmfeed.store.database import Marks
from warmfeed.workspace.verbs import Workspace

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0
SHORTEST_GAP = 30.0  # seconds between early builds, while a new workspace fills
_THREAD_LIMITS = ("WARMFEED_THREADS", "POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
# It lowers its own priority before any library starts a thread, since threads inherit it only as they are made.
_PROGRAM = "import os; hasattr(os, 'nice') and os.nice(19); from warmfeed.cli import main; main()"


class Rebuilds:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._settings = workspace, workspace.settings.server
        self._turn = FileLock(workspace.snapshots.folder / "schedule.lock", thread_local=False)
        self._process: subprocess.Popen[str] | None = None
        self._tried_at, self._failures = 0.0, 0
        self._closed = False

    def step(self) -> float:
        if not self._turn.is_locked:
            with suppress(Timeout):
                self._turn.acquire(blocking=False)
        if self._turn.is_locked and self._due():
            self._build()
        return min(POLL_SECONDS, self._settings.rebuild_minutes * 60)

    def close(self) -> None:
        self._closed = True
        if process := self._process:
            process.terminate()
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
        with subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, *command],
            env=os.environ | dict.fromkeys(_THREAD_LIMITS, str(settings.rebuild_threads)),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            errors="replace",
        ) as self._process:
            if self._closed:
                self._process.terminate()
            last_words = self._process.communicate()[1].strip().rpartition("\n")[2]
        status, self._process, self._tried_at = self._process.returncode, None, time.time()
        if self._closed:
            return
        self._failures = self._failures + 1 if status else 0
        outcome = {
            "published": not status,
            "at": datetime.now(UTC).isoformat(timespec="seconds"),
            "seconds": round(time.time() - started, 1),
            "cause": (last_words if status > 0 else f"It was killed by signal {-status}.") if status else None,
        }
        metrics.REBUILDS.labels("not published" if status else "published").inc()
        log.log(logging.ERROR if status else logging.INFO, "A rebuild has ended", extra={"fields": outcome})
        self._workspace.snapshots.note_rebuild(outcome)
