"""What a tower reads of a catalogue and of a history, alike in training and in use."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from warmfeed.graph.typed import LINKED, Edges, Entities, knowledge, linked
from warmfeed.numerics.packing import flattened, group_of
from warmfeed.numerics.rows import Array, Rows
from warmfeed.numerics.spaces import principal_axes, projected
from warmfeed.recall import content
from warmfeed.recall.activity import Activity
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.channel import Learned

LENGTH = 20  # the newest likes that are read
MOST_IDS = 60_000  # the most liked items have an embedding of their own
ENTITIES = slice(LINKED, None)
SECOND_HOP = np.array([0, 1, LINKED])  # the places that are followed from a tail
DIMENSIONS = 128  # of the content vector, and of the user's own


class Design(NamedTuple):
    aggregator: Literal["", "ripple", "kgat", "sgga", "sggga"] = ""
    hops: int = 1
    # For finding out what the graph adds:
    swing: bool = True
    knowledge: bool = True
    shuffled: bool = False
    seed: int = 0

    @property
    def places(self) -> slice:
        """Of an anchor's edges, those that are looked up."""
        return slice(None if self.aggregator else 1)


# From the cheapest to train and to ask.
DESIGNS = {
    "sequence": Design(),
    "gadm-ripple": Design("ripple"),
    "gadm-ripple-2": Design("ripple", hops=2),
    "gadm-kgat": Design("kgat"),
    "sgga": Design("sgga"),
    "sggga": Design("sggga"),
}


@dataclass(frozen=True)
class Nodes:
    """A catalogue as the towers see it. What was `learned` of it holds for any later state of it."""

    catalog: Catalog
    learned: Learned

    @classmethod
    def learn(cls, catalog: Catalog, liked: Rows) -> Nodes:
        imported = catalog.frame.select(node="nodes", relation="relations").explode("node", "relation").drop_nulls()
        groups = {"joining": content.learn(catalog)}
        groups |= {name: principal_axes(vectors, DIMENSIONS) for name, vectors in _spaces(catalog, groups["joining"])}
        groups["entities"] = Entities.of(catalog.terms, imported.cast(pl.String))._asdict()
        fans = np.bincount(liked.columns, minlength=catalog.size)
        most = np.argsort(-fans, kind="stable")[: min(MOST_IDS, np.count_nonzero(fans))]
        return cls(catalog, flattened(groups) | {"liked": most.astype(np.int32)})

    @cached_property
    def entities(self) -> Entities:
        return Entities(**group_of(self.learned, "entities"))

    @cached_property
    def contents(self) -> Array:
        """Float32 [nodes, dimensions], which are zero for entities and have at least one dimension."""
        blocks = [np.zeros((self.catalog.size, 1), np.float32)]
        for name, vectors in _spaces(self.catalog, group_of(self.learned, "joining")):
            blocks += [projected(vectors, space)] if (space := group_of(self.learned, name)) else []
        return np.pad(np.hstack(blocks), ((self.entities.first_item, 0), (0, 0)))

    @cached_property
    def ids(self) -> Array:
        """Each node's row among the embeddings, or 0 for none."""
        first, liked = self.entities.first_item, self.learned["liked"]
        ids = np.pad(np.arange(first), (0, self.catalog.size))
        ids[first + liked] = first + np.arange(len(liked))
        return ids

    @cached_property
    def _knowledge(self) -> Edges:
        return knowledge(self.entities, self.catalog.terms)

    def edges(self, design: Design, links: Rows) -> Edges:
        first = self.entities.first_item
        edges = linked(self._knowledge, links if design.swing else Rows.empty(0), first)
        if not (design.aggregator and design.knowledge):
            for array in edges:
                array[:, ENTITIES] = 0
        if design.shuffled:  # each item gets the edges of another
            order = first + np.random.default_rng(design.seed).permutation(self.catalog.size)
            for array in edges:
                array[first:] = array[order]
        return edges


def _spaces(catalog: Catalog, joining: Learned) -> list[tuple[str, Array]]:
    spaces = {"content": content.vectors(catalog, joining), "own": catalog.space("vector")}
    return [(name, vectors) for name, vectors in spaces.items() if vectors is not None]


def expanded(heads: Array, edges: Edges, places: slice | Array = slice(None)) -> dict[str, Array]:
    """Nodes with their edges, by the names that a tower takes them under."""
    near = edges.of(heads, places)
    numbers = {"heads": heads, "tails": near.tails, "relations": near.relations}
    return {name: array.astype(np.int64) for name, array in numbers.items()} | {"weights": near.weights}


def log_prior(activity: Activity, size: int) -> Array:
    """How likely each item is to be liked next by anyone. A tower learns only how a history changes that."""
    return np.log(activity.trend + 0.3 / max(size, 1)).astype(np.float32)
