"""What was read from covers and videos. It is in the store so that every server has it and no URL is fetched twice."""

import hashlib
from collections.abc import Iterable, Sequence

import polars as pl
import sqlalchemy as sa

from warmfeed.data.schemas import TIME
from warmfeed.store import frames, upserts
from warmfeed.store.connections import Connections
from warmfeed.store.tables import events, items, media

KINDS = ("cover", "video")
TITLE = "title:"  # before a title, which the image model reads too, in place of a path or URL
STATE = pl.Schema(
    {
        "key": pl.String(),  # a hash of the path or URL
        "stamp": pl.String(),  # a file's size and time
        "model": pl.String(),  # the image model's revision
        "recipe": pl.String(),  # the settings that it was read with
        "pictures": pl.Int32(),
        "fault": pl.String(),
        "retry_at": TIME,
    }
)
SEEN = pl.Schema(
    {
        **STATE,
        "prints": pl.Binary(),  # little-endian uint64
        "screen_text": pl.String(),
        "speech": pl.String(),
        "vectors": pl.Binary(),  # little-endian float16 [pictures, dimensions], the best picture first
    }
)
RECENT_EVENTS = 1_000_000
_HAS_MEDIA = items.c.cover.is_not(None) | items.c.video.is_not(None)
_NAMING = {"item_id": pl.String(), "published_at": TIME, **dict.fromkeys((*KINDS, "title"), pl.String())}


def locations_of(items: pl.DataFrame) -> pl.DataFrame:
    """With each `title` as a location, for the items that have media."""
    has_media = pl.any_horizontal(pl.col(KINDS).is_not_null())
    return items.with_columns(title=pl.when(has_media).then(TITLE + pl.col("title").str.head(500)))


def keys(locations: Iterable[str | None]) -> pl.Series:
    hashes = (name and hashlib.blake2b(name.encode(), digest_size=16).hexdigest() for name in locations)
    return pl.Series("key", hashes, pl.String)


class Media:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    def named(self, after: int = 0) -> pl.DataFrame:
        """A row for each `kind` and `location` that an item names, if it changed after a revision; oldest first."""
        query = frames.select(items, [*_NAMING, "position"]).where(_HAS_MEDIA, items.c.revision > after)
        with self._connections.open() as connection:
            rows = frames.fetch(connection, query, _NAMING | {"position": pl.Int64()})
        rows = locations_of(rows).unpivot(index=["item_id", "published_at", "position"], variable_name="kind")
        rows = (
            rows.drop_nulls("value")
            .rename({"value": "location"})
            .sort("position", maintain_order=True)
            .drop("position")
        )
        return rows.with_columns(keys(rows["location"]))

    def any_tagged(self) -> bool:
        """Whether an item has both media and tags."""
        with self._connections.open() as connection:
            return bool(connection.scalar(sa.select(sa.exists().where(_HAS_MEDIA, items.c.tags != "[]"))))

    def any_read(self) -> bool:
        with self._connections.open() as connection:
            return bool(connection.scalar(sa.select(sa.exists().where(media.c.pictures > 0))))

    def states(self, wanted: Sequence[str] | None = None) -> pl.DataFrame:
        with self._connections.open() as connection:
            if wanted is None:
                return frames.fetch(connection, frames.select(media, STATE), STATE)
            return frames.fetch_by_id(connection, media.c.key, wanted, STATE)

    def seen(self, wanted: Sequence[str]) -> pl.DataFrame:
        with self._connections.open() as connection:
            return frames.fetch_by_id(connection, media.c.key, wanted, SEEN)

    def watched(self, upto: int) -> pl.DataFrame:
        """Each `item_id` with its count of recent `events`."""
        query = sa.select(events.c.item_id, sa.func.count()).where(events.c.seq > upto - RECENT_EVENTS)
        query = query.where(events.c.event != "impression").group_by(events.c.item_id)
        with self._connections.open() as connection:
            return frames.fetch(connection, query, {"item_id": pl.String(), "events": pl.Int64()})

    def drop(self, unwanted: Sequence[str], models: Sequence[str]) -> None:
        """Some files by their keys, and all that some models have read."""
        if unwanted or models:
            with self._connections.writing() as connection:
                upserts.delete(connection, media.c.key, unwanted)
                upserts.delete(connection, media.c.model, models)


def keep(connection: sa.Connection, seen: pl.DataFrame) -> None:
    """Beside what another model has read, which a snapshot may still be served with."""
    for (model,), rows in seen.group_by("model"):
        for some in frames.chunks(rows["key"].to_list()):
            connection.execute(sa.delete(media).where(media.c.model == model, media.c.key.in_(some)))
    frames.insert(connection, media, seen)


def erase(connection: sa.Connection, item_ids: Sequence[str]) -> None:
    """What was read for items that are about to be deleted, unless another item names the same file."""
    theirs = frames.fetch_by_id(connection, items.c.item_id, item_ids, _NAMING)
    theirs, going = theirs.filter(pl.any_horizontal(pl.col(KINDS).is_not_null())), set(item_ids)
    others = [
        frames.fetch(connection, frames.select(items, _NAMING).where(_HAS_MEDIA, items.c[name].in_(chunk)), _NAMING)
        for name in (*KINDS, "title")
        for chunk in frames.chunks(theirs[name].drop_nulls().unique().to_list())
    ]
    staying = frames.concat(others, _NAMING).filter(~pl.col("item_id").is_in(going))
    mine, shared = (set(locations_of(rows).select(*KINDS, "title").unpivot()["value"]) for rows in (theirs, staying))
    upserts.delete(connection, media.c.key, keys(mine - shared - {None}).to_list())
