"""Training the towers for a build, and picking by a holdout which the blender asks beside the two-tower model.

The sequence tower and the plainest graph tower are trained from nothing. Every tower then goes on from one of those for
the same number of likes, which makes six cost little more than two. The work is counted in likes, so it has a bound.
"""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from warmfeed.data.choices import Effort
from warmfeed.metrics.measures import clearly_better, list_measures
from warmfeed.numerics.packing import flattened, group_of
from warmfeed.numerics.rows import Array, Rows
from warmfeed.numerics.scan import EXACT_UP_TO, clusters
from warmfeed.ranking.examples import recent_windows
from warmfeed.ranking.holdout import Evidence, Holdout, answer_ranks
from warmfeed.recall.activity import Activity
from warmfeed.recall.channel import Learned
from warmfeed.recall.channels import CHANNELS
from warmfeed.recall.channels.towers import Trained
from warmfeed.recall.channels.two_tower import TwoTower
from warmfeed.recall.log import Histories, Log
from warmfeed.recall.sources import PAGE
from warmfeed.recall.towers import two_tower
from warmfeed.recall.towers.inputs import DESIGNS, Nodes, most_liked
from warmfeed.recall.towers.sampling import followers
from warmfeed.recall.towers.things import Things
from warmfeed.recall.towers.training import Lessons

log = logging.getLogger(__name__)

EPOCHS, MOST_LIKES = 10, {"standard": 1_200_000, "thorough": 3_600_000}  # from nothing
TWO_TOWER = 0.5  # of that
FURTHER = 0.25  # likewise, to go on as another tower or to newer events
CATCHING_UP = 0.1  # likewise, for a tower that is not picked
ANEW_LIKES = 250_000  # the most, for an older window or for a fold of users
NEWEST_LIKES = 800_000
CHECKED_USERS = 5_000
WARM_EPOCHS = 1
_PLAINEST, _WEIGHTS = "gadm-ripple", "weights"


class _Trainer:
    def __init__(self, evidence: Evidence, effort: Effort, threads: int, before: Mapping[str, Learned]) -> None:
        """The towers from `before` keep their embedded items and terms."""
        self._evidence, self._effort, self._threads = evidence, effort, threads
        catalog, liked, two = evidence.catalog, self._newest(evidence.log).liked, before.get(TwoTower.name)
        tower = next((learned for name, learned in before.items() if name != TwoTower.name), None)
        self._nodes = Nodes(catalog, tower) if tower else Nodes.learn(catalog, liked)
        self._things = Things(catalog, two) if two else Things.learn(catalog)
        self._most_liked = two["liked"] if two else most_liked(liked, catalog.size)

    def _newest(self, events: Log) -> Histories:
        likes = np.flatnonzero(events.weight > 0)
        events = events.pick(slice(likes[-NEWEST_LIKES] if len(likes) > NEWEST_LIKES else 0, None))
        return events.histories(self._evidence.users, self._evidence.catalog.size)

    def _lessons(self, events: Log) -> Lessons:
        return Lessons(self._nodes, self._newest(events))

    def _with_searches(self, lessons: Lessons) -> two_tower.Lessons:
        """A search that came after these likes leads to no answer, and so gives none away."""
        liked = lessons.histories.trail.where(lessons.histories.standing.values > 0)
        searched = self._evidence.searches.of(np.arange(self._evidence.users))
        searched = searched.where(liked.steps.sizes[searched.steps.owners] > 0)
        return two_tower.Lessons(self._things, self._most_liked, liked.with_searches(searched))

    def _trained(
        self, lessons: Lessons, name: str, share: float, start: Learned | None = None, users: int | None = None
    ) -> Learned:
        likes = share * self._likes(lessons)
        if name == TwoTower.name:
            return self._with_searches(lessons).trained(TWO_TOWER * likes, self._threads, start, users)
        return lessons.trained(name, DESIGNS[name], likes, self._threads, start, users)

    def _likes(self, lessons: Lessons) -> int:
        return min(EPOCHS * lessons.size, MOST_LIKES[self._effort])

    def _learned(self, lessons: Lessons, name: str, weights: Learned) -> Learned:
        catalog, two = self._evidence.catalog, name == TwoTower.name
        learned = self._with_searches(lessons).learned(weights) if two else lessons.learned(DESIGNS[name], weights)
        if catalog.size <= EXACT_UP_TO:
            return learned
        channel = CHANNELS[name](learned, catalog, Activity.learn(lessons.histories, catalog.size))
        assert isinstance(channel, Trained)
        return learned | flattened({"index": clusters(channel.index.vectors)})


def gone_on(
    evidence: Evidence, before: Mapping[str, Learned], new: int, effort: Effort, threads: int
) -> dict[str, Learned]:
    """After further training on the most recently active users, a third of whom made the last `new` events."""
    trainer = _Trainer(evidence, effort, threads, before)
    lessons, found = trainer._lessons(evidence.log), {}
    users = min(3 * (int(evidence.log.user[-new:].max()) + 1), evidence.users)
    likes = WARM_EPOCHS * followers(lessons.liked.take(np.arange(users)))
    for name, learned in before.items() if likes else ():
        share = min(likes / trainer._likes(lessons), FURTHER)
        weights = trainer._trained(lessons, name, share, group_of(learned, _WEIGHTS), users)
        found[name] = trainer._learned(lessons, name, weights) | flattened({_WEIGHTS: weights})
    return found


class Towers(_Trainer):
    def __init__(self, evidence: Evidence, names: Sequence[str], effort: Effort, threads: int) -> None:
        super().__init__(evidence, effort, threads, {})
        self._starts = sorted(start for start, _ in recent_windows(evidence))
        lessons = self._lessons(evidence.log.pick(slice(self._starts[0])))
        self._weights = self._trials(lessons, [name for name in DESIGNS if name in names])
        gains = self._checked(lessons)
        self.scores = {name: float(ndcg.sum() / max(len(ndcg), 1)) for name, ndcg in gains.items()}
        self._asked: dict[str, Learned] = {}
        if gains:  # a costlier tower has to be ahead by a standard error
            picked = reduce(lambda held, rival: rival if clearly_better(gains[rival], gains[held], 1) else held, gains)
            self._asked[picked] = self._weights[picked]
            log.info("The holdout picks the channel %s", picked)
        if TwoTower.name in names:
            self._asked[TwoTower.name] = self._trained(lessons, TwoTower.name, 1)
        self._by_end = {self._starts[0]: self._asked}

    def teach(self, events: Log, end: int | None) -> dict[str, Learned]:
        """Those that the blender asks, having met only `events`, which are the log up to `end` if that is given."""
        lessons = self._lessons(events)
        if not lessons.size:
            return {}
        if end is not None and end >= self._starts[0]:
            weights = self._up_to(end)
        else:  # all that is trained so far has met these answers
            share = min(ANEW_LIKES / self._likes(lessons), 1)
            weights = {name: self._trained(lessons, name, share) for name in self._asked}
        return {
            name: self._learned(lessons, name, held) | flattened({_WEIGHTS: held}) for name, held in weights.items()
        }

    def others(self) -> dict[str, Learned]:
        """Those that were not picked, brought up to the end of the log, to be asked for by name."""
        lessons = self._lessons(self._evidence.log)
        return {
            name: self._learned(lessons, name, self._trained(lessons, name, CATCHING_UP, weights))
            for name, weights in self._weights.items()
            if name not in self._asked
        }

    def report(self) -> list[dict[str, Any]]:
        return [{"name": name, "alone": score, "picked": name in self._asked} for name, score in self.scores.items()]

    def _up_to(self, end: int) -> dict[str, Learned]:
        """Window by window, so that no tower has met what it is asked about."""
        if end not in self._by_end:
            before = self._up_to(max(start for start in self._starts if start < end))
            share = FURTHER if end == len(self._evidence.log.item) else max(FURTHER / len(self._starts), CATCHING_UP)
            lessons = self._lessons(self._evidence.log.pick(slice(end)))
            self._by_end[end] = {name: self._trained(lessons, name, share, start) for name, start in before.items()}
        return self._by_end[end]

    def _trials(self, lessons: Lessons, names: Sequence[str]) -> dict[str, Learned]:
        origins = {name: _PLAINEST if DESIGNS[name].aggregator else name for name in names}
        starts = {origin: self._trained(lessons, origin, 1 - FURTHER) for origin in dict.fromkeys(origins.values())}
        return {name: self._trained(lessons, name, FURTHER, starts[origin]) for name, origin in origins.items()}

    def _checked(self, lessons: Lessons) -> dict[str, Array]:
        """Each tower's NDCG@10 on each request of the window after its training."""
        evidence, start, rng = self._evidence, self._starts[0], np.random.default_rng(0)
        catalog, holdout = evidence.catalog, Holdout(evidence, start, self._next(start), rng)
        before = evidence.without_channels(start)
        replays = list(holdout.mixed(before, rng.permutation(holdout.users)[:CHECKED_USERS]))
        owners, scores = Rows.stack([Rows.empty(0), *(replay.liked for replay in replays)]).owners, {}
        for name, weights in self._weights.items():
            tower = CHANNELS[name](self._learned(lessons, name, weights), catalog, before.activity)
            ranks = [answer_ranks(tower.propose(one.batch, one.gate, PAGE, 0), one.liked) for one in replays]
            scores[name] = list_measures(owners, np.concatenate([np.empty(0), *ranks]))["ndcg@10"]
        return scores

    def _next(self, start: int) -> int:
        return min([later for later in self._starts if later > start], default=len(self._evidence.log.item))
