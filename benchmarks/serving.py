"""Measure `warmfeed serve` over loopback: speed under load, writes through `kill -9`, and memory over time."""

import asyncio
import itertools
import json
import math
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
import uvloop
from load import Client, Sample, after, closed_loop, open_loop, summary
from servers import Server, Traffic, built, copied, serving, warmfeed
from tasks import Task

RATES = (150, 500)
TARGET_P99_MS = 40
EVENTS_PER_SECOND, EVENT_BATCH = 500, 50
BULK_BATCHES = (100, 1000)
REBUILD_MINUTES = 0.25  # long enough that the next rebuild does not start before this one is swapped in
LONGEST_REBUILD_SECONDS, LONGEST_SWAP_SECONDS, AFTER_SWAP_SECONDS = 3600, 300, 2

Result = dict[str, Any]


@dataclass(frozen=True)
class Options:
    workspace: Path | None = None
    workers: int = 1
    seconds: float = 30
    rounds: int = 20
    requests: int = 100_000
    swaps: int = 10


def measure_service(part: str, task: Task, options: Options) -> Result:
    with built(task, options.workspace) as workspace:
        return uvloop.run(SERVICE_PARTS[part](task, workspace, options))


async def speed(task: Task, workspace: Path, options: Options) -> Result:
    traffic = Traffic(task)
    result: Result = {"users": len(traffic.users), "workers": options.workers, "seconds": options.seconds}
    with copied(workspace) as folder:
        async with serving(folder, options.workers) as (_, client):
            result |= await _feeds(client, traffic, options.seconds)
    with copied(workspace, REBUILD_MINUTES) as folder:
        async with serving(folder, options.workers) as (server, client):
            result["rebuild"] = await _rebuild(server, client, traffic, folder)
    result["events"] = {}
    for size in BULK_BATCHES:
        with copied(workspace) as folder:
            async with serving(folder, options.workers) as (_, client):
                result["events"][str(size)] = await _events_alone(client, traffic, size, options.seconds / 2)
    return result


async def _beside_events(
    client: Client, traffic: Traffic, feeds: Awaitable[list[Sample]], until: Callable[[], bool]
) -> tuple[list[Sample], Result]:
    batches = open_loop(client, traffic.batches(client, EVENT_BATCH), EVENTS_PER_SECOND / EVENT_BATCH, until, seed=1)
    samples, written = await asyncio.gather(feeds, batches)
    return samples, summary(samples) | {"event_batches": summary(written)}


async def _at_rate(
    client: Client, traffic: Traffic, rate: float, until: Callable[[], bool]
) -> tuple[list[Sample], Result]:
    samples, found = await _beside_events(client, traffic, open_loop(client, traffic.feeds(client), rate, until), until)
    print(
        f"  {rate:.0f} feeds/s: p99 {found.get('p99_ms', 0):.1f} ms, {found['failed_requests']} failed", file=sys.stderr
    )
    return samples, found


async def _feeds(client: Client, traffic: Traffic, seconds: float) -> Result:
    async def trial(rate: float, seconds: float) -> Result:
        found = (await _at_rate(client, traffic, rate, after(seconds)))[1]
        await client.call("GET", "/v1/feed")  # it queues behind any that were given up on
        failed = found["failed_requests"] + found["event_batches"]["failed_requests"]
        held[rate] = not failed and found["p99_ms"] < TARGET_P99_MS
        return found

    held: dict[float, bool] = {}
    await closed_loop(client, traffic.feeds(client), 4, after(min(seconds / 5, 3)))
    rates = {str(rate): await trial(rate, seconds) for rate in RATES}
    until = after(seconds / 3)
    _, flat_out = await _beside_events(client, traffic, closed_loop(client, traffic.feeds(client), 64, until), until)

    # Bisect between the highest rate that held and the lowest above it that cannot.
    low = max((rate for rate, good in held.items() if good), default=0)
    high = min((rate for rate in held if rate > low), default=max(flat_out["per_s"], low))
    for _ in range(4):
        rate = math.ceil((low + high) / 2)
        await trial(rate, max(seconds / 3, 10 / rate))
        low, high = (rate, high) if held[rate] else (low, rate)
    return {"rates": rates, "flat_out": flat_out, "sustained_per_s": low}


async def _rebuild(server: Server, client: Client, traffic: Traffic, folder: Path) -> Result:
    """From the start of a scheduled rebuild until a little after its snapshot is served."""
    await closed_loop(client, traffic.feeds(client), 4, after(1))
    before, outcome = (await client.call("GET", "/health"))["snapshot"], folder / "snapshots" / "last-rebuild.json"
    outcome.unlink(missing_ok=True)
    await client.call("POST", "/v1/events", traffic.events(1))
    await server.says("A rebuild has started")

    async def watch() -> float:
        """Gives the time at which the new snapshot was there to be loaded."""
        newer = folder / "snapshots" / f"{before + 1:06}"
        async with asyncio.timeout(LONGEST_REBUILD_SECONDS):
            while not (newer.exists() or outcome.exists()):
                await asyncio.sleep(0.05)
            published = time.perf_counter()
            while not outcome.exists():
                await asyncio.sleep(0.05)
        if newer.exists():
            await _served(client, before + 1)
        await asyncio.sleep(AFTER_SWAP_SECONDS)
        return published

    watching = asyncio.create_task(watch())
    samples, found = await _at_rate(client, traffic, RATES[0], watching.done)
    swap = summary([sample for sample in samples if sample.due >= watching.result()])
    return found | {"swap": swap, "build": json.loads(outcome.read_text())}


async def _served(client: Client, snapshot: int) -> None:
    async with asyncio.timeout(LONGEST_SWAP_SECONDS):
        while (await client.call("GET", "/health"))["snapshot"] != snapshot:
            await asyncio.sleep(0.2)


async def _events_alone(client: Client, traffic: Traffic, size: int, seconds: float) -> Result:
    before = (await client.call("GET", "/v1/status"))["events"]
    found = summary(await closed_loop(client, traffic.batches(client, size), 4, after(seconds)))
    stored = (await client.call("GET", "/v1/status"))["events"] - before
    if stored < (found["requests"] - found["failed_requests"]) * size:
        raise RuntimeError(f"only {stored:,} of the acknowledged events were stored")
    return found | {"events_per_s": found["per_s"] * size}


async def crashes(task: Task, workspace: Path, options: Options) -> Result:
    """A batch that got no answer is sent again after the restart, as a client would. No other is ever sent twice."""
    traffic, acknowledged, in_doubt, outcomes = Traffic(task), [], [], Counter()

    async def write(client: Client) -> None:
        status = 200
        while status:
            batch = traffic.events(EVENT_BATCH)
            status, _ = await client.send(client.request("POST", "/v1/events", batch))
            if status == 200:
                acknowledged.extend(event["event_id"] for event in batch)
            else:
                in_doubt.append(batch)

    with copied(workspace) as folder:
        for left in reversed(range(options.rounds + 1)):
            async with serving(folder) as (server, client):
                while in_doubt:
                    batch = in_doubt.pop()
                    new = (await client.call("POST", "/v1/events", batch))["new"]
                    outcomes["absent" if new == len(batch) else "torn" if new else "stored"] += 1
                    acknowledged.extend(event["event_id"] for event in batch)
                if left:
                    writers = asyncio.gather(*(write(client) for _ in range(4)))
                    await asyncio.sleep(traffic.random.uniform(0.3, 2))
                    server.process.kill()
                    await writers
        warmfeed("export", "-w", folder, "--events", folder / "events.parquet")
        stored = Counter(pl.read_parquet(folder / "events.parquet", columns=["event_id"])["event_id"].drop_nulls())
    return {
        "rounds": options.rounds,
        "acknowledged": len(acknowledged),
        "lost": sum(not stored[event_id] for event_id in acknowledged),
        "doubled": sum(stored[event_id] > 1 for event_id in acknowledged),
        "unanswered_batches": {name: outcomes[name] for name in ("stored", "absent", "torn")},
    }


async def soak(task: Task, workspace: Path, options: Options) -> Result:
    """Stretches of mixed requests, with new items before each and a swap of snapshots during all but the first."""
    if sys.platform != "linux":
        return {"skipped": "memory is read from Linux's /proc"}
    traffic, items, samples, resident = Traffic(task), task.read("items"), [], []
    titles = items["title"].drop_nulls().to_list() if "title" in items.columns else []

    def mixed(client: Client) -> Iterator[bytes]:
        feeds, batches = traffic.feeds(client), traffic.batches(client, 10)
        while True:
            yield from itertools.islice(feeds, 17)
            yield client.request("GET", "/v1/similar", item_id=traffic.random.choice(known))
            yield client.request("GET", "/v1/trending")
            yield next(batches)

    async def swap(client: Client, number: int) -> None:
        await _served(client, (await client.call("POST" if number % 2 else "DELETE", "/v1/rollback"))["snapshot"])

    known, stretches = items["item_id"].to_list(), options.swaps + 1
    with copied(workspace) as folder:
        warmfeed("build", "-w", folder, "--effort", "quick")
        async with serving(folder) as (server, client):
            started_mb, requests = server.memory_mb(), mixed(client)
            for number in range(stretches):
                fresh = traffic.random.choices(titles or ["a new clip"], k=10)
                rows = [{"item_id": f"soak-{number}-{n}", "title": f"{t} {number}/{n}"} for n, t in enumerate(fresh)]
                await client.call("POST", "/v1/items", rows)
                count = options.requests * (number + 1) // stretches - len(samples)
                load = closed_loop(client, itertools.islice(requests, count), 8)
                samples += (await asyncio.gather(load, *([swap(client, number)] if number else [])))[0]
                resident.append(server.memory_mb())
                print(f"  {len(samples):,} requests, {number} swaps: {resident[-1]:.0f} MB", file=sys.stderr)
            encoder = "onnxruntime" in Path(f"/proc/{server.process.pid}/maps").read_text()
            peak = server.memory_mb("VmHWM")
    memory = {"started_mb": started_mb, "resident_mb": resident, "peak_mb": peak}
    return summary(samples) | memory | {"swaps": options.swaps, "encoder_loaded": encoder}


SERVICE_PARTS = {"serving": speed, "crashes": crashes, "soak": soak}
