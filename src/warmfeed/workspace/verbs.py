"""A workspace, and what can be done with it. Heavy libraries load only when a verb needs them."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_args

import polars as pl

from warmfeed.data.errors import InputError, NotFoundError, WorkspaceError
from warmfeed.data.readers import ReadOptions, Source
from warmfeed.data.schemas import Kind
from warmfeed.data.settings import Effort, Settings
from warmfeed.data.table import DateOrder
from warmfeed.store.database import Store
from warmfeed.store.snapshots import Snapshots
from warmfeed.workspace import importing

if TYPE_CHECKING:
    from warmfeed.encoders.text import TextEncoder
    from warmfeed.recall.eligibility import Filters
    from warmfeed.workspace.lists import Lister
    from warmfeed.workspace.live import Live

log = logging.getLogger(__name__)

LONGEST_LIST = 10_000
Id = str | int


class Workspace:
    """A folder with the settings (`warmfeed.toml`), the store and the snapshots. It may be shared between threads.

    Wherever a table is taken, it may be a file's path, a Polars or pandas frame, an Arrow table or a list of dicts.
    """

    def __init__(self, path: str | os.PathLike[str] = "warmfeed-data", wait_seconds: float = 120) -> None:
        """A write waits up to `wait_seconds` for another, and then raises `BusyError`."""
        self._wait_seconds = wait_seconds
        self.path = Path(path).expanduser().absolute()
        self.settings = Settings.load(self.path)
        self.snapshots = Snapshots(self.path / self.settings.snapshot_folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if "store" in vars(self):
            self.store.close()

    def import_(
        self,
        items: Source | None = None,
        events: Source | None = None,
        graph: Source | None = None,
        users: Source | None = None,
        *,
        columns: Mapping[str, str] | None = None,
        date_order: DateOrder | None = None,
        skip_bad_rows: bool = False,
        dry_run: bool = False,
    ) -> pl.DataFrame:
        """Store all of the tables or none, and say how each was read. `columns` maps their headers to ours."""
        given: dict[Kind, Source | None] = {"items": items, "events": events, "graph": graph, "users": users}
        sources = {kind: source for kind, source in given.items() if source is not None}
        if not sources:
            raise InputError("There is nothing to import. Give items, events, a graph or users.")
        options = ReadOptions(columns or {}, date_order, skip_bad_rows)
        store = None if dry_run else self.create
        return importing.import_tables(sources, options, self.settings.events, store, self.path / "rejects")

    def build(
        self,
        items: Source | None = None,
        events: Source | None = None,
        graph: Source | None = None,
        users: Source | None = None,
        *,
        effort: Effort = "standard",
        columns: Mapping[str, str] | None = None,
        date_order: DateOrder | None = None,
        skip_bad_rows: bool = False,
        unless_worse: bool = False,
    ) -> dict[str, Any]:
        """Import any tables that are given, train on the store, publish a snapshot, and give its report.

        With `unless_worse`, a model that is clearly worse on its holdout than the one being served is refused.
        """
        from warmfeed.build.publishing import build_lock, check_not_worse
        from warmfeed.build.steps import build

        _check_choice("effort", effort, Effort)
        tables = items, events, graph, users
        importing_too = any(table is not None for table in tables)
        if not importing_too and not self.exists:
            raise WorkspaceError(f"There is nothing to build from in {self.path}. Give --items, --events or both.")
        self._folder()
        with build_lock(self.snapshots):
            if importing_too:
                self.import_(*tables, columns=columns, date_order=date_order, skip_bad_rows=skip_bad_rows)
            model = build(self.store, self.settings, effort, self._encoder())
            if unless_worse:
                check_not_worse(model, self.snapshots)
            number = self.snapshots.publish(model.packed(), self.settings.build.keep_snapshots)
        return {"snapshot": number, **model.report}

    def recommend(
        self,
        user_id: Id | None = None,
        *,
        requests: Source | None = None,
        n: int = 20,
        domain: str | None = None,
        channel: str | None = None,
        plain: bool = False,
        language: str | None = None,
        category: str | None = None,
        tag: str | None = None,
        exclude: Iterable[Id] = (),
        recent: Iterable[Id] = (),
        arm: str | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> pl.DataFrame:
        """The feed of one user, or of each row (`user_id`, and optionally `domain`) of `requests`.

        `plain` gives relevance order alone, `channel` one channel's own list, and `arm` what that arm of the experiment
        serves. `recent` are items just liked, the newest first; with no user they make an anonymous session.
        """
        from warmfeed.feed.experiments import as_in_arm
        from warmfeed.feed.pipeline import Page
        from warmfeed.workspace.lists import Asker

        asker = Asker(None if user_id is None else _id(user_id, "user"), _ids(recent))
        if (asker == Asker()) == (requests is None):
            raise InputError("Give either a user (or recent items), or a table of requests.")
        page, lister = Page(_length(n), plain, channel, settings=self.settings.feed), self._lister()
        if arm is not None:
            arms = self.settings.experiment.arms if self.settings.experiment else {}
            if arm not in arms or arms[arm].own_feed:
                raise InputError(f"The experiment in warmfeed.toml has no arm {arm!r} that Warmfeed serves.")
            page = as_in_arm(page, arms[arm])
        filters = _filters(lister.domain(domain), language, category, tag, exclude)
        if unknown := [item_id for item_id in asker.recent if item_id not in lister.catalog.numbers]:
            log.warning("The recent item %.200r is unknown, and was left out.", unknown[0])
        if requests is None:
            return lister.feed_table([asker], filters, page)
        asked = importing.read("requests", requests, ReadOptions(columns or {}), self.settings.events).rows
        asked = asked.with_columns(pl.col("domain").fill_null(filters.domain))
        asked = asked.filter(pl.struct("user_id", pl.col("domain").str.to_lowercase()).is_first_distinct())
        groups = [
            ([Asker(user_id) for user_id in rows["user_id"]], replace(filters, domain=lister.domain(name)))
            for (name,), rows in asked.group_by("domain", maintain_order=True)
        ]
        feeds = pl.concat(lister.feed_table(users, wanted, page) for users, wanted in groups or [([], filters)])
        return feeds if len(groups) < 2 else asked.join(feeds, on=asked.columns, maintain_order="left_right")

    def rank(self, user_id: Id | None, item_ids: Iterable[Id], *, recent: Iterable[Id] = ()) -> pl.DataFrame:
        """A caller's own candidates in the order that suits a user. Unknown and ineligible ones are left out."""
        from warmfeed.workspace.lists import Asker

        lister, asker = self._lister(), Asker(None if user_id is None else _id(user_id, "user"), _ids(recent))
        return pl.DataFrame(lister.columns(*lister.ranked(asker, _ids(item_ids))))

    def similar(
        self,
        item_id: Id,
        *,
        n: int = 20,
        domain: str | None = None,
        language: str | None = None,
        category: str | None = None,
        tag: str | None = None,
        exclude: Iterable[Id] = (),
    ) -> pl.DataFrame:
        """Items like one item, by content and by who likes them; from its own domain, unless another is given."""
        lister = self._lister()
        filters = _filters(domain and lister.domain(domain), language, category, tag, exclude)
        return pl.DataFrame(lister.columns(lister.similar(_id(item_id, "item"), filters, _length(n))))

    def trending(
        self,
        *,
        n: int = 20,
        domain: str | None = None,
        language: str | None = None,
        category: str | None = None,
        tag: str | None = None,
        exclude: Iterable[Id] = (),
    ) -> pl.DataFrame:
        """What is popular now. The score is an item's expected share of the next likes."""
        lister = self._lister()
        filters = _filters(lister.domain(domain), language, category, tag, exclude)
        return pl.DataFrame(lister.columns(lister.trending(filters, _length(n))))

    def score(self, pairs: Source, *, columns: Mapping[str, str] | None = None) -> pl.DataFrame:
        """The click probability of each row (`user_id`, `item_id`) of `pairs`."""
        return self._lister().scored(
            importing.read("pairs", pairs, ReadOptions(columns or {}), self.settings.events).rows
        )

    def evaluate(self, *, effort: Effort = "quick") -> pl.DataFrame:
        """Train on all but the newest events, and measure on those. Nothing is published."""
        from warmfeed.build.steps import read_store
        from warmfeed.evaluation.report import evaluate
        from warmfeed.numerics.threads import cores

        _check_choice("effort", effort, Effort)
        evidence = read_store(self.store, self.settings, self._encoder()).evidence
        return evaluate(evidence, effort, self.settings.feed, cores(self.settings.threads))

    def experiment(self, name: str | None = None) -> pl.DataFrame:
        """Click rates by arm, with intervals, of an experiment that the server ran; by default the current one."""
        from warmfeed.evaluation.experiments import experiment_report

        if name is None and self.settings.experiment is None:
            raise InputError("warmfeed.toml has no [experiment]. Name an earlier one, or add one.")
        name = name or (self.settings.experiment.name if self.settings.experiment else "")
        pages, events = self.store.served.outcomes(name)
        if pages.is_empty():
            raise NotFoundError(f"No feed has been served in an experiment named {name!r:.200}.")
        durations = self.store.items_by_id(events["item_id"].drop_nulls().unique().to_list())["item_id", "duration"]
        duration = events.join(durations, on="item_id", how="left", maintain_order="left")["duration"]
        return experiment_report(pages, events, duration.to_numpy(), self.settings.events)

    def rollback(self, to: int | None = None, *, release: bool = False) -> dict[str, Any]:
        """Serve the snapshot before the current one, or number `to`, until `release` goes back to the newest."""
        if release and to is not None:
            raise InputError("Either pin a snapshot or release the pin, not both.")
        if release:
            self.snapshots.release()
        else:
            self.snapshots.pin(to)
        return {"snapshot": self.snapshots.current(), "pinned": not release, "snapshots": self.snapshots.numbers()}

    def forget(self, user_id: Id) -> None:
        """Erase a user's profile, events and served lists now. The models forget them at the next build."""
        if not self.store.delete_users([_id(user_id, "user")]):
            raise NotFoundError(f"The user {user_id!r:.200} was not found.")

    def export(self, table: Kind) -> pl.DataFrame:
        """The stored `items`, `events`, `graph` or `users`, in a form that imports back."""
        _check_choice("table", table, Kind)
        return self.store.export(table)

    def status(self) -> dict[str, Any]:
        """What is stored, and what is served."""
        summary, marks, number = self.store.summary(), self.store.marks(), self.snapshots.current()
        unknown = [
            name
            for name in summary.events_by_name
            if importing.meaning(name, self.settings.events) == importing.UNKNOWN
        ]
        status = {"workspace": str(self.path), **asdict(summary), "unknown_event_names": unknown, "snapshot": number}
        if number is not None:
            manifest = self.snapshots.manifest(number)
            status |= {"pinned": self.snapshots.pinned() is not None, "snapshots": self.snapshots.numbers()}
            status |= {"events_since_build": marks.events - manifest["marks"]["events"], "build": manifest["report"]}
        return status | ({"last_rebuild": rebuild} if (rebuild := self.snapshots.last_rebuild()) else {})

    def create(self) -> Store:
        """The store, which is made if there is none yet."""
        self._folder()
        return vars(self).get("store") or vars(self).setdefault("store", Store(self._url, self._wait_seconds))

    @cached_property
    def store(self) -> Store:
        if not self.exists:
            raise WorkspaceError(
                f"There is no workspace at {self.path}. Run `warmfeed build`, or name another with -w."
            )
        return self.create()

    @cached_property
    def live(self) -> Live:
        from warmfeed.workspace.live import Live

        return Live(self.store, self.snapshots, self.settings, self.path)

    @property
    def _url(self) -> str:
        return self.settings.database_url or sqlite_url(self.path / "store.sqlite")

    @property
    def exists(self) -> bool:
        return bool(self.settings.database_url) or (self.path / "store.sqlite").exists()

    def _folder(self) -> Path:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise WorkspaceError(f"The workspace {self.path} cannot be made: {error.strerror}.") from None
        return self.path

    def _encoder(self) -> TextEncoder | None:
        from warmfeed.build.inputs import text_encoder

        settings = self.settings
        return text_encoder(settings.text_model, self.path, settings.threads) if settings.text_model else None

    def _lister(self) -> Lister:
        from warmfeed.workspace.lists import Lister

        return Lister(self.live.refreshed(), self.store, self.settings)


def sqlite_url(path: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(path)).render_as_string()


def _filters(
    domain: str | None, language: str | None, category: str | None, tag: str | None, exclude: Iterable[Id]
) -> Filters:
    from warmfeed.recall.eligibility import Filters

    if not all(value is None or isinstance(value, str) for value in (language, category, tag)):
        raise InputError("language, category and tag each take one text.")
    return Filters.of(domain, language, category, tag, _ids(exclude))


def _ids(values: Iterable[Id] | None) -> tuple[str, ...]:
    values = () if values is None else values
    return tuple(_id(value, "item") for value in ([values] if isinstance(values, str | Integral) else values))


def _id(value: object, what: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | Integral) or not str(value).strip():
        raise InputError(f"{value!r:.60} is not a {what} id, which is text or a whole number.")
    return str(value).strip()


def _length(n: int) -> int:
    if not isinstance(n, Integral) or not 1 <= n <= LONGEST_LIST:
        raise InputError(f"n must be a whole number from 1 to {LONGEST_LIST:,}, not {n!r}.")
    return int(n)


def _check_choice(name: str, value: str, choices: Any) -> None:
    if value not in get_args(choices):
        raise InputError(f"{name} must be one of {', '.join(get_args(choices))}, not {value!r}.")
