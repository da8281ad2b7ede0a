"""Texts as bags of character n-grams and words, and a softmax classifier over those. It needs no tokeniser."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise
from string import ascii_letters, digits

import numpy as np

from warmfeed.numerics.kernels import kernel
from warmfeed.numerics.rows import Array, Rows, positions
from warmfeed.signals.tokens import fold

LONGEST = 5  # letters; a Chinese character counts for two
MOST_WEIGHTS = 16_000_000  # grams x classes
LEAST_STEPS, EPOCHS, RATE = 20_000, 4, 0.7
_WORD = re.compile(r"[^\s!-/:-@\[-`{-~]+|\S")
_SHAPES, _RUNS = str.maketrans(ascii_letters + digits, "x" * 26 + "X" * 26 + "0" * 10), re.compile(r"(.)\1+")
_MIX = np.uint64(0x9E3779B97F4A7C15)


def grams_of(texts: Sequence[str]) -> Rows:
    """Texts x the distinct hashes of their grams."""
    padded = [f" {' '.join(fold(text).split())} " for text in texts]
    characters = np.frombuffer("".join(padded).encode("utf-32-le", "replace"), np.uint32)
    bounds, hashes = _grams(characters, np.cumsum([0, *map(len, padded)]))
    return Rows(bounds, hashes, np.ones(len(hashes), np.float32))


def words_of(texts: Sequence[str], styled: bool = False) -> Rows:
    """Likewise, of their words and marks and of the pairs of those. If `styled`, also of their places and shapes."""

    def said(text: str) -> Iterator[str]:
        words = ["^", *_WORD.findall(fold(text)), "$"]
        yield from (*words[1:-1], *map(" ".join, pairwise(words)))
        if styled:
            shapes = ["^", *(_RUNS.sub(r"\1", word.translate(_SHAPES)) for word in _WORD.findall(text)), "$"]
            yield from map("|".join, zip(shapes, shapes[1:], shapes[2:], strict=False))
            yield from map("  ".join, zip(words, words[2:], strict=False))
            yield from (f"{at} {words[at]}" for at in (1, -2))
            yield f"{len(words) // 2} words"

    hashes = [sorted({zlib.crc32(one.encode(errors="replace")) >> 1 for one in said(text)}) for text in texts]
    return Rows.of(np.array([*map(len, hashes)], np.int64), np.fromiter(chain(*hashes), np.int32))


def vocabulary(grams: Rows, classes: int, rare: bool = False) -> dict[str, Array]:
    """The sorted `grams` that are kept, and their `rarity`. Of many texts, one that occurs once is only if `rare`."""
    hashes, counts = np.unique(grams.columns, return_counts=True)
    kept = np.sort(np.argsort(-counts, kind="stable")[: MOST_WEIGHTS // classes])
    kept = kept[counts[kept] > (grams.height > 1_000 and not rare)]
    return {"grams": hashes[kept], "rarity": (1 + np.log((grams.height + 1) / (counts[kept] + 1))).astype(np.float32)}


def weighed(grams: Rows, learned: Mapping[str, Array]) -> Rows:
    """Texts x the vocabulary, by rarity. A row is of unit length, or less where the text has unknown grams."""
    at = positions(learned["grams"], grams.columns)
    weights = np.append(learned["rarity"], learned["rarity"].max(initial=1) / 2)[at]
    lengths = np.sqrt(grams.sums(weights**2)).repeat(grams.sizes)
    return Rows(grams.bounds, at.astype(np.int32), (weights / lengths).astype(np.float32)).where(at >= 0)


def fit(rows: Rows, width: int, targets: Array, trust: Array, offsets: Array | None = None) -> Array:
    """Weights [width, classes] whose `scores`, with any `offsets`, are the log odds of `targets` [rows, classes]."""
    rng, weights = np.random.default_rng(0), np.zeros((width, targets.shape[1]), np.float32)
    order = np.concatenate([rng.permutation(rows.height) for _ in range(max(EPOCHS, LEAST_STEPS // rows.height))])
    offsets = np.zeros_like(targets) if offsets is None else offsets
    targets, trust, offsets = (array.astype(np.float32) for array in (targets, trust, offsets))
    _fit(*rows, targets, trust, offsets, order[: 30 * rows.height], weights)
    return weights


def learn(bag: Rows, targets: Array, trust: Array, offsets: Array, sharpen: bool = False) -> dict[str, Array]:
    """A `vocabulary` with its `weights`, over the log odds `offsets` [classes].

    To `sharpen` is to let a gram move by how far its counts differ between classes, as in Wang and Manning (2012).
    """
    rows = weighed(bag, known := vocabulary(bag, len(offsets)))
    scales = np.ones(width := len(known["grams"]), np.float32)
    if sharpen and width:
        counts = rows.weighted(np.ones_like(rows.values)).to_matrix(width).T @ targets + 0.5
        odds = np.log(counts / counts.sum(axis=0), dtype=np.float32)
        scales = np.abs(odds - odds.mean(axis=1, keepdims=True)).max(axis=1) ** 0.5
    rows = rows.weighted(rows.values * scales[rows.columns])
    return known | {"weights": scales[:, None] * fit(rows, width, targets, trust, np.tile(offsets, (len(trust), 1)))}


def read(bag: Rows, learned: Mapping[str, Array]) -> Array:
    return scores(weighed(bag, learned), learned["weights"])


def scores(rows: Rows, weights: Array) -> Array:
    return _scores(*rows, weights)


@kernel
def _grams(characters: Array, starts: Array) -> tuple[Array, Array]:
    bounds, hashes = np.zeros(len(starts), np.int64), np.empty((LONGEST + 1) * len(characters), np.int32)
    for text in range(len(starts) - 1):
        end, word = bounds[text], np.uint64(1)
        for first in range(starts[text], starts[text + 1]):
            code, size = np.uint64(0), 0
            for character in characters[first : starts[text + 1]]:
                size += 2 if character >= 0x2E80 else 1
                if size > LONGEST:
                    break
                code = (code + np.uint64(character)) * _MIX
                if size > 1:
                    hashes[end], end = code >> np.uint64(33), end + 1
            if characters[first] != 32:
                word = (word + np.uint64(characters[first])) * _MIX
            elif word != 1:
                hashes[end], end, word = word >> np.uint64(33), end + 1, np.uint64(1)
        distinct = np.unique(hashes[bounds[text] : end])
        bounds[text + 1] = bounds[text] + len(distinct)
        hashes[bounds[text] : bounds[text + 1]] = distinct
    return bounds, hashes[: bounds[-1]].copy()


@kernel
def _scores(bounds: Array, columns: Array, values: Array, weights: Array) -> Array:
    found = np.zeros((len(bounds) - 1, weights.shape[1]), np.float32)
    for row in range(len(found)):
        for entry in range(bounds[row], bounds[row + 1]):
            for kind in range(weights.shape[1]):
                found[row, kind] += values[entry] * weights[columns[entry], kind]
    return found


@kernel
def _fit(
    bounds: Array, columns: Array, values: Array, targets: Array, trust: Array, offsets: Array, order: Array,
    weights: Array,
) -> None:  # fmt: skip
    """By AdaGrad, with one rate for each gram."""
    squares = np.full(len(weights), 0.02, np.float32)
    for row in order:
        errors = _scores(bounds[row : row + 2], columns, values, weights)[0] + offsets[row]
        errors = np.exp(errors - errors.max())
        errors = trust[row] * (errors / errors.sum() - targets[row])
        size = (errors**2).sum()
        for entry in range(bounds[row], bounds[row + 1]):
            gram = columns[entry]
            squares[gram] += size * values[entry] ** 2
            step = np.float32(RATE * values[entry] / np.sqrt(squares[gram]))
            for kind in range(len(errors)):
                weights[gram, kind] -= step * errors[kind]
