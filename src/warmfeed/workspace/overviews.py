"""The hot stories, the clusters and the comments, as people see them."""

from __future__ import annotations

from pathlib import Path

import polars as pl

from warmfeed.build.inputs import encoder_for
from warmfeed.build.material import read_comments
from warmfeed.data.errors import InputError
from warmfeed.data.progress import Progress
from warmfeed.data.settings import Settings
from warmfeed.numerics.rows import Rows
from warmfeed.recall.eligibility import Filters
from warmfeed.signals import stories
from warmfeed.signals.clusters import IMAGES, TOPICS, clean
from warmfeed.signals.identification import Language
from warmfeed.signals.passages import Passages, item_texts
from warmfeed.signals.shelf import Shelf
from warmfeed.signals.syntax import Syntax
from warmfeed.signals.understand import Signals, with_vectors
from warmfeed.workspace.lists import Lister

SHOWN = 20  # items of a story or cluster


def hot_stories(lister: Lister, filters: Filters, n: int) -> pl.DataFrame:
    """Every source that may be served counts, and the `filters` choose the items that are shown."""
    catalog, sources = lister.catalog, lister.pipeline.sources
    with_stories = {name for name, domain in lister.settings.domains.items() if domain.stories}
    if catalog.size and not with_stories & {*catalog.domains.names}:
        raise InputError(
            f"No item is in a domain that has stories. Give them the domain news, "
            f"or set stories = true under [domains.{catalog.main_domain}] in warmfeed.toml and build."
        )
    rows, allowed = (
        stories.reports(catalog.frame, catalog.births(sources.activity.debut)),
        lister.gate([], filters, Rows.empty(1)).allowed,
    )
    found = stories.hottest(rows.filter(lister.available[rows["item"].to_numpy()]), lister.now)
    shown = found.with_columns(items=pl.col("item").list.len()).explode("item", empty_as_null=False)
    shown = shown.filter(allowed[shown["item"].to_numpy()])
    shown = shown.hstack(catalog.frame["item_id", "title", "language"][shown["item"]])
    found = shown.group_by("story", maintain_order=True).agg(
        pl.col("score", "growth", "sources", "items", "title").first(),
        languages=pl.col("language").unique().sort(),
        item_ids=pl.col("item_id").reverse().head(SHOWN),
    )
    return found.head(n).select("story", pl.int_range(1, pl.len() + 1).alias("rank"), pl.exclude("story"))


def stories_of(items: pl.DataFrame, folder: Path, settings: Settings) -> pl.DataFrame:
    """Of items that are given, taken by their `published_at` and otherwise in their order."""
    if (texts := item_texts(items)).null_count() == items.height:
        raise InputError("The items have no title or description. Name your column with --column THEIRS=title.")
    rows = items.filter(texts.is_not_null()).sort("published_at", nulls_last=True, maintain_order=True)
    passages = Passages(rows, encoder_for(texts, settings, folder), Progress("Encoding texts"), keep=False)
    rows = with_vectors(Signals(Shelf(folder, settings)).read(passages, (Language, Syntax)), passages)
    rows = rows.select(
        "item_id", stories.with_stories(rows.with_columns(story=pl.lit(None, pl.String)), passages.encoder)
    )
    return items.select("item_id").join(rows, on="item_id", how="left", maintain_order="left")


def clusters(lister: Lister) -> pl.DataFrame:
    """The largest first, each with its liveliest items, and its category if it has a clean one."""
    rows = lister.catalog.frame["item_id", "category", TOPICS.column, IMAGES.column]
    rows = rows.with_columns(trend=lister.pipeline.sources.activity.trend).filter(lister.available)
    rows, parts = rows.sort("trend", descending=True, maintain_order=True), []
    for kind in (TOPICS, IMAGES):
        label = pl.col(kind.column)
        found = rows.drop_nulls(kind.column).group_by(label).agg(items=pl.len(), item_ids=pl.col("item_id").head(SHOWN))
        category = label.replace_strict(clean(*rows[kind.column, "category"]), default=None, return_dtype=pl.String)
        said = label.str.extract_groups(r"(?s)^(?<kind>\w+): (?<name>.*) \((?<id>\d+)\)$").struct.unnest()
        parts.append(found.with_columns(said, category=category).with_columns(pl.col("id").cast(pl.Int32)))
    found = pl.concat(parts, how="diagonal").sort("kind", "items", "id", descending=[True, True, False])
    return found.select("kind", "id", "name", "items", "category", "item_ids")


def comments(lister: Lister) -> pl.DataFrame:
    view = lister.view
    found = read_comments(lister.store, lister.store.marks().events, view.tagging.signals, view.encoder)
    return found.select("user_id", "item_id", "timestamp", "text", "spam", pl.col("sentiment").round(3))
