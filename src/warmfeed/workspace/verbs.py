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

from warmfeed.data.errors import InputError, WorkspaceError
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

    def __init__(self, path: str | os.PathLike[str] = "warmfeed-data") -> None:
        self.path = Path(path).expanduser().absolute()
        self.settings = Settings.load(self.path)
        self.snapshots = Snapshots(self.path / "snapshots")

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
    ) -> dict[str, Any]:
        """Import any tables that are given, train on the store, publish a snapshot, and give its report."""
        from warmfeed.build.lock import build_lock
        from warmfeed.build.steps import build

        _check_choice("effort", effort, Effort)
        tables = items, events, graph, users
        importing_too = any(table is not None for table in tables)
        if not importing_too and not self.exists:
            raise WorkspaceError(f"There is nothing to build from in {self.path}. Give --items, --events or both.")
        with build_lock(self._folder()):
            if importing_too:
                self.import_(*tables, columns=columns, date_order=date_order, skip_bad_rows=skip_bad_rows)
            model = build(self.store, self.settings, effort, self._encoder())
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
        columns: Mapping[str, str] | None = None,
    ) -> pl.DataFrame:
        """The feed of one user, or of each row (`user_id`, and optionally `domain`) of `requests`.

        `plain` gives relevance order alone, and `channel` one channel's own list.
        """
        from warmfeed.feed.pipeline import Page

        if (user_id is None) == (requests is None):
            raise InputError("Give either a user or a table of requests.")
        page, lister = Page(_length(n), plain, channel, settings=self.settings.feed), self._lister()
        filters = _filters(lister.domain(domain), language, category, tag, exclude)
        if requests is None:
            return lister.feed_table([_id(user_id, "user")], filters, page)
        asked = importing.read("requests", requests, ReadOptions(columns or {})).rows
        asked = asked.with_columns(pl.col("domain").fill_null(filters.domain)).unique(maintain_order=True)
        groups = [
            (rows["user_id"].to_list(), replace(filters, domain=lister.domain(name)))
            for (name,), rows in asked.group_by("domain", maintain_order=True)
        ]
        feeds = pl.concat(lister.feed_table(users, wanted, page) for users, wanted in groups or [([], filters)])
        return feeds if len(groups) < 2 else asked.join(feeds, on=asked.columns, maintain_order="left_right")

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
        return self._lister().scored(importing.read("pairs", pairs, ReadOptions(columns or {})).rows)

    def evaluate(self, *, effort: Effort = "quick") -> pl.DataFrame:
        """Train on all but the newest events, and measure on those. Nothing is published."""
        from warmfeed.build.steps import read_store
        from warmfeed.evaluation.report import evaluate
        from warmfeed.recall.threads import cores

        _check_choice("effort", effort, Effort)
        evidence = read_store(self.store, self.settings, self._encoder()).evidence
        return evaluate(evidence, effort, self.settings.feed, cores(self.settings.threads))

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
            status |= {"events_since_build": marks.events - manifest["marks"]["events"], "build": manifest["report"]}
        return status

    def create(self) -> Store:
        """The store, which is made if there is none yet."""
        self._folder()
        return vars(self).get("store") or vars(self).setdefault("store", Store(self._url))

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

        return Live(self.store, self.snapshots, self.settings, self.path / "cache")

    @property
    def _url(self) -> str:
        return sqlite_url(self.path / "store.sqlite")

    @property
    def exists(self) -> bool:
        return (self.path / "store.sqlite").exists()

    def _folder(self) -> Path:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise WorkspaceError(f"The workspace {self.path} cannot be made: {error.strerror}.") from None
        return self.path

    def _encoder(self) -> TextEncoder | None:
        from warmfeed.encoders.text import TextEncoder

        model = self.settings.text_model
        if model and (self.path / model).is_dir():
            model = str(self.path / model)
        return TextEncoder(model, self.path / "cache", self.settings.threads) if model else None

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

    ids = [exclude] if isinstance(exclude, str | Integral) else exclude
    return Filters.of(domain, language, category, tag, [_id(item_id, "item") for item_id in ids])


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
