"""The request pipeline. A file of requests, one user's feed and an evaluation all run this code, batched."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from warmfeed.data.errors import InputError
from warmfeed.data.settings import TOWERS, FeedSettings, Settings
from warmfeed.feed import adjustments
from warmfeed.feed.ageing import Openings, stale_times
from warmfeed.feed.copies import Copies
from warmfeed.feed.explanations import INDIRECT, explain
from warmfeed.feed.exploration import explored, prospects
from warmfeed.feed.resemblance import Content
from warmfeed.feed.rules import Rules
from warmfeed.metrics.calibration import chance
from warmfeed.numerics.rows import Array, Gate, Rows, places_in
from warmfeed.ranking.blender import Blender
from warmfeed.ranking.features import Features
from warmfeed.ranking.fusion import fuse
from warmfeed.ranking.semi.ranker import SEMI, Semi
from warmfeed.recall.batch import Batch
from warmfeed.recall.channels import CHANNELS
from warmfeed.recall.eligibility import Availability
from warmfeed.recall.sources import Candidates, Sources

UNTRAINED = "was not trained: that takes a standard build, thousands of likes, and [build] settings that allow it"
MOST_FOR_COPIES = 2_000
_OF_THE_CATALOGUE = ("content", "copies", "rules", "semi", "standings")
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
    settings: Settings = field(default_factory=Settings)
    dated_from: float = -np.inf  # as in `Reading`

    def __reduce__(self) -> tuple[Any, ...]:
        """For a cluster, where what follows from these is found again."""
        return Pipeline, (self.sources, self.blender, self.settings.for_workers(), self.dated_from)

    @cached_property
    def rules(self) -> Rules:
        return Rules.of(self.settings.rules, self.sources.catalog)

    @cached_property
    def features(self) -> Features:
        return Features(self.sources)

    @cached_property
    def content(self) -> Content:
        return Content.of(self.sources)

    @cached_property
    def copies(self) -> Copies | None:
        return Copies.of(self.sources.catalog) if self.settings.media.drop_copies else None

    @cached_property
    def standings(self) -> Array:
        return adjustments.standings(self.sources.catalog) ** np.float32(self.settings.quality.demotion)

    @cached_property
    def stale_times(self) -> Array:
        return stale_times(self.sources, self.settings.domains, self.dated_from)

    def openings(self, availability: Availability, now: float) -> Openings:
        """The last are kept, since finding them means going through the whole catalogue."""
        held: Openings | None = vars(self).get("_openings")
        if held is None or not held.hold(now, availability):
            held = vars(self)["_openings"] = Openings.at(now, availability, self.rules.blocked, self.stale_times)
        return held

    @cached_property
    def semi(self) -> Semi | None:
        return Semi(self.blender.semi, self.sources.catalog) if self.blender.semi else None

    @property
    def alone(self) -> list[str]:
        """What can be asked for its own list."""
        return [*self.sources.channels, *[SEMI] * bool(self.blender.semi)]

    @cached_property
    def asked(self) -> Sources:
        return self.sources.only(self.sources.channels.keys() - self.blender.dropped)

    def updated(self, sources: Sources) -> Pipeline:
        """Over newer sources, keeping what depends only on a catalogue that is still the same."""
        pipeline = replace(self, sources=sources)
        if sources.catalog is self.sources.catalog:
            vars(pipeline).update({name: getattr(self, name) for name in _OF_THE_CATALOGUE})
        return pipeline

    def without(self, channel: str) -> Pipeline:
        return self.updated(self.sources.only(self.sources.channels.keys() - {channel}))

    def feed(self, batch: Batch, gate: Gate, page: Page, lap: Callable[[str], None] = lambda stage: None) -> Lists:
        """`lap` is told of each stage as it ends."""
        if page.channel is not None:
            return self._channel_alone(batch, gate, page.channel, page.n)
        promoted = None if page.plain else self.rules.candidates(self.sources, gate)
        for size in self._sizes(page.n):
            candidates = self.asked.gather(batch, gate, size, promoted)
            lap("recall")
            scores = scaled(
                self.blender.scores(self.features, candidates, self.semi),
                factors := self._factors(candidates, page.plain),
            )
            lap("rank")
            if page.plain or not (self.copies or self.sources.catalog.stories.names):
                break
            standing = candidates.items.weighted(scores + self.rules.is_pinned(candidates.items.columns))
            kept, enough = self.originals(standing, gate, page.n)
            candidates, scores, factors = candidates.where(kept), scores[kept], factors[kept]
            if enough:
                break
        if page.plain:
            best, picks = candidates.items.weighted(scores).best(page.n)
            bounds, pinned = best.bounds, {}
        else:
            bounds, picks = self._arranged(candidates, scores, factors, page)
            pinned = self.rules.pin(candidates.items.weighted(scores), bounds, picks, page.start)
        lap("arrange")
        listed = candidates.pick(bounds, picks)
        reasons = explain(self.sources, listed)
        reasons[listed.items.lookup(batch.seen) > 0] = "you liked it before"
        if promoted is not None:
            self.rules.explain(reasons, listed, pinned)
        lap("explain")
        return Lists(listed.items.weighted(scores[picks]), reasons)

    def rank(self, batch: Batch, gate: Gate, items: Rows) -> tuple[Lists, Array]:
        """A caller's own `items`, distinct within a row, with the best first, and the chance of a click on each.

        Those that the user has acted on come last.
        """
        candidates, unadjusted, chances = self._given(batch, gate, items)
        scores, seen = scaled(unadjusted, self._factors(candidates, plain=False)), items.lookup(batch.seen) != 0
        order = np.lexsort((-scores, seen, items.owners))
        listed = candidates.pick(items.bounds, order)
        reasons = np.where(listed.items.values > 0, explain(self.sources, listed), "your candidate")
        reasons[seen[order]] = "already seen"
        return Lists(listed.items.weighted(np.where(seen, 0, scores)[order]), reasons), chances[order]

    def similar(self, items: Array, gate: Gate, n: int) -> Rows:
        """By the agreement of the channels that start from an item, with no regard to what is popular."""
        sources = self.sources.only(
            self.sources.channels.keys() - {"trending", "fresh", "stories", "interests", "searches", *TOWERS}
        )
        if not sources.channels:
            return Rows.empty(len(items))

        def near(size: int) -> Rows:
            old = gate._replace(new=np.zeros_like(gate.new))
            candidates = sources.gather(Batch.around(items), old, 3 * size, whole=True)
            return candidates.items.weighted(fuse(candidates))

        return self._without_copies(near, gate, n).best(n)[0]

    def trending(self, gate: Gate, n: int) -> Rows:
        propose = partial(self.sources.channels["trending"].propose, Batch.blank(gate.barred.height), gate, k_new=0)
        return self._without_copies(propose, gate, n).head(n)

    def click_chances(self, batch: Batch, gate: Gate, items: Rows) -> Array:
        """For each of `items`, which are distinct within a row."""
        return self._given(batch, gate, items)[2]

    def _given(self, batch: Batch, gate: Gate, items: Rows) -> tuple[Candidates, Array, Array]:
        """`items` as candidates, each measured in its own domain; the model's scores; and the chances of a click."""
        domains = self.sources.catalog.domains
        scores, chances, offered = np.zeros((3, len(items.columns)), np.float32)
        ranks = {name: np.empty_like(chances) for name in self.asked.channels}
        for code in np.unique(codes := domains.codes[items.columns]).tolist():
            some, within = items.where(mine := codes == code), gate.allowed & (domains.codes == code)
            candidates = self.asked.gather(batch, gate._replace(allowed=within), given=some)
            batch, given = candidates.batch, candidates.given(some)
            asked = candidates.where(given)
            if self.blender.knows_clicks(domains.names[code]):
                scores[mine] = self.blender.click_chances(self.features, candidates, given, self.semi)
                chances[mine] = scaled(scores[mine], adjustments.dislikes(self.content, batch, asked.items))
            else:
                scores[mine] = self._like_chances(candidates)[given]
                chances[mine] = scaled(scores[mine], self._factors(asked, plain=True))
            offered[mine] = candidates.items.values[given]
            for name, held in ranks.items():
                held[mine] = candidates.ranks[name][given]
        return Candidates(batch, items.weighted(offered), ranks), scores, chances

    def _sizes(self, n: int) -> Iterator[int]:
        """How many to ask the channels for, in turn, while copies or one story crowd out the rest of a list."""
        yield n
        while n < min(self.sources.catalog.size, MOST_FOR_COPIES):
            yield (n := 4 * n)

    def originals(self, items: Rows, gate: Gate, n: int) -> tuple[Array, bool]:
        """Which are no copies and the best of their story, and whether those fill every row that lost any."""
        kept = self.copies.originals(items, gate.barred) if self.copies else np.ones(len(items.columns), bool)
        if (stories := self.sources.catalog.stories).names:
            told = np.flatnonzero(kept & (stories.codes[items.columns] >= 0))
            keys = items.owners[told] * len(stories.names) + stories.codes[items.columns[told]]
            kept[told] = places_in(keys, -items.values[told]) == 0
        return kept, bool((items.sums(kept) >= np.minimum(items.sizes, n)).all())

    def _without_copies(self, find: Callable[[int], Rows], gate: Gate, n: int) -> Rows:
        for size in self._sizes(n):
            kept, enough = self.originals(items := find(size), gate, n)
            if enough:
                break
        return items.where(kept)

    def _like_chances(self, candidates: Candidates) -> Array:
        if self.blender.relevance is not None:
            return self.blender.like_chances(self.features, candidates, self.semi)
        # Fusion knows only the channels' short lists, so content has to tell a caller's candidates apart.
        scores = self.blender.scores(self.features, candidates, self.semi)
        return scores + 0.3 * self.content.closest(candidates.items, candidates.batch.anchors) * (1 - scores)

    def causes(self, candidates: Candidates, plain: bool) -> dict[str, Array | float]:
        """Factors on each candidate's odds."""
        batch, items = candidates.batch, candidates.items
        causes = {
            "dislikes": adjustments.dislikes(self.content, batch, items),
            "interests": adjustments.interests(self.sources, batch, items),
            "searches": adjustments.searches(self.sources, batch, items),
        }
        if not plain:
            causes["shown before"] = adjustments.shown_before(batch, items)
            causes["language"] = adjustments.languages(self.sources, batch, items)
            causes |= {"rules": self.rules.boosts[items.columns], "quality": self.standings[items.columns]}
        return causes

    def _factors(self, candidates: Candidates, plain: bool) -> Array:
        factors = np.ones(len(candidates.items.columns), np.float32)
        for factor in self.causes(candidates, plain).values():
            factors *= factor
        return factors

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
        if name not in self.alone:
            fault = "has nothing to go on in this data" if name in CHANNELS else "does not exist"
            fault = UNTRAINED if name in (*TOWERS, SEMI) else fault
            raise InputError(f"The channel {name!r} {fault}. There are: {', '.join(self.alone)}.")
        if self.semi and name == SEMI:
            found = self.asked.gather(batch, gate, n)
            best, picks = found.items.weighted(chance(self.semi.scores(self.features, batch, found.items))).best(n)
            return Lists(best, explain(self.sources, found.pick(best.bounds, picks)))
        batch = self.sources.widen(batch)
        with self.sources.asking(name) as channel:
            items = channel.propose(batch, gate, n, 0)
            return Lists(items, np.array([reason or INDIRECT for reason in channel.explain(batch, items)], object))


def scaled(chances: Array, factors: Array | float) -> Array:
    """With the odds multiplied."""
    odds = chances * factors
    return np.maximum(odds / (odds + 1 - chances), 1e-20).astype(np.float32)
