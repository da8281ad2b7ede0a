"""Tags for items that are given, with nothing stored."""

from __future__ import annotations

import logging
import os
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import polars as pl

from warmfeed.data.choices import Strategy
from warmfeed.data.errors import InputError, WorkspaceError
from warmfeed.data.headers import fold
from warmfeed.data.readers import ReadOptions, Source, read_table
from warmfeed.data.settings import Settings
from warmfeed.data.table import IGNORED
from warmfeed.signals.shelf import Shelf
from warmfeed.signals.sight import names_media
from warmfeed.signals.understand import Signals
from warmfeed.store.reviews import DECISIONS
from warmfeed.tagging.batch import tag_ids, taggable
from warmfeed.tagging.model import TagModel
from warmfeed.tagging.pipeline import Asked, Tagging
from warmfeed.tagging.vocabulary import Vocabulary
from warmfeed.workspace import analysis, arguments, importing

if TYPE_CHECKING:
    from warmfeed.store.database import Store
    from warmfeed.workspace.verbs import Workspace

log = logging.getLogger(__name__)

MOST_TAGS = 100
BLOCK = 16_384  # items in hand at a time
CONTENT = ("title", "description", "cover", "video")
_EVENTS = Settings().events
COLUMNS = ("item_id", "tag", "score", "source", "accepted", "tag_id")


class Item(TypedDict, total=False):
    """One item, in place of a table. Its media are paths or URLs."""

    title: str | None
    description: str | None
    cover: str | Path | None
    video: str | Path | None


class Tagger:
    """The tagger of a workspace's served snapshot, or with no workspace an untrained one. Threads may share it.

    Args:
        workspace: A folder or a `Workspace`. One that was never built gives the untrained tagger, with its settings.
        vocabulary: A table of `tag`, `relation` and `target`, in place of the one that the settings name.
        abstract: Tags to find by meaning alone, in place of those in the settings.
        quick: Skip the encoders, the media and the networks.
    """

    def __init__(
        self,
        workspace: str | os.PathLike[str] | Workspace | None = None,
        *,
        vocabulary: Source | None = None,
        abstract: Iterable[str] | None = None,
        quick: bool = False,
    ) -> None:
        from warmfeed.build.inputs import sight_of, tagging_of, with_second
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
        self._store, self._quick = opened.store if opened and opened.exists else None, quick
        sight = None if quick else sight_of(model.image_encoder, settings, folder, self._store)
        spaces = frozenset(pinned[1].partition("+")[0] for pinned in (model.encoder, model.image_encoder) if pinned)
        shelf = Shelf(folder if opened else None, settings, spaces if model.encoder else frozenset())
        self._tagging = tagging_of(model, names, settings, folder, sight, Signals(shelf))
        self._reader = None if quick else with_second(self._tagging.encoder, settings, folder)

    def tag(
        self,
        items: Source | None = None,
        *,
        n: int | None = None,
        strategy: Strategy = "merged",
        source: str | None = None,
        columns: Mapping[str, str] | None = None,
        **item: Unpack[Item],
    ) -> pl.DataFrame:
        """A row for each tag of each of `items`, or of one `title`, `description`, `cover` and `video`, the best first.

        Without `n`, an item gets up to ten tags from the settings' `min_score` up. `source` asks one source alone.
        """
        asked = checked(Asked(n, strategy, source, self._quick))
        return self._answer(
            lambda rows: tag_rows(self._tagging, rows, self._store, asked), items, item, columns, COLUMNS
        )

    def analyze(
        self,
        items: Source | None = None,
        *,
        categories: Iterable[str] = (),
        conllu: bool = False,
        columns: Mapping[str, str] | None = None,
        **item: Unpack[Item],
    ) -> pl.DataFrame:
        """A row for each item, with every signal and what was read from its media, and if asked a column of CoNLL-U.

        One with no category gets one of `categories`, or else of the trained ones, the stored items' or ours.
        """
        work = analysis.Analysis(self._tagging, self._reader, self._store, arguments.texts(categories), conllu)
        return self._answer(work.of, items, item, columns, work.columns)

    def rules(self) -> pl.DataFrame:
        """The associations between tags that were mined, in the columns of a vocabulary, with their `confidence`."""
        return self._tagging.rules()

    def _answer(
        self,
        work: Callable[[pl.DataFrame], pl.DataFrame],
        items: Source | None,
        item: Item,
        columns: Mapping[str, str] | None,
        kept: Sequence[str],
    ) -> pl.DataFrame:
        if unknown := item.keys() - CONTENT:
            raise TypeError(f"There is no argument {unknown.pop()!r}.")
        given = {name: os.fspath(value) if isinstance(value, Path) else value for name, value in item.items()}
        if (items is None) == all(value is None for value in given.values()):
            raise InputError("Give either a table of items, or a title, a cover or a video.")
        table = importing.read("items", named([given]) if items is None else items, ReadOptions(columns or {}), _EVENTS)
        if items is None and not self._tagging.sight and taggable(table.rows).is_empty() and names_media(table.rows):
            raise InputError('There is no text, and media is not read by the quick tagger, nor with image_model = "".')
        answers, has_content = [], bool(set(CONTENT) & set(table.given))
        for block in table.rows.iter_slices(BLOCK) if table.rows.height else [table.rows]:
            rows = completed(self._tagging, block, self._store)
            for item_id, fault in faults(rows).items():
                if items is None and taggable(rows).is_empty():
                    raise InputError(f"There is no text, and the media was not read ({fault}).")
                log.warning("The media%s was not read (%s).", "" if items is None else f" of {item_id!r:.100}", fault)
            has_content |= any(rows[name].count() for name in CONTENT)
            answers.append(work(rows).select(kept))
        found = pl.concat(answers)
        if table.rows.height and not has_content and (found.is_empty() or "tag" not in kept):
            raise InputError(f"{table.name} has no title or description column. Name yours with --column THEIRS=title.")
        return found.with_columns(item_id=pl.lit(None, pl.String)) if items is None else found


def checked(asked: Asked) -> Asked:
    arguments.check_choice("strategy", asked.strategy, Strategy)
    return asked if asked.n is None else replace(asked, n=arguments.length(asked.n, MOST_TAGS))


def named(rows: list[Any]) -> list[Any]:
    """With an id that no stored item has on each row that lacks one."""

    def lacks_one(row: Any) -> bool:
        return isinstance(row, dict) and all(value is None or fold(key) != "itemid" for key, value in row.items())

    return [row | {"item_id": analysis.UNNAMED + uuid.uuid4().hex} if lacks_one(row) else row for row in rows]


def completed(tagging: Tagging, rows: pl.DataFrame, store: Store | None, quick: bool = False) -> pl.DataFrame:
    """With their media read. A row with no content stands for the stored item of its id."""
    bare = pl.all_horizontal(pl.col(CONTENT).is_null())
    if store and (stored := store.items_by_id(rows.filter(bare)["item_id"].to_list())).height:
        rows = rows.with_row_index("at")
        filled = rows.filter(bare).select("at", "item_id").join(stored, on="item_id")
        rows = rows.update(filled, on="at").drop("at")
    if quick or not tagging.sight:
        return rows
    return tagging.sight.of(rows, read=True, captions=tagging.model.manifest.get("captions", False))


def faults(rows: pl.DataFrame) -> dict[str, str]:
    """Why the media of `completed` items was not read, by id."""
    return dict(rows["item_id", "media_fault"].drop_nulls().iter_rows()) if "media_fault" in rows.columns else {}


def tag_rows(tagging: Tagging, rows: pl.DataFrame, store: Store | None, asked: Asked) -> pl.DataFrame:
    """`COLUMNS` and the `row`, for `completed` items."""
    decisions = store.reviews.decisions(rows["item_id"].to_list()) if store else DECISIONS.to_frame()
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
