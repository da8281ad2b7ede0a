"""Texts as flat arrays of units: a unit is a word, or one character of a Chinese word."""

from __future__ import annotations

import unicodedata
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from warmfeed.numerics.kernels import kernel
from warmfeed.numerics.rows import Array, spans
from warmfeed.signals.keys import SUFFIX, key, polynomials
from warmfeed.signals.roles import chinese_role, role
from warmfeed.signals.scripts import script_of
from warmfeed.signals.tokens import HAN_RUN, segment

LONGEST_SPAN = 24  # units
LOWER, CAPITAL, UPPER, DIGITS, CASELESS, UNSPACED = range(6)  # shapes
JOINED, EDGE, SPACE = 0, ord("\n"), ord(" ")  # what may stand beside a unit, other than a mark
ITEM_SALT = np.uint64(0xD1B54A32D192ED03)
_STEM = 4  # characters, which most forms of a word share
_UNSPACED = ("CJK", "KANA", "THAI", "LAO", "KHMER", "MYANMAR")
_OF_WORD = [("code", "u8"), ("power", "u8"), ("word", "u8"), ("stem", "u8"), ("part", "u1"), ("role", "u1")]
_OF_WORD += [("shape", "u1"), ("opens", "?"), ("closes", "?")]  # a unit opens and closes its word
# `before` and `after` are the nearest mark on each side, as a code point.
UNIT = np.dtype([*_OF_WORD, ("start", "i4"), ("end", "i4"), ("before", "i4"), ("after", "i4"), ("title", "?")])


class Spans(NamedTuple):
    """Runs of units, in ascending order of text."""

    texts: Array
    firsts: Array  # among all units
    counts: Array

    @property
    def lasts(self) -> Array:
        return self.firsts + self.counts - 1

    def where(self, keep: Array) -> Spans:
        return Spans(*(array[keep] for array in self))


@dataclass(frozen=True)
class Texts:
    strings: Array  # of text; the first line is the title
    bounds: Array  # int64 [texts + 1]
    units: Array  # UNIT

    @classmethod
    def of(cls, strings: Sequence[str], languages: Sequence[str]) -> Texts:
        each = [np.array(_units(*pair), UNIT) for pair in zip(strings, languages, strict=True)]
        units = np.concatenate(each, dtype=UNIT) if each else np.empty(0, UNIT)
        return cls(np.array(strings, object), np.cumsum([0, *map(len, each)]), units)

    @property
    def size(self) -> int:
        return len(self.strings)

    @cached_property
    def sizes(self) -> Array:
        return np.diff(self.bounds)

    @cached_property
    def owners(self) -> Array:
        return np.arange(self.size).repeat(self.sizes)

    @cached_property
    def places(self) -> Array:
        return np.arange(len(self.units)) - self.bounds[self.owners]

    def take(self, rows: Array) -> Texts:
        sizes = self.sizes[rows]
        return Texts(self.strings[rows], np.append(0, sizes.cumsum()), self.units[spans(self.bounds[rows], sizes)])

    def codes(self, runs: Spans) -> Array:
        """What `keys.codes` gives for the runs' text."""
        return _codes(self.units, runs.firsts, runs.counts)

    def spell(self, runs: Spans) -> list[str]:
        edges = zip(self.units["start"][runs.firsts].tolist(), self.units["end"][runs.lasts].tolist(), strict=True)
        return [text[start:end] for text, (start, end) in zip(self.strings[runs.texts], edges, strict=True)]

    def matches(self, table: Array, own: bool = False) -> tuple[Spans, Array]:
        """Every run whose code is in the sorted `table`, and where. With `own`, the table is of `pairs`."""
        found = _matches(self.bounds, self.units, table, ITEM_SALT if own else np.uint64(0))
        return Spans(*found[:3]), found[3]


def pairs(texts: Array, codes: Array) -> Array:
    """One code for each pair of a text's number and a code."""
    return codes + texts.astype(np.uint64) * ITEM_SALT


def _units(text: str, language: str) -> list[tuple[int, ...]]:
    words, end = [], 0
    for word in segment(text):
        start = text.find(word, end)
        end = start + len(word)
        if text[end : end + 1] in "+#" and (suffix := SUFFIX.match(text, end)):
            end = suffix.end()
        words.append((start, end))
    units, title = [], text.find("\n") if "\n" in text else len(text)
    before = _marks("\n" + text[: words[0][0]])[1] if words else EDGE
    for (start, end), (following, _) in zip(words, [*words[1:], (len(text), 0)], strict=False):
        after, next_before = _marks(text[end:following] + "\n" * (following == len(text)))
        described = _described(text[start:end], language)
        if len(described) == 1:
            units.append((*described[0], start, end, before, after, start < title))
        else:
            units += [
                (*unit, at, at + 1, before * (at == start), after * (at + 1 == end), start < title)
                for at, unit in enumerate(described, start)
            ]
        before = next_before
    return units


@lru_cache(1024)
def _marks(gap: str) -> tuple[int, int]:
    """What the unit before a gap has after it, and what the next unit has before it. A line break is an edge."""
    if len(lines := gap.split("\n")) > 1:
        return _marks(lines[0])[0] if lines[0].strip() else EDGE, _marks(lines[-1])[1] if lines[-1].strip() else EDGE
    if not (marks := unicodedata.normalize("NFKC", gap).strip()):
        return (SPACE, SPACE) if gap else (JOINED, JOINED)
    marks = "–" if marks == "-" != gap else marks  # a dash, unlike a hyphen, has space beside it
    return ord(marks[0]), ord(marks[-1])


@lru_cache(20_000)
def _described(word: str, language: str) -> list[tuple[int, ...]]:
    folded, chinese = key(word), bool(HAN_RUN.fullmatch(word))
    parts = [key(character) for character in word] if chinese else [folded]
    (whole, stem, *codes), (_, _, *powers) = (array.tolist() for array in polynomials([folded, folded[:_STEM], *parts]))
    kind, part = chinese_role(word) if chinese else (role(folded, language), "")
    facts = whole, stem, zlib.crc32(part.encode()) % 251, kind, _shape(word)
    return [(*unit, *facts, at == 0, at == len(parts) - 1) for at, unit in enumerate(zip(codes, powers, strict=True))]


def _shape(word: str) -> int:
    if is_unspaced(word):
        return UNSPACED
    if word[0].isdigit():
        return DIGITS
    return LOWER if word.islower() else UPPER if word.isupper() else CAPITAL if word.lower() != word else CASELESS


def is_unspaced(word: str) -> bool:
    """Whether its script puts no spaces between words."""
    return script_of(word[0]) in _UNSPACED


@kernel
def _codes(units: Array, firsts: Array, counts: Array) -> Array:
    codes = np.zeros(len(firsts), np.uint64)
    for run in range(len(firsts)):
        for unit in units[firsts[run] : firsts[run] + counts[run]]:
            codes[run] = codes[run] * unit["power"] + unit["code"]
    return codes


@kernel
def _matches(bounds: Array, units: Array, table: Array, salt: np.uint64) -> Array:
    # Nearly every run is absent, which one byte by the code's top bits says without a search.
    bits = min(int(np.log2(len(table) + 1)) + 5, 24)
    shift, present = np.uint64(64 - bits), np.zeros(1 << bits, np.bool_)
    for code in table:
        present[code >> shift] = True
    found = [(0, 0, 0, 0)]  # which gives the list its type
    for text in range(len(bounds) - 1):
        for first in range(bounds[text], bounds[text + 1]):
            code = np.uint64(0)
            for last in range(first, min(first + LONGEST_SPAN, bounds[text + 1])):
                if units[last]["title"] != units[first]["title"]:
                    break
                code = code * units[last]["power"] + units[last]["code"]
                wanted = code + np.uint64(text) * salt
                if present[wanted >> shift]:
                    at = min(np.searchsorted(table, wanted), len(table) - 1)
                    if table[at] == wanted:
                        found.append((text, first, last - first + 1, at))
    return np.array(found)[1:].T.copy()
