"""Requests that arrive while others are being answered are answered together, at a fraction of the cost each."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from warmfeed.data.errors import BusyError

Kind = TypeVar("Kind", bound=Hashable)
Question = TypeVar("Question")
Answer = TypeVar("Answer")

LARGEST_BATCH = 32
MOST_WAITING = 2_000
SMALL_BATCH, LONGEST_REST, BUSY_SECONDS = 4, 0.005, 0.25


class _Waiting(NamedTuple, Generic[Kind, Question, Answer]):
    kind: Kind
    owner: str | None
    question: Question
    answer: asyncio.Future[Answer]


class Batcher(Generic[Kind, Question, Answer]):
    """A batch is of one kind, and has no owner twice.

    While requests overlap, a short rest follows each small batch. The next is then larger and cheaper for each request,
    and writes get the interpreter to themselves, which shortens the slowest answers. A lone caller never waits.
    """

    def __init__(self, answer: Callable[[Kind, list[Question]], Sequence[Answer]], inline: bool = False) -> None:
        """`inline` answers on the event loop, which suits work that never waits on a network.

        A thread of its own would trade the interpreter lock with the loop at every one of its many small steps.
        """
        self._answer = answer
        self._waiting: deque[_Waiting[Kind, Question, Answer]] = deque()
        self._thread = None if inline else ThreadPoolExecutor(1, "feeds")
        self._busy_until = 0.0
        self._running: asyncio.Task[None] | None = None

    def close(self) -> None:
        if self._thread:
            self._thread.shutdown(wait=False)

    async def ask(self, kind: Kind, owner: str | None, question: Question) -> Answer:
        if len(self._waiting) >= MOST_WAITING:
            raise BusyError(f"More than {MOST_WAITING:,} requests are waiting. Try again shortly.")
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Waiting(kind, owner, question, answer))
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._drain())
        return await answer

    async def _drain(self) -> None:
        while self._waiting:
            batch, started = self._next_batch(), time.monotonic()
            work = partial(self._answer, batch[0].kind, [waiting.question for waiting in batch])
            try:
                answers = await asyncio.wrap_future(self._thread.submit(work)) if self._thread else work()
                settlers = [partial(one.answer.set_result, answer) for one, answer in zip(batch, answers, strict=True)]
            except Exception as error:
                settlers = [partial(one.answer.set_exception, error) for one in batch]
            for one, settle in zip(batch, settlers, strict=True):
                if not one.answer.cancelled():
                    settle()
            self._busy_until = started + BUSY_SECONDS if len(batch) > 1 else self._busy_until
            rests = len(batch) < SMALL_BATCH and started < self._busy_until
            await asyncio.sleep(min(time.monotonic() - started, LONGEST_REST) if rests else 0)  # the answers go out

    def _next_batch(self) -> list[_Waiting[Kind, Question, Answer]]:
        batch = [self._waiting.popleft()]
        later: list[_Waiting[Kind, Question, Answer]] = []
        owners = {batch[0].owner}
        while self._waiting and len(batch) < LARGEST_BATCH and len(later) < 4 * LARGEST_BATCH:
            waiting = self._waiting.popleft()
            if waiting.kind == batch[0].kind and (waiting.owner is None or waiting.owner not in owners):
                batch.append(waiting)
                owners.add(waiting.owner)
            else:
                later.append(waiting)
        self._waiting.extendleft(reversed(later))
        return batch
