"""Storing sources of any size a piece at a time, and going on from where the last import of each stopped."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from filelock import FileLock

from warmfeed.data.errors import InputError, WorkspaceError
from warmfeed.data.places import File, files
from warmfeed.data.queries import Mark, Query
from warmfeed.data.readers import ReadOptions, Source, checked, read_pieces, read_table
from warmfeed.data.schemas import Kind
from warmfeed.data.settings import Settings
from warmfeed.data.table import IGNORED, Table
from warmfeed.store.database import Added, Store
from warmfeed.store.dialect import give_way
from warmfeed.store.event_log import Repeats, content_keys
from warmfeed.workspace.importing import Account

log = logging.getLogger(__name__)

AT_ONCE = 100_000  # events in one transaction, once the log is so long that others are likely to be writing
LONG_LOG = 5_000_000
_SPOOL, _LOCK = ".import-", "lock"


@dataclass
class Loading:
    """With no `opened`, which gives the store, nothing is written."""

    folder: Path
    settings: Settings
    options: ReadOptions
    opened: Callable[[], Store] | None
    again: bool = False  # whether to read what was imported before
    accounts: list[Account] = field(default_factory=list)

    def load(self, sources: Mapping[Kind, Source | Query]) -> pl.DataFrame:
        """Single files and frames are all checked before any is stored. Then come patterns, URLs and queries."""
        found = {kind: files(one) for kind, one in sources.items() if isinstance(one, str | os.PathLike)}
        single = {
            kind: read_pieces(kind, found[kind][0], self.options)
            if kind in found
            else iter([read_table(kind, one, self.options)])
            for kind, one in sources.items()
            if not isinstance(one, Query) and not (kind in found and (found[kind][0].stamp or len(found[kind]) > 1))
        }
        self._store_all(single)
        for kind, source in sources.items():
            if isinstance(source, Query):
                self._query(kind, source)
            elif kind not in single:
                self._files(kind, found[kind])
        return Account.report(self.accounts)

    def _store_all(self, sources: Mapping[Kind, Iterator[Table]], resumed: str | None = None) -> None:
        """In one transaction if each is one piece. The pieces of a larger one wait on disk until all are checked."""
        whole: list[tuple[Account, Table]] = []
        with _Spool(self.folder if self.opened else None) as spool:
            waiting: list[tuple[Account, Iterator[Table]]] = []
            for pieces in sources.values():
                account, first = self._account(), list(islice(pieces, 2))
                if len(first) == 1:
                    whole.append((account, account.read(first[0])))
                else:
                    tables = chain((first.pop(0) for _ in range(2)), pieces)
                    waiting.append((account, spool.held(map(account.read, tables))))
            if not self.opened:
                return
            if whole:
                store = self._store
                for account, _ in whole:
                    account.keep_rejects(self.folder / "rejects", self._store)
                tables_ = [self._retained(*pair) for pair in whole]
                for (account, _), added in zip(whole, store.add(tables_, imported=True), strict=True):
                    account.stored(added)
            for account, held in waiting:
                rows = (self._retained(account, table).rows for table in held)
                if account.kind == "events" and (filled := self._store.fill(account.name, rows)):
                    account.stored(filled)
                done = int(self._noted(resumed and f"{resumed} pieces") or 0)
                for count, table in enumerate(held, 1):
                    if count > done:
                        self._add(account, table)
                        self._note(resumed and f"{resumed} pieces", str(count))
                account.keep_rejects(self.folder / "rejects", self._store)

    def _files(self, kind: Kind, found: list[File]) -> None:
        known = 0
        for file in found:
            name = file.stamp and self._name(kind, f"{file.name} {file.stamp}")
            if self._noted(name):
                known += 1
            else:
                self._store_all({kind: read_pieces(kind, file, self.options)}, name)
                self._note(name, "all")
        if known:
            log.info(
                "%s of the %s files were imported before. --again reads them too.", f"{known:,}", f"{len(found):,}"
            )

    def _query(self, kind: Kind, query: Query) -> None:
        name, account = query.cursor and self._name(kind, query.identity), self._account()
        with _Spool(self.folder if self.opened else None) as spool:
            for sheet, mark in query.pieces(_decoded(self._noted(name))):
                try:
                    table = account.read(checked(kind, query.name, sheet, self.options, Path.cwd()))
                except InputError as error:
                    raise InputError(
                        f"{error}\nThe rows of earlier pieces are stored." if account.new else error
                    ) from None
                if (
                    kind == "events"
                    and table.columns.get(query.cursor or "") == IGNORED
                    and "event_id" not in table.given
                ):
                    raise InputError(f"Equal events could not be told apart. Give --column {query.cursor}=event_id.")
                if self.opened:
                    self._add(account, spool.keyed(table))
                    account.keep_rejects(self.folder / "rejects", self._store)
                    self._note(name if mark is not None else None, _encoded(mark))
        if not account.kind:
            account.kind, account.name = kind, query.name
            account.stored(Added(kind, 0, 0, 0))

    def _add(self, account: Account, table: Table) -> None:
        table = self._retained(account, table)
        shared = table.kind == "events" and self._store.marks().events > LONG_LOG
        for rows in table.rows.iter_slices(AT_ONCE) if shared else [table.rows]:
            account.stored(*self._store.add([replace(table, rows=rows)], imported=True, origin=account.origin))
            give_way()

    def _retained(self, account: Account, table: Table) -> Table:
        """Or each overlapping export would bring back what the retention has dropped."""
        if table.kind != "events" or (days := self.settings.retention.event_days) is None:
            return table
        old = (table.rows["timestamp"] < datetime.now(UTC) - timedelta(days)).fill_null(False)
        account.too_old += int(old.sum())
        return table.where(~old)

    def _account(self) -> Account:
        self.accounts.append(Account(self.settings.events))
        return self.accounts[-1]

    @cached_property
    def _store(self) -> Store:
        assert self.opened is not None
        return self.opened()

    def _name(self, kind: Kind, source: str) -> str:
        return "import " + hashlib.sha256(repr((kind, source, self.options)).encode(errors="replace")).hexdigest()[:32]

    def _noted(self, name: str | None) -> str | None:
        noted = self._store.notes.get(name) if name and self.opened and not self.again else None
        return None if noted is None else noted.decode()

    def _note(self, name: str | None, value: str) -> None:
        if name and self.opened:
            self._store.notes.put(name, value.encode())


class _Spool:
    """A folder in the workspace, since the system's may be in memory. It is made when it is first needed."""

    def __init__(self, workspace: Path | None) -> None:
        self._workspace, self._count = workspace, 0

    def __enter__(self) -> _Spool:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if "_folder" in vars(self):
            self._folder.cleanup()
            self._lock.release()
        if isinstance(error, OSError):
            raise WorkspaceError(f"The import cannot write to {self._workspace}: {error.strerror or error}.") from None

    def keyed(self, table: Table) -> Table:
        if table.kind != "events":
            return table
        return replace(table, rows=table.rows.with_columns(content_keys(table.rows, self._repeats)))

    def held(self, tables: Iterable[Table]) -> Iterator[Table]:
        """All of them are taken now."""
        held = []
        for table in tables:
            if self._workspace:
                self._count += 1
                self.keyed(table).rows.write_ipc(path := Path(self._folder.name, str(self._count)), compression="lz4")
                held.append((replace(table, rows=pl.DataFrame(), rejects=pl.DataFrame()), path))
        return (replace(table, rows=pl.read_ipc(path)) for table, path in held)

    @cached_property
    def _folder(self) -> TemporaryDirectory[str]:
        assert self._workspace is not None
        self._workspace.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = TemporaryDirectory(prefix=_SPOOL, dir=self._workspace)
        self._lock = FileLock(Path(folder.name, _LOCK))
        self._lock.acquire()
        return folder

    @cached_property
    def _repeats(self) -> Repeats:
        return Repeats(Path(self._folder.name))


def remove_abandoned(workspace: Path) -> None:
    """What imports that were killed have left."""
    for lock in workspace.glob(f"{_SPOOL}*/{_LOCK}"):
        with suppress(OSError), FileLock(lock, timeout=0):
            shutil.rmtree(lock.parent)


def _encoded(mark: object) -> str:
    return json.dumps({"time": mark.isoformat()} if isinstance(mark, date) else {"value": mark})


def _decoded(noted: str | None) -> Mark | None:
    mark = json.loads(noted or "{}")
    return datetime.fromisoformat(mark["time"]) if "time" in mark else mark.get("value")
