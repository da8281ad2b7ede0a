"""The channel for hot stories."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import polars as pl

from warmfeed.numerics.rows import Array, Gate, Rows
from warmfeed.recall.activity import Activity
from warmfeed.recall.batch import Batch
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.channel import Corpus, Learned
from warmfeed.recall.channels.trending import first_open
from warmfeed.signals.stories import HALF_LIFE, reports


class Stories:
    """The newest item of each story in each language, by how many sources had it by then, fading with its age."""

    name: ClassVar[str] = "stories"
    features: ClassVar[tuple[str, ...]] = ("heat", "sources", "followed")
    weight: ClassVar[float] = 0.5
    places: ClassVar[tuple[int, int]] = (15, 0)
    optional: ClassVar[bool] = False
    live: ClassVar[bool] = False

    @classmethod
    def learn(cls, corpus: Corpus) -> Learned:
        return {}

    def __init__(self, learned: Learned, catalog: Catalog, activity: Activity) -> None:
        rows = reports(catalog.frame, catalog.births(activity.debut))
        rows = rows.with_columns(sources=pl.col("first").cum_sum().over("story"))
        self.stories, self.sources = catalog.stories.codes, np.zeros(catalog.size, np.float32)
        self.sources[rows["item"].to_numpy()] = rows["sources"].to_numpy()
        self.heat = ((self.sources - 1).clip(0) / (1 + activity.ages(catalog) / HALF_LIFE) ** 2).astype(np.float32)
        newest = rows.filter(pl.struct("story", "language").is_last_distinct(), pl.col("sources") > 1)[
            "item"
        ].to_numpy()
        self.order = newest[np.argsort(-self.heat[newest], kind="stable")].astype(np.int32)
        self.idle = rows.is_empty()

    def propose(self, batch: Batch, gate: Gate, k: int, k_new: int) -> Rows:
        return first_open(self.order, self.heat, gate, k)

    def measure(self, batch: Batch, candidates: Rows) -> Array:
        items = candidates.columns
        followed = candidates.lookup(batch.anchors, self.stories) * (self.stories[items] >= 0)
        return np.array([self.heat[items], self.sources[items], followed], np.float32)

    def explain(self, batch: Batch, items: Rows) -> Sequence[str | None]:
        return [
            f"hot story: {count:.0f} sources" if count > 1 else None for count in self.sources[items.columns].tolist()
        ]
