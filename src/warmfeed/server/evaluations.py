"""An evaluation that someone has asked for, in a process of its own."""

import threading

from filelock import FileLock, Timeout

from warmfeed.server.children import Child
from warmfeed.workspace.verbs import Workspace


class Evaluation:
    """One at a time among all workers. Its report is noted beside the snapshots."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._child = workspace, Child("warmfeed.cli", workspace.settings.server.rebuild_threads)
        self._lock = workspace.snapshots.folder / "evaluation.lock"

    @property
    def running(self) -> bool:
        try:
            with FileLock(self._lock, timeout=0.05):
                return False
        except Timeout:
            return True

    @property
    def fault(self) -> str | None:
        """Why the last one failed."""
        return (self._workspace.snapshots.noted("evaluation-fault") or {}).get("cause")

    def start(self) -> None:
        turn = FileLock(self._lock, timeout=0.2, thread_local=False)
        try:
            turn.acquire()
        except Timeout:
            return
        threading.Thread(target=self._run, args=[turn], name="evaluation", daemon=True).start()

    def close(self) -> None:
        self._child.close()

    def _run(self, turn: FileLock) -> None:
        try:
            cause = self._child.run("evaluate", "-w", str(self._workspace.path))
            self._workspace.snapshots.note("evaluation-fault", {"cause": cause})
        finally:
            turn.release()
