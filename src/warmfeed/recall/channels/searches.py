"""The channel for what users have searched for."""

from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np

from warmfeed.numerics.rows import Array, Gate, Rows, top_products
from warmfeed.numerics.scan import Scan
from warmfeed.numerics.spaces import principal_axes, projected
from warmfeed.recall.activity import Activity
from warmfeed.recall.batch import Batch
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.channel import Corpus, Learned
from warmfeed.recall.reasons import searched_for
from warmfeed.recall.trail import Query

CLOSE = 0.3  # the match from which an item is cited, and counts as found


class Searched:
    """A query matches an item by meaning, in any language, or by words and tags. Learned: `centre` and `axes`."""

    name: ClassVar[str] = "searches"
    features: ClassVar[tuple[str, ...]] = ("match",)
    weight: ClassVar[float] = 1.0
    places: ClassVar[tuple[int, int]] = (25, 5)
    optional: ClassVar[bool] = False
    live: ClassVar[bool] = False
    idle = False

    @classmethod
    def learn(cls, corpus: Corpus) -> Learned:
        texts = corpus.catalog.space("embedding")
        return {} if texts is None else principal_axes(texts, 128)

    def __init__(self, learned: Learned, catalog: Catalog, activity: Activity) -> None:
        self.learned, self.catalog = learned, catalog
        self.lively = (1 + 0.1 * np.log1p(activity.trend * catalog.size)).astype(np.float32)

    @cached_property
    def scan(self) -> Scan | None:
        """Made when first asked for, since many sites log no searches."""
        texts = self.catalog.space("embedding")
        return Scan.of(projected(texts, self.learned)) if self.learned and texts is not None else None

    def propose(self, batch: Batch, gate: Gate, k: int, k_new: int) -> Rows:
        asked = batch.searches
        if not len(asked.columns):
            return Rows.empty(batch.size)
        vectors, spelled = self._read(batch, asked)
        each, apart = Rows.singles(np.arange(len(asked.columns))), gate._replace(barred=gate.barred.take(asked.owners))
        found = top_products(each, spelled, apart, k, k_new)
        if self.scan:
            found = found.joined(self.scan.nearest(each, apart, k, k_new, vectors))
        pairs = np.unique(asked.owners[found.owners] * self.catalog.size + found.columns)
        found = Rows.grouped(*np.divmod(pairs, self.catalog.size), batch.size)
        found = found.weighted(self.measure(batch, found)[0] * self.lively[found.columns])
        return top_products(Rows.singles(np.arange(batch.size)), found, gate, k, k_new)

    def measure(self, batch: Batch, candidates: Rows) -> Array:
        return self._matches(batch, candidates).max(axis=0, initial=0, keepdims=True)

    def explain(self, batch: Batch, items: Rows) -> Sequence[str | None]:
        matches, asked = self._matches(batch, items), batch.searches
        reasons: list[str | None] = [None] * len(items.columns)
        for at, owner in zip(np.flatnonzero(found := matches.any(axis=0)), items.owners[found], strict=True):
            reasons[at] = searched_for(batch.searched.queries[~asked.row(owner)[matches[:, at].argmax()]])
        return reasons

    def _matches(self, batch: Batch, candidates: Rows) -> Array:
        """Of each of a user's searches with each of their candidates [searches, candidates], faded by its age."""
        asked = batch.searches
        matches = np.zeros((asked.sizes.max(initial=0), len(candidates.columns)), np.float32)
        if not len(asked.columns):
            return matches
        vectors, spelled = self._read(batch, asked)
        for search, (user, place) in enumerate(zip(asked.owners.tolist(), asked.places.tolist(), strict=True)):
            items = candidates.row(user)
            match = Rows.of(np.array([len(items)]), items).lookup(spelled.take(np.array([search])))
            if self.scan:
                match = np.maximum(match, self.scan.steps[items] @ (vectors[search] * self.scan.scales))
            matches[place, slice(*candidates.bounds[user : user + 2])] = match * (match >= CLOSE) * asked.values[search]
        return matches

    def _read(self, batch: Batch, asked: Rows) -> tuple[Array, Rows]:
        """Each search's vector, and the items that it spells out [searches x items]."""
        if (held := batch.shared.get(self)) is None:
            queries = [batch.searched.queries[~query] for query in asked.columns.tolist()]
            vectors = np.zeros((len(queries), len(self.learned.get("centre", ()))), np.float32)
            for row, query in enumerate(queries if self.scan else ()):
                vectors[row] = 0 if query.vector is None else query.vector
            spelled = Rows.stack([self._spelled(query) for query in queries])
            held = batch.shared[self] = projected(vectors, self.learned) if self.scan else vectors, spelled
        return held

    def _spelled(self, query: Query) -> Rows:
        """Items by their share of the query's words, the rare ones counting most, or by having it as a tag."""
        words, tags = self.catalog.terms["words"], self.catalog.terms["tags"]
        said = np.array([words.numbers.get(word, -1) for word in dict.fromkeys(query.words)], np.int64)
        holders, rarity = words.holders.take(known := said[said >= 0]), words.rarity[known]
        shares = rarity / (rarity.sum() + 0.5 * np.log(self.catalog.size + 1) * np.count_nonzero(said < 0) + 1e-6)
        matches = np.bincount(holders.columns, shares[holders.owners], self.catalog.size).astype(np.float32)
        for label in self.catalog.tag_terms(query.text):
            matches[tags.having(label)] = 1
        items = np.flatnonzero(matches >= CLOSE)
        return Rows.of(np.array([len(items)]), items, matches[items])
