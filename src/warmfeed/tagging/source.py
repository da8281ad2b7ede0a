"""What every source of candidate tags is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np

from warmfeed.data.choices import Effort
from warmfeed.data.settings import Fusion
from warmfeed.numerics.rows import Array, Gate, Rows, positions, top_products, top_scores
from warmfeed.signals.units import pairs
from warmfeed.tagging.batch import Batch, Encode, Examples, distinct

Learned: TypeAlias = dict[str, Array]
WEIGHTS = "weights/"  # what a network keeps only to be trained further
MEASURED = 100  # tags of an item that a source keeps a score for


class Found(NamedTuple):
    """Distinct tags of each item, the best first, with the items in ascending order."""

    items: Array
    tags: Array  # uint64
    values: Array  # float32 [features, entries]; the first is a rough chance that the tag is right
    spelled: Mapping[int, str] = {}  # the names of tags that are in no table and no text

    @classmethod
    def of(cls, items: Array, tags: Array, *values: Array) -> Found:
        """From entries in any order. Of a repeated tag, the best counts."""
        order = np.argsort(-values[0], kind="stable")
        order = order[distinct(items[order], tags[order])]
        return cls(items[order], tags[order], np.array(values, np.float32)[:, order])

    @classmethod
    def ranked(cls, best: Rows, tags: Array, *others: Rows) -> Found:
        """From rows over a table of tags that are in order already. The others give further features."""
        values = np.array([best.values, *(best.lookup(other) for other in others)], np.float32)
        return cls(best.owners, tags[best.columns], values)

    @property
    def places(self) -> Array:
        return np.arange(len(self.items)) - self.items.searchsorted(self.items)

    def lookup(self, items: Array, tags: Array) -> Array:
        """The values [features, entries] of any tags, with zeros for those not found."""
        mine = pairs(self.items, self.tags)
        order = mine.argsort()
        return np.pad(self.values[:, order], ((0, 0), (0, 1)))[:, positions(mine[order], pairs(items, tags))]


@dataclass(frozen=True)
class Training:
    effort: Effort = "quick"
    threads: int = 1
    encode: Encode | None = None
    checkpoints: Path | None = None  # a folder for this one run of training
    start: Mapping[str, Learned] = field(default_factory=dict)  # what networks learned from most of the same items
    name: Encode | None = None  # the image model's text side
    fusion: Fusion = "both"
    earlier: Mapping[str, Learned] = field(default_factory=dict)  # by the sources before this one, from these items


class Source(ABC):
    """A source is what it learned, which is plain arrays."""

    name: ClassVar[str]
    model: ClassVar[str] = ""  # another source whose learning this one shares
    needs: ClassVar[tuple[str, ...]] = ()  # earlier sources, whose finds it reads in the batch's `found`
    features: ClassVar[tuple[str, ...]] = ("chance",)
    places: ClassVar[int]  # candidates that it offers for an item
    trust: ClassVar[float] = 1.0  # the factor on its chances where there are too few items for a ranker
    encoded: ClassVar[bool] = False  # whether it reads the text encoder's vectors, which the quick tagger skips
    neural: ClassVar[bool] = False
    pictured: ClassVar[bool] = False  # whether it reads the image encoder's vectors, which the quick tagger skips too
    worded: ClassVar[bool] = False  # whether it needs that model's text side

    @classmethod
    def learn(cls, examples: Examples, training: Training) -> Learned:
        return {}

    def __init__(self, learned: Learned) -> None:
        self.learned = learned

    @abstractmethod
    def find(self, batch: Batch) -> Found: ...

    def measure(self, batch: Batch, found: Found, items: Array, tags: Array) -> Array:
        """Features [features, candidates] of any candidates, whoever proposed them."""
        return found.lookup(items, tags)

    def rows(self, name: str) -> Rows:
        return Rows(*(self.learned[f"{name}.{part}"] for part in Rows._fields))


def stored(name: str, rows: Rows) -> Learned:
    return {f"{name}.{part}": array for part, array in rows._asdict().items()}


def best_products(left: Rows, right: Rows, width: int, k: int = MEASURED) -> Rows:
    return top_products(left, right, Gate.open(width, Rows.empty(left.height)), k)


def best_scores(scores: Array, k: int = MEASURED) -> Rows:
    return top_scores(np.ascontiguousarray(scores, np.float32), Gate.open(scores.shape[1], Rows.empty(len(scores))), k)


def of_known(table: Array, wanted: Array, values: Array) -> Array:
    """`values` [..., table] for each wanted code, with zeros for those that the sorted table lacks."""
    at = positions(table, wanted)
    return values[..., at] * (at >= 0) if len(table) else np.zeros((*values.shape[:-1], len(wanted)), values.dtype)
