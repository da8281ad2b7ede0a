"""The one path by which an item's cover and video become signals, whether it is stored or only asked about."""

from __future__ import annotations

import hashlib
import logging
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

from warmfeed.data.errors import ModelError
from warmfeed.data.progress import Progress
from warmfeed.media.reader import MediaReader, Seen, is_url, remembering, stamp_of
from warmfeed.numerics.rows import Array
from warmfeed.numerics.spaces import unit
from warmfeed.store.media import KINDS, SEEN, Media, keys, locations_of

log = logging.getLogger(__name__)

PICTURED = ("pictures", "captions")
_OWN_CHARACTERS = 1_000  # of a description, before text from the media


def names_media(items: pl.DataFrame) -> bool:
    return any(items[kind].count() for kind in KINDS if kind in items.columns)


@dataclass(frozen=True)
class Sight:
    reader: MediaReader
    stored: Media | None

    def of(self, items: pl.DataFrame, read: bool = False, captions: bool = True) -> pl.DataFrame:
        """`items` with what is known of their media. With `read`, files that are not in the store are read now.

        That is `screen_text` and `speech`, which also join the `description`; any `media_fault`; and the `prints` of
        the video, or else of the cover. If any item has a picture, there are two float16 columns with zeros for what
        is missing: `pictures` [items, 1 + frames, dimensions], the cover first, and `captions` [items, dimensions],
        the titles as the image model reads them.
        """
        if not names_media(items):
            return items
        named = locations_of(items).select(*KINDS, pl.when(captions).then("title"))
        locations = named.unpivot()["value"].drop_nulls().unique(maintain_order=True).to_list()
        by_key = dict(zip(keys(locations), locations, strict=True))
        rows = self.stored.seen(list(by_key)) if self.stored else SEEN.to_frame()
        seen: dict[str, Seen] = {}
        try:
            seen = {by_key[row["key"]]: row for row in rows.iter_rows(named=True) if row["model"] == self.reader.model}
            unread = [at for at in locations if read and (at not in seen or self._is_outdated(at, seen[at]))]
            progress = Progress("Reading media")
            for done, row in enumerate(self.reader.read(unread, any(map(is_url, unread))) if unread else ()):
                seen[by_key[row["key"]]] = remembering(row, seen.get(by_key[row["key"]]))
                progress(done, len(unread))
        except ModelError as error:
            log.warning("Items are understood without their media. %s", error)
            seen = {at: {"fault": "the model that would read it cannot be used"} for at in locations} | seen
        return _joined(items, *([seen.get(at, {}) for at in column] for column in named)) if seen else items

    def _is_outdated(self, location: str, row: Seen) -> bool:
        return (
            row["recipe"] != self.reader.recipe or bool(row["fault"]) or stamp_of(location) not in (None, row["stamp"])
        )


def has_picture(items: pl.DataFrame) -> Array:
    if "pictures" not in items.columns:
        return np.zeros(items.height, bool)
    return np.asarray(items["pictures"].to_numpy()[:, 0].any(axis=1))


def picture_of(pictures: Array) -> Array:
    """One unit vector for all of each item's `pictures`, or zeros."""
    return unit(pictures.sum(axis=1, dtype=np.float32))


def summarised(items: pl.DataFrame) -> pl.DataFrame:
    """What a catalogue keeps in place of the `pictures`: one `picture`, and the `likeness` that tells copies."""
    if "pictures" not in items.columns:
        return items
    pictures = items["pictures"].to_numpy()
    frames = pictures[:, 1:].any(axis=2).sum(axis=1)
    # A re-upload may have another cover.
    content = np.where(frames[:, None] > 0, pictures[:, 1:].sum(axis=1, dtype=np.float32), pictures[:, 0])
    sketch = np.packbits(content @ _planes(content.shape[1]) > 0, axis=1).view(np.uint64)
    likeness = pl.struct(pl.Series("sketch", sketch), "prints", pl.Series("still", frames <= 1))
    picture = pl.Series("picture", picture_of(pictures).astype(np.float16))
    return items.with_columns(picture, likeness=likeness).drop(PICTURED)


@cache
def _planes(dimensions: int) -> Array:
    """Random, and the same in every release. Vectors fall on one side of more of them the closer they are."""
    bits = np.unpackbits(np.frombuffer(hashlib.shake_128(b"sketch").digest(32 * dimensions), np.uint8))
    return bits.reshape(dimensions, 256).astype(np.float32) - 0.5


def _joined(items: pl.DataFrame, covers: list[Seen], videos: list[Seen], titles: list[Seen]) -> pl.DataFrame:
    both = list(zip(covers, videos, strict=True))

    def text(name: str) -> pl.Series:
        lines = (dict.fromkeys(line for row in pair for line in (row.get(name) or "").splitlines()) for pair in both)
        return pl.Series(name, ["\n".join(some) or None for some in lines], pl.String)

    def prints(row: Seen) -> list[int]:
        return np.frombuffer(row.get("prints") or b"", "<u8").tolist()

    faults = (
        "; ".join(f"{kind}: {row['fault']}" for kind, row in zip(KINDS, pair, strict=True) if row.get("fault"))
        for pair in both
    )
    items = items.with_columns(
        text("screen_text"),
        text("speech"),
        pl.Series("media_fault", [fault or None for fault in faults], pl.String),
        pl.Series(
            "prints", [prints(video if video.get("pictures") else cover) for cover, video in both], pl.List(pl.UInt64)
        ),
    )
    found = pl.col("screen_text", "speech")
    longer = pl.concat_str(pl.col("description").str.head(_OWN_CHARACTERS), found, separator="\n", ignore_nulls=True)
    items = items.with_columns(
        description=pl.when(pl.any_horizontal(found.is_not_null())).then(longer).otherwise("description")
    )
    shown = {at: pictures for at, pair in enumerate(both) if len(pictures := _pictures(*pair))}
    if not shown:
        return items
    pictures = np.zeros((items.height, *max(one.shape for one in shown.values())), np.float16)
    captions = np.zeros_like(pictures[:, 0])
    for at, one in shown.items():
        pictures[at, : len(one)], captions[at] = one, _vectors(titles[at]) if titles[at].get("pictures") else 0
    return items.with_columns(pl.Series("pictures", pictures), pl.Series("captions", captions))


def _vectors(row: Seen) -> Array:
    return np.frombuffer(row["vectors"], "<f2").reshape(row["pictures"], -1) if row.get("pictures") else np.empty(0)


def _pictures(cover: Seen, video: Seen) -> Array:
    """A video without a cover has its best frame for one, and an animated cover without a video gives the frames."""
    still, moving = _vectors(cover), _vectors(video)
    if len(still) and len(moving):
        return np.vstack([still[:1], moving])
    only = moving if len(moving) else still
    return np.vstack([only[:1], only]) if len(only) > 1 or len(moving) else only
