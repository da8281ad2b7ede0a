"""Tags and categories with no samples, by how well the image model finds their names in an item's pictures."""

from collections.abc import Mapping, Sequence

import numpy as np

from warmfeed.numerics.rows import Array
from warmfeed.tagging.abstract import built_in
from warmfeed.tagging.batch import Encode

# A name counts by how far it stands out among the words of the built-in topics, which cover most things.
SUREST, HALFWAY, STEEPNESS = 0.65, 3.0, 2.2  # the curve from that many deviations to a chance


def lexicon() -> list[str]:
    return list(dict.fromkeys(word for name, words in built_in().items() for word in (name, *words)))


class Visible:
    """As for `Topics`, its chances stay low enough for its finds to be reviewed."""

    def __init__(self, seeds: Mapping[str, Sequence[str]], encode: Encode) -> None:
        """`seeds` has each tag's name, with any words that are known to be near it."""
        groups = [list(dict.fromkeys([name, *near])) for name, near in seeds.items()]
        self.names, self._sizes = list(seeds), np.array(list(map(len, groups)))
        self._usual, self._words = np.split(
            encode([*lexicon(), *(word for group in groups for word in group)]), [len(lexicon())]
        )

    def deviations(self, pictures: Array) -> Array:
        """[items, names]: between that of a name's best word and that of the mean of its words."""
        usual, starts = pictures @ self._usual.T, self._sizes.cumsum() - self._sizes
        words = (pictures @ self._words.T - usual.mean(axis=1, keepdims=True)) / (
            usual.std(axis=1, keepdims=True) + 1e-6
        )
        best, mean = np.maximum.reduceat(words, starts, axis=1), np.add.reduceat(words, starts, axis=1) / self._sizes
        return 0.6 * best + 0.4 * mean * np.where(self._sizes > 2, 1.6, 1)

    def chances(self, pictures: Array) -> Array:
        """Zero for an item with no picture."""
        steps = STEEPNESS * (HALFWAY - self.deviations(pictures)).clip(max=20)
        return SUREST / (1 + np.exp(steps)) * pictures.any(axis=1, keepdims=True)
