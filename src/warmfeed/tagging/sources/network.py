"""The tags that ML-DNN predicts. Its training is in `networks.multilabel`."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from warmfeed.nn.session import Graph
from warmfeed.numerics.rows import Array, positions
from warmfeed.tagging.batch import Batch, Examples
from warmfeed.tagging.source import Found, Learned, Source, Training, best_scores

MOST_TERMS = 256  # of one text


class Network(Source):
    """Learned: the `graph`, its `terms`, `categories` and `tags`, and the `usual` count of those tags on an item."""

    name: ClassVar[str] = "network"
    places: ClassVar[int] = 30
    neural: ClassVar[bool] = True

    @classmethod
    def learn(cls, examples: Examples, training: Training) -> Learned:
        from warmfeed.tagging.networks.multilabel import learn

        return learn(examples, training)

    def __init__(self, learned: Learned) -> None:
        super().__init__(learned)
        self.graph = Graph(learned["graph"])

    def find(self, batch: Batch) -> Found:
        best = best_scores(self.graph(**inputs_of(batch, self.learned)(np.arange(batch.size)))["chances"])
        return Found.ranked(best.weighted(-np.expm1(-self.learned["usual"] * best.values)), self.learned["tags"])


def inputs_of(batch: Batch, learned: Learned) -> Callable[[Array], dict[str, Array]]:
    """For any of the batch's rows."""
    held = batch.held(learned["terms"]).head(MOST_TERMS)

    def inputs(rows: Array) -> dict[str, Array]:
        some = held.take(rows)
        return {"terms": some.dense(some.columns.astype(np.int64) + 1), **context_of(batch, rows, learned)}

    return inputs


def context_of(batch: Batch, rows: Array, learned: Learned) -> dict[str, Array]:
    """What a network reads beside the text. With no text encoder, a vector is a single zero."""
    vectors = np.zeros((len(rows), 1), np.float32) if batch.vectors is None else batch.vectors[rows]
    return {"vectors": vectors, "categories": positions(learned["categories"], batch.categories[rows]) + 1}
