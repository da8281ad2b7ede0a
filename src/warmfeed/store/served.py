"""The lists that were served. Served is not seen: nothing here is an event, and nothing here moves the marks."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from itertools import pairwise
from typing import Any, Literal

import polars as pl
import sqlalchemy as sa

from warmfeed.data.errors import InputError
from warmfeed.data.schemas import MAX_ID_BYTES, TIME, can_be_id, from_micros, to_micros
from warmfeed.store import frames
from warmfeed.store.connections import Connections
from warmfeed.store.history import EVENT_COLUMNS
from warmfeed.store.tables import events, served

PageKind = Literal["feed", "similar", "trending", "latest", "rank", "search"]


@dataclass(frozen=True, kw_only=True, slots=True)
class Page:
    request_id: str
    session: str
    """The request_id of the first page, which for a first page is its own."""
    time: datetime
    kind: PageKind
    items: tuple[str, ...]
    user_id: str | None = None
    parent: str | None = None
    """The request_id of the previous page."""
    experiment: str | None = None
    arm: str | None = None
    history: int | None = None
    """How many items the user had liked."""

    def __post_init__(self) -> None:
        # Checked now, since a page that the database refused would take the rest of its batch with it.
        for name in ("request_id", "session", "user_id", "parent", "experiment", "arm"):
            if not can_be_id(getattr(self, name) or ""):
                raise InputError(f"{name} must be text of at most {MAX_ID_BYTES:,} bytes, with no NUL character.")


_FIELDS = [field.name for field in fields(Page)]
_PAGE_COLUMNS = {
    **dict.fromkeys(("request_id", "user_id", "arm", "items"), pl.String()),
    "time": TIME,
    "history": pl.Int64(),
}
_EVENT_COLUMNS = {**EVENT_COLUMNS, "request_id": pl.String()}

_INSERT = sa.text(
    f"INSERT INTO served ({', '.join(served.c.keys())}) VALUES (:{', :'.join(served.c.keys())}) ON CONFLICT DO NOTHING"
)
_SESSION = (
    frames.select(served, _FIELDS)
    .where(served.c.session == sa.bindparam("session"))
    .order_by(served.c.parent.is_not(None), served.c.time, served.c.request_id)
)


class Served:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    def add(self, pages: Sequence[Page]) -> None:
        """Store all of the pages or none. A request_id that is already stored changes nothing."""
        if pages:
            rows = [_to_row(page) for page in pages]
            with self._connections.writing(queue=False) as connection:
                connection.execute(_INSERT, rows)

    def session(self, session_id: str) -> list[Page]:
        """The first page, then the others by time."""
        rows = self._connections.lookup(_SESSION, session=session_id) if can_be_id(session_id) else []
        return [_to_page(row) for row in rows]

    def counts(self, bounds: Sequence[datetime]) -> list[int]:
        """Of the pages between each bound and the next."""
        with self._connections.open() as connection:
            return [
                connection.scalar(sa.select(sa.func.count()).where(_within(*span))) or 0 for span in pairwise(bounds)
            ]

    def sample(self, spans: Sequence[tuple[datetime, datetime]], each: int) -> tuple[pl.DataFrame, pl.DataFrame]:
        """As `outcomes`, for the first pages of users' feeds in each span of time."""
        feeds = sa.select(served.c.request_id).where(served.c.kind == "feed", served.c.user_id.is_not(None))
        feeds = feeds.where(served.c["items"] != "[]").order_by(served.c.time).limit(each)
        with self._connections.open() as connection:
            ids = [id_ for span in spans for id_ in connection.scalars(feeds.where(_within(*span)))]
        return self._with_events(served.c.request_id.in_(ids))

    def outcomes(self, experiment: str) -> tuple[pl.DataFrame, pl.DataFrame]:
        """An experiment's pages in time order, and its users' events that cite one or came after the first."""
        return self._with_events(served.c.experiment == experiment if can_be_id(experiment) else sa.false())

    def _with_events(self, ours: sa.ColumnElement[bool]) -> tuple[pl.DataFrame, pl.DataFrame]:
        with self._connections.reading() as connection:
            pages = frames.fetch(connection, frames.select(served, _PAGE_COLUMNS).where(ours), _PAGE_COLUMNS)
            start = sa.select(sa.func.min(served.c.time)).where(ours).scalar_subquery()
            cited = events.c.request_id.in_(sa.select(served.c.request_id).where(ours))
            theirs = frames.select(events, _EVENT_COLUMNS).where(
                events.c.user_id.in_(sa.select(served.c.user_id).where(ours)), (events.c.timestamp >= start) | cited
            )
            later = frames.fetch(connection, theirs, _EVENT_COLUMNS)
        return pages.with_columns(pl.col("items").str.json_decode(pl.List(pl.String))).sort("time"), later


def _within(start: datetime, end: datetime) -> sa.ColumnElement[bool]:
    return (served.c.time >= to_micros(start)) & (served.c.time < to_micros(end))


def _to_row(page: Page) -> dict[str, Any]:
    row = {name: getattr(page, name) for name in _FIELDS}
    items = json.dumps(page.items, separators=(",", ":"))
    return row | {"time": to_micros(page.time), "items": items}


def _to_page(values: Sequence[Any]) -> Page:
    row = dict(zip(_FIELDS, values, strict=True))
    row.update(time=from_micros(row["time"]), items=tuple(json.loads(row["items"])))
    return Page(**row)
