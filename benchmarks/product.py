"""Measure Warmfeed as its users meet it, mostly through the command line and from an empty workspace."""

import sys
import sysconfig
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
from processes import run_script, time_command
from scoring import score
from tasks import LIST_LENGTH, Task

WARMFEED = Path(sysconfig.get_path("scripts"), "warmfeed")


def measure_feed(task: Task) -> dict[str, Any]:
    """A quick build, the plain and default feeds of every request, and one user's feed."""
    files = ["--items", task.path("items"), "--events", task.path("train")]
    if task.path("graph").exists():
        files += ["--graph", task.path("graph")]
    with TemporaryDirectory() as scratch:
        workspace, cache, lists = (Path(scratch, name) for name in ("workspace", "cache", "lists.parquet"))
        cache.mkdir()
        build = time_command(WARMFEED, "build", "-w", workspace, *files, "--effort", "quick", cache=cache)
        result: dict[str, Any] = {"build": build}
        recommend = [WARMFEED, "recommend", "-w", workspace, "--requests", task.path("requests"), "-n", LIST_LENGTH]
        for feed, flags in (("plain", ["--plain"]), ("default", [])):
            cost = time_command(*recommend, *flags, "-o", lists, cache=cache)
            rate = task.count("requests") / cost["wall_s"]
            result[feed] = cost | {"users_per_s": rate, "scores": score(task, pl.read_parquet(lists))}
            lists.unlink()
        result["one_user"] = run_script(sys.executable, "latency.py", task.folder, workspace, cache=cache)
    return result


def measure_import(task: Task) -> dict[str, float]:
    with TemporaryDirectory() as scratch:
        cost = time_command(WARMFEED, "import", "-w", Path(scratch, "workspace"), "--events", task.path("train"))
    return cost | {"rows": task.count("train"), "rows_per_s": task.count("train") / cost["wall_s"]}


def measure_help() -> dict[str, float]:
    return {"wall_s": median(time_command(WARMFEED, "--help")["wall_s"] for _ in range(5))}


def measure_encoding(task: Task, peer_python: Path) -> dict[str, Any]:
    if "title" not in pl.read_parquet_schema(task.path("items")):
        return {"skipped": "the items have no titles"}
    from encoding import compare  # loads ONNX Runtime, which nothing else here needs

    return compare(task.path("items"), peer_python)
