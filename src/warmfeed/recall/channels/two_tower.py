"""The channel that gives each user one vector for every domain. `towers.two_tower` trains it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from warmfeed.nn.session import Graph
from warmfeed.numerics.index import Index
from warmfeed.numerics.rows import Array, Rows
from warmfeed.recall.batch import Batch
from warmfeed.recall.channels.towers import CLOSE, Trained
from warmfeed.recall.reasons import citing, searched_for
from warmfeed.recall.towers.inputs import LENGTH
from warmfeed.recall.towers.things import Table, Things
from warmfeed.recall.trail import Trail

GAPS = 12  # bands of the time between two steps: under four minutes, and each further one four times as long


def gaps(seconds: Array) -> Array:
    return (np.log2(np.fmax(seconds / 60, 1)) / 2).astype(np.int64).clip(max=GAPS - 1)


def id_rows(liked: Array, items: int) -> Array:
    """Each item's row among the embeddings, or 0 for none, and a last 0 for any query."""
    rows = np.zeros(items + 1, np.int64)
    rows[liked] = 1 + np.arange(len(liked))
    return rows


@dataclass(frozen=True)
class Bound:
    things: Things
    index: Index
    table: Table
    users: Graph


class TwoTower(Trained):
    """Learned: `Things.learned`, the `liked` items with ids, the graphs `things` and `users`, and any `index`."""

    name: ClassVar[str] = "two-tower"

    @cached_property
    def bound(self) -> Bound:
        things, ids = Things(self.catalog, self.learned), id_rows(self.learned["liked"], self.catalog.size)
        table = Table(things, Graph(self.learned["things"]), ids)
        items = self.learned["items"] if "items" in self.learned else table.items()
        return Bound(things, self._indexed(items), table, Graph(self.learned["users"]))

    @property
    def index(self) -> Index:
        return self.bound.index

    def users(self, batch: Batch) -> Array:
        return self._read(batch)[0]

    def _read(self, batch: Batch) -> tuple[Array, Trail, Array]:
        """Each user's vector, the steps that it is made from, and their vectors [users, steps, width]."""
        if (held := batch.shared.get(self)) is None:
            bound = self.bound
            trail = bound.things.readable(batch.trail.where(batch.trail.steps.values > 0))
            trail = trail.in_turns(bound.things.domains(trail.steps.columns), LENGTH)
            steps = trail.steps
            found = bound.table.of(steps.columns, trail.queries, lambda items: bound.index.vectors[items, :-1])
            users, vectors = np.zeros((batch.size, found.shape[1] + 1), np.float32), steps.dense(found)
            if (known := steps.sizes > 0).any():
                users[known, -1] = 1
                users[known, :-1] = bound.users(
                    vectors=vectors,
                    domains=steps.dense(bound.things.domains(steps.columns)),
                    weights=steps.dense(steps.values),
                    places=steps.dense(steps.places, -1)[:, None],
                    gaps=steps.dense(gaps(trail.time[steps.bounds[steps.owners]] - trail.time))[:, None],
                )["users"][known, 0]
            held = batch.shared[self] = users, trail, vectors
        return held

    def explain(self, batch: Batch, items: Rows) -> Sequence[str | None]:
        """By the closest like or search, if it is close and the history raises the item's chance."""
        _, trail, vectors = self._read(batch)
        cosines = np.einsum("isw,iw->is", vectors[items.owners], self.index.vectors[items.columns, :-1])
        cited = trail.steps.dense(trail.steps.columns)[items.owners, cosines.argmax(axis=1)]
        close = (cosines.max(axis=1) >= CLOSE) & (self.measure(batch, items)[2] > 0)
        reasons = citing(self.catalog, np.where(close & (cited >= 0), cited, -1), "because you {} {}")
        for at in np.flatnonzero(close & (cited < 0)):
            reasons[at] = searched_for(trail.queries[~cited[at]])
        return reasons
