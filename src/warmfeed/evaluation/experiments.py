"""The report of an A/B experiment."""

import numpy as np
import polars as pl

from warmfeed.data.feedback import Events, rating_scale, weigh
from warmfeed.data.settings import EventSettings
from warmfeed.metrics.measures import rate_interval
from warmfeed.numerics.rows import Array
from warmfeed.ranking.holdout import SPARSE

_COUNTS = ("served", "seen", "clicks", "all_clicks")
REPORT = pl.Schema(
    {"arm": pl.String(), "slice": pl.String()}
    | dict.fromkeys(("users", "served", "seen", "clicks"), pl.Int64())
    | {"basis": pl.String()}
    | {f"{name}{bound}": pl.Float64() for name in ("click_rate", "clicks_per_user") for bound in ("", "_low", "_high")}
)


def experiment_report(
    pages: pl.DataFrame, events: pl.DataFrame, durations: Array, scale: float, settings: EventSettings
) -> pl.DataFrame:
    """A row for each arm and slice, from the store's `outcomes`. `durations` are those of the events' items.

    `scale` is that of the build's ratings, or 0.
    A user counts in the arm of their first page, and an item once for each user.
    """
    users = pages.group_by("user_id").agg(pl.col("arm", "time", "history").first())
    users = users.with_columns(
        own=pl.col("arm").is_in(pages.filter(pl.col("items").list.len() > 0)["arm"].implode()).not_()
    )
    served = (
        pages.explode("items").group_by("user_id", item_id="items").agg(served_at=pl.col("time").min()).drop_nulls()
    )
    arrays = Events.of(events)
    weight, shown = weigh(arrays, durations, scale or rating_scale(arrays, settings), settings)
    cites = pl.col("request_id").is_in(pages["request_id"].implode()).fill_null(False)
    met = (
        events.with_columns(liked=weight > 0, shown=shown)
        .drop_nulls("item_id")
        .join(users, on="user_id")
        .filter(cites | (pl.col("timestamp") >= pl.col("time")))
        .join(served, on=["user_id", "item_id"], how="left")
        .with_columns(
            ours=pl.col("own")
            | (pl.col("served_at").is_not_null() & (cites | (pl.col("timestamp") >= pl.col("served_at"))))
        )
    )
    item = pl.col("item_id")
    counts = met.group_by("user_id").agg(
        seen=item.filter("ours").n_unique(),
        clicks=item.filter("ours", "liked").n_unique(),
        all_clicks=item.filter("liked").n_unique(),
        impressions=(pl.col("shown") & pl.col("ours")).any(),
    )
    users = users.join(served.group_by("user_id").len("served"), on="user_id", how="left")
    users = users.join(counts, on="user_id", how="left").with_columns(pl.col(_COUNTS).fill_null(0).cast(pl.Int64))
    # Arms compare by what was seen only if the caller reports impressions throughout.
    reported = users.group_by("arm").agg(pl.col("impressions").filter(pl.col("seen") > 0).mean().fill_null(0))
    basis = "seen" if (reported["impressions"] > 0.5).all() else "served"
    sparse = pl.col("history") <= SPARSE
    rows = [
        (arm, name, some.height, *some.select(_COUNTS[:3]).sum().row(0), basis, *_rate(some, basis), *_mean(some))
        for name, among in (("all", pl.lit(True)), ("sparse users", sparse), ("other users", ~sparse))
        for (arm,), some in users.filter(among).sort("arm").group_by("arm", maintain_order=True)
    ]
    return pl.DataFrame(rows, REPORT, orient="row")


def _rate(users: pl.DataFrame, basis: str) -> tuple[float | None, ...]:
    return rate_interval(users["clicks"].to_numpy(), users[basis].to_numpy()) if users[basis].sum() else (None,) * 3


def _mean(users: pl.DataFrame) -> tuple[float | None, ...]:
    clicks = users["all_clicks"].to_numpy()
    if len(clicks) < 2:
        return float(clicks[0]), None, None
    mean, half = float(clicks.mean()), 1.96 * float(clicks.std(ddof=1) / np.sqrt(len(clicks)))
    return mean, max(mean - half, 0.0), mean + half
