"""The language signal: a declared one, or else that of a model from the user's own examples, or else the built-in."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import polars as pl

from warmfeed.data.errors import InputError
from warmfeed.metrics.calibration import softmax, stacked
from warmfeed.numerics.packing import flattened, group_of
from warmfeed.numerics.rows import Array, Rows
from warmfeed.signals import grams
from warmfeed.signals.language import UNDETERMINED, identified, language_code, plain
from warmfeed.signals.passages import Passages, item_texts
from warmfeed.signals.scripts import main_script, usual_scripts
from warmfeed.signals.shelf import Saved, Shelf

LEAST, MOST = 20, 100_000  # examples of a language, and in all
SMOOTHING = {"grams": 0.05, "words": 0.1}
USUAL_SAYS = np.array([1.0, 0.15, 1.0])  # of the classifier, and of naive Bayes over grams and over words
HELD_OUT = 8  # one in
FAINT, WEAK = 0.43, 0.15  # a share of the usual lead of a text's language, and a chance


class Language:
    """Gives `language` and `language_confidence`. A trained model is asked only about the scripts of its examples."""

    name: ClassVar[str] = "language"

    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf

    @cached_property
    def _model(self) -> Saved | None:
        return self._shelf.model(self.name)

    def read(self, passages: Passages) -> list[pl.Series]:
        declared = passages.items["language"].cast(pl.String)
        codes = {name: language_code(name) for name in declared.drop_nulls().unique()}
        languages = declared.replace_strict(codes, default=None, return_dtype=pl.String).alias("language")
        rows = languages.is_null().arg_true()
        found = self.identified([passages.texts[row] for row in rows])
        confidences = np.ones(len(languages), np.float32)
        confidences[rows] = [min(sure, 1) for _, sure in found]
        languages = languages.scatter(rows, pl.Series([code for code, _ in found], dtype=pl.String))
        return [languages, pl.Series("language_confidence", confidences)]

    def identified(self, texts: Sequence[str]) -> list[tuple[str, float]]:
        found = [identified(text) for text in texts]
        if not texts or (model := self._model) is None:
            return found
        languages, plains = model.manifest["languages"], [plain(text) for text in texts]
        rows = [row for row, text in enumerate(plains) if main_script(text) in model.manifest["scripts"]]
        views = _views([plains[row] for row in rows], model.arrays)
        chances = softmax(np.tensordot(model.arrays["says"], views, 1))
        leads = views[0, np.arange(len(rows)), chances.argmax(axis=1)] / model.manifest["usual_lead"]
        for row, own, lead in zip(rows, chances, leads.tolist(), strict=True):
            # It cannot know a language that it was not taught, such as English among romanised ones.
            code, sure = found[row]
            if code in (*languages, UNDETERMINED) or lead >= FAINT * sure:
                found[row] = (languages[own.argmax()], float(own.max())) if own.max() >= WEAK else (UNDETERMINED, 0.0)
        return found


def item_languages(items: pl.DataFrame) -> pl.Series:
    """By the built-in model."""
    return Language(Shelf()).read(Passages(items, None))[0]


def learn_languages(examples: pl.DataFrame, source: str, shelf: Shelf) -> dict[str, Any]:
    rows = examples.select("language", text=item_texts(examples)).drop_nulls().unique("text", maintain_order=True)
    if unknown := [name for name in rows["language"].unique(maintain_order=True) if not language_code(name)]:
        raise InputError(f"{source}: {unknown[0]!r:.60} names no language.")
    rows = rows.sample(min(rows.height, MOST), shuffle=True, seed=0)
    languages, numbers = np.unique([str(language_code(name)) for name in rows["language"]], return_inverse=True)
    if len(languages) < 2 or np.bincount(numbers).min() < LEAST:
        counts = ", ".join(f"{count:,} in {code}" for code, count in zip(languages, np.bincount(numbers), strict=True))
        raise InputError(
            f"It takes a title and a language for {LEAST} texts in each of two languages or more. "
            f"{source} has {counts or 'none'}."
        )
    texts, targets = np.array([plain(text) for text in rows["text"]], object), np.eye(len(languages))[numbers]
    held = np.arange(len(texts)) % HELD_OUT == 0
    views = _views(texts[held].tolist(), _fitted(texts[~held].tolist(), targets[~held]))
    says = stacked(views, targets[held], USUAL_SAYS)
    manifest = {"languages": languages.tolist(), "scripts": usual_scripts(texts.tolist())}
    manifest["usual_lead"] = max(float(np.median(views[0].max(axis=1))), 1e-3)
    shelf.keep(Language.name, Saved(manifest, _fitted(texts.tolist(), targets) | {"says": says}))
    right = np.tensordot(says, views, 1).argmax(axis=1) == numbers[held]
    return {"examples": len(texts), "languages": languages.tolist(), "holdout_accuracy": float(right.mean())}


def _bags(texts: Sequence[str]) -> dict[str, Rows]:
    return {"grams": grams.grams_of(texts), "words": grams.words_of(texts)}


def _fitted(texts: Sequence[str], targets: Array) -> dict[str, Array]:
    groups = {}
    for name, bag in _bags(texts).items():
        groups[name] = known = grams.vocabulary(bag, targets.shape[1], rare=name == "words")
        rows, width = grams.weighed(bag, known), len(known["grams"])
        counts = rows.weighted(np.ones_like(rows.values)).to_matrix(width).T @ targets + SMOOTHING[name]
        known["bayes"] = np.log(counts / counts.sum(axis=0), dtype=np.float32)
        if name == "grams":
            known["weights"] = grams.fit(rows, width, targets, np.ones(len(texts)))
    return flattened(groups)


def _views(texts: Sequence[str], arrays: dict[str, Array]) -> Array:
    """Scores [as in `USUAL_SAYS`, texts, languages]."""
    bags, known = _bags(texts), {name: group_of(arrays, name) for name in SMOOTHING}
    rows = {name: grams.weighed(bags[name], known[name]) for name in SMOOTHING}
    views = [grams.scores(rows[name], known[name]["bayes"]) for name in SMOOTHING]
    return np.array([grams.scores(rows["grams"], known["grams"]["weights"]), *views])
