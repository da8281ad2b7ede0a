"""When two spellings are one name, and the 64-bit code that stands for it.

A code is a polynomial in the key's characters, so the code of a run of words follows from the words' own.
"""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from warmfeed.numerics.kernels import kernel
from warmfeed.numerics.rows import Array
from warmfeed.signals.tokens import fold

_BASE = np.uint64(0x9E3779B97F4A7C15)
# The marks that tell `C++` and `C#` from `C`.
SUFFIX = re.compile(r"(?:(?<=[a-z0-9])\++|(?<=\b[a-z])#)(?![a-z0-9+])", re.ASCII | re.IGNORECASE)
_MEANINGFUL = re.compile(rf"({SUFFIX.pattern}|(?<=[0-9])\.(?=[0-9]))", re.ASCII)


class _Letters(dict[int, int | None]):
    def __missing__(self, code: int) -> int | None:
        return self.setdefault(code, code if unicodedata.category(chr(code))[0] in "LMN" else None)


_LETTERS = _Letters()


def key(name: str) -> str:
    """`name` without case, width, spaces or punctuation. A name of symbols alone keeps them."""
    folded = fold(name)
    parts = _MEANINGFUL.split(folded)
    parts[::2] = (part.translate(_LETTERS) for part in parts[::2])
    return "".join(parts) or "".join(folded.split())


def codes(names: Sequence[str]) -> Array:
    """Uint64 [names]; 0 for an empty one."""
    return polynomials([key(name) for name in names])[0]


def identifier(code: int) -> str:
    """A code as users see it, and may keep it."""
    return f"{code:016x}"


def polynomials(keys: Sequence[str]) -> tuple[Array, Array]:
    """Each key's code, and the factor by which a code grows when this key is appended."""
    characters = np.frombuffer("".join(keys).encode("utf-32-le", "replace"), np.uint32)
    return _polynomials(characters, np.fromiter(map(len, keys), np.int64, len(keys)))


@kernel
def _polynomials(characters: Array, lengths: Array) -> tuple[Array, Array]:
    values, powers = np.zeros(len(lengths), np.uint64), np.ones(len(lengths), np.uint64)
    start = 0
    for index, length in enumerate(lengths):
        for character in characters[start : start + length]:
            values[index] = (values[index] + np.uint64(character)) * _BASE
            powers[index] *= _BASE
        start += length
    return values, powers
