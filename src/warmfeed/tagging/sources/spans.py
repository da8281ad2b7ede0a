"""Spans that a linear-chain CRF marks, trained on where known tags stand in their texts (Lafferty et al., 2001).

Its features are hashed, and it gives each span's exact probability, which the ranker needs and a best path lacks.
"""

from typing import Any, ClassVar

import numpy as np

from warmfeed.numerics.kernels import kernel
from warmfeed.numerics.rows import Array
from warmfeed.signals import units as text
from warmfeed.tagging.batch import Batch, Examples
from warmfeed.tagging.source import Found, Learned, Source, Training

OUTSIDE, BEGIN, INSIDE, END, SINGLE, STATES = range(6)
_OPEN = np.array([0, 1, 1, 0, 0], bool)  # the states after which a span goes on
_FOLLOWS = (_OPEN[:, None] == np.isin(np.arange(STATES), (INSIDE, END))).astype(np.float64)
EPOCHS, RATE = 3, 0.08
LEAST_CHANCE = 0.002
_MIX = np.uint64(0xBF58476D1CE4E5B9)
_FEATURES = 17


class Spans(Source):
    """Learned: `weights` [hashed features, states] and `moves` [states, states]."""

    name: ClassVar[str] = "spans"
    places: ClassVar[int] = 12
    trust: ClassVar[float] = 0.3

    @classmethod
    def learn(cls, examples: Examples, training: Training) -> Learned:
        texts, runs = examples.batch.texts, examples.aligned
        longest = np.argsort(-runs.counts, kind="stable")
        states = _states(runs.firsts[longest], runs.counts[longest], len(texts.units))
        weights = np.zeros((1 << min(len(texts.units).bit_length() + 2, 19), STATES), np.float32)
        moves, rng = np.zeros((STATES, STATES)), np.random.default_rng(0)
        order = np.concatenate([rng.permutation(texts.size) for _ in range(EPOCHS)])
        _train(texts.bounds, texts.units, states, examples.weights, order, weights, moves)
        return {"weights": weights, "moves": moves}

    def find(self, batch: Batch) -> Found:
        texts = batch.texts
        found = _spans(texts.bounds, texts.units, self.learned["weights"], self.learned["moves"])
        runs = text.Spans(*found[:3].astype(np.int64))
        return Found.of(runs.texts, texts.codes(runs), found[3])


@kernel
def _states(firsts: Array, counts: Array, size: int) -> Array:
    """Of runs that overlap, the first wins."""
    states = np.zeros(size, np.int64)
    for first, count in zip(firsts, counts):  # noqa: B905 - Numba's zip takes no `strict`
        if not states[first : first + count].any():
            states[first : first + count] = INSIDE
            states[first], states[first + count - 1] = BEGIN, END if count > 1 else SINGLE
    return states


@kernel
def _mixed(a: Any, b: Any) -> np.uint64:
    mixed = (np.uint64(a) * _MIX + np.uint64(b)) * _MIX
    return mixed ^ (mixed >> np.uint64(29))


@kernel
def _features(units: Array, rows: int) -> Array:
    """Rows of the weights [units, features]."""
    size = len(units)
    features, since, until = np.empty((size, _FEATURES), np.int64), np.zeros(size, np.int64), np.zeros(size, np.int64)
    for at in range(1, size):  # the distance to the marks on each side
        since[at] = since[at - 1] + 1 if units[at]["before"] in (text.JOINED, text.SPACE) else 0
        until[size - 1 - at] = until[size - at] + 1 if units[size - 1 - at]["after"] in (text.JOINED, text.SPACE) else 0
    for at in range(size):
        here, back, ahead = units[at], units[max(at - 1, 0)], units[min(at + 1, size - 1)]
        edges = 2 * here["opens"] + here["closes"]
        opening, closing = units[at - since[at]]["before"], units[at + until[at]]["after"]
        reach = min(since[at], 2) * 3 + min(until[at], 2)
        values = (
            _mixed(here["code"], 0),
            _mixed(back["code"], min(since[at], 1)),
            _mixed(ahead["code"], min(until[at], 1)),
            _mixed(back["code"], here["code"]),
            _mixed(here["code"], ahead["code"]),
            _mixed(here["word"], edges),
            _mixed(here["stem"], edges),
            _mixed(back["word"], here["opens"]),
            _mixed(ahead["word"], here["closes"]),
            _mixed(here["before"], here["shape"]),
            _mixed(here["after"], here["shape"]),
            _mixed(_mixed(opening, closing), reach),
            _mixed(min(since[at] + until[at], 12), reach),
            _mixed(_mixed(back["shape"], here["shape"]), _mixed(ahead["shape"], reach)),
            _mixed(_mixed(back["role"], here["role"]), _mixed(ahead["role"], edges)),
            _mixed(here["part"], edges),
            _mixed(min(at, 30) // 3, here["title"]),
        )
        for slot in range(_FEATURES):
            features[at, slot] = _mixed(values[slot], slot) % np.uint64(rows)
    return features


@kernel
def _passes(features: Array, weights: Array, steps: Array) -> tuple[Array, Array, Array]:
    """Potentials, forward and backward sums [units, states], scaled so that forward times backward is a marginal."""
    size = len(features)
    potentials, forward, backward = np.zeros((size, STATES)), np.zeros((size, STATES)), np.zeros((size, STATES))
    for at in range(size):
        total = 0.0
        for state in range(STATES):
            score = arriving = 0.0
            for row in features[at]:
                score += weights[row, state]
            for earlier in range(STATES if at else 0):
                arriving += forward[at - 1, earlier] * steps[earlier, state]
            potentials[at, state] = 0.0 if at == size - 1 and _OPEN[state] else np.exp(min(max(score, -30.0), 30.0))
            forward[at, state] = potentials[at, state] * (arriving if at else _FOLLOWS[OUTSIDE, state])
            total += forward[at, state]
        for state in range(STATES):
            forward[at, state] /= total
            potentials[at, state] /= total
    backward[size - 1 :] = 1
    for at in range(size - 2, -1, -1):
        for state in range(STATES):
            for later in range(STATES):
                backward[at, state] += steps[state, later] * potentials[at + 1, later] * backward[at + 1, later]
    return potentials, forward, backward


@kernel
def _train(
    bounds: Array, units: Array, states: Array, trust: Array, order: Array, weights: Array, moves: Array
) -> None:
    """By AdaGrad, a text at a time."""
    squares, move_squares = np.full(len(weights), 0.3, np.float32), 1.0
    errors = np.empty(STATES)
    for item in order:
        features, truth = _features(units[bounds[item] : bounds[item + 1]], len(weights)), states[bounds[item] :]
        steps, move_errors = np.exp(moves) * _FOLLOWS, np.zeros((STATES, STATES))
        potentials, forward, backward = _passes(features, weights, steps)
        for at in range(len(features)):
            size = 0.0
            for state in range(STATES):
                errors[state] = trust[item] * (forward[at, state] * backward[at, state] - (state == truth[at]))
                size += errors[state] ** 2
                for earlier in range(STATES if at else 0):
                    chance = (
                        forward[at - 1, earlier] * steps[earlier, state] * potentials[at, state] * backward[at, state]
                    )
                    move_errors[earlier, state] += trust[item] * (
                        chance - (earlier == truth[at - 1] and state == truth[at])
                    )
            for row in features[at]:
                squares[row] += size
                rate = RATE / np.sqrt(squares[row])
                for state in range(STATES):
                    weights[row, state] -= rate * errors[state]
        move_squares += (move_errors**2).sum()
        moves -= 4 * RATE / np.sqrt(move_squares) * move_errors


@kernel
def _spans(bounds: Array, units: Array, weights: Array, moves: Array) -> Array:
    """Rows of texts, first units, counts and probabilities."""
    steps, found = np.exp(moves) * _FOLLOWS, [(0.0, 0.0, 0.0, 0.0)]  # which gives the list its type
    for item in range(len(bounds) - 1):
        mine = units[bounds[item] : bounds[item + 1]]
        potentials, forward, backward = _passes(_features(mine, len(weights)), weights, steps)
        for first in range(len(mine)):
            chance, path, state = forward[first, SINGLE] * backward[first, SINGLE], forward[first, BEGIN], BEGIN
            for last in range(first, min(first + text.LONGEST_SPAN, len(mine))):
                if mine[last]["title"] != mine[first]["title"]:
                    break
                if last > first:
                    chance = path * steps[state, END] * potentials[last, END] * backward[last, END]
                    path, state = path * steps[state, INSIDE] * potentials[last, INSIDE], INSIDE
                if chance > LEAST_CHANCE:
                    found.append((float(item), float(bounds[item] + first), float(last - first + 1), chance))
    return np.array(found)[1:].T
