"""What the steps of a build work with."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import polars as pl

from warmfeed.build.inputs import (
    encoder_for,
    sight_of,
)
from warmfeed.build.lineage import recipe_of
from warmfeed.build.media import MediaQueue
from warmfeed.data.choices import Effort
from warmfeed.data.errors import DamagedError
from warmfeed.data.settings import Settings
from warmfeed.encoders.text import TextEncoder
from warmfeed.numerics.threads import cores
from warmfeed.recall.catalog import COLUMNS
from warmfeed.signals import timeliness
from warmfeed.signals.clusters import IMAGES, TOPICS
from warmfeed.signals.passages import item_texts
from warmfeed.signals.quality import covers
from warmfeed.signals.shelf import Shelf
from warmfeed.signals.sight import Sight
from warmfeed.signals.understand import Signals
from warmfeed.store.database import Store
from warmfeed.store.snapshots import Snapshots
from warmfeed.tagging.model import TagModel
from warmfeed.tagging.pipeline import Tagging
from warmfeed.tagging.source import Training
from warmfeed.tagging.training import Lessons
from warmfeed.tagging.vocabulary import Vocabulary

CHECKPOINTS = Path("cache", "checkpoints")
_MADE_IN_A_BUILD = (timeliness.NAME, TOPICS.name, IMAGES.name)


@dataclass(frozen=True)
class Builder:
    store: Store
    snapshots: Snapshots
    settings: Settings
    folder: Path
    vocabulary: Vocabulary
    anew: bool = False  # whether to start from nothing even where a model could go on

    def texts(self) -> pl.Series:
        return item_texts(self.store.items(columns=("title", "description")))

    @cached_property
    def encoder(self) -> TextEncoder | None:
        return encoder_for(self.texts(), self.settings, self.folder)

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

    def media_report(self) -> dict[str, dict[str, int]]:
        return {"media": counts} if self.media and (counts := self.media.counts()) else {}

    def served_stories(self) -> pl.DataFrame:
        """Which keep their ids."""
        try:
            rows = (
                self.snapshots.catalog(number, ("item_id", "story", "words"))
                if (number := self.snapshots.current())
                else None
            )
        except DamagedError:
            rows = None
        return pl.concat([COLUMNS.to_frame(), *([] if rows is None else [rows])], how="diagonal")

    def served_tagger(self) -> TagModel:
        try:
            return TagModel(*self.snapshots.tagger(number)) if (number := self.snapshots.current()) else TagModel()
        except DamagedError:  # a build is the remedy for a damaged snapshot
            return TagModel()

    def lessons(self) -> Lessons:
        columns = "item_id", "title", "description", "tags", "language", "author", "category", "cover", "video"
        lessons = Lessons.of(
            self.store.items(columns=columns), self.store.reviews.decisions(), self.vocabulary, self.sight
        )
        return replace(lessons, items=self.signals.linked(lessons.items, self.encoder, keep=True))

    def training(self, effort: Effort, lessons: Lessons) -> Training:
        encode = self.encoder.encode if self.encoder and effort != "quick" else None
        training = Training(effort, cores(self.settings.threads), encode, self.folder / CHECKPOINTS)
        return replace(
            training, name=lessons.seen_by.names if lessons.seen_by else None, fusion=self.settings.tags.fusion
        )

    def tagging(self, tagger: TagModel) -> Tagging:
        return Tagging(
            tagger, self.vocabulary, self.settings.tags, self.encoder, self.settings.threads, self.sight, self.signals
        )

    def recipe(self, tagger: TagModel) -> str:
        """Were any of this to change, every item would have to be read again."""
        stamps, vocabulary = self.signals.shelf.stamps(), self.vocabulary
        taught = sorted((name, stamp[1]) for name, stamp in stamps.items() if not name.startswith(_MADE_IN_A_BUILD))
        names = vocabulary.names, vocabulary.removed.tolist(), vocabulary.rules.rows(), vocabulary.abstract
        seen = self.store.media.any_read()
        clustered = sorted(name for name in stamps if name.startswith((TOPICS.name, IMAGES.name)))
        reader = self.encoder if self.texts().count() else None  # with no text it is never fetched
        encoders = reader and reader.revision, seen and self.sight and self.sight.reader.model
        trained = tagger.arrays["prints/trained"].tobytes() if tagger.is_trained else b""
        return recipe_of(self.settings, taught, clustered, names, encoders, trained, self.store.origins.ranges().rows())

    def _encode_names(self) -> None:
        """Before any picture is read, so that a server finds them in the cache when the pictures reach it."""
        _ = self.tagging(self.served_tagger()).visible
        if self.sight and self.sight.reader.encoder.reads_names:
            self.sight.reader.encoder.names([*covers.POOR, *covers.SOUND])
