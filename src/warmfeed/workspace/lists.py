"""Lists for users and items named by id: the step between a view of the store and the pipeline's arrays."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from warmfeed.build.inputs import declared_interests, understood_queries
from warmfeed.data.errors import InputError, ModelError, item_not_found
from warmfeed.data.feedback import Events
from warmfeed.data.settings import Settings
from warmfeed.feed.adjustments import spoken
from warmfeed.feed.ageing import not_again
from warmfeed.feed.pipeline import Lists, Page, Pipeline
from warmfeed.numerics.cluster import cluster_cores, spread
from warmfeed.numerics.rows import Array, Gate, Rows
from warmfeed.numerics.threads import cores, in_parallel
from warmfeed.recall.batch import SEARCHES, Batch, Interests
from warmfeed.recall.catalog import TAG
from warmfeed.recall.eligibility import Availability, Filters, eligible
from warmfeed.recall.trail import Query, Trail
from warmfeed.store.database import Store
from warmfeed.workspace.live import View

log = logging.getLogger(__name__)

EVENTS_PER_USER = 20_000  # the newest that a request reads
CANDIDATES_AT_ONCE = 256 * 20  # users x list length
DECLARATIONS, QUERIES = 5_000, 20_000  # kept understood
Result = TypeVar("Result")


class Asker(NamedTuple):
    """Whom one list is for."""

    user_id: str | None = None
    recent: tuple[str, ...] = ()  # items just liked that the store may not know of, the newest first
    without: tuple[str, ...] = ()  # items to leave out
    until: float = np.inf  # epoch seconds; the user's events that are dated later have not happened yet


class Lister:
    """Answers from one view. By default "now" is the newest event or item, so that an old log works."""

    def __init__(
        self, view: View, store: Store, settings: Settings, availability: Availability | None = None, now: float = 0
    ) -> None:
        self.view, self.store, self.settings = view, store, settings
        self.pipeline = view.model.pipeline
        self.catalog, self.now = self.pipeline.sources.catalog, now or self.pipeline.sources.newest
        self.availability = availability or view.availability
        openings = self.pipeline.openings(self.availability, self.now)
        self.of_any_age, self.available = openings.of_any_age, openings.young

    def domain(self, name: str | None) -> str:
        if name is None:
            return self.catalog.main_domain
        if self.catalog.size and name.lower() not in self.catalog.domains.numbers:
            raise InputError(
                f"No item has the domain {name!r:.60}. There are: {', '.join(self.catalog.domains.names)}."
            )
        return name

    def in_a_domain(self, filters: Filters) -> Filters:
        return filters if filters.domain else replace(filters, domain=self.catalog.main_domain)

    def batch(self, askers: Sequence[Asker]) -> Batch:
        """What is known of the askers. No user may be among them twice."""
        rows = {asker.user_id: row for row, asker in enumerate(askers) if asker.user_id is not None}
        events = self.store.event_rows_of(list(rows), EVENTS_PER_USER)
        if any(asker.until < np.inf for asker in askers):
            events = [event for event in events if (event[3] or 0) / 1e6 <= askers[rows[event[1]]].until]
        users = np.array([rows[event[1]] for event in events], np.int32)
        reading, read = self.view.model.reading, (Events.of_rows(events), users, self.catalog, self.settings.events)
        history, searched = reading.log(*read), None
        if any(read[0].queries):
            searched = reading.searches(*read, self.understood, SEARCHES).of(np.arange(len(askers)))
        if any(asker.recent for asker in askers):
            history = history.followed_by(self.rows([asker.recent[::-1] for asker in askers]), time.time())
        interests = {rows[user_id]: declared for user_id, declared in self._declared(list(rows)).items()}
        return Batch.of(
            history.histories(len(askers), self.catalog.size), interests, None, searched, self.catalog.domains
        )

    def searching(self, batch: Batch, text: str) -> Batch:
        """With a search for `text` by everyone, in place of their own."""
        steps = Rows.singles(np.full(batch.size, -1))
        return replace(batch, searched=Trail(steps, np.full(batch.size, time.time()), self.understood([text])))

    def rows(self, ids: Sequence[Sequence[str]]) -> Rows:
        """The known items of each list."""
        rows = Rows.of(np.array([len(some) for some in ids], np.int64), self.catalog.find(list(chain(*ids))))
        return rows.where(rows.columns >= 0)

    def gate(self, askers: Sequence[Asker], filters: Filters, seen: Rows, any_age: bool = False) -> Gate:
        if filters.tag:
            filters = replace(filters, tag=self.view.tagging.vocabulary.name_of(filters.tag))
        if any(asker.without for asker in askers):
            seen = seen.joined(self.rows([asker.without for asker in askers]))
        if filters.exclude and self.pipeline.copies:  # what is barred takes its copies with it
            seen = seen.joined(self.rows([filters.exclude] * seen.height))
        available = self.of_any_age if any_age else self.available
        return eligible(self.pipeline.sources, available, filters, seen, [asker.user_id for asker in askers])

    def feed_gate(self, askers: Sequence[Asker], filters: Filters, batch: Batch, page: Page) -> Gate:
        """A plain list, and one channel's, know no limit of age and no repeats."""
        domain, seen, bare = (filters.domain or "").lower(), batch.seen, page.plain or page.channel is not None
        if not bare and (policy := self.settings.domains.get(domain)) and policy.repeat_after_days:
            seen = not_again(
                batch, self.available & self.catalog.domains.matching(domain), policy.repeat_after_days, self.now
            )
        return self.gate(askers, filters, seen, bare)

    def feed_table(self, askers: Sequence[Asker], filters: Filters, page: Page) -> pl.DataFrame:
        """The feeds of any number of askers, in the domain of `filters`."""

        def asked(some: slice) -> tuple[Batch, Gate]:
            batch = self.batch(askers[some])
            return batch, self.feed_gate(askers[some], filters, batch, page)

        def table(some: slice, lists: Lists) -> pl.DataFrame:
            users = np.array([asker.user_id for asker in askers[some]], object)[lists.items.owners].tolist()
            whose = (
                pl.Series("user_id", users, pl.String),
                pl.Series("domain", [filters.domain] * len(users), pl.String),
            )
            return pl.DataFrame([*whose, *self.columns(*lists)])

        size, feeds = max(CANDIDATES_AT_ONCE // max(page.n, 20), 1), partial(_feeds, self.pipeline, page)
        if len(askers) > size and cluster_cores():  # the store is read here alone
            chunks = [slice(start, start + size) for start in range(0, len(askers), size)]
            tables = list(map(table, chunks, spread(feeds, map(asked, chunks))))
        else:
            tables = self._in_chunks(lambda some: table(some, feeds(asked(some))), len(askers), size)
        return tables[0] if len(tables) == 1 else pl.concat(tables)

    def ranked(self, asker: Asker, item_ids: Sequence[str]) -> tuple[Lists, Array]:
        """Those of a caller's own candidates that are known and eligible, and the chance of a click on each."""
        batch, items = self.batch([asker]), self.rows([list(dict.fromkeys(item_ids))])
        gate = self.gate([asker], Filters(), Rows.empty(1))
        items = items.where(gate.allowed[items.columns] & ~np.isin(items.columns, gate.barred.columns))
        return self.pipeline.rank(batch, gate._replace(barred=batch.seen), items)

    def similar(self, item_id: str, filters: Filters, n: int) -> Rows:
        item = self.catalog.find([item_id])
        if not (item[0] >= 0 and self.of_any_age[item[0]]) and not self.store.item(item_id):
            raise item_not_found(item_id)
        if item[0] < 0:  # stored a moment ago, and not yet understood
            return Rows.empty(1)
        domain = filters.domain or self.catalog.domains.names[self.catalog.domains.codes[item[0]]]
        return self.pipeline.similar(item, self.gate([], replace(filters, domain=domain), Rows.singles(item)), n)

    def trending(self, filters: Filters, n: int) -> Rows:
        return self.pipeline.trending(self.gate([], filters, Rows.empty(1)), n)

    def profile(self, asker: Asker, n: int, languages: bool = False) -> pl.DataFrame:
        """The tags of what a user liked, by recency, chance and rarity, or its `languages`. All weights sum to 1."""
        anchors, tags = self.batch([asker]).anchors, self.catalog.terms["tags"]
        if languages:
            said, weights = self.catalog.frame["language"].gather(anchors.columns), spoken(self.catalog, anchors).values
            rows = pl.DataFrame({"language": said, "weight": weights.astype(np.float64)}).filter(weights > 0)
        else:
            held = tags.held.take(anchors.columns)
            weights = anchors.values[held.owners] * held.values * tags.rarity[held.columns]
            rows = pl.DataFrame({"tag": tags.names.gather(held.columns), "weight": weights.astype(np.float64)})
            rows = rows.filter(pl.col("tag").str.starts_with(TAG)).with_columns(pl.col("tag").str.strip_prefix(TAG))
        rows = rows.group_by(name := rows.columns[0]).sum().with_columns(pl.col("weight") / pl.col("weight").sum())
        return rows.sort("weight", name, descending=[True, False]).head(n)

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
            scores += self._in_chunks(partial(self._chances, users, filters), users.height, 256)
        return pairs.join(pl.concat(scores), on=["user_id", "item"], how="left", maintain_order="left").drop("item")

    def columns(self, items: Rows, reasons: Array | None = None) -> list[pl.Series]:
        return [
            pl.Series("item_id", self.catalog.ids[items.columns].tolist(), pl.String),
            pl.Series("rank", items.places + 1),
            pl.Series("score", items.values.astype(np.float64)),
            *([] if reasons is None else [pl.Series("reason", reasons.tolist(), pl.String)]),
        ]

    def _declared(self, user_ids: list[str]) -> dict[str, Interests]:
        users, known = self.store.users(user_ids), self.view.declarations
        if users.is_empty():
            return {}
        said = {row["user_id"]: (row["language"], *(row["interests"] or ())) for row in users.iter_rows(named=True)}
        found = {user_id: interests for user_id, words in said.items() if (interests := known.get(words))}
        if len(found) < len(said):
            found = declared_interests(users, self.view.encoder)
            if len(known) > DECLARATIONS:
                known.clear()
            known.update({said[user_id]: interests for user_id, interests in found.items()})
        return found

    def understood(self, texts: list[str]) -> list[Query]:
        known = self.view.queries
        found = {text: query for text in texts if (query := known.get(text))}
        if new := [text for text in texts if text not in found]:
            try:
                found |= zip(new, understood_queries(new, self.view.encoder, keep=False), strict=True)
            except ModelError as error:
                log.warning("Searches are matched by their words alone. %s", error)
                found |= zip(new, understood_queries(new, None), strict=True)
            if len(known) > QUERIES:
                known.clear()
            known.update(found)
        return [found[text] for text in texts]

    def _chances(self, users: pl.DataFrame, filters: Filters, some: slice) -> pl.DataFrame:
        askers, pairs = [Asker(user_id) for user_id in users["user_id"][some]], users[some].explode("item")
        batch, items = self.batch(askers), Rows.of(users["item"][some].list.len().to_numpy(), pairs["item"].to_numpy())
        chances = self.pipeline.click_chances(batch, self.gate(askers, filters, batch.seen, any_age=True), items)
        return pairs.with_columns(score=chances.astype(np.float64))

    def _in_chunks(self, work: Callable[[slice], Result], count: int, size: int) -> list[Result]:
        if count <= size:
            return [work(slice(None))]
        chunks = (slice(start, start + size) for start in range(0, count, size))
        return list(in_parallel(work, chunks, cores(self.settings.threads)))


def _feeds(pipeline: Pipeline, page: Page, asked: tuple[Batch, Gate]) -> Lists:
    return pipeline.feed(*asked, page)
