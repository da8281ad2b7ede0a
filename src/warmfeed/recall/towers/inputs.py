"""What a tower reads of a catalogue and of a history, alike in training and in use."""

from __future__ import annotations

from collections.abc import Sequence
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
from warmfeed.recall.trail import Query

LENGTH = 20  # the newest likes that are read
MOST_IDS = 60_000  # the most liked items have an embedding of their own
ENTITIES = slice(LINKED, None)
SECOND_HOP = np.array([0, 1, LINKED])  # the places that are followed from a tail
LATEST = 0.05  # of the liked items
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
        entities = Entities.of(catalog.terms, imported.cast(pl.String))._asdict()
        groups = learn_spaces(catalog) | flattened({"entities": entities})
        return cls(catalog, groups | {"liked": most_liked(liked, catalog.size)})

    @cached_property
    def entities(self) -> Entities:
        return Entities(**group_of(self.learned, "entities"))

    @cached_property
    def contents(self) -> Array:
        """Zero for entities."""
        return np.pad(contents_of(self.catalog, self.learned), ((self.entities.first_item, 0), (0, 0)))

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


def most_liked(liked: Rows, items: int) -> Array:
    fans = np.bincount(liked.columns, minlength=items)
    return np.argsort(-fans, kind="stable")[: min(MOST_IDS, np.count_nonzero(fans))].astype(np.int32)


def learn_spaces(catalog: Catalog) -> Learned:
    joining = content.learn(catalog)
    spaces = {name: principal_axes(vectors, DIMENSIONS) for name, vectors in _spaces(catalog, joining)}
    return flattened({"joining": joining} | spaces)


def contents_of(catalog: Catalog, learned: Learned) -> Array:
    """Float32 [items, dimensions]: a zero, so that there is a dimension, the content vector, and the user's own."""
    blocks = [np.zeros((catalog.size, 1), np.float32)]
    for name, vectors in _spaces(catalog, group_of(learned, "joining")):
        blocks += [projected(vectors, space)] if (space := group_of(learned, name)) else []
    return np.hstack(blocks)


def query_contents(queries: Sequence[Query], learned: Learned, dimensions: int) -> Array:
    """Each as the `contents_of` an item with that title and nothing else."""
    contents, space = np.zeros((len(queries), dimensions), np.float32), group_of(learned, "content")
    encoded = {row: query.vector for row, query in enumerate(queries) if query.vector is not None}
    vectors = content.of_texts(np.array(list(encoded.values())), group_of(learned, "joining")) if encoded else None
    if space and vectors is not None:
        contents[list(encoded), 1 : 1 + space["axes"].shape[1]] = projected(vectors, space)
    return contents


def _spaces(catalog: Catalog, joining: Learned) -> list[tuple[str, Array]]:
    spaces = {"content": content.vectors(catalog, joining), "own": catalog.space("vector")}
    return [(name, vectors) for name, vectors in spaces.items() if vectors is not None]


def expanded(heads: Array, edges: Edges, places: slice | Array = slice(None)) -> dict[str, Array]:
    """Nodes with their edges, by the names that a tower takes them under."""
    near = edges.of(heads, places)
    numbers = {"heads": heads, "tails": near.tails, "relations": near.relations}
    return {name: array.astype(np.int64) for name, array in numbers.items()} | {"weights": near.weights}


def log_prior(activity: Activity, catalog: Catalog) -> Array:
    """How likely each item is to be liked next by anyone. A tower learns only how a history changes that.

    A new item is expected to draw what the latest to find their first fans do.
    """
    liked, new = np.flatnonzero(activity.fans), activity.new(catalog)
    latest = liked[np.argsort(-activity.debut[liked], kind="stable")[: int(LATEST * len(liked)) + 1]]
    hope = min(activity.trend[latest].sum() / max(len(latest), 1), 1 / max(int(new.sum()), 1))
    return np.log(np.maximum(activity.trend, hope * new) + 0.3 / max(catalog.size, 1)).astype(np.float32)
