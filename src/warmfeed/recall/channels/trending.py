"""Channels that give every user the same order: what is popular now, and what is new."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from warmfeed.numerics.kernels import kernel
from warmfeed.numerics.rows import Array, Gate, Rows
from warmfeed.recall.activity import SCALES, Activity
from warmfeed.recall.appeal import learn_appeal, predict_appeal
from warmfeed.recall.batch import Batch
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.channel import Corpus, Learned


class Trending:
    """Scores every item above zero, so it alone can always fill a page."""

    name: ClassVar[str] = "trending"
    features: ClassVar[tuple[str, ...]] = ("trend", *(f"scale{scale}" for scale in range(SCALES)), "growth")
    weight: ClassVar[float] = 0.3
    places: ClassVar[tuple[int, int]] = (50, 0)
    optional: ClassVar[bool] = False
    live: ClassVar[bool] = True
    idle = False

    @classmethod
    def learn(cls, corpus: Corpus) -> Learned:
        return {}

    def __init__(self, learned: Learned, catalog: Catalog, activity: Activity) -> None:
        self.activity = activity
        self.new = activity.new(catalog)
        # Items that nobody has liked come last, the newest first.
        self.scores = (activity.trend + 1e-12 / (1 + activity.ages(catalog) / 86400)).astype(np.float32)
        self.order = np.argsort(-self.scores).astype(np.int32)

    def propose(self, batch: Batch, gate: Gate, k: int, k_new: int) -> Rows:
        return first_open(self.order, self.scores, gate, k)

    def measure(self, batch: Batch, candidates: Rows) -> Array:
        shares = self.activity.shares.take(candidates.columns, axis=1)
        return np.vstack([self.scores[candidates.columns], shares, (shares[1] + 1e-7) / (shares[3] + 1e-7)])

    def explain(self, batch: Batch, items: Rows) -> Sequence[str | None]:
        reasons = standing(self.activity, self.new, items.columns).tolist()
        unknown = (batch.length == 0)[items.owners].tolist()
        return [f"{why} (fallback: no likes yet)" if bare else why for why, bare in zip(reasons, unknown, strict=True)]


class Fresh:
    """New items, by the popularity that their content promises. Learned: the weights of `appeal`."""

    name: ClassVar[str] = "fresh"
    features: ClassVar[tuple[str, ...]] = ("appeal",)
    weight: ClassVar[float] = 0.1
    places: ClassVar[tuple[int, int]] = (25, 0)
    optional: ClassVar[bool] = False
    live: ClassVar[bool] = False
    idle = False

    @classmethod
    def learn(cls, corpus: Corpus) -> Learned:
        return learn_appeal(corpus.catalog, corpus.activity)

    def __init__(self, learned: Learned, catalog: Catalog, activity: Activity) -> None:
        self.new = activity.new(catalog)
        self.appeal = np.exp(predict_appeal(learned, catalog), dtype=np.float32)
        self.scores = (self.appeal / (1 + activity.ages(catalog) / 86400)).astype(np.float32)
        new = np.flatnonzero(self.new).astype(np.int32)
        self.order = new[np.argsort(-self.scores[new], kind="stable")]

    def propose(self, batch: Batch, gate: Gate, k: int, k_new: int) -> Rows:
        return first_open(self.order, self.scores, gate._replace(allowed=gate.allowed & gate.new), k)

    def measure(self, batch: Batch, candidates: Rows) -> Array:
        return self.appeal[None, candidates.columns]

    def explain(self, batch: Batch, items: Rows) -> Sequence[str | None]:
        return ["new" if new else None for new in self.new[items.columns].tolist()]


def standing(activity: Activity, new: Array, items: Array) -> Array:
    """Why each item has its place in the trending order."""
    return np.where(activity.fans[items] > 0, "trending", np.where(new[items], "new", "from the catalogue"))


def first_open(order: Array, scores: Array, gate: Gate, k: int) -> Rows:
    """For each user, the first `k` items of `order` that pass the gate."""
    bounds, items = _first_open(order, gate.allowed, gate.barred.bounds, gate.barred.columns, k)
    return Rows(bounds, items, scores[items])


@kernel
def _first_open(order: Array, allowed: Array, barred_bounds: Array, barred: Array, k: int) -> tuple[Array, Array]:
    users = len(barred_bounds) - 1
    bounds, items = np.zeros(users + 1, np.int64), np.empty(users * min(k, len(order)), np.int32)
    closed_to = np.zeros(len(allowed), np.int32)
    end = 0
    for user in range(users):
        for item in barred[barred_bounds[user] : barred_bounds[user + 1]]:
            closed_to[item] = user + 1
        for item in order:
            if end == bounds[user] + k:
                break
            if allowed[item] and closed_to[item] != user + 1:
                items[end] = item
                end += 1
        bounds[user + 1] = end
    return bounds, items[:end]
