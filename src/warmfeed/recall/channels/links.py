"""Channels that follow item-to-item links made from behaviour."""

from collections.abc import Sequence
from typing import ClassVar

from warmfeed.graph import cooccurrence
from warmfeed.numerics.rows import Array, Gate, Rows, top_products
from warmfeed.recall import likeness
from warmfeed.recall.activity import Activity
from warmfeed.recall.batch import Batch
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.channel import Corpus, Learned
from warmfeed.recall.reasons import citing, closest_anchors


class Links:
    """Learned: `bounds`, `columns` and `values` of items x items."""

    name: ClassVar[str]
    features: ClassVar[tuple[str, ...]] = likeness.POOLS
    weight: ClassVar[float] = 0.5
    places: ClassVar[tuple[int, int]] = (20, 0)
    optional: ClassVar[bool] = True
    live: ClassVar[bool] = False

    @classmethod
    def learn(cls, corpus: Corpus) -> Learned:
        return corpus.links(cls.name)._asdict()

    def __init__(self, learned: Learned, catalog: Catalog, activity: Activity) -> None:
        self.catalog = catalog
        self.links = Rows(**learned).padded(catalog.size)

    @property
    def idle(self) -> bool:
        return not len(self.links.columns)

    def propose(self, batch: Batch, gate: Gate, k: int, k_new: int) -> Rows:
        return top_products(batch.anchors, self.links, gate, k, k_new)

    def measure(self, batch: Batch, candidates: Rows) -> Array:
        return likeness.by_links(batch.anchors, candidates, self.links)[: likeness.BORROWED]

    def explain(self, batch: Batch, items: Rows) -> Sequence[str | None]:
        return citing(self.catalog, self.linked(batch, items), "because you {} {}")

    def linked(self, batch: Batch, items: Rows) -> Array:
        """The anchor with the strongest link to each item, or -1."""
        return closest_anchors(batch.anchors, items, likeness.by_links(batch.anchors, items, self.links))


class Neighbours(Links):
    """Items that the same users like."""

    name: ClassVar[str] = "neighbours"
    weight: ClassVar[float] = 1.0
    places: ClassVar[tuple[int, int]] = (30, 0)
    optional: ClassVar[bool] = False  # it lends short histories their neighbours


class Swing(Links):
    """Items that otherwise unlike users agree on."""

    name: ClassVar[str] = "swing"
    places: ClassVar[tuple[int, int]] = (10, 0)


class Transitions(Links):
    """What users go on to next."""

    name: ClassVar[str] = "transitions"


class TwoHops(Links):
    """What is liked close to what is liked close to an anchor."""

    name: ClassVar[str] = "two-hops"

    @classmethod
    def learn(cls, corpus: Corpus) -> Learned:
        return cooccurrence.two_hops(corpus.together, k=150)._asdict()
