"""Made-up sites whose structure is known, and workspaces built from them."""

import json
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import scipy.linalg  # noqa: F401 - it has a BLAS of its own, which must be loaded to be limited
from threadpoolctl import threadpool_limits

from tests.tiny_encoder import make_tiny_encoder
from warmfeed import Workspace

threadpool_limits(1, "blas")  # on matrices this small, further threads only wait for each other

START = datetime(2024, 1, 1, tzinfo=UTC)
WORDS = {
    "cricket": "wicket bowler innings batsman umpire boundary",
    "cooking": "recipe noodles simmer garlic kitchen dumpling",
    "travel": "island voyage passport hostel mountain backpack",
    "music": "guitar chorus melody drummer concert rhythm",
    "science": "quantum fossil telescope enzyme molecule orbit",
    "gaming": "joystick speedrun dungeon pixel arcade respawn",
}
TOPICS = list(WORDS)
SLANG = {name: f"make{(place + 1) % len(TOPICS)}0" for place, name in enumerate(TOPICS)}
PER_TOPIC, USERS = 80, 600
UNWATCHED = 5  # the last items of each topic have no events
CLICKED_IF_OWN, CLICKED_IF_OTHER = 0.8, 0.03
AFTER = 20 * 1440  # the minute at which the planted log ends


def at(minutes: float) -> datetime:
    return START + timedelta(minutes=minutes)


def topic(id_: str) -> str:
    """The ids of items and of planted users start with their topic."""
    return id_.partition("-")[0]


def share(lists: pl.DataFrame, wanted: str) -> float:
    """How much of a list is on one topic."""
    return float(np.mean([topic(id_) == wanted for id_ in lists["item_id"]]))


def ids(rows: pl.DataFrame) -> list[str]:
    return rows["item_id"].to_list()


def videos(per_topic: int, topics: list[str] = TOPICS) -> pl.DataFrame:
    """Items such as `cricket-3`, whose title, tag, category and author all tell their topic."""
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "item_id": f"{name}-{number}",
            "title": " ".join([*rng.choice(WORDS[name].split(), 3, replace=False), f"{name[:3]}{number}"]),
            "tags": [name],
            "category": f"{'outdoors' if name in ('cricket', 'travel') else 'indoors'}/{name}",
            "author": f"{name}-maker{number % 8}",
            "language": "en",
        }
        for number in range(per_topic)
        for name in topics
    )


def did(user: str, *items: str, event: str = "click", minute: float = 0, **columns) -> list[dict]:
    """One user's events, a minute apart."""
    return [
        {"user_id": user, "item_id": item, "event": event, "timestamp": at(minute + step), **columns}
        for step, item in enumerate(items)
    ]


@dataclass(frozen=True)
class World:
    items: pl.DataFrame
    events: pl.DataFrame
    graph: pl.DataFrame
    users: pl.DataFrame


@cache
def planted() -> World:
    """Users such as `cricket-fan6` are shown 24 items, half of their own topic, and click on little else."""
    rng = np.random.default_rng(1)
    items = videos(PER_TOPIC)
    kinds = np.arange(items.height) % len(TOPICS)
    vectors = np.eye(8)[kinds] + rng.normal(scale=0.1, size=(items.height, 8))
    items = items.with_columns(vector=pl.Series(vectors.tolist()))
    appeal = rng.lognormal(sigma=0.7, size=items.height) * (
        np.arange(items.height) // len(TOPICS) < PER_TOPIC - UNWATCHED
    )
    names, rows = ids(items), []
    for user in range(USERS):
        own = kinds == user % len(TOPICS)
        odds = appeal * np.where(own, len(TOPICS) - 1, 1)
        shown = rng.choice(items.height, 24, replace=False, p=odds / odds.sum())
        clicked = rng.random(24) < np.where(own[shown], CLICKED_IF_OWN, CLICKED_IF_OTHER)
        minutes = np.sort(rng.uniform(0, AFTER, 24)).round()
        fan = f"{TOPICS[user % len(TOPICS)]}-fan{user}"
        rows += [
            (fan, names[item], "click" if hit else "impression", at(minute))
            for item, hit, minute in zip(shown, clicked, minutes, strict=True)
        ]
    events = pl.DataFrame(rows, ["user_id", "item_id", "event", "timestamp"], orient="row")
    graph = items.select(head="item_id", relation=pl.lit("about"), tail=pl.col("tags").list.first() + " (the subject)")
    users = pl.DataFrame({"user_id": [f"{name}-declared" for name in TOPICS], "interests": TOPICS})
    return World(items, events.sort("timestamp", maintain_order=True), graph, users)


def new_workspace(
    folder: Path, settings: str = "", text_model: Path | str = "", image_model: Path | str = ""
) -> Workspace:
    folder.mkdir(parents=True, exist_ok=True)
    models = f"text_model = {json.dumps(str(text_model))}\nimage_model = {json.dumps(str(image_model))}"
    (folder / "warmfeed.toml").write_text(f"{models}\nthreads = 1\n{settings}")
    return Workspace(folder)


def built(folder: Path, items=None, events=None, *, settings: str = "", text_model: Path | str = "", **tables):
    workspace = new_workspace(folder, settings, text_model)
    workspace.build(items, events, effort="quick", **{"only": "feed"} | tables)
    return workspace


def tiny_model(tmp_path_factory) -> Path:
    folder = tmp_path_factory.getbasetemp() / "tiny-model"
    return folder if folder.exists() else make_tiny_encoder(folder)


def planted_folder(tmp_path_factory) -> Path:
    """The planted site, built once for all tests. Those that change it take a `planted_copy`."""
    folder = tmp_path_factory.getbasetemp() / "planted"
    if not (folder / "snapshots").exists():
        built(folder, **vars(planted()), text_model=tiny_model(tmp_path_factory)).close()
    return folder


def planted_copy(tmp_path_factory, settings: str = "") -> Workspace:
    folder = shutil.copytree(planted_folder(tmp_path_factory), tmp_path_factory.mktemp("copy") / "planted")
    return new_workspace(folder, settings, tiny_model(tmp_path_factory))


@cache
def shop() -> World:
    """Users such as `music-fan3` buy, search and watch within an hour. No word or tag tells a product's topic.

    Products are named like `music-product7`, and a search for a topic is one of `SLANG`, which no video has.
    """
    rng = np.random.default_rng(2)
    films = videos(40).with_columns(domain=pl.lit("video"))
    products = pl.DataFrame(
        {"item_id": f"{name}-product{number}", "title": f"thing{number} make{place}{number % 3}", "domain": "product"}
        for number in range(20)
        for place, name in enumerate(TOPICS)
    )
    rows = []
    for user in range(900):
        name, minute = TOPICS[user % len(TOPICS)], rng.uniform(0, AFTER)
        items = [f"{name}-{number}" for number in rng.choice(40, 5, replace=False)]
        items += [f"{name}-product{number}" for number in rng.choice(20, 3, replace=False)]
        fan = f"{name}-fan{user}"
        rows += [{"user_id": fan, "query": SLANG[name], "event": "search", "timestamp": at(minute - 1)}]
        rows += did(fan, *rng.permutation(items).tolist(), minute=minute)
    events = pl.DataFrame(rows, infer_schema_length=None).sort("timestamp")
    return World(pl.concat([films, products], how="diagonal"), events, None, None)
