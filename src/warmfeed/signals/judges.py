"""The judges of a text: of each fault, its sentiment and its lifetime. One that was trained has the last word."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np
import polars as pl

from warmfeed.metrics.calibration import chance
from warmfeed.numerics.rows import Array
from warmfeed.signals import cues
from warmfeed.signals.categories.classifier import MAKERS, Classifier, Texts
from warmfeed.signals.categories.tree import Tree
from warmfeed.signals.passages import Passages
from warmfeed.signals.scripts import main_script
from warmfeed.signals.shelf import Shelf

TEXT_FAULTS = ("clickbait", "spam", "offence", "garbled", "copy")
SENTIMENTS = ("negative", "neutral", "positive")
LIFETIMES = ("hours", "days", "weeks", "evergreen")
NO_YES = ("no", "yes")
LABELS = dict.fromkeys(TEXT_FAULTS, NO_YES) | {"sentiment": SENTIMENTS, "lifetime": LIFETIMES}
FURTHER_CUE = 0.3  # what a group's second phrase counts for
EXAMPLES_SAY = 3.0  # log odds of a text that is just like the examples
NEUTRAL = 0.8  # log odds, within which a text is neither
SURE = 0.8


class Judges:
    """Gives the chance of each of `TEXT_FAULTS`, any `lifetime` that the text tells, and if guessing the sentiment."""

    name: ClassVar[str] = "judges"

    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._lines: dict[tuple[str, str], tuple[Array, float]] = {}

    @cached_property
    def _trained(self) -> dict[str, Classifier]:
        return {name: Classifier(saved) for name in LABELS if (saved := self._shelf.model(name))}

    def read(self, passages: Passages) -> list[pl.Series]:
        found = self.chances(passages, [name for name in LABELS if passages.guessing or name != "sentiment"])
        columns = [pl.Series(name, found[name][:, 1], pl.Float32, nan_to_null=True) for name in TEXT_FAULTS]
        columns.append(_likeliest("lifetime", found["lifetime"], SURE))
        return columns + ([_likeliest("sentiment", found["sentiment"], 0)] if passages.guessing else [])

    def chances(self, passages: Passages, names: Sequence[str]) -> dict[str, Array]:
        """For each, [texts, its `LABELS`], with NaN where there is no text."""
        found, blank = self.untrained(passages, names), np.array([not text for text in passages.texts], bool)
        for name, chances in found.items():
            if (judge := self._trained.get(name)) and passages.texts:
                rows, own = _judged(judge, passages, LABELS[name], chances)
                # Reviewers see only doubtful cases, so their decisions alone, or a few labels, have half of the say.
                chances[rows] = own if judge.manifest["alone"] else (own + chances[rows]) / 2
            chances[blank] = np.nan
        return found

    def untrained(self, passages: Passages, names: Sequence[str]) -> dict[str, Array]:
        """Phrases count in the title, since ordinary descriptions are full of links and appeals."""
        said, texts = cues.built_in(), passages.titles
        groups = {name: [group for _, group in said[name].get("cues", ())] for name in LABELS}
        groups["lifetime"] = list(said["lifetime"]["texts"].values())
        table = cues.counts(texts, [group for some in groups.values() for group in some])
        counts = dict(zip(groups, np.hsplit(table, np.cumsum([*map(len, groups.values())])), strict=False))
        return {name: self._untrained(name, passages, counts[name]).astype(np.float32) for name in names}

    def _untrained(self, name: str, passages: Passages, counts: Array) -> Array:
        said = cues.built_in()[name]
        if name == "lifetime":
            places = np.array([LIFETIMES.index(lifetime) for lifetime in said["texts"]])
            return np.eye(len(LIFETIMES))[places[(counts > 0).argmax(axis=1)]] * counts.any(axis=1, keepdims=True)
        weights = np.array([weight for weight, _ in said.get("cues", ())])
        odds = said["bias"] + (counts.clip(max=1) + FURTHER_CUE * (counts - 1).clip(0, 3)) @ weights
        for weight, pattern in said.get("patterns", ()):
            odds += weight * pl.Series(passages.titles, dtype=pl.String).str.contains(pattern).to_numpy()
        if "yes" in said and (vectors := passages.vectors) is not None:
            direction, middle = self._line(name, passages)
            odds += (EXAMPLES_SAY * (vectors @ direction - middle)).clip(*said["reach"]) * passages.legible
        if name != "sentiment":
            return chance(np.column_stack([-odds, odds]))
        low, high = chance(2 * (-odds - NEUTRAL)), chance(2 * (odds - NEUTRAL))
        return np.column_stack([low, 1 - low - high, high])

    def _line(self, name: str, passages: Passages) -> tuple[Array, float]:
        """Along which the examples against are at -1 on average, and those in favour at 1."""
        assert passages.encoder is not None
        if (wanted := (name, passages.encoder.space)) not in self._lines:
            said = cues.built_in()[name]
            no, yes = (passages.encoder.encode(said[side], keep=passages.keep).mean(axis=0) for side in NO_YES)
            direction = 2 * (yes - no) / ((yes - no) ** 2).sum()
            self._lines[wanted] = direction, float(direction @ (yes + no) / 2)
        return self._lines[wanted]


def hints(untrained: Array, labels: Sequence[str], tree: Tree) -> Array:
    """What a trained judge starts from, as far as its holdout bears that out."""
    return np.log(untrained + 1e-3 + ~untrained.any(axis=1, keepdims=True)) @ tree.shares(labels)


def _judged(judge: Classifier, passages: Passages, labels: Sequence[str], untrained: Array) -> tuple[Array, Array]:
    """The rows in the scripts that it knows, and their chances."""
    rows = np.flatnonzero([main_script(text) in judge.manifest["scripts"] for text in passages.texts])
    makers = np.zeros((len(passages.texts), len(MAKERS)), np.uint64)
    read = judge.vectors(passages), makers, hints(untrained, labels, judge.tree)
    texts = Texts(passages.texts, passages.items["language"].to_numpy(), *read)
    chances = judge.chances(texts.take(rows))[0] @ judge.tree.shares(labels).T
    return rows[told := chances.any(axis=1)], chances[told]


def _likeliest(name: str, chances: Array, least: float) -> pl.Series:
    places = np.where(chances.max(axis=1) >= least, chances.argmax(axis=1), -1)
    return pl.Series(name, [*LABELS[name], None], pl.String).gather(places)
