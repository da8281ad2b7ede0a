"""Where snapshots lie: in a folder, or at a URL with copies on this machine."""

from __future__ import annotations

import hashlib
import logging
import math
import os
import shutil
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock

from warmfeed.data.errors import WarmfeedError, WorkspaceError
from warmfeed.data.places import explained, file_system, listing, make_folder, public, stamp_of
from warmfeed.store.durable import put_in_place

log = logging.getLogger(__name__)

MANIFEST, PARTIAL = "manifest.json", ".partial"
LISTED_SECONDS, RETRY_SECONDS = 2.0, 30.0  # for which a listing holds, and the last one does while none can be had
WAIT_SECONDS = 1.0  # for a listing
UPLOAD_SECONDS = 86_400.0  # after which an unfinished snapshot is taken to be that of a killed build
_CLAIM = "claim"


class LocalFolder:
    """It holds numbered folders and small files."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, str(folder)

    def entries(self) -> list[str]:
        try:
            return os.listdir(self.folder)  # noqa: PTH208 - every request asks, and this is the quickest way
        except FileNotFoundError:
            return []

    def numbers(self) -> list[int]:
        return sorted(int(name) for name in self.entries() if name.isdecimal())

    def read(self, name: str) -> bytes:
        return (self.folder / name).read_bytes()

    def write(self, name: str, text: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        (partial := self.folder / f".{uuid.uuid4().hex}").write_text(text)
        put_in_place(partial, self.folder / name)

    def remove(self, name: str) -> None:
        (self.folder / name).unlink(missing_ok=True)

    def path(self, number: int) -> Path:
        return self.folder / f"{number:06}"

    def add(self, number: int | None = None) -> int:
        """Make the local folder `PARTIAL` a snapshot, by default the next."""
        number = number or max(self.numbers(), default=0) + 1
        put_in_place(self.folder / PARTIAL, self.path(number))
        return number

    def discard(self, number: int) -> None:
        shutil.rmtree(partial := self.folder / PARTIAL, ignore_errors=True)
        self.path(number).rename(partial)  # so that no half-removed folder is ever listed
        shutil.rmtree(partial)


class RemoteFolder(LocalFolder):
    """An object store has no rename, so a snapshot is there from when its manifest is, which is written last."""

    def __init__(self, url: str, copies: Path) -> None:
        super().__init__(copies / _digest(public(url).rstrip("/")))
        self._url, self.name, self._lock = url, public(url).rstrip("/"), threading.Lock()
        self._listed: dict[str, str] | None = None  # each file's stamp
        self._due, self._small = 0.0, dict[str, tuple[str, bytes]]()

    def entries(self) -> list[str]:
        return [name.removesuffix(f"/{MANIFEST}") for name in self._files() if name.partition("/")[2] in ("", MANIFEST)]

    def read(self, name: str) -> bytes:
        stamp, held = self._stamp(name), self._small.get(name)
        if held is None or held[0] != stamp:
            with self._using() as (system, root):
                held = self._small[name] = stamp, system.cat_file(f"{root}/{name}")
        return held[1]

    def write(self, name: str, text: str) -> None:
        with self._changing() as (system, root):
            make_folder(system, root)
            system.pipe_file(f"{root}/{name}", text.encode())

    def remove(self, name: str) -> None:
        with self._changing() as (system, root), suppress(FileNotFoundError):
            system.rm_file(f"{root}/{name}")

    def path(self, number: int) -> Path:
        """Of its copy, which is fetched if there is none."""
        if not (copy := self._copy(number)).exists():
            with FileLock(self.folder / "fetching.lock"), self._using() as (system, root):
                if not copy.exists():
                    shutil.rmtree(partial := self.folder / ".fetching", ignore_errors=True)
                    partial.mkdir()
                    for name in self._files():
                        if name.startswith(f"{number:06}/") and not name.endswith(_CLAIM):
                            system.get_file(f"{root}/{name}", str(partial / Path(name).name))
                    put_in_place(partial, copy)
                    self._tidy()
        return copy

    def add(self, number: int | None = None) -> int:
        """A number is claimed first, since no lock keeps another machine from publishing at the same time."""
        partial = self.folder / PARTIAL
        with self._changing() as (system, root):
            number = number or max(self._begun(), default=0) + 1
            while not _claimed(system, f"{root}/{number:06}"):
                number += 1
            for file in sorted(partial.iterdir(), key=lambda file: file.name == MANIFEST):
                system.put_file(str(file), f"{root}/{number:06}/{file.name}")
        with FileLock(self.folder / "fetching.lock"):
            shutil.rmtree(partial) if self._copy(number).exists() else put_in_place(partial, self._copy(number))
        return number

    def discard(self, number: int) -> None:
        """With what killed builds have left."""
        self.remove(f"{number:06}/{MANIFEST}")
        with self._changing() as (system, root):
            for gone in self._begun() - {*self.numbers()}:
                if gone == number or self._claimed_at(gone) < time.time() - UPLOAD_SECONDS:
                    with suppress(FileNotFoundError):
                        system.rm(f"{root}/{gone:06}", recursive=True)
        self._tidy()

    def _claimed_at(self, number: int) -> float:
        with suppress(FileNotFoundError, ValueError):
            return float(self.read(f"{number:06}/{_CLAIM}"))
        return 0

    def _begun(self) -> set[int]:
        return {int(first) for name in self._files() if (first := name.partition("/")[0]).isdecimal()}

    def _copy(self, number: int) -> Path:
        """After a restore, a number may stand for another snapshot."""
        return self.folder / f"{number:06}-{_digest(self._stamp(f'{number:06}/{MANIFEST}'))}"

    def _tidy(self) -> None:
        for copy in set(self.folder.glob("[0-9]*-*")) - {*map(self._copy, self.numbers())}:
            shutil.rmtree(copy, ignore_errors=True)

    def _stamp(self, name: str) -> str:
        if (stamp := self._files().get(name)) is None:
            raise FileNotFoundError(f"there is no {self.name}/{name}")
        return stamp

    def _files(self) -> dict[str, str]:
        """The last listing holds while the next takes long or fails, so that serving never waits for the place."""
        if self._listed is None:
            return self._list()
        if time.monotonic() >= self._due:
            self._due = math.inf
            (thread := threading.Thread(target=self._list_again, name="listing", daemon=True)).start()
            thread.join(WAIT_SECONDS)
        return self._listed

    def _list_again(self) -> None:
        try:
            self._list()
        except WarmfeedError as error:
            log.warning("%s The snapshots in hand are used.", error)
            self._due = time.monotonic() + RETRY_SECONDS

    def _list(self) -> dict[str, str]:
        with self._lock, self._using() as (system, root):
            self._listed = {name: stamp_of(facts) or repr(facts) for name, facts in listing(system, root).items()}
            self._due = time.monotonic() + LISTED_SECONDS
            return self._listed

    @cached_property
    def _system(self) -> tuple[Any, str]:
        return file_system(self._url)

    @contextmanager
    def _using(self) -> Iterator[tuple[Any, str]]:
        with explained(self._url, "used for snapshots", WorkspaceError):
            yield self._system

    @contextmanager
    def _changing(self) -> Iterator[tuple[Any, str]]:
        self._list()
        with self._using() as held:
            yield held
        self._list()


def _claimed(system: Any, folder: str) -> bool:
    make_folder(system, folder)
    try:
        system.pipe_file(f"{folder}/{_CLAIM}", str(time.time()).encode(), mode="create")
    except FileExistsError:
        return False
    return True


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
