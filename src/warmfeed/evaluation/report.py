"""The time-split report: train on the past, and measure feeds against what users liked next."""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from warmfeed.data.choices import Effort
from warmfeed.data.errors import WorkspaceError
from warmfeed.data.settings import FeedSettings, Settings
from warmfeed.feed.pipeline import Page, Pipeline
from warmfeed.metrics.measures import MEASURES, interval, list_measures
from warmfeed.numerics.rows import Array, Rows
from warmfeed.numerics.threads import cores, in_parallel
from warmfeed.ranking.blender import HISTORIES, history_bands
from warmfeed.ranking.holdout import Evidence, Holdout, Replay, answer_ranks
from warmfeed.ranking.training import train
from warmfeed.recall.channels.trending import first_open
from warmfeed.recall.sources import PAGE, merge

log = logging.getLogger(__name__)

USERS = 5_000  # at most, drawn at random
AGES = {"under a day": 0.0, "1-7 days": 86400.0, "over 7 days": 7 * 86400.0}  # bands, by their youngest

Lister = Callable[[Replay], Rows]


def evaluate(evidence: Evidence, effort: Effort, settings: Settings) -> pl.DataFrame:
    """A row for each model and slice, with each measure and its 95% interval."""
    end = len(evidence.log.item)
    start = evidence.window_before(end)
    past = evidence.before(start)
    rng, threads = np.random.default_rng(0), cores(settings.threads)
    untrained = past.without_channels()
    holdout = Holdout(evidence, start, end, rng) if start else None
    replays = list(holdout.at_start(untrained, rng.permutation(holdout.users)[:USERS])) if holdout else []
    if not any(len(replay.liked.columns) for replay in replays):
        raise WorkspaceError(
            "There are too few events to evaluate: the newest hold no like of an item new to its user."
        )
    log.info("Training on the first %s events, and testing on the last %s", f"{start:,}", f"{end - start:,}")
    sources, trained = train(past, effort, settings.build, threads)
    pipeline = Pipeline(sources, trained.blender, settings.model_copy(update={"rules": ()}), evidence.dated_from)

    answers = Rows.stack([replay.liked for replay in replays])
    histories = history_bands(np.concatenate([replay.batch.length for replay in replays]))[answers.owners]
    ages = np.searchsorted(list(AGES.values()), sources.activity.ages(sources.catalog), "right")[answers.columns] - 1
    cold = sources.activity.fans[answers.columns] == 0
    slices = {
        "all": np.ones(len(cold), bool),
        **{f"history: {name}": histories == band for band, name in enumerate(HISTORIES)},
        "items: never liked": cold,
        **{f"items: {name}": ~cold & (ages == band) for band, name in enumerate(AGES)},
    }
    rows = []
    for model, lister in _models(pipeline, settings.feed).items():
        ranks = np.concatenate(list(in_parallel(partial(_ranks, lister), replays, threads)))
        for name, among in slices.items():
            if among.any():
                measures = list_measures(answers.owners[among], ranks[among])
                figures = [figure for measure in MEASURES for figure in interval(measures[measure])]
                rows.append((model, name, len(measures[MEASURES[0]]), *figures))
    columns = [f"{measure}{bound}" for measure in MEASURES for bound in ("", "_low", "_high")]
    return pl.DataFrame(rows, ["model", "slice", "requests", *columns], orient="row")


def _ranks(lister: Lister, replay: Replay) -> Array:
    return answer_ranks(lister(replay), replay.liked)


def _models(pipeline: Pipeline, settings: FeedSettings) -> dict[str, Lister]:
    sources, blender = pipeline.sources, pipeline.blender
    fans = sources.activity.fans.astype(np.float32)
    by_fans = np.argsort(-fans, kind="stable").astype(np.int32)

    current = ~(pipeline.stale_times <= sources.activity.now[0]) & ~pipeline.rules.blocked

    def feed(of: Pipeline, page: Page) -> Lister:
        allowed = True if page.plain or page.channel else current
        return lambda replay: (
            of.feed(replay.batch, replay.gate._replace(allowed=replay.gate.allowed & allowed), page).items
        )

    def popular(replay: Replay) -> Rows:
        return first_open(by_fans, fans, replay.gate, PAGE)

    def neighbours(replay: Replay) -> Rows:
        """Filled up with what is popular, as anyone would serve it."""
        near = [
            channel.propose(replay.batch, replay.gate, PAGE, 0)
            for channel in sources.only(["neighbours"]).channels.values()
        ]
        return merge([*near, popular(replay)], sources.catalog.size)[0].head(PAGE)

    plain = Page(plain=True)
    models = {"feed": feed(pipeline, Page(settings=settings)), "plain feed": feed(pipeline, plain)}
    models |= {"baseline: popularity": popular, "baseline: item neighbours": neighbours}
    models |= {f"only {name}": feed(pipeline, Page(channel=name)) for name in pipeline.alone}
    for name in sources.channels:
        if name not in blender.dropped:
            models[f"without {name}"] = feed(pipeline.without(name), plain)
    return models
