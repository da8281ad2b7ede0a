"""Feature transfer: turning a language's vectors toward another's by Procrustes, as in MUSE (Conneau et al., 2018)."""

import numpy as np

from warmfeed.numerics.rows import Array

LEAST_PAIRS, MOST_CHECKED = 30, 1_000
STIFFNESS = 3.0  # how many pairs it takes to turn a direction that the encoder has already aligned


def turns(vectors: Array, languages: Array, groups: Array, pivot: str) -> dict[str, Array]:
    """By language, where that matches held-out pairs better. Texts of one group say the same."""
    found, places = {}, {group: row for row, group in enumerate(groups) if languages[row] == pivot}
    for language in sorted(set(languages) - {pivot}):
        rows = [row for row in np.flatnonzero(languages == language) if groups[row] in places]
        if len(rows) >= LEAST_PAIRS:
            own, other, held = (
                vectors[rows],
                vectors[[places[groups[row]] for row in rows]],
                np.arange(len(rows)) % 5 == 0,
            )
            turned = own[held] @ _turn(own[~held], other[~held])
            if _lead(turned, other[held]) > _lead(own[held], other[held]):
                found[language] = _turn(own, other)
    return found


def _turn(own: Array, other: Array) -> Array:
    left, _, right = np.linalg.svd(own.T @ other + STIFFNESS * np.eye(own.shape[1]))
    return (left @ right).astype(np.float32)


def _lead(own: Array, other: Array) -> float:
    """How much closer a text is to its translation than to the others'."""
    cosines = own[:MOST_CHECKED] @ other[:MOST_CHECKED].T
    return float(cosines.diagonal().mean() - cosines.mean())
