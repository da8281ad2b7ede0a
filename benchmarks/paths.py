"""Time each short piece of work on a copy of a built workspace: as a cold command, as a Python verb, and as a route."""

import argparse
import asyncio
import json
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import httpx
from product import WARMFEED
from servers import copied, serving

from warmfeed import WarmfeedError, Workspace

TITLE, QUERY = "Last-ball six wins the final", "funny cat"
REPEATS, ENOUGH_SECONDS = 20, 3.0


class Work(NamedTuple):
    command: tuple[str, ...] = ()
    verb: Callable[[], object] | None = None
    route: str = ""
    body: Callable[[], object] | None = None  # which makes it a POST


def works(site: Workspace) -> dict[str, Work]:
    item = site.trending(n=1)["item_id"][0]
    others, fresh = site.trending(n=100)["item_id"].to_list(), (f"made-up {number}" for number in count())
    user, titled = site.store.newest_user() or next(fresh), lambda: [{"item_id": next(fresh), "title": TITLE}]

    (nobody := site.path / "nobody.csv").write_text("user_id\nmade-up\n")

    def liked() -> list[dict[str, str]]:
        return [{"user_id": next(fresh), "item_id": item}]

    listed = {
        "recommend": Work((user,), partial(site.recommend, user), f"/v1/feed?user_id={user}"),
        "rank": Work(
            (user, *others), partial(site.rank, user, others), "/v1/rank", lambda: {"user_id": user, "item_ids": others}
        ),
        "similar": Work((item,), partial(site.similar, item), f"/v1/similar?item_id={item}"),
        "search": Work((QUERY,), partial(site.search, QUERY), f"/v1/search?q={QUERY}"),
        "why": Work((user, item), partial(site.why, user, item), f"/v1/why?user_id={user}&item_id={item}"),
        "audience": Work((item,), partial(site.audience, item), f"/v1/audience?item_id={item}"),
        "profile": Work((user,), partial(site.profile, user), f"/v1/profile?user_id={user}"),
        "inspect": Work((item,), partial(site.inspect, item), f"/v1/inspect?item_id={item}"),
        "tag": Work(("--title", TITLE), partial(site.tag, title=TITLE), "/v1/tag", titled),
        "analyze": Work(("--title", TITLE), partial(site.analyze, title=TITLE), "/v1/analyze", titled),
        "tag-rules": Work((), site.tag_rules, "/v1/tag/rules"),
        "exclude": Work((), site.exclude, "/v1/exclusions"),
        "prune": Work((), site.prune),
        "forget": Work(
            ("--users", str(nobody)),
            lambda: site.forget(users=[{"user_id": next(fresh)}]),
            "/v1/forget",
            lambda: [next(fresh)],
        ),
    }
    plain = "trending", "stories", "clusters", "review", "insights", "overview", "changes", "imports", "status", "media"
    found = {name: Work((), getattr(site, name), f"/v1/{name}") for name in plain} | listed
    return {name: work._replace(command=(name, *work.command)) for name, work in found.items()} | {
        "health": Work(route="/health"),
        "metrics": Work(route="/metrics"),
        "one item": Work(route=f"/v1/items/{item}"),
        "one user": Work(route=f"/v1/users/{user}"),
        "Gorse's feed": Work(route=f"/api/recommend/{user}"),
        "Gorse's items": Work(route="/api/items"),
        "Gorse's feedback": Work(route=f"/api/item/{item}/feedback"),
        "an event, then a feed": Work(
            (), lambda: (site.import_(events=liked()), site.recommend(user)), "/v1/events", liked
        ),
        "an item, then a feed": Work((), lambda: (site.import_(titled()), site.recommend(user)), "/v1/items", titled),
    }


def milliseconds(work: Callable[[], object], repeats: int = REPEATS) -> float | None:
    """The median after a first run, which loads and compiles. None if the workspace has nothing for it to work on."""
    times: list[float] = []
    with suppress(WarmfeedError, subprocess.CalledProcessError, httpx.HTTPStatusError):
        work()
        while len(times) < repeats and sum(times) < 1000 * ENOUGH_SECONDS:
            started = time.perf_counter()
            work()
            times.append(1000 * (time.perf_counter() - started))
    return round(median(times), 1) if times else None


def timed(folder: Path, only: list[str], through: list[str]) -> Iterator[dict[str, Any]]:
    """Each interface has a copy of its own, since the last works add events and items."""
    for interface in through:
        with copied(folder) as copy, Workspace(copy) as site:
            chosen = {name: work for name, work in works(site).items() if not only or name in only}
            if interface == "http":
                found = asyncio.run(over_http(copy, chosen))
            elif interface == "python":
                found = {name: milliseconds(work.verb) for name, work in chosen.items() if work.verb}
            else:
                run = partial(subprocess.run, capture_output=True, check=True)
                commands = {
                    name: [WARMFEED, *work.command, "-w", copy] for name, work in chosen.items() if work.command
                }
                found = {name: milliseconds(partial(run, command), 3) for name, command in commands.items()}
        yield {"interface": interface, "ms": found}


async def over_http(folder: Path, chosen: dict[str, Work]) -> dict[str, float | None]:
    async with serving(folder) as (_, client):
        url, key = f"http://127.0.0.1:{client.port}", {"X-API-Key": client.key}
        with httpx.Client(base_url=url, headers=key, timeout=120) as http:

            def ask(work: Work) -> None:
                (http.post(work.route, json=work.body()) if work.body else http.get(work.route)).raise_for_status()

            return {name: milliseconds(partial(ask, work)) for name, work in chosen.items() if work.route}


if __name__ == "__main__":
    interfaces = ["command", "python", "http"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--only", nargs="+", default=[], metavar="WORK")
    parser.add_argument("--through", nargs="+", choices=interfaces, default=interfaces)
    options = parser.parse_args()
    for row in timed(options.workspace, options.only, options.through):
        print(json.dumps(row), flush=True)
