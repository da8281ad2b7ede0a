"""The channel for what users say that they like."""

from collections.abc import Sequence
from functools import reduce
from typing import ClassVar

import numpy as np

from warmfeed.numerics.rows import Array, Gate, Rows, top_scores
from warmfeed.recall.activity import Activity
from warmfeed.recall.batch import Batch, Interests
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.channel import Corpus, Learned

LABELLED, SPELLED_OUT = 1.0, 0.8  # how well a tag or category, and words of the title, match an interest
LIKELY = 0.4  # and a predicted tag that has at least this chance
CLOSE = 0.35  # the cosine from which a title's meaning counts as a match
CACHED_ENTRIES = 2_000_000


class DeclaredInterests:
    """An interest matches an item's tag or category, its words, or its meaning in any language."""

    name: ClassVar[str] = "interests"
    features: ClassVar[tuple[str, ...]] = ("match",)
    weight: ClassVar[float] = 1.5
    places: ClassVar[tuple[int, int]] = (30, 5)
    optional: ClassVar[bool] = False
    live: ClassVar[bool] = False
    idle = False

    @classmethod
    def learn(cls, corpus: Corpus) -> Learned:
        return {}

    def __init__(self, learned: Learned, catalog: Catalog, activity: Activity) -> None:
        self.catalog = catalog
        self.embeddings = catalog.space("embedding")
        self.lively = (1 + 0.1 * np.log1p(activity.trend * catalog.size)).astype(np.float32)
        self._known: dict[str, tuple[Array, Array]] = {}
        self._cached = 0

    def propose(self, batch: Batch, gate: Gate, k: int, k_new: int) -> Rows:
        users = np.array(sorted(batch.interests), np.int64)
        found = [
            top_scores(
                self._scores(batch.interests[user])[None],
                gate._replace(barred=gate.barred.take(np.array([user]))),
                k,
                k_new,
            )
            for user in users.tolist()
        ]
        return Rows.stack(found).scattered(users, batch.size) if found else Rows.empty(batch.size)

    def measure(self, batch: Batch, candidates: Rows) -> Array:
        matches = np.zeros((1, len(candidates.columns)), np.float32)
        for user, declared in batch.interests.items():
            start, stop = candidates.bounds[user : user + 2]
            matches[0, start:stop] = self._matches(declared)[candidates.row(user)]
        return matches

    def explain(self, batch: Batch, items: Rows) -> Sequence[str | None]:
        reasons: list[str | None] = [None] * len(items.columns)
        for user, declared in batch.interests.items():
            best = np.zeros(items.sizes[user])
            for place in np.flatnonzero(self._speaks(declared)[items.row(user)]):
                reasons[items.bounds[user] + place] = f"in your language: {declared.language}"
            for index, name in enumerate(declared.names):
                match = self._matches(declared, [index])[items.row(user)]
                for place in np.flatnonzero(match > best):
                    reasons[items.bounds[user] + place] = f"your interest: {name}"
                best = np.maximum(best, match)
        return reasons

    def _scores(self, declared: Interests) -> Array:
        """Matches in the user's language come first, and the rest of that language last."""
        speaks = self._speaks(declared)
        return (self._matches(declared) * (1 + speaks * np.float32(2)) + speaks * np.float32(0.1)) * self.lively

    def _speaks(self, declared: Interests) -> Array:
        return self.catalog.languages.matching(declared.language or "")

    def _matches(self, declared: Interests, among: Sequence[int] | None = None) -> Array:
        """Each item's best match [items] with the user's interests."""
        matches = np.zeros(self.catalog.size, np.float32)
        for index in range(len(declared.names)) if among is None else among:
            items, strengths = self._known.get(declared.names[index]) or self._match(declared, index)
            matches[items] = np.maximum(matches[items], strengths)
        return matches

    def _match(self, declared: Interests, index: int) -> tuple[Array, Array]:
        name, words, terms = declared.names[index], declared.words[index], self.catalog.terms
        strengths = np.zeros(self.catalog.size, np.float32)
        if self.embeddings is not None and declared.vectors is not None:
            cosines = self.embeddings @ declared.vectors[index]
            strengths = np.where(cosines >= CLOSE, np.minimum(cosines, SPELLED_OUT), np.float32(0))
        if words:
            strengths[reduce(np.intersect1d, (terms["words"].having(word, seldom=True) for word in words))] = (
                SPELLED_OUT
            )
        spellings = self.catalog.tag_terms(name)
        for label in terms["tags"].spelled:
            if label in spellings or label.endswith((f": {name}", f"/{name}")):
                likely = terms["tags"].having(label, least=LIKELY)
                strengths[likely] = np.maximum(strengths[likely], LIKELY)
                strengths[terms["tags"].having(label)] = LABELLED
        items = strengths.nonzero()[0]
        if self._cached > CACHED_ENTRIES:
            self._known, self._cached = {}, 0
        self._cached += len(items) + 100
        self._known[name] = found = items, strengths[items]
        return found
