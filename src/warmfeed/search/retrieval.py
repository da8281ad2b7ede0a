"""Finding items by words, meaning and tags together."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warmfeed.feed import adjustments
from warmfeed.feed.pipeline import Pipeline
from warmfeed.numerics.rows import Array, Gate, Rows, top_scores
from warmfeed.numerics.spaces import centred, projected
from warmfeed.recall.batch import Batch
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.channels.searches import Searched
from warmfeed.recall.likeness import CLOSEST
from warmfeed.recall.sources import merge
from warmfeed.search.lexicon import Lexicon
from warmfeed.search.understanding import Understanding
from warmfeed.search.words import WordIndex
from warmfeed.signals.keys import key

PARTS = ("words", "meaning", "tags", "title")
SAYS = np.array([1.0, 0.2, 1.5, 2.0], np.float32)
CANDIDATES = 200  # from each part, beside those that are asked for
WEAK_WORDS = 2.5  # times the rarity of a word on one item: the BM25 score that is half a match if none is better
CLOSE, FAINT = 0.3, 0.1  # under both, an item that has no word of the query is no result
TASTE, LIVELY = 0.3, 0.02  # the most that a score gains by the user's likes; its gain for each e-fold of attention
EXACT = 30  # of the best word matches are compared with the query whole


class Results(NamedTuple):
    items: Rows  # one row, the best first
    parts: Array  # [PARTS, items], each from 0 to 1
    personal: Array  # the factor on each score
    reasons: Array


@dataclass(frozen=True)
class Searcher:
    pipeline: Pipeline
    words: WordIndex
    lexicon: Lexicon
    with_copies: bool = False

    @property
    def catalog(self) -> Catalog:
        return self.pipeline.sources.catalog

    def find(self, asked: Understanding, gate: Gate, n: int, user: Batch | None = None) -> Results:
        """What is `barred` plays no part in the scores, so later pages go on in the same order."""
        catalog, k = self.catalog, CANDIDATES + n + len(gate.barred.columns)
        anything = gate._replace(barred=Rows.empty(1))
        worded = self.words.best(catalog, asked.phrases, gate.allowed, k)
        (implying, tagged), titled = self._by_tags(asked), self._titled(asked, worded, gate)
        proposed = [titled, worded, top_scores(tagged[None].copy(), anything, k), self._nearest(asked, anything, k)]
        items = merge(proposed, catalog.size)[0]
        items = items.where(~np.isin(items.columns, gate.barred.columns))
        parts = np.array(
            [
                items.lookup(worded) / (worded.values.max(initial=0) + WEAK_WORDS * np.log(catalog.size + 2)),
                self._cosines(asked, items.columns),
                tagged[items.columns],
                items.lookup(titled),
            ],
            np.float32,
        )
        personal = self._personal(user, items) if user else np.ones(len(items.columns), np.float32)
        scores = SAYS @ parts / SAYS.sum() * personal * self._standing(items.columns) ** (1 - parts[3])
        items = items.weighted(scores * ((parts[0] + parts[3] > 0) | (parts[1] >= CLOSE) | (parts[2] >= FAINT)))
        if not self.with_copies and (copies := self.pipeline.copies):
            items = items.weighted(items.values * copies.originals(items, gate.barred))
        best, at = items.best(n)
        return Results(best, parts[:, at], personal[at], self._reasons(asked, best, parts[:, at], implying))

    def _titled(self, asked: Understanding, worded: Rows, gate: Gate) -> Rows:
        """The items whose title is the query. One of symbols alone has no word to be found by."""
        titles, wanted = self.catalog.frame["title"], key(asked.query.text)
        if asked.terms:
            some = worded.columns[:EXACT]
        else:
            some = np.flatnonzero((titles == asked.query.text).fill_null(False).to_numpy() & gate.allowed)
        some = some[np.array([key(title or "") == wanted for title in titles.gather(some)], bool)]
        return Rows.of(np.array([len(some)]), some)

    def _by_tags(self, asked: Understanding) -> tuple[Array, Array]:
        """How far each tag, and so each item, implies what the query stands for."""
        tags = self.catalog.terms["tags"]
        implying = self.lexicon.implying({sense.tag: sense.weight**2 for sense in asked.senses}, tags)
        holders = tags.weighted_holders.take(terms := np.flatnonzero(implying))
        sums = np.bincount(holders.columns, holders.values * implying[terms][holders.owners], self.catalog.size)
        return implying, np.sqrt(sums.clip(max=1), dtype=np.float32)

    def _nearest(self, asked: Understanding, gate: Gate, k: int) -> Rows:
        channel, vector = self.pipeline.sources.channels.get(Searched.name), asked.query.vector
        if not isinstance(channel, Searched) or channel.scan is None or vector is None:
            return Rows.empty(1)
        around = channel.learned | ({} if self.lexicon.centre is None else {"centre": self.lexicon.centre})
        return channel.scan.nearest(Rows.singles(np.zeros(1)), gate, k, 0, projected(vector[None], around))

    def _cosines(self, asked: Understanding, items: Array) -> Array:
        channel, vector = self.pipeline.sources.channels.get(Searched.name), asked.query.vector
        if not isinstance(channel, Searched) or not channel.learned or vector is None or not len(items):
            return np.zeros(len(items))
        texts, centre = (
            np.nan_to_num(self.catalog.frame["embedding"].gather(items).to_numpy()),
            channel.learned["centre"],
        )
        query = centred(vector[None], centre if self.lexicon.centre is None else self.lexicon.centre)[0]
        return (centred(texts, centre) @ query).clip(0)

    def _standing(self, items: Array) -> Array:
        """Among like matches, the livelier and better item comes first."""
        lively = 1 + LIVELY * np.log1p(self.pipeline.sources.activity.trend[items] * self.catalog.size)
        return lively * (self.pipeline.standings[items] * self.pipeline.rules.boosts[items]) ** 0.1

    def _personal(self, user: Batch, items: Rows) -> Array:
        """Mild, so that it orders the matches and does not replace them."""
        content, sources = self.pipeline.content, self.pipeline.sources
        alike = content.closest(items, user.anchors.head(10))
        for channel in sources.only(["tags"]).channels.values():
            alike = np.maximum(alike, channel.measure(user, items)[CLOSEST])
        against = adjustments.dislikes(content, user, items) * adjustments.languages(sources, user, items)
        return (1 + TASTE * alike.clip(0, 1)) * np.maximum(against, 0.1) ** 0.15

    def _reasons(self, asked: Understanding, items: Rows, parts: Array, implying: Array) -> Array:
        tags, reasons = self.catalog.terms["tags"], []
        held, texts = tags.held.take(items.columns), self.catalog.frame["words"].gather(items.columns)
        wanted = [term.word for term in sorted(asked.terms, key=lambda term: -term.weight)]
        for row, part in enumerate((SAYS[:, None] * parts).argmax(axis=0).tolist()):
            if PARTS[part] == "tags":
                terms, chances = held.row(row), held.values[slice(*held.bounds[row : row + 2])]
                at = (implying[terms] * chances).argmax()
                reasons.append("likely " * bool(chances[at] < 1) + tags.names[int(terms[at])])
            elif PARTS[part] == "words":
                word = next(filter(set(texts[row]).__contains__, wanted), None)
                reasons.append(f"says “{word}”" if word else "says part of it")
            else:
                reasons.append({"meaning": "close in meaning", "title": "has this title"}[PARTS[part]])
        return np.array(reasons, object)
