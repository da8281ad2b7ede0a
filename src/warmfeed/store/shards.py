"""A window that is too long for one process, as Parquet shards. All of a user's events are in one shard."""

from __future__ import annotations

import logging
import re
import secrets
import time
import uuid
import weakref
from contextlib import suppress
from typing import Any, NamedTuple

import polars as pl
import polars_hash as plh

from warmfeed.data.errors import WorkspaceError
from warmfeed.data.places import explained, file_system, listing, make_folder
from warmfeed.store.history import EVENT_COLUMNS, in_time_order

log = logging.getLogger(__name__)

ABANDONED_SECONDS = 2 * 86400  # after which shards are taken to be those of a build that was killed
_FOLDER = re.compile(r"window-(\d+)-[0-9a-f]{32}")
_OUTLINED = 2_000  # events of each lot that is written
_USE = "used for the shards of the window"


def shard_of(shards: int) -> pl.Expr:
    """By other digits of the hash than those that sample impressions."""
    return plh.col("user_id").nchash.xxh3_64() // 1_000 % shards


class Shard(NamedTuple):
    url: str  # of the place
    files: tuple[str, ...]

    def read(self) -> pl.DataFrame:
        """In time order, with hashes for the users' ids, and no queries."""
        with explained(self.url, _USE, WorkspaceError):
            system, root = file_system(self.url)
            rows = pl.concat(pl.read_parquet(system.cat_file(f"{root}/{name}")) for name in self.files)
        return in_time_order(rows).with_columns(query=pl.lit(None, pl.String))


class Spool:
    """Writes all shards but the first, which stays in hand. They are removed when it is no longer held."""

    def __init__(self, url: str, shards: int, at_once: int, without: pl.Expr) -> None:
        """It holds up to `at_once` events, and leaves out those that `without` is true of."""
        self.url, self.shards, self._at_once, self._without = url, shards, at_once, without
        self._folder = f"window-{int(time.time())}-{uuid.uuid4().hex}"
        self._held, self._files = list[pl.DataFrame](), dict[int, list[str]]()
        self.outline = EVENT_COLUMNS.to_frame()  # a few of the events, from which to tell their times and ratings
        self._salt = secrets.randbits(63)  # so that nobody can tell whose they are in files that a killed build left
        self._latest = EVENT_COLUMNS.to_frame().select("seq", "item_id", "timestamp")
        with explained(url, _USE, WorkspaceError):
            self._system, self._root = file_system(url)
            make_folder(self._system, f"{self._root}/{self._folder}")
        weakref.finalize(self, _remove, self._system, f"{self._root}/{self._folder}")

    def split(self, events: pl.DataFrame) -> pl.DataFrame:
        """Takes those of the other shards, and gives the rest back."""
        is_own = shard_of(self.shards) == 0
        self._held.append(events.filter(~is_own & ~self._without).drop_nulls("item_id").drop("query"))
        if sum(map(len, self._held)) >= self._at_once:
            self._write()
        return events.filter(is_own)

    def written(self) -> tuple[list[Shard], pl.DataFrame]:
        """The shards, and each item's last event in them."""
        self._write()
        return [Shard(self.url, tuple(files)) for _, files in sorted(self._files.items())], self._latest

    def _write(self) -> None:
        if not self._held:
            return
        rows, self._held = in_time_order(pl.concat(self._held)), []
        timed = pl.col("timestamp").is_not_null()
        outlined = (pl.int_range(pl.len()) % (rows.height // _OUTLINED + 1) == 0) | timed.is_first_distinct()
        self.outline = pl.concat([self.outline, rows.filter(outlined | timed.is_last_distinct())], how="diagonal")
        latest = in_time_order(pl.concat([self._latest, rows.select(self._latest.columns)]))
        self._latest = latest.unique("item_id", keep="last", maintain_order=True)
        rows = rows.with_columns(
            shard=shard_of(self.shards), user_id=plh.col("user_id").nchash.xxh3_64(seed=self._salt)
        )
        for (shard,), some in rows.partition_by("shard", as_dict=True, include_key=False).items():
            files = self._files.setdefault(shard, [])
            files.append(f"{self._folder}/{shard}-{len(files)}.parquet")
            with (
                explained(self.url, _USE, WorkspaceError),
                self._system.open(f"{self._root}/{files[-1]}", "wb") as file,
            ):
                some.write_parquet(file)


def remove_abandoned(url: str) -> None:
    try:
        with explained(url, _USE, WorkspaceError):
            system, root = file_system(url)
            for folder in {name.partition("/")[0] for name in listing(system, root)}:
                if (made := _FOLDER.fullmatch(folder)) and int(made[1]) < time.time() - ABANDONED_SECONDS:
                    _remove(system, f"{root}/{folder}")
    except WorkspaceError as error:
        log.warning("%s", error)


def _remove(system: Any, folder: str) -> None:
    with suppress(Exception):  # a later build tries again
        system.rm(folder, recursive=True)
