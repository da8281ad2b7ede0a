"""The one ranker over all sources, with chances calibrated apart for new and for known authors."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from warmfeed.metrics.calibration import bars, platt
from warmfeed.numerics.forest import BOOSTING, Forest
from warmfeed.numerics.rows import Array
from warmfeed.tagging.candidates import Candidates

PRECISIONS = np.arange(50, 101) / 100  # for which a bar is kept, so that the setting needs no build
LEAST_HITS = 30  # in each half of the holdout, and in a kind of author that is calibrated by itself
CANDIDATES_PER_TREE = 1_500
KEPT = 0.2  # of the wrong candidates that no source thinks much of, which are most of them
TREES = BOOSTING | {
    "objective": "binary",
    "learning_rate": 0.07,
    "max_bin": 127,
    "feature_fraction": 0.4,
    "min_data_in_leaf": 40,
    "min_sum_hessian_in_leaf": 3.0,
    "lambda_l2": 8.0,
}


class Ranker(NamedTuple):
    forest: Forest
    lines: Array  # [new and known authors, slope and intercept]
    bars: Array  # [new and known authors, PRECISIONS]

    def chances(self, candidates: Candidates) -> Array:
        return _calibrated(self.forest.predict(candidates.features()), self.lines, by_known_authors(candidates))

    def bar(self, precision: float) -> Array:
        """The chance from which tags are accepted, for new and for known authors."""
        return self.bars[:, PRECISIONS.searchsorted(precision - 1e-9)]


def by_known_authors(candidates: Candidates) -> Array:
    authors = candidates.measured.get("author")
    return np.zeros(len(candidates.items), int) if authors is None else (authors[1] > 0).astype(int)


def fit_ranker(
    candidates: Candidates, hits: Array, halves: Array, threads: int
) -> tuple[Callable[[], Ranker], Array] | None:
    """A way to grow the ranker, and each candidate's chance by trees that saw only the other of the items' `halves`.

    Those chances set the calibration and the bars.
    """
    import lightgbm

    features, half = candidates.features(), halves[candidates.items]
    if min(np.count_nonzero(hits[side] == right) for side in (half, ~half) for right in (True, False)) < LEAST_HITS:
        return None
    doubtful = ~hits & (np.max([values[0] for values in candidates.measured.values()], axis=0) < 0.15)
    kept = ~doubtful | (np.random.default_rng(0).random(len(hits)) < KEPT)
    trees = int(np.clip(len(hits) // CANDIDATES_PER_TREE, 80, 250))

    def grown(rows: Array) -> Forest:
        data = lightgbm.Dataset(features[:, rows].T, hits[rows], weight=np.where(doubtful[rows], 1 / KEPT, 1))
        return Forest.of(lightgbm.train(TREES | {"num_threads": threads}, data, trees))

    scores = np.empty(len(hits), np.float32)
    for side in (half, ~half):
        scores[~side] = grown(side & kept).predict(features[:, ~side])
    known = by_known_authors(candidates)
    kinds = [known == kind for kind in (0, 1)]
    enough = [np.count_nonzero(hits[among]) >= LEAST_HITS for among in kinds]
    lines = np.array(
        [
            platt(scores[among], hits[among]) if ok else platt(scores, hits)
            for among, ok in zip(kinds, enough, strict=True)
        ]
    )
    chances = _calibrated(scores, lines, known)
    heights = np.array([bars(chances[among], hits[among], PRECISIONS) for among in kinds])
    return lambda: Ranker(grown(kept), lines, heights), chances


def _calibrated(scores: Array, lines: Array, known: Array) -> Array:
    return 1 / (1 + np.exp(-(lines[known, 0] * scores + lines[known, 1]).clip(-30, 30)))
