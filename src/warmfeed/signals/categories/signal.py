"""The category signal. An item's own category stands, and one with none is given the classifier's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np
import polars as pl

from warmfeed.encoders.text import TextEncoder
from warmfeed.signals.categories.classifier import Classifier, Texts, makers_of
from warmfeed.signals.categories.tree import Tree
from warmfeed.signals.passages import Passages
from warmfeed.signals.shelf import Shelf


class Categories:
    """Gives `category` and `category_confidence`. What is stored goes only as deep as the classifier is sure."""

    name: ClassVar[str] = "categories"

    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._untrained: tuple[object, Classifier] | None = None

    @cached_property
    def trained(self) -> Classifier | None:
        return Classifier(saved) if (saved := self._shelf.model(self.name)) else None

    def read(self, passages: Passages) -> list[pl.Series]:
        return self._chosen(passages, self.trained) if self.trained else []

    def among(self, passages: Passages, seeds: Mapping[str, Sequence[str]]) -> list[pl.Series]:
        """From these names, with any seed words: by the trained classifier if it knows them all, else by meaning."""
        if self.trained and self.trained.tree.shares(list(seeds), exactly=False).any(axis=1).all():
            return self._chosen(passages, self.trained, Tree.of((), seeds))
        needed = passages.encoder and passages.items["category"].has_nulls() and any(passages.texts)
        return self._chosen(passages, self._by_names(seeds, passages.encoder) if passages.encoder and needed else None)

    def _chosen(self, passages: Passages, classifier: Classifier | None, among: Tree | None = None) -> list[pl.Series]:
        items, least = passages.items, 0 if passages.guessing else self._shelf.settings.signals.category_confidence
        names, sure = items["category"].cast(pl.String).to_list(), np.where(items["category"].is_null(), np.nan, 1)
        if classifier and len(rows := np.flatnonzero(np.isnan(sure))):
            texts = Texts(passages.texts, items["language"].to_numpy(), classifier.vectors(passages), makers_of(items))
            under = np.sign(classifier.tree.shares(among.leaves, exactly=False)) if among else None
            chances, fits = classifier.chances(texts.take(rows), None if under is None else under.sum(axis=0) > 0)
            chances = chances * fits[:, None] if under is None else chances @ under.T
            found, sure[rows] = (among or classifier.tree).surest(chances, max(least, 1e-9))
            for row, name in zip(rows.tolist(), found, strict=True):
                names[row] = name
        return [pl.Series("category", names, pl.String), pl.Series("category_confidence", sure, nan_to_null=True)]

    def _by_names(self, seeds: Mapping[str, Sequence[str]], encoder: TextEncoder) -> Classifier:
        if (held := self._untrained) is None or held[0] != (seeds, encoder.space):
            held = self._untrained = (seeds, encoder.space), Classifier.untrained(seeds, encoder)
        return held[1]
