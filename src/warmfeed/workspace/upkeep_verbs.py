"""The verbs that keep a workspace running for years."""

from __future__ import annotations

import os
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from warmfeed.data.errors import InputError, NotFoundError
from warmfeed.data.readers import Source
from warmfeed.data.schemas import TIME
from warmfeed.workspace import arguments
from warmfeed.workspace.arguments import Id
from warmfeed.workspace.folder import LOCAL, Folder


class UpkeepVerbs(Folder):
    def refresh(self) -> dict[str, Any]:
        """Publish the newest model with fresh counts, links between items and new items. Nothing is trained."""
        from warmfeed.build.run import run_refresh

        return run_refresh(self.builder())

    def prune(self) -> dict[str, int]:
        """Drop old served lists, and what the retention no longer covers. Builds and the server do so too."""
        from warmfeed.workspace import erasing

        return erasing.prune(self)

    def forget(
        self,
        user_id: Id | None = None,
        *,
        users: Source | None = None,
        columns: Mapping[str, str] | None = None,
        by: str = LOCAL,
    ) -> dict[str, Any]:
        """Erase one user, or each `user_id` of a table, for good. Says which snapshots were trained on them."""
        from warmfeed.workspace import erasing

        if (user_id is None) == (users is None):
            raise InputError("Give either a user, or a table of users.")
        if users is not None:
            return erasing.forget(self, self._read("requests", users, columns).rows["user_id"].unique().to_list(), by)
        if not self.store.known_users([user := arguments.one_id(user_id, "user")]):
            raise NotFoundError(
                f"The user {user_id!r:.200} was not found. An id in a table of users need not be known."
            )
        return erasing.forget(self, [user], by)

    def imports(self) -> pl.DataFrame:
        """The imports that brought new events, the newest first."""
        return self.store.origins.imports()

    def exclude(
        self,
        import_number: int | None = None,
        *,
        start: datetime | str | None = None,
        end: datetime | str | None = None,
        undo: int | None = None,
        by: str = LOCAL,
    ) -> pl.DataFrame:
        """Leave an import's events out of training, or those from `start` up to `end`; or `undo` such an exclusion.

        Gives all exclusions.
        """
        origins, times = self.store.origins, [time for time in (start, end) if time is not None]
        if len(times) == 1 or sum((import_number is not None, bool(times), undo is not None)) > 1:
            raise InputError("Give either an import, or both a start and an end, or an exclusion to undo.")
        if import_number is not None:
            origins.exclude_import(arguments.number(import_number), by)
        elif undo is not None:
            origins.include(arguments.number(undo), by)
        elif times:
            origins.exclude_times(*arguments.span(*times), by)
        rows = origins.ranges().unique("number", keep="first", maintain_order=True)
        first, last = (pl.when(pl.col("of_import").is_null()).then(pl.col(name).cast(TIME)) for name in ("low", "high"))
        return rows.select(
            pl.col("number").alias("exclusion"), pl.col("of_import").alias("import"), start=first, end=last
        )

    def backup(self, folder: str | os.PathLike[str]) -> dict[str, Any]:
        """Copy the store, the served snapshot and all else that cannot be rebuilt to a new folder. Serving goes on."""
        from warmfeed.workspace import backing_up

        return backing_up.backup(self, Path(folder))

    def restore(self, folder: str | os.PathLike[str], *, replace: bool = False) -> dict[str, Any]:
        """Fill this workspace from a backup. With `replace`, what it holds now is backed up and then replaced."""
        from warmfeed.workspace import backing_up

        return backing_up.restore(self, Path(folder), replace)

    def move(self, database_url: str) -> dict[str, Any]:
        """Copy the store from SQLite to an empty PostgreSQL database, and use that from now on."""
        from warmfeed.workspace import backing_up

        return backing_up.move(self, database_url)
