"""The tags of similar items, by shared terms and by the text encoder's vectors."""

from typing import ClassVar

import numpy as np

from warmfeed.numerics.rows import Array, Rows
from warmfeed.numerics.spaces import principal_axes, unit
from warmfeed.tagging.batch import Batch, Examples, by_rarity
from warmfeed.tagging.source import Found, Learned, Source, Training, best_products, best_scores, stored

NEIGHBOURS = 60
FAN_OUT = 3_000  # a term that more items have says little, and would cost the most
DIMENSIONS = 192


def _voters(examples: Examples) -> Learned:
    return {"tags": examples.tags, "weights": examples.weights**0.7, **stored("labels", examples.labels)}


def _votes(source: Source, near: Rows, power: float) -> Found:
    """Each tag's share of the neighbours' votes, and roughly the likeness of the nearest one that has it."""
    labels, tags = source.rows("labels"), source.learned["tags"]
    votes = near.values**power * source.learned["weights"][near.columns]
    shares = near.weighted(votes / (near.sums(votes) + 0.3**power)[near.owners])
    nearest = best_products(near.weighted(near.values ** (3 * power)), labels, len(tags))
    return Found.ranked(best_products(shares, labels, len(tags)), tags, nearest)


class Neighbours(Source):
    """By TF-IDF. Learned: `terms`, their `rarity` and `holders`, and the items' `labels` and `weights`."""

    name: ClassVar[str] = "neighbours"
    features: ClassVar[tuple[str, ...]] = ("chance", "nearest")
    places: ClassVar[int] = 30

    @classmethod
    def learn(cls, examples: Examples, training: Training) -> Learned:
        terms = examples.common_terms(1)
        held = examples.batch.held(terms)
        rarity, counts = examples.rarity(held, len(terms)), np.bincount(held.columns)
        holders = by_rarity(held, rarity).where(counts[held.columns] <= FAN_OUT).transposed(len(terms))
        return {"terms": terms, "rarity": rarity, **stored("holders", holders), **_voters(examples)}

    def find(self, batch: Batch) -> Found:
        queries = by_rarity(batch.held(self.learned["terms"]), self.learned["rarity"])
        return _votes(self, best_products(queries, self.rows("holders"), len(self.learned["weights"]), NEIGHBOURS), 2)


class Similar(Source):
    """By meaning. Learned: a `centre`, `axes`, and the items' `vectors`, `labels` and `weights`."""

    name: ClassVar[str] = "similar"
    features: ClassVar[tuple[str, ...]] = ("chance", "nearest")
    places: ClassVar[int] = 15
    trust: ClassVar[float] = 0.15
    encoded: ClassVar[bool] = True

    @staticmethod
    def read(batch: Batch) -> Array:
        assert batch.vectors is not None
        return batch.vectors

    @classmethod
    def learn(cls, examples: Examples, training: Training) -> Learned:
        space = principal_axes(vectors := cls.read(examples.batch), DIMENSIONS)
        return {**space, "vectors": _projected(vectors, space).astype(np.float16), **_voters(examples)}

    def __init__(self, learned: Learned) -> None:
        super().__init__(learned)
        self.vectors = learned["vectors"].astype(np.float32)

    def find(self, batch: Batch) -> Found:
        return _votes(self, best_scores(_projected(self.read(batch), self.learned) @ self.vectors.T, NEIGHBOURS), 5)


def _projected(vectors: Array, space: Learned) -> Array:
    return unit((vectors - space["centre"]) @ space["axes"] * vectors.any(axis=1, keepdims=True))
