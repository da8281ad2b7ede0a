"""The request pipeline. A file of requests, one user's feed and an evaluation all run this code, batched."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from warmfeed.data.errors import InputError
from warmfeed.data.settings import FeedSettings
from warmfeed.feed import adjustments
from warmfeed.feed.explanations import INDIRECT, explain
from warmfeed.feed.exploration import explored, prospects
from warmfeed.feed.resemblance import Content
from warmfeed.graph.rows import Array, Gate, Rows
from warmfeed.ranking.blender import Blender
from warmfeed.ranking.features import Features
from warmfeed.ranking.fusion import fuse
from warmfeed.recall.batch import Batch
from warmfeed.recall.channels import CHANNELS
from warmfeed.recall.sources import Candidates, Sources

POOL = 3  # diversity chooses a page from this many pages' worth of the best candidates


@dataclass(frozen=True)
class Page:
    """What kind of list is asked for."""

    n: int = 20
    plain: bool = False  # relevance order alone
    channel: str | None = None  # this channel's own list
    start: int = 0  # items served on earlier pages
    settings: FeedSettings = field(default_factory=FeedSettings)


class Lists(NamedTuple):
    items: Rows  # requests x items in order, with scores
    reasons: Array  # of text, [entries]


@dataclass(frozen=True)
class Pipeline:
    sources: Sources
    blender: Blender

    @cached_property
    def features(self) -> Features:
        return Features(self.sources)

    @cached_property
    def content(self) -> Content:
        return Content.of(self.sources)

    @cached_property
    def _asked(self) -> Sources:
        return self.sources.only(self.sources.channels.keys() - self.blender.dropped)

    def updated(self, sources: Sources) -> Pipeline:
        """Over newer sources, keeping what depends only on a catalogue that is still the same."""
        pipeline = replace(self, sources=sources)
        if sources.catalog is self.sources.catalog:
            vars(pipeline)["content"] = self.content
        return pipeline

    def feed(self, batch: Batch, gate: Gate, page: Page) -> Lists:
        if page.channel is not None:
            return self._channel_alone(batch, gate, page.channel, page.n)
        candidates = self._asked.gather(batch, gate, page.n)
        batch, items = candidates.batch, candidates.items
        factors = np.ones(len(items.columns), np.float32)
        factors *= adjustments.dislikes(self.content, batch, items) * adjustments.interests(self.sources, batch, items)
        if not page.plain:
            factors *= adjustments.shown_before(batch, items) * adjustments.languages(self.sources, batch, items)
        scores = _scaled(self.blender.scores(self.features, candidates), factors)
        if page.plain:
            best, picks = items.weighted(scores).best(page.n)
            bounds = best.bounds
        else:
            bounds, picks = self._arranged(candidates, scores, factors, page)
        listed = candidates.pick(bounds, picks)
        return Lists(listed.items.weighted(scores[picks]), explain(self.sources, listed))

    def similar(self, items: Array, gate: Gate, n: int) -> Rows:
        """By the agreement of the channels that start from an item, with no regard to what is popular."""
        sources = self.sources.only(self.sources.channels.keys() - {"trending", "fresh", "interests"})
        if not sources.channels:
            return Rows.empty(len(items))
        candidates = sources.gather(Batch.around(items), gate._replace(new=np.zeros_like(gate.new)), 3 * n)
        return candidates.items.weighted(fuse(candidates)).best(n)[0]

    def trending(self, gate: Gate, n: int) -> Rows:
        return self.sources.channels["trending"].propose(Batch.blank(gate.barred.height), gate, n, 0)

    def click_chances(self, batch: Batch, gate: Gate, items: Rows) -> Array:
        """For each of `items`, which are distinct within a row."""
        candidates = self._asked.gather(batch, gate, given=items)
        given = candidates.items.places < items.sizes.repeat(candidates.items.sizes)
        chances = self.blender.click_chances(self.features, candidates)[given]
        batch = candidates.batch
        factors = adjustments.dislikes(self.content, batch, items) * adjustments.interests(self.sources, batch, items)
        return chances if self.blender.clicks else _scaled(chances, factors)

    def _arranged(self, candidates: Candidates, scores: Array, factors: Array, page: Page) -> tuple[Array, Array]:
        """The rows' bounds and the candidates' positions, after diversity and exploration."""
        items, settings = candidates.items, page.settings
        pool, positions = items.weighted(scores).best(POOL * page.n)
        bounds, picks = self.content.varied(pool, page.n, settings.diversity)
        picks = positions[picks]
        new = self.sources.new[items.columns]
        if not settings.exploration or not new.any():
            return bounds, picks
        best, newcomers = items.weighted(prospects(self.content, candidates, self.sources.new, factors)).best(page.n)
        listed = Rows(bounds, picks, scores[picks])
        return explored(listed, best._replace(columns=newcomers), new, page.n, settings.exploration, page.start)

    def _channel_alone(self, batch: Batch, gate: Gate, name: str, n: int) -> Lists:
        if name not in self.sources.channels:
            fault = "has nothing to go on in this data" if name in CHANNELS else "does not exist"
            raise InputError(f"The channel {name!r} {fault}. There are: {', '.join(self.sources.channels)}.")
        channel, batch = self.sources.channels[name], self.sources.widen(batch)
        items = channel.propose(batch, gate, n, 0)
        return Lists(items, np.array([reason or INDIRECT for reason in channel.explain(batch, items)], object))


def _scaled(chances: Array, factors: Array | float) -> Array:
    """With the odds multiplied."""
    odds = chances * factors
    return np.maximum(odds / (odds + 1 - chances), 1e-20).astype(np.float32)
