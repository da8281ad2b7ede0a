"""Items of every domain, and queries, described alike for a network: by content vector, terms and domain."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from warmfeed.nn.session import Graph
from warmfeed.numerics.packing import flattened, group_of, packed_text, unpacked_text
from warmfeed.numerics.rows import Array, Rows
from warmfeed.recall.catalog import OWN_FIELDS, Catalog
from warmfeed.recall.channel import Learned
from warmfeed.recall.towers.inputs import contents_of, learn_spaces, query_contents
from warmfeed.recall.trail import Query, Trail

MOST_TERMS, LEAST_HOLDERS = 30_000, 3
PLACES = 24  # for an item's terms
_BLOCK = 8_192  # items
MAIN, SEARCH, DOMAINS = 0, 7, 8  # kinds of thing: the domains by size, of which the smallest share one, and searches


@dataclass(frozen=True)
class Things:
    """What was `learned` of a catalogue holds for any later state of it."""

    catalog: Catalog
    learned: Learned

    @classmethod
    def learn(cls, catalog: Catalog) -> Things:
        own = {field: catalog.terms[field] for field in OWN_FIELDS}
        counts = {field: np.bincount(terms.held.columns, minlength=terms.width) for field, terms in own.items()}
        least = np.sort(np.concatenate(list(counts.values())))[-MOST_TERMS - 1 : -MOST_TERMS].max(initial=0) + 1
        terms = {field: np.flatnonzero(held >= max(least, LEAST_HOLDERS)) for field, held in counts.items()}
        sizes = np.bincount(catalog.domains.codes)
        names = [catalog.main_domain, *(catalog.domains.names[code] for code in np.argsort(-sizes, kind="stable"))]
        domains = {"domains": packed_text(list(dict.fromkeys(names))[:SEARCH])}
        return cls(catalog, learn_spaces(catalog) | flattened({"terms": terms}) | domains)

    @cached_property
    def contents(self) -> Array:
        return contents_of(self.catalog, self.learned)

    @property
    def terms(self) -> int:
        return sum(len(kept) for kept in group_of(self.learned, "terms").values())

    @cached_property
    def _numbers(self) -> dict[str, Array]:
        """For each field, each term's row among the embeddings, or -1."""
        numbers, first = {}, 0
        for field in OWN_FIELDS:
            numbers[field], kept = np.full(self.catalog.terms[field].width, -1), self.learned[f"terms/{field}"]
            numbers[field][kept], first = first + np.arange(len(kept)), first + len(kept)
        return numbers

    @cached_property
    def _held(self) -> Rows:
        """Items x embedded terms. Each field has the same say, and within it the rare terms have more."""
        held = Rows.empty(self.catalog.size)
        for field, numbers in self._numbers.items():
            terms = self.catalog.terms[field].vectors
            held = held.joined(terms._replace(columns=numbers[terms.columns]).where(numbers[terms.columns] >= 0))
        return Rows.of(held.sizes, *held[1:]).best(PLACES)[0]

    @cached_property
    def _domains(self) -> Array:
        known = {name: code for code, name in enumerate(unpacked_text(self.learned["domains"]))}
        codes = [known.get(name, SEARCH - 1) for name in self.catalog.domains.names]
        return np.array(codes, np.int64)[self.catalog.domains.codes]

    def domains(self, things: Array) -> Array:
        return np.where(things < 0, SEARCH, self._domains[things.clip(0)])

    def described(self, things: Array, queries: Sequence[Query] = ()) -> dict[str, Array]:
        """Of `things` in ascending order, by the names that `Describer` takes them under."""
        asked, items = [queries[~thing] for thing in things[things < 0].tolist()], things[things >= 0]
        contents, held = self.contents[items], self._held.take(items)
        if asked:
            contents = np.vstack([query_contents(asked, self.learned, contents.shape[1]), contents])
            held = Rows.stack([*map(self._words, asked), held])
        terms = {"terms": held.dense(held.columns.astype(np.int64)), "shares": held.dense(held.values)}
        return {"contents": contents, **terms, "domains": self.domains(things)}

    def readable(self, trail: Trail) -> Trail:
        """Without the searches of which it can tell nothing."""
        if not trail.queries:
            return trail
        told = np.array([query.vector is not None or len(self._words(query).columns) > 0 for query in trail.queries])
        return trail.where((trail.steps.columns >= 0) | told[(~trail.steps.columns).clip(0)])

    def _words(self, query: Query) -> Rows:
        words = self.catalog.terms["words"]
        said = np.array([words.numbers[word] for word in dict.fromkeys(query.words) if word in words.numbers], np.int64)
        said = said[self._numbers["words"][said] >= 0][:PLACES]
        shares = words.rarity[said] / (np.linalg.norm(words.rarity[said]) + 1e-6)
        return Rows.of(np.array([len(said)]), self._numbers["words"][said], shares)


class Table:
    """A trained network's vectors of things. Its graph takes their descriptions, and with `ids` [items + 1] those."""

    def __init__(self, things: Things, graph: Graph, ids: Array | None = None) -> None:
        self._things, self._graph, self._ids = things, graph, ids

    def items(self) -> Array:
        size = self._things.catalog.size
        return np.vstack([self._made(items) for items in np.array_split(np.arange(size), size // _BLOCK + 1)])

    def of(self, things: Array, queries: Sequence[Query], items: Callable[[Array], Array]) -> Array:
        """Only the queries' are made now: `items` looks the others up."""
        vectors = items(things.clip(0))
        if (searched := things < 0).any():
            distinct, places = np.unique(things[searched], return_inverse=True)
            vectors[searched] = self._made(distinct, queries)[places]
        return vectors

    def _made(self, things: Array, queries: Sequence[Query] = ()) -> Array:
        ids = {} if self._ids is None else {"ids": self._ids[things.clip(-1)]}
        return self._graph(**ids, **self._things.described(things, queries))["vectors"]
