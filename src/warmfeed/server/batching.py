"""Requests that arrive while others are being answered are answered together, at a fraction of the cost each."""

import asyncio
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, NamedTuple, TypeVar

from warmfeed.data.errors import BusyError

Kind = TypeVar("Kind", bound=Hashable)
Question = TypeVar("Question")
Answer = TypeVar("Answer")

LARGEST_BATCH = 32
MOST_WAITING = 2_000


class _Waiting(NamedTuple, Generic[Kind, Question, Answer]):
    kind: Kind
    owner: str | None
    question: Question
    answer: asyncio.Future[Answer]


class Batcher(Generic[Kind, Question, Answer]):
    """No request waits for a batch to fill. A batch is of one kind, and has no owner twice."""

    def __init__(self, answer: Callable[[Kind, list[Question]], Sequence[Answer]]) -> None:
        self._answer = answer
        self._waiting: deque[_Waiting[Kind, Question, Answer]] = deque()
        self._thread = ThreadPoolExecutor(1, "feeds")
        self._running: asyncio.Task[None] | None = None

    def close(self) -> None:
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
            batch = self._next_batch()
            questions = [waiting.question for waiting in batch]
            work = asyncio.get_running_loop().run_in_executor(self._thread, self._answer, batch[0].kind, questions)
            await asyncio.wait([work])
            for place, waiting in enumerate(batch):
                if waiting.answer.cancelled():
                    continue
                if error := work.exception():
                    waiting.answer.set_exception(error)
                else:
                    waiting.answer.set_result(work.result()[place])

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
