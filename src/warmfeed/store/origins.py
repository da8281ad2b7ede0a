"""Which import each event came from, and which events are left out of training."""

from datetime import UTC, datetime

import polars as pl
import sqlalchemy as sa

from warmfeed.data.errors import NotFoundError
from warmfeed.data.schemas import TIME, to_micros
from warmfeed.store import changes, frames
from warmfeed.store.connections import Connections
from warmfeed.store.tables import counters, exclusions, imports

KEPT = 10_000  # stretches of imported events
_IMPORTS = {"import": pl.Int64(), "time": TIME, "source": pl.String(), "events": pl.Int64()}
_RANGES = pl.Schema(dict.fromkeys(("number", "low", "high", "of_import"), pl.Int64()))
_EXCLUDED = frames.select(exclusions, _RANGES).order_by(exclusions.c.number, exclusions.c.low)


class Origins:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    def imports(self) -> pl.DataFrame:
        """Those that brought new events, the newest first."""
        count = sa.cast(sa.func.sum(imports.c.upto - imports.c.after), sa.BigInteger)
        query = sa.select(imports.c.number, sa.func.min(imports.c.time), sa.func.min(imports.c.source), count)
        with self._connections.open() as connection:
            rows = frames.fetch(connection, query.group_by(imports.c.number), _IMPORTS)
        left_out = pl.col("import").is_in(self.ranges()["of_import"].implode())
        return rows.sort("import", descending=True).with_columns(excluded=left_out)

    def ranges(self) -> pl.DataFrame:
        return frames.to_frame(self._connections.lookup(_EXCLUDED), _RANGES)

    def kept(self) -> pl.Expr:
        """Whether an event may be learned from."""
        time, seq = pl.col("timestamp").to_physical(), pl.col("seq")
        within = (
            (time if number is None else seq).is_between(low, high, "left").fill_null(False)
            for _, low, high, number in self.ranges().rows()
        )
        return ~pl.any_horizontal(pl.lit(False), *within)

    def exclude_import(self, number: int, by: str) -> None:
        with self._connections.open() as connection:
            spans = connection.execute(
                sa.select(imports.c.after, imports.c.upto).where(imports.c.number == number)
            ).all()
        if not spans:
            raise NotFoundError(f"There is no import {number}. `warmfeed imports` lists them.")
        if number not in self.ranges()["of_import"]:
            self._exclude([(after + 1, upto + 1) for after, upto in spans], number, by, f"import {number}")

    def exclude_times(self, start: datetime, end: datetime, by: str) -> None:
        self._exclude([(to_micros(start), to_micros(end))], None, by, f"{start.isoformat()} to {end.isoformat()}")

    def include(self, number: int, by: str) -> None:
        with self._connections.writing() as connection:
            _changed(connection, by, "include", f"exclusion {number}")
            if not connection.execute(sa.delete(exclusions).where(exclusions.c.number == number)).rowcount:
                raise NotFoundError(f"There is no exclusion {number}. `warmfeed exclude` lists them.")

    def _exclude(self, spans: list[tuple[int, int]], of_import: int | None, by: str, what: str) -> None:
        with self._connections.writing() as connection:
            _changed(connection, by, "exclude", what)
            number = (connection.scalar(sa.select(sa.func.max(exclusions.c.number))) or 0) + 1
            rows = [(number, low, high, of_import) for low, high in spans]
            frames.insert(connection, exclusions, pl.DataFrame(rows, _RANGES, orient="row"))


def note(connection: sa.Connection, source: str, number: int, after: int, upto: int) -> None:
    """A stretch that goes on from the last one joins it."""
    goes_on = imports.c.number == number, imports.c.upto == after
    if number > after or not connection.execute(sa.update(imports).where(*goes_on).values(upto=upto)).rowcount:
        row = {"after": after, "upto": upto, "number": number, "time": to_micros(datetime.now(UTC)), "source": source}
        connection.execute(sa.insert(imports), row)


def prune(connection: sa.Connection) -> None:
    oldest = sa.select(imports.c.number).order_by(imports.c.after.desc()).offset(KEPT).limit(1)
    connection.execute(sa.delete(imports).where(imports.c.number < oldest.scalar_subquery()))


def _changed(connection: sa.Connection, by: str, action: str, what: str) -> None:
    """As after an erasure, whoever follows the log counts it again."""
    changes.note(connection, by, action, None, what)
    connection.execute(sa.update(counters).values(erasures=counters.c.erasures + 1))
