"""The signals that depend on other items, on reviewers or on the settings: clusters, copies, grades and stories."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from warmfeed.data.errors import ModelError
from warmfeed.encoders.text import TextEncoder
from warmfeed.recall.catalog import COLUMNS, DEFAULT_DOMAIN
from warmfeed.signals import comments, timeliness
from warmfeed.signals.clusters import IMAGES, PURE, TOPICS, Clusters, Kind, clean
from warmfeed.signals.quality import grading
from warmfeed.signals.shelf import Saved, Shelf
from warmfeed.signals.sight import Sight
from warmfeed.signals.stories import WINDOW, with_stories
from warmfeed.store.reviews import VERDICTS

MOST_TOLD = 30_000  # the newest items without a story are given one
_CARRIED = ("story", *comments.SUMS)
_FOR_COPIES = ("item_id", "text_code", "domain", "author", "source", "published_at", "poor_cover")
_FOR_STORIES = ("item_id", "story", "words", "language", "published_at", "^embedding$")


@dataclass(frozen=True)
class Settling:
    """
    Args:
        earlier: Rows of a catalogue. Items keep what they had in it, and are compared with its others.
        learning: Whether these are all of the items, from which clusters may be made.
    """

    shelf: Shelf
    encoder: TextEncoder | None
    sight: Sight | None
    verdicts: pl.DataFrame = field(default_factory=VERDICTS.to_frame)
    earlier: pl.DataFrame = field(default_factory=COLUMNS.to_frame)
    learning: bool = False

    def of(self, rows: pl.DataFrame) -> pl.DataFrame:
        """From understood items."""
        before = self.earlier.filter(pl.col("item_id").is_in(rows["item_id"].implode()))
        rows = rows.join(
            before.select("item_id", *_CARRIED, said="words"), on="item_id", how="left", maintain_order="left"
        )
        rows = rows.with_columns(pl.when(pl.col("said") == pl.col("words")).then("story")).drop("said")
        rows = rows.with_columns(pl.lit(None, dtype).alias(name) for name, dtype in COLUMNS.items() if name not in rows)
        rows = rows.with_columns(
            grading.text_codes(rows), pl.col("domain").fill_null(DEFAULT_DOMAIN).str.to_lowercase()
        )
        if self.encoder and TOPICS.vectors in rows.columns:
            rows = rows.with_columns(self._clusters(TOPICS, self.encoder.space, rows).placed(rows))
        if self.sight and IMAGES.vectors in rows.columns:
            rows = self._pictured(rows, self._clusters(IMAGES, self.sight.reader.encoder.revision, rows))
        rows = grading.graded(self._with_copies(rows), self.verdicts, self.shelf.settings.quality)
        saved = self.shelf.model(timeliness.NAME)
        return timeliness.with_lifetimes(rows.drop("lifetime_from"), saved.manifest["groups"] if saved else {})

    def with_stories(self, rows: pl.DataFrame) -> pl.DataFrame:
        """From settled items."""
        domains = [name for name, domain in self.shelf.settings.domains.items() if domain.stories]
        newsy = pl.col("domain").is_in(domains) & pl.col("listed") & (pl.col("words").list.len() > 0)
        if not rows.select(newsy.any()).item():
            return rows.with_columns(story=pl.lit(None, pl.String))
        told = pl.col("story").is_not_null() & pl.col("listed") & ~pl.col("item_id").is_in(rows["item_id"].implode())
        places = self.earlier.select("published_at", told=told).with_row_index().filter("told")
        others = self.earlier[places.sort("published_at", nulls_last=True, maintain_order=True)["index"].tail(WINDOW)]
        both = pl.concat([some.select(_FOR_STORIES) for some in (others, rows.filter(newsy))], how="diagonal")
        both = both.sort("published_at", nulls_last=True, maintain_order=True)
        old, new = both.drop_nulls("story").tail(WINDOW), both.tail(MOST_TOLD).filter(pl.col("story").is_null())
        new = new.with_columns(with_stories(pl.concat([old, new]), self.encoder).tail(new.height))
        return rows.with_columns(pl.when(newsy).then("story")).update(new["item_id", "story"], on="item_id")

    def _clusters(self, kind: Kind, space: str, rows: pl.DataFrame) -> Clusters:
        try:
            clusters = Clusters.of(kind, self.shelf, space)
        except ModelError:  # a build is the remedy for damaged ones
            if not self.learning:
                raise
            clusters = Clusters(kind, space, None)
        if self.learning and (grown := clusters.grown(rows)) is not clusters and grown.saved:
            self.shelf.keep(kind.name, grown.saved)
            return grown
        return clusters

    def _pictured(self, rows: pl.DataFrame, clusters: Clusters) -> pl.DataFrame:
        """An item with no category takes that of a clean cluster."""
        rows, saved = rows.with_columns(placed := clusters.placed(rows)), clusters.saved
        known: Mapping[object, str] = saved.manifest.get("categories", {}) if saved else {}
        if saved and self.learning:
            given = rows.filter("listed").select(placed.name, pl.when(_is_given(rows)).then("category"))
            if (found := clean(*given)) != known:
                self.shelf.keep(IMAGES.name, Saved(saved.manifest | {"categories": (known := found)}, saved.arrays))
        if not known or self.shelf.settings.signals.category_confidence > PURE:
            return rows
        theirs = pl.when(pl.col("category").is_null()).then(placed.replace_strict(known, default=None))
        sure = pl.coalesce(pl.when(theirs.is_not_null()).then(PURE), "^category_confidence$")
        return rows.with_columns(category=pl.coalesce("category", theirs), category_confidence=sure)

    def _with_copies(self, rows: pl.DataFrame) -> pl.DataFrame:
        codes = rows["text_code"].drop_nulls().implode()
        before = self.earlier.filter("listed", pl.col("text_code").is_in(codes)).select(_FOR_COPIES)
        both = pl.concat([before, rows.filter("listed").select(_FOR_COPIES)])
        both = (
            both.with_row_index("place")
            .with_columns(pl.col("place").min().over("item_id"))
            .unique("item_id", keep="last")
        )
        copies = (both := both.sort("place"))["item_id"].filter(grading.copied(both)).implode()
        copy = pl.when(pl.col("item_id").is_in(copies)).then(pl.col("copy").clip(grading.COPIED)).otherwise("copy")
        return rows.with_columns(copy)


def _is_given(rows: pl.DataFrame) -> pl.Expr:
    return pl.col("category_confidence") == 1 if "category_confidence" in rows.columns else pl.lit(True)
