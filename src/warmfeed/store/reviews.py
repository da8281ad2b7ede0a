"""The review queue: tags and faults that wait for a person's decision, and the decisions, which are kept."""

from collections.abc import Sequence
from datetime import datetime

import polars as pl
import sqlalchemy as sa

from warmfeed.data.schemas import TIME, to_micros
from warmfeed.store import frames, upserts
from warmfeed.store.connections import Connections
from warmfeed.store.tables import items, reviews

KEY = ["item_id", "tag_id"]
_TAG = {"item_id": pl.String(), "tag_id": pl.String(), "tag": pl.String()}
QUEUED = pl.Schema(_TAG | {"score": pl.Float64(), "source": pl.String(), "usefulness": pl.Float64()})
# `score` is the one that it had when it was queued.
DECISIONS = pl.Schema(
    _TAG | {"accepted": pl.Boolean(), "decided_at": TIME, "score": pl.Float64(), "removes": pl.Boolean()}
)
WORD = (
    pl.when("removes")
    .then(pl.lit("remove"))
    .otherwise(pl.col("accepted").replace_strict({True: "accept", False: "reject"}, default="undo"))
)
QUALITY = "quality: "  # starts the `tag_id` of a question on a fault, whose answer has for `tag` what it was about
VERDICTS = pl.Schema({"item_id": pl.String(), "fault": pl.String(), "accepted": pl.Boolean(), "about": pl.String()})
_ROWS = pl.Schema({**QUEUED, "queued_at": TIME, **DECISIONS})
IS_QUALITY = pl.col("tag_id").str.starts_with(QUALITY)
_BLOCKS = f"{QUALITY}blocked"
_IS_OPEN = reviews.c.accepted.is_(None)


class Reviews:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    def queue(self) -> pl.DataFrame:
        """With each item's title, the most useful first. Hidden items need no review."""
        columns = {**QUEUED, "title": pl.String()}
        query = frames.select(reviews, QUEUED).add_columns(items.c.title)
        query = query.join(items, items.c.item_id == reviews.c.item_id).where(_IS_OPEN, ~items.c.hidden)
        with self._connections.open() as connection:
            return frames.fetch(connection, query, columns).sort("usefulness", *KEY, descending=[True, False, False])

    def decisions(self, item_ids: Sequence[str] | None = None) -> pl.DataFrame:
        """Those on tags."""
        return self.answers(item_ids).filter(~IS_QUALITY)

    def verdicts(self, item_ids: Sequence[str] | None = None) -> pl.DataFrame:
        """Those on faults."""
        rows = self.answers(item_ids).filter(IS_QUALITY)
        return rows.with_columns(fault=pl.col("tag_id").str.strip_prefix(QUALITY), about="tag").select(*VERDICTS)

    def answers(self, item_ids: Sequence[str] | None = None) -> pl.DataFrame:
        """All decisions on some items or on all, the oldest first."""
        with self._connections.open() as connection:
            if item_ids is None:
                rows = frames.fetch(connection, frames.select(reviews, DECISIONS).where(~_IS_OPEN), DECISIONS)
            else:
                rows = frames.fetch_by_id(connection, reviews.c.item_id, frames.possible_ids(item_ids), DECISIONS)
        return rows.drop_nulls("accepted").with_columns(pl.col("removes").fill_null(False)).sort("decided_at", *KEY)

    def refill(self, unsure: pl.DataFrame, budget: int, now: datetime) -> None:
        """`unsure` holds, as `QUEUED` and the best first, all tags that are worth a decision; others leave the queue.

        No more than `budget` wait at a time, and no more than that join on one day. As many blocked items join
        however full it is, since nobody sees those otherwise.
        """
        today = to_micros(now.replace(hour=0, minute=0, second=0, microsecond=0))
        with self._connections.writing() as connection:
            waiting = frames.fetch(connection, frames.select(reviews, KEY).where(_IS_OPEN), {k: _TAG[k] for k in KEY})
            stale = waiting.join(unsure, on=KEY, how="anti")
            _delete(connection, stale, _IS_OPEN)
            joined = connection.scalar(sa.select(sa.func.count()).where(reviews.c.queued_at >= today)) or 0
            room = max(budget - max(joined, waiting.height - stale.height), 0)
            asked = frames.fetch(connection, frames.select(reviews, KEY), waiting.schema)
            fresh, urgent = unsure.join(asked, on=KEY, how="anti", maintain_order="left"), pl.col("tag_id") == _BLOCKS
            blocks = fresh.filter(urgent).head(max(budget - waiting.filter(urgent).height, 0))
            fresh = pl.concat([blocks, fresh.filter(~urgent).head(2 * room)])
            gone = unknown_items(connection, fresh["item_id"])  # deleted while the build ran
            fresh = fresh.filter(~pl.col("item_id").is_in(gone)).head(max(room, blocks.height))
            frames.insert(connection, reviews, fresh.select(*QUEUED, queued_at=pl.lit(now, TIME)))


def decide(connection: sa.Connection, decisions: pl.DataFrame) -> pl.DataFrame:
    """Keep those of `DECISIONS` that change anything, and give them.

    One that neither accepts nor rejects takes a decision back, and what was queued then waits again.
    """
    before, is_decided = _stored(connection, decisions), pl.col("accepted").is_not_null()
    said = pl.when(IS_QUALITY).then(WORD + pl.col("tag")).otherwise(WORD)
    now, then = (rows.with_columns(said=said) for rows in (decisions, before.filter(is_decided)))
    now = now.filter(is_decided | pl.struct(KEY).is_in(then.select(pl.struct(KEY)).to_series().implode()))
    changes = now.join(then, on=[*KEY, "said"], how="anti", maintain_order="left").drop("score", "said")
    _delete(connection, changes)
    rows = changes.join(before.drop("tag", "accepted", "decided_at", "removes"), on=KEY, how="left")
    frames.insert(connection, reviews, rows.filter(is_decided | pl.col("queued_at").is_not_null()))
    return changes


def erase(connection: sa.Connection, item_ids: Sequence[str]) -> None:
    upserts.delete(connection, reviews.c.item_id, item_ids)


def unknown_items(connection: sa.Connection, item_ids: pl.Series) -> list[str]:
    """Those of the ids that name no stored item."""
    ids = item_ids.unique(maintain_order=True).to_list()
    stored = frames.fetch_by_id(connection, items.c.item_id, ids, {"item_id": pl.String(), "deleted": pl.Boolean()})
    there = set(stored.filter(~pl.col("deleted"))["item_id"])
    return [item_id for item_id in ids if item_id not in there]


def _stored(connection: sa.Connection, keys: pl.DataFrame) -> pl.DataFrame:
    return frames.fetch_by_id(connection, reviews.c.item_id, keys["item_id"].unique().to_list(), _ROWS)


def _delete(connection: sa.Connection, keys: pl.DataFrame, *conditions: sa.ColumnElement[bool]) -> None:
    if keys.height:
        equal = (reviews.c[name] == sa.bindparam(name) for name in KEY)
        connection.execute(sa.delete(reviews).where(*equal, *conditions), keys.select(KEY).to_dicts())
