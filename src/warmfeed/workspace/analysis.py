"""What is understood of items that are given, a row for each."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import polars as pl

from warmfeed.build.settling import Settling
from warmfeed.data.errors import InputError, ModelError
from warmfeed.encoders.text import TextEncoder
from warmfeed.recall.catalog import AND, COLUMNS
from warmfeed.signals.categories.signal import Categories
from warmfeed.signals.categories.tree import MOST, paths
from warmfeed.signals.comments import SUMS
from warmfeed.signals.entities.signal import ENTITIES, Entities
from warmfeed.signals.identification import Language
from warmfeed.signals.judges import Judges
from warmfeed.signals.passages import Passages
from warmfeed.signals.quality.covers import with_covers
from warmfeed.signals.quality.grading import COSTS
from warmfeed.signals.sight import picture_of, summarised
from warmfeed.signals.syntax import Syntax
from warmfeed.signals.understand import with_vectors
from warmfeed.store.database import Store
from warmfeed.store.reviews import DECISIONS, VERDICTS
from warmfeed.tagging.abstract import built_in
from warmfeed.tagging.pipeline import Asked, Tagging
from warmfeed.tagging.visible import Visible

log = logging.getLogger(__name__)

_TEXTS = pl.List(pl.String)
_MEDIA = ("screen_text", "speech", "media_fault")
SCHEMA = pl.Schema(
    {"item_id": pl.String(), "language": pl.String(), "tokens": _TEXTS, "category": pl.String()}
    | dict.fromkeys(_MEDIA, pl.String())
    | {"language_confidence": pl.Float64(), "category_confidence": pl.Float64(), "entities": ENTITIES}
    | {"lemmas": _TEXTS, "pos": _TEXTS, "keywords": _TEXTS}
    | {name: COLUMNS[name] for name in ("quality", "blocked", "causes", *COSTS, "lifetime", "lifetime_from")}
    | dict.fromkeys(("topic", "image_cluster", "sentiment"), pl.String())
)
_ONLY_GIVEN, _ONLY_STORED = (*_MEDIA, "keywords", "sentiment"), ("story", *SUMS)
KEYWORDS = 5
UNNAMED = "unnamed item "  # starts the id of one that was given with none


@dataclass(frozen=True)
class Analysis:
    """
    Args:
        categories: To choose from, in place of the trained ones, or else those of the stored items, or else ours.
    """

    tagging: Tagging
    encoder: TextEncoder | None
    store: Store | None
    categories: Sequence[str] = ()
    conllu: bool = False

    @property
    def columns(self) -> list[str]:
        return [*SCHEMA, *["conllu"] * self.conllu]

    def of(self, rows: pl.DataFrame) -> pl.DataFrame:
        """`rows` have been through `Sight.of`."""
        if len(self.categories) > MOST:
            raise InputError(f"There are {len(self.categories):,} categories; the limit is {MOST:,}.")
        if not all(map(paths, self.categories)):
            raise InputError("A category to choose from has no name.")
        signals, passages = self.tagging.signals, Passages(rows, self.encoder, keep=False, guessing=True)
        found = signals.read(passages, (Language, Syntax, Entities))
        categories = signals[Categories]
        trained = None if self.categories else categories.trained
        names = (
            trained.tree.leaves
            if trained
            else self.categories or (_stored(self.store, self.store.marks().items) if self.store else ())
        )
        seeds: dict[str, list[str]] = {name: [] for name in names} or built_in()
        try:
            found = found.with_columns(categories.read(passages) if trained else categories.among(passages, seeds))
        except ModelError as error:
            if trained:
                raise
            log.warning("No category is told from text. %s", error)
        if self.categories and self.encoder is None and found["category"].has_nulls():
            log.warning("With no text encoder, only categories that were learned can be told, and only by known words.")
        open_ = found["category"].is_null() if trained else rows["category"].is_null()
        found = self._judged(_pictured(self.tagging, found, seeds, open_), passages)
        passages.items = found.with_columns(pl.when(~pl.col("item_id").str.starts_with(UNNAMED)).then("item_id"))
        return shown(found.with_columns([signals[Syntax].conllu(passages)] if self.conllu else []), self.columns)

    def _judged(self, found: pl.DataFrame, passages: Passages) -> pl.DataFrame:
        """As a build would, by the item's own category alone."""
        signals, sight = self.tagging.signals, self.tagging.sight
        try:
            rows = with_vectors(signals.read(passages, (Judges,)), passages)
        except ModelError as error:
            log.warning("Quality is told by the words alone. %s", error)
            rows = signals.read(Passages(passages.items, None, guessing=True), (Judges,))
        rows = summarised(with_covers(rows, sight.reader.encoder if sight else None, signals.shelf))
        verdicts = self.store.reviews.verdicts(rows["item_id"].to_list()) if self.store else VERDICTS.to_frame()
        rows = Settling(signals.shelf, self.encoder, sight, verdicts).of(rows.with_columns(listed=True))
        bare, asked = rows.with_columns(tags=pl.lit(None, _TEXTS)), Asked(KEYWORDS, source="keywords", quick=True)
        tags = self.tagging.tag(bare, DECISIONS.to_frame(), asked).group_by("row").agg("tag")
        keywords = (
            rows.with_row_index("row").select("row").join(tags, on="row", how="left", maintain_order="left")["tag"]
        )
        return rows.with_columns(*found.select("category", "category_confidence"), keywords=keywords.fill_null([]))


def stored(rows: pl.DataFrame) -> pl.DataFrame:
    """What the served snapshot holds of some items."""
    return shown(rows, [*(name for name in SCHEMA if name not in _ONLY_GIVEN), *_ONLY_STORED])


def shown(rows: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    rows = rows.rename({"words": "tokens"})
    rows = rows.with_columns(pl.lit(None, dtype).alias(name) for name, dtype in SCHEMA.items() if name not in rows)
    return rows.select(columns).with_columns(pl.selectors.float().cast(pl.Float64).round(3))


def _pictured(tagging: Tagging, rows: pl.DataFrame, seeds: dict[str, list[str]], open_: pl.Series) -> pl.DataFrame:
    """The `open_` rows that have pictures get the category whose name fits those best."""
    encoder = tagging.sight.reader.encoder if tagging.sight else None
    if not (encoder and "pictures" in rows.columns and open_.any() and encoder.reads_names):
        return rows
    pictures, said = (
        picture_of(rows["pictures"].to_numpy()),
        {name.replace("/", ", "): near for name, near in seeds.items()},
    )
    best = np.array(list(seeds), object)[Visible(said, encoder.names).deviations(pictures).argmax(axis=1)]
    seen = pl.Series(np.asarray(pictures.any(axis=1))) & open_
    rows = rows.with_columns(category=pl.when(seen).then(pl.Series(best.tolist())).otherwise("category"))
    return rows.with_columns(pl.when(~seen).then(pl.col("^category_confidence$")).name.keep())


@lru_cache(1)
def _stored(store: Store, revision: int) -> tuple[str, ...]:
    """The items' categories, which are read again only when items have changed."""
    names = store.items(columns=["category"])["category"].str.split(AND).explode().str.strip_chars().drop_nulls()
    counts = names.value_counts().sort("count", "category", descending=[True, False])
    return tuple(name for name in counts["category"][:MOST] if paths(name))
