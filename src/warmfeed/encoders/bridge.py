"""A second encoder for the scripts that the first cannot read, whose vectors are mapped into the first one's space.

The second model must place translations together, as LaBSE (Feng et al., 2022) does. A linear map that is fitted on
text which both can read then holds for every language, so it needs no data: its sentences are made up of words from
the two vocabularies.
"""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from warmfeed.data.errors import ModelError
from warmfeed.encoders.convert import FORMAT
from warmfeed.encoders.folders import made_once
from warmfeed.encoders.text import TextEncoder, Tokens
from warmfeed.numerics.rows import Array
from warmfeed.numerics.spaces import unit

log = logging.getLogger(__name__)

DEFAULT_SECOND = "sentence-transformers/LaBSE"
# Bengali, Gurmukhi, Gujarati, Oriya, Tamil, Telugu, Kannada, Malayalam, Sinhala, Lao, Tibetan, Ethiopic and Khmer.
UNREAD = "[\u0980-\u0dff\u0e80-\u0fff\u1200-\u137f\u1780-\u17ff]"
_UNREAD, _LETTER = re.compile(UNREAD), re.compile(r"[^\W\d_]")
SHARE = 0.25  # of a text's letters
WORDS, SENTENCES, RIDGE = 8_000, 6_000, 0.04
_GLUE = ["the", "of", "in", "and", "to", "is", "for", "with", "a", "on", "was", "at", "from", "by", "are", "has"]


def needs_second(text: str) -> bool:
    return not text.isascii() and len(_UNREAD.findall(text)) > SHARE * len(_LETTER.findall(text)) > 0


class BridgedEncoder(TextEncoder):
    """Each text is read by one of the two. The second is fetched only when a text needs it.

    Args:
        name: The second as the settings name it, which the revision keeps.
        optional: If the second cannot be had, warn and go on with the first.
    """

    def __init__(self, first: TextEncoder, second: TextEncoder, name: str, optional: bool = False) -> None:
        super().__init__(first.model)
        self.first, self.second, self._name, self._optional, self._failed = first, second, name, optional, False

    @property
    def revision(self) -> str:
        return f"{self.space}+{self.second.revision}+{self._name}"

    @property
    def space(self) -> str:
        return self.first.revision

    @property
    def unread_languages(self) -> list[str]:
        return self.first.unread_languages if self._failed else []

    def reads_with_second(self, text: str) -> bool:
        return needs_second(text) and self.has_second()

    def encode(
        self, texts: Sequence[str], progress: Callable[[int, int], None] | None = None, keep: bool = True
    ) -> Array:
        if self.asked is not None:
            self.asked.update(texts)
        sides, (own, other) = self._parted(texts)
        if not other:
            return self.first.encode(texts, progress, keep)
        return self._joined(sides, self.first.encode(own, progress, keep), self.second.encode(other, progress, keep))

    def read(self, texts: Sequence[str], keep: bool = True) -> tuple[Array, list[Tokens]]:
        if self.asked is not None:
            self.asked.update(texts)
        sides, (own, other) = self._parted(texts)
        if not other:
            return self.first.read(texts, keep)
        (near, mine), (far, theirs) = self.first.read(own, keep), self.second.read(other, keep)
        tokens = iter(mine), (some._replace(second=True) for some in theirs)
        return self._joined(sides, near, far), [next(tokens[side]) for side in sides.tolist()]

    def load(self) -> None:
        self.first.load()
        self.second.load()
        _ = self._map

    def expect(self, texts: int) -> None:
        self.first.expect(texts)

    def prune(self, keep: Iterable[str]) -> int:
        kept = list(keep)
        return self.first.prune(kept) + self.second.prune(kept)

    def has_second(self) -> bool:
        if self._optional and not self._failed:
            try:
                _ = self._map
            except ModelError as error:
                log.warning("Tamil, Telugu and other scripts are matched by their words alone. %s", error)
                self._failed = True
        return not self._failed

    def _parted(self, texts: Sequence[str]) -> tuple[Array, tuple[list[str], list[str]]]:
        sides = np.array([self.reads_with_second(text) for text in texts], bool)
        own, other = ([text for text, its in zip(texts, sides, strict=True) if its == side] for side in (False, True))
        return sides, (own, other)

    def _joined(self, sides: Array, near: Array, far: Array) -> Array:
        vectors = np.empty((len(sides), self._map.shape[1]), np.float32)
        vectors[sides] = unit(far @ self._map[:-1] + self._map[-1])
        if len(near):
            vectors[~sides] = near
        return vectors

    @cached_property
    def _map(self) -> Array:
        """[the second's dimensions + 1, the first's]"""
        with self.second.explained():
            folder = made_once(f"bridge/{self.space}-{self.second.revision}-{FORMAT}", self._fit)
            return np.load(folder / "map.npy")

    def _fit(self, folder: Path) -> None:
        log.info("Mapping %s into the text model's space, once", self._name)
        known = set(self.first.words())
        words = sorted((word for word in self.second.words() if word in known), key=lambda word: len(word) < 5)
        sentences = _sentences(words[:WORDS] or _GLUE)
        far, near = (encoder.encode(sentences, keep=False).astype(np.float64) for encoder in (self.second, self.first))
        spread = (centred := far - far.mean(axis=0)).T @ centred
        turn = np.linalg.solve(spread + RIDGE * np.trace(spread) / len(spread) * np.eye(len(spread)), centred.T @ near)
        np.save(folder / "map.npy", np.vstack([turn, near.mean(axis=0) - far.mean(axis=0) @ turn], dtype=np.float32))


def _sentences(words: list[str]) -> list[str]:
    rng, sentences = np.random.default_rng(0), []
    for _ in range(SENTENCES):
        drawn = [words[at] for at in rng.integers(len(words), size=rng.integers(1, 6))]
        said = " ".join(f"{rng.choice(_GLUE)} {word}" if rng.random() < 0.5 else word for word in drawn)
        sentences.append(said[0].upper() + said[1:] + "." * (rng.random() < 0.5))
    return sentences
