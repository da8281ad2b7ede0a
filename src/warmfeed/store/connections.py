"""Reaching the database: pools, transactions, quick lookups, and failures as errors that a user can read."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from warmfeed.data.errors import BusyError, WorkspaceError
from warmfeed.store import dialect

_BUSY = "The store is busy with another write, such as a large import. Try again when that has finished."


class Connections:
    def __init__(self, url: str, wait_seconds: float) -> None:
        parsed = dialect.parse_url(url)
        self._wait_seconds = wait_seconds
        self._engine = dialect.create_engine(parsed, wait_seconds, lookups=False)
        self._lookups = dialect.create_engine(parsed, wait_seconds, lookups=True)
        self._driver_error = self._engine.dialect.loaded_dbapi.Error
        self._failures = (sa.exc.DBAPIError, sa.exc.TimeoutError, self._driver_error)
        self._compiled: dict[sa.Select[Any], Any] = {}
        # Threads queue here and wake at once, where SQLite would have them poll and PostgreSQL fill its pool.
        self._writer = threading.Lock()

    def close(self) -> None:
        self._lookups.dispose()
        self._engine.dispose()

    @contextmanager
    def open(self) -> Iterator[sa.Connection]:
        """A connection on which each statement stands alone."""
        try:
            with self._engine.connect() as connection:
                yield connection
        except self._failures as error:
            raise self._readable(error) from None

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """A connection that sees one state of the store throughout."""
        with self.open() as connection:
            dialect.begin(connection, write=False)
            yield connection

    @contextmanager
    def writing(self, queue: bool = True) -> Iterator[sa.Connection]:
        """A transaction, committed at the end. Without `queue` it passes other writers if the database can."""
        queue = queue or dialect.is_embedded(self._engine)
        if queue and not self._writer.acquire(timeout=self._wait_seconds):
            raise BusyError(_BUSY)
        try:
            with self.open() as connection:
                dialect.begin(connection, write=True)
                yield connection
                connection.commit()
        finally:
            if queue:
                self._writer.release()

    def scrub(self) -> None:
        with self.open() as connection:
            dialect.scrub(connection, self._wait_seconds)

    def lookup(self, query: sa.Select[Any], **parameters: Any) -> list[Sequence[Any]]:
        """A few rows straight from the driver, for the path of a request. `query` must be a constant: it is kept."""
        if (compiled := self._compiled.get(query)) is None:
            compiled = self._compiled[query] = query.compile(self._lookups)
        bound = compiled.construct_params(parameters)
        values = [bound[name] for name in compiled.positiontup] if compiled.positiontup else bound
        try:
            try:
                return self._fetch(compiled.string, values)
            except ConnectionResetError:
                return self._fetch(compiled.string, values)
        except (*self._failures, ConnectionResetError) as error:
            raise self._readable(error) from None

    def _fetch(self, sql: str, values: Any) -> list[Sequence[Any]]:
        pooled = self._lookups.raw_connection()
        driver: Any = pooled.driver_connection
        try:
            return driver.execute(sql, values).fetchall()
        except self._driver_error as error:
            if not self._lookups.dialect.is_disconnect(error, driver, None):
                raise
            # What ended this connection has probably ended the idle ones too.
            pooled.invalidate()
            self._lookups.dispose()
            raise ConnectionResetError(str(error)) from None
        finally:
            pooled.close()

    def _readable(self, error: Exception) -> WorkspaceError:
        cause = getattr(error, "orig", error)
        if isinstance(error, sa.exc.TimeoutError) or dialect.is_busy(cause):
            return BusyError(_BUSY)
        # Only the driver's first line is shown: its details, and SQLAlchemy's message, would quote the users' rows.
        reason = str(cause).partition("\n")[0].rstrip(".")
        return WorkspaceError(f"The store {self._engine.url.database or 'on the server'} cannot be used: {reason}.")
