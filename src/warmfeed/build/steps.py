"""A build: read the store, understand the items, and train all that the data allows."""

from __future__ import annotations

import logging
import shutil
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from warmfeed.build import judges
from warmfeed.build.inputs import (
    catalog_rows,
    encoder_for,
    sight_of,
    text_encoder,
    with_media,
)
from warmfeed.build.legibility import poorly_served
from warmfeed.build.lineage import Lineage, recipe_of
from warmfeed.build.material import Material, read_store
from warmfeed.build.media import MediaQueue
from warmfeed.build.model import Model
from warmfeed.build.settling import Settling
from warmfeed.build.signals import refresh_categories, refresh_entities
from warmfeed.build.tags import respelled, unsure_tags, with_predicted
from warmfeed.data.errors import InputError, WorkspaceError
from warmfeed.data.progress import Progress
from warmfeed.data.settings import Effort, Part, Settings
from warmfeed.encoders.text import TextEncoder
from warmfeed.evaluation.report import evaluate
from warmfeed.evaluation.tags import evaluate_tags
from warmfeed.feed.pipeline import Pipeline
from warmfeed.numerics.cluster import cluster_cores
from warmfeed.numerics.threads import cores
from warmfeed.ranking.holdout import Evidence
from warmfeed.ranking.retraining import on_new_events, refreshed, retrained
from warmfeed.ranking.training import train
from warmfeed.recall.catalog import COLUMNS
from warmfeed.recall.sources import Sources
from warmfeed.search import lexicon
from warmfeed.signals import timeliness
from warmfeed.signals.clusters import IMAGES, TOPICS
from warmfeed.signals.passages import item_texts
from warmfeed.signals.quality import covers
from warmfeed.signals.shelf import Shelf
from warmfeed.signals.sight import Sight
from warmfeed.signals.understand import Signals
from warmfeed.store.database import Marks, Store
from warmfeed.store.snapshots import Snapshots
from warmfeed.tagging.edits import without_removed
from warmfeed.tagging.model import TagModel
from warmfeed.tagging.pipeline import Tagging
from warmfeed.tagging.source import Training
from warmfeed.tagging.training import LEAST_FOR_RANKER, Lessons
from warmfeed.tagging.training import train as train_tagger
from warmfeed.tagging.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_REFRESHED = ("refreshed_at", "refresh_seconds")
_MADE_IN_A_BUILD = (timeliness.NAME, TOPICS.name, IMAGES.name)
_CHECKPOINTS = Path("cache", "checkpoints")


@dataclass(frozen=True)
class Builder:
    store: Store
    snapshots: Snapshots
    settings: Settings
    folder: Path
    vocabulary: Vocabulary
    anew: bool = False  # whether to start from nothing even where a model could go on

    @cached_property
    def encoder(self) -> TextEncoder | None:
        return encoder_for(item_texts(self.store.items(columns=("title", "description"))), self.settings, self.folder)

    @cached_property
    def signals(self) -> Signals:
        return Signals(Shelf(self.folder, self.settings))

    @cached_property
    def sight(self) -> Sight | None:
        return sight_of(None, self.settings, self.folder, self.store)

    @property
    def media(self) -> MediaQueue | None:
        return MediaQueue(self.store, self.sight.reader, self.settings, self.snapshots.folder) if self.sight else None

    def read_media(self, minutes: float | None, retry: bool = False, after: int = 0) -> None:
        if self.media:
            self.media.fill(minutes, retry, after, self._encode_names)

    def build(self, effort: Effort, only: Part | None) -> Model:
        """What is left out by `only` is taken from the served snapshot."""
        started, encoder = time.monotonic(), self.encoder
        if encoder and only in (None, "feed"):
            encoder.asked = set()
        if encoder and cluster_cores():  # all at once, so that each actor loads the model once
            encoder.encode(item_texts(self.store.items(columns=("title", "description"))).drop_nulls().to_list())
        tagger, learned = self._served_tagger(), {}
        if only in (None, "signals"):
            refresh_entities(self.signals, encoder)
            learned["categories"] = refresh_categories(self.store, self.signals, encoder)
            learned["judges"] = judges.Schooling(self.signals, self.store, encoder, self.sight).refresh()
        if only in (None, "tags"):
            before = TagModel() if only == "tags" else tagger
            lessons = self._lessons()
            if encoder and encoder.asked is not None and effort != "quick":  # for when the tagger next needs them
                encoder.asked.update(item_texts(lessons.items).drop_nulls())
            tagger = train_tagger(lessons, self._training(effort, lessons), encoder, self.settings, before)
        if only == "signals":
            model = self._understood(tagger)
        elif only == "tags":
            model = self._around(tagger)
        elif served := self._to_go_on_from(tagger, effort):
            model = self._gone_on(served, tagger, effort)
        else:
            model = self._feed(tagger, effort, encoder)
        if encoder and encoder.asked and model.report.get("start") == "anew":
            encoder.prune(encoder.asked)
        report = {
            "built_at": _now(),
            "effort": effort,
            "seconds": round(time.monotonic() - started, 1),
        }
        tags = {"tags": tagger.manifest["report"]} if tagger.is_trained else {}
        feed = {
            key: value
            for key, value in model.report.items()
            if key not in (*report, *learned, "tags", "media", *_REFRESHED)
        }
        signals = {name: held for name, held in learned.items() if held}
        return replace(model, report=report | feed | tags | self._media_report() | signals, tagger=tagger)

    def refresh(self) -> Model:
        """By the newest snapshot's own encoders and tagger."""
        started, number = time.monotonic(), max(self.snapshots.numbers(), default=None)
        if number is None:
            raise WorkspaceError(f"Nothing has been built in {self.folder}. Run `warmfeed build`.")
        model = Model.unpacked(self.snapshots.read(number))
        encoder = text_encoder(model.text_model, self.folder, self.settings.threads, model.text_revision)
        sight = sight_of(model.seen_by, self.settings, self.folder, self.store)
        signals = Signals(Shelf(self.folder, self.settings, model.spaces))
        tagging = Tagging(
            model.tagger, self.vocabulary, self.settings.tags, encoder, self.settings.threads, sight, signals
        )
        material = read_store(self.store, self.settings, tagging, encoder, before=model)
        model = _with(model, material, refreshed(material.evidence, model.pipeline.sources))
        report = dict(zip(_REFRESHED, (_now(), round(time.monotonic() - started, 1)), strict=True))
        return replace(model, report=model.report | report | self._media_report())

    def evaluate(self, effort: Effort, only: Part | None) -> pl.DataFrame:
        if only == "signals":
            raise InputError("Signals are measured when they are learned: see the reports of `learn` and `build`.")
        lessons, reports = self._lessons(), []
        tagged = only != "feed" and lessons.complete.sum() >= LEAST_FOR_RANKER
        if only == "tags" and not tagged:
            raise WorkspaceError(
                f"There are too few items with content and tags to evaluate: it takes {LEAST_FOR_RANKER}."
            )
        if only != "tags" and (self.store.marks().events or not tagged):
            evidence = self._material(self._served_tagger(), self.encoder).evidence
            reports.append(evaluate(evidence, effort, self.settings))
        if tagged:
            training = replace(self._training(effort, lessons), checkpoints=None)
            reports.append(evaluate_tags(lessons, training, self.encoder))
        return pl.concat(reports, how="diagonal")

    def finish(self, model: Model) -> None:
        """After the model was published."""
        shutil.rmtree(self.folder / _CHECKPOINTS, ignore_errors=True)
        if self.media:
            self.media.tidy(
                {pinned[1] for held in self.snapshots.manifests().values() if (pinned := held.get("image_encoder"))}
            )
        sources = model.pipeline.sources
        unsure = pl.concat(find(sources.catalog, sources.activity.fans) for find in (judges.unsure, unsure_tags))
        unsure = unsure.sort("usefulness", descending=True, maintain_order=True)
        self.store.reviews.refill(unsure, self.settings.tags.review_budget, datetime.now(UTC))

    def _media_report(self) -> dict[str, dict[str, int]]:
        return {"media": counts} if self.media and (counts := self.media.counts()) else {}

    def _encode_names(self) -> None:
        """Before any picture is read, so that a server finds them in the cache when the pictures reach it."""
        _ = self._tagging(self._served_tagger()).visible
        if self.sight and self.sight.reader.encoder.reads_names:
            self.sight.reader.encoder.names([*covers.POOR, *covers.SOUND])

    def _served_stories(self) -> pl.DataFrame:
        """Which keep their ids."""
        try:
            rows = (
                self.snapshots.catalog(number, ("item_id", "story", "words"))
                if (number := self.snapshots.current())
                else None
            )
        except WorkspaceError:
            rows = None
        return pl.concat([COLUMNS.to_frame(), *([] if rows is None else [rows])], how="diagonal")

    def _served_tagger(self) -> TagModel:
        try:
            return TagModel(*self.snapshots.tagger(number)) if (number := self.snapshots.current()) else TagModel()
        except WorkspaceError:  # a build is the remedy for a damaged snapshot
            return TagModel()

    def _lessons(self) -> Lessons:
        columns = "item_id", "title", "description", "tags", "language", "author", "category", "cover", "video"
        lessons = Lessons.of(
            self.store.items(columns=columns), self.store.reviews.decisions(), self.vocabulary, self.sight
        )
        return replace(lessons, items=self.signals.linked(lessons.items, self.encoder, keep=True))

    def _training(self, effort: Effort, lessons: Lessons) -> Training:
        encode = self.encoder.encode if self.encoder and effort != "quick" else None
        training = Training(effort, cores(self.settings.threads), encode, self.folder / _CHECKPOINTS)
        return replace(
            training, name=lessons.seen_by.names if lessons.seen_by else None, fusion=self.settings.tags.fusion
        )

    def _tagging(self, tagger: TagModel) -> Tagging:
        return Tagging(
            tagger, self.vocabulary, self.settings.tags, self.encoder, self.settings.threads, self.sight, self.signals
        )

    def _material(self, tagger: TagModel, encoder: TextEncoder | None) -> Material:
        return read_store(self.store, self.settings, self._tagging(tagger), encoder)

    def _feed(self, tagger: TagModel, effort: Effort | None, encoder: TextEncoder | None) -> Model:
        """With no effort, no blender is trained."""
        material = read_store(self.store, self.settings, self._tagging(tagger), encoder, self._served_stories())
        evidence = material.evidence
        sources, trained = train(evidence, effort, self.settings.build, cores(self.settings.threads))
        revision = encoder.revision if encoder and evidence.catalog.space("embedding") is not None else None
        report: dict[str, Any] = {
            "start": "anew",
            "encoders": self.settings.encoders,
            **_counts(evidence),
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
        text_model = "" if revision is None else self.settings.text_model
        pipeline = Pipeline(sources, trained.blender)
        model = Model(pipeline, material.reading, material.marks, material.has_items, text_model, revision, report)
        words = lexicon.learn(evidence.catalog, evidence.log, evidence.searches, encoder if revision else None)
        marks = material.marks
        sizes = marks.events, evidence.counts[0], evidence.catalog.size, trained.blender.relevance is not None
        lineage = Lineage(time.time(), effort or "quick", self._recipe(tagger), *sizes, asdict(marks))
        model = replace(model, lexicon=words, lineage=lineage)
        if self.sight and "picture" in evidence.catalog.frame.columns:
            return replace(model, image_encoder=(self.settings.image_model, self.sight.reader.encoder.revision))
        return model

    def _to_go_on_from(self, tagger: TagModel, effort: Effort) -> Model | None:
        with suppress(WorkspaceError):  # a build is the remedy for a damaged snapshot
            number = self.snapshots.current()
            if self.anew or not (number and (lineage := Lineage.of(manifest := self.snapshots.manifest(number)))):
                return None
            marks, built = self.store.marks(), Marks(**manifest["marks"])
            items = manifest["report"]["catalogue"] + self.store.gauges(built.items).items_changed
            cause = lineage.hindrance(effort, self._recipe(tagger), marks, items, self.settings)
            if not (cause or manifest["has_items"] or marks.items == lineage.trained_on["items"]):
                cause = "there may be an items table now"
            if not cause and marks.events >= built.events and marks.items >= built.items:
                return Model.unpacked(self.snapshots.read(number))
            log.info("The build starts from nothing: %s", cause)
        return None

    def _gone_on(self, served: Model, tagger: TagModel, effort: Effort) -> Model:
        assert served.lineage is not None
        encoder, blender = self.encoder if served.text_model else None, served.pipeline.blender
        material = read_store(self.store, self.settings, self._tagging(tagger), encoder, before=served)
        evidence, threads = material.evidence, cores(self.settings.threads)
        going_on = evidence, served.pipeline.sources, blender, material.new
        figures = on_new_events(*going_on, threads)
        model = _with(served, material, retrained(*going_on, effort, threads))
        return replace(
            model,
            report=model.report | {"start": "warm", "on_new_events": figures, "searches": len(evidence.searches.user)},
            lexicon=lexicon.learn(evidence.catalog, evidence.log, evidence.searches, encoder),
            lineage=replace(served.lineage, trained_on=asdict(material.marks)),
        )

    def _recipe(self, tagger: TagModel) -> str:
        """Were any of this to change, every item would have to be read again."""
        stamps, vocabulary = self.signals.shelf.stamps(), self.vocabulary
        taught = sorted((name, stamp[1]) for name, stamp in stamps.items() if not name.startswith(_MADE_IN_A_BUILD))
        names = vocabulary.names, vocabulary.removed.tolist(), vocabulary.rules.rows(), vocabulary.abstract
        seen = self.store.media.any_read()
        encoders = self.encoder and self.encoder.revision, seen and self.sight and self.sight.reader.model
        trained = tagger.arrays["prints/trained"].tobytes() if tagger.is_trained else b""
        return recipe_of(self.settings, taught, names, encoders, trained, self.store.origins.ranges().rows())

    def _understood(self, tagger: TagModel) -> Model:
        """The served feed with its items read again, or if there is none the plainest that will do."""
        if not (number := self.snapshots.current()):
            return self._feed(tagger, None, self.encoder)
        model = Model.unpacked(self.snapshots.read(number))
        catalog, decisions = model.pipeline.sources.catalog, self.store.reviews.decisions()
        encoder = text_encoder(model.text_model, self.folder, self.settings.threads, model.text_revision)
        items, tagging = self.store.items().join(catalog.frame, on="item_id", how="semi"), self._tagging(tagger)
        tagging = replace(tagging, sight=sight_of(model.image_encoder, self.settings, self.folder, self.store))
        rows = catalog_rows(
            items, self.store.triples(), decisions, tagging, encoder, Progress("Encoding texts"), catalog
        )
        settling = Settling(self.signals.shelf, encoder, tagging.sight, self.store.reviews.verdicts(), catalog.frame)
        return model.over(catalog.updated(settling.with_stories(settling.of(rows))))

    def _around(self, tagger: TagModel) -> Model:
        """The served feed with a new tagger's predictions, or if there is none the plainest that will do."""
        if not tagger.is_trained:
            raise WorkspaceError("No item has both content and tags to learn from. `warmfeed tag` works untrained.")
        if not (number := self.snapshots.current()):
            return self._feed(tagger, None, self.encoder if tagger.encoder else None)
        model = Model.unpacked(self.snapshots.read(number))
        catalog = model.pipeline.sources.catalog
        items = self.store.items().join(catalog.frame, on="item_id", how="semi")
        tagging, decisions = self._tagging(tagger), self.store.reviews.decisions()
        items = without_removed(items, decisions, self.vocabulary)
        predicted = pl.concat(
            with_predicted(block, tagging, decisions)["item_id", "predicted"] for block in with_media(items, self.sight)
        )
        rows = catalog.frame.drop("predicted").join(predicted, on="item_id")
        return model.over(catalog.updated(respelled(rows, self.vocabulary, catalog)))


def _with(model: Model, material: Material, sources: Sources) -> Model:
    report = model.report | _counts(material.evidence)
    return replace(
        model,
        pipeline=Pipeline(sources, model.pipeline.blender),
        reading=material.reading,
        marks=material.marks,
        report=report,
    )


def _counts(evidence: Evidence) -> dict[str, int]:
    (events, users), catalog = evidence.counts, evidence.catalog
    return {"items": int(np.count_nonzero(catalog.listed)), "events": events, "users": users, "catalogue": catalog.size}


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
