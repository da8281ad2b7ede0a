"""Import, build and serve a task, and a made-up site with many times its events and with vectors for its items."""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
from processes import run_script, time_command
from product import WARMFEED
from scoring import score
from tasks import LIST_LENGTH, Task

from warmfeed import Workspace

WIDTH = 64


def enlarge(task: Task, folder: Path, times: int, items: int) -> None:
    """Each user becomes several, who do the same at the same times, each to any one of an item's look-alikes."""
    rng, own, events = np.random.default_rng(0), task.read("items"), task.read("train")
    origins = np.arange(items) % own.height
    vectors = rng.standard_normal((own.height, WIDTH), np.float32)[origins] + rng.normal(0, 0.3, (items, WIDTH))
    ids = pl.int_range(items, eager=True).cast(pl.String)
    folder.mkdir(parents=True)
    own[origins].with_columns(item_id=ids, vector=vectors.astype(np.float32)).write_parquet(folder / "items.parquet")
    events = events.join(own.select("item_id").with_row_index(), on="item_id", maintain_order="left")
    with pq.ParquetWriter(folder / "train.parquet", events.drop("index").to_arrow().schema) as writer:
        for piece in events.iter_slices(100_000):
            rows = piece[np.arange(piece.height).repeat(times)]
            alike = rows["index"].to_numpy() + own.height * rng.integers(0, items // own.height, rows.height)
            user = pl.format("{}/{}", "user_id", pl.int_range(pl.len()) % times)
            writer.write_table(rows.drop("index").with_columns(user_id=user, item_id=ids[alike]).to_arrow())
    task.read("requests").with_columns(pl.col("user_id") + "/0").write_parquet(folder / "requests.parquet")


def in_shards(task: Task, workspace: Path, shards: int) -> dict[str, object]:
    if not workspace.exists():
        time_command(WARMFEED, "import", "-w", workspace, "--items", task.path("items"), "--events", task.path("train"))
    (workspace / "warmfeed.toml").write_text(f"[build]\nshard_events = {task.count('train') // shards + 1}")
    cost = time_command(WARMFEED, "build", "-w", workspace, "--effort", "quick", "--only", "feed", "--anew")
    lists = Workspace(workspace).recommend(requests=task.read("requests"), n=LIST_LENGTH, plain=True)
    return {"shards": shards, **cost, **score(task, lists)["all"]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path)
    parser.add_argument("folder", type=Path, help="for the made-up task and both workspaces, which later runs reuse")
    parser.add_argument("--times", type=int, default=10)
    parser.add_argument("--items", type=int, default=500_000)
    parser.add_argument("--shards", type=int, nargs="+", help="in place of all that: the task in so many shards")
    options = parser.parse_args()
    if options.shards:
        for count in options.shards:
            print(json.dumps(in_shards(Task(options.task), options.folder / "shards", count)), flush=True)
        sys.exit()
    if not (large := options.folder / "task").exists():
        enlarge(Task(options.task), large, options.times, options.items)
    for name, task in (("usual", Task(options.task)), ("large", Task(large))):
        workspace, found = options.folder / name, {"size": name}
        if not workspace.exists():
            files = "--items", task.path("items"), "--events", task.path("train")
            found["import"] = time_command(WARMFEED, "import", "-w", workspace, *files)
        found["build"] = time_command(WARMFEED, "build", "-w", workspace, "--effort", "quick", "--anew")
        found["feed"] = run_script(sys.executable, "latency.py", task.folder, workspace)
        print(json.dumps(found), flush=True)
