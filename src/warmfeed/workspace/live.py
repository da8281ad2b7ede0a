"""The served snapshot, brought up to date with all that was stored after it."""

from __future__ import annotations

import threading
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from warmfeed.build.inputs import catalog_rows, unknown_rows, with_nodes
from warmfeed.build.model import Model
from warmfeed.data.errors import WorkspaceError
from warmfeed.data.settings import Settings
from warmfeed.encoders.text import TextEncoder
from warmfeed.graph.rows import Array
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.log import Histories, number_users
from warmfeed.store.database import Marks, Store
from warmfeed.store.snapshots import Snapshots

EARLY_EVENTS = 100_000  # the most that wait for their item; the next build counts any others


@dataclass(frozen=True)
class View:
    """One consistent state, which a request keeps from start to end."""

    snapshot: int
    model: Model  # its marks say how far it has been brought
    encoder: TextEncoder | None  # the snapshot's own
    counted: Array  # sorted keys of the standings that were counted since the build
    early: pl.DataFrame | None = None  # events whose item has not arrived


class Live:
    def __init__(self, store: Store, snapshots: Snapshots, settings: Settings, cache: Path) -> None:
        self.store, self.snapshots, self.settings, self._cache = store, snapshots, settings, cache
        self.view: View | None = None
        self._lock = threading.Lock()

    def refreshed(self) -> View:
        """Up to date as of this call."""
        with self._lock:
            number, view = self.snapshots.current(), self.view
            if number is None:
                raise WorkspaceError(f"Nothing has been built in {self.snapshots.folder.parent}. Run `warmfeed build`.")
            if view is None or view.snapshot != number:
                view = self._loaded(number, view)
            marks = self.store.marks()
            self.view = view if marks == view.model.marks else self._caught_up(view, marks)
            return self.view

    def _loaded(self, number: int, before: View | None) -> View:
        model = Model.unpacked(self.snapshots.read(number))
        if before and (before.model.text_model, before.model.text_revision) == (model.text_model, model.text_revision):
            encoder = before.encoder
        elif model.text_model:
            encoder = TextEncoder(model.text_model, self._cache, self.settings.threads, model.text_revision)
        else:
            encoder = None
        return View(number, model, encoder, np.empty(0, np.uint64))

    def _caught_up(self, view: View, marks: Marks) -> View:
        model, sources = view.model, view.model.pipeline.sources
        events = self.store.events(model.marks.events, marks.events, self.settings.build.window_events)
        events = events.drop_nulls("item_id")
        catalog = self._catalog(view, marks, events["item_id"])
        early = view.early
        if early is not None and catalog is not sources.catalog:
            events, early = pl.concat([early, events]), None
        unknown = catalog.find(events["item_id"]) < 0
        if unknown.any():
            early = pl.concat([*([] if early is None else [early]), events.filter(unknown)]).tail(EARLY_EVENTS)

        numbers, user_ids = number_users(events["user_id"])
        log = model.reading.log(events, numbers, catalog, self.settings.events)
        standing, time = log.histories(len(user_ids), catalog.size)
        # However often a user repeats an event, it counts once.
        kinds = (standing.columns.astype(np.int64) * 3 + np.sign(standing.values).astype(np.int64) + 1).astype(
            np.uint64
        )
        keys = user_ids.hash().to_numpy()[standing.owners] + kinds
        first = view.counted.searchsorted(keys) == view.counted.searchsorted(keys, "right")
        counted = np.sort(np.concatenate([view.counted, keys[first]]), kind="stable")
        pipeline = model.pipeline.updated(sources.updated(catalog, Histories(standing.where(first), time[first])))
        return replace(view, model=replace(model, pipeline=pipeline, marks=marks), counted=counted, early=early)

    def _catalog(self, view: View, marks: Marks, named: pl.Series) -> Catalog:
        model, catalog = view.model, view.model.pipeline.sources.catalog
        unknown = (
            named.clear() if model.has_items else named.filter(catalog.find(named) < 0).unique(maintain_order=True)
        )
        if (marks.items, marks.graph) == (model.marks.items, model.marks.graph) and unknown.is_empty():
            return catalog
        items, triples = self.store.items(model.marks.items), self.store.triples()
        unknown = unknown.filter(~unknown.is_in(items["item_id"].implode()))
        rows = [catalog_rows(items, triples, view.encoder), unknown_rows(unknown, triples, listed=True)]
        catalog = catalog.updated(pl.concat(rows, how="diagonal"))
        return catalog if marks.graph == model.marks.graph else catalog.updated(with_nodes(catalog.frame, triples))
