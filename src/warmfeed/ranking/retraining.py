"""Going on from a trained model: the cheap refresh of what is counted, and the retraining that starts warm."""

from __future__ import annotations

import logging
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from warmfeed.data.choices import Effort
from warmfeed.data.settings import TOWERS
from warmfeed.metrics.measures import interval
from warmfeed.numerics.threads import in_parallel
from warmfeed.ranking.blender import Blender
from warmfeed.ranking.examples import Requests, requests_of
from warmfeed.ranking.features import Features
from warmfeed.ranking.holdout import Evidence, Holdout
from warmfeed.ranking.training import LEAST_CHECKS, LEAST_REQUESTS
from warmfeed.recall.channel import Learned
from warmfeed.recall.channels import CHANNELS
from warmfeed.recall.channels.links import Links
from warmfeed.recall.sources import Sources

log = logging.getLogger(__name__)

USERS = 1_000


def refreshed(evidence: Evidence, before: Sources, end: int | None = None) -> Sources:
    """With the counts and the links between items made anew. The other channels take new items as they are."""
    corpus = evidence.before(end).corpus()
    links = {name: kind.learn(corpus) for name, kind in CHANNELS.items() if issubclass(kind, Links)}
    return Sources.bind(evidence.catalog, corpus.activity, {**before.learned, **links})


def retrained(evidence: Evidence, before: Sources, blender: Blender, new: int, effort: Effort, threads: int) -> Sources:
    """All channels anew, with the towers going on to the `new` events at the end of the log.

    The blender stays: trees that go on from so short a stretch learn to shun the items that have had no event yet.
    """
    towers: dict[str, Learned] = {name: learned for name in TOWERS if (learned := before.learned.get(name))}
    if new and effort != "quick" and (asked := [name for name in towers if name not in blender.dropped]):
        from warmfeed.ranking.towers import gone_on

        towers |= gone_on(evidence, {name: towers[name] for name in asked}, new, effort, threads)
    return replace(evidence, teach=lambda *_: towers).sources()


def on_new_events(
    evidence: Evidence, before: Sources, blender: Blender, new: int, threads: int
) -> dict[str, Any] | None:
    """The blender's NDCG@10 there, if they are enough. They are a true holdout: nothing trained has met them."""
    end = len(evidence.log.item)
    if not new or not 0 < (start := max(end - new, evidence.window_before(end))) < end:
        return None
    holdout = Holdout(evidence, start, end, np.random.default_rng(0))
    if len(users := holdout.rng.permutation(holdout.users)[:USERS]) < LEAST_REQUESTS:
        return None
    sources = refreshed(evidence, before, start)
    features = Features(sources.only(sources.channels.keys() - blender.dropped))
    replays = list(holdout.mixed(features.sources, users))
    if (asked := sum(int(np.count_nonzero(replay.liked.sizes)) for replay in replays)) < LEAST_CHECKS:
        return None
    requests = Requests.stack(
        list(in_parallel(partial(requests_of, features, blender.channels, reader=None), replays, threads))
    )
    assert blender.relevance is not None
    gains = requests.ndcg(blender.relevance.predict(requests.features))
    mean, low, high = interval(np.pad(gains, (0, asked - len(gains))))
    log.info("The blender has an NDCG@10 of %.3f on the new events", mean)
    return {"requests": asked, "ndcg@10": mean, "low": low, "high": high}
