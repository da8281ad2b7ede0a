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
from warmfeed.numerics.rows import Array, Rows, spans
from warmfeed.recall.channel import Learned
from warmfeed.recall.log import Histories
from warmfeed.recall.towers.inputs import ENTITIES, LENGTH, SECOND_HOP, Design, Nodes, expanded
from warmfeed.recall.towers.network import WIDTH, Tower

RATE = 8e-3
STEPS_AT_ONCE, NEGATIVES = 768, 256  # likes in a batch, and items that are drawn for all of them beside their answers
SHORT, SHORT_SHARE = 3, 0.25  # that share of histories is cut into pieces of so many likes
SKIPPING, REACH = 0.2, 5  # that share of the answers is not the next like, but one of the next few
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
        return int((self.liked.sizes - 1).clip(0).sum())

    def trained(self, name: str, design: Design, likes: float, threads: int, start: Learned | None = None) -> Learned:
        """The weights after so many `likes` in all. Going on from a `start` takes a lower rate."""
        rng = np.random.default_rng(design.seed)
        graphs = [
            self.nodes.edges(design, links) for links in (self.fold_links if design.aggregator else [Rows.empty(0)])
        ]
        batches, shares = self._batches(likes, rng), self.shares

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

    def _batches(self, likes: float, rng: np.random.Generator) -> list[Array]:
        """Pieces of histories, of one fold and like length: each a user, the entry of its oldest like, and a length."""
        batches: list[Array] = []
        users = np.flatnonzero(self.liked.sizes > 1)
        sizes, done = self.liked.sizes[users] - 1, 0
        while done < likes:
            longest = np.where(rng.random(len(users)) < SHORT_SHARE, SHORT, LENGTH)
            shift = np.where(sizes > longest, rng.integers(0, longest), 0)
            counts = -(-(sizes + shift) // longest)
            owners = np.arange(len(users)).repeat(counts)
            firsts = spans(np.zeros_like(counts), counts) * longest[owners] - shift[owners]
            firsts, lasts = firsts.clip(0), np.minimum(firsts + longest[owners], sizes[owners])
            pieces = np.stack([users[owners], self.liked.bounds[users[owners] + 1] - 1 - firsts, lasts - firsts], 1)
            epoch = []
            for fold in range(FOLDS):
                mine = pieces[pieces[:, 0] % FOLDS == fold]
                mine = mine[np.argsort(mine[:, 2] * rng.uniform(0.7, 1.3, len(mine)))]
                epoch += np.split(mine, np.flatnonzero(np.diff(mine[:, 2].cumsum() // STEPS_AT_ONCE)) + 1)
            for at in rng.permutation(len(epoch)):
                if done < likes and len(epoch[at]):
                    batches.append(epoch[at])
                    done += epoch[at][:, 2].sum()
        return batches

    def _inputs(self, pieces: Array, design: Design, edges: Edges, shares: Array) -> dict[str, Array]:
        (users, firsts, lengths), first_item = pieces.T, self.nodes.entities.first_item
        rng, steps = np.random.default_rng([design.seed, *pieces[:4].ravel()]), np.arange(lengths.max())
        filled, newest = steps < lengths[:, None], self.liked.bounds[users][:, None]
        entries = np.maximum(firsts[:, None] - steps, newest)
        ahead = np.where(rng.random(filled.shape) < SKIPPING, rng.integers(1, REACH + 1, filled.shape), 1)
        wanted = self.liked.columns[np.maximum(entries - ahead, newest)]
        graphs = {"users": expanded((self.liked.columns[entries] + first_item) * filled, edges, design.places)}

        # The answers serve as each other's negatives, beside some that are drawn evenly from all that is liked.
        items, places = np.unique(
            np.append(wanted[filled], rng.choice(self._ever_liked, NEGATIVES)), return_inverse=True
        )
        answers = np.full(filled.shape, -1)
        answers[filled] = places[:-NEGATIVES]
        drawn = -np.expm1(-filled.sum() * shares[items] - NEGATIVES / len(self._ever_liked))
        # The prior is what the tower need not learn, and the rest is the logQ correction (Yi et al., 2019).
        offsets = np.log(shares[items] / drawn).astype(np.float32)

        graphs["targets"] = expanded(items + first_item, edges, ENTITIES if design.aggregator else design.places)
        named = [(method, name) for method in graphs for name in ("heads", "tails")]
        if design.hops > 1:
            tails, (graphs["users"]["tails"],) = self._numbered([graphs["users"]["tails"]])
            graphs["hopped"] = expanded(tails, edges, SECOND_HOP)
            named[1:2] = ("hopped", "heads"), ("hopped", "tails")
        nodes, numbers = self._numbered([graphs[method][name] for method, name in named])
        arrays = flattened(graphs) | dict(zip(map("/".join, named), numbers, strict=True))
        table = {"ids": self.nodes.ids[nodes], "contents": self.nodes.contents[nodes]}
        return arrays | table | {"answers": answers, "offsets": offsets}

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
