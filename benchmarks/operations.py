"""Measure how a workspace bears long use: 90 simulated days, going on after 1% more data, and a backup under load."""

import argparse
import json
import shutil
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any

import numpy as np
import polars as pl
from processes import time_command
from product import WARMFEED
from scoring import score
from servers import Traffic, built, copied, serving, warmfeed
from tasks import LIST_LENGTH, Task

from warmfeed import Workspace
from warmfeed.store.served import Page

START = datetime(2030, 1, 1, tzinfo=UTC)
DAYS, MEASURED = 90, (15, 30, 45, 60, 75, 90)
RETENTION = "[retention]\nevent_days = 30\nexpired_item_days = 14\n"
LIFETIME, STAY, PAGE = 14, 20, 10  # the days of an item and of a user, and the impressions of one visit


@contextmanager
def on_day(day: float) -> Iterator[None]:
    import time_machine

    with time_machine.travel(START + timedelta(day)):
        yield


class Site:
    """A steady stream: each day as many items and users come as go. Titles are the task's, each used once."""

    def __init__(self, task: Task, events: int) -> None:
        self.titles = task.read("items")["title"].drop_nulls().unique(maintain_order=True).shuffle(0)
        self.visits, self.items, self.users = events // PAGE, events // 100, events // 100

    def day(self, day: int) -> tuple[pl.DataFrame, pl.DataFrame, list[Page]]:
        rng, dawn = np.random.default_rng(day), START + timedelta(day)
        numbers = np.arange(day * self.items, (day + 1) * self.items)
        items = pl.DataFrame({"item_id": numbers.astype(str), "title": self.titles[numbers % len(self.titles)]})
        items = items.with_columns(
            author=pl.Series(numbers % 200).cast(pl.String), published_at=dawn, expires_at=dawn + timedelta(LIFETIME)
        )
        users = rng.integers(max(day + 1 - STAY, 0) * self.users, (day + 1) * self.users, self.visits)
        shown = rng.integers(max(day + 1 - LIFETIME, 0) * self.items, numbers[-1] + 1, (self.visits, PAGE))
        clicked = rng.random(shown.shape) < np.where(shown % 5 == users[:, None] % 5, 0.7, 0.07)
        seconds = np.sort(rng.integers(0, 86_000, self.visits))
        events = pl.DataFrame(
            {
                "user_id": users.repeat(PAGE).astype(str),
                "item_id": shown.ravel().astype(str),
                "event": np.where(clicked.ravel(), "click", "impression"),
                "timestamp": dawn.timestamp() + (seconds[:, None] + np.arange(PAGE)).ravel(),
            }
        )
        pages = [
            Page(
                request_id=(name := rng.bytes(16).hex()),
                session=name,
                time=dawn + timedelta(seconds=int(second)),
                kind="feed",
                items=tuple(map(str, some)),
                user_id=str(user),
            )
            for user, some, second in zip(users, shown, seconds, strict=True)
        ]
        return items, events, pages


def days(task: Task, folder: Path, options: argparse.Namespace) -> Iterator[dict[str, Any]]:
    """Each day has an import and a build. Copies are timed at the end, each in a process of its own."""
    site, live = Site(task, options.events), folder / "live"
    live.mkdir()
    (live / "warmfeed.toml").write_text(RETENTION)
    for day in range(1, DAYS + 1):
        with on_day(day), Workspace(live) as workspace:
            items, events, pages = site.day(day - 1)
            workspace.import_(items, events)
            workspace.store.served.add(pages)
            if day in MEASURED:
                workspace.close()
                shutil.copytree(live, folder / str(day))
            report = workspace.build(effort="quick")
        print(f"day {day}: {report['start']}, {report['seconds']} s", file=sys.stderr)
    for day in MEASURED:
        cost = time_command(sys.executable, __file__, "build-on-day", folder / str(day), "--day", day)
        with Workspace(folder / str(day)) as workspace:
            status = workspace.status()
        disk = {f"{part}_mb": status["disk_bytes"][part] / 1e6 for part in ("store", "snapshots", "cache")}
        total = sum(path.stat().st_size for path in (folder / str(day)).rglob("*")) / 1e6
        yield {"day": day, "events": status["build"]["events"], **cost, "disk_mb": total, **disk}


def warm(task: Task, folder: Path, options: argparse.Namespace) -> Iterator[dict[str, Any]]:
    """The newest 1% of the events come late, and so do the 1% of the items that appear last."""
    items, events = task.read("items"), task.read("train")
    events = events.sort("timestamp", maintain_order=True) if "timestamp" in events.columns else events
    early = events.head(int(events.height / 1.01))
    debuts = events.with_row_index().group_by("item_id").agg(pl.col("index").min())
    order = items.join(debuts, on="item_id", how="left", maintain_order="left")["index"].arg_sort(nulls_last=True)
    with Workspace(folder / "first") as workspace:
        workspace.import_(items[order.head(int(items.height / 1.01)).sort()], early)

    def measured(name: str, *command: str) -> dict[str, Any]:
        cost = time_command(WARMFEED, *command, "-w", folder / name)
        with Workspace(folder / name) as workspace:
            lists = workspace.recommend(requests=task.read("requests"), n=LIST_LENGTH, plain=True)
            start = workspace.status()["build"]["start"]
        return {"build": name, "start": start, **cost, "ndcg@10": score(task, lists)["all"]["ndcg@10"]}

    build = "build", "--only", "feed", "--effort", options.effort
    yield measured("first", *build)
    with Workspace(folder / "first") as workspace:
        workspace.import_(items, events[early.height :])
    for name, command in {"refresh": ("refresh",), "retrain": build, "from nothing": (*build, "--anew")}.items():
        shutil.copytree(folder / "first", folder / name)
        yield measured(name, *command)


def backup(task: Task, folder: Path, options: argparse.Namespace) -> Iterator[dict[str, Any]]:
    """The copy then gets the batches that came after it, and must give the original's feeds."""
    import asyncio

    traffic, acknowledged, enough = Traffic(task), [], Event()

    def write(url: str, key: str) -> None:
        import httpx

        with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}, timeout=60) as http:
            while not enough.is_set():
                http.post("/v1/events", json=(batch := traffic.events(50))).raise_for_status()
                acknowledged.append((time.monotonic(), batch))

    async def under_load(original: Path) -> tuple[float, float]:
        async with serving(original) as (_, client):
            with ThreadPoolExecutor(4) as pool:
                writers = [pool.submit(write, f"http://127.0.0.1:{client.port}", client.key) for _ in range(4)]
                try:
                    await asyncio.sleep(5)
                    began = time.monotonic()
                    warmfeed("backup", folder / "backup", "-w", original)
                    return began, time.monotonic()
                finally:
                    enough.set()
                    for writer in writers:
                        writer.result()

    with built(task, options.keep) as kept, copied(kept) as original:
        began, ended = asyncio.run(under_load(original))
        restoring = time_command(WARMFEED, "restore", folder / "backup", "-w", folder / "restored")
        before = {event["event_id"] for moment, batch in acknowledged if moment < began for event in batch}
        times = np.array([began, *sorted(moment for moment, _ in acknowledged if moment > began)])
        with Workspace(original) as one, Workspace(folder / "restored") as other:
            held = other.export("events")["event_id"].drop_nulls()
            later = one.export("events").filter(~pl.col("event_id").is_in(held.implode()))
            other.import_(events=later)
            requests = task.read("requests").head(2_000)
            same = one.recommend(requests=requests).equals(other.recommend(requests=requests))
    yield {
        "backup_s": ended - began,
        "restore_s": restoring["wall_s"],
        "acknowledged_before": len(before),
        "missing": len(before - set(held)),
        "events_a_second_meanwhile": 50 * int((times <= ended).sum()) / (ended - began),
        "longest_pause_s": float(np.diff(times).max()),
        "same_feeds": same,
    }


if __name__ == "__main__":
    parts = {"days": days, "warm": warm, "backup": backup}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=[*parts, "build-on-day"])
    parser.add_argument("task", type=Path)
    parser.add_argument("--events", type=int, default=10_000, help="a day")
    parser.add_argument("--effort", default="standard")
    parser.add_argument("--keep", type=Path, help="a built workspace of the task, for backup")
    parser.add_argument("--day", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.part == "build-on-day":
        with on_day(options.day), Workspace(options.task) as opened:
            opened.build(effort="quick", anew=True)
    else:
        with TemporaryDirectory() as scratch:
            for row in parts[options.part](Task(options.task), Path(scratch), options):
                print(json.dumps(row), flush=True)
