"""Keeps a server's view of the store fresh, off the path of requests.

The store itself is the queue: whatever lies past the view's marks is work to do, so none is lost in a restart.
"""

import logging
import threading
import time
import weakref
from contextlib import suppress

import numpy as np

from warmfeed.data.errors import ModelError
from warmfeed.data.feedback import seconds
from warmfeed.encoders.text import TextEncoder
from warmfeed.feed.pipeline import Page
from warmfeed.numerics.rows import Array
from warmfeed.recall.eligibility import Availability, Filters
from warmfeed.server import memory, metrics
from warmfeed.workspace import searching
from warmfeed.workspace.explaining import Explainer
from warmfeed.workspace.lists import Asker, Lister
from warmfeed.workspace.live import Live, View

log = logging.getLogger(__name__)

POLL_SECONDS, LONGEST_PAUSE = 0.5, 1.0
IDLE_FACTOR = 4  # it rests this many times as long as it worked, which leaves the cores to requests
ERASE_IDLE_FACTOR = 20
RELOAD_SECONDS = 15.0
QUICK_SECONDS = 0.05


class Follower:
    def __init__(self, live: Live) -> None:
        self._live, self._store = live, live.store
        self._lock = threading.Lock()
        self.has_caught_up = threading.Event()
        self._encoder: TextEncoder | None = None
        self._refused: tuple[int | None, float] = None, 0.0
        self._event_seconds = self._erase_at = 0.0
        self._revised: tuple[View, int, Availability] | None = None
        arms = live.settings.experiment.arms.values() if live.settings.experiment else ()
        self._arm_channels = {arm.channel for arm in arms if arm.channel}
        self.view = self._warmed(live.load(live.snapshots.current()))
        metrics.SNAPSHOT.set(self.view.snapshot or 0)

    def step(self) -> float:
        started, erasures = time.monotonic(), self.view.model.marks.erasures
        catalog = weakref.ref(self.view.model.pipeline.sources.catalog)
        try:
            with self._lock:
                self._catch_up(erase=started >= self._erase_at)
            self._load_encoder()
            self.has_caught_up.set()
            if self.view.model.marks.erasures != erasures:
                self._erase_at = time.monotonic() + ERASE_IDLE_FACTOR * (time.monotonic() - started)
        finally:
            if catalog() is not self.view.model.pipeline.sources.catalog:
                memory.give_back()  # before a swap, which would otherwise come on top of the catalogue just replaced
            self._swap()
        return min(max(POLL_SECONDS, IDLE_FACTOR * (time.monotonic() - started)), LONGEST_PAUSE)

    def hurry(self) -> None:
        """Count the newest events now, if that is quick."""
        if self._event_seconds < QUICK_SECONDS and self._lock.acquire(timeout=QUICK_SECONDS):
            try:
                if self._store.marks().items == self.view.model.marks.items:
                    self._catch_up(erase=False)
            finally:
                self._lock.release()

    def lister(self) -> Lister:
        """By the clock, and with every takedown so far, although understanding the changed items may lag."""
        view = self.view
        return Lister(view, self._store, self._live.settings, self._availability(view), time.time())

    def last_known(self) -> Lister:
        """Without asking the store."""
        view = self.view
        _, availability = self._known(view)
        return Lister(view, self._store, self._live.settings, availability, time.time())

    def _load_encoder(self) -> None:
        if (encoder := self.view.encoder) is not None and encoder is not self._encoder:
            self._encoder = encoder
            try:
                encoder.load()
            except ModelError as error:
                log.warning("%s", error)

    def _swap(self) -> None:
        number, (refused, until) = self._live.snapshots.current(), self._refused
        if number == self.view.snapshot or (number == refused and time.monotonic() < until):
            return
        self._refused = number, time.monotonic() + RELOAD_SECONDS  # should this fail, the one in hand is served
        self.view.model.tagger.release()
        view = self._live.caught_up(self._live.load(number, self.view))
        view.model.tagger.release()
        memory.give_back()
        view = self._warmed(view)
        with self._lock:
            self.view, self._revised, self._refused = self._live.caught_up(view), None, (None, 0.0)
        memory.give_back()
        metrics.SNAPSHOT.set(number or 0)
        log.info("Serving snapshot %s", number)

    def _catch_up(self, erase: bool) -> None:
        started, before = time.time(), self.view
        view = self._live.caught_up(before, erase)
        if view is not before:
            same = view.model.pipeline.sources.catalog is before.model.pipeline.sources.catalog
            self.view, self._revised = view if same else self._warmed(view), None
            self._event_seconds = time.time() - started if same else self._event_seconds
        metrics.FRESH_AT.set(started)

    def _known(self, view: View) -> tuple[int, Availability]:
        """The newest availability that has been read for a view, and its mark."""
        revised = self._revised
        return revised[1:] if revised and revised[0] is view else (view.model.marks.items, view.availability)

    def _availability(self, view: View) -> Availability:
        mark = self._store.marks().items
        if mark == view.model.marks.items:
            return view.availability
        known, availability = self._known(view)
        if known < mark:
            changed = self._store.items(known, ("item_id", "hidden", "published_at", "expires_at"))
            items: Array = view.model.pipeline.sources.catalog.find(changed["item_id"])
            changed = changed.filter(items >= 0)
            times = seconds(changed["published_at"]), seconds(changed["expires_at"])
            availability = availability.revised(items[items >= 0], Availability(~changed["hidden"].to_numpy(), *times))
            self._revised = view, mark, availability
        return availability

    def _warmed(self, view: View) -> View:
        """With what a first request would otherwise compute or compile."""
        lister = Lister(view, self._store, self._live.settings)
        askers = [Asker("", tuple(lister.catalog.ids[np.flatnonzero(lister.available)[:2]]))]
        with suppress(Exception):  # a fault is for a request to meet, which knows how to fall back
            batch = lister.batch(askers)
            gate = lister.gate(askers, Filters(), batch.seen)
            for channel in (None, *(self._arm_channels & set(lister.pipeline.alone))):
                lister.pipeline.feed(batch, gate, Page(channel=channel))
            lister.pipeline.click_chances(batch, gate, batch.anchors)
            if lister.view.queries or lister.view.model.report.get("searches"):
                lister.pipeline.feed(lister.searching(batch, "warm"), gate, Page())
            lister.catalog.tag_terms("")
            searching.search(lister, "warm", askers[0], Filters(), 1)
            Explainer(lister, askers[0], Filters(), Page(2)).feed()
        return view
