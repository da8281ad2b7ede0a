"""One worker's running service: what the routes call, ours and Gorse's alike."""

from __future__ import annotations

import time
from asyncio import Lock, Semaphore, to_thread
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import Any

import polars as pl

from warmfeed.build.inputs import with_second
from warmfeed.data.errors import InputError, NotFoundError, item_not_found
from warmfeed.data.readers import ReadOptions, Table, read_table
from warmfeed.data.schemas import ReadKind
from warmfeed.feed.experiments import arm_of, as_in_arm
from warmfeed.feed.pipeline import Lists, Page
from warmfeed.media.previews import Previews
from warmfeed.recall.channels.trending import standing
from warmfeed.recall.eligibility import Filters
from warmfeed.server import metrics
from warmfeed.server.background import Repeater
from warmfeed.server.batching import Batcher
from warmfeed.server.evaluations import Evaluation
from warmfeed.server.feeds import Feeds, Listed, split, with_reason
from warmfeed.server.follower import Follower
from warmfeed.server.keys import BY_KEY
from warmfeed.server.media import Media
from warmfeed.server.offsets import ListWithout, window
from warmfeed.server.pages import FLUSH_SECONDS, PageLog, cursor_after, new_request_id
from warmfeed.server.rebuilds import Rebuilds
from warmfeed.server.upkeep import Upkeep
from warmfeed.server.viewings import Viewings
from warmfeed.store import served
from warmfeed.store.database import Added
from warmfeed.workspace import searching, traffic
from warmfeed.workspace.audience import audience
from warmfeed.workspace.lists import Asker
from warmfeed.workspace.verbs import Workspace

DEEPEST = 5_000  # items, after which paging ends
SHOWN_EVENTS = 100
STARTING_SECONDS = 20.0  # after which it serves the snapshot as it is, while later items are still being understood
_AS_POSTED = ReadOptions(resolve_media=False)
Start = str | int | None  # of a page: a cursor, an offset, or the top


class TooManyError(InputError):
    """More rows or ids in one request than the limit."""


@dataclass(frozen=True)
class Answer:
    listed: Listed
    page: served.Page  # as it is logged
    cursor: str | None
    own_feed: bool = False  # the user's arm is one that the caller serves


class Service:
    """The methods that are not coroutines block, and are for threads.

    Lists use the event loop's own threads, so that writes waiting for a busy store cannot take them all.
    """

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.store, self.settings = workspace, workspace.create(), workspace.settings.server
        self.media = Media(workspace.path / self.settings.media_folder, self.settings.media_hosts)
        self._page, experiment = Page(settings=workspace.settings.feed), workspace.settings.experiment
        self._arms = {name: as_in_arm(self._page, arm) for name, arm in experiment.arms.items()} if experiment else {}
        self.follower = Follower(workspace.live)
        self._pages = PageLog(self.store.served)
        self._feeds = Batcher(Feeds(self.follower), inline=not workspace.settings.database_url)
        self._rebuilds, self._audience_turn = Rebuilds(workspace), Lock()
        self.previews, self.evaluation = Previews(workspace.settings), Evaluation(workspace)
        self.preview_turns, self.password_turn = Semaphore(2), Lock()  # either could take every core
        self.reading_all = lru_cache(1)(partial(with_second, settings=workspace.settings, workspace=workspace.path))
        self._upkeep = Upkeep(workspace)
        steps = {"follow": self.follower.step, "log": self._pages.step, "prune": self._upkeep.step}
        steps |= {"rebuild": self._rebuilds.step} if self.settings.rebuild_minutes else {}
        self._viewings = Viewings(workspace, self.follower) if workspace.settings.image_model else None
        steps |= {"media": self._viewings.step} if self._viewings else {}
        self._background = [Repeater(name, step) for name, step in steps.items()]
        self.follower.has_caught_up.wait(STARTING_SECONDS)

    def close(self) -> None:
        for part in (self._rebuilds, self.evaluation, self.previews):
            part.close()
        if self._viewings:
            self._viewings.close()
        for repeater in self._background:
            repeater.stop()
        self._feeds.close()
        self._upkeep.close()
        self._pages.flush()

    async def feed(self, asker: Asker, filters: Filters, n: int, cursor: Start = None, assign: bool = True) -> Answer:
        """Without `assign`, the user stays out of the experiment."""
        experiment = self.workspace.settings.experiment if assign and asker.user_id else None
        arm = arm_of(experiment, asker.user_id or "") if experiment else None
        own = experiment is not None and experiment.arms[arm or ""].own_feed

        async def listed(earlier: tuple[str, ...], n: int) -> Listed:
            if own:
                lengths = await to_thread(lambda: self.follower.lister().batch([asker]).length)
                return Listed([], [], [], int(lengths[0]))
            page = replace(self._arms.get(arm or "", self._page), n=n, start=len(earlier))
            kind, without = (replace(filters, exclude=()), page), (*asker.without, *filters.exclude, *earlier)
            return await self._feeds.ask(kind, asker.user_id, asker._replace(without=without))

        labels = {"experiment": experiment.name, "arm": arm} if experiment else {}
        return replace(await self.paged("feed", asker.user_id, n, cursor, listed, labels), own_feed=own)

    async def similar(self, item_id: str, filters: Filters, n: int, cursor: Start = None) -> Answer:
        def listed(earlier: tuple[str, ...], n: int) -> Listed:
            lister = self.follower.lister()
            items = lister.similar(item_id, replace(filters, exclude=(*filters.exclude, *earlier)), n)
            return split(lister, with_reason(items, "similar"))[0]

        return await self.paged("similar", None, n, cursor, lambda *asked: to_thread(listed, *asked), {})

    async def trending(self, filters: Filters, n: int, cursor: Start = None) -> Answer:
        def listed(earlier: tuple[str, ...], n: int) -> Listed:
            self.follower.hurry()
            lister = self.follower.lister()
            items = lister.trending(lister.in_a_domain(replace(filters, exclude=(*filters.exclude, *earlier))), n)
            sources = lister.pipeline.sources
            return split(lister, Lists(items, standing(sources.activity, sources.new, items.columns)))[0]

        return await self.paged("trending", None, n, cursor, lambda *asked: to_thread(listed, *asked), {})

    async def search(
        self, query: str, asker: Asker, filters: Filters, n: int, cursor: Start = None
    ) -> tuple[Answer, searching.Search]:
        found: list[searching.Search] = []

        def listed(earlier: tuple[str, ...], n: int) -> Listed:
            lister = self.follower.lister()
            found.append(searching.search(lister, query, asker._replace(without=earlier), filters, n))
            return split(lister, Lists(found[0].results.items, found[0].results.reasons))[0]

        return await self.paged(
            "search", asker.user_id, n, cursor, lambda *asked: to_thread(listed, *asked), {}
        ), found[0]

    def overview(self) -> dict[str, Any]:
        self.flush()
        return traffic.overview(self.follower.lister(), self.workspace.snapshots) | {"latency": metrics.latencies()}

    def rank(self, asker: Asker, item_ids: Sequence[str]) -> tuple[Answer, list[float]]:
        """With the chance of a click on each item."""
        self.check_count(len(item_ids) + len(asker.recent), "ids")
        lister = self.follower.lister()
        lists, chances = lister.ranked(asker, item_ids)
        listed = split(lister, lists)[0]
        return Answer(listed, self._logged("rank", asker.user_id, listed, [], {}), None), chances.tolist()

    async def audience(self, item_id: str, n: int) -> pl.DataFrame:
        async with self._audience_turn:  # each reads every user's history, and would leave no core to the feeds
            return await to_thread(lambda: audience(self.follower.lister(), item_id, n))

    def read(self, kind: ReadKind, rows: Any) -> Table:
        """Posted rows, checked. An event with no time happened now."""
        if not isinstance(rows, list):
            raise InputError(f"The body must be a JSON list of {kind}, as in [{{...}}, {{...}}].")
        self.check_count(len(rows), "rows")
        table = read_table(kind, rows, _AS_POSTED)
        if kind == "events" and table.rows["timestamp"].has_nulls():
            now = pl.lit(datetime.now(UTC))
            table = replace(table, rows=table.rows.with_columns(pl.col("timestamp").fill_null(now)))
        return self.media.checked(table) if kind == "items" else table

    def add(self, table: Table) -> Added:
        """On return the rows are on disk."""
        (added,) = self.store.add([table])
        metrics.STORED.labels(table.kind).inc(added.new + added.changed)
        return added

    def change_item(self, table: Table) -> Added:
        """Unlike a list of items, this is meant for the one, so it is recorded, and can show what an editor hid."""
        if (added := self.add(table)).new or added.changed:
            self.store.changes.add(BY_KEY, "change", table.rows["item_id"][0], ", ".join(table.given[1:]))
        if added.held:
            self.store.hide(table, BY_KEY)
        return added

    def add_feedback(self, table: Table, accumulate: bool, named: Sequence[Table]) -> Added:
        """As `Store.upsert_feedback`, after those of the `named` users and items that were never stored."""
        added = self.store.add(named, unknown_only=True)
        added.append(self.store.upsert_feedback(table, accumulate=accumulate))
        for one in added:
            metrics.STORED.labels(one.kind).inc(one.new + one.changed)
        return added[-1]

    def item(self, item_id: str) -> dict[str, Any]:
        """A stored item. Where events define the items, one of those will do."""
        if item := self.store.item(item_id):
            return item
        model = self.follower.view.model
        if not model.has_items and self._listed(item_id):
            return self.read("items", [{"item_id": item_id}]).rows.row(0, named=True)
        raise item_not_found(item_id)

    def user(self, user_id: str) -> dict[str, Any]:
        """What they declared, and their newest `events`."""
        declared, events = self.store.users([user_id]), self.store.events_of([user_id], SHOWN_EVENTS)
        if declared.is_empty() and events.is_empty():
            raise NotFoundError(f"The user {user_id!r:.200} was not found.")
        profile = next(declared.iter_rows(named=True), dict.fromkeys(declared.columns) | {"user_id": user_id})
        return profile | {"events": events.drop("seq", "user_id").reverse().to_dicts()}

    def delete_item(self, item_id: str) -> None:
        self.item(item_id)
        if not self.store.delete_items([item_id]):
            self.add(self.read("items", [{"item_id": item_id, "hidden": True}]))
            self.store.delete_items([item_id])
        self.store.changes.add(BY_KEY, "delete", item_id)

    def forget(self, user_id: str | None = None, by: str = BY_KEY, users: pl.DataFrame | None = None) -> dict[str, Any]:
        time.sleep(3 * FLUSH_SECONDS)  # for the other workers to write the pages that they have served
        self._pages.flush()
        return self.workspace.forget(user_id, users=users, by=by)

    def flush(self) -> None:
        self._pages.flush()

    def check_count(self, count: int, what: str) -> None:
        if count > self.settings.max_batch:
            raise TooManyError(
                f"{count:,} {what} are more than the limit of {self.settings.max_batch:,} in one request."
            )

    def _listed(self, item_id: str) -> bool:
        lister = self.follower.lister()
        return item_id in lister.catalog.numbers and bool(lister.of_any_age[lister.catalog.numbers[item_id]])

    async def paged(
        self,
        kind: served.PageKind,
        user_id: str | None,
        n: int,
        cursor: Start,
        list_without: ListWithout,
        labels: dict[str, Any],
    ) -> Answer:
        if n > self.settings.max_n:
            raise InputError(f"n is {n:,}, and the limit is {self.settings.max_n:,}.")
        if isinstance(cursor, int):
            listed = await window(list_without, cursor, n, self._page.n if kind == "feed" else 100)
            return Answer(listed, self._logged(kind, user_id, listed, [], labels), None)
        pages = await self._pages.before(cursor, kind, user_id) if cursor else []
        earlier = tuple(item_id for page in pages for item_id in page.items)
        listed = await list_without(earlier, n)
        page = self._logged(kind, user_id, listed, pages, labels)
        more = len(page.items) == n and len(earlier) + n < DEEPEST
        return Answer(listed, page, cursor_after(page) if more else None)

    def _logged(
        self,
        kind: served.PageKind,
        user_id: str | None,
        listed: Listed,
        before: list[served.Page],
        labels: dict[str, Any],
    ) -> served.Page:
        request_id = new_request_id()
        page = served.Page(
            request_id=request_id,
            session=before[0].session if before else request_id,
            parent=before[0].request_id if before else None,
            time=datetime.now(UTC),
            kind=kind,
            items=tuple(listed.item_ids),
            user_id=user_id,
            history=listed.history,
            **labels,
        )
        self._pages.add(page)
        return page
