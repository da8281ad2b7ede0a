"""What to make more of: each tag's share of the items, against its share of the likes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import polars as pl

from warmfeed.numerics.rows import Rows
from warmfeed.recall.catalog import TAG
from warmfeed.recall.eligibility import Filters, eligible
from warmfeed.workspace.lists import Lister

PRIOR_ITEMS = 3  # of average appeal, which every tag is taken to have beside its own
APART, LEAST_LIKES = 1.5, 10  # the ratio from which advice is given, and the likes, had or due, that it takes


def supply_and_consumption(lister: Lister, filters: Filters) -> pl.DataFrame:
    """The widest gap first. A predicted tag counts by its chance, and items that have aged out count too."""
    sources, tags, (listed, published, _) = lister.pipeline.sources, lister.catalog.terms["tags"], lister.availability
    offered = listed & ~(published > lister.now) & ~lister.pipeline.rules.blocked
    among = eligible(sources, offered, replace(filters, exclude=()), Rows.empty(1)).allowed
    held, fans = tags.held.where(among[tags.held.owners]), sources.activity.fans
    total_items, total_likes = max(int(among.sum()), 1), max(float(fans[among].sum()), 1)
    weights = {"items": 1, "live_items": lister.available[held.owners], "likes": fans[held.owners]}
    sums = {name: np.bincount(held.columns, held.values * weight, tags.width) for name, weight in weights.items()}
    rows = pl.DataFrame({"tag": tags.names, **sums}).filter(pl.col("tag").str.starts_with(TAG), pl.col("items") > 0)
    items, likes, usual = pl.col("items"), pl.col("likes"), total_likes / total_items
    ratio = (likes / usual + PRIOR_ITEMS) / (items + PRIOR_ITEMS)
    advice = (
        pl.when(ratio >= APART, likes >= LEAST_LIKES)
        .then(pl.lit("make more"))
        .when(ratio <= 1 / APART, items * usual >= LEAST_LIKES)
        .then(pl.lit("make less"))
    )
    rows = rows.with_columns(
        pl.col("tag").str.strip_prefix(TAG),
        supply=items / total_items,
        consumption=likes / total_likes,
        ratio=ratio,
        advice=advice,
    )
    rows = rows.sort(pl.col("supply") - pl.col("consumption"), "tag")
    return rows.with_columns(pl.col(*weights, "ratio").round(2), pl.col("supply", "consumption").round(6))
