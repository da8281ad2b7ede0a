"""The sources that look at an item's cover and frames. They offer nothing for an item that has none."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from warmfeed.metrics.calibration import chance
from warmfeed.nn.session import Graph
from warmfeed.numerics.rows import Array, positions
from warmfeed.numerics.spaces import centre_of, centred
from warmfeed.tagging.batch import Batch, Examples
from warmfeed.tagging.source import Found, Learned, Source, Training, best_scores
from warmfeed.tagging.sources.neighbours import Similar

TAGS, NAMED_TAGS = 3_000, 2_000
ROWS, LANDMARKS = 12_000, 2_000  # the newest items that are regressed on, and those that a new one is compared with
SHARPNESS, RIDGE = 1.5, 1.0


class _Scoring(Source):
    """Scores all of its learned `tags` for each item."""

    pictured: ClassVar[bool] = True

    @abstractmethod
    def scores(self, batch: Batch) -> Array:
        """[features, items, tags]"""

    def _held(self, batch: Batch) -> Array:
        if self.name not in batch.shared:
            batch.shared[self.name] = self.scores(batch) * batch.seen[:, None]
        return batch.shared[self.name]

    def find(self, batch: Batch) -> Found:
        return Found.ranked(best_scores(self._held(batch)[0].clip(max=0.95), 40), self.learned["tags"])

    def measure(self, batch: Batch, found: Found, items: Array, tags: Array) -> Array:
        at = positions(self.learned["tags"], tags)
        return self._held(batch)[:, items, at] * (at >= 0)


class Scenes(_Scoring):
    """Kernel ridge regression from the pictures, and from the title as the image model reads it.

    Learned: the `centres` and `landmarks` of both, and the `weights` and `mean` of `tags`.
    """

    name: ClassVar[str] = "scenes"
    features: ClassVar[tuple[str, ...]] = ("chance", "by pictures")
    places: ClassVar[int] = 25
    trust: ClassVar[float] = 0.8

    @classmethod
    def learn(cls, examples: Examples, training: Training) -> Learned:
        rows, common = np.flatnonzero(examples.batch.seen)[-ROWS:], examples.commonest(TAGS, 0)
        centres = np.array([centre_of(view[rows]) for view in examples.batch.views])
        views = np.array(
            [centred(view[rows], centre) for view, centre in zip(examples.batch.views, centres, strict=True)]
        )
        chosen = np.sort(np.random.default_rng(0).permutation(len(rows))[:LANDMARKS])
        likeness = np.add(*map(_kernel, views, views[:, chosen]))
        labels, weights = examples.labels.take(rows).to_matrix(len(examples.tags))[:, common], examples.weights[rows]
        mean = (weights @ labels / (weights.sum() + 1)).astype(np.float32)
        weighed = likeness * weights[:, None]
        targets = (labels.T @ weighed).T - np.outer(weighed.sum(axis=0), mean)
        # The same few landmarks stand for all items (Nystroem). The small constant is for items that are alike.
        system = weighed.T.astype(np.float64) @ likeness + RIDGE * (likeness[chosen] + 0.01 * np.eye(len(chosen)))
        learned = {"landmarks": views[:, chosen], "weights": np.linalg.solve(system, targets)}
        halved = {name: array.astype(np.float16) for name, array in learned.items()}
        return {"tags": examples.tags[common], "centres": centres, "mean": mean, **halved}

    def __init__(self, learned: Learned) -> None:
        super().__init__(learned)
        self.landmarks, self.weights = (learned[name].astype(np.float32) for name in ("landmarks", "weights"))

    def scores(self, batch: Batch) -> Array:
        views = map(centred, batch.views, self.learned["centres"])
        pictures, titles = (likeness @ self.weights for likeness in map(_kernel, views, self.landmarks))
        return np.array([pictures + titles, pictures]) + self.learned["mean"]


def _kernel(vectors: Array, landmarks: Array) -> Array:
    """Zero where either is missing."""
    return np.expm1(SHARPNESS * (vectors @ landmarks.T)) / np.float32(np.expm1(SHARPNESS))


class Looks(_Scoring):
    """Known tags whose names the image model finds in the pictures. Learned: the `names` of `tags`, and a `centre`."""

    name: ClassVar[str] = "looks"
    features: ClassVar[tuple[str, ...]] = ("chance", "lift", "best frame")
    places: ClassVar[int] = 8
    trust: ClassVar[float] = 0.5
    worded: ClassVar[bool] = True

    @classmethod
    def learn(cls, examples: Examples, training: Training) -> Learned:
        assert training.name is not None
        common = examples.commonest(NAMED_TAGS, 0)
        names = training.name(examples.names[common].tolist()).astype(np.float16)
        return {"tags": examples.tags[common], "names": names, "centre": centre_of(examples.batch.views[0])}

    def __init__(self, learned: Learned) -> None:
        super().__init__(learned)
        self.names = learned["names"].astype(np.float32)

    def scores(self, batch: Batch) -> Array:
        assert batch.pictures is not None
        usual, each = self.names @ self.learned["centre"], batch.pictures.astype(np.float32) @ self.names.T
        lift = batch.views[0] @ self.names.T - usual
        best = np.where(batch.pictures.any(axis=2, keepdims=True), each, -1).max(axis=1) - usual
        return np.array([chance(60 * lift - 4), lift, best])


class Cover(_Scoring):
    """The cover adapter's own predictions. Learned: its `graph` and `tags`. Its training is in `networks.adapter`."""

    name: ClassVar[str] = "cover"
    features: ClassVar[tuple[str, ...]] = ("chance", "by pictures")
    places: ClassVar[int] = 20
    neural: ClassVar[bool] = True

    @classmethod
    def learn(cls, examples: Examples, training: Training) -> Learned:
        from warmfeed.tagging.networks.adapter import learn

        return learn(examples, training)

    def __init__(self, learned: Learned) -> None:
        super().__init__(learned)
        self.graph = Graph(learned["graph"])

    def scores(self, batch: Batch) -> Array:
        pictures, captions = batch.views
        return np.array([self.graph(pictures=pictures, captions=some)["chances"] for some in (captions, 0 * captions)])


class Lookalikes(Similar):
    """The tags of items that look alike, which is how people and games are known again with no store of faces."""

    name: ClassVar[str] = "lookalikes"
    features: ClassVar[tuple[str, ...]] = ("chance", "nearest", "seen")
    trust: ClassVar[float] = 0.6
    encoded: ClassVar[bool] = False
    pictured: ClassVar[bool] = True

    @staticmethod
    def read(batch: Batch) -> Array:
        return batch.views[0]

    def measure(self, batch: Batch, found: Found, items: Array, tags: Array) -> Array:
        return np.vstack([found.lookup(items, tags), batch.seen[items]])
