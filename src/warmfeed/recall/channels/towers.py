"""The channels that read a history with a trained tower. `ranking.towers` trains them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from warmfeed.graph.typed import PREDICTED, Edges, Entities
from warmfeed.metrics.calibration import chance
from warmfeed.nn.session import Graph
from warmfeed.numerics.index import LIFT, Index
from warmfeed.numerics.packing import group_of
from warmfeed.numerics.rows import Array, Gate, Rows
from warmfeed.numerics.spaces import unit
from warmfeed.recall.activity import Activity
from warmfeed.recall.batch import Batch
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.channel import Corpus, Learned
from warmfeed.recall.reasons import by_way_of, citing
from warmfeed.recall.towers.inputs import DESIGNS, ENTITIES, LENGTH, SECOND_HOP, Design, Nodes, expanded, log_prior

_BLOCK = 16_384  # items
_USERS_AT_ONCE = 64
CLOSE = 0.3  # the cosine from which a reason may cite an anchor


@dataclass(frozen=True)
class Bound:
    entities: Entities
    edges: Edges
    table: Array  # float32 [nodes, width]
    reached: Array  # the same as tails, with any second hop
    index: Index
    users: Graph


class Trained(ABC):
    """A channel that multiplies a user's vector with items' vectors, both from a trained network."""

    name: ClassVar[str]
    features: ClassVar[tuple[str, ...]] = ("chance", "affinity", "standing")
    weight: ClassVar[float] = 1.0
    places: ClassVar[tuple[int, int]] = (35, 45)
    optional: ClassVar[bool] = True
    live: ClassVar[bool] = False

    @classmethod
    def learn(cls, corpus: Corpus) -> Learned:
        return corpus.towers.get(cls.name, {})

    def __init__(self, learned: Learned, catalog: Catalog, activity: Activity) -> None:
        self.learned, self.catalog, self.activity = learned, catalog, activity

    @property
    def idle(self) -> bool:
        return not self.learned

    @property
    @abstractmethod
    def index(self) -> Index:
        """Of the items' vectors, each with its log prior as a last dimension."""

    @abstractmethod
    def users(self, batch: Batch) -> Array:
        """Each user's vector, with a last dimension of 1; all zero with no history."""

    def propose(self, batch: Batch, gate: Gate, k: int, k_new: int) -> Rows:
        found = self.index.search(users := self.users(batch), gate, k, k_new)
        return found.weighted(chance(found.values - LIFT)).where(users[found.owners, -1] > 0)

    def measure(self, batch: Batch, candidates: Rows) -> Array:
        users, items = self.users(batch)[candidates.owners], self.index.vectors[candidates.columns]
        affinity = np.einsum("ij,ij->i", users[:, :-1], items[:, :-1])
        scores = affinity + items[:, -1]
        usual = self.users(batch)[:, :-1] @ self._usual
        return np.array([chance(scores) * users[:, -1], affinity, affinity - usual[candidates.owners]], np.float32)

    def prepare(self) -> Learned:
        return {"items": self.index.vectors[:, :-1]}

    @cached_property
    def _usual(self) -> Array:
        vectors = self.index.vectors
        return np.exp(vectors[:, -1]) @ vectors[:, :-1] / np.exp(vectors[:, -1]).sum()

    def _indexed(self, items: Array) -> Index:
        vectors = np.column_stack([items, log_prior(self.activity, self.catalog)])
        return Index.of(vectors, group_of(self.learned, "index"), self.activity.new(self.catalog))


class Tower(Trained):
    """Learned: `Nodes.learned`, Swing's `links`, the graphs `nodes`, `targets` and `users`, and any `index`."""

    def __init__(self, learned: Learned, catalog: Catalog, activity: Activity, design: Design | None = None) -> None:
        super().__init__(learned, catalog, activity)
        self.design = design or DESIGNS[self.name]

    @property
    def index(self) -> Index:
        return self.bound.index

    def users(self, batch: Batch) -> Array:
        return self.read(batch)[0]

    @cached_property
    def bound(self) -> Bound:
        """Made when first asked for, since the feed asks only one of the towers."""
        nodes = Nodes(self.catalog, self.learned)
        edges = nodes.edges(self.design, Rows(**group_of(self.learned, "links")))
        made = self.learned if "table" in self.learned else self._made(nodes, edges)
        reached, users = made.get("reached", made["table"]), Graph(self.learned["users"])
        return Bound(nodes.entities, edges, made["table"], reached, self._indexed(made["items"]), users)

    def prepare(self) -> Learned:
        hopped = {"reached": self.bound.reached} if self.design.hops > 1 else {}
        return super().prepare() | {"table": self.bound.table} | hopped

    def _made(self, nodes: Nodes, edges: Edges) -> Learned:
        table = Graph(self.learned["nodes"])(ids=nodes.ids, contents=nodes.contents)["vectors"]

        def through(method: str, first: int, places: slice | Array) -> Array:
            graph, blocks = (
                Graph(self.learned[method]),
                np.array_split(np.arange(first, len(table)), len(table) // _BLOCK + 1),
            )
            return np.vstack(
                [
                    graph(**_looked_up(expanded(heads, edges, places), table, table))["vectors"]
                    for heads in blocks
                    if len(heads)
                ]
            )

        hopped = {"reached": through("hopped", 0, SECOND_HOP)} if self.design.hops > 1 else {}
        return {"table": table, "items": through("targets", nodes.entities.first_item, ENTITIES)} | hopped

    def read(self, batch: Batch) -> tuple[Array, Array, Array]:
        """Each user's vector, zero with no history; their anchors' nodes, oldest first; and the edges' shares."""
        if (held := batch.shared.get(self)) is None:
            bound, anchors = self.bound, batch.anchors.head(LENGTH)
            nodes = np.zeros((batch.size, anchors.sizes.max(initial=1)), np.int64)
            steps = anchors.sizes[anchors.owners] - 1 - anchors.places
            nodes[anchors.owners, steps] = anchors.columns + bound.entities.first_item
            users = np.zeros((batch.size, bound.table.shape[1] + 1), np.float32)
            shares = np.zeros((*nodes.shape, bound.edges.tails.shape[1]), np.float32)
            order = np.argsort(anchors.sizes, kind="stable")[np.count_nonzero(anchors.sizes == 0) :]
            for rows in (order[at : at + _USERS_AT_ONCE] for at in range(0, len(order), _USERS_AT_ONCE)):
                lengths = anchors.sizes[rows]
                inputs = expanded(nodes[rows, : lengths[-1]], bound.edges, self.design.places)
                found = bound.users(**_looked_up(inputs, bound.table, bound.reached))
                users[rows, :-1], users[rows, -1] = found["users"][np.arange(len(rows)), lengths - 1], 1
                shares[rows, : lengths[-1]] = found["shares"] if self.design.aggregator else 0
            held = batch.shared[self] = users, nodes, shares
        return held

    def explain(self, batch: Batch, items: Rows) -> Sequence[str | None]:
        """By the strongest path from an anchor: a link to the item, or an entity that both have."""
        bound, (_, nodes, shares) = self.bound, self.read(batch)
        first, anchors = bound.entities.first_item, nodes[items.owners]  # [items, steps]
        near, own = bound.edges.of(anchors), bound.edges.of(items.columns + first, ENTITIES)
        shared = ((near.tails[..., None] == own.tails[:, None, None]) * own.weights[:, None, None]).max(3, initial=0)
        strengths = shares[items.owners] * (shared + (near.tails == items.columns[:, None, None] + first))
        strengths = (strengths * 1.2 ** np.arange(nodes.shape[1])[:, None]).reshape(
            len(anchors), near.tails[:1].size or 1
        )
        rows, (steps, places) = np.arange(len(anchors)), np.divmod(strengths.argmax(axis=1), near.tails.shape[2])
        has_path, via = strengths.any(axis=1), near.tails[rows, steps, places]
        # With no path, the closest anchor, if it is close and the history raises the item's chance.
        vectors = unit(bound.table[anchors].reshape(-1, bound.table.shape[1])).reshape(
            *anchors.shape, bound.table.shape[1]
        )
        cosines = np.einsum("isw,iw->is", vectors, unit(bound.index.vectors[items.columns, :-1]))
        cited = anchors[rows, np.where(has_path, steps, cosines.argmax(axis=1))] - first
        cited[~has_path & ((cosines.max(axis=1) < CLOSE) | (self.measure(batch, items)[2] <= 0))] = -1
        reasons = citing(self.catalog, cited, "because you {} {}")
        through = np.flatnonzero(has_path & (via < first))
        names = bound.entities.names(self.catalog.terms, via[through])
        unsure = (near.relations[rows, steps, places] == PREDICTED) | (
            (own.tails == via[:, None]) & (own.relations == PREDICTED)
        ).any(axis=1)
        for at, name in zip(through.tolist(), names, strict=True):
            reasons[at] = by_way_of(self.catalog, reasons[at] or "", "likely " * bool(unsure[at]) + name)
        return reasons


def _looked_up(inputs: dict[str, Array], heads: Array, tails: Array) -> dict[str, Array]:
    return inputs | {"heads": heads[inputs["heads"]], "tails": tails[inputs["tails"]]}


class Sequential(Tower):
    name: ClassVar[str] = "sequence"


class Ripple(Tower):
    name: ClassVar[str] = "gadm-ripple"


class TwoRipples(Tower):
    name: ClassVar[str] = "gadm-ripple-2"


class Kgat(Tower):
    name: ClassVar[str] = "gadm-kgat"


class Sgga(Tower):
    name: ClassVar[str] = "sgga"


class Sggga(Tower):
    name: ClassVar[str] = "sggga"
