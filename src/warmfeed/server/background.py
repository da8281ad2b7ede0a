"""Work that a server repeats in the background."""

import logging
import threading
from collections.abc import Callable

from warmfeed.data.errors import WarmfeedError
from warmfeed.server import metrics

log = logging.getLogger(__name__)

RETRY_SECONDS = 1.0


class Repeater:
    """Calls `step` on a thread, pausing for the seconds that it returns. After a failure it logs and tries again."""

    def __init__(self, name: str, step: Callable[[], float]) -> None:
        self._step, self._stopping = step, threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def stop(self, wait_seconds: float = 5) -> None:
        self._stopping.set()
        self._thread.join(wait_seconds)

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
