"""From paths and URLs to what is in them. Worker processes decode while this one's threads encode."""

from __future__ import annotations

import logging
import re
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from warmfeed.data.errors import InputError, installing
from warmfeed.data.settings import Settings
from warmfeed.encoders.image import FILES_FOR_A_GPU, FORMAT, ImageEncoder
from warmfeed.encoders.sources import explained, located, open_source
from warmfeed.media.limits import FETCH_SECONDS, READ_SECONDS
from warmfeed.media.workers import Workers
from warmfeed.nn.devices import gpu
from warmfeed.numerics.threads import cores
from warmfeed.store.media import TITLE, keys

log = logging.getLogger(__name__)

Seen = dict[str, Any]  # a row of `store.media.SEEN`

DOWNLOADS = 4  # beside the files that are being decoded
RETRY_AFTER = timedelta(hours=1)
TEXT_SECONDS = 120.0  # more for a file, with OCR or speech
CONVERT_SECONDS = 7_200.0
LONGEST_TEXT = 2_000
_URL = re.compile(r"https?://", re.IGNORECASE)
_OTHER_SCHEME = re.compile(r"([a-z][a-z0-9+.-]+)://", re.IGNORECASE)


def stamp_of(location: str) -> str | None:
    """What shows that a file has changed. A URL has none, nor has a file that is not there."""
    try:
        status = None if is_url(location) or location.startswith(TITLE) else Path(location).stat()
    except OSError:
        return None
    return status and f"{status.st_size}-{status.st_mtime_ns}"


def remembering(row: Seen, before: Seen | None) -> Seen:
    """When a file is read again and is gone, what was read from it before stays."""
    if before and row["fault"] and row["stamp"] is None and before["model"] == row["model"]:
        return before | {name: row[name] for name in ("recipe", "fault", "retry_at")}
    return row


class MediaReader:
    """Threads may share it."""

    def __init__(self, encoder: ImageEncoder, settings: Settings, workspace: Path) -> None:
        self.encoder, self._settings, self._workspace = encoder, settings, workspace
        self._workers = Workers()
        # One more than there are cores keeps a picture ready for each while files are opened.
        self._width = cores(settings.threads) + 1
        self._turns = threading.Semaphore(self._width + DOWNLOADS)  # for all callers together
        weakref.finalize(self, self._workers.close)

    @property
    def model(self) -> str:
        """What vectors must share to be compared."""
        return f"{self.encoder.revision}-{FORMAT}"

    @property
    def recipe(self) -> str:
        media = self._settings.media
        return f"{media.frames} {media.ocr:d} {media.speech_model}"

    def close(self) -> None:
        self._workers.close()

    def elsewhere(self) -> Callable[[], Callable[[list[str]], list[Seen]]]:
        """What makes one like it in a cluster, where there is no cache and no database."""
        settings = self._settings.for_workers()
        return partial(_like, self.encoder.model, self.encoder.revision, settings, self._workspace)

    def read(self, locations: Iterable[str], downloads: bool = False) -> Iterator[Seen]:
        """A row for each, as it is ready. Only a fault of a model is raised."""
        width, waiting = self._width + DOWNLOADS * downloads, iter(locations)
        running: set[Future[dict[str, Any]]] = set()
        options, pool = self._options, ThreadPoolExecutor(width)
        try:
            while running := running | {
                pool.submit(self._one, at, options) for at in islice(waiting, width - len(running))
            }:
                done, running = wait(running, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in done)
        finally:
            pool.shutdown(wait=False)

    @cached_property
    def _options(self) -> dict[str, Any]:
        media, folder = self._settings.media, None
        for wanted, module, extra in ((media.ocr, "rapidocr", "ocr"), (media.speech_model, "ctranslate2", "speech")):
            if wanted and not find_spec(module):
                raise InputError(f"[media] in warmfeed.toml asks for {extra}. Add it: {installing(extra)}")
        if media.speech_model:
            model = located(media.speech_model, self._workspace)
            with explained("speech", model, "speech_model under [media]"):
                revision = open_source(model).revision
                folder = self._workers.ask("convert", CONVERT_SECONDS, model=model, revision=revision)["folder"]
        return {"frames": media.frames, "ocr": media.ocr, "speech": folder}

    def _one(self, location: str, options: dict[str, Any]) -> dict[str, Any]:
        stamp, answer = stamp_of(location), {}
        if location.startswith(TITLE):
            vectors = self.encoder.texts([location.removeprefix(TITLE)]) if self.encoder.reads_names else np.empty(0)
        else:
            with self._turns:
                answer = opened(self._workers, location, self._settings.server.media_hosts, options)
            vectors = self.encoder.encode(answer["pictures"]) if answer.get("pictures") else np.empty(0)
        return {
            "key": keys([location])[0],
            "stamp": stamp,
            "model": self.model,
            "recipe": self.recipe,
            "pictures": len(vectors),
            "fault": _clean(answer.get("fault", "")),
            "retry_at": datetime.now(UTC) + RETRY_AFTER if answer.get("passing") else None,
            "prints": np.array(answer.get("prints", []), "<u8").tobytes() or None,
            "screen_text": _clean(answer.get("screen", "")),
            "speech": _clean(answer.get("speech", "")),
            "vectors": vectors.astype("<f2").tobytes() or None,
        }


def _like(model: str, revision: str, settings: Settings, workspace: Path) -> Callable[[list[str]], list[Seen]]:
    settings = settings.model_copy(update={"threads": None if gpu() else 1})  # it takes many cores to keep a GPU busy
    reader = MediaReader(ImageEncoder(model, None, settings.threads, revision), settings, workspace)
    reader.encoder.expect(FILES_FOR_A_GPU)
    return lambda locations: list(reader.read(locations, any(map(is_url, locations))))


def opened(workers: Workers, location: str, hosts: Sequence[str], options: dict[str, Any]) -> dict[str, Any]:
    """The answer of `worker.read`, for a path or a URL."""
    seconds = READ_SECONDS + TEXT_SECONDS * bool(options["ocr"] or options["speech"])
    if not is_url(location):
        if scheme := _OTHER_SCHEME.match(location):
            return {"fault": f"only http and https URLs are fetched, not {scheme[1]:.20}"}
        return workers.ask("read", seconds, path=location, **options)
    with tempfile.TemporaryDirectory(prefix="warmfeed-") as folder:
        path = str(Path(folder, "download"))
        fetched = workers.ask("fetch", FETCH_SECONDS, url=location, path=path, hosts=hosts)
        return fetched if "fault" in fetched else workers.ask("read", seconds, path=path, **options)


def is_url(location: str) -> bool:
    return bool(_URL.match(location))


def _clean(text: str) -> str | None:
    """PostgreSQL refuses a NUL."""
    return text[:LONGEST_TEXT].replace("\0", "").encode(errors="replace").decode() or None
