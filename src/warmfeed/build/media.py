"""Reading the stored items' covers and videos. The store is the queue, so a stopped pass loses seconds at most."""

from __future__ import annotations

import logging
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path

import polars as pl
from filelock import FileLock, Timeout

from warmfeed.data.settings import Settings
from warmfeed.media.reader import MediaReader, Seen, is_url, remembering, stamp_of
from warmfeed.numerics.cluster import cluster_cores, streamed
from warmfeed.numerics.threads import cores
from warmfeed.store.database import Store
from warmfeed.store.media import SEEN

log = logging.getLogger(__name__)

SAVE_SECONDS = 10.0
FILES_FOR_A_CLUSTER, FILES_AT_ONCE = 200, 32
FEW = 50  # files, whose order does not matter
SPARE_PICTURES = 50_000  # that stay cached beside those of stored items
# On one core, roughly, with the default models. The estimate is replaced by a measured one as soon as there is one.
PICTURE_SECONDS, TITLE_SECONDS, OCR_SECONDS, SPEECH_SECONDS = 0.15, 0.05, 0.25, 3.0


@dataclass(frozen=True)
class MediaQueue:
    store: Store
    reader: MediaReader
    settings: Settings
    folder: Path  # for the lock, which all servers share

    def listed(self, after: int = 0) -> pl.DataFrame:
        """Each file that an item names, with its `state`: read, failed or waiting."""
        named = self.store.media.named(after)
        if named.height and not self.store.media.any_tagged():  # only a trained tagger has a use for titles
            named = named.filter(pl.col("kind") != "title")
        states = self.store.media.states(named["key"].unique().to_list() if after else None)
        model = self.reader.model if states.height and named.height else ""
        rows = named.join(states.filter(model=model), on="key", how="left", maintain_order="left")
        # A file that is gone keeps what was read from it.
        stamps = pl.Series(map(stamp_of, rows["location"]), dtype=pl.String)
        changed = stamps.is_not_null() & stamps.ne_missing(rows["stamp"])
        current = pl.col("recipe").eq_missing(self.reader.recipe) & ~changed
        state = pl.when(~current).then(pl.lit("waiting")).when(pl.col("fault").is_null()).then(pl.lit("read"))
        return rows.with_columns(state=state.otherwise(pl.lit("failed")))

    def files(self) -> pl.DataFrame:
        """The same for people to read. A fault that a reading with other settings met is no longer shown."""
        rows = self.listed().filter(pl.col("kind") != "title")
        known = pl.when(pl.col("state") != "waiting").then(pl.col("pictures", "fault"))
        return rows.select("item_id", "kind", "state", known, "location")

    def counts(self) -> dict[str, int]:
        return dict(self.files()["state"].value_counts().sort("state").iter_rows())

    def waiting(self, retry: bool = False, after: int = 0) -> pl.DataFrame:
        """With `retry`, every file that failed is among them, and without it those whose fault may have passed."""
        again = pl.col("state").eq("failed") if retry else pl.col("retry_at").le(datetime.now(UTC)).fill_null(False)
        return self.listed(after).filter((pl.col("state") == "waiting") | again)

    def fill(self, minutes: float | None, retry: bool, after: int, prepare: Callable[[], object]) -> None:
        """Read what waits, starting no file after `minutes`. If there is any, `prepare` is called first."""
        until = time.monotonic() + 60 * minutes if minutes is not None else float("inf")
        with self._turn(until) as mine, closing(self.reader):
            mark, waiting = self.store.marks().items, self.waiting(retry, after) if mine else None
            if waiting is None or waiting.is_empty():
                return
            files, results = self._in_order(waiting), _Results(self.store, waiting, mark)
            log.info("%s", self.cost(waiting))
            prepare()
            saved, started = time.monotonic(), 0.0
            try:
                for done, row in enumerate(self._read(files["location"], until), 1):
                    results.rows.append(row)
                    started = started or time.monotonic()
                    if time.monotonic() > saved + SAVE_SECONDS and done < files.height:
                        results.save()
                        saved = time.monotonic()
                        if done > 1:
                            left = _duration((saved - started) / (done - 1) * (files.height - done))
                            log.info("Reading media: %.0f%%, %s to go", 100 * done / files.height, left)
            finally:
                results.save()

    def tidy(self, revisions: Collection[str]) -> None:
        """Forget the files that no item names any longer, and what was read by no model of those `revisions`."""
        states = self.store.media.states()
        if states.height:
            used = tuple(f"{revision}-" for revision in revisions)
            unused = [model for model in states["model"].unique() if used and not model.startswith(used)]
            unused = [model for model in unused if model != self.reader.model]
            self.store.media.drop(states.join(self.store.media.named(), on="key", how="anti")["key"].to_list(), unused)
            self.reader.encoder.trim(int(states["pictures"].sum()) + SPARE_PICTURES)

    def cost(self, waiting: pl.DataFrame) -> str:
        kinds, media = Counter(waiting.unique("key")["kind"]), self.settings.media
        covers, videos, threads = kinds["cover"], kinds["video"], cores(self.settings.threads)
        seconds = (covers + videos * media.frames) * (PICTURE_SECONDS + OCR_SECONDS * media.ocr)
        seconds += kinds["title"] * TITLE_SECONDS + videos * SPEECH_SECONDS * bool(media.speech_model)
        return (
            f"Reading {covers:,} covers and {videos:,} videos, the newest and most watched first: "
            f"roughly {_duration(seconds / threads)} on {threads} core{'s' * (threads > 1)}, beside any downloads"
        )

    def _read(self, locations: pl.Series, until: float) -> Iterator[Seen]:
        def in_time(_: object) -> bool:
            return time.monotonic() < until

        if len(locations) < FILES_FOR_A_CLUSTER or not cluster_cores():
            self.reader.encoder.expect(len(locations))
            return self.reader.read(takewhile(in_time, locations), any(map(is_url, locations)))
        chunks = [
            locations[start : start + FILES_AT_ONCE].to_list() for start in range(0, len(locations), FILES_AT_ONCE)
        ]
        return (row for _, rows in takewhile(in_time, streamed(self.reader.elsewhere(), chunks)) for row in rows)

    def _in_order(self, waiting: pl.DataFrame) -> pl.DataFrame:
        """The files, taken in turn from the newest items and from the most watched."""
        waiting = waiting.reverse().sort("published_at", descending=True, nulls_last=True, maintain_order=True)
        if waiting.height > FEW:
            watched = self.store.media.watched(self.store.marks().events)
            waiting = waiting.join(watched, on="item_id", how="left", maintain_order="left")
            place = pl.min_horizontal(pl.int_range(1, pl.len() + 1), pl.col("events").rank("ordinal", descending=True))
            waiting = waiting.sort(place, maintain_order=True)
        return waiting.unique("key", keep="first", maintain_order=True)

    @contextmanager
    def _turn(self, until: float) -> Iterator[bool]:
        """One reader at a time, so that no file is read twice."""
        lock = FileLock(self.folder / "media.lock")
        for seconds in (0.0, max(until - time.monotonic(), 0)):
            try:
                lock.acquire(timeout=seconds if seconds < float("inf") else -1)
                break
            except Timeout:
                log.info("Another process is reading media")
        try:
            yield lock.is_locked
        finally:
            lock.release()


@dataclass
class _Results:
    """What a pass has read and not yet stored."""

    store: Store
    waiting: pl.DataFrame
    mark: int  # the items' revision up to which `waiting` has all that name its files
    rows: list[Seen] = field(default_factory=list)

    def save(self) -> None:
        rows, self.rows = self.rows, []
        if not rows:
            return
        stored = self.store.media.seen([row["key"] for row in rows if row["fault"]])
        before = {row["key"]: row for row in stored.filter(model=rows[0]["model"]).iter_rows(named=True)}
        seen = pl.DataFrame([remembering(row, before.get(row["key"])) for row in rows], SEEN)
        theirs = self.waiting.drop("fault").join(seen.select("key", "fault"), on="key")
        # A fault that was already tried again waits for `--retry`, or dead links would be asked for ever.
        twice = pl.col("key").is_in(theirs.filter(state="failed")["key"].implode())
        self.store.keep_media(seen.with_columns(retry_at=pl.when(~twice).then("retry_at")), theirs["item_id"].to_list())
        # An item that arrived meanwhile may name one of these files, and have been taken up without it.
        mark, late = self.store.marks().items, self.store.media.named(self.mark)
        late = late.join(self.waiting, on="key", how="semi").join(self.waiting, on=["item_id", "key"], how="anti")
        if late.height:
            self.store.keep_media(seen.clear(), late["item_id"].to_list())
            self.waiting = pl.concat([self.waiting, late], how="diagonal")
        self.mark, failed = mark, theirs.drop_nulls("fault")
        for item_id, kind, fault in failed.select("item_id", "kind", "fault").head(3).rows():
            log.warning("The %s of %.100r was not read: %s.", kind, item_id, fault)
        if failed.height > 3:
            log.warning("Nor were %s more. `warmfeed media` lists them all.", f"{failed.height - 3:,}")


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5_400 else f"{seconds / 3_600:,.1f} h"
