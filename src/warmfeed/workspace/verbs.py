"""A workspace, and what can be done with it. Heavy libraries load only when a verb needs them."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_args

import polars as pl

from warmfeed.data.choices import Judge, Learnable
from warmfeed.data.errors import InputError, NotFoundError, WorkspaceError
from warmfeed.data.readers import ReadOptions, Source
from warmfeed.data.schemas import SCHEMAS, Exported, Kind, ReadKind
from warmfeed.data.settings import Effort, Part, Settings
from warmfeed.data.table import DateOrder, Table
from warmfeed.store.database import Store
from warmfeed.store.snapshots import Snapshots
from warmfeed.workspace import arguments, importing, reports
from warmfeed.workspace.arguments import MOST_AUDIENCE, Id

if TYPE_CHECKING:
    from warmfeed.build.steps import Builder
    from warmfeed.tagging.vocabulary import Vocabulary
    from warmfeed.workspace.lists import Lister
    from warmfeed.workspace.live import Live
    from warmfeed.workspace.tagger import Tagger

log = logging.getLogger(__name__)


class Workspace:
    """A folder with the settings (`warmfeed.toml`), the store and the snapshots. It may be shared between threads.

    Wherever a table is taken, it may be a file's path, a Polars or pandas frame, an Arrow table or a list of dicts.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] = "warmfeed-data",
        wait_seconds: float = 120,
        settings: Settings | None = None,
    ) -> None:
        """A write waits up to `wait_seconds` for another, then raises `BusyError`. `settings` replace the file's."""
        self._wait_seconds = wait_seconds
        self.path = Path(path).expanduser().absolute()
        self.settings = settings or Settings.load(self.path)
        self.snapshots = Snapshots(self.path / self.settings.snapshot_folder)
        self._held_tagger: tuple[object, Tagger] | None = None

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
        only: Part | None = None,
        columns: Mapping[str, str] | None = None,
        date_order: DateOrder | None = None,
        skip_bad_rows: bool = False,
        unless_worse: bool = False,
        media_minutes: float | None = None,
    ) -> dict[str, Any]:
        """Import any tables that are given, train on the store, publish a snapshot, and give its report.

        `only` does the feed, the tagger or the signals alone, and keeps the rest as it is served.
        With `unless_worse`, a model that is clearly worse on its holdout than the one being served is refused.
        Covers and videos that wait are read for up to `media_minutes`, after a first build has published from text.
        """
        from warmfeed.build.run import run_build

        arguments.check_choice("effort", effort, Effort)
        arguments.check_choice("only", only or "feed", Part)
        tables = items, events, graph, users
        importing_too = any(table is not None for table in tables)
        if not importing_too and not self.exists:
            raise WorkspaceError(f"There is nothing to build from in {self.path}. Give --items, --events or both.")
        self._folder()

        def prepare() -> Builder:
            if importing_too:
                self.import_(*tables, columns=columns, date_order=date_order, skip_bad_rows=skip_bad_rows)
            return self.builder()

        return run_build(self.snapshots, prepare, effort, only, unless_worse, arguments.minutes(media_minutes))

    def media(self, *, minutes: float | None = None, retry: bool = False) -> pl.DataFrame:
        """Read the covers and videos that wait, and with `retry` those that failed, and list all with their states."""
        if (queue := (builder := self.builder()).media) is None:
            raise InputError('No media is read, since warmfeed.toml has image_model = "".')
        if arguments.minutes(minutes) != 0:
            builder.read_media(minutes, retry)
        return queue.files()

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
        from warmfeed.workspace import requesting

        asker = requesting.asker(user_id, recent)
        if (asker == requesting.NOBODY) == (requests is None):
            raise InputError("Give either a user (or recent items), or a table of requests.")
        page, lister = requesting.page(self.settings, n, plain, channel, arm), self._lister()
        filters = arguments.filters(lister.domain(domain), language, category, tag, exclude)
        if requests is None:
            return requesting.feed(lister, asker, filters, page)
        return requesting.feeds(lister, self._read("requests", requests, columns).rows, filters, page)

    def rank(self, user_id: Id | None, item_ids: Iterable[Id], *, recent: Iterable[Id] = ()) -> pl.DataFrame:
        """A caller's own candidates in the order that suits a user. Unknown and ineligible ones are left out."""
        from warmfeed.workspace import requesting

        lister, asker = self._lister(), requesting.asker(user_id, recent)
        listed, chances = lister.ranked(asker, arguments.ids(item_ids))
        return pl.DataFrame([*lister.columns(*listed), pl.Series("click_probability", chances, pl.Float64)])

    def audience(self, item_id: Id, *, n: int = 100) -> pl.DataFrame:
        """The users who are likeliest to want an item, among those who have not acted on it."""
        from warmfeed.workspace.audience import audience

        return audience(self._lister(), arguments.one_id(item_id, "item"), arguments.length(n, MOST_AUDIENCE))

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
        filters = arguments.filters(domain and lister.domain(domain), language, category, tag, exclude)
        return pl.DataFrame(
            lister.columns(lister.similar(arguments.one_id(item_id, "item"), filters, arguments.length(n)))
        )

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
        filters = arguments.filters(lister.domain(domain), language, category, tag, exclude)
        return pl.DataFrame(lister.columns(lister.trending(filters, arguments.length(n))))

    def stories(
        self,
        items: Source | None = None,
        *,
        n: int = 20,
        domain: str | None = None,
        language: str | None = None,
        category: str | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> pl.DataFrame:
        """The hottest stories; or the story of each of `items`, among those alone, with nothing stored."""
        from warmfeed.workspace import overviews

        if items is not None:
            return overviews.stories_of(self._read("items", items, columns).rows, self.path, self.settings)
        lister = self._lister()
        filters = arguments.filters(domain and lister.domain(domain), language, category, None, ())
        return overviews.hot_stories(lister, filters, arguments.length(n))

    def clusters(self) -> pl.DataFrame:
        """The clusters of texts and of pictures."""
        from warmfeed.workspace import overviews

        return overviews.clusters(self._lister())

    def score(self, pairs: Source, *, columns: Mapping[str, str] | None = None) -> pl.DataFrame:
        """The click probability of each row (`user_id`, `item_id`) of `pairs`."""
        return self._lister().scored(self._read("pairs", pairs, columns).rows)

    def tag(self, items: Source | None = None, *, quick: bool = False, **options: Any) -> pl.DataFrame:
        """As `Tagger.tag`, by the served snapshot. Nothing is stored."""
        return self._tagger(quick).tag(items, **options)

    def analyze(self, items: Source | None = None, *, quick: bool = False, **options: Any) -> pl.DataFrame:
        """As `Tagger.analyze`."""
        return self._tagger(quick).analyze(items, **options)

    def learn(
        self,
        signal: Learnable,
        *sources: Source,
        language: Iterable[str] = (),
        columns: Mapping[str, str] | None = None,
    ) -> dict[str, Any]:
        """Teach one signal, and give its report. `analyze` and new items use it at once, and a build all items."""
        from warmfeed.signals.shelf import Shelf
        from warmfeed.workspace.learning import Learning

        arguments.check_choice("signal", signal, Learnable)
        if not sources:
            raise InputError("There is nothing to learn from. Give a file or a table.")
        shelf, store = Shelf(self._folder(), self.settings), self.store if self.exists else None
        learning = Learning(shelf, store, sources, arguments.texts(language), columns or {})
        return learning.judge(signal) if signal in get_args(Judge) else getattr(learning, signal)()

    def tag_rules(self) -> pl.DataFrame:
        """As `Tagger.rules`."""
        return self._tagger(False).rules()

    def review(self, *, decided: bool = False) -> pl.DataFrame:
        """The tags that wait for a decision, the most useful first; or the decisions so far."""
        from warmfeed.workspace import reviewing

        return (reviewing.decided if decided else reviewing.queue)(self.store, self.vocabulary)

    def decide(self, decisions: Source, *, columns: Mapping[str, str] | None = None) -> dict[str, int]:
        """Keep each row's `decision`, accept or reject, on a `tag` of a stored `item_id`. It overrides the model."""
        from warmfeed.workspace import reviewing

        table = self._read("decisions", decisions, columns)
        return reviewing.decide(self.store, self.vocabulary, table)

    def profile(self, user_id: Id, *, n: int = 20, languages: bool = False) -> pl.DataFrame:
        """A user's interests: the tags of what they liked, given or predicted, or its `languages`, with weights."""
        from warmfeed.workspace.lists import Asker

        return self._lister().profile(Asker(arguments.one_id(user_id, "user")), arguments.length(n), languages)

    def evaluate(self, *, effort: Effort = "quick", only: Part | None = None) -> pl.DataFrame:
        """Measure feeds on the newest events and tags on held-out items, as the data allows. Nothing is published."""
        arguments.check_choice("effort", effort, Effort)
        arguments.check_choice("only", only or "feed", Part)
        return self.builder().evaluate(effort, only)

    def experiment(self, name: str | None = None) -> pl.DataFrame:
        """Click rates by arm, with intervals, of an experiment that the server ran; by default the current one."""
        return reports.experiment(self, name)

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
        if not self.store.delete_users([arguments.one_id(user_id, "user")]):
            raise NotFoundError(f"The user {user_id!r:.200} was not found.")

    def export(self, table: Exported) -> pl.DataFrame:
        """A stored table, in a form that imports back; or `signals`, `comments`, `user_vectors` or `item_vectors`."""
        arguments.check_choice("table", table, Exported)
        return self.store.export(table) if table in SCHEMAS else reports.derived(table, self._lister())

    def status(self) -> dict[str, Any]:
        """What is stored, and what is served."""
        return reports.status(self)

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

        return Live(self.store, self.snapshots, self.settings, self.path, self.vocabulary)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        from warmfeed.workspace.tagger import read_vocabulary

        return read_vocabulary(self.settings, self.path)

    @property
    def _url(self) -> str:
        return self.settings.database_url or sqlite_url(self.path / "store.sqlite")

    @property
    def exists(self) -> bool:
        return bool(self.settings.database_url) or (self.path / "store.sqlite").exists()

    def _read(self, kind: ReadKind, source: Source, columns: Mapping[str, str] | None) -> Table:
        return importing.read(kind, source, ReadOptions(columns or {}), self.settings.events)

    def _folder(self) -> Path:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise WorkspaceError(f"The workspace {self.path} cannot be made: {error.strerror}.") from None
        return self.path

    def builder(self) -> Builder:
        from warmfeed.build.steps import Builder

        return Builder(self.store, self.snapshots, self.settings, self.path, self.vocabulary)

    def _tagger(self, quick: bool) -> Tagger:
        from warmfeed.workspace.tagger import Tagger

        wanted = self.snapshots.current(), self.exists, quick
        if (held := self._held_tagger) is None or held[0] != wanted:
            held = self._held_tagger = wanted, Tagger(self, quick=quick)
        return held[1]

    def _lister(self) -> Lister:
        from warmfeed.workspace.lists import Lister

        return Lister(self.live.refreshed(), self.store, self.settings)


def sqlite_url(path: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(path)).render_as_string()
