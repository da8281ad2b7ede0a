"""A text as the Transformer reads it, and the symbols in which it writes a tag.

A symbol below the count of `written` units is that unit. One above stands for a unit that only this text has: the
count plus the unit's first place in the text. Symbol 0 ends a tag.
"""

from typing import NamedTuple

import numpy as np

from warmfeed.numerics.rows import Array, Rows, positions
from warmfeed.signals.units import Texts, pairs
from warmfeed.tagging.source import Learned

LONGEST_TEXT, LONGEST_TAG = 64, 8  # in units
SPECIAL = 2  # the numbers of no unit, and of an unknown one
_BUCKETS = 61
MARKS = 3 * _BUCKETS + 6 * 8 + 4


def numbers(codes: Array, learned: Learned) -> Array:
    """Each unit's number in the network, or 1 if it has none."""
    return np.append(learned["numbers"], 1)[positions(learned["units"], codes)]


class Read(NamedTuple):
    """The start of each text. The arrays follow the entries of `rows`."""

    rows: Rows  # texts x positions among all of their units
    units: Array
    marks: Array  # [entries, kinds]
    symbols: Array

    @classmethod
    def of(cls, texts: Texts, learned: Learned) -> "Read":
        rows = Rows.of(texts.sizes, np.arange(len(texts.units))).head(LONGEST_TEXT)
        units = texts.units[rows.columns]
        known = numbers(units["code"], learned)
        _, first, inverse = np.unique(pairs(rows.owners, units["code"]), return_index=True, return_inverse=True)
        written = int(learned["written"][0])
        symbols = np.where((known >= SPECIAL) & (known < written), known, written + rows.places[first][inverse])
        kinds = [units[name] % _BUCKETS + at * _BUCKETS for at, name in enumerate(("before", "after", "part"))]
        kinds += [
            3 * _BUCKETS + 8 * units["shape"].astype(int) + 4 * units["title"] + 2 * units["opens"] + units["closes"]
        ]
        kinds += [units["role"].astype(int) + (MARKS - 4)]
        return cls(rows, known, np.stack(kinds, 1).astype(np.int64), symbols)

    def inputs(self, texts: Array) -> dict[str, Array]:
        """Padded arrays for some of the texts."""
        some = self.rows._replace(columns=np.arange(len(self.units))).take(texts)
        entries = some.dense(some.columns, -1)
        units, marks, symbols = (
            np.zeros((*entries.shape, *array.shape[1:]), np.int64) for array in (self.units, self.marks, self.symbols)
        )
        real = entries >= 0
        units[real], marks[real], symbols[real] = (array[some.columns] for array in self[1:])
        return {"units": units, "marks": marks, "symbols": symbols}
