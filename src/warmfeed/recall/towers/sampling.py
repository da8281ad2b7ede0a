"""What a training step of any tower holds: pieces of histories, their answers, and items to tell those from."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from warmfeed.numerics.rows import Array, Rows, spans
from warmfeed.recall.towers.inputs import LENGTH

STEPS_AT_ONCE, NEGATIVES = 768, 256  # likes in a batch, and items that are drawn for all of them beside their answers
SHORT, SHORT_SHARE = 3, 0.25  # that share of histories is cut into pieces of so many likes
SKIPPING, REACH = 0.2, 5  # that share of the answers is not the next like, but one of the next few


def followers(liked: Rows) -> int:
    """The likes that follow another."""
    return int((liked.sizes - 1).clip(0).sum())


def batches(liked: Rows, likes: float, folds: int, rng: np.random.Generator, first: int | None = None) -> list[Array]:
    """Pieces of histories, of one fold and like length: each a user, the entry of its oldest like, and a length."""
    found: list[Array] = []
    users = np.flatnonzero(liked.sizes[:first] > 1)
    sizes, done = liked.sizes[users] - 1, 0
    while done < likes:
        longest = np.where(rng.random(len(users)) < SHORT_SHARE, SHORT, LENGTH)
        shift = np.where(sizes > longest, rng.integers(0, longest), 0)
        counts = -(-(sizes + shift) // longest)
        owners = np.arange(len(users)).repeat(counts)
        firsts = spans(np.zeros_like(counts), counts) * longest[owners] - shift[owners]
        firsts, lasts = firsts.clip(0), np.minimum(firsts + longest[owners], sizes[owners])
        pieces = np.stack([users[owners], liked.bounds[users[owners] + 1] - 1 - firsts, lasts - firsts], 1)
        epoch = []
        for fold in range(folds):
            mine = pieces[pieces[:, 0] % folds == fold]
            mine = mine[np.argsort(mine[:, 2] * rng.uniform(0.7, 1.3, len(mine)))]
            epoch += np.split(mine, np.flatnonzero(np.diff(mine[:, 2].cumsum() // STEPS_AT_ONCE)) + 1)
        for at in rng.permutation(len(epoch)):
            if done < likes and len(epoch[at]):
                found.append(epoch[at])
                done += epoch[at][:, 2].sum()
    return found


class Step(NamedTuple):
    entries: Array  # of `liked` [pieces, steps], oldest first
    filled: Array  # whether a piece has that step
    wanted: Array  # the entry of each step's answer
    items: Array  # the answers and their rivals
    answers: Array  # [pieces, steps]: places in `items`, or -1
    offsets: Array  # [items], for their scores

    @classmethod
    def of(cls, liked: Rows, pieces: Array, shares: Array, ever_liked: Array, seed: int) -> Step:
        """`shares` are the items' shares of all likes. A search is a step, and never an answer."""
        users, firsts, lengths = pieces.T
        rng, steps = np.random.default_rng([seed, *pieces[:4].ravel()]), np.arange(lengths.max())
        filled, newest = steps < lengths[:, None], liked.bounds[users][:, None]
        entries = np.maximum(firsts[:, None] - steps, newest)
        ahead = np.where(rng.random(filled.shape) < SKIPPING, rng.integers(1, REACH + 1, filled.shape), 1)
        wanted = np.maximum(entries - ahead, newest)
        asked = filled & (liked.columns[wanted] >= 0)
        # The answers serve as each other's negatives, beside some that are drawn evenly from all that is liked.
        named = np.append(liked.columns[wanted[asked]], rng.choice(ever_liked, NEGATIVES))
        items, places = np.unique(named, return_inverse=True)
        answers = np.full(filled.shape, -1)
        answers[asked] = places[:-NEGATIVES]
        drawn = -np.expm1(-asked.sum() * shares[items] - NEGATIVES / len(ever_liked))
        # The prior is what the tower need not learn, and the rest is the logQ correction (Yi et al., 2019).
        return cls(entries, filled, wanted, items, answers, np.log(shares[items] / drawn).astype(np.float32))
