"""The classifier as it is served. Every stage of training ends up as a term of one sum of log odds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from warmfeed.encoders.text import TextEncoder
from warmfeed.metrics.calibration import softmax
from warmfeed.numerics.packing import group_of
from warmfeed.numerics.rows import Array, Rows, positions
from warmfeed.numerics.spaces import unit
from warmfeed.signals import grams
from warmfeed.signals.categories import landmarks
from warmfeed.signals.categories.tree import Tree
from warmfeed.signals.keys import codes
from warmfeed.signals.shelf import Saved

MAKERS = ("author", "source")
MAKER_PRIOR, MAKER_SAY = 2.0, 0.7  # items that stand for the usual shares
SHARPNESS = 20.0  # turns cosines with a name into log odds
ROUNDS, _AT_ONCE = 2, 2_048  # in which an author's texts inform each other; texts


class Texts(NamedTuple):
    texts: Sequence[str]
    languages: Array
    vectors: Array | None
    makers: Array  # uint64 [texts, MAKERS]

    def take(self, rows: Array) -> Texts:
        vectors = None if self.vectors is None else self.vectors[rows]
        return Texts([self.texts[row] for row in rows], self.languages[rows], vectors, self.makers[rows])


def makers_of(items: pl.DataFrame) -> Array:
    names = [[name and f"{kind} {name}" for name in items[kind].cast(pl.String).fill_null("")] for kind in MAKERS]
    return np.column_stack([codes(some) for some in names])


def aligned(vectors: Array, languages: Array, arrays: Mapping[str, Array]) -> Array:
    """Around each language's own centre, and turned to the language that has the labels."""
    found = vectors - arrays["centre"]
    for language in np.unique(languages):
        rows = languages == language
        if (offset := arrays.get(f"offsets/{language}")) is not None:
            found[rows] -= offset
        if (turn := arrays.get(f"turns/{language}")) is not None:
            found[rows] = found[rows] @ turn
    return unit(found * vectors.any(axis=1, keepdims=True))


def prototypes(tree: Tree, seeds: Mapping[str, Sequence[str]], encoder: TextEncoder) -> Array:
    """Weights [dimensions, leaves], from the names of each leaf and its parents, and their seed words."""
    said = [(node, node.rpartition("/")[2], 2.0) for node in tree.nodes]
    said += [(node, word, min(2 / len(words), 1.0)) for node, words in seeds.items() for word in words]
    nodes, words, weights = zip(*said, strict=True)
    shares = np.sign(tree.shares(nodes, exactly=False))
    shares *= np.array(weights, np.float32)[:, None] / np.sqrt(shares.sum(axis=1, keepdims=True).clip(1))
    vectors = unit(shares.T @ encoder.encode(words, keep=False))
    return SHARPNESS * unit(vectors - vectors.mean(axis=0) * (len(vectors) > 1)).T


class Classifier:
    """The teacher reads `meaning`, `landmarks` and `words`; the student reads grams alone. Both know the `makers`."""

    def __init__(self, saved: Saved) -> None:
        self.manifest, self._arrays, self.tree = saved.manifest, saved.arrays, Tree(saved.manifest["leaves"])

    @classmethod
    def untrained(cls, seeds: Mapping[str, Sequence[str]], encoder: TextEncoder) -> Classifier:
        weights = prototypes(tree := Tree.of((), seeds), seeds, encoder)
        arrays = {"centre": np.zeros(len(weights), np.float32), "meaning": weights, "bias": np.zeros(len(tree.leaves))}
        return cls(Saved({"leaves": tree.leaves, "space": encoder.space}, arrays))

    def can_read(self, encoder: TextEncoder | None) -> bool:
        return encoder is not None and self.manifest.get("space") == encoder.space

    def chances(self, texts: Texts, among: Array | None = None) -> Array:
        """[texts, leaves], by the student where there are no vectors. A row is zero if there is nothing to go on.

        An author keeps to a few categories, so their labelled items count, and so do their others among `texts`.
        """
        parts = np.array_split(np.arange(len(texts.texts)), len(texts.texts) // _AT_ONCE + 1)
        scores, evident = map(np.concatenate, zip(*(self._read(texts.take(some)) for some in parts), strict=True))
        scores = scores if among is None else np.where(among, scores, -np.inf)
        known, authors = self._makers(texts.makers), texts.makers[:, 0] * evident

        def given(counts: Array) -> Array:
            usual = self._arrays.get("shares", 1 / len(self.tree.leaves))
            return softmax(scores + MAKER_SAY * np.log1p(counts / (MAKER_PRIOR * usual)) if counts.any() else scores)

        chances = given(known)
        for _ in range(ROUNDS if authors.any() else 0):
            chances = given(known + _of_the_others(chances, authors, texts.texts))
        return chances * (evident | known.any(axis=1))[:, None]

    def _read(self, texts: Texts) -> tuple[Array, Array]:
        """Log odds, and whether the text gave any cause for them."""
        arrays, evident = self._arrays, np.zeros(len(texts.texts), bool)
        words = self._words if texts.vectors is not None or not self._student else self._student
        scores = np.tile(words.get("bias", arrays["bias"]), (len(texts.texts), 1)).astype(np.float32)
        if words:
            rows = grams.weighed(grams.grams_of(texts.texts), words)
            scores, evident = scores + grams.scores(rows, words["weights"]), rows.sizes > 0
        if texts.vectors is not None:
            scores += (vectors := aligned(texts.vectors, texts.languages, arrays)) @ arrays["meaning"]
            if near := group_of(arrays, "landmarks"):
                scores += landmarks.scores(vectors, near)
            evident |= texts.vectors.any(axis=1)
        return scores, evident

    @cached_property
    def _words(self) -> dict[str, Array]:
        return _widened(group_of(self._arrays, "words"))

    @cached_property
    def _student(self) -> dict[str, Array]:
        return _widened(group_of(self._arrays, "student"))

    def _makers(self, makers: Array) -> Array:
        """How many items of each leaf the texts' authors and sources have had."""
        counts = np.zeros((len(makers), len(self.tree.leaves)), np.float32)
        for at in positions(self._arrays.get("makers/codes", np.empty(0, np.uint64)), makers).T:
            if (at >= 0).any():
                rows = Rows(*(self._arrays[f"makers/{part}"] for part in Rows._fields)).take(at[at >= 0])
                counts[np.flatnonzero(at >= 0)[rows.owners], rows.columns] += rows.values
        return counts


def _of_the_others(chances: Array, authors: Array, texts: Sequence[str]) -> Array:
    """The sum over each author's other texts. One that they repeat counts once."""
    _, owners = np.unique(authors, return_inverse=True)
    repeats = pl.DataFrame({"owner": owners, "text": texts}).select(pl.len().over("owner", "text")).to_numpy()
    own = chances * (authors > 0)[:, None]
    sums = np.zeros((owners.max() + 1, chances.shape[1]), np.float32)
    np.add.at(sums, owners, own / repeats.astype(np.float32))
    return (sums[owners] - own).clip(0)


def _widened(group: dict[str, Array]) -> dict[str, Array]:
    return group and group | {"weights": group["weights"].astype(np.float32)}
