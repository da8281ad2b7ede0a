"""Lists for users and items named by id: the step between a view of the store and the pipeline's arrays."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import polars as pl

from warmfeed.build.inputs import declared_interests
from warmfeed.data.errors import InputError, NotFoundError
from warmfeed.data.settings import Settings
from warmfeed.feed.pipeline import Lists, Page
from warmfeed.graph.rows import Array, Gate, Rows
from warmfeed.recall.batch import Batch
from warmfeed.recall.eligibility import Filters, eligible
from warmfeed.recall.threads import cores, in_parallel
from warmfeed.store.database import Store
from warmfeed.workspace.live import View

log = logging.getLogger(__name__)

EVENTS_PER_USER = 20_000  # the newest that a request reads
CANDIDATES_AT_ONCE = 256 * 20  # users x list length
Result = TypeVar("Result")


class Lister:
    """Answers from one view. `now` decides what is published and what has expired."""

    def __init__(self, view: View, store: Store, settings: Settings, now: float | None = None) -> None:
        self.view, self.store, self.settings = view, store, settings
        self.pipeline = view.model.pipeline
        self.catalog = self.pipeline.sources.catalog
        self.now = self.pipeline.sources.newest if now is None else now

    def domain(self, name: str | None) -> str:
        if name is None:
            return self.catalog.main_domain
        if name.lower() not in self.catalog.domains.numbers:
            raise InputError(f"No item has the domain {name!r}. There are: {', '.join(self.catalog.domains.names)}.")
        return name

    def batch(self, user_ids: list[str]) -> Batch:
        """What the store knows of distinct users."""
        events = self.store.events_of(user_ids, EVENTS_PER_USER)
        if len(user_ids) == 1:
            users = np.zeros(events.height, np.int32)
        else:
            users = events["user_id"].replace_strict(user_ids, range(len(user_ids)), return_dtype=pl.Int32).to_numpy()
        history = self.view.model.reading.log(events, users, self.catalog, self.settings.events)
        declared = declared_interests(self.store.users(user_ids), self.view.encoder)
        interests = {row: declared[user_id] for row, user_id in enumerate(user_ids) if user_id in declared}
        return Batch.of(history.histories(len(user_ids), self.catalog.size), interests)

    def gate(self, filters: Filters, seen: Rows, user_ids: Sequence[str] = ()) -> Gate:
        return eligible(self.pipeline.sources, filters, self.now, seen, user_ids)

    def feeds(self, user_ids: list[str], filters: Filters, page: Page) -> Lists:
        batch = self.batch(user_ids)
        return self.pipeline.feed(batch, self.gate(filters, batch.seen, user_ids), page)

    def feed_table(self, user_ids: list[str], filters: Filters, page: Page) -> pl.DataFrame:
        """The feeds of any number of distinct users, in the domain of `filters`."""

        def table(some: slice) -> pl.DataFrame:
            items, reasons = self.feeds(user_ids[some], filters, page)
            users = pl.Series("user_id", np.array(user_ids[some], object)[items.owners].tolist(), pl.String)
            domains = pl.Series("domain", [filters.domain] * len(users), pl.String)
            return pl.DataFrame(
                [users, domains, *self.columns(items), pl.Series("reason", reasons.tolist(), pl.String)]
            )

        tables = self._in_chunks(table, len(user_ids), max(CANDIDATES_AT_ONCE // max(page.n, 20), 1))
        return tables[0] if len(tables) == 1 else pl.concat(tables)

    def similar(self, item_id: str, filters: Filters, n: int) -> Rows:
        item = self.catalog.find([item_id])
        if item[0] < 0 or not (self.catalog.listed[item[0]] or self.store.item(item_id)):
            raise NotFoundError(f"The item {item_id!r} was not found.")
        domain = filters.domain or self.catalog.domains.names[self.catalog.domains.codes[item[0]]]
        return self.pipeline.similar(item, self.gate(replace(filters, domain=domain), Rows.singles(item)), n)

    def trending(self, filters: Filters, n: int) -> Rows:
        return self.pipeline.trending(self.gate(filters, Rows.empty(1)), n)

    def scored(self, pairs: pl.DataFrame) -> pl.DataFrame:
        """`pairs` with a score, which is null for an unknown item."""
        pairs = pairs.select("user_id", "item_id", item=self.catalog.find(pairs["item_id"]))
        known = pairs.filter(pl.col("item") >= 0).unique(maintain_order=True)
        if len(unknown := pairs.filter(pl.col("item") < 0)["item_id"]):
            log.warning(
                "%s pairs name an unknown item, such as %r, and have no score.", f"{len(unknown):,}", unknown[0]
            )
        known = known.with_columns(domain=self.catalog.domains.codes[known["item"].to_numpy()])
        scores = [pl.DataFrame(schema={"user_id": pl.String, "item": pl.Int32, "score": pl.Float64})]
        for (domain,), rows in known.group_by("domain"):
            users = rows.group_by("user_id").agg("item")
            filters = Filters(domain=self.catalog.domains.names[domain])
            scores += self._in_chunks(lambda some, u=users, f=filters: self._chances(u[some], f), users.height, 256)  # type: ignore[misc]
        return pairs.join(pl.concat(scores), on=["user_id", "item"], how="left", maintain_order="left").drop("item")

    def chances(self, user_ids: list[str], filters: Filters, items: Rows) -> Array:
        batch = self.batch(user_ids)
        return self.pipeline.click_chances(batch, self.gate(filters, batch.seen, user_ids), items)

    def columns(self, items: Rows) -> list[pl.Series]:
        return [
            pl.Series("item_id", self.catalog.ids[items.columns].tolist(), pl.String),
            pl.Series("rank", items.places + 1),
            pl.Series("score", items.values.astype(np.float64)),
        ]

    def _chances(self, users: pl.DataFrame, filters: Filters) -> pl.DataFrame:
        pairs = users.explode("item")
        items = Rows.of(users["item"].list.len().to_numpy(), pairs["item"].to_numpy())
        return pairs.with_columns(score=self.chances(users["user_id"].to_list(), filters, items).astype(np.float64))

    def _in_chunks(self, work: Callable[[slice], Result], count: int, size: int) -> list[Result]:
        if count <= size:
            return [work(slice(None))]
        chunks = (slice(start, start + size) for start in range(0, count, size))
        return list(in_parallel(work, chunks, cores(self.settings.threads)))
