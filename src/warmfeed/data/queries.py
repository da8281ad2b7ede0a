"""The rows of a query on the user's own database."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from warmfeed.data.errors import InputError, installing
from warmfeed.data.records import read_records
from warmfeed.data.sheet import Sheet

PIECE_ROWS = 100_000
# A transaction may commit after one that drew a later number or time, so each run looks back this far.
OVERLAP_IDS, OVERLAP_TIME = 10_000, timedelta(minutes=15)
_TIME_AS_TEXT = re.compile(r"\d{4}-\d\d-\d\d([ T])\d\d:\d\d")
Mark = int | str | datetime


@dataclass(frozen=True)
class Query:
    """A source for `import_`.

    Args:
        url: Of the database, as SQLAlchemy reads it.
        cursor: A column of the result that grows as rows are written. With it, each import goes on from the last.
    """

    url: str = field(repr=False)
    sql: str
    cursor: str | None = None

    @property
    def name(self) -> str:
        return " ".join(self.sql.split())[:200]

    @property
    def identity(self) -> str:
        return repr((self._url().render_as_string(), self.sql.split(), self.cursor))

    def pieces(self, after: Mark | None) -> Iterator[tuple[Sheet, Mark | None]]:
        """Each with the cursor's last value. The database is only read."""
        import sqlalchemy as sa

        try:
            engine = sa.create_engine(url := self._url(), poolclass=sa.NullPool)
            options = {"postgresql_readonly": True} if url.get_backend_name() == "postgresql" else {}
            with engine.connect().execution_options(stream_results=True, **options) as connection:
                result, read = connection.execute(self._statement(after)), 0
                if len(set(names := list(result.keys()))) < len(names):
                    raise InputError(f"{self.name}: two of its columns have one name. Rename one with AS.")
                if self.cursor and self.cursor not in names:
                    raise InputError(f"{self.name} has no column {self.cursor!r} for a cursor.")
                for rows in result.partitions(PIECE_ROWS):
                    records = [dict(zip(names, row, strict=True)) for row in rows]
                    marks = (row[self.cursor] for row in reversed(records)) if self.cursor else ()
                    last = next((mark for mark in marks if mark is not None), None)
                    yield read_records(self.name, records, read), None if last is None else self._mark(last)
                    read += len(rows)
        except (ImportError, sa.exc.NoSuchModuleError) as error:
            raise InputError(
                f"The database needs a driver ({error}). For PostgreSQL: {installing('postgres')}"
            ) from None
        except sa.exc.SQLAlchemyError as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0].rstrip(".")
            raise InputError(f"{self.name} cannot be run: {cause}.") from None

    def _mark(self, value: object) -> Mark:
        """Never in the future, or one row with a wrong date would hold back all that come after it."""
        now = datetime.now(UTC)
        if isinstance(value, int | float | Decimal):
            return int(value)
        if isinstance(value, date):
            time = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
            return min(time, now if time.tzinfo else now.replace(tzinfo=None))
        if isinstance(value, str) and (found := _TIME_AS_TEXT.match(value)):
            return min(value, now.isoformat(found[1]))
        raise InputError(f"The cursor {self.cursor!r} must be a number or a time that grows, not {str(value)!r:.60}.")

    def _url(self) -> Any:
        import sqlalchemy as sa

        try:
            url = sa.make_url(self.url)
        except (sa.exc.ArgumentError, ValueError):
            url = None
        if url is None or self.url.count("@") > 1:  # a message would quote a part of the password
            raise InputError("The URL cannot be read. Write postgresql://USER:PASSWORD@HOST/DATABASE, and an @ as %40.")
        if url.get_backend_name() == "sqlite" and not url.query and not Path(url.database or "").is_file():
            raise InputError(f"There is no database at {url.database}.")
        return url.set(drivername="postgresql+psycopg") if url.drivername in ("postgres", "postgresql") else url

    def _statement(self, after: Mark | None) -> Any:
        import sqlalchemy as sa

        theirs = self.sql.strip().rstrip(";").replace(":", r"\:")
        query: sa.Select[Any] = sa.select(sa.text("*")).select_from(sa.text(f"({theirs}\n) AS source"))
        if not self.cursor:
            return query
        column: sa.ColumnClause[Any] = sa.column(self.cursor)
        if after is None:
            return query.order_by(column)
        return query.where(
            (column >= sa.literal(_looking_back(after), sa.types.NullType())) | column.is_(None)
        ).order_by(column)


def _looking_back(mark: Mark) -> Mark:
    if isinstance(mark, str) and (found := _TIME_AS_TEXT.match(mark)):
        return (datetime.fromisoformat(found[0]) - OVERLAP_TIME).isoformat(found[1], "minutes")
    if isinstance(mark, datetime):
        return mark - OVERLAP_TIME
    return mark if isinstance(mark, str) else mark - OVERLAP_IDS
