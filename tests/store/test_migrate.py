import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from warmfeed.data.errors import WorkspaceError
from warmfeed.store import migrate
from warmfeed.store.database import Store
from warmfeed.store.dialect import is_embedded, parse_url
from warmfeed.store.migrate import alembic_config
from warmfeed.store.tables import REVISION, metadata


@pytest.fixture
def path(tmp_path):
    Store(f"sqlite:///{tmp_path}/store.db").close()
    return tmp_path / "store.db"


def test_migrations_make_the_defined_tables(store, database_url):
    with sa.create_engine(parse_url(database_url), poolclass=sa.NullPool).connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        assert ScriptDirectory.from_config(alembic_config(connection)).get_current_head() == REVISION
        assert not is_embedded(connection) or connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"


def test_opening_a_current_store_does_not_import_alembic(path):
    code = (
        "import sys; from warmfeed.store.database import Store; Store(sys.argv[1]); assert 'alembic' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, f"sqlite:///{path}"], check=True)


def test_a_store_from_a_newer_release_is_refused_untouched(path):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    before = path.read_bytes()
    with pytest.raises(WorkspaceError, match="newer release"):
        Store(f"sqlite:///{path}")
    assert path.read_bytes() == before


def test_a_file_that_is_no_database_is_refused(tmp_path):
    (tmp_path / "store.db").write_text("not a database " * 100)
    with pytest.raises(WorkspaceError, match="cannot be used"):
        Store(f"sqlite:///{tmp_path}/store.db")


def test_a_new_store_can_be_opened_by_many_at_once(database_url, monkeypatch):
    monkeypatch.setattr(migrate, "_ONE_AT_A_TIME", nullcontext())  # as between processes, which share no such lock
    with ThreadPoolExecutor(4) as pool:
        for store in list(pool.map(Store, [database_url] * 4)):
            assert store.marks().events == 0
            store.close()


def test_a_store_of_the_first_release_opens_whole(database_url):
    with sa.create_engine(parse_url(database_url), poolclass=sa.NullPool).begin() as connection:
        command.upgrade(alembic_config(connection), "0001")
        item = {"position": 1, "item_id": "a", "revision": 1, "deleted": False, "tags": '["old"]', "hidden": False}
        connection.execute(sa.insert(metadata.tables["items"]), item)
        connection.execute(sa.insert(metadata.tables["events"]), {"seq": 1, "user_id": "u", "event": "like"})
    with closing(Store(database_url)) as store:
        assert store.item("a")["tags"] == ["old"]
        assert store.export("events")["event"].to_list() == ["like"]
        assert store.reviews.queue().is_empty()
