"""All users at once: their vectors, and those among them who are likeliest to want an item."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from warmfeed.data.errors import BusyError, InputError, WorkspaceError, item_not_found
from warmfeed.feed.pipeline import UNTRAINED
from warmfeed.numerics.rows import Array, Gate, Rows
from warmfeed.recall.batch import Batch
from warmfeed.recall.channels.two_tower import TwoTower
from warmfeed.workspace.lists import Asker, Lister

USERS_AT_ONCE = 512
RIVALS = 1_024  # items that stand for a domain
SIMILAR = 100  # items in each domain


def audience(lister: Lister, item_id: str, n: int) -> pl.DataFrame:
    """Never a user who has acted on the item, or who made it."""
    catalog, item = lister.catalog, int(lister.catalog.find([item_id])[0])
    if not (item >= 0 and lister.available[item]):
        if not lister.store.item(item_id):
            raise item_not_found(item_id)
        if item < 0:
            raise BusyError(f"The item {item_id!r:.200} was stored a moment ago, and is not yet read. Try again.")
        raise InputError(f"The item {item_id!r:.200} has no audience: it is hidden, expired, blocked or unpublished.")
    tower, domains = lister.pipeline.sources.channels.get(TwoTower.name), catalog.domains.codes
    rivals = np.setdiff1d(np.flatnonzero(lister.available & (domains == domains[item])), [item])
    has_model = isinstance(tower, TwoTower) and len(rivals)
    measure, near = (_by_vectors(_tower(lister), item, rivals), None) if has_model else _by_similar_items(lister, item)
    found = pl.DataFrame(schema={"user_id": pl.String, "score": pl.Float64})
    for user_ids, batch in _everyone(lister, near):
        met = batch.seen.sums(batch.seen.columns == item) > 0
        some = pl.DataFrame({"user_id": user_ids, "score": np.where(met, 0, measure(batch)).astype(np.float64)})
        found = found.vstack(
            some.filter(pl.col("score") > 0, pl.col("user_id").ne_missing(catalog.frame["author"][item]))
        )
        if found.height > 2 * n:
            found = found.top_k(n, by=["score", "user_id"], reverse=[False, True])
    found = found.sort("score", "user_id", descending=[True, False]).head(n)
    return found.select("user_id", rank=pl.int_range(1, pl.len() + 1), score="score")


def item_vectors(lister: Lister) -> pl.DataFrame:
    listed = np.flatnonzero(lister.catalog.listed)
    return lister.catalog.frame["item_id", "domain"][listed].with_columns(
        _vectors(_tower(lister).index.vectors[listed])
    )


def user_vectors(lister: Lister) -> pl.DataFrame:
    """Of those who have liked or searched for anything."""
    tower, parts = _tower(lister), [pl.DataFrame(schema={"user_id": pl.String, "vector": pl.List(pl.Float32)})]
    for user_ids, batch in _everyone(lister):
        vectors = tower.users(batch)
        parts.append(pl.DataFrame([user_ids, _vectors(vectors)]).filter(vectors[:, -1] > 0))
    return pl.concat(parts)


def _vectors(vectors: Array) -> pl.Series:
    return pl.Series("vector", vectors).arr.to_list()


def _tower(lister: Lister) -> TwoTower:
    if not isinstance(tower := lister.pipeline.sources.channels.get(TwoTower.name), TwoTower):
        raise WorkspaceError(f"There are no vectors, since the two-tower model {UNTRAINED}.")
    return tower


def _everyone(lister: Lister, near: list[str] | None = None) -> Iterator[tuple[pl.Series, Batch]]:
    for some in lister.store.user_ids(near).iter_slices(USERS_AT_ONCE):
        yield some["user_id"], lister.batch([Asker(user_id) for user_id in some["user_id"]])


def _by_vectors(tower: TwoTower, item: int, rivals: Array) -> Callable[[Batch], Array]:
    """The chance that it is a user's next like in its domain, against rivals drawn by their share of attention."""
    priors, own = np.exp(tower.index.vectors[rivals, -1], dtype=np.float64), tower.index.vectors[item]
    drawn = tower.index.vectors[rivals[priors.cumsum().searchsorted((np.arange(RIVALS) + 0.5) / RIVALS * priors.sum())]]

    def measure(batch: Batch) -> Array:
        users = tower.users(batch)
        leads = (users[:, :-1] @ (drawn - own)[:, :-1].T).clip(max=60)
        return users[:, -1] / (1 + np.exp(leads).mean(axis=1) * priors.sum() / np.exp(own[-1]))

    return measure


def _by_similar_items(lister: Lister, item: int) -> tuple[Callable[[Batch], Array], list[str]]:
    """By how much of a user's history, in any domain, and of their searches is like it. Also gives those items."""
    catalog, pipeline, alike = lister.catalog, lister.pipeline, np.zeros(lister.catalog.size, np.float32)
    itself = Rows.singles(np.array([item]))
    for code in range(len(catalog.domains.names)):
        gate = Gate(catalog.domains.codes == code, itself, pipeline.sources.new)
        similar = pipeline.similar(itself.columns, gate, SIMILAR)
        alike[similar.columns] = similar.values

    def measure(batch: Batch) -> Array:
        scores = batch.anchors.sums(batch.anchors.values * alike[batch.anchors.columns])
        for channel in pipeline.sources.only(["searches"]).channels.values():
            scores = np.maximum(scores, 0.5 * channel.measure(batch, Rows.singles(np.full(batch.size, item)))[0])
        return scores

    return measure, catalog.ids[alike > 0].tolist()
