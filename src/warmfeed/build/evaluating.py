"""An evaluation: a build's training with the newest events and some items held out. Nothing is published."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from warmfeed.build.builder import Builder
from warmfeed.build.material import read_store
from warmfeed.data.choices import Effort, Part
from warmfeed.data.errors import InputError, WorkspaceError
from warmfeed.evaluation.report import evaluate
from warmfeed.evaluation.tags import evaluate_tags
from warmfeed.tagging.training import LEAST_FOR_RANKER


def evaluation(builder: Builder, effort: Effort, only: Part | None) -> pl.DataFrame:
    if only == "signals":
        raise InputError("Signals are measured when they are learned: see the reports of `learn` and `build`.")
    lessons, reports = builder.lessons(), []
    tagged = only != "feed" and lessons.complete.sum() >= LEAST_FOR_RANKER
    if only == "tags" and not tagged:
        raise WorkspaceError(f"There are too few items with content and tags to evaluate: it takes {LEAST_FOR_RANKER}.")
    if only != "tags" and (builder.store.marks().events or not tagged):
        evidence = read_store(
            builder.store, builder.settings, builder.tagging(builder.served_tagger()), builder.encoder
        ).evidence
        reports.append(evaluate(evidence, effort, builder.settings))
    if tagged:
        training = replace(builder.training(effort, lessons), checkpoints=None)
        reports.append(evaluate_tags(lessons, training, builder.encoder))
    return pl.concat(reports, how="diagonal")
