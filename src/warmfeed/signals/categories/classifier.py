"""The classifier as it is served. Every stage of training ends up as a term of one sum of log odds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from warmfeed.encoders.bridge import needs_second
from warmfeed.encoders.text import TextEncoder
from warmfeed.metrics.calibration import softmax
from warmfeed.numerics.packing import group_of
from warmfeed.numerics.rows import Array, Rows, positions
from warmfeed.numerics.spaces import unit
from warmfeed.signals import grams
from warmfeed.signals.categories import landmarks, typicality
from warmfeed.signals.categories.tree import Tree
from warmfeed.signals.keys import codes
from warmfeed.signals.passages import Passages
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
    hints: Array | None = None  # log odds [texts, leaves] from elsewhere, whose say is learned

    def take(self, rows: Array) -> Texts:
        arrays: Any = (None if array is None else array[rows] for array in self[1:])
        return Texts([self.texts[row] for row in rows], *arrays)

    def joined(self, other: Texts) -> Texts:
        pairs = zip(self[1:], other[1:], strict=True)
        arrays: Any = (None if mine is None else np.concatenate([mine, theirs]) for mine, theirs in pairs)
        return Texts([*self.texts, *other.texts], *arrays)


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
    """The teacher reads `meaning`, `landmarks`, `words` and `pairs`, the student grams alone, and both `makers`."""

    def __init__(self, saved: Saved) -> None:
        self.manifest, self._arrays, self.tree = saved.manifest, saved.arrays, Tree(saved.manifest["leaves"])
        groups = (_widened(group_of(saved.arrays, name)) for name in ("words", "pairs", "landmarks", "student"))
        self._words, self._pairs, self._landmarks, self._student = groups

    @classmethod
    def untrained(cls, seeds: Mapping[str, Sequence[str]], encoder: TextEncoder) -> Classifier:
        weights = prototypes(tree := Tree.of((), seeds), seeds, encoder)
        arrays = {"centre": np.zeros(len(weights), np.float32), "meaning": weights, "bias": np.zeros(len(tree.leaves))}
        return cls(Saved({"leaves": tree.leaves, "space": encoder.space}, arrays))

    def vectors(self, passages: Passages) -> Array | None:
        """Zero for the texts that are not read as its own were."""
        if (encoder := passages.encoder) is None or self.manifest.get("space") != encoder.space:
            return None
        if (vectors := passages.vectors) is None or not (self.manifest.get("second") or encoder.unread_languages):
            return vectors
        unread = [needs_second(text) and not encoder.reads_with_second(text) for text in passages.texts]
        return vectors * ~np.array(unread)[:, None]

    def chances(self, texts: Texts, among: Array | None = None) -> tuple[Array, Array]:
        """[texts, leaves], by the student where there is no vector; and whether a text is of any category at all.

        An author keeps to a few categories, so their labelled items count, and so do their others among `texts`.
        """
        size, known = len(texts.texts), self._makers(texts.makers)
        scores, fits = np.zeros((2, size, len(self.tree.leaves)), np.float32)
        encoded, evident = np.zeros((2, size), bool)
        encoded |= False if texts.vectors is None else texts.vectors.any(axis=1)
        for side, read in ((encoded, self._by_teacher), (~encoded, self._by_student)):
            for rows in np.array_split(np.flatnonzero(side), side.sum() // _AT_ONCE + 1) if side.any() else ():
                scores[rows], fits[rows], evident[rows] = read(texts.take(rows))
        if texts.hints is not None:
            scores += self._arrays["hints/say"] * (texts.hints - self._arrays["hints/centre"])
        scores, authors = scores if among is None else np.where(among, scores, -np.inf), texts.makers[:, 0] * evident

        def given(counts: Array) -> Array:
            usual = self._arrays.get("shares", 1 / len(self.tree.leaves))
            return softmax(scores + MAKER_SAY * np.log1p(counts / (MAKER_PRIOR * usual)) if counts.any() else scores)

        chances = given(known)
        for _ in range(ROUNDS if authors.any() else 0):
            chances = given(known + _of_the_others(chances, authors, texts.texts))
        # A source may well have had only some of its topics labelled, so it vouches for nothing unless it is bound.
        vouched = self._makers(texts.makers * (np.isin(texts.makers, self._arrays.get("bound", ())) | [True, False]))
        fits = np.maximum(fits, vouched / (vouched.sum(axis=1, keepdims=True) + 1))
        return chances * (evident | known.any(axis=1))[:, None], (chances * fits).sum(axis=1).clip(0.01, 1)

    def _by_teacher(self, texts: Texts) -> tuple[Array, Array | float, Array | bool]:
        """Log odds, how well each leaf fits, and whether the text gave any cause for those."""
        assert texts.vectors is not None
        arrays, vectors = self._arrays, aligned(texts.vectors, texts.languages, self._arrays)
        scores = self._spelled(texts, self._words)[0] + vectors @ arrays["meaning"]
        if self._landmarks:
            scores += landmarks.scores(vectors, self._landmarks)
        return scores, typicality.fits(vectors, usual) if (usual := group_of(arrays, "usual")) else 1.0, True

    def _by_student(self, texts: Texts) -> tuple[Array, Array | float, Array | bool]:
        scores, evident = self._spelled(texts, self._student or self._words)
        return scores, float(texts.vectors is None), evident  # beside the teacher, its texts are the unreadable

    def _spelled(self, texts: Texts, words: dict[str, Array]) -> tuple[Array, Array | bool]:
        bias = words.get("bias", self._arrays["bias"])
        if not words:
            return bias, False
        rows = grams.weighed(grams.grams_of(texts.texts), words)
        pairs = (
            grams.read(grams.words_of(texts.texts, styled=True), self._pairs)
            if self._pairs and words is self._words
            else 0
        )
        return bias + pairs + grams.scores(rows, words["weights"]), rows.sizes > 0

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
