"""Channels that match what items share with a user's anchors: words, tags, authors, graph nodes."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from warmfeed.numerics.kernels import kernel
from warmfeed.numerics.rows import Array, Gate, Rows, top_products
from warmfeed.recall import likeness
from warmfeed.recall.activity import Activity
from warmfeed.recall.batch import Batch
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.channel import Corpus, Learned
from warmfeed.recall.reasons import by_way_of, citing, closest_anchors

PROFILE_TERMS = 80
FAN_OUT = 200  # items that one term leads to, and as many new ones, so that a tag on everything costs little


class SharedTerms:
    """Learns nothing: the catalogue is its index, so a new item joins at once."""

    name: ClassVar[str]
    features: ClassVar[tuple[str, ...]] = (*likeness.POOLS, "borrowed")
    weight: ClassVar[float] = 0.7
    places: ClassVar[tuple[int, int]] = (10, 10)
    optional: ClassVar[bool] = False
    worth_saying: ClassVar[float] = 0.0  # the cosine past which a reason cites a shared term
    live: ClassVar[bool] = False

    @classmethod
    def learn(cls, corpus: Corpus) -> Learned:
        return {}

    def __init__(self, learned: Learned, catalog: Catalog, activity: Activity) -> None:
        terms = catalog.terms[self.name]
        self.spelled: list[str] = terms.names.gather(terms.common).to_list()
        # Among equal matches the livelier and the newer item comes first.
        lively = 1 + 0.05 * np.log1p(activity.trend * catalog.size) + 0.05 / (1 + activity.ages(catalog) / 86400)
        self._index(catalog, activity, terms.shared, len(terms.common), lively)

    def _index(self, catalog: Catalog, activity: Activity, vectors: Rows, width: int, lively: Array) -> None:
        self.catalog, self.vectors, self.width = catalog, vectors, width
        holders = self.vectors.transposed(self.width)
        holders = holders.weighted(holders.values * (lively * catalog.listed)[holders.columns])
        gate = Gate(np.ones(catalog.size, bool), Rows.empty(self.width), activity.new(catalog))
        self.holders, self.best_holders = holders, capped(holders, gate)
        self.every_term = np.ones(self.width, bool)
        self.nearly_all = 0.9 * np.count_nonzero(catalog.listed)

    @property
    def idle(self) -> bool:
        return not len(self.vectors.columns)

    def propose(self, batch: Batch, gate: Gate, k: int, k_new: int) -> Rows:
        everything = Gate(self.every_term, Rows.empty(batch.size), self.every_term)
        profiles = top_products(batch.widened or batch.anchors, self.vectors, everything, PROFILE_TERMS)
        # Under a filter, none of a term's best items may be left.
        holders = self.best_holders if np.count_nonzero(gate.allowed) >= self.nearly_all else self.holders
        return top_products(profiles, holders, gate, k, k_new)

    def measure(self, batch: Batch, candidates: Rows) -> Array:
        return likeness.by_terms(batch.anchors, candidates, self.vectors, self.width, batch.borrowed)[: likeness.ANCHOR]

    def explain(self, batch: Batch, items: Rows) -> Sequence[str | None]:
        anchors, terms = self.shared(batch, items)
        return self._worded(anchors, items.columns, terms)

    def shared(self, batch: Batch, items: Rows) -> tuple[Array, Array]:
        """Each item's closest anchor and the rarest term of both, or -1."""
        pooled = likeness.by_terms(batch.anchors, items, self.vectors, self.width)
        anchors = closest_anchors(batch.anchors, items, pooled, self.worth_saying)
        return anchors, _rarest_shared(anchors, items.columns, *self.vectors)

    def _worded(self, anchors: Array, items: Array, terms: Array) -> Sequence[str | None]:
        return [self.spelled[term] if term >= 0 else None for term in terms.tolist()]


class Tags(SharedTerms):
    """Categories, and tags: given ones, and predicted ones by their chances."""

    name: ClassVar[str] = "tags"
    places: ClassVar[tuple[int, int]] = (10, 15)

    def _worded(self, anchors: Array, items: Array, terms: Array) -> Sequence[str | None]:
        tags = self.catalog.terms[self.name]
        sure = _sure(anchors, items, np.where(terms < 0, -1, tags.common[terms]), *tags.held).tolist()
        named = zip(super()._worded(anchors, items, terms), sure, strict=True)
        return [name if certain or not name else f"likely {name}" for name, certain in named]


class Authors(SharedTerms):
    """Authors and sources."""

    name: ClassVar[str] = "authors"
    weight: ClassVar[float] = 0.3


class Graph(SharedTerms):
    """Neighbours in the imported graph."""

    name: ClassVar[str] = "graph"

    def _worded(self, anchors: Array, items: Array, terms: Array) -> Sequence[str | None]:
        cited, nodes = citing(self.catalog, anchors, "you {} {}"), super()._worded(anchors, items, terms)
        return [
            anchor and node and by_way_of(self.catalog, anchor, node) for anchor, node in zip(cited, nodes, strict=True)
        ]


class Clustered(SharedTerms):
    """Clusters of texts and of pictures."""

    name: ClassVar[str] = "clusters"
    weight: ClassVar[float] = 0.3
    places: ClassVar[tuple[int, int]] = (5, 5)
    optional: ClassVar[bool] = True


class Words(SharedTerms):
    """TF-IDF over titles and descriptions."""

    name: ClassVar[str] = "words"
    weight: ClassVar[float] = 0.5
    places: ClassVar[tuple[int, int]] = (15, 25)
    worth_saying: ClassVar[float] = 0.1

    def _worded(self, anchors: Array, items: Array, terms: Array) -> Sequence[str | None]:
        cited, words = citing(self.catalog, anchors, "because you {} {}"), super()._worded(anchors, items, terms)
        return [anchor and f"{anchor}, which also says “{word}”" for anchor, word in zip(cited, words, strict=True)]


def capped(holders: Rows, gate: Gate) -> Rows:
    """Terms x items, with the rows that are too long cut to their best."""
    long = np.flatnonzero(holders.sizes > 2 * FAN_OUT)
    best = top_products(Rows.singles(long), holders, gate, FAN_OUT, FAN_OUT)
    width = len(gate.allowed)
    keep = (holders.sizes <= 2 * FAN_OUT).repeat(holders.sizes)
    keep[np.searchsorted(holders.owners * width + holders.columns, long[best.owners] * width + best.columns)] = True
    return holders.where(keep)


@kernel
def _rarest_shared(anchors: Array, items: Array, bounds: Array, terms: Array, values: Array) -> Array:
    found = np.full(len(items), -1, np.int32)
    for pair in range(len(items)):
        if anchors[pair] < 0:
            continue
        best = np.float32(0)
        for mine in range(bounds[items[pair]], bounds[items[pair] + 1]):
            if values[mine] > best:
                for theirs in range(bounds[anchors[pair]], bounds[anchors[pair] + 1]):
                    if terms[mine] == terms[theirs]:
                        best, found[pair] = values[mine], terms[mine]
    return found


@kernel
def _sure(anchors: Array, items: Array, wanted: Array, bounds: Array, terms: Array, chances: Array) -> Array:
    """Whether both of each pair have their term for certain."""
    sure = np.ones(len(items), np.bool_)
    for pair in range(len(items)):
        if wanted[pair] < 0:
            continue
        for item in (anchors[pair], items[pair]):
            for entry in range(bounds[item], bounds[item + 1]):
                sure[pair] &= terms[entry] != wanted[pair] or chances[entry] >= 1
    return sure
