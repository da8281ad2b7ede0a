"""Fitting the blender, and checking that it and each channel earn their place."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from warmfeed.data.choices import Effort
from warmfeed.data.settings import BuildSettings
from warmfeed.metrics.calibration import platt
from warmfeed.metrics.measures import clearly_better, interval
from warmfeed.numerics.forest import BOOSTING, Forest
from warmfeed.numerics.rows import Array
from warmfeed.ranking.blender import BLENDER, FUSION, HISTORIES, Blender, history_bands
from warmfeed.ranking.clicks import fit_clicks
from warmfeed.ranking.examples import Examples, Requests, collect, recent_windows
from warmfeed.ranking.features import feature_names
from warmfeed.ranking.holdout import Evidence
from warmfeed.ranking.semi.blending import taught_semi, with_semi
from warmfeed.ranking.semi.inputs import Reader
from warmfeed.recall.channels import CHANNELS
from warmfeed.recall.sources import Sources
from warmfeed.recall.towers.sampling import followers
from warmfeed.recall.towers.things import Things

if TYPE_CHECKING:
    from lightgbm import Booster

log = logging.getLogger(__name__)

REQUESTS = {"quick": 15_000, "standard": 30_000, "thorough": 60_000}
DRAWS = {"quick": 1, "standard": 4, "thorough": 8}
REQUESTS_PER_TREE = 70
LEAST_REQUESTS, LEAST_CHECKS = 200, 30
LEAST_FOR_TOWERS = 2_000
LEAST_GAIN = 0.01  # the share of the trees' gain under which a channel has to show that it helps
# The first is better where a request has one answer, and the second where it has many. Their mean does well on both.
OBJECTIVES = ({"objective": "lambdarank", "lambdarank_truncation_level": 20}, {"objective": "rank_xendcg"})
TREES = {
    "learning_rate": 0.15,
    "max_bin": 63,
    "feature_fraction": 0.3,
    "min_data_in_leaf": 150,
    "lambda_l2": 30.0,
    **BOOSTING,
}


@dataclass(frozen=True)
class Trained:
    blender: Blender = field(default_factory=Blender)
    # NDCG@10 on the holdout: of the blender, with its interval, and of each channel alone and by what it adds.
    holdout: dict[str, float] | None = None
    channels: list[dict[str, Any]] = field(default_factory=list)
    towers: list[dict[str, Any]] = field(default_factory=list)  # each one's NDCG@10, and which was picked
    semi: dict[str, Any] = field(default_factory=dict)


def train(evidence: Evidence, effort: Effort | None, settings: BuildSettings, threads: int) -> tuple[Sources, Trained]:
    """All channels, with the networks that the effort, the settings and the log allow. With no effort, no blender."""
    taught, neural = None, effort in ("standard", "thorough")
    if effort and neural and settings.towers and _can_teach(evidence):
        from warmfeed.ranking.towers import Towers

        taught = Towers(evidence, settings.towers, effort, threads)
        evidence = replace(evidence, teach=taught.teach)
    sources = evidence.sources()
    log.info("Learned the channels: %s", ", ".join(channels := list(sources.channels)))
    if effort is None:
        return sources, Trained()
    reader = Reader(Things.learn(evidence.catalog), evidence.block) if neural and settings.semi else None
    examples = collect(evidence, channels, REQUESTS[effort], threads, DRAWS[effort], reader)
    semi, pretraining = taught_semi(evidence, reader, examples, threads) if reader else ({}, {})
    trained = fit(examples, channels, threads)
    if semi and trained.holdout:
        blender, figures = with_semi(trained.blender, semi, evidence.catalog, examples)
        trained = replace(trained, blender=blender, semi=figures | pretraining)
    if trained.holdout is None:
        log.info("There is too little to train a blender on, so the channels are fused with fixed weights")
    else:
        log.info("Trained the blender: NDCG@10 %.3f on the holdout", trained.holdout["ndcg@10"])
    if taught is None:
        return sources, trained
    others = taught.others()
    blender = replace(trained.blender, dropped=(*trained.blender.dropped, *others))
    sources = Sources.bind(sources.catalog, sources.activity, {**sources.learned, **others})
    return sources, replace(trained, blender=blender, towers=taught.report())


def _can_teach(evidence: Evidence) -> bool:
    """Whether enough likes follow another before the holdout starts."""
    start = min((start for start, _ in recent_windows(evidence)), default=0)
    liked = evidence.log.pick(slice(start)).histories(evidence.users, evidence.catalog.size).liked
    return followers(liked) >= LEAST_FOR_TOWERS


def fit(examples: Examples, channels: Sequence[str], threads: int) -> Trained:
    """Fit on most users and check on the others. Too few examples give fixed rank fusion."""
    if examples.size < LEAST_REQUESTS or sum(part.liked.height for part in examples.checking) < LEAST_CHECKS:
        return Trained(channels=[{"name": name, "alone": None, "added": None, "kept": True} for name in channels])
    examples.checking = [checking := Requests.stack(examples.checking)]

    def calibrated(forest: Forest) -> Forest:
        return forest.rescaled(*platt(forest.predict(checking.features), *examples.outcomes(checking)))

    boosters = _rankers(examples, threads)
    forest = calibrated(Forest.joined([calibrated(Forest.of(booster)) for booster in boosters]))
    gain = np.sum([b.feature_importance("gain") / (b.feature_importance("gain").sum() + 1e-9) for b in boosters], 0)

    def without(*names: str) -> Array:
        """NDCG with channels switched off: their features read as zeros, and what they alone found is gone."""
        found = np.isfinite(checking.ranks[:-1][~np.isin(channels, names)]).any(axis=0)
        scores = forest.blind_to(np.isin(owners, names)).predict(checking.features)
        return checking.ndcg(np.where(found, scores, -np.inf))

    owners = np.array([name.partition(".")[0] for name in feature_names(channels)])
    results = {BLENDER: without(), FUSION: checking.ndcg(checking.ranks[-1])}
    results |= {name: checking.ndcg(-ranks) for name, ranks in zip(channels, checking.ranks, strict=False)}
    added = {name: (results[BLENDER] - without(name)).sum() for name in channels}
    leaders = tuple(_leader(results, history_bands(checking.lengths) == band) for band in range(len(HISTORIES)))
    idle = [name for name in channels if gain[owners == name].sum() < LEAST_GAIN * gain.sum()]
    dropped = tuple(name for name in idle if CHANNELS[name].optional and name not in leaders and added[name] <= 0)
    asked = examples.checks_asked
    mean, low, high = interval(np.pad(results[BLENDER], (0, asked - checking.liked.height)))
    return Trained(
        Blender(tuple(channels), dropped, leaders, forest, fit_clicks(examples, threads), examples.shown_in),
        {"requests": asked, "ndcg@10": mean, "low": low, "high": high},
        [
            {
                "name": name,
                "alone": results[name].sum() / asked,
                "added": added[name] / asked,
                "kept": name not in dropped,
            }
            for name in channels
        ],
    )


def _rankers(examples: Examples, threads: int) -> list[Booster]:
    """The count of trees follows the data: a check of a few hundred requests is too noisy to stop early on."""
    import lightgbm

    trees = int(np.clip(examples.size // REQUESTS_PER_TREE, 50, 150))
    requests, examples.training = Requests.stack(examples.training), []
    data = lightgbm.Dataset(requests.features.T, requests.liked.values > 0, group=requests.liked.sizes)
    return [lightgbm.train(TREES | objective | {"num_threads": threads}, data, trees) for objective in OBJECTIVES]


def _leader(results: dict[str, Array], among: Array) -> str:
    if not among.any():
        return FUSION
    best = max(results, key=lambda name: results[name][among].mean())
    return best if clearly_better(results[best][among], results[BLENDER][among]) else BLENDER
