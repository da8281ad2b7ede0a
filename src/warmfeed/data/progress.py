"""Saying how far a long step has come."""

import logging
import time

log = logging.getLogger(__name__)

SECONDS = 5.0  # between lines


class Progress:
    def __init__(self, doing: str) -> None:
        self._doing, self._due = doing, 0.0

    def __call__(self, done: int, total: int) -> None:
        if 0 < done < total and time.monotonic() >= self._due:
            log.info("%s: %s of %s", self._doing, f"{done:,}", f"{total:,}")
            self._due = time.monotonic() + SECONDS
