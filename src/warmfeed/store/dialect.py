"""All that differs between databases."""

import sqlite3
import time
from typing import Any

import sqlalchemy as sa

# SQLite binds at most 32,766 values to a statement, and PostgreSQL 65,535.
MAX_PARAMETERS = 8_000


def create_engine(url: str, wait_seconds: float) -> sa.Engine:
    if sa.make_url(url).get_backend_name() != "sqlite":
        return sa.create_engine(url)
    engine = sa.create_engine(
        url,
        poolclass=sa.QueuePool,
        pool_size=8,
        max_overflow=-1,
        pool_use_lifo=True,
        # With no isolation level the driver starts no transaction of its own: see `begin`.
        connect_args={"timeout": wait_seconds, "check_same_thread": False, "isolation_level": None},
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        for pragma in (
            "synchronous = FULL",
            "secure_delete = ON",
            "cache_size = -32000",
            "journal_size_limit = 64000000",
        ):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def prepare(connection: sa.Connection, wait_seconds: float) -> None:
    """Settings that are kept in the database itself, so are made only once it is known to be ours."""
    if connection.dialect.name != "sqlite":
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


def begin(connection: sa.Connection, write: bool) -> None:
    """Start a transaction that sees one state of the store throughout."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
    elif not write:
        connection.execution_options(isolation_level="REPEATABLE READ")


def scrub(connection: sa.Connection, wait_seconds: float) -> None:
    """Drop the older copies of deleted rows from the write-ahead log, unless a long read is using it."""
    if connection.dialect.name != "sqlite":
        return
    connection.exec_driver_sql("PRAGMA busy_timeout = 200").close()
    try:
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()
    finally:
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {int(wait_seconds * 1000)}").close()


def placeholder(connection: sa.Connection) -> str:
    return "?" if connection.dialect.paramstyle == "qmark" else "%s"


def can_rebuild_indexes(connection: sa.Connection) -> bool:
    """Whether readers carry on while a transaction drops an index and builds it again."""
    return connection.dialect.name == "sqlite"


def is_busy(error: BaseException | None) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED"))
