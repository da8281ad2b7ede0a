"""Tags for items that are given, with nothing stored."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from warmfeed.data.errors import InputError, WorkspaceError
from warmfeed.data.headers import fold
from warmfeed.data.readers import ReadOptions, Source, read_table
from warmfeed.data.settings import Settings
from warmfeed.data.table import IGNORED
from warmfeed.store.reviews import DECISIONS
from warmfeed.tagging.batch import tag_ids
from warmfeed.tagging.model import TagModel
from warmfeed.tagging.pipeline import Asked, Strategy, Tagging
from warmfeed.tagging.vocabulary import Vocabulary
from warmfeed.workspace import arguments, importing

if TYPE_CHECKING:
    from warmfeed.store.database import Store
    from warmfeed.workspace.verbs import Workspace

MOST_TAGS = 100
COLUMNS = ("item_id", "tag", "score", "source", "accepted", "tag_id")


class Tagger:
    """The tagger of a workspace's served snapshot, or with no workspace an untrained one. Threads may share it.

    Args:
        workspace: A folder or a `Workspace`. One that was never built gives the untrained tagger, with its settings.
        vocabulary: A table of `tag`, `relation` and `target`, in place of the one that the settings name.
        abstract: Tags to find by meaning alone, in place of those in the settings.
        quick: Skip the text encoder and the networks.
    """

    def __init__(
        self,
        workspace: str | os.PathLike[str] | Workspace | None = None,
        *,
        vocabulary: Source | None = None,
        abstract: Iterable[str] | None = None,
        quick: bool = False,
    ) -> None:
        from warmfeed.build.inputs import tagging_of
        from warmfeed.workspace.verbs import Workspace

        opened = workspace if workspace is None or isinstance(workspace, Workspace) else Workspace(workspace)
        if opened and opened is not workspace and not opened.path.is_dir():
            raise WorkspaceError(f"There is no workspace at {opened.path}. Name none for the untrained tagger.")
        if quick and abstract:
            raise InputError("Abstract tags are found by the text encoder, which the quick tagger skips.")
        settings, folder = (opened.settings, opened.path) if opened else (Settings(), Path())
        number = opened.snapshots.current() if opened else None
        model = TagModel(*opened.snapshots.tagger(number)) if opened and number else TagModel()
        names = read_vocabulary(settings, folder, vocabulary, None if abstract is None else arguments.texts(abstract))
        self._tagging = tagging_of(model, names, settings, folder)
        self._store, self._quick = opened.store if opened and opened.exists else None, quick

    def tag(
        self,
        items: Source | None = None,
        *,
        title: str | None = None,
        description: str | None = None,
        n: int | None = None,
        strategy: Strategy = "merged",
        source: str | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> pl.DataFrame:
        """A row for each tag of each of `items`, or of one `title`, the best first.

        Without `n`, an item gets up to ten tags from the settings' `min_score` up. `source` asks one source alone.
        """
        if (items is None) == (title is None and description is None):
            raise InputError("Give either a table of items, or a title.")
        asked = checked(Asked(n, strategy, source, self._quick))
        if items is None:
            rows = read_table("items", named([{"title": title, "description": description}])).rows
            return (
                tag_rows(self._tagging, rows, None, asked).with_columns(item_id=pl.lit(None, pl.String)).select(COLUMNS)
            )
        table = importing.read("items", items, ReadOptions(columns or {}), Settings().events)
        found = tag_rows(self._tagging, table.rows, self._store, asked).select(COLUMNS)
        if found.is_empty() and table.rows.height and not {"title", "description"} & set(table.given):
            raise InputError(f"{table.name} has no title or description column. Name yours with --column THEIRS=title.")
        return found

    def rules(self) -> pl.DataFrame:
        """The associations between tags that were mined, in the columns of a vocabulary, with their `confidence`."""
        return self._tagging.rules()


def checked(asked: Asked) -> Asked:
    arguments.check_choice("strategy", asked.strategy, Strategy)
    return asked if asked.n is None else replace(asked, n=arguments.length(asked.n, MOST_TAGS))


def named(rows: list[Any]) -> list[Any]:
    """With an id that no stored item has on each row that lacks one."""

    def lacks_one(row: Any) -> bool:
        return isinstance(row, dict) and all(value is None or fold(key) != "itemid" for key, value in row.items())

    return [row | {"item_id": uuid.uuid4().hex} if lacks_one(row) else row for row in rows]


def tag_rows(tagging: Tagging, rows: pl.DataFrame, store: Store | None, asked: Asked) -> pl.DataFrame:
    """`COLUMNS`, and the `row`. A row with no text stands for the stored item of its id."""
    decisions = store.reviews.decisions(rows["item_id"].to_list()) if store else DECISIONS.to_frame()
    bare = pl.col("title").is_null() & pl.col("description").is_null()
    if store and (stored := store.items_by_id(rows.filter(bare)["item_id"].to_list())).height:
        rows = rows.with_row_index("at")
        filled = rows.filter(bare).select("at", "item_id").join(stored, on="item_id")
        rows = rows.update(filled, on="at").drop("at")
    found = tagging.tag(rows, decisions, asked)
    ids = tag_ids(found["code"])
    return found.with_columns(item_id=rows["item_id"].gather(found["row"]), tag_id=ids).select("row", *COLUMNS)


def read_vocabulary(
    settings: Settings, folder: Path, table: Source | None = None, abstract: Iterable[str] | None = None
) -> Vocabulary:
    if table is None and settings.tags.vocabulary:
        table = folder / settings.tags.vocabulary
    abstract = list(settings.tags.abstract if abstract is None else abstract)
    if table is None:
        return Vocabulary((), abstract, "The list of abstract tags")
    read = read_table("vocabulary", table)
    if "relation" not in read.given and (
        others := [header for header, ours in read.columns.items() if ours == IGNORED]
    ):
        raise InputError(f"{read.name} has a column {others[0]!r:.60}. Name it `relation`, or remove it if it is none.")
    return Vocabulary(read.rows.rows(), abstract, read.name)
