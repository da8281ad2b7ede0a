"""Time each page of the dashboard in headless Chromium: `dashboard.py WORKSPACE`. It prints one JSON object."""

import asyncio
import json
import shutil
import sys
import time
from pathlib import Path
from urllib.parse import quote

from load import HOST, Client
from playwright.sync_api import sync_playwright
from servers import serving

import warmfeed

LOADS = 3


def pages(folder: Path) -> list[str]:
    with warmfeed.Workspace(folder) as workspace:
        user = quote(workspace.store.newest_user() or "")
        item, title = (quote(text) for text in workspace.store.listing.items(1)["item_id", "title"].row(0))
    names = [f"playground?user_id={user}", f"playground?user_id={user}&why={item}", f"item?item_id={item}"]
    names += ["catalogue", f"catalogue?q={title}", "catalogue?show=hidden", "review", "insights", "stories", "clusters"]
    return ["/", *(f"/dashboard/{name}" for name in (*names, f"user?user_id={user}", "evaluation", "changes"))]


def timed(client: Client, paths: list[str]) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(base_url=f"http://{HOST}:{client.port}", extra_http_headers={"X-API-Key": client.key})
        for path in paths * LOADS:
            started = time.perf_counter()
            if not page.goto(path).ok:
                raise RuntimeError(f"{path} failed")
            seconds.setdefault(path, []).append(round(time.perf_counter() - started, 2))
    return seconds


async def main(folder: Path) -> None:
    paths = pages(folder)
    async with serving(folder) as (_, client):
        print(json.dumps(await asyncio.to_thread(timed, client, paths)))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
