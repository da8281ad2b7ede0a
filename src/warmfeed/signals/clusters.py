"""Clusters of texts and of pictures. A centroid never moves, so a cluster keeps its id, its name and its items."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from warmfeed.numerics.clustering import k_means, nearest
from warmfeed.numerics.rows import Array
from warmfeed.numerics.spaces import centre_of, centred, unit
from warmfeed.signals.keys import key
from warmfeed.signals.roles import MODIFIER, role
from warmfeed.signals.shelf import Saved, Shelf

LEAST_ITEMS, LEAST_MEMBERS, MOST, SAMPLE = 100, 5, 512, 30_000
NEAR = 0.25  # the cosine under which an item is in no cluster
NAMING = 3  # words in a name, and items that must have each
LEAST_LABELLED, LABELLED_SHARE, PURE = 10, 0.3, 0.9  # of a cluster that stands for a category


class Kind(NamedTuple):
    name: str  # of its file
    column: str
    vectors: str
    label: str


TOPICS, IMAGES = Kind("topics", "topic", "embedding", "topic"), Kind("images", "image_cluster", "picture", "pictures")


@dataclass(frozen=True)
class Clusters:
    kind: Kind
    space: str
    saved: Saved | None

    @classmethod
    def of(cls, kind: Kind, shelf: Shelf, space: str) -> Clusters:
        """Those of another encoder's vectors are as good as none."""
        saved = shelf.model(kind.name)
        return cls(kind, space, saved if saved and saved.manifest["space"] == space else None)

    @property
    def names(self) -> list[str]:
        return self.saved.manifest["names"] if self.saved else []

    def members(self, vectors: Array) -> Array:
        """Each one's place in `names`, or -1."""
        if not (self.saved and self.names):
            return np.full(len(vectors), -1)
        centres, found = self.saved.arrays["centres"], []
        for block in np.array_split(vectors, len(vectors) // SAMPLE + 1):
            closest = nearest(block := centred(block, self.saved.arrays["centre"]), centres)
            found.append(np.where((block * unit(centres)[closest]).sum(axis=1) >= NEAR, closest, -1))
        return np.concatenate(found)

    def placed(self, items: pl.DataFrame) -> pl.Series:
        """Each one's cluster, by a name that ends in its id."""
        names = pl.Series(self.kind.column, [*self.names, None], pl.String)
        return names.gather(self.members(self._vectors(items)))

    def grown(self, items: pl.DataFrame) -> Clusters:
        """With further clusters for what these fit worst, once the items are twice as many as when they were made."""
        has = self._vectors(items).any(axis=1) & items["listed"].to_numpy()
        count = int(has.sum())
        wanted = min(round((count / 2) ** 0.5), MOST) - len(self.names)
        if wanted < 1 or count < (2 * self.saved.manifest["items"] if self.saved else LEAST_ITEMS):
            return self
        rng = np.random.default_rng(0)
        vectors = self._vectors(sample := items[rng.permutation(np.flatnonzero(has))[:SAMPLE]])
        centre = self.saved.arrays["centre"] if self.saved else centre_of(vectors)
        vectors, old = centred(vectors, centre), self.saved.arrays["centres"] if self.saved else vectors[:0]
        centres = k_means(vectors, np.vstack([old, _starts(vectors, old, wanted, rng)]), 12, len(old))
        sizes = np.bincount(nearest(vectors, centres), minlength=len(centres))
        centres = centres[(sizes >= LEAST_MEMBERS) | (np.arange(len(centres)) < len(old))]
        words = _telling(sample.with_columns(cluster=nearest(vectors, centres)))
        new = [f"{self.kind.label}: {words.get(at, 'unnamed')} ({at + 1})" for at in range(len(old), len(centres))]
        manifest = {"space": self.space, "items": count, "names": [*self.names, *new]}
        return Clusters(self.kind, self.space, Saved(manifest, {"centre": centre, "centres": centres}))

    def _vectors(self, items: pl.DataFrame) -> Array:
        column = items[self.kind.vectors]
        return np.nan_to_num(column.to_numpy()) if column.has_nulls() else column.to_numpy()


def clean(clusters: pl.Series, categories: Sequence[str | None] | pl.Series) -> dict[object, str]:
    """The category of each cluster in which enough items have one, and nearly all the same."""
    rows, category = (
        pl.DataFrame({"cluster": clusters, "category": pl.Series(categories, dtype=pl.String)}),
        pl.col("category"),
    )
    usual = category.drop_nulls().mode().sort().first()
    enough = (category.count() >= LEAST_LABELLED) & (category.count() >= LABELLED_SHARE * pl.len())
    found = (
        rows.drop_nulls("cluster").group_by("cluster").agg(usual, clean=enough & ((category == usual).mean() >= PURE))
    )
    return dict(found.filter("clean")["cluster", "category"].rows())


def _starts(vectors: Array, old: Array, count: int, rng: np.random.Generator) -> Array:
    """As in k-means++, each is drawn by how far it is from all that were before."""
    vectors = vectors[: 40 * count]
    closest, starts = (vectors @ unit(old).T).max(axis=1, initial=0), []
    for _ in range(count):
        odds = (1.001 - closest.astype(np.float64)) ** 3
        starts.append(vectors[rng.choice(len(vectors), p=odds / odds.sum())])
        closest = np.maximum(closest, vectors @ starts[-1])
    return np.array(starts)


def _telling(items: pl.DataFrame) -> dict[int, str]:
    """The tags and words that are common in each `cluster`, and rare outside it."""
    likely = pl.col("predicted").list.eval(pl.element().struct["tag"]).list.head(NAMING)
    said = pl.concat_list(terms.fill_null([]) for terms in (pl.col("tags"), likely, pl.col("words")))
    rows = items.select("cluster", "language", size=pl.len().over("cluster"), word=said).with_row_index("item")
    rows = (
        rows.explode("word").drop_nulls("word").with_columns(pl.col("word").str.to_lowercase()).unique(["item", "word"])
    )
    rows = rows.group_by("cluster", "word").agg(pl.len(), pl.col("size").first(), pl.col("language").mode().min())
    share = pl.col("len") / pl.col("size") * (pl.col("len") / pl.col("len").sum().over("word")) ** 0.5
    rows = rows.with_columns(share=share).filter(pl.col("len") >= NAMING, pl.col("word").str.contains(r"\pL.|.\pL"))
    best = rows.sort("share", "word", descending=[True, False]).group_by("cluster").head(5 * NAMING)
    words: dict[int, list[str]] = {}
    for cluster, word, language in best["cluster", "word", "language"].rows():
        if role(key(word), language) > MODIFIER and not any(
            word in one or one in word for one in words.get(cluster, ())
        ):
            words.setdefault(cluster, []).append(word)
    return {cluster: ", ".join(some[:NAMING]) for cluster, some in words.items()}
