"""The trending peer, which also fills the gaps in the other peers' lists."""

import math

import polars as pl
from tasks import LIST_LENGTH, REQUEST, Task

# Shares of the log rather than durations, because some logs have an order and no times.
WINDOWS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0)


def make_chart(task: Task, window: float) -> pl.DataFrame:
    """Each domain's items by their events in the newest share of the log, then in all of it."""
    recent = task.liked.tail(math.ceil(window * task.liked.height))
    return (
        task.read("items")
        .select("item_id", "domain")
        .join(recent.group_by("item_id").len("recent"), on="item_id", how="left")
        .join(task.liked.group_by("item_id").len("ever"), on="item_id", how="left")
        .sort("recent", "ever", "item_id", descending=True, nulls_last=True)
        .select("item_id", "domain", place=pl.int_range(pl.len()).over("domain"))
    )


def trending_lists(task: Task, chart: pl.DataFrame) -> pl.DataFrame:
    """The top of the chart for each request, less what the user has already engaged with."""
    return _cut(
        task.read("requests")
        .join(task.liked.group_by("user_id").len("seen"), on="user_id", how="left")
        .with_columns(place=pl.int_ranges(LIST_LENGTH + pl.col("seen").fill_null(0)))
        .explode("place")
        .join(chart, on=["domain", "place"])
        .join(task.liked, on=["user_id", "item_id"], how="anti")
        .sort("place")
    )


def fill_gaps(lists: pl.DataFrame, trending: pl.DataFrame) -> pl.DataFrame:
    """Complete short and missing lists from the trending ones."""
    both = pl.concat(rows.sort("rank").select(*REQUEST, "item_id") for rows in (lists, trending))
    return _cut(both.unique(keep="first", maintain_order=True))


def _cut(ordered: pl.DataFrame) -> pl.DataFrame:
    ranked = ordered.select(*REQUEST, "item_id", rank=pl.int_range(pl.len()).over(REQUEST) + 1)
    return ranked.filter(pl.col("rank") <= LIST_LENGTH)
