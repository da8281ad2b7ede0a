"""Time one user's feed, in process. As a script it times Warmfeed: `latency.py TASK WORKSPACE RESULT.json`."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import polars as pl
from tasks import LIST_LENGTH, Task

USERS = 300


def time_users(task: Task, recommend: Callable[[str], object]) -> dict[str, float]:
    """Median times over users with a history. Each is asked for once, so that no cache of lists can answer."""
    histories = task.liked.filter(pl.len().over("user_id") > 1)  # SASRec refuses a user with one event
    known = task.read("requests").join(histories, on="user_id", how="semi")["user_id"].unique().sort()
    # Even steps rather than a random draw, so that both environments time the same users.
    first, *users = known.gather_every(max(1, len(known) // USERS)).head(USERS + 1)
    recommend(first)  # loads models and compiles
    wall, cpu = [], []
    for user_id in users:
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        recommend(user_id)
        wall.append(time.perf_counter() - wall_start)
        cpu.append(time.process_time() - cpu_start)
    return {"users": len(users), "wall_ms": 1000 * median(wall), "cpu_ms": 1000 * median(cpu)}


if __name__ == "__main__":
    import warmfeed  # not at the top, because the peers' environment imports this file too

    folder, workspace, output = map(Path, sys.argv[1:])
    feed = partial(warmfeed.Workspace(workspace).recommend, n=LIST_LENGTH)
    output.write_text(json.dumps(time_users(Task(folder), feed)))
