"""Feedback in Gorse's sense: one event for each event name, user and item, whose value is added to or replaced."""

import math

import polars as pl
import sqlalchemy as sa

from warmfeed.data.errors import InputError
from warmfeed.data.schemas import TIME
from warmfeed.data.table import Table
from warmfeed.store import event_log, frames
from warmfeed.store.tables import events

_KEY = ("user_id", "item_id", "event")
_STORED = {"seq": pl.Int64(), "value": pl.Float64(), "timestamp": TIME, **dict.fromkeys(_KEY, pl.String())}


def upsert(connection: sa.Connection, table: Table, last_seq: int, accumulate: bool) -> tuple[int, int]:
    """Put the last row of each key in the place of the stored events of that key; count the new and changed keys."""
    rows = table.rows
    if table.kind != "events" or rows["item_id"].has_nulls() or rows["event_id"].count():
        raise InputError(f"{table.name}: feedback is events that each have an item_id and no event_id.")
    if rows.is_empty():
        return 0, 0
    keys = rows.select(_KEY).rows()
    last = {key: at for at, key in enumerate(keys)}
    latest = rows[sorted(last.values())]
    stored = frames.fetch_matching(connection, events, latest.select(_KEY), _STORED)
    stored_keys = stored.select(_KEY).rows()
    if accumulate:
        totals: dict[tuple[str, ...], float] = {}
        for key, value in zip(stored_keys + keys, [*stored["value"], *rows["value"]], strict=True):
            if value is not None:
                totals[key] = totals.get(key, 0.0) + value
        if not all(map(math.isfinite, totals.values())):
            raise InputError(f"{table.name}: the values add up to more than a number can hold.")
        values = pl.Series("value", [totals.get(key) for key in latest.select(_KEY).rows()], pl.Float64)
        times = pl.concat([frame.select(*_KEY, "timestamp") for frame in (stored, rows)]).group_by(_KEY).min()
        latest = latest.with_columns(values).update(times, on=_KEY)
    for seqs in frames.chunks(stored["seq"].to_list()):
        event_log.remove(connection, events.c.seq.in_(seqs))
    changed = len(set(stored_keys))
    return event_log.append(connection, latest, last_seq) - changed, changed
