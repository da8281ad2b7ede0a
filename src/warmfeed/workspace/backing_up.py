"""Backing a workspace up, restoring it, and moving its store to PostgreSQL."""

from __future__ import annotations

import json
import logging
import os
import re
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
import sqlalchemy as sa
from filelock import FileLock, Timeout

from warmfeed.build.publishing import build_lock
from warmfeed.data.errors import BusyError, InputError, WorkspaceError
from warmfeed.data.settings import FILE_NAME, Settings
from warmfeed.store import backups, copying, dialect, forgetting
from warmfeed.store.database import Marks, Store
from warmfeed.store.durable import put_in_place
from warmfeed.store.snapshots import Snapshots
from warmfeed.store.tables import items
from warmfeed.workspace.folder import BACKUPS, Folder

log = logging.getLogger(__name__)

SERVING = "serving.lock"
KNOWN = "backups"  # the note of where they were made
_KEYS, _PLACES = ("api-key", "read-key"), "workspace.json"
# A restored copy must not reach into the database or the folders of the original.
_ELSEWHERE = re.compile(
    r"""(?m)^[ \t#]*["']?(database_url|snapshot_folder|learned_folder|shared_cache)["']?[ \t]*=.*\n?"""
)


def backup(workspace: Folder, target: Path) -> dict[str, Any]:
    """The snapshot is copied before the store, which so holds all that it was built from."""
    store, parts, target = workspace.store, _parts(workspace.path, workspace.settings), target.expanduser().absolute()
    if any(target.is_relative_to(part) for part in (*parts.values(), workspace.snapshots.folder)):
        raise InputError(f"{target} is inside a folder that is backed up. Name another place.")
    with backups.making(target, store.connections) as folder:
        number = workspace.snapshots.copy_served(Snapshots(folder / "snapshots"))
        for name, path in parts.items():
            _copy(path, folder / name)
        if (workspace.path / FILE_NAME).exists():
            (folder / FILE_NAME).write_text(
                _ELSEWHERE.sub("", (workspace.path / FILE_NAME).read_text("utf-8-sig")), "utf-8"
            )
        (folder / _PLACES).write_text(json.dumps({"uploads": str(parts["uploads"])}))
        marks = store.marks()
    with store.connections.open() as connection:  # with any who were forgotten while it was made
        backups.add_forgotten(target, forgetting.listed(connection))
    try:
        store.notes.put(KNOWN, json.dumps(list(map(str, {*known_backups(workspace), target}))).encode())
    except BusyError:
        log.warning("The store is busy, so `forget` will not know of this backup. Keep your list of erased users.")
    size = sum(path.stat().st_size for path in target.rglob("*") if path.is_file())
    return {"backup": str(target), "snapshot": number, "up_to_event": marks.events, "bytes": size}


def known_backups(workspace: Folder) -> list[Path]:
    """Those that are still where they were made."""
    noted = map(Path, json.loads(workspace.store.notes.get(KNOWN) or "[]"))
    return [path for path in {*noted, *(workspace.path / BACKUPS).glob("*")} if os.path.exists(path / backups.MANIFEST)]  # noqa: PTH110


def restore(workspace: Folder, source: Path, replace: bool) -> dict[str, Any]:
    source, made = source.expanduser().absolute(), backups.manifest(source.expanduser())
    Snapshots(source / "snapshots").check_format()
    workspace.make()
    workspace.snapshots.check_format()
    with _alone(workspace), TemporaryDirectory(prefix=".restore-", dir=workspace.path) as scratch:
        try:
            file = Path(shutil.copyfile(source / backups.STORE, Path(scratch, "store")))
            with closing(Store(dialect.sqlite_url(file))) as staged:  # which migrates it, or refuses it
                earlier, marks = _set_aside(workspace, replace)
                known = known_backups(workspace) if earlier else []
                _put_settings(source, workspace.path)
                parts = _parts(workspace.path, Settings.load(workspace.path))
                erased = _forget_again(
                    staged, marks := pl.concat([marks, *map(backups.forgotten_in, (source, workspace.path))])
                )
                backups.add_forgotten(
                    workspace.path, marks.join(backups.forgotten_in(workspace.path), on=marks.columns, how="anti")
                )
                _adapt(staged, source, parts["uploads"], [source, *known])
                _put_store(staged, file, workspace)
            if (source / _PLACES).exists():  # one that was made before a migration holds the store alone
                shutil.rmtree(parts["learned"], ignore_errors=True)
            for name, path in parts.items():
                _copy(source / name, path)
            workspace.snapshots.clear()
            number = Snapshots(source / "snapshots").copy_served(workspace.snapshots)
        except OSError as error:
            raise WorkspaceError(
                f"The backup cannot be restored to {workspace.path}: {error.strerror or error}."
            ) from None
    workspace.reopen()
    found = {"made_at": made["made_at"], "snapshot": number, "users_erased_again": erased}
    return found | {"earlier_state": earlier and str(earlier)}


def move(workspace: Folder, url: str) -> dict[str, Any]:
    if workspace.settings.database_url or dialect.parse_url(url).get_backend_name() == "sqlite":
        raise InputError(
            "`move` takes a store from SQLite to PostgreSQL. For any other way, use `backup` and `restore`."
        )
    source, settings = workspace.store, workspace.path / FILE_NAME
    with _alone(workspace), closing(Store(url)) as target:
        if not _is_empty(target):
            raise InputError("The database already holds a store. Name an empty one.")
        with source.connections.writing() as old:  # no write may slip in between the copy and the switch
            with target.connections.writing() as new:
                counts = copying.copy_tables(old, new)
            written = settings.read_text("utf-8-sig") if settings.exists() else ""
            before = _ELSEWHERE.sub(lambda line: "" if line[1] == "database_url" else line[0], written)
            with backups.making(kept := _unasked(workspace, "sqlite"), source.connections):
                pass
            _write_settings(workspace.path, f"database_url = {json.dumps(url)}\n{before}")
            for table, verb in product(counts, ("INSERT", "UPDATE", "DELETE")):  # for processes that have it open
                refusal = "SELECT RAISE(ABORT, 'it has moved to PostgreSQL, so open the workspace again')"
                old.exec_driver_sql(
                    f"CREATE TRIGGER moved_{table}_{verb} BEFORE {verb} ON {table} BEGIN {refusal}; END"
                )
        workspace.reopen()
        _remove_sqlite(workspace)
    return {"rows": {name: counts[name] for name in ("items", "events", "users", "triples")}, "old_store": str(kept)}


@contextmanager
def _alone(workspace: Folder) -> Iterator[None]:
    with build_lock(workspace.snapshots):
        try:
            lock = FileLock(workspace.snapshots.folder / SERVING).acquire(timeout=0.5)
        except Timeout:
            raise BusyError("A server is running on this workspace. Stop it first.") from None
        with lock:
            yield


def _parts(folder: Path, settings: Settings) -> dict[str, Path]:
    """What a backup holds beside the store, the snapshot and the settings, by its name there."""
    parts = {"learned": folder / settings.learned_folder, **{name: folder / name for name in _KEYS}}
    parts["uploads"] = (folder / settings.server.media_folder).resolve() / "uploads"
    return parts | ({"vocabulary": folder / settings.tags.vocabulary} if settings.tags.vocabulary else {})


def _copy(source: Path, target: Path) -> None:
    if source.is_dir():
        shutil.copytree(source, target, ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True)
    elif source.exists() and not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, target)


def _is_empty(store: Store) -> bool:
    return store.marks() == Marks(0, 0, 0) and store.listing.users(1).is_empty() and store.accounts.listed().is_empty()


def _unasked(workspace: Folder, name: str) -> Path:
    return workspace.path / BACKUPS / f"{name}-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"


def _put_settings(source: Path, folder: Path) -> None:
    """The backup's, unless the folder has any of its own beyond where things are kept."""
    own = (folder / FILE_NAME).read_text("utf-8-sig") if (folder / FILE_NAME).exists() else ""
    if (source / FILE_NAME).exists() and not tomllib.loads(_ELSEWHERE.sub("", own)):
        _write_settings(folder, own + "\n" * bool(own) + (source / FILE_NAME).read_text("utf-8"))


def _write_settings(folder: Path, text: str) -> None:
    (partial := folder / ".settings.partial").touch(0o600)
    partial.write_text(text, "utf-8")
    put_in_place(partial, folder / FILE_NAME)


def _set_aside(workspace: Folder, replace: bool) -> tuple[Path | None, pl.DataFrame]:
    """Back up what is there now. Gives where, and whom it has forgotten."""
    try:
        if not workspace.exists or _is_empty(workspace.store):
            if workspace.snapshots.numbers() and not replace:
                raise InputError(
                    f"The snapshot_folder of {workspace.path} already holds snapshots, which may be another site's. "
                    "Name an empty one, or give --replace."
                )
            return None, forgetting.FORGOTTEN.to_frame()
        if workspace.settings.database_url and not workspace.snapshots.numbers():
            raise InputError(
                f"The database that WARMFEED_DATABASE_URL or {FILE_NAME} names holds the store of another workspace. "
                "Unset it, or name an empty one."
            )
        if not replace:
            raise InputError(f"{workspace.path} already holds a store. Restore to a new folder, or give --replace.")
        backup(workspace, earlier := _unasked(workspace, "before-restore"))
        return earlier, backups.forgotten_in(earlier)
    except WorkspaceError as error:
        raise WorkspaceError(
            f"What is in {workspace.path} cannot be kept, so restore to a new folder. {error}"
        ) from None


def _forget_again(store: Store, marks: pl.DataFrame) -> int:
    """Those who were forgotten after the backup was made."""
    with store.connections.open() as connection:
        later = marks.group_by("key").max().join(forgetting.listed(connection), on="key", how="left", suffix="_then")
        later = later.filter(~(pl.col("time") <= pl.col("time_then")).fill_null(False)).drop("time_then")
        if later.is_empty():
            return 0
        ids = forgetting.everyone(connection)
    return store.forget(ids.filter(forgetting.keys(ids).is_in(later["key"].implode())).to_list(), later).users


def _adapt(store: Store, source: Path, uploads: Path, others: list[Path]) -> None:
    """Items name their uploads by whole paths, and `forget` must know of the backups."""
    noted = json.loads(store.notes.get(KNOWN) or "[]")
    store.notes.put(KNOWN, json.dumps([*noted, *map(str, others)]).encode())
    old = json.loads((source / _PLACES).read_bytes())["uploads"] if (source / _PLACES).exists() else str(uploads)
    with store.connections.writing() as connection:
        for column in (items.c.cover, items.c.video) if old != str(uploads) else ():
            moved = str(uploads) + sa.func.substr(column, len(old) + 1, type_=sa.Text)
            connection.execute(
                sa.update(items).where(column.startswith(old + os.sep, autoescape=True)).values({column: moved})
            )


def _put_store(staged: Store, file: Path, workspace: Folder) -> None:
    if workspace.exists:  # in one transaction, which a process that still has it open survives
        with staged.connections.reading() as old, workspace.store.connections.writing() as new:
            copying.copy_tables(old, new)
        workspace.store.connections.scrub()
    else:
        staged.close()
        _remove_sqlite(workspace)
        put_in_place(file, workspace.path / "store.sqlite")


def _remove_sqlite(workspace: Folder) -> None:
    for suffix in ("", "-wal", "-shm"):
        (workspace.path / f"store.sqlite{suffix}").unlink(missing_ok=True)
