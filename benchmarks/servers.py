"""A running `warmfeed serve` for a task, and the made-up traffic that it gets."""

import asyncio
import itertools
import os
import random
import re
import secrets
import shutil
import subprocess
import sys
import tomllib
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from load import HOST, Client, after
from processes import ENVIRONMENT
from product import WARMFEED
from tasks import LIST_LENGTH, Task

STARTING_SECONDS = 300
CLICKED = 0.2  # of the events; the others are impressions


def warmfeed(*arguments: object) -> None:
    subprocess.run([WARMFEED, *map(str, arguments)], env=_environment(), stdout=subprocess.DEVNULL, check=True)


def _environment() -> dict[str, str]:
    """Without the address of a real database, which the made-up events must never reach."""
    return {name: value for name, value in os.environ.items() if name != "WARMFEED_DATABASE_URL"} | ENVIRONMENT


@contextmanager
def built(task: Task, kept: Path | None) -> Iterator[Path]:
    """A workspace with a snapshot of the task: `kept`, which is built if need be, or else a temporary one."""
    with TemporaryDirectory() as scratch:
        folder = kept or Path(scratch, "workspace")
        if taken := {"database_url", "snapshot_folder", "server"} & tomllib.loads(_settings(folder)).keys():
            raise ValueError(f"the warmfeed.toml in {folder} must not set {', '.join(sorted(taken))}")
        if not any(folder.glob("snapshots/[0-9]*")):
            graph = ["--graph", task.path("graph")] if task.path("graph").exists() else []
            files = ["--items", task.path("items"), "--events", task.path("train"), *graph]
            warmfeed("build", "-w", folder, *files, "--effort", "quick")
        yield folder


@contextmanager
def copied(workspace: Path, rebuild_minutes: float = 0) -> Iterator[Path]:
    """Every measurement starts from the same state. The copy lies beside it, so that it is on the same disk."""
    with TemporaryDirectory(dir=workspace.absolute().parent, prefix="warmfeed-copy-") as scratch:
        folder = shutil.copytree(workspace, Path(scratch, "workspace"))
        (folder / "warmfeed.toml").write_text(f"{_settings(folder)}\n[server]\nrebuild_minutes = {rebuild_minutes}\n")
        yield folder


def _settings(folder: Path) -> str:
    path = folder / "warmfeed.toml"
    return path.read_text("utf-8-sig") if path.exists() else ""


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    log: Path

    async def says(self, pattern: str, times: int = 1) -> str:
        """Wait for lines in the log, and give what matched in the first."""
        too_late = after(STARTING_SECONDS)
        while len(found := re.findall(pattern, said := self.log.read_text())) < times:
            if self.process.poll() is not None or too_late():
                print(said[-2000:], file=sys.stderr)
                raise RuntimeError(f"the server never said {pattern!r}")
            await asyncio.sleep(0.05)
        return found[0]

    def memory_mb(self, field: str = "VmRSS") -> float:
        """Resident now, or with `VmHWM` at its peak. Linux only."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * 1024 / 1e6


@asynccontextmanager
async def serving(folder: Path, workers: int = 1) -> AsyncIterator[tuple[Server, Client]]:
    """With the log written to a file, as it would be in production."""
    key, log = secrets.token_hex(16), folder / "server.log"
    command = [WARMFEED, "serve", "-w", folder, "--host", HOST, "--port", "0", "--workers", str(workers)]
    with log.open("wb") as file:
        process = subprocess.Popen(command, env=_environment() | {"WARMFEED_API_KEY": key}, stdout=file, stderr=file)
    try:
        server = Server(process, log)
        await server.says("startup complete", workers)
        client = Client(int(await server.says(r"running on http://[\d.]+:(\d+)")), key)
        yield server, client
        client.close()
    finally:
        process.terminate()
        process.wait()


class Traffic:
    """Feeds go round all of the task's users in a shuffled order. Events are theirs, on items by recent popularity."""

    def __init__(self, task: Task) -> None:
        self.random, log = random.Random(0), task.read("train")
        self.users = log["user_id"].unique().sort().to_list()
        self.random.shuffle(self.users)
        self.items = task.liked["item_id"].tail(50_000).to_list()
        self._turns = itertools.cycle(self.users)

    def feeds(self, client: Client) -> Iterator[bytes]:
        return (client.request("GET", "/v1/feed", user_id=user, n=LIST_LENGTH) for user in self._turns)

    def batches(self, client: Client, size: int) -> Iterator[bytes]:
        return (client.request("POST", "/v1/events", self.events(size)) for _ in itertools.count())

    def events(self, count: int) -> list[dict[str, Any]]:
        """Each has a random `event_id`, as a client's UUIDs are, and takes the server's time."""
        draw = self.random
        return [
            {
                "user_id": user,
                "item_id": item,
                "event": "click" if draw.random() < CLICKED else "impression",
                "event_id": f"{draw.getrandbits(128):032x}",
            }
            for user, item in zip(draw.choices(self.users, k=count), draw.choices(self.items, k=count), strict=True)
        ]
