"""A light HTTP load generator, since it shares its cores with the server: ready-made bytes on keep-alive sockets."""

import asyncio
import json
import random
import re
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from urllib.parse import urlencode

HOST = "127.0.0.1"
CONNECTIONS = 256  # further requests wait for one, and the wait counts
TIMEOUT_SECONDS = 10.0
_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)


class Sample(NamedTuple):
    due: float  # on the clock of `time.perf_counter`
    seconds: float
    ok: bool


class _Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self.received = b""
        self.answer: asyncio.Future[tuple[int, bytes]] | None = None

    def data_received(self, data: bytes) -> None:
        self.received += data
        head, ended, body = self.received.partition(b"\r\n\r\n")
        if ended and len(body) >= int(_LENGTH.search(head)[1]):
            self.received = b""
            self._give(int(head[9:12]), body)

    def connection_lost(self, _: Exception | None) -> None:
        self._give(0, b"")

    def _give(self, status: int, body: bytes) -> None:
        if self.answer and not self.answer.done():
            self.answer.set_result((status, body))


class Client:
    def __init__(self, port: int, key: str) -> None:
        self._headers = f"HTTP/1.1\r\nHost: {HOST}\r\nAuthorization: Bearer {key}\r\n"
        self.port, self.key = port, key
        self._idle: list[tuple[asyncio.Transport, _Connection]] = []
        self._turns = asyncio.Semaphore(CONNECTIONS)

    def close(self) -> None:
        for transport, _ in self._idle:
            transport.abort()

    def request(self, method: str, path: str, body: Any = None, **query: object) -> bytes:
        content = b"" if body is None else json.dumps(body).encode()
        return (
            f"{method} {path}?{urlencode(query)} {self._headers}Content-Length: {len(content)}\r\n\r\n".encode()
            + content
        )

    async def send(self, request: bytes) -> tuple[int, bytes]:
        """The status and the body. The status is 0 where no answer came."""
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS), self._turns:
                return await self._exchange(request)
        except OSError:
            return 0, b""

    async def call(self, method: str, path: str, body: Any = None, **query: object) -> Any:
        """For a request that is not measured, and must succeed."""
        status, answer = await self._exchange(self.request(method, path, body, **query))
        if status != 200:
            raise RuntimeError(f"{method} {path} answered {status}: {answer.decode():.200}")
        return json.loads(answer)

    async def timed(self, request: bytes, due: float) -> Sample:
        """A feed that fell back on trending items has failed too."""
        status, body = await self.send(request)
        return Sample(due, time.perf_counter() - due, status == 200 and b'"fallback":true' not in body)

    async def _exchange(self, request: bytes) -> tuple[int, bytes]:
        loop = asyncio.get_running_loop()
        while self._idle and self._idle[-1][0].is_closing():
            self._idle.pop()
        pair = self._idle.pop() if self._idle else await loop.create_connection(_Connection, HOST, self.port)
        transport, connection = pair
        connection.answer = loop.create_future()
        transport.write(request)
        try:
            answer = await connection.answer
        except asyncio.CancelledError:
            transport.abort()
            raise
        self._idle.append(pair)
        return answer


async def open_loop(
    client: Client, requests: Iterator[bytes], rate: float, until: Callable[[], bool], seed: int = 0
) -> list[Sample]:
    """Poisson arrivals that wait for no answer. Time runs from when a request was due, so a stall hides nothing."""

    async def one(request: bytes, due: float) -> None:
        samples.append(await client.timed(request, due))

    samples: list[Sample] = []
    gaps, due = random.Random(seed), time.perf_counter()
    async with asyncio.TaskGroup() as sent:
        while not until():
            due += gaps.expovariate(rate)
            while (early := due - time.perf_counter()) > 0:
                await asyncio.sleep(max(early, 0.001))  # timers tick in milliseconds, and a shorter sleep would spin
            sent.create_task(one(next(requests), due))
    return samples


async def closed_loop(
    client: Client, requests: Iterator[bytes], connections: int, until: Callable[[], bool] = lambda: False
) -> list[Sample]:
    """As fast as the answers come, until told to stop or the requests run out."""

    async def one_connection() -> None:
        while not until() and (request := next(requests, None)):
            samples.append(await client.timed(request, time.perf_counter()))

    samples: list[Sample] = []
    await asyncio.gather(*(one_connection() for _ in range(connections)))
    return samples


def after(seconds: float) -> Callable[[], bool]:
    end = time.perf_counter() + seconds
    return lambda: time.perf_counter() >= end


def summary(samples: list[Sample]) -> dict[str, float]:
    """Failed requests count in the percentiles, with the time that they took to fail."""
    times, answered = sorted(sample.seconds for sample in samples), sum(sample.ok for sample in samples)
    if not times:
        return {"requests": 0, "failed_requests": 0, "per_s": 0.0}
    span = max(sample.due + sample.seconds for sample in samples) - min(sample.due for sample in samples)
    percentiles = {f"p{share}_ms": 1000 * times[len(times) * share // 100] for share in (50, 99)}
    counts = {"requests": len(times), "failed_requests": len(times) - answered, "per_s": answered / span}
    return counts | percentiles | {"max_ms": 1000 * times[-1]}
