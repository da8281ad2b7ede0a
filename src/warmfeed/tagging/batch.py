"""Items as the tagger reads them, and tagged items as it learns from them. A tag is its code from `signals.keys`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from warmfeed.numerics.rows import Array, Rows, positions
from warmfeed.signals.identification import item_languages
from warmfeed.signals.keys import codes, identifier
from warmfeed.signals.sight import PICTURED, has_picture, picture_of
from warmfeed.signals.units import JOINED, SPACE, Spans, Texts, pairs

TITLE_CHARACTERS, DESCRIPTION_CHARACTERS = 500, 2_000
READABLE = r"[\p{L}\p{N}]"  # what a text must hold to be tagged
Encode = Callable[[Sequence[str]], Array]
AUTHOR_DAMPING = 0.4
_STEM_SALT = np.uint64(0x2545F4914F6CDD1D)


def tagged_text() -> pl.Expr:
    """What is read of an item: a line for its title, and then the start of its description."""
    title = pl.col("title").str.head(TITLE_CHARACTERS).str.replace_all(r"[\r\n]", " ").fill_null("")
    description = pl.col("description").str.head(DESCRIPTION_CHARACTERS)
    text = pl.concat_str(
        title, pl.when(description.ne_missing(title)).then(description), separator="\n", ignore_nulls=True
    )
    return text.str.replace_all(r"(?:https?://|(?-u:\b)www\.)[!-~]+", "|").alias("text")


def taggable(items: pl.DataFrame) -> pl.DataFrame:
    """Those that have a text or a picture."""
    return items.filter(tagged_text().str.contains(READABLE) | pl.Series(has_picture(items)))


def column_codes(column: pl.Series) -> Array:
    """The code of each name, or 0 for none."""
    distinct = column.drop_nulls().unique()
    return column.replace_strict(distinct, codes(distinct.to_list()), default=0, return_dtype=pl.UInt64).to_numpy()


def tag_ids(tags: pl.Series) -> pl.Series:
    """The id of each code."""
    return pl.Series(map(identifier, tags), dtype=pl.String)


@dataclass(frozen=True)
class Batch:
    texts: Texts
    authors: Array  # uint64 [items], 0 for none
    categories: Array  # likewise
    vectors: Array | None  # float32 [items, dimensions] from the text encoder
    pictures: Array | None = None  # as `Sight.of` gives them
    captions: Array | None = None
    nodes: Array | None = None  # [items], each the codes of its entities and of what those lead to
    shared: dict[str, Any] = field(default_factory=dict, init=False)  # work that is needed twice
    found: dict[str, Any] = field(default_factory=dict, init=False)  # by the sources that have been asked

    @classmethod
    def of(cls, items: pl.DataFrame) -> Batch:
        """From rows of the items table, with their `embedding`, `pictures` and `captions` if they have them."""
        texts = Texts.of(items.select(tagged_text())["text"].to_list(), item_languages(items).to_list())
        arrays = (items[name].to_numpy() if name in items.columns else None for name in ("embedding", *PICTURED))
        batch = cls(texts, column_codes(items["author"]), column_codes(items["category"]), *arrays)
        if "links" not in items.columns:
            return batch
        nodes = (codes([link["node"] for link in links or ()]) for links in items["links"].to_list())
        return replace(batch, nodes=np.fromiter(nodes, object, items.height))

    @property
    def size(self) -> int:
        return self.texts.size

    def take(self, rows: Array) -> Batch:
        arrays = (
            None if array is None else array[rows] for array in (self.vectors, self.pictures, self.captions, self.nodes)
        )
        return Batch(self.texts.take(rows), self.authors[rows], self.categories[rows], *arrays)

    def without_pictures(self, dimensions: int) -> Batch:
        captions = np.zeros((self.size, dimensions), np.float16)
        return replace(self, pictures=captions[:, None], captions=captions)

    def without_text(self) -> Batch:
        vectors, captions = (None if array is None else 0 * array for array in (self.vectors, self.captions))
        return replace(
            self, texts=Texts.of([""] * self.size, [""] * self.size), vectors=vectors, captions=captions, nodes=None
        )

    @cached_property
    def seen(self) -> Array:
        """Whether each item has a picture."""
        return np.zeros(self.size, bool) if self.pictures is None else np.asarray(self.pictures[:, 0].any(axis=1))

    @cached_property
    def views(self) -> tuple[Array, Array]:
        """Float32 [items, dimensions]: all of an item's pictures in one, and its caption."""
        assert self.pictures is not None and self.captions is not None  # noqa: PT018
        return picture_of(self.pictures), self.captions.astype(np.float32)

    @cached_property
    def terms(self) -> tuple[Array, Array]:
        """Each item's distinct units, words, stems, pairs and entities: the items in ascending order, and the codes."""
        units, owners = self.texts.units, self.texts.owners
        joined = np.flatnonzero(np.isin(units["after"][:-1], (JOINED, SPACE, ord("-"))))
        stemmed, opens = units["opens"] & (units["stem"] != units["word"]), units["opens"] & ~units["closes"]
        two = self.texts.codes(Spans(owners[joined], joined, np.full(len(joined), 2)))
        items = np.concatenate([owners, owners[opens], owners[stemmed], owners[joined]])
        terms = np.concatenate([units["code"], units["word"][opens], units["stem"][stemmed] ^ _STEM_SALT, two])
        if self.nodes is not None:
            items = np.append(items, np.arange(self.size).repeat([len(nodes) for nodes in self.nodes]))
            terms = np.concatenate([terms, *self.nodes])
        kept = distinct(items, terms)
        return items[kept], terms[kept]

    def held(self, table: Array) -> Rows:
        """Items x the terms of a sorted table."""
        items, terms = self.terms
        at = positions(table, terms)
        return Rows.grouped(items[at >= 0], at[at >= 0], self.size)


def by_rarity(held: Rows, rarity: Array) -> Rows:
    """TF-IDF at unit length."""
    weights = rarity[held.columns]
    return held.weighted(weights / np.sqrt(held.sums(weights**2) + 1e-9)[held.owners])


def distinct(items: Array, values: Array) -> Array:
    """The first entry of each pair of an item and a code, in ascending order of item."""
    first = np.sort(np.unique(pairs(items, values), return_index=True)[1])
    return first[items[first].argsort(kind="stable")]


@dataclass(frozen=True)
class Examples:
    batch: Batch
    labels: Rows  # items x tags
    tags: Array  # uint64, sorted; each is on some item
    names: Array  # of text, [tags]

    @classmethod
    def of(cls, items: pl.DataFrame) -> Examples:
        """A tag's name is the spelling that most authors give it."""
        given = items.select("author", name="tags").with_row_index("item").explode("name", empty_as_null=False)
        given = given.with_columns(pl.col("name").str.strip_chars().str.replace(r"^#+([^#])", "${1}"))
        given = given.with_columns(tag=column_codes(given["name"])).filter(pl.col("tag") != 0)
        names = (
            given.group_by("tag", "name")
            .agg(authors=pl.col("author").n_unique(), items=pl.len())
            .sort("tag", "authors", "items", "name", descending=[False, True, True, False])
            .unique("tag", keep="first", maintain_order=True)
        )
        given, tags = given.unique(["item", "tag"], maintain_order=True), names["tag"].to_numpy()
        labels = Rows.grouped(given["item"].to_numpy(), tags.searchsorted(given["tag"].to_numpy()), items.height)
        return cls(Batch.of(items), labels, tags, names["name"].to_numpy())

    @property
    def size(self) -> int:
        return self.batch.size

    def take(self, rows: Array) -> Examples:
        labels = self.labels.take(rows)
        used, columns = np.unique(labels.columns, return_inverse=True)
        labels = labels._replace(columns=columns.astype(np.int32))
        return Examples(self.batch.take(rows), labels, self.tags[used], self.names[used])

    def without_categories(self, hidden: Array) -> Examples:
        return replace(self, batch=replace(self.batch, categories=self.batch.categories * ~hidden))

    @cached_property
    def groups(self) -> Array:
        """A number for each item's author. An item with none is a group by itself."""
        authors = self.batch.authors
        return np.unique(np.where(authors > 0, authors, np.arange(self.size, dtype=np.uint64)), return_inverse=True)[1]

    @cached_property
    def categories(self) -> Array:
        return np.setdiff1d(self.batch.categories, np.zeros(1, np.uint64))

    @cached_property
    def weights(self) -> Array:
        """One author's items repeat their tags, so each counts for less."""
        return (np.bincount(self.groups)[self.groups] ** -AUTHOR_DAMPING).astype(np.float32)

    @cached_property
    def weighted(self) -> Rows:
        return self.labels.weighted(self.weights[self.labels.owners])

    @cached_property
    def counts(self) -> Array:
        """The weight of the items that have each tag."""
        return np.bincount(self.labels.columns, self.weighted.values, len(self.tags))

    @cached_property
    def truth(self) -> Array:
        """The sorted `pairs` of items and their tags."""
        return np.sort(pairs(self.labels.owners, self.tags[self.labels.columns]))

    def has(self, items: Array, tags: Array) -> Array:
        return positions(self.truth, pairs(items, tags)) >= 0

    @cached_property
    def aligned(self) -> Spans:
        """Where items' own tags stand in their texts."""
        return self.batch.texts.matches(self.truth, own=True)[0]

    @cached_property
    def abstract(self) -> Array:
        """Whether each of `labels` is absent from its item's text."""
        written = np.unique(pairs(self.aligned.texts, self.batch.texts.codes(self.aligned)))
        return positions(written, pairs(self.labels.owners, self.tags[self.labels.columns])) < 0

    def commonest(self, limit: int, least: float) -> Array:
        """The numbers, in ascending order, of the tags that weigh most."""
        best = np.argsort(-self.counts, kind="stable")[:limit]
        return np.sort(best[self.counts[best] >= least])

    def rarity(self, held: Rows, width: int) -> Array:
        return np.log((self.size + 1) / (np.bincount(held.columns, minlength=width) + 0.5)).astype(np.float32)

    def common_terms(self, least: int, limit: int | None = None) -> Array:
        """The sorted codes of terms that at least so many items have."""
        terms, counts = np.unique(self.batch.terms[1], return_counts=True)
        best = np.argsort(-counts, kind="stable")[:limit]
        return terms[np.sort(best[counts[best] >= least])]
