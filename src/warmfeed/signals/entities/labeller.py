"""The BiLSTM-CRF as served. State 0 is outside a name; 2t + 1 begins one of type t, and 2t + 2 goes on with it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from warmfeed.nn.session import Graph
from warmfeed.numerics.kernels import kernel
from warmfeed.numerics.rows import Array, positions

_AT_ONCE = 2_048  # units


class Read(NamedTuple):
    """One text."""

    states: Array  # [units, WIDTH]
    features: Array  # [units, FEATURES]


def barriers(types: int) -> Array:
    """What to add to the moves [from a state or the start, to a state], so that no name goes on without beginning."""
    before, after = np.ogrid[: 2 * types + 2, : 2 * types + 1]
    allowed = (after % 2 == 1) | (after == 0) | (before == after) | (before == after - 1)
    return np.where(allowed, 0, -50).astype(np.float32)


class Labeller:
    """Learned: the graph `scores`, the CRF's `moves`, and the sorted hashes of the `known` features."""

    def __init__(self, arrays: dict[str, Array]) -> None:
        self._graph, self._moves, self._known = Graph(arrays["scores"]), arrays["moves"], arrays["known"]

    def paths(self, texts: Sequence[Read]) -> list[tuple[Array, Array]]:
        """Each unit's state on the best path, and the probability of that state."""
        by_length, found = defaultdict(list), [(np.empty(0, np.int64), np.empty(0))] * len(texts)
        for row, text in enumerate(texts):
            by_length[len(text.states)].append(row)
        for length, rows in by_length.items():
            for some in np.array_split(rows, len(rows) * length // _AT_ONCE + 1) if length else ():
                states, features = (np.stack(arrays) for arrays in zip(*(texts[row] for row in some), strict=True))
                scores = self._graph(states=states.astype(np.float32), features=1 + positions(self._known, features))
                for row, own in zip(some.tolist(), scores["scores"], strict=True):
                    found[row] = _decoded(own.astype(np.float64), self._moves.astype(np.float64))
        return found


def spans(path: Array, chances: Array) -> list[tuple[int, int, int, float]]:
    """First and last unit, type and confidence."""
    found, states = [], [*path.tolist(), 0]
    for first in np.flatnonzero(path % 2).tolist():
        last = first
        while states[last + 1] == states[first] + 1:
            last += 1
        found.append((first, last, states[first] // 2, float(chances[first : last + 2].min())))
    return found


@kernel
def _decoded(scores: Array, moves: Array) -> tuple[Array, Array]:
    size, count = scores.shape
    best, came = scores[0] + moves[-1], np.zeros((size, count), np.int64)
    odds, steps = np.exp(scores.clip(-60, 60)), np.exp(moves)
    forward, backward = odds * steps[-1], np.ones((size, count))
    for at in range(1, size):
        before, ahead = best.copy(), size - 1 - at
        for state in range(count):
            came[at, state] = (before + moves[:-1, state]).argmax()
            best[state] = before[came[at, state]] + moves[came[at, state], state] + scores[at, state]
            forward[at, state] = odds[at, state] * (forward[at - 1] * steps[:-1, state]).sum()
            backward[ahead, state] = (steps[state] * odds[ahead + 1] * backward[ahead + 1]).sum()
        forward[at] /= forward[at].sum()
        backward[ahead] /= backward[ahead].sum()
    path, chances, state = np.empty(size, np.int64), np.empty(size), best.argmax()
    for at in range(size - 1, -1, -1):
        path[at], chances[at] = state, forward[at, state] * backward[at, state] / (forward[at] * backward[at]).sum()
        state = came[at, state]
    return path, chances
