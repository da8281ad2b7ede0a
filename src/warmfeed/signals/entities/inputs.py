"""What the entity network reads of a text, alike in training and in use."""

from __future__ import annotations

import re
import unicodedata
import zlib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from warmfeed.encoders.text import Tokens
from warmfeed.numerics.rows import Array
from warmfeed.signals.passages import Token
from warmfeed.signals.tokens import HAN_RUN

MOST_UNITS = 200  # of a text; an encoder reads fewer
WIDTH, FEATURES = 384, 8  # of a unit's state, and beside it
_SLACK = 8  # characters that a tokenizer may drop between two pieces
_REPEATS = re.compile(r"(.)\1+")


class Units(NamedTuple):
    """A text's words and marks, with Chinese cut into characters and 's cut off, since a name may end inside a word."""

    forms: list[str]
    edges: Array  # [units, start and end]
    words: list[bool]  # or else a mark
    opens_line: list[bool]
    wholes: list[tuple[str, int]]  # the word that each is part of, and its place in that

    @classmethod
    def of(cls, text: str, tokens: Sequence[Token]) -> Units:
        units: list[tuple[str, tuple[int, int], bool, bool, tuple[str, int]]] = []
        end = 0
        for token in tokens:
            whole, opens = text[token.start : token.end], not units or "\n" in text[end : token.start]
            if HAN_RUN.fullmatch(whole):
                units += [
                    (form, (at, at + 1), True, opens and at == token.start, (whole, at - token.start))
                    for at, form in enumerate(whole, token.start)
                ]
            elif len(whole) > 3 and (ending := whole[-2:]).lower() in ("'s", "’s"):
                units.append((whole[:-2], (token.start, token.end - 2), True, opens, (whole[:-2], 0)))
                units.append((ending, (token.end - 2, token.end), True, False, ("'s", 1)))
            else:
                units.append((whole, token[:2], token.is_word, opens, (whole, 0)))
            end = token.end
        forms, edges, *others = map(list, zip(*units[:MOST_UNITS], strict=True)) if units else ([],) * 5
        return cls(forms, np.array(edges, np.int64).reshape(-1, 2), *others)


def features(units: Units, listed: Iterable[tuple[int, int, str]], second: bool) -> Array:
    """Hashes [units, FEATURES]. `listed` are the dictionary's matches: first and last unit, and type."""
    found = np.zeros((len(units.forms), FEATURES), np.int64)
    if units.forms:
        found[:, :-2] = [_described(*whole) for whole in units.wholes]
        joined = np.append(False, units.edges[1:, 0] == units.edges[:-1, 1])
        found[:, -2] = 1 + joined + 2 * np.array(units.opens_line) + 4 * second
    for first, last, kind in listed:
        found[first : last + 1, -1] = [_hashed(f"{kind} {at == first} {at == last}") for at in range(first, last + 1)]
    return found


def states(text: str, units: Units, tokens: Tokens) -> Array:
    """Float32 [units, WIDTH]: the mean state of each unit's first and last piece, or zero past the encoder's reach."""
    plain = "".join(map(_lowered, text)) if not text.isascii() else text.lower()
    starts, cursor = [], 0
    for piece in tokens.pieces[1:-1]:  # the first and the last are the model's markers
        spelled = piece.removeprefix("##").lstrip("▁Ġ").lower()
        while plain[cursor : cursor + 1].isspace():
            cursor += 1
        at = plain.find(spelled, cursor, cursor + len(spelled) + _SLACK)
        starts.append(cursor if at < 0 else at)
        cursor = at + len(spelled) if at >= 0 else cursor + (1 if spelled in ("<unk>", "[unk]") else len(spelled) - 1)
    pieces = np.searchsorted(starts, units.edges - [0, 1], "right")
    found = tokens.states[pieces].mean(axis=1) * (units.edges[:, :1] <= cursor + _SLACK)
    # Folding a wider state keeps what it says about as well as any projection does.
    folded = np.pad(found, ((0, 0), (0, -found.shape[1] % WIDTH)))
    folded = folded.reshape(len(found), folded.shape[1] // WIDTH, WIDTH).sum(axis=1)
    return folded / (folded.std(axis=1, keepdims=True) + 1e-3)


@lru_cache(1 << 16)
def _lowered(character: str) -> str:
    return plain if len(plain := unicodedata.normalize("NFKC", character).lower()) == 1 else character


def _hashed(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace")) + 16


@lru_cache(1 << 16)
def _described(word: str, place: int) -> list[int]:
    if HAN_RUN.fullmatch(word):
        from warmfeed.signals.roles import chinese_role

        where = f"{place == 0} {place == len(word) - 1}"
        said = [word[place], f"{word} {place}", word[max(place - 1, 0) : place + 1], word[place : place + 2]]
        said += (f"{chinese_role(word)[1]} {where}", f"{min(len(word), 4)} {where}")
    else:
        low = word.lower()
        shape = "".join("X" if c.isupper() else "x" if c.islower() else "0" if c.isdigit() else "?" for c in word)
        said = [low, low[:4], low[-4:], low[-3:], low[-2:], _REPEATS.sub(r"\1\1", shape)[:6]]
    return [_hashed(f"{slot} {text}") for slot, text in enumerate(said)]
