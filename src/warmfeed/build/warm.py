"""Going on from a published model: a refresh, and the feed of a build that starts warm."""

from __future__ import annotations

import logging
import time
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime

import numpy as np

from warmfeed.build.builder import Builder
from warmfeed.build.lineage import Lineage
from warmfeed.build.material import Material, read_store, readers_of
from warmfeed.build.model import Model
from warmfeed.data.choices import Effort
from warmfeed.data.errors import DamagedError, WorkspaceError
from warmfeed.feed.pipeline import Pipeline
from warmfeed.numerics.threads import cores
from warmfeed.ranking.holdout import Evidence
from warmfeed.ranking.retraining import on_new_events, refreshed, retrained
from warmfeed.recall.sources import Sources
from warmfeed.search import lexicon
from warmfeed.store.database import Marks
from warmfeed.tagging.model import TagModel

log = logging.getLogger(__name__)

REFRESHED = ("refreshed_at", "refresh_seconds")


def refresh(builder: Builder) -> Model:
    """By the newest snapshot's own encoders and tagger."""
    started, number = time.monotonic(), max(builder.snapshots.numbers(), default=None)
    if number is None:
        raise WorkspaceError(f"Nothing has been built in {builder.folder}. Run `warmfeed build`.")
    model = Model.unpacked(builder.snapshots.read(number))
    encoder, tagging = readers_of(model, builder.vocabulary, builder.settings, builder.folder, builder.store)
    material = read_store(builder.store, builder.settings, tagging, encoder, before=model)
    model = _with(model, material, refreshed(material.evidence, model.pipeline.sources))
    report = dict(zip(REFRESHED, (now(), round(time.monotonic() - started, 1)), strict=True))
    return replace(model, report=model.report | report | builder.media_report())


def to_go_on_from(builder: Builder, tagger: TagModel, effort: Effort) -> Model | None:
    with suppress(DamagedError):  # a build is the remedy for a damaged snapshot
        number = builder.snapshots.current()
        if builder.anew or not (number and (lineage := Lineage.of(manifest := builder.snapshots.manifest(number)))):
            return None
        marks, built = builder.store.marks(), Marks(**manifest["marks"])
        items = manifest["report"]["catalogue"] + builder.store.gauges(built.items).items_changed
        cause = lineage.hindrance(effort, builder.recipe(tagger), marks, items, builder.settings)
        if not (cause or manifest["has_items"] or marks.items == lineage.trained_on["items"]):
            cause = "there may be an items table now"
        if marks.events < built.events or marks.items < built.items:
            cause = "the store holds less than the last was built from"
        if not cause:
            return Model.unpacked(builder.snapshots.read(number))
        log.info("The build starts from nothing: %s", cause)
    return None


def gone_on(builder: Builder, served: Model, tagger: TagModel, effort: Effort) -> Model:
    assert served.lineage is not None
    encoder, blender = builder.encoder if served.text_model else None, served.pipeline.blender
    material = read_store(builder.store, builder.settings, builder.tagging(tagger), encoder, before=served)
    evidence, threads = material.evidence, cores(builder.settings.threads)
    going_on = evidence, served.pipeline.sources, blender, material.new
    figures = on_new_events(*going_on, threads)
    model = _with(served, material, retrained(*going_on, effort, threads))
    return replace(
        model,
        report=model.report | {"start": "warm", "on_new_events": figures, "searches": len(evidence.searches.user)},
        lexicon=lexicon.learn(evidence.catalog, evidence.log, evidence.searches, encoder),
        lineage=replace(served.lineage, trained_on=asdict(material.marks)),
    )


def _with(model: Model, material: Material, sources: Sources) -> Model:
    report = model.report | counts(material.evidence)
    return replace(
        model,
        pipeline=Pipeline(sources, model.pipeline.blender),
        reading=material.reading,
        marks=material.marks,
        report=report,
    )


def counts(evidence: Evidence) -> dict[str, int]:
    (events, users), catalog = evidence.counts, evidence.catalog
    return {"items": int(np.count_nonzero(catalog.listed)), "events": events, "users": users, "catalogue": catalog.size}


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
