"""A workspace of each format that was released, as `make.py` wrote it then."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.formats.make import TABLES
from tests.worlds import ids, new_workspace
from warmfeed import Workspace, WorkspaceError
from warmfeed.store.tables import REVISION

KEPT = Path(__file__).parent
SCHEMAS = sorted({path.stem for path in KEPT.glob("*.zip")} | {REVISION})


def unpacked(schema, folder):
    shutil.unpack_archive(KEPT / f"{schema}.zip", folder)
    return folder


@pytest.mark.parametrize("schema", SCHEMAS)
def test_it_opens_whole_serves_as_it_did_and_goes_on(schema, tmp_path):
    with Workspace(unpacked(schema, tmp_path / "old")) as old, new_workspace(tmp_path / "new") as new:
        new.import_(**TABLES)
        for table in TABLES:
            assert old.export(table).equals(new.export(table))
        assert ids(old.recommend("music-fan0", n=2, plain=True)) == json.loads((old.path / "feed.json").read_text())
        assert old.status()["backlog"]["events"] == 0
        assert old.import_(**TABLES)["new"].sum() == 0
        assert old.forget("music-fan1")["snapshots"] == [1]
        old.import_(items=[{"item_id": "later", "tags": ["music"]}])
        assert old.refresh()["items"] == old.build(effort="quick")["items"] == 16


def test_an_older_store_is_backed_up_as_it_was_and_that_backup_restores(tmp_path):
    with Workspace(unpacked("0001", tmp_path / "old")) as old, new_workspace(tmp_path / "restored") as restored:
        events = old.export("events")
        (backup,) = (old.path / "backups").iterdir()
        with closing(sqlite3.connect(backup / "store.backup")) as store:
            assert store.execute("SELECT version_num FROM alembic_version").fetchall() == [("0001",)]
        restored.restore(backup)
        assert restored.export("events").equals(events)


@pytest.mark.parametrize("newer", ["store", "snapshot"])
@pytest.mark.parametrize("verb", ["status", "build", "refresh", "prune"])
def test_a_newer_workspace_is_refused_untouched(tmp_path, newer, verb):
    folder = unpacked(REVISION, tmp_path)
    if newer == "store":
        with closing(sqlite3.connect(folder / "store.sqlite")) as store, store:
            store.execute("UPDATE alembic_version SET version_num = '9999'")
    else:
        next(folder.glob("snapshots/*/manifest.json")).write_text('{"format": 99}')
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    with Workspace(folder) as workspace, pytest.raises(WorkspaceError, match="newer release"):
        getattr(workspace, verb)()
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before
