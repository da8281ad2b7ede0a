"""The items that a model knows, numbered, with their content as arrays."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache

import numpy as np
import polars as pl

from warmfeed.data.feedback import seconds
from warmfeed.numerics.rows import Array
from warmfeed.numerics.terms import Terms, placed
from warmfeed.signals.keys import key
from warmfeed.signals.quality.grading import COSTS
from warmfeed.signals.timeliness import SPANS, TEXT

DEFAULT_DOMAIN = "video"
AND = "|"  # between the categories of an item that has several, or of a filter that asks for them all
COLUMNS = pl.Schema(
    {
        "item_id": pl.String(),
        "listed": pl.Boolean(),  # may be served: it is in the items table, and not hidden
        "title": pl.String(),
        "domain": pl.String(),
        "language": pl.String(),
        "author": pl.String(),
        "source": pl.String(),
        "category": pl.String(),
        "tags": pl.List(pl.String),
        "predicted": pl.List(pl.Struct({"tag": pl.String, "chance": pl.Float32, "source": pl.String})),
        "words": pl.List(pl.String),
        "nodes": pl.List(pl.String),  # its neighbours in the imported graph
        "relations": pl.List(pl.String),  # by which it has each of those
        "published_at": pl.Datetime("us", "UTC"),
        "expires_at": pl.Datetime("us", "UTC"),
        "duration": pl.Float64(),
        **dict.fromkeys(("topic", "image_cluster", "story", "lifetime", "lifetime_from"), pl.String()),
        **dict.fromkeys((*COSTS, "comment_sentiment"), pl.Float32()),
        **dict.fromkeys(("comments", "spam_comments"), pl.Int32()),
        "quality": pl.Int8(),
        "blocked": pl.Boolean(),
        "causes": pl.List(pl.String),
        "text_code": pl.UInt64(),
    }
)
# Optional Array columns: the text encoder's output, the user's own, and the image encoder's.
SPACES = ("embedding", "vector", "picture")
SIGNALS = ("language_confidence", "category_confidence", "lemmas", "pos", "entities", "links")  # likewise


def folded(text: pl.Expr) -> pl.Expr:
    """The form in which tags, categories and interests are compared."""
    return text.str.normalize("NFKC").str.to_lowercase().str.strip_chars(" #").str.replace_all(r"\s*/\s*", "/")


def quoted(text: str) -> str:
    return f"“{text if len(text) <= 60 else text[:59] + '…'}”"


@lru_cache(1024)
def _folded_name(name: str) -> str:
    return pl.select(folded(pl.lit(name))).item()


_tag_key = lru_cache(2**17)(key)  # each new catalogue asks for much the same ones


def _labelled(label: str, values: pl.Expr) -> pl.Expr:
    return values.list.eval(label + ": " + pl.element()).fill_null([])


def _chanced(name: pl.Expr, chance: pl.Expr) -> pl.Expr:
    return pl.struct(name.alias("name"), chance.cast(pl.Float32).alias("chance"))


def _one(column: str) -> pl.Expr:
    return pl.concat_list(pl.col(column))


_PATHS = pl.col("category").str.split(AND).list.eval(folded(pl.element())).fill_null([])
_PARENTS = [_PATHS.list.eval(pl.element().str.extract(parent)) for parent in (r"^([^/]+)/", r"^(.+)/")]
_GIVEN = pl.concat_list(
    _labelled("tag", pl.col("tags").list.eval(folded(pl.element()))),
    _labelled("category", pl.concat_list(_PATHS, *_PARENTS)),
)
_PREDICTED = pl.element().struct
TAG = "tag: "
# A term's name is what a reason shows, such as "tag: cooking".
FIELDS = {
    "words": pl.concat_list("words", pl.col("words").list.eval(pl.element() + " " + pl.element().shift(-1))),
    "tags": pl.concat_list(
        _GIVEN.list.eval(_chanced(pl.element(), pl.lit(1))),
        pl.col("predicted").list.eval(_chanced(TAG + folded(_PREDICTED["tag"]), _PREDICTED["chance"])).fill_null([]),
    ),
    "authors": pl.concat_list(_labelled("author", _one("author")), _labelled("source", _one("source"))),
    "graph": pl.col("nodes"),
    "clusters": pl.concat_list("topic", "image_cluster"),
}
OWN_FIELDS = tuple(name for name in FIELDS if name != "clusters")  # which say more than an item's vectors do


class Catalog:
    """Immutable. An item keeps its number through every update, so what was learned about it stays valid."""

    def __init__(self, frame: pl.DataFrame, terms: dict[str, Terms]) -> None:
        self.frame, self.terms = frame, terms
        self.size = frame.height
        self.listed: Array = frame["listed"].to_numpy()
        self.published = seconds(frame["published_at"])
        self.expires = seconds(frame["expires_at"])
        self.duration: Array = frame["duration"].to_numpy()
        self.domains = Labels(frame["domain"])
        self.languages = Labels(frame["language"].replace("und", None))
        sure = frame.get_column("language_confidence", default=pl.Series([1.0]))  # not in an earlier snapshot
        self.language_confidence: Array = np.broadcast_to(sure.fill_null(1).to_numpy(), self.size)
        self.authors = Labels(frame["author"])
        self._names: dict[int, str] = {}

    @classmethod
    def of(cls, items: pl.DataFrame, known: Mapping[str, Terms] | None = None) -> Catalog:
        """From understood items, with any of their terms that are `known`. Columns that they lack are empty."""
        frame, known = _complete(items), known or {}
        return cls(
            frame, {name: known.get(name) or Terms.of(frame.select(FIELDS[name]).to_series()) for name in FIELDS}
        )

    def updated(self, items: pl.DataFrame) -> Catalog:
        """With `items` in place of those of the same id, and the others added."""
        # Vectors of another size do not fit what was learned, and wait for the next build.
        old, new = self.frame.schema, items.schema
        items = items.drop(name for name in SPACES if name in old and name in new and old[name] != new[name])
        items, numbers = _complete(items), self.find(items["item_id"])
        numbers[numbers < 0] = self.size + np.arange(np.count_nonzero(numbers < 0))
        terms = {name: self.terms[name].updated(numbers, items.select(FIELDS[name]).to_series()) for name in FIELDS}
        return Catalog(pl.concat([self.frame, items], how="diagonal")[placed(self.size, numbers)], terms)

    @cached_property
    def ids(self) -> Array:
        return self.frame["item_id"].to_numpy()

    @cached_property
    def numbers(self) -> dict[str, int]:
        return dict(zip(self.ids, range(self.size), strict=True))

    @cached_property
    def stories(self) -> Labels:
        return Labels(self.frame["story"])

    @cached_property
    def spans(self) -> Array:
        """Each item's lifetime in seconds, or NaN."""
        return self.frame["lifetime"].replace_strict(SPANS, default=None, return_dtype=pl.Float64).to_numpy()

    @cached_property
    def guessed(self) -> Array:
        """Whether that was told by what such items are like, and not by its own text."""
        return self.frame["lifetime_from"].ne_missing(TEXT).to_numpy() & ~np.isnan(self.spans)

    def name(self, item: int) -> str:
        """What a reason calls an item: its title on one line, shortened, or else its id.

        An item that was taken down is not named.
        """
        if (name := self._names.get(item)) is None:
            title = self.frame["title"][item]
            if not self.listed[item] or self.frame["blocked"][item]:
                name = "an item that is not listed"
            elif title is None:
                name = f"item {self.ids[item]}"
            else:
                name = quoted(re.sub(r"\s+", " ", title))
            self._names[item] = name
        return name

    def node_name(self, node: str) -> str:
        """A node of the graph that is itself an item is named as one, so not if it was taken down."""
        return self.name(self.numbers[node]) if node in self.numbers else node

    @cached_property
    def main_domain(self) -> str:
        """The domain of a request that names none: videos, unless there are few of them."""
        domains = self.frame.filter("listed")["domain"]
        few = (domains == DEFAULT_DOMAIN).sum() < len(domains) / 5
        return str(domains.mode().sort()[0]) if few else DEFAULT_DOMAIN

    def births(self, debuts: Array, dated_from: float = -np.inf) -> Array:
        """The time of publication, or else of the first event if that is dated, or NaN."""
        return np.where(np.isnan(self.published) & (debuts >= dated_from), debuts, self.published)

    def find(self, ids: pl.Series | Sequence[str]) -> Array:
        """Item numbers, with -1 for an unknown id."""
        if isinstance(ids, pl.Series) and len(ids) > self.size:
            return ids.replace_strict(self.frame["item_id"], np.arange(self.size), default=-1).to_numpy().astype("i4")
        numbers = self.numbers
        return np.array([numbers.get(id_, -1) for id_ in (ids.to_list() if isinstance(ids, pl.Series) else ids)], "i4")

    def having(self, tag: str | None = None, category: str | None = None, author: str | None = None) -> Array:
        """Whether each item has all that is named. A parent category takes in its children."""
        found = np.ones(self.size, bool)
        if author is not None:
            found &= self.frame.select(folded(pl.col("author")).eq_missing(_folded_name(author)))["author"].to_numpy()
        categories = [] if category is None else list(set(category.split(AND)))
        wanted = [] if tag is None else [self.tag_terms(tag)]
        for spellings in (*wanted, *([f"category: {_folded_name(name)}"] for name in categories)):
            if found.any():
                holders = np.zeros(self.size, bool)
                for term in spellings:
                    holders[self.terms["tags"].having(term)] = True
                found &= holders
        return found

    def tag_terms(self, tag: str) -> list[str]:
        """The terms that spell a tag: one at most, unless the snapshot is from before spellings were merged."""
        return self.spellings.get(_tag_key(tag), [])

    @cached_property
    def spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for term in self.terms["tags"].spelled:
            if term.startswith(TAG):
                spellings.setdefault(_tag_key(term.removeprefix(TAG)), []).append(term)
        return spellings

    def space(self, name: str) -> Array | None:
        """The vectors [items, dimensions] of one of `SPACES`, zero for items that have none."""
        if name not in self.frame.columns:
            return None
        column = self.frame[name]
        vectors = column.to_numpy().astype(np.float32, copy=column.has_nulls())
        if column.has_nulls():
            vectors[column.is_null().to_numpy()] = 0
        return vectors


class Labels:
    """A text column as small numbers, with -1 for none."""

    def __init__(self, column: pl.Series) -> None:
        self.names: list[str] = column.drop_nulls().unique().sort().to_list()
        self.numbers = {name: number for number, name in enumerate(self.names)}
        self.codes: Array = (column.rank("dense").cast(pl.Int32).fill_null(0) - 1).to_numpy(writable=True)
        self._matching: dict[int, Array] = {}

    def matching(self, name: str) -> Array:
        """It is shared, and not to be changed."""
        if (found := self._matching.get(code := self.numbers.get(name, -2))) is None:
            found = self._matching[code] = self.codes == code
        return found


def _complete(items: pl.DataFrame) -> pl.DataFrame:
    blank = {name: pl.lit(None, dtype) for name, dtype in COLUMNS.items() if name not in items.columns}
    filled = items.with_columns(**blank).with_columns(
        pl.col("domain").fill_null(DEFAULT_DOMAIN).str.to_lowercase(),
        pl.col("listed").fill_null(True),
        pl.col("blocked").fill_null(False),
        pl.col("words").fill_null([]),  # Polars panics when it pairs up the words of null lists and none has any
    )
    return filled.select(*COLUMNS, *(name for name in (*SPACES, "likeness", *SIGNALS) if name in items.columns))
