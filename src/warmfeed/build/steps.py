"""A build: read the store, understand the items, and train all that the data allows."""

from __future__ import annotations

import shutil
import time
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any

import polars as pl

from warmfeed.build import judges
from warmfeed.build.builder import CHECKPOINTS, Builder
from warmfeed.build.inputs import (
    catalog_rows,
    sight_of,
    text_encoder,
    with_media,
)
from warmfeed.build.legibility import poorly_served
from warmfeed.build.lineage import Lineage
from warmfeed.build.material import read_store
from warmfeed.build.model import Model
from warmfeed.build.settling import Settling
from warmfeed.build.signals import refresh_categories, refresh_entities
from warmfeed.build.tags import respelled, unsure_tags, with_predicted
from warmfeed.build.warm import REFRESHED, counts, gone_on, now, to_go_on_from
from warmfeed.data.choices import Effort, Part
from warmfeed.data.errors import WorkspaceError
from warmfeed.data.progress import Progress
from warmfeed.encoders.text import TextEncoder
from warmfeed.feed.pipeline import Pipeline
from warmfeed.numerics.cluster import cluster_cores
from warmfeed.numerics.threads import cores
from warmfeed.ranking.training import train
from warmfeed.search import lexicon
from warmfeed.signals.passages import item_texts
from warmfeed.tagging.edits import without_removed
from warmfeed.tagging.model import TagModel
from warmfeed.tagging.training import train as train_tagger


def build(builder: Builder, effort: Effort, only: Part | None) -> Model:
    """What is left out by `only` is taken from the served snapshot."""
    started, encoder = time.monotonic(), builder.encoder
    if encoder and only in (None, "feed"):
        encoder.asked = set()
    if encoder and cluster_cores():  # all at once, so that each actor loads the model once
        encoder.encode(builder.texts().drop_nulls().to_list())
    tagger, learned = builder.served_tagger(), {}
    if only in (None, "signals"):
        refresh_entities(builder.signals, encoder)
        learned["categories"] = refresh_categories(builder.store, builder.signals, encoder)
        learned["judges"] = judges.Schooling(builder.signals, builder.store, encoder, builder.sight).refresh()
    if only in (None, "tags"):
        before = TagModel() if only == "tags" else tagger
        lessons = builder.lessons()
        if encoder and encoder.asked is not None and effort != "quick":  # for when the tagger next needs them
            encoder.asked.update(item_texts(lessons.items).drop_nulls())
        tagger = train_tagger(lessons, builder.training(effort, lessons), encoder, builder.settings, before)
    if only == "signals":
        model = _understood(builder, tagger)
    elif only == "tags":
        model = _around(builder, tagger)
    elif served := to_go_on_from(builder, tagger, effort):
        model = gone_on(builder, served, tagger, effort)
    else:
        model = _feed(builder, tagger, effort, encoder)
    if only in ("signals", "tags") and model.lineage and model.lineage.recipe != builder.recipe(tagger):
        model = replace(model, lineage=replace(model.lineage, recipe=""))  # or undoing the change would go unnoticed
    if encoder and encoder.asked and model.report.get("start") == "anew":
        encoder.prune(encoder.asked)
    report = {
        "built_at": now(),
        "effort": effort,
        "seconds": round(time.monotonic() - started, 1),
    }
    tags = {"tags": tagger.manifest["report"]} if tagger.is_trained else {}
    feed = {
        key: value for key, value in model.report.items() if key not in (*report, *learned, "tags", "media", *REFRESHED)
    }
    signals = {name: held for name, held in learned.items() if held}
    return replace(model, report=report | feed | tags | builder.media_report() | signals, tagger=tagger)


def finish(builder: Builder, model: Model) -> None:
    """After the model was published."""
    shutil.rmtree(builder.folder / CHECKPOINTS, ignore_errors=True)
    if builder.media:
        builder.media.tidy(
            {pinned[1] for held in builder.snapshots.manifests().values() if (pinned := held.get("image_encoder"))}
        )
    sources = model.pipeline.sources
    unsure = pl.concat(find(sources.catalog, sources.activity.fans) for find in (judges.unsure, unsure_tags))
    unsure = unsure.sort("usefulness", descending=True, maintain_order=True)
    builder.store.reviews.refill(unsure, builder.settings.tags.review_budget, datetime.now(UTC))


def _feed(builder: Builder, tagger: TagModel, effort: Effort | None, encoder: TextEncoder | None) -> Model:
    """With no effort, no blender is trained."""
    material = read_store(builder.store, builder.settings, builder.tagging(tagger), encoder, builder.served_stories())
    evidence = material.evidence
    sources, trained = train(evidence, effort, builder.settings.build, cores(builder.settings.threads))
    revision = encoder.revision if encoder and evidence.catalog.space("embedding") is not None else None
    report: dict[str, Any] = {
        "start": "anew",
        "encoders": builder.settings.encoders,
        **counts(evidence),
        "ranker": "fusion" if trained.blender.relevance is None else "blender",
        "holdout": trained.holdout,
        "channels": trained.channels,
    }
    further: dict[str, Any] = {
        "searches": len(evidence.searches.user),
        "towers": trained.towers,
        "semi": trained.semi,
    }
    further["poorly_served_languages"] = poorly_served(evidence.catalog, encoder)
    report |= {name: held for name, held in further.items() if held}
    text_model = "" if revision is None else builder.settings.text_model
    pipeline = Pipeline(sources, trained.blender)
    model = Model(pipeline, material.reading, material.marks, material.has_items, text_model, revision, report)
    words = lexicon.learn(evidence.catalog, evidence.log, evidence.searches, encoder if revision else None)
    marks = material.marks
    sizes = marks.events, evidence.counts[0], evidence.catalog.size, trained.blender.relevance is not None
    lineage = Lineage(time.time(), effort or "quick", builder.recipe(tagger), *sizes, asdict(marks))
    model = replace(model, lexicon=words, lineage=lineage)
    if builder.sight and "picture" in evidence.catalog.frame.columns:
        return replace(model, image_encoder=(builder.settings.image_model, builder.sight.reader.encoder.revision))
    return model


def _understood(builder: Builder, tagger: TagModel) -> Model:
    """The served feed with its items read again, or if there is none the plainest that will do."""
    if not (number := builder.snapshots.current()):
        return _feed(builder, tagger, None, builder.encoder)
    model = Model.unpacked(builder.snapshots.read(number))
    catalog, decisions = model.pipeline.sources.catalog, builder.store.reviews.decisions()
    encoder = text_encoder(model.text_model, builder.folder, builder.settings.threads, model.text_revision)
    items, tagging = builder.store.items().join(catalog.frame, on="item_id", how="semi"), builder.tagging(tagger)
    tagging = replace(tagging, sight=sight_of(model.image_encoder, builder.settings, builder.folder, builder.store))
    rows = catalog_rows(
        items, builder.store.triples(), decisions, tagging, encoder, Progress("Encoding texts"), catalog
    )
    settling = Settling(builder.signals.shelf, encoder, tagging.sight, builder.store.reviews.verdicts(), catalog.frame)
    return model.over(catalog.updated(settling.with_stories(settling.of(rows))))


def _around(builder: Builder, tagger: TagModel) -> Model:
    """The served feed with a new tagger's predictions, or if there is none the plainest that will do."""
    if not tagger.is_trained:
        raise WorkspaceError("No item has both content and tags to learn from. `warmfeed tag` works untrained.")
    if not (number := builder.snapshots.current()):
        return _feed(builder, tagger, None, builder.encoder if tagger.encoder else None)
    model = Model.unpacked(builder.snapshots.read(number))
    catalog = model.pipeline.sources.catalog
    items = builder.store.items().join(catalog.frame, on="item_id", how="semi")
    tagging, decisions = builder.tagging(tagger), builder.store.reviews.decisions()
    items = without_removed(items, decisions, builder.vocabulary)
    predicted = pl.concat(
        with_predicted(block, tagging, decisions)["item_id", "predicted"] for block in with_media(items, builder.sight)
    )
    rows = catalog.frame.drop("predicted").join(predicted, on="item_id")
    return model.over(catalog.updated(respelled(rows, builder.vocabulary, catalog)))
