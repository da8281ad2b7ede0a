"""Channels that search a space of item vectors."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np

from warmfeed.numerics.rows import Array, Gate, Rows
from warmfeed.numerics.scan import EXACT_UP_TO, Scan, clusters
from warmfeed.numerics.spaces import co_liked_axes, principal_axes, projected
from warmfeed.recall import content, likeness
from warmfeed.recall.activity import Activity
from warmfeed.recall.batch import Batch
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.channel import Corpus, Learned
from warmfeed.recall.reasons import citing, closest_anchors

CLOSE = 0.2  # the cosine from which a reason may call two items close


class Space(ABC):
    """Cosine to the weighted mean of the anchors. Learned, in a large catalogue: the vectors' `clusters`."""

    features: ClassVar[tuple[str, ...]] = (*likeness.POOLS, "borrowed")
    weight: ClassVar[float] = 1.0
    places: ClassVar[tuple[int, int]] = (10, 15)
    optional: ClassVar[bool] = False
    live: ClassVar[bool] = False
    wording: ClassVar[str] = "close in content to what you {}: {}"

    @classmethod
    def learn(cls, corpus: Corpus) -> Learned:
        learned = cls._learn(corpus)
        return learned | (clusters(cls._placed(learned, corpus.catalog)) if corpus.catalog.size > EXACT_UP_TO else {})

    @classmethod
    @abstractmethod
    def _learn(cls, corpus: Corpus) -> Learned: ...

    @classmethod
    @abstractmethod
    def _placed(cls, learned: Learned, catalog: Catalog) -> Array:
        """Float32 [items, dimensions], of unit length or zero."""

    def __init__(self, learned: Learned, catalog: Catalog, activity: Activity) -> None:
        self.catalog, self.vectors, self._new = catalog, self._placed(learned, catalog), activity.new(catalog)
        self.scan = Scan.of(self.vectors, None if self.idle else learned, self._new)

    @cached_property
    def _new_scan(self) -> Scan:
        return self.scan.for_new(self._new)

    @property
    def idle(self) -> bool:
        return not self.vectors.shape[1]

    def propose(self, batch: Batch, gate: Gate, k: int, k_new: int) -> Rows:
        return (self.scan if k else self._new_scan).nearest(batch.widened or batch.anchors, gate, k, k_new)

    def measure(self, batch: Batch, candidates: Rows) -> Array:
        return likeness.by_vectors(batch.anchors, candidates, self.scan, batch.borrowed)[: likeness.ANCHOR]

    def explain(self, batch: Batch, items: Rows) -> Sequence[str | None]:
        pooled = likeness.by_vectors(batch.anchors, items, self.scan)
        anchors = closest_anchors(batch.anchors, items, pooled, CLOSE)
        return citing(self.catalog, anchors, self.wording)


class Projected(Space):
    """Content vectors, centred and projected, so a new item joins at once. Learned: `centre`, `axes`, and how
    text and pictures are joined.
    """

    @classmethod
    def _learn(cls, corpus: Corpus) -> Learned:
        joining = cls._joining(corpus.catalog)
        vectors = cls._vectors(corpus.catalog, joining)
        return axes | joining if vectors is not None and (axes := cls._axes(vectors, corpus)) else {}

    @classmethod
    def _joining(cls, catalog: Catalog) -> Learned:
        return content.learn(catalog)

    @classmethod
    def _vectors(cls, catalog: Catalog, learned: Learned) -> Array | None:
        return content.vectors(catalog, learned)

    @classmethod
    def _axes(cls, vectors: Array, corpus: Corpus) -> Learned:
        return principal_axes(vectors, 128)

    @classmethod
    def _placed(cls, learned: Learned, catalog: Catalog) -> Array:
        vectors = cls._vectors(catalog, learned) if learned else None
        return np.zeros((catalog.size, 0), np.float32) if vectors is None else projected(vectors, learned)


class Embedding(Projected):
    """The encoders' view of texts and pictures."""

    name: ClassVar[str] = "embedding"


class OwnVectors(Projected):
    """The `vector` column of the items."""

    name: ClassVar[str] = "vectors"

    @classmethod
    def _joining(cls, catalog: Catalog) -> Learned:
        return {}

    @classmethod
    def _vectors(cls, catalog: Catalog, learned: Learned) -> Array | None:
        return catalog.space("vector")


class Taste(Projected):
    """The encoders' view, turned so that what is watched together lies together."""

    name: ClassVar[str] = "taste"
    weight: ClassVar[float] = 0.5
    places: ClassVar[tuple[int, int]] = (10, 25)
    optional: ClassVar[bool] = True

    @classmethod
    def _axes(cls, vectors: Array, corpus: Corpus) -> Learned:
        return co_liked_axes(vectors, corpus.together, 48)
