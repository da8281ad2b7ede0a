"""All that differs between databases."""

import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from warmfeed.data.errors import InputError, installing

# SQLite binds at most 32,766 values to a statement, and PostgreSQL 65,535.
MAX_PARAMETERS = 8_000

_SQLITE_PRAGMAS = (
    # With NORMAL, the last commits in the write-ahead log can be lost in a power cut. macOS needs fullfsync as well.
    "synchronous = FULL",
    "fullfsync = ON",
    "secure_delete = ON",
    # One batch of events touches about 1,000 index pages, so the default would checkpoint after every batch.
    "wal_autocheckpoint = 8000",
    "journal_size_limit = 64000000",
)
_SHRINK = "PRAGMA shrink_memory"
_POSTGRES_DEFAULTS = {
    "application_name": "warmfeed",
    "connect_timeout": "10",
    # A server that vanishes without closing its sockets is noticed in about half a minute.
    "keepalives_idle": "15",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
_MIGRATION_LOCK = int.from_bytes(b"warmfeed")
_LOCK_NOT_AVAILABLE = "55P03"


def parse_url(text: str) -> sa.URL:
    """No message here quotes the text, since a URL that is misread has its password in an unknown place."""
    expected = "Write sqlite:///PATH or postgresql://USER:PASSWORD@HOST:PORT/DATABASE"
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise InputError(f"The database URL cannot be read. {expected}.") from None
    if url.get_backend_name() == "sqlite":
        return url.set(drivername="sqlite")
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise InputError(f"The database URL names a kind of database that is not supported. {expected}.")
    if text.count("@") > 1:
        raise InputError("The database URL has more than one @. In a user name or password, write it as %40.")
    return url.set(drivername="postgresql+psycopg", query={**_POSTGRES_DEFAULTS, **url.query})


def sqlite_url(path: Path) -> str:
    return sa.URL.create("sqlite", database=str(path)).render_as_string()


def give_way() -> None:
    """Between the transactions of a long job. Writers that wait for SQLite look every tenth of a second."""
    time.sleep(0.11)


def create_engine(url: sa.URL, wait_seconds: float, lookups: bool) -> sa.Engine:
    """An engine whose driver starts no transaction of its own: see `begin`.

    One for `lookups` does nothing on lending or taking back a connection, so its user must not leave a transaction
    open and must try again if the connection turns out to be dead.
    """
    pooling = {"pool_use_lifo": True, "pool_reset_on_return": None if lookups else "rollback"}
    if url.get_backend_name() == "sqlite":
        options = {"timeout": wait_seconds, "check_same_thread": False, "isolation_level": None}
        engine = sa.create_engine(
            url, poolclass=sa.QueuePool, pool_size=8, max_overflow=-1, connect_args=options, **pooling
        )
        # Any write empties the page caches of other connections, so a large one would be wasted on lookups.
        cache = f"cache_size = {-2000 if lookups else -32000}"
        setup = [f"PRAGMA {pragma}" for pragma in (*_SQLITE_PRAGMAS, cache)]
        if not lookups:  # nor may each idle connection go on holding a full one
            sa.event.listen(engine, "checkin", lambda connection, _: connection and connection.execute(_SHRINK).close())
    else:
        try:
            engine = sa.create_engine(
                url,
                pool_size=8 if lookups else 4,
                max_overflow=0 if lookups else 4,
                pool_timeout=wait_seconds,
                pool_pre_ping=not lookups,
                connect_args={"autocommit": True, "client_encoding": "utf8"},
                **pooling,
            )
        except ImportError:
            raise InputError(f"PostgreSQL needs the psycopg driver: {installing('postgres')}") from None
        setup = [
            f"SET lock_timeout = {max(int(wait_seconds * 1000), 1)}",
            # A writer whose machine has vanished would otherwise hold the write lock for two hours.
            "SET tcp_keepalives_idle = 15; SET tcp_keepalives_interval = 5",
            # Every other value already waits for the disk, and some for a replica too.
            "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
        ]

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        for statement in setup:
            connection.execute(statement).close()

    return engine


def is_embedded(bind: sa.Connection | sa.Engine) -> bool:
    return bind.dialect.name == "sqlite"


def prepare(connection: sa.Connection, wait_seconds: float) -> None:
    """Settings that are kept in the database itself, so are made only once it is known to be ours."""
    if not is_embedded(connection):
        return
    deadline = time.monotonic() + wait_seconds
    while True:
        try:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()
        except sa.exc.OperationalError as error:
            # SQLite does not wait for the lock that this change needs.
            if not is_busy(error.orig) or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
        else:
            return


@contextmanager
def sorting(connection: sa.Connection) -> Iterator[None]:
    """SQLite sorts on further threads, but only in runs as long as its cache, so that is made small meanwhile."""
    cache = connection.exec_driver_sql("PRAGMA cache_size").scalar_one()
    for pragma in ("threads = 2", "cache_size = -4000"):
        connection.exec_driver_sql(f"PRAGMA {pragma}").close()
    try:
        yield
    finally:
        for pragma in ("threads = 0", f"cache_size = {cache}"):
            connection.exec_driver_sql(f"PRAGMA {pragma}").close()


def begin(connection: sa.Connection, write: bool) -> None:
    """Start a transaction. One that only reads sees one state of the store throughout."""
    if is_embedded(connection):
        connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
    else:
        # A writer must see what was committed while it waited for its lock, whatever the server's default level.
        connection.exec_driver_sql(f"BEGIN ISOLATION LEVEL {'READ COMMITTED' if write else 'REPEATABLE READ'}")


def begin_migration(connection: sa.Connection) -> None:
    """Start a transaction that shuts out other migrations, even while there is no table to lock."""
    begin(connection, write=True)
    if not is_embedded(connection):
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})").close()


def scrub(connection: sa.Connection, wait_seconds: float) -> None:
    """Drop the older copies of deleted rows from the write-ahead log, unless a long read is using it."""
    if not is_embedded(connection):
        return
    connection.exec_driver_sql("PRAGMA busy_timeout = 200").close()
    try:
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()
    finally:
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {int(wait_seconds * 1000)}").close()


def size(connection: sa.Connection) -> int:
    """In bytes."""
    pages = "page_count * page_size FROM pragma_page_count(), pragma_page_size()"
    query = f"SELECT {pages if is_embedded(connection) else 'pg_database_size(current_database())'}"
    return connection.exec_driver_sql(query).scalar_one()


def copy_csv(connection: sa.Connection, target: str, pieces: Iterable[str]) -> None:
    """PostgreSQL's bulk load into `table (columns)`."""
    driver: Any = connection.connection.driver_connection
    with driver.cursor() as cursor, cursor.copy(f"COPY {target} FROM STDIN (FORMAT csv)") as copy:
        for piece in pieces:
            copy.write(piece)


def placeholder(connection: sa.Connection) -> str:
    return "?" if connection.dialect.paramstyle == "qmark" else "%s"


def is_busy(error: BaseException | None) -> bool:
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED"))
    return getattr(error, "sqlstate", None) == _LOCK_NOT_AVAILABLE
