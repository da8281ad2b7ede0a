"""What categories are learned from: the stored items, and the files that `learn` was given, which are kept."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from warmfeed.data.errors import InputError
from warmfeed.data.schemas import READ_SCHEMAS
from warmfeed.data.table import IGNORED, Table
from warmfeed.numerics.rows import Array
from warmfeed.signals.categories.tree import Tree, paths
from warmfeed.signals.keys import codes
from warmfeed.signals.passages import item_texts
from warmfeed.signals.shelf import Shelf
from warmfeed.store.database import Store

FILE = "categories.parquet"
COLUMNS = ("title", "description", "language", "category", "author", "source")
MOST_LABELS, MOST_UNLABELLED, MOST_PARALLEL, MOST_CELLS = 100_000, 20_000, 50_000, 15_000_000  # the last is x leaves
_HAS_TEXT = pl.col("title").is_not_null() | pl.col("description").is_not_null()
KIND = (
    pl.when(~_HAS_TEXT)
    .then(pl.lit("seeds"))
    .when(pl.col("category").is_not_null())
    .then(pl.lit("labels"))
    .when(pl.col("parallel_id").is_not_null())
    .then(pl.lit("parallel"))
    .otherwise(pl.lit("unlabelled"))
)


def visible(store: Store | None) -> pl.DataFrame:
    """The stored items that may be learned from."""
    if store is None:
        return READ_SCHEMAS["examples"].to_frame()
    return store.items(columns=(*COLUMNS, "hidden")).filter(~pl.col("hidden"))


def kept(shelf: Shelf) -> pl.DataFrame:
    return shelf.table(FILE, READ_SCHEMAS["examples"].to_frame())


def replaced(before: pl.DataFrame, tables: Sequence[Table]) -> pl.DataFrame:
    """Each takes the place of the earlier rows of its commonest kind. A row with a blank cell must not do that."""
    for table in tables:
        others = [header for header, ours in table.columns.items() if ours == IGNORED]
        if others and not {*table.given} - {"category", "language"}:
            raise InputError(
                f"{table.name} has a column {others[0]!r:.60}, and none called title, words, author or source. "
                "Name yours as in --column THEIRS=title."
            )
        if table.rows.is_empty():
            raise InputError(f"{table.name} has no rows to learn categories from.")
    kinds = [table.rows.select(KIND.mode().sort().first()).item() for table in tables]
    rows = pl.concat([before.filter(~KIND.is_in(kinds)), *(table.rows for table in tables)])
    return rows.unique(keep="last", maintain_order=True)


@dataclass(frozen=True)
class Material:
    given: pl.DataFrame  # as "examples" are read
    items: pl.DataFrame  # with `COLUMNS`, the newest last

    @cached_property
    def _rows(self) -> pl.DataFrame:
        items = self.items.select(COLUMNS).filter(_HAS_TEXT)
        rows = pl.concat([items, self.given], how="diagonal").with_columns(kind=KIND)
        return rows.with_columns(text=item_texts(rows))

    def _of(self, kind: str) -> pl.DataFrame:
        return self._rows.filter(kind=kind)

    @cached_property
    def tree(self) -> Tree:
        return Tree.of(self._of("labels")["category"], self._of("seeds")["category"])

    @cached_property
    def labels(self) -> pl.DataFrame:
        rows = self._of("labels").unique(["text", "category"], keep="last", maintain_order=True)
        return rows.tail(min(MOST_LABELS, MOST_CELLS // max(len(self.tree.leaves), 1)))

    @cached_property
    def unlabelled(self) -> pl.DataFrame:
        rows = self._of("unlabelled").join(self.labels, on="text", how="anti", maintain_order="left")
        return rows.unique("text", keep="last", maintain_order=True).tail(MOST_UNLABELLED)

    @cached_property
    def parallel(self) -> pl.DataFrame:
        return self._rows.filter(pl.col("parallel_id").is_not_null(), _HAS_TEXT).head(MOST_PARALLEL)

    @cached_property
    def seeds(self) -> dict[str, list[str]]:
        seeds: dict[str, list[str]] = defaultdict(list)
        for cell, words in self._of("seeds")["category", "words"].rows():
            for path in paths(cell) if words else ():
                seeds[path] += words
        return dict(seeds)

    @cached_property
    def bindings(self) -> pl.DataFrame:
        return self._of("seeds").filter(pl.col("author").is_not_null() | pl.col("source").is_not_null())

    @property
    def texts(self) -> pl.Series:
        return self._rows["text"]

    @property
    def label_codes(self) -> Array:
        """A text with another category has another code."""
        return codes(self.labels.select(pl.concat_str("category", "text")).to_series().to_list())

    @property
    def fingerprint(self) -> str:
        """Of all that should bring a new classifier at once."""
        return hashlib.sha256((self.given.write_ndjson() + "\n".join(self.tree.leaves)).encode()).hexdigest()
