"""Scheduled rebuilds and refreshes, in a process of their own. One worker keeps the schedule for all."""

import logging
import time
from datetime import UTC, datetime
from typing import Any

from warmfeed.build.lineage import Lineage
from warmfeed.data.errors import InputError
from warmfeed.data.settings import Settings
from warmfeed.server import metrics
from warmfeed.server.background import Turn
from warmfeed.server.children import Child
from warmfeed.store.database import Marks
from warmfeed.workspace.verbs import Workspace

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0
RESTS = 3  # times as long as a refresh took, before the next
SHORTEST_GAP = 30.0  # seconds between early builds, while a new workspace fills


class Rebuilds:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._settings = workspace, workspace.settings.server
        self._turn = Turn(workspace.snapshots.folder / "schedule.lock")
        self._child = Child("warmfeed.cli", self._settings.rebuild_threads)
        self._tried_at, self._refreshed_at, self._failures = 0.0, 0.0, 0

    def step(self) -> float:
        if self._turn.is_mine():
            self._do_what_is_due()
        return min(POLL_SECONDS, self._settings.rebuild_minutes * 60)

    def close(self) -> None:
        self._child.close()
        self._turn.release()

    def _do_what_is_due(self) -> None:
        """A rebuild when the store has changed and the time is up, and between those, refreshes.

        It comes sooner if there is no snapshot, the store has doubled, or the settings name another encoder.
        """
        snapshots, marks, now = self._workspace.snapshots, self._workspace.store.marks(), time.time()
        newest = max(snapshots.numbers(), default=None)
        manifest = {"marks": vars(Marks(0, 0, 0)), "report": {}} if newest is None else snapshots.manifest(newest)
        lineage, report = Lineage.of(manifest), manifest["report"]
        trained = Marks(**(lineage.trained_on if lineage else manifest["marks"]))
        built_at, wait, recoding = (
            _seconds(report.get("built_at")),
            self._settings.rebuild_minutes * 60,
            self._recoding(manifest),
        )
        if recoding or marks.events > 2 * trained.events or (marks.items and not trained.items):
            wait = min(wait, SHORTEST_GAP * 2 ** min(self._failures, 20))
        # What was trained on erased users must go in time, even if nothing else happens.
        overdue = (
            lineage and report["start"] == "warm" and marks.erasures and now >= lineage.ends(self._workspace.settings)
        )
        if (recoding or overdue or marks != trained) and now >= max(built_at, self._tried_at) + wait:
            self._build(self._settings.rebuild_effort or (lineage.effort if lineage else "quick"), recoding)
        elif (
            newest and self._settings.refresh_minutes and marks != Marks(**manifest["marks"]) and not snapshots.pinned()
        ):
            rest = max(self._settings.refresh_minutes * 60, RESTS * report.get("refresh_seconds", 0))
            # After a rebuild that was refused, the newest events are in doubt.
            if (
                not self._failures
                and now >= max(built_at, _seconds(report.get("refreshed_at")), self._refreshed_at) + rest
            ):
                self._refresh()

    def _recoding(self, manifest: dict[str, Any]) -> bool:
        """Whether the settings, as they are now, name another encoder than a snapshot was built with."""
        try:
            settings = Settings.load(self._workspace.path)
        except InputError:  # someone is writing them
            return False
        return manifest["report"].get("encoders", settings.encoders) != settings.encoders

    def _refresh(self) -> None:
        cause = self._child.run("refresh", "-w", str(self._workspace.path))
        self._refreshed_at = time.time()
        if cause and not self._child.closed:
            metrics.BACKGROUND_FAILURES.labels("refresh").inc()
            log.error("A refresh has failed", extra={"fields": {"cause": cause}})

    def _build(self, effort: str, recoding: bool) -> None:
        started = time.time()
        command = ["build", "-w", str(self._workspace.path), "--effort", effort, "--unless-worse"]
        log.info("A rebuild has started")
        self._tried_at = started
        cause = self._child.run(*command, *([] if recoding else ["--media-minutes", "0"]))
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


def _seconds(moment: str | None) -> float:
    return datetime.fromisoformat(moment).timestamp() if moment else 0.0
