"""Known tags whose names mean much the same as the text."""

from typing import ClassVar

import numpy as np

from warmfeed.numerics.rows import Array, positions
from warmfeed.numerics.spaces import unit
from warmfeed.tagging.batch import Batch, Examples
from warmfeed.tagging.source import Found, Learned, Source, Training, best_scores

MOST_TAGS = 12_000


class Meaning(Source):
    """Learned: `tags`, the centred `vectors` of their names, and the texts' `centre`."""

    name: ClassVar[str] = "meaning"
    places: ClassVar[int] = 5
    trust: ClassVar[float] = 0.3
    encoded: ClassVar[bool] = True

    @classmethod
    def learn(cls, examples: Examples, training: Training) -> Learned:
        assert examples.batch.vectors is not None and training.encode is not None  # noqa: PT018
        common = examples.commonest(MOST_TAGS, 0)
        vectors = training.encode(examples.names[common].tolist())
        vectors = unit(vectors - vectors.sum(axis=0) / (len(vectors) + 5)).astype(np.float16)
        return {"tags": examples.tags[common], "vectors": vectors, "centre": examples.batch.vectors.mean(axis=0)}

    def __init__(self, learned: Learned) -> None:
        super().__init__(learned)
        self.vectors = learned["vectors"].astype(np.float32)

    def _cosines(self, batch: Batch) -> Array:
        assert batch.vectors is not None
        if self.name not in batch.shared:
            batch.shared[self.name] = unit(batch.vectors - self.learned["centre"]) @ self.vectors.T
        return batch.shared[self.name]

    def find(self, batch: Batch) -> Found:
        return Found.ranked(best_scores(self._cosines(batch).copy(), 20), self.learned["tags"])

    def measure(self, batch: Batch, found: Found, items: Array, tags: Array) -> Array:
        at = positions(self.learned["tags"], tags)
        return (self._cosines(batch)[items, at] * (at >= 0))[None]
