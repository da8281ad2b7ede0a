"""One typed graph of items, the tags, categories, authors, clusters and other nodes that they have, and Swing's links.

Every node has a fixed number of places for edges, so expanding a history is an array lookup and a tag on every item
costs no more than any other. Node 0 is none, the entities follow, and then come the items, so new ones only add rows.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from warmfeed.numerics.rows import Array, Rows, places_in
from warmfeed.numerics.terms import Terms

FIELDS = ("tags", "authors", "graph", "clusters")
LINKED, KNOWN = 5, 7  # an item's places for Swing's links, and for entities
MOST_ENTITIES, RELATIONS = 30_000, 32  # rarer relations share the last number; each also has an inverse
NONE, SWING, PREDICTED = range(3)


class Edges(NamedTuple):
    """Each [..., places], with the heaviest edges first within the links and within the entities."""

    tails: Array  # int32
    relations: Array  # int8
    weights: Array  # float32, up to 1, and 0 at an empty place

    def of(self, heads: Array, places: slice | Array = slice(None)) -> Edges:
        return Edges(*(array[heads][..., places] for array in self))


class Entities(NamedTuple):
    """The terms that are nodes. A term keeps its number as the catalogue grows."""

    fields: Array  # the place in `FIELDS`
    terms: Array
    relations: Array  # by which an item has it

    @classmethod
    def of(cls, terms: Mapping[str, Terms], imported: pl.DataFrame) -> Entities:
        """The commonest that link anything. `imported` has a row for each `node` and `relation` of each item."""
        usual = imported.group_by("node").agg(pl.col("relation").mode().min())
        parts = []
        for number, field in enumerate(FIELDS):
            held = terms[field]
            rows = held.names.to_frame("node").with_columns(
                field=pl.lit(number),
                term=pl.int_range(held.width),
                items=np.bincount(held.held.columns, None, held.width),
            )
            labelled = rows.with_columns(relation=pl.col("node").str.extract(r"^(\w+: )"))
            parts.append(
                rows.join(usual, on="node", how="left", maintain_order="left") if field == "graph" else labelled
            )
        rows = pl.concat(parts).filter(pl.col("items") > 1).with_columns(pl.col("relation").fill_null(""))
        rows = rows.sort("items", descending=True, maintain_order=True).head(MOST_ENTITIES)
        place = pl.struct(-pl.col("items").sum().over("relation"), "relation").rank("dense") + PREDICTED
        rows = rows.select("field", "term", relation=place.clip(upper_bound=RELATIONS - 1))
        return cls(*(column.to_numpy().astype(np.int32) for column in rows))

    @property
    def first_item(self) -> int:
        return len(self.terms) + 1

    def names(self, terms: Mapping[str, Terms], nodes: Array) -> list[str]:
        return [terms[FIELDS[self.fields[node - 1]]].spelled[self.terms[node - 1]] for node in nodes.tolist()]


def knowledge(entities: Entities, terms: Mapping[str, Terms]) -> Edges:
    """Each item's edges to entities, and each entity's back to its newest items, with no links yet."""
    parts = []
    for number, field in enumerate(FIELDS):
        held, nodes = terms[field].held, np.zeros(terms[field].width, np.int32)
        mine = np.flatnonzero(entities.fields == number)
        nodes[entities.terms[mine]] = mine + 1
        known = held._replace(columns=nodes[held.columns]).where(nodes[held.columns] > 0)
        parts.append((known.owners, known.columns, known.values))
    items, nodes, chances = map(np.concatenate, zip(*parts, strict=True))
    size, counts = terms[FIELDS[0]].held.height, np.bincount(nodes, minlength=1)[nodes]
    # An entity tells most when it is neither on every item nor on next to none.
    weights = chances * np.log((size + 1) / counts) / np.log(size + 1) * counts / (counts + 3)
    relations = np.where(chances < 1, PREDICTED, entities.relations[nodes - 1])
    edges = Edges(*(np.zeros((entities.first_item + size, LINKED + KNOWN), kind) for kind in ("i4", "i1", "f4")))
    heads = items + entities.first_item
    # Each relation's best edge comes before any relation's second.
    turns = places_in(heads.astype(np.int64) * RELATIONS + relations, -weights)
    _fill(edges, heads, nodes, relations, weights, turns - weights, LINKED, KNOWN)
    _fill(edges, nodes, heads, relations + RELATIONS, weights, -items, 0, LINKED + KNOWN)
    return edges


def linked(edges: Edges, links: Rows, first_item: int) -> Edges:
    """With `links` [items x items, the strongest first]."""
    links, edges = links.head(LINKED), Edges(*map(np.copy, edges))
    weights = np.sqrt(links.values / links.values[links.bounds[links.owners]])
    at = links.owners + first_item, links.places
    edges.tails[at], edges.relations[at], edges.weights[at] = links.columns + first_item, SWING, weights
    return edges


def _fill(
    edges: Edges, heads: Array, tails: Array, relations: Array, weights: Array, keys: Array, first: int, count: int
) -> None:
    kept = (places := places_in(heads, keys)) < count
    for array, values in zip(edges, (tails, relations, weights), strict=True):
        array[heads[kept], first + places[kept]] = values[kept]
