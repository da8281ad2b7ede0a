"""Going on from a trained model: the cheap refresh of what is counted, and the retraining that starts warm."""

from __future__ import annotations

import logging
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from warmfeed.data.settings import TOWERS, Effort
from warmfeed.metrics.measures import clearly_better, interval
from warmfeed.numerics.forest import Forest
from warmfeed.numerics.threads import in_parallel
from warmfeed.ranking.blender import Blender, chance
from warmfeed.ranking.examples import Requests, requests_of
from warmfeed.ranking.features import Features
from warmfeed.ranking.holdout import Evidence, Holdout
from warmfeed.ranking.training import LEAST_CHECKS, LEAST_REQUESTS, OBJECTIVES, TREES
from warmfeed.recall.activity import Activity
from warmfeed.recall.channel import Corpus, Learned
from warmfeed.recall.channels import CHANNELS
from warmfeed.recall.channels.links import Links
from warmfeed.recall.sources import Sources

log = logging.getLogger(__name__)

USERS, CHECKED_SHARE = 3_000, 0.3
FURTHER_TREES, RATE = 30, 0.05


def refreshed(evidence: Evidence, before: Sources, end: int | None = None) -> Sources:
    """With the counts and the links between items made anew. The other channels take new items as they are."""
    histories = evidence.log.pick(slice(end)).histories(evidence.users, evidence.catalog.size)
    corpus = Corpus(evidence.catalog, Activity.learn(histories, evidence.catalog.size), histories.liked)
    links = {name: kind.learn(corpus) for name, kind in CHANNELS.items() if issubclass(kind, Links)}
    return Sources.bind(evidence.catalog, corpus.activity, {**before.learned, **links})


def retrained(
    evidence: Evidence, before: Sources, blender: Blender, new: int, trees: int, effort: Effort, threads: int
) -> tuple[Sources, Blender, dict[str, Any] | None]:
    """All channels anew, and the towers and the blender going on. Gives the blender's figures on the new events.

    Args:
        new: How many events at the end of the log came after the last training.
        trees: How many of the blender's were trained from nothing.
    """
    end, figures = len(evidence.log.item), None
    if new and 0 < (start := max(end - new, evidence.window_before(end))) < end:
        blender, figures = _further(evidence, before, blender, start, trees, threads)
    towers: dict[str, Learned] = {name: learned for name in TOWERS if (learned := before.learned.get(name))}
    if new and effort != "quick" and (asked := [name for name in towers if name not in blender.dropped]):
        from warmfeed.ranking.towers import gone_on

        towers |= gone_on(evidence, {name: towers[name] for name in asked}, new, effort, threads)
    return replace(evidence, teach=lambda *_: towers).sources(), blender, figures


def _further(
    evidence: Evidence, before: Sources, blender: Blender, start: int, trees: int, threads: int
) -> tuple[Blender, dict[str, Any] | None]:
    """A few trees on top of those first ones, in place of any earlier such, if they do better on users kept back.

    The events from `start` are a true holdout: nothing that was trained has met them.
    """
    import lightgbm

    assert blender.relevance is not None
    holdout = Holdout(evidence, start, len(evidence.log.item), np.random.default_rng(0))
    users = holdout.rng.permutation(holdout.users)[:USERS]
    if len(users) < LEAST_REQUESTS:
        return blender, None
    sources = refreshed(evidence, before, start)
    features = Features(sources.only(sources.channels.keys() - blender.dropped))
    groups = [
        list(holdout.mixed(features.sources, some)) for some in np.split(users, [int(CHECKED_SHARE * len(users))])
    ]
    checking, training = (
        Requests.stack(list(in_parallel(partial(requests_of, features, blender.channels, reader=None), some, threads)))
        for some in groups
    )
    if (asked := sum(int(np.count_nonzero(replay.liked.sizes)) for replay in groups[0])) < LEAST_CHECKS:
        return blender, None
    served = blender.relevance.predict(checking.features)
    gains, changed = checking.ndcg(served), False
    if training.liked.height >= LEAST_REQUESTS and checking.liked.height >= LEAST_CHECKS:
        first, training = Forest(*(array[:trees] for array in blender.relevance)), training.sampled(holdout.rng)
        data = lightgbm.Dataset(
            training.features.T,
            training.liked.values > 0,
            group=training.liked.sizes,
            init_score=first.predict(training.features),
        )
        further = Forest.of(
            lightgbm.train(TREES | OBJECTIVES[0] | {"learning_rate": RATE, "num_threads": threads}, data, FURTHER_TREES)
        )
        scores = first.predict(checking.features) + further.predict(checking.features)
        if changed := clearly_better(checking.ndcg(scores), gains, 1):
            level = np.log(chance(served).sum() / chance(scores).sum())  # so that scores stay chances
            blender = replace(blender, relevance=Forest.joined([first, further.rescaled(1, level)]))
            gains = checking.ndcg(scores)
    mean, low, high = interval(np.pad(gains, (0, asked - len(gains))))
    log.info("The blender has an NDCG@10 of %.3f on the new events, and %s", mean, "went on" if changed else "stays")
    return blender, {"requests": asked, "ndcg@10": mean, "low": low, "high": high, "blender_changed": bool(changed)}
