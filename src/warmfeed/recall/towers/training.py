"""Teaching a tower what users like next, and exporting it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from warmfeed.graph.swing import swing
from warmfeed.graph.typed import LINKED, Edges
from warmfeed.nn.export import exported
from warmfeed.nn.loop import Plan, fit, seeded, set_weights, weights_of
from warmfeed.numerics.packing import flattened
from warmfeed.numerics.rows import Array, Rows
from warmfeed.recall.channel import Learned
from warmfeed.recall.log import Histories
from warmfeed.recall.towers import sampling
from warmfeed.recall.towers.inputs import ENTITIES, SECOND_HOP, Design, Nodes, expanded
from warmfeed.recall.towers.network import WIDTH, Tower

RATE = 8e-3
FOLDS = 4


@dataclass(frozen=True)
class Lessons:
    """Users' likes as a tower learns from them."""

    nodes: Nodes
    histories: Histories

    @cached_property
    def liked(self) -> Rows:
        return self.histories.liked

    def links(self, users: Array | slice = slice(None)) -> Rows:
        return swing(self.liked.take(np.arange(self.liked.height)[users]).to_matrix(self.nodes.catalog.size), LINKED)

    @cached_property
    def fold_links(self) -> list[Rows]:
        """Links that a user helped to make would give their next like away, so each fold has those of the others."""
        return [self.links(np.arange(self.liked.height) % FOLDS != fold) for fold in range(FOLDS)]

    @cached_property
    def all_links(self) -> Rows:
        return self.links()

    @cached_property
    def shares(self) -> Array:
        return np.bincount(self.liked.columns, minlength=self.nodes.catalog.size) / len(self.liked.columns)

    @property
    def size(self) -> int:
        """The likes that follow another."""
        return sampling.followers(self.liked)

    def trained(
        self,
        name: str,
        design: Design,
        likes: float,
        threads: int,
        start: Learned | None = None,
        users: int | None = None,
    ) -> Learned:
        """The weights after so many `likes` of the first `users`. Going on from a `start` takes a lower rate."""
        rng = np.random.default_rng(design.seed)
        graphs = [
            self.nodes.edges(design, links) for links in (self.fold_links if design.aggregator else [Rows.empty(0)])
        ]
        batches, shares = sampling.batches(self.liked, likes, FOLDS, rng, users), self.shares

        def inputs(pieces: Array) -> dict[str, Array]:
            return self._inputs(pieces, design, graphs[pieces[0, 0] % len(graphs)], shares)

        with seeded(threads, design.seed):
            tower = self._tower(design, start)
            fit(tower, Plan(f"{name} channel", batches, inputs, RATE * (0.5 if start else 1), halved=False))
        return weights_of(tower)

    def learned(self, design: Design, weights: Learned) -> Learned:
        """What the channel is bound from."""
        with seeded(1), torch.no_grad():
            tower = self._tower(design, weights).eval()
            nodes = {"ids": self.nodes.ids[:2], "contents": self.nodes.contents[:2]}
            graphs = {
                "nodes": exported(tower, "nodes", nodes, ["vectors"]),
                "targets": exported(tower, "targets", _sample(2), ["vectors"]),
                "users": exported(tower, "users", _sample(2, 3), ["users", "shares"]),
            } | ({"hopped": exported(tower, "hopped", _sample(2), ["vectors"])} if design.hops > 1 else {})
        links = self.all_links if design.aggregator else Rows.empty(0)
        return self.nodes.learned | graphs | flattened({"links": links._asdict()})

    def _tower(self, design: Design, start: Learned | None) -> Tower:
        tower = Tower(design, int(self.nodes.ids.max()) + 1, self.nodes.contents.shape[1])
        if start:  # which may be of another design
            set_weights(tower, weights_of(tower) | start)
        return tower

    def _inputs(self, pieces: Array, design: Design, edges: Edges, shares: Array) -> dict[str, Array]:
        step = sampling.Step.of(self.liked, pieces, shares, self._ever_liked, design.seed)
        first_item = self.nodes.entities.first_item
        graphs = {
            "users": expanded((self.liked.columns[step.entries] + first_item) * step.filled, edges, design.places),
            "targets": expanded(step.items + first_item, edges, ENTITIES if design.aggregator else design.places),
        }
        named = [(method, name) for method in graphs for name in ("heads", "tails")]
        if design.hops > 1:
            tails, (graphs["users"]["tails"],) = self._numbered([graphs["users"]["tails"]])
            graphs["hopped"] = expanded(tails, edges, SECOND_HOP)
            named[1:2] = ("hopped", "heads"), ("hopped", "tails")
        nodes, numbers = self._numbered([graphs[method][name] for method, name in named])
        arrays = flattened(graphs) | dict(zip(map("/".join, named), numbers, strict=True))
        table = {"ids": self.nodes.ids[nodes], "contents": self.nodes.contents[nodes]}
        return arrays | table | {"answers": step.answers, "offsets": step.offsets}

    def _numbered(self, arrays: list[Array]) -> tuple[Array, list[Array]]:
        """The nodes that occur, so that a step computes only those, and the arrays as places among them."""
        used, places = np.zeros(len(self.nodes.ids), bool), np.empty(len(self.nodes.ids), np.int64)
        for array in arrays:
            used[array] = True
        places[nodes := np.flatnonzero(used)] = np.arange(np.count_nonzero(used))
        return nodes, [places[array] for array in arrays]

    @cached_property
    def _ever_liked(self) -> Array:
        return np.flatnonzero(self.shares)


def _sample(*shape: int) -> dict[str, Array]:
    vectors = {"heads": np.ones((*shape, WIDTH), np.float32), "tails": np.ones((*shape, 4, WIDTH), np.float32)}
    return vectors | {"relations": np.ones((*shape, 4), np.int64), "weights": np.ones((*shape, 4), np.float32)}
