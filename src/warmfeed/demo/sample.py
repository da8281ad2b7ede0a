"""The demo's sample: short videos in eight languages, and four weeks of viewers watching them.

All of it is made up. A language model wrote the titles and tags, the channels do not exist and the viewers are
simulated, so it shows how Warmfeed behaves and says nothing about its accuracy on a real feed.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from importlib.resources import files

import numpy as np
import polars as pl
from numpy.typing import NDArray

START = datetime(2025, 3, 3, tzinfo=UTC)
DAY = 86_400
SPAN = 28 * DAY
VIEWERS = 1_500
VISITS = 5_000
SHOWN = 6  # videos in one visit
PACE = 90  # seconds from one video to the next

NEW_VIDEO = {
    "item_id": "video-new",
    "title": "Last-ball six wins the street cricket final",
    "language": "en",
    "author": "channel-new-1",
    "duration": 42.0,
}
PRODUCTS = {
    "product-1": "Balcony garden kit with tomato seeds and potting soil",
    "product-2": "Watering can for plants",
}
SEARCH = "guitar song"


@dataclass(frozen=True)
class Sample:
    """Made-up tables in Warmfeed's input format. Times are UTC, and `tags` and `interests` are joined by `|`.

    Attributes:
        items: The catalogue, without `new_video`. A video's topic is the child part of its category.
        events: Clicks, likes, shares, dislikes and unclicked impressions, in time order.
        users: The language and interests that some viewers declared.
        tastes: Every viewer's true `languages` and `topics`, as lists. For checking feeds, not for import.
        new_video: One untagged, uncategorised English cricket video, published after the last event.
        newcomer: Two clicks on Hindi cooking videos by a user with no other history, after the last event.
        products: Two things for gardening, in a domain of their own.
        shopper: A user who searches for music and then buys both products, and who has watched nothing.
    """

    items: pl.DataFrame
    events: pl.DataFrame
    users: pl.DataFrame
    tastes: pl.DataFrame
    new_video: pl.DataFrame
    newcomer: pl.DataFrame
    products: pl.DataFrame
    shopper: pl.DataFrame


def make_sample(seed: int = 0) -> Sample:
    """Simulate viewers of the bundled videos. The same seed gives the same sample."""
    rng = np.random.default_rng(seed)
    items = pl.read_csv(files(__package__).joinpath("videos.csv").read_bytes())
    # A tenth are there from the start, so that the first viewers have something to choose from.
    published = rng.permutation(np.linspace(-0.1 * SPAN, SPAN - DAY / 2, items.height).clip(min=0)).astype(np.int64)
    items = items.with_columns(published_at=_times(published), duration=rng.integers(15, 80, items.height) * 1.0)

    topic = items["category"].str.split("/").list.last()
    languages, speaks = _draw_tastes(rng, items["language"], chances=(0.45, 0.4, 0.15))
    topics, follows = _draw_tastes(rng, topic, chances=(0.35, 0.4, 0.25))
    user_ids = pl.Series("user_id", [f"viewer-{number:04d}" for number in range(1, VIEWERS + 1)])
    tastes = pl.DataFrame({"user_id": user_ids, "languages": languages, "topics": topics})

    viewer, video, second = _draw_showings(rng, speaks, follows, published)
    showings = pl.DataFrame({"user_id": user_ids[viewer], "item_id": items["item_id"][video], "at": _times(second)})
    events = _draw_reactions(rng, showings, speaks[viewer, video], follows[viewer, video])

    users = tastes.filter(rng.random(VIEWERS) < 0.3).select(
        "user_id", language=pl.col("languages").list.first(), interests=pl.col("topics").list.head(2).list.join("|")
    )
    end: datetime = events["timestamp"][-1]
    new_video = pl.DataFrame([{**NEW_VIDEO, "published_at": end + timedelta(minutes=1)}], schema=items.schema)
    newcomer = items.filter(topic == "cooking", language="hi")[:2].select(
        user_id=pl.lit("newcomer"),
        item_id="item_id",
        timestamp=pl.Series([end + timedelta(minutes=minutes) for minutes in (2, 3)]),
        event=pl.lit("click"),
    )
    products = pl.DataFrame({"item_id": list(PRODUCTS), "title": list(PRODUCTS.values()), "domain": "product"})
    shopper = pl.DataFrame(
        {
            "user_id": "shopper",
            "item_id": [None, *PRODUCTS],
            "query": [SEARCH, None, None],
            "timestamp": [end + timedelta(minutes=minutes) for minutes in (4, 5, 6)],
            "event": ["search", "purchase", "purchase"],
        }
    )
    return Sample(items, events, users, tastes, new_video, newcomer, products, shopper)


def _times(seconds: NDArray[np.int64]) -> pl.Series:
    return pl.Series((int(START.timestamp()) + seconds) * 1_000_000).cast(pl.Datetime("us", "UTC"))


def _draw(rng: np.random.Generator, log_weights: NDArray[np.floating], count: int) -> NDArray[np.intp]:
    """Draw `count` columns for each row, by weight and without replacement (the Gumbel top-k trick)."""
    return np.argsort(-(log_weights + rng.gumbel(size=log_weights.shape)), axis=1)[:, :count]


def _draw_tastes(
    rng: np.random.Generator, values: pl.Series, chances: tuple[float, float, float]
) -> tuple[pl.Series, NDArray[np.bool_]]:
    """Give each viewer one, two or three of the videos' values. Returns them, and the viewers x videos matches."""
    names, codes, counts = np.unique(values.to_numpy().astype(str), return_inverse=True, return_counts=True)
    drawn = _draw(rng, np.tile(np.log(counts), (VIEWERS, 1)), 3)
    sizes = rng.choice([1, 2, 3], VIEWERS, p=chances)
    chosen = np.zeros((VIEWERS, len(names)), dtype=bool)
    np.put_along_axis(chosen, drawn, np.arange(3) < sizes[:, None], axis=1)
    lists = pl.DataFrame({"drawn": names[drawn].tolist(), "size": sizes})
    return lists.select(pl.col("drawn").list.head(pl.col("size"))).to_series(), chosen[:, codes]


def _draw_showings(
    rng: np.random.Generator, speaks: NDArray[np.bool_], follows: NDArray[np.bool_], published: NDArray[np.int64]
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.int64]]:
    """Choose who visits when, and what they come across. Returns the viewer, video and second of each showing."""
    activity = rng.lognormal(sigma=1.0, size=VIEWERS)
    returning = rng.choice(VIEWERS, VISITS - VIEWERS, p=activity / activity.sum())
    viewer = np.concatenate([np.arange(VIEWERS), returning])
    # The audience grows with the catalogue; otherwise the first videos would collect most of the clicks.
    start = (np.sqrt(rng.random(VISITS)) * (SPAN - SHOWN * PACE)).astype(np.int64)

    age = (start[:, None] - published) / DAY  # visits x videos
    popularity = rng.normal(scale=0.8, size=len(published))
    appeal = (3.5 * speaks + 3.8 * follows + popularity)[viewer] + 1.5 * np.exp(-np.abs(age) / 3)
    video = _draw(rng, np.where(age >= 0, appeal, -np.inf), SHOWN)
    return np.repeat(viewer, SHOWN), video.ravel(), (start[:, None] + PACE * np.arange(SHOWN)).ravel()


def _draw_reactions(
    rng: np.random.Generator, showings: pl.DataFrame, speaks: NDArray[np.bool_], follows: NDArray[np.bool_]
) -> pl.DataFrame:
    """Turn showings into events. A like or a share follows its click, and nobody is shown a video twice."""
    chance = np.select([speaks & follows, follows, speaks], [0.85, 0.4, 0.2], default=0.05)
    clicked = rng.random(showings.height) < chance
    feeling = rng.random(showings.height)
    reactions = [
        ("impression", 0, ~clicked),
        ("click", 0, clicked),
        ("dislike", 5, ~clicked & ~follows & (feeling < 0.04)),
        ("like", 20, clicked & follows & (feeling < 0.3)),
        ("share", 30, clicked & follows & (feeling < 0.07)),
    ]
    first = showings.select(pl.col("at").rank("ordinal").over("user_id", "item_id") == 1).to_series().to_numpy()
    return pl.concat(
        showings.filter(first & happened).select(
            "user_id", "item_id", timestamp=pl.col("at") + timedelta(seconds=delay), event=pl.lit(name)
        )
        for name, delay, happened in reactions
    ).sort("timestamp", maintain_order=True)
