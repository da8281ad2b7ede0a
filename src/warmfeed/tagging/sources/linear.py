"""Common tags, mostly abstract ones, by ridge regression from the whole of a text."""

from typing import ClassVar

import numpy as np

from warmfeed.numerics.rows import Array, positions
from warmfeed.numerics.spaces import ridge_duals
from warmfeed.tagging.batch import Batch, Examples, by_rarity
from warmfeed.tagging.source import Found, Learned, Source, Training, best_scores

TERMS, TAGS, CATEGORIES = 30_000, 4_000, 200
FACTORS, RIDGE = 128, 2.0
SHARPNESS = 1.7  # regression spreads a text too evenly over the categories


class Linear(Source):
    """It predicts a few factors of an item's tags, and its category, whose usual tags are a second opinion.

    Learned: `terms` with their `rarity` and `weights`, the targets' `mean`, and `tags` by `factors` and `categories`.
    """

    name: ClassVar[str] = "linear"
    features: ClassVar[tuple[str, ...]] = ("chance", "by factors", "by category", "lift")
    places: ClassVar[int] = 22
    trust: ClassVar[float] = 0.1

    @classmethod
    def learn(cls, examples: Examples, training: Training) -> Learned:
        terms, common, weights = examples.common_terms(2, TERMS), examples.commonest(TAGS, 0), examples.weights
        held = examples.batch.held(terms)
        rarity = examples.rarity(held, len(terms))
        texts = by_rarity(held, rarity).to_matrix(len(terms))
        evening = (examples.counts[common] ** -0.25).astype(np.float32)  # or the commonest tags would take every factor
        labels = examples.labels.to_matrix(len(examples.tags))[:, common].tocsr()
        factors = np.random.default_rng(0).standard_normal((len(common), FACTORS), np.float32)
        for _ in range(4):
            spread = labels.T @ (weights[:, None] * (labels @ (evening[:, None] * factors)))
            factors = np.linalg.qr(evening[:, None] * spread)[0]
        codes, sizes = np.unique(examples.batch.categories, return_counts=True)
        members = examples.batch.categories[:, None] == codes[np.argsort(-sizes)[:CATEGORIES]]
        targets = np.hstack([labels @ (evening[:, None] * factors), members], dtype=np.float32)
        mean = weights @ targets / weights.sum()
        duals = ridge_duals(lambda values: texts @ (texts.T @ values), targets - mean, weights, RIDGE, steps=8)
        shares = labels.T @ (weights[:, None] * members) / (weights @ members + 3)
        tags = {"tags": examples.tags[common], "factors": factors / evening[:, None], "categories": shares}
        return {"terms": terms, "rarity": rarity, "weights": (texts.T @ duals).astype(np.float16), "mean": mean, **tags}

    def _scores(self, batch: Batch) -> tuple[Array, Array]:
        """[items, tags], by each of the two ways."""
        if self.name not in batch.shared:
            learned = self.learned
            held = by_rarity(batch.held(learned["terms"]), learned["rarity"])
            used, columns = np.unique(held.columns, return_inverse=True)
            texts = held._replace(columns=columns).to_matrix(len(used))
            targets = texts @ learned["weights"][used].astype(np.float32) + learned["mean"]
            factors, categories = np.split(targets, [learned["factors"].shape[1]], axis=1)
            categories = categories.clip(1e-6) ** SHARPNESS
            categories /= categories.sum(axis=1, keepdims=True)
            batch.shared[self.name] = factors @ learned["factors"].T, categories @ learned["categories"].T
        return batch.shared[self.name]

    def find(self, batch: Batch) -> Found:
        by_factors, by_category = self._scores(batch)
        return Found.ranked(best_scores((0.6 * by_factors + 0.4 * by_category).clip(max=0.9), 30), self.learned["tags"])

    def measure(self, batch: Batch, found: Found, items: Array, tags: Array) -> Array:
        at, shares = positions(self.learned["tags"], tags), self.learned["categories"]
        by_factors, by_category = (scores[items, at] * (at >= 0) for scores in self._scores(batch))
        usual = (shares @ self.learned["mean"][-shares.shape[1] :])[at]
        return np.array([0.6 * by_factors + 0.4 * by_category, by_factors, by_category, by_category / usual.clip(1e-9)])
