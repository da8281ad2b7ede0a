"""Candidates for items that their sources never saw, which is what the ranker must learn from.

One author's items share tags, so most authors are held out whole. The others are split, as known authors are in use.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from warmfeed.numerics.rows import Array
from warmfeed.numerics.threads import in_parallel
from warmfeed.tagging.batch import Batch, Examples
from warmfeed.tagging.candidates import Candidates, Names, gather
from warmfeed.tagging.source import Learned, Source, Training
from warmfeed.tagging.sources import SOURCES

log = logging.getLogger(__name__)

FOLDS = 5
LARGEST_FOLD = 9_000  # items
HELD_OUT = 11_000  # items, from which a further fold is not worth training every source again
SPLIT_AUTHORS = 0.25
PROLIFIC = 0.05  # an author with this share of all items is always split
STRIPPED = 0.2  # of the items with a picture are asked about again without it, and as many without their text
CHUNK = 128  # items


@dataclass(frozen=True)
class Holdout:
    examples: Examples
    candidates: Candidates
    hits: Array  # bool [candidates]
    halves: Array  # bool [items]; an author's are all in one
    learned: dict[str, Learned]  # by the last fold
    forms: Array  # [items]: 0, or for a copy that was asked about without its pictures 1, and without its text 2

    @property
    def intact(self) -> Array:
        return self.forms == 0

    @property
    def mute(self) -> Array:
        return self.forms == 2


def learn(names: Sequence[str], examples: Examples, training: Training) -> dict[str, Learned]:
    learned: dict[str, Learned] = {}
    for name in names:
        if not SOURCES[name].model:
            learned[name] = SOURCES[name].learn(examples, replace(training, earlier=learned))
    return learned


def bind(names: Sequence[str], learned: Mapping[str, Learned]) -> dict[str, Source]:
    return {name: SOURCES[name](learned[SOURCES[name].model or name]) for name in names}


def chunks(batch: Batch) -> list[Array]:
    """The rows, in groups of like length."""
    order = batch.texts.sizes.argsort(kind="stable")
    return [order[start : start + CHUNK] for start in range(0, batch.size, CHUNK)]


def hold_out(examples: Examples, complete: Array, names: Sequence[str], training: Training) -> Holdout:
    """Only items whose tags are `complete` are held out, since a tag that the others lack may be right."""
    rng, groups = np.random.default_rng(0), examples.groups
    sizes, count = np.bincount(groups), max(FOLDS, examples.size // LARGEST_FOLD)
    split = (rng.random(len(sizes)) < SPLIT_AUTHORS) | (sizes > PROLIFIC * examples.size)
    units = np.unique(np.where(split[groups], len(sizes) + np.arange(examples.size), groups), return_inverse=True)[1]
    turns = rng.permutation(units.max() + 1)[units]
    folds, halves = turns % count, turns // count % 2 == 0
    # A caller may leave out the category, so the ranker has to know both cases.
    asked = examples.without_categories(rng.random(examples.size) < 0.5)
    parts: list[Candidates] = []
    held: list[Array] = []
    forms: list[int] = []
    for fold in range(count):
        inner, rows = examples.take(np.flatnonzero(folds != fold)), np.flatnonzero((folds == fold) & complete)
        log.info("Learning tags from %s items, with %s held out", f"{inner.size:,}", f"{len(rows):,}")
        folder = training.checkpoints and training.checkpoints / f"fold-{fold}"
        learned = learn(names, inner, replace(training, checkpoints=folder))
        sources, known = bind(names, learned), Names(inner.tags, inner.names)
        for form, some, batch in _forms(asked.batch, rows, rng):
            pieces = chunks(batch)
            parts += in_parallel(partial(_gathered, sources, known, batch), pieces, training.threads)
            held += [some[piece] for piece in pieces]
            forms += [form] * len(some)
        if forms.count(0) >= HELD_OUT:
            break
    order = np.concatenate(held)
    candidates = Candidates.stack(parts, np.split(np.arange(len(order)), np.cumsum(list(map(len, held)))[:-1]))
    tested = examples.take(order)
    hits = tested.has(candidates.items, candidates.tags)
    return Holdout(tested, candidates, hits, halves[order], learned, np.array(forms))


def _forms(whole: Batch, rows: Array, rng: np.random.Generator) -> Iterator[tuple[int, Array, Batch]]:
    """The rows as they are. The ranker also has to know an item whose picture fails, or whose title says nothing."""
    yield 0, rows, whole.take(rows)
    if whole.pictures is not None:
        turns = np.where(whole.seen[rows], rng.random(len(rows)), 1)
        blind, mute = rows[turns < STRIPPED], rows[(turns >= STRIPPED) & (turns < 2 * STRIPPED)]
        if len(blind):
            yield 1, blind, whole.take(blind).without_pictures(whole.pictures.shape[2])
        if len(mute):
            yield 2, mute, whole.take(mute).without_text()


def _gathered(sources: Mapping[str, Source], known: Names, batch: Batch, rows: Array) -> Candidates:
    return gather(sources, batch.take(rows), known)[0]
