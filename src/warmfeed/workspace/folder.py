"""What a workspace holds, for its verbs to work on."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from warmfeed.data.errors import WorkspaceError
from warmfeed.data.places import is_url
from warmfeed.data.readers import ReadOptions, Source
from warmfeed.data.schemas import ReadKind
from warmfeed.data.settings import Settings
from warmfeed.data.table import Table
from warmfeed.store.database import Store
from warmfeed.store.dialect import sqlite_url
from warmfeed.store.snapshots import Snapshots
from warmfeed.workspace import importing

if TYPE_CHECKING:
    from warmfeed.build.builder import Builder
    from warmfeed.tagging.vocabulary import Vocabulary
    from warmfeed.workspace.lists import Lister
    from warmfeed.workspace.live import Live

BACKUPS = "backups"  # those that are made unasked
LOCAL = "local"  # who made a change from Python or the command line


class Folder:
    def __init__(
        self,
        path: str | os.PathLike[str] = "warmfeed-data",
        wait_seconds: float = 120,
        settings: Settings | None = None,
    ) -> None:
        """A write waits up to `wait_seconds` for another, then raises `BusyError`. `settings` replace the file's."""
        self._wait_seconds = wait_seconds
        self.path = Path(path).expanduser().absolute()
        self.settings = settings or Settings.load(self.path)
        self.snapshots = Snapshots(self.path, self.settings.snapshot_folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if "store" in vars(self):
            self.store.close()

    def reopen(self) -> None:
        """After its settings, store or snapshots were replaced."""
        self.close()
        kept = self.path, self._wait_seconds
        vars(self).clear()
        Folder.__init__(self, *kept)

    def create(self) -> Store:
        """The store, which is made if there is none yet."""
        self.make()
        return vars(self).get("store") or vars(self).setdefault("store", self._open())

    @cached_property
    def store(self) -> Store:
        if not self.exists:
            raise WorkspaceError(
                f"There is no workspace at {self.path}. Run `warmfeed build`, or name another with -w."
            )
        return self.create()

    @cached_property
    def live(self) -> Live:
        from warmfeed.workspace.live import Live

        return Live(self.store, self.snapshots, self.settings, self.path, self.vocabulary)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        from warmfeed.workspace.tagger import read_vocabulary

        return read_vocabulary(self.settings, self.path)

    @property
    def _url(self) -> str:
        return self.settings.database_url or sqlite_url(self.path / "store.sqlite")

    @property
    def exists(self) -> bool:
        return bool(self.settings.database_url) or (self.path / "store.sqlite").exists()

    def _open(self) -> Store:
        if not is_url(self.settings.snapshot_folder):  # which only a build checks, so that imports outlive its outages
            self.snapshots.check_format()
        return Store(self._url, self._wait_seconds, self.path / BACKUPS)

    def _read(self, kind: ReadKind, source: Source, columns: Mapping[str, str] | None) -> Table:
        return importing.read(kind, source, ReadOptions(columns or {}), self.settings.events)

    def make(self) -> Path:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise WorkspaceError(f"The workspace {self.path} cannot be made: {error.strerror}.") from None
        return self.path

    def builder(self) -> Builder:
        from warmfeed.build.builder import Builder

        return Builder(self.store, self.snapshots, self.settings, self.path, self.vocabulary)

    def _lister(self) -> Lister:
        from warmfeed.workspace.lists import Lister

        return Lister(self.live.refreshed(), self.store, self.settings)
