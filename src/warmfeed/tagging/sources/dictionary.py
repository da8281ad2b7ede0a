"""Known tags that stand in the text."""

from typing import ClassVar

import numpy as np

from warmfeed.numerics.rows import Array
from warmfeed.signals.units import Spans
from warmfeed.tagging.batch import Batch, Examples, distinct
from warmfeed.tagging.source import Found, Learned, Source, Training, of_known


class Dictionary(Source):
    """Learned: `tags`, and `counts`: the weight of the texts that hold each, and of those that have it as a tag."""

    name: ClassVar[str] = "dictionary"
    features: ClassVar[tuple[str, ...]] = ("chance", "covered", "covering", "written", "taken")
    places: ClassVar[int] = 25

    @classmethod
    def learn(cls, examples: Examples, training: Training) -> Learned:
        runs, tags = examples.batch.texts.matches(examples.tags)
        once = distinct(runs.texts, examples.tags[tags])
        items, tags = runs.texts[once], tags[once]
        weights, taken = examples.weights[items], examples.has(items, examples.tags[tags])
        counts = [np.bincount(tags, weight, len(examples.tags)) for weight in (weights, weights * taken)]
        return {"tags": examples.tags, "counts": np.array(counts, np.float32)}

    def find(self, batch: Batch) -> Found:
        runs, tags = batch.texts.matches(self.learned["tags"])
        written, taken = self.learned["counts"][:, tags]
        whole = batch.texts.units["opens"][runs.firsts] & batch.texts.units["closes"][runs.lasts]
        chances = (taken + 0.4) / (written + 1.5) * np.where(whole, 1, 0.5)
        return Found.of(runs.texts, self.learned["tags"][tags], chances, *nested(runs, chances))

    def measure(self, batch: Batch, found: Found, items: Array, tags: Array) -> Array:
        return np.concatenate([found.lookup(items, tags), of_known(self.learned["tags"], tags, self.learned["counts"])])


def nested(runs: Spans, chances: Array) -> tuple[Array, Array]:
    """For runs in order of their start, the best chance of a longer one around each, and of a shorter one within."""
    around, within = np.zeros((2, len(chances)))
    lasts = runs.lasts
    for step in range(1, len(chances)):
        a, b = slice(None, -step), slice(step, None)
        if not (runs.firsts[b] <= lasts[a]).any():
            break
        a_holds, b_holds = lasts[a] >= lasts[b], (runs.firsts[a] == runs.firsts[b]) & (lasts[b] > lasts[a])
        for outer, inner, holds in ((a, b, a_holds), (b, a, b_holds)):
            around[inner] = np.maximum(around[inner], chances[outer] * holds)
            within[outer] = np.maximum(within[outer], chances[inner] * holds)
    return around, within
