"""Reading a table a page at a time. A page starts after the last key of the one before, so writes shift nothing."""

from typing import Any

import polars as pl
import sqlalchemy as sa

from warmfeed.data.errors import InputError
from warmfeed.data.schemas import SCHEMAS, can_be_id
from warmfeed.store import event_log, frames
from warmfeed.store.connections import Connections
from warmfeed.store.history import FULL_EVENT_COLUMNS
from warmfeed.store.tables import events, items, users

_SCANNED = 5_000
_BAD_CURSOR = "The cursor is not one that this list gave."


class Listing:
    """Each method gives at most `n` rows with all their columns, in order of the first column, after that key."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    def items(self, n: int, after: str = "") -> pl.DataFrame:
        """Hidden items are among them, and deleted ones are not."""
        return self._page(items, SCHEMAS["items"], n, after, ~items.c.deleted)

    def hidden(self, n: int, after: str = "", containing: str = "") -> pl.DataFrame:
        """Hidden items alone, with some text in the title or for an id."""
        found, title = SCHEMAS["items"].to_frame(), pl.col("title").fill_null("").str.to_lowercase()
        wanted = title.str.contains(containing.lower(), literal=True) | (pl.col("item_id") == containing)
        while found.height < n:  # SQLite's own LIKE knows the cases of ASCII alone
            rows = self._page(
                items, SCHEMAS["items"], _SCANNED if containing else n, after, items.c.hidden, ~items.c.deleted
            )
            if rows.is_empty():
                break
            found, after = found.vstack(rows.filter(wanted)), rows["item_id"][-1]
        return found.head(n)

    def users(self, n: int, after: str = "") -> pl.DataFrame:
        """Declared users only."""
        return self._page(users, SCHEMAS["users"], n, after)

    def events(
        self,
        n: int,
        after: int = 0,
        *,
        user_id: str | None = None,
        item_id: str | None = None,
        event: str | None = None,
    ) -> pl.DataFrame:
        """In order of arrival. Only users are indexed: another filter alone reads the log until it has `n` rows."""
        return self._page(events, FULL_EVENT_COLUMNS, n, after, *event_log.matching(user_id, item_id, event))

    def _page(self, table: sa.Table, columns: pl.Schema, n: int, after: str | int, *conditions: Any) -> pl.DataFrame:
        if not (can_be_id(after) if isinstance(after, str) else 0 <= after < 2**63):
            raise InputError(_BAD_CURSOR)
        key = table.c[columns.names()[0]]
        query = frames.select(table, columns).where(key > sa.literal(after, key.type), *conditions)
        with self._connections.open() as connection:
            return frames.fetch(connection, query.order_by(key).limit(max(n, 0)), columns)
