"""Kill a build at random points, and fill the disk under a build and an import. Linux only."""

import argparse
import json
import random
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
from product import WARMFEED
from servers import built, copied, warmfeed
from tasks import Task

from warmfeed import Workspace

BUILD = "build", "--effort", "quick", "--anew"


def serves(folder: Path, task: Task) -> bool:
    with Workspace(folder) as workspace:
        return workspace.recommend(task.liked["user_id"][0], n=10).height == 10


def kills(task: Task, kept: Path, options: argparse.Namespace) -> Iterator[dict[str, Any]]:
    """Each round starts from what the one before has left."""
    draw, served = random.Random(0), 0
    with copied(kept) as folder:
        started = time.monotonic()
        warmfeed(*BUILD, "-w", folder)
        seconds = time.monotonic() - started
        for _ in range(options.rounds):
            with subprocess.Popen([WARMFEED, *BUILD, "-w", folder], stdout=subprocess.DEVNULL) as process:
                time.sleep(draw.uniform(0, seconds))
                process.kill()
            served += serves(folder, task)
        warmfeed(*BUILD, "-w", folder)
        yield {"rounds": options.rounds, "served_after": served, "the_next_build_serves": serves(folder, task)}


def full(task: Task, kept: Path, options: argparse.Namespace) -> Iterator[dict[str, Any]]:
    """With a little more room each time. The last line of each error is shown."""
    folder, filler = options.disk / "workspace", options.disk / "filler"
    more = kept.with_name("more.parquet")
    task.read("train").with_columns(pl.col("user_id") + "+").write_parquet(more)
    for command in (BUILD, ("import", "--events", more)):
        for room in (0, 2**16, 2**20, 2**22):
            shutil.copytree(kept, folder)
            filler.write_bytes(bytes(max(shutil.disk_usage(folder).free - room, 0)))
            ended = subprocess.run([WARMFEED, *command, "-w", folder], capture_output=True, text=True)
            filler.unlink()
            with Workspace(kept) as before, Workspace(folder) as after:
                same = before.export("events").equals(after.export("events"))
            error = ended.stderr.splitlines()[-1] if ended.returncode else None
            yield {
                "command": command[0],
                "room": room,
                "error": error,
                "same_events": same,
                "serves": serves(folder, task),
            }
            shutil.rmtree(folder)


if __name__ == "__main__":
    parts = {"kills": kills, "full": full}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("task", type=Path)
    parser.add_argument("--keep", type=Path, help="a built workspace of the task")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--disk", type=Path, help="a small, empty file system of its own, such as a tmpfs")
    options = parser.parse_args()
    with built(task := Task(options.task), options.keep) as workspace:
        for row in parts[options.part](task, workspace, options):
            print(json.dumps(row), flush=True)
