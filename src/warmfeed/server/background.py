"""Work that a server repeats in the background."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from warmfeed.data.errors import WarmfeedError
from warmfeed.server import metrics

log = logging.getLogger(__name__)

RETRY_SECONDS, STOP_SECONDS = 1.0, 5.0


class Turn:
    """For work that one worker does for all. If that one stops, another takes over."""

    def __init__(self, lock: Path) -> None:
        self._lock = FileLock(lock, thread_local=False)

    def is_mine(self) -> bool:
        if not self._lock.is_locked:
            with suppress(Timeout):
                self._lock.acquire(blocking=False)
        return self._lock.is_locked

    def release(self) -> None:
        self._lock.release()


class Repeater:
    """Calls `step` on a thread, pausing for the seconds that it returns. After a failure it logs and tries again."""

    def __init__(self, name: str, step: Callable[[], float]) -> None:
        self._step, self._stopping = step, threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(STOP_SECONDS)

    def _run(self) -> None:
        pause, complaint = 0.0, None
        while not self._stopping.wait(pause):
            try:
                pause, complaint = self._step(), None
            except Exception as error:
                metrics.BACKGROUND_FAILURES.labels(self._thread.name).inc()
                if str(error) != complaint:
                    log.error("%s failed: %s", self._thread.name, error, exc_info=not isinstance(error, WarmfeedError))
                pause, complaint = RETRY_SECONDS, str(error)
