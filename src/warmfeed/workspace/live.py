"""The served snapshot, brought up to date with all that was stored after it."""

from __future__ import annotations

import logging
import threading
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from warmfeed.build.material import MOST_COMMENTS, readers_of, updated_catalog
from warmfeed.build.model import Model
from warmfeed.build.tags import revised
from warmfeed.data.errors import ModelError, WorkspaceError
from warmfeed.data.feedback import Events
from warmfeed.data.settings import Settings
from warmfeed.encoders.text import TextEncoder
from warmfeed.numerics.rows import Array
from warmfeed.recall.activity import Activity
from warmfeed.recall.batch import Interests
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.eligibility import Availability
from warmfeed.recall.log import number_users
from warmfeed.recall.trail import Query
from warmfeed.search.lexicon import Lexicon
from warmfeed.search.words import WordIndex
from warmfeed.signals import comments
from warmfeed.signals.shelf import Shelf
from warmfeed.signals.understand import Signals
from warmfeed.store.database import Marks, Store
from warmfeed.store.snapshots import Snapshots
from warmfeed.store.window import thinned
from warmfeed.tagging.pipeline import Tagging
from warmfeed.tagging.vocabulary import Vocabulary

log = logging.getLogger(__name__)

COUNTED = 5_000_000  # standings that are remembered; where builds stop, the memory starts afresh at this many
COMMENTS = 10_000
EARLY_EVENTS = 100_000  # the most that wait for their item; the next build counts any others


@dataclass(frozen=True)
class View:
    """One consistent state, which a request keeps from start to end."""

    snapshot: int | None  # None before the first build
    model: Model  # its marks say how far it has been brought
    encoder: TextEncoder | None  # the snapshot's own
    tagging: Tagging
    lexicon: Lexicon
    built: tuple[Activity, int]  # the activity in the snapshot, and the mark of its events
    counted: Array = field(default_factory=lambda: np.empty(0, np.uint64))  # sorted keys of the standings since
    early: pl.DataFrame | None = None  # events whose item has not arrived
    comments: pl.DataFrame | None = None  # the newest since the build, among which repeats and bursts are told
    declarations: dict[tuple[str, ...], Interests] = field(default_factory=dict)  # a cache, by language and interests
    queries: dict[str, Query] = field(default_factory=dict)  # another, by text
    words: WordIndex = field(default_factory=WordIndex)

    @property
    def availability(self) -> Availability:
        catalog = self.model.pipeline.sources.catalog
        return Availability(catalog.listed, catalog.published, catalog.expires)

    def rewound(self) -> View:
        """With the events since the build forgotten."""
        (activity, mark), pipeline = self.built, self.model.pipeline
        pipeline = pipeline.updated(replace(pipeline.sources, activity=activity))
        model = replace(self.model, pipeline=pipeline, marks=replace(self.model.marks, events=mark))
        return View(self.snapshot, model, self.encoder, self.tagging, self.lexicon, self.built, words=self.words)


class Live:
    def __init__(
        self, store: Store, snapshots: Snapshots, settings: Settings, folder: Path, vocabulary: Vocabulary
    ) -> None:
        self.vocabulary = vocabulary
        self.store, self.snapshots, self.settings, self.folder = store, snapshots, settings, folder
        self.view: View | None = None
        self._lock = threading.Lock()

    def refreshed(self) -> View:
        """Up to date as of this call."""
        with self._lock:
            number = self.snapshots.current()
            if number is None:
                raise WorkspaceError(f"Nothing has been built in {self.folder}. Run `warmfeed build`.")
            self.view = self.caught_up(
                self.view if self.view and self.view.snapshot == number else self.load(number, self.view)
            )
            return self.view

    def load(self, number: int | None, before: View | None = None) -> View:
        """A snapshot as it was built, or for None a model that knows nothing yet."""
        model = Model.blank() if number is None else Model.unpacked(self.snapshots.read(number))
        marks = self.store.marks()
        if marks.events < model.marks.events or marks.items < model.marks.items:
            raise WorkspaceError(f"Snapshot {number} was built from more than this store holds. Run `warmfeed build`.")
        encoder, sight = None, before.tagging.sight if before and before.model.seen_by == model.seen_by else None
        if before and (before.model.text_model, before.model.text_revision) == (model.text_model, model.text_revision):
            encoder = before.encoder
        encoder, tagging = readers_of(model, self.vocabulary, self.settings, self.folder, self.store, encoder, sight)
        named = self.vocabulary.name_of
        rules = tuple(rule.model_copy(update={"tag": rule.tag and named(rule.tag)}) for rule in self.settings.rules)
        settings = self.settings.model_copy(update={"rules": rules})
        model = replace(model, pipeline=replace(model.pipeline, settings=settings, dated_from=model.reading.dated_from))
        model = model.over(revised(model.pipeline.sources.catalog, self.vocabulary))
        lexicon = Lexicon(model.lexicon, model.tagger, self.vocabulary, model.pipeline.sources.catalog.terms["tags"])
        return View(number, model, encoder, tagging, lexicon, (model.pipeline.sources.activity, model.marks.events))

    def caught_up(self, view: View, erase: bool = True) -> View:
        """To take erased events out of the counts, all events since the build are counted again, if `erase`."""
        marks = self.store.marks()
        marks = marks if erase else replace(marks, erasures=view.model.marks.erasures)
        if marks == view.model.marks:
            return view
        if marks.erasures != view.model.marks.erasures:
            view = view.rewound()
        model, sources = view.model, view.model.pipeline.sources
        events = self.store.events(model.marks.events, marks.events, self.settings.build.window_events)
        said = self._comments(view, marks)
        events = thinned(events.drop_nulls("item_id").filter(self.store.origins.kept()), model.reading.share)
        if said is not view.comments and said is not None:
            events = events.filter(~comments.is_spam(comments.with_spam(said)))
        catalog = self._catalog(view, marks, events["item_id"])
        early = view.early
        if early is not None and catalog is not sources.catalog:
            events, early = pl.concat([early, events]), None
        unknown = catalog.find(events["item_id"]) < 0
        if unknown.any():
            early = pl.concat([*([] if early is None else [early]), events.filter(unknown)]).tail(EARLY_EVENTS)

        numbers, user_ids = number_users(events["user_id"])
        arrays = Events.of(events)
        reading = model.reading.having_met(arrays, self.settings.events)
        later = reading.log(arrays, numbers, catalog, self.settings.events)
        standing = (histories := later.histories(len(user_ids), catalog.size)).standing
        # However often a user repeats an event, it counts once.
        kinds = (standing.columns.astype(np.int64) * 3 + np.sign(standing.values).astype(np.int64) + 1).astype(
            np.uint64
        )
        keys = user_ids.hash().to_numpy()[standing.owners] + kinds
        first = view.counted.searchsorted(keys) == view.counted.searchsorted(keys, "right")
        counted = np.sort(
            np.concatenate([view.counted if len(view.counted) < COUNTED else keys[:0], keys[first]]), kind="stable"
        )
        pipeline = model.pipeline.updated(sources.updated(catalog, histories.where(first)))
        model = replace(model, pipeline=pipeline, reading=reading, marks=marks)
        return replace(
            view, model=model, counted=counted, early=early, comments=None if said is None else said.tail(COMMENTS)
        )

    def _comments(self, view: View, marks: Marks) -> pl.DataFrame | None:
        """The view's, and any new ones."""
        new = self.store.comments(view.model.marks.events, marks.events, MOST_COMMENTS)
        if new.is_empty():
            return view.comments
        try:
            new = comments.judged(new, view.tagging.signals, view.encoder, keep=False)
        except ModelError:
            new = comments.judged(new, Signals(), None, keep=False)
        return new if view.comments is None else pl.concat([view.comments, new])

    def _catalog(self, view: View, marks: Marks, named: pl.Series) -> Catalog:
        """Beside an items table, an item that only events name waits for its row."""
        updated = partial(
            updated_catalog, self.store, view.model, marks, named.clear() if view.model.has_items else named
        )
        try:
            return updated(view.tagging, view.encoder)
        except ModelError as error:
            log.warning("New items are matched by their words and tags alone until the next build. %s", error)
            return updated(replace(view.tagging, sight=None, signals=Signals(Shelf(None, self.settings))), None)
