"""Some items' texts, with the work that all signals share: one tokenisation, and one pass of an encoder."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from warmfeed.encoders.bridge import needs_second
from warmfeed.encoders.text import TextEncoder, Tokens
from warmfeed.numerics.rows import Array
from warmfeed.signals.tokens import fold, segment

_TITLE_CHARACTERS, _DESCRIPTION_CHARACTERS = 2_000, 300
_MARK = re.compile(r"(\S)\1*")


def item_texts(items: pl.DataFrame) -> pl.Series:
    """What is read of each item: its title and the start of its description, or null if it has neither."""
    title, description = (
        pl.col(name).cast(pl.String).str.strip_chars().replace("", None) for name in ("title", "description")
    )
    # One character more than is kept shows whether the cut falls inside a word, whose stump is then dropped.
    start = description.str.head(_DESCRIPTION_CHARACTERS + 1).str.replace(r"\s+\S{0,30}$", "")
    description = pl.when(description.str.len_chars() > _DESCRIPTION_CHARACTERS).then(start).otherwise(description)
    description = pl.when(description.ne_missing(title)).then(description)
    return items.select(
        pl.concat_str(title, description, separator="\n", ignore_nulls=True).replace("", None).alias("text")
    ).to_series()


def letters(text: pl.Expr) -> pl.Expr:
    """How many it has, with a Chinese character counting for two."""
    return text.str.count_matches(r"[\p{L}\p{M}]") + text.str.count_matches(r"\p{Han}")


def legible(texts: Sequence[str], encoder: TextEncoder | None) -> Array:
    """Whether each text's vector means anything."""
    if encoder is None or not encoder.unread_languages:
        return np.full(len(texts), encoder is not None)
    return np.array([not needs_second(text) or encoder.reads_with_second(text) for text in texts], bool)


class Token(NamedTuple):
    start: int
    end: int
    is_word: bool  # or else punctuation or a symbol


def located(text: str, words: Sequence[str]) -> list[Token]:
    """The `words` that `segment` gave, and the marks between them."""
    tokens, end = [], 0
    for word in (*words, ""):
        start = text.find(word, end) if word else len(text)
        if start > end and text[end:start] != " ":
            tokens += [Token(*mark.span(), False) for mark in _MARK.finditer(text, end, start)]
        tokens.append(Token(start, end := start + len(word), True))
    return tokens[:-1]


class Passages:
    """
    Args:
        keep: Whether the texts are of stored items, so that what is found of them is worth caching.
        guessing: Whether a signal that was taught nothing should give its best guess, which is not worth storing.
    """

    def __init__(
        self,
        items: pl.DataFrame,
        encoder: TextEncoder | None,
        progress: Callable[[int, int], None] | None = None,
        keep: bool = True,
        guessing: bool = False,
    ) -> None:
        self.items, self.encoder, self.keep, self.guessing = items, encoder, keep, guessing
        self.texts: list[str] = item_texts(items).fill_null("").to_list()
        self._progress = progress
        self._vectors: dict[int, Array] = {}

    @classmethod
    def of(cls, texts: Sequence[str], encoder: TextEncoder | None = None, keep: bool = False) -> Passages:
        items = pl.DataFrame({"title": pl.Series(texts, dtype=pl.String)})
        items = items.with_columns(**dict.fromkeys(("description", "language"), pl.lit(None, pl.String)))
        return cls(items, encoder, keep=keep)

    @cached_property
    def titles(self) -> list[str]:
        return self.items["title"].cast(pl.String).fill_null("").str.head(_TITLE_CHARACTERS).to_list()

    @cached_property
    def spelled(self) -> list[list[str]]:
        """Each text's words, as it spells them."""
        return [segment(text) for text in self.texts]

    @cached_property
    def words(self) -> pl.Series:
        # Polars splits strings far faster than it takes in lists of them.
        joined = pl.Series("words", [fold("\0".join(words)) for words in self.spelled], pl.String)
        return joined.replace("", None).str.split("\0").fill_null([])

    @cached_property
    def tokens(self) -> list[list[Token]]:
        return [located(*pair) for pair in zip(self.texts, self.spelled, strict=True)]

    @cached_property
    def legible(self) -> Array:
        return legible(self.texts, self.encoder)

    def pieces(self, rows: Sequence[int]) -> list[Tokens]:
        """The encoder's states of a few texts, whose vectors then cost nothing more."""
        assert self.encoder is not None
        vectors, tokens = self.encoder.read([self.texts[row] for row in rows], self.keep)
        self._vectors.update(zip(rows, vectors, strict=True))
        return tokens

    @cached_property
    def vectors(self) -> Array | None:
        """Float32 [texts, dimensions], zero where there is no text. None with no encoder, or no text at all."""
        if self.encoder is None or not any(self.texts):
            return None
        rows = [row for row, text in enumerate(self.texts) if text and row not in self._vectors]
        found = self.encoder.encode([self.texts[row] for row in rows], self._progress, self.keep)
        if len(rows) == len(self.texts):
            return found
        known = [*self._vectors.values(), *found]
        vectors = np.zeros((len(self.texts), len(known[0])), np.float32)
        vectors[[*self._vectors, *rows]] = known
        return vectors
