"""The one protocol behind which every source of candidates stands."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Protocol, TypeAlias, runtime_checkable

from warmfeed.graph.links import links_of
from warmfeed.numerics.rows import Array, Gate, Rows
from warmfeed.recall.activity import Activity
from warmfeed.recall.batch import Batch
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.log import Histories

Learned: TypeAlias = dict[str, Array]


@dataclass(frozen=True)
class Corpus:
    """What a channel learns from."""

    catalog: Catalog
    activity: Activity
    liked: Rows  # users x items, newest first; the most recently active users first
    towers: Mapping[str, Learned] = field(default_factory=dict)  # trained beforehand, by name
    pooled: Mapping[str, Rows] = field(default_factory=dict)  # links by kind, where `liked` is one shard of several

    @classmethod
    def of(cls, catalog: Catalog, histories: Histories) -> Corpus:
        return cls(catalog, Activity.learn(histories, catalog.size), histories.liked)

    def links(self, kind: str) -> Rows:
        return self.pooled[kind] if self.pooled else links_of(kind, self.liked, self.catalog.size)

    @cached_property
    def together(self) -> Rows:
        """Items x items: what is liked within a few steps, in either order."""
        return self.links("together")


class Channel(Protocol):
    """A channel is what it learned, which is plain arrays, bound to a catalogue, which may have grown since."""

    name: ClassVar[str]
    features: ClassVar[tuple[str, ...]]  # what `measure` gives; the first is the channel's own score
    weight: ClassVar[float]  # its say in rank fusion
    places: ClassVar[tuple[int, int]]  # candidates that it offers, and further ones among new items
    optional: ClassVar[bool]  # whether a build may drop it: others cover new items and new users
    live: ClassVar[bool]  # whether it is bound anew whenever events arrive, and not only when items do

    @classmethod
    def learn(cls, corpus: Corpus) -> Learned: ...

    def __init__(self, learned: Learned, catalog: Catalog, activity: Activity) -> None: ...

    @property
    def idle(self) -> bool:
        """Whether it has nothing to go on, and can be left out."""

    def propose(self, batch: Batch, gate: Gate, k: int, k_new: int) -> Rows:
        """For each user, candidates that pass the gate, best first, with positive scores."""

    def measure(self, batch: Batch, candidates: Rows) -> Array:
        """Features [len(features), candidates] of any candidates, whoever proposed them."""

    def explain(self, batch: Batch, items: Rows) -> Sequence[str | None]:
        """A true reason for each item, or None where this channel has none."""


@runtime_checkable
class Prepares(Protocol):
    """A channel that is slow to bind."""

    def prepare(self) -> Learned:
        """What it made of its catalogue. A snapshot keeps that, and hands it back among what the channel learned."""
