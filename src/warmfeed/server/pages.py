"""The log of served pages, which is also what a cursor stands on. So a cursor is short, and works on any worker."""

import asyncio
import os
import re
import threading
import time
from itertools import chain

from warmfeed.data.errors import BusyError, InputError
from warmfeed.store.served import Page, PageKind, Served

FLUSH_SECONDS = 0.1
MOST_PENDING = 100_000  # while the store cannot be written, older pages than these are dropped
PATIENCE_SECONDS = 2.0  # for a page that another worker has yet to write
LATE_SECONDS, CLOCK_SECONDS = 30.0, 5.0  # after which such a page is given up; how far servers' clocks may differ
_CURSOR = re.compile(r"([0-9a-f]{32})-([0-9a-f]{32})")


def new_request_id() -> str:
    """Ids sort by time, which keeps the store's index compact."""
    return f"{time.time_ns() // 1_000_000:012x}{os.urandom(10).hex()}"


def cursor_after(page: Page) -> str:
    return f"{page.session}-{page.request_id}"


class PageLog:
    def __init__(self, served: Served) -> None:
        self._served = served
        self._pending: list[Page] = []
        self._flushing = threading.Lock()

    def add(self, page: Page) -> None:
        self._pending.append(page)

    def flush(self) -> None:
        with self._flushing:
            del self._pending[:-MOST_PENDING]
            pages = self._pending[:]
            self._served.add(pages)
            del self._pending[: len(pages)]  # only now, so that a page is always in one place or the other

    def step(self) -> float:
        self.flush()
        return FLUSH_SECONDS

    async def before(self, cursor: str, kind: PageKind, user_id: str | None) -> list[Page]:
        """The pages that led to a cursor, the newest first."""
        if not (match := _CURSOR.fullmatch(cursor)):
            raise InputError("The cursor is not one that this service gave. Leave it out to start from the top.")
        session, last = match.groups()
        served_at, asked_at = int(last[:12], 16) / 1000, time.time()
        while (pages := await asyncio.to_thread(self._chain, session, last)) is None:
            if not -CLOCK_SECONDS < asked_at - served_at < LATE_SECONDS:
                raise InputError("The cursor has expired. Leave it out to start from the top.")
            if time.time() > max(served_at, asked_at) + PATIENCE_SECONDS:
                raise BusyError("The cursor's page has not reached the store yet. Try again, or start from the top.")
            await asyncio.sleep(FLUSH_SECONDS)
        if (pages[0].kind, pages[0].user_id) != (kind, user_id):
            raise InputError("The cursor belongs to another user or another kind of list.")
        return pages

    def _chain(self, session: str, last: str | None) -> list[Page] | None:
        pending = [page for page in self._pending[:] if page.session == session]
        known = {page.request_id: page for page in chain(pending, self._served.session(session))}
        pages = []
        while last is not None:
            if last not in known:
                return None
            pages.append(known[last])
            last = known[last].parent
        return pages
