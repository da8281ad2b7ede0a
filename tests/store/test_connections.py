import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa

from tests.store.rows import add, event, postgres_only, sqlite_only
from warmfeed.data.errors import BusyError, InputError, WorkspaceError
from warmfeed.store import upserts
from warmfeed.store.connections import Connections
from warmfeed.store.database import Store
from warmfeed.store.dialect import parse_url
from warmfeed.store.served import Page

SECRET = "hunter2"
WRITER = """
import itertools, sys
from warmfeed.data.readers import read_table
from warmfeed.store.database import Store

store = Store(sys.argv[1])
for batch in itertools.count():
    store.add([read_table("events", [{"user_id": batch, "item_id": item} for item in range(30)])])
    print(batch, flush=True)
"""


@pytest.fixture
def connections(database_url):
    with closing(Connections(database_url, 5)) as opened:
        yield opened


@pytest.fixture
def drop_connections(database_url, postgres_server):
    def drop():
        query = sa.text("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = :name")
        with postgres_server.connect() as connection:
            assert connection.execute(query, {"name": sa.make_url(database_url).database}).all()

    return drop


def test_an_acknowledged_write_survives_a_kill_and_no_batch_is_stored_in_part(database_url):
    with subprocess.Popen([sys.executable, "-c", WRITER, database_url], stdout=subprocess.PIPE) as writer:
        acknowledged = [writer.stdout.readline() for _ in range(20)]
        writer.kill()
        acknowledged += writer.stdout.readlines()
    with closing(Store(database_url)) as store:
        mark = store.marks().events
        assert mark in (len(acknowledged) * 30, len(acknowledged) * 30 + 30)
        assert store.events(upto=mark + 30)["seq"].to_list() == list(range(1, mark + 1))


@sqlite_only
def test_sqlite_syncs_every_commit(connections):
    with connections.writing() as connection:
        assert [connection.exec_driver_sql(f"PRAGMA {name}").scalar() for name in ("synchronous", "fullfsync")] == [
            2,
            1,
        ]


@postgres_only
def test_postgres_syncs_every_commit_whatever_the_servers_default(database_url):
    with closing(Connections(f"{database_url}?options=-csynchronous_commit%3Doff", 5)) as lax, lax.writing() as writer:
        assert writer.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"


def test_a_locked_store_is_busy_for_writers_but_not_for_readers(store, database_url, connections):
    with connections.writing() as other, closing(Store(database_url, wait_seconds=0.05)) as impatient:
        other.exec_driver_sql("UPDATE counters SET graph = 0")
        assert impatient.events().is_empty()
        with pytest.raises(BusyError):
            add(impatient, "events", [event("a")])


@postgres_only
def test_pages_are_logged_during_an_import_on_postgres(store, connections):
    with connections.writing() as other:
        other.exec_driver_sql("UPDATE counters SET graph = 0")
        store.served.add([Page(request_id="r", session="r", time=datetime.now(UTC), kind="feed", items=())])
    assert len(store.served.session("r")) == 1


@postgres_only
def test_dropped_connections_are_replaced_unnoticed(store, drop_connections):
    with ThreadPoolExecutor(12) as pool:
        assert set(pool.map(lambda _: store.marks().events, range(100))) == {0}
        drop_connections()
        assert set(pool.map(lambda _: store.marks().events, range(100))) == {0}
    assert add(store, "events", [event("a")]) == (1, 0)
    drop_connections()
    assert store.summary().events == store.events_of(["u"]).height == 1


@postgres_only
def test_a_write_that_loses_its_connection_fails_whole_and_can_be_repeated(store, drop_connections, monkeypatch):
    rows = [{"item_id": item} for item in range(100)]
    with monkeypatch.context() as patch:
        patch.setattr(upserts, "_check_vector_size", lambda *_: drop_connections())
        with pytest.raises(WorkspaceError, match="cannot be used"):
            add(store, "items", rows)
    assert add(store, "items", rows) == (100, 0)


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+psycopg", "postgresql+psycopg2"])
def test_every_spelling_of_postgres_uses_one_driver(scheme):
    url = parse_url(f"{scheme}://me:a%40b@host/feeds?connect_timeout=3")
    assert (url.drivername, url.password, url.query["connect_timeout"]) == ("postgresql+psycopg", "a@b", "3")


def test_a_missing_driver_is_named_with_its_install_command(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(InputError, match=r'pip install "\.\[postgres\]"'):
        Store(f"postgresql:///feeds?host={tmp_path}")


@pytest.mark.parametrize(
    "url",
    [
        f"postgresql://me:{SECRET}/feeds",
        f"postgresql://me:p@{SECRET}@host/feeds",
        f"postgresql:/me:{SECRET}@host/feeds",
        f"mysql://me:{SECRET}@host/feeds",
        f"host=db password={SECRET}",
    ],
)
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(InputError, match="database URL") as caught:
        parse_url(url)
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_a_refused_login_is_reported_without_its_password(postgres_server):
    url = postgres_server.url.set(password=SECRET, database="warmfeed_test_absent")
    with pytest.raises(WorkspaceError, match="warmfeed_test_absent cannot be used") as caught:
        Store(url.render_as_string(hide_password=False))
    assert SECRET not in "".join(traceback.format_exception(caught.value))
