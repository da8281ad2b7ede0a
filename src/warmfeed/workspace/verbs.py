"""A workspace, and what can be done with it. Heavy libraries load only when a verb needs them."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, get_args

import polars as pl

from warmfeed.data.choices import DateOrder, Effort, Judge, Learnable, Part
from warmfeed.data.errors import InputError, WorkspaceError
from warmfeed.data.queries import Query
from warmfeed.data.readers import ReadOptions, Source
from warmfeed.data.schemas import SCHEMAS, Exported, Kind
from warmfeed.data.writers import check_writable
from warmfeed.store.durable import naming_a_full_disk
from warmfeed.store.shared_cache import sharing
from warmfeed.workspace import arguments, reports
from warmfeed.workspace.editor_verbs import EditorVerbs
from warmfeed.workspace.folder import LOCAL
from warmfeed.workspace.list_verbs import ListVerbs
from warmfeed.workspace.loading import Loading
from warmfeed.workspace.upkeep_verbs import UpkeepVerbs

if TYPE_CHECKING:
    from warmfeed.build.builder import Builder
    from warmfeed.workspace.tagger import Tagger

log = logging.getLogger(__name__)


class Workspace(ListVerbs, EditorVerbs, UpkeepVerbs):
    """A folder with the settings (`warmfeed.toml`), the store and the snapshots. It may be shared between threads.

    Wherever a table is taken, it may be a file's path, a Polars or pandas frame, an Arrow table or a list of dicts.
    """

    _held_tagger: tuple[object, Tagger] | None = None

    def import_(
        self,
        items: Source | Query | None = None,
        events: Source | Query | None = None,
        graph: Source | Query | None = None,
        users: Source | Query | None = None,
        *,
        columns: Mapping[str, str] | None = None,
        date_order: DateOrder | None = None,
        skip_bad_rows: bool = False,
        dry_run: bool = False,
        again: bool = False,
    ) -> pl.DataFrame:
        """Store all of the tables or none, and say how each was read. `columns` maps their headers to ours.

        A pattern, a URL or a `Query` goes on from where its last import stopped, unless it is to be read `again`.
        """
        given: dict[Kind, Source | Query | None] = {"items": items, "events": events, "graph": graph, "users": users}
        sources = {kind: source for kind, source in given.items() if source is not None}
        if not sources:
            raise InputError("There is nothing to import. Give items, events, a graph or users.")
        options = ReadOptions(columns or {}, date_order, skip_bad_rows)
        with naming_a_full_disk(self.path):
            return Loading(self.path, self.settings, options, None if dry_run else self.create, again).load(sources)

    def build(
        self,
        items: Source | Query | None = None,
        events: Source | Query | None = None,
        graph: Source | Query | None = None,
        users: Source | Query | None = None,
        *,
        effort: Effort = "standard",
        only: Part | None = None,
        columns: Mapping[str, str] | None = None,
        date_order: DateOrder | None = None,
        skip_bad_rows: bool = False,
        unless_worse: bool = False,
        media_minutes: float | None = None,
        anew: bool = False,
    ) -> dict[str, Any]:
        """Import any tables that are given, train on the store, publish a snapshot, and give its report.

        It goes on from the served model where little has changed, unless it is to start `anew`.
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
        self.make()

        def prepare() -> Builder:
            if importing_too:
                self.import_(*tables, columns=columns, date_order=date_order, skip_bad_rows=skip_bad_rows)
            self.prune()
            return replace(self.builder(), anew=anew)

        with naming_a_full_disk(self.path):
            if self.exists:
                self.create()  # one of a newer release is refused before any file is made
            with sharing(self.path / "cache", self.settings.shared_place(self.path)):
                return run_build(self.snapshots, prepare, effort, only, unless_worse, arguments.minutes(media_minutes))

    def media(self, *, minutes: float | None = None, retry: bool = False) -> pl.DataFrame:
        """Read the covers and videos that wait, and with `retry` those that failed, and list all with their states."""
        if (queue := (builder := self.builder()).media) is None:
            raise InputError('No media is read, since warmfeed.toml has image_model = "".')
        if arguments.minutes(minutes) != 0:
            builder.read_media(minutes, retry)
        return queue.files()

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
        shelf, store = Shelf(self.make(), self.settings), self.store if self.exists else None
        learning = Learning(shelf, store, sources, arguments.texts(language), columns or {})
        return learning.judge(signal) if signal in get_args(Judge) else getattr(learning, signal)()

    def tag_rules(self) -> pl.DataFrame:
        """As `Tagger.rules`."""
        return self._tagger(False).rules()

    def evaluate(
        self, *, effort: Effort = "quick", only: Part | None = None, html: str | os.PathLike[str] | None = None
    ) -> pl.DataFrame:
        """Measure feeds on the newest events and tags on held-out items, as the data allows. Nothing is published.

        The dashboard shows the latest report as charts, and `html` names a file for those.
        """
        from warmfeed.build.evaluating import evaluation
        from warmfeed.evaluation import charts

        arguments.check_choice("effort", effort, Effort)
        arguments.check_choice("only", only or "feed", Part)
        if html is not None:
            check_writable(html)
        report = evaluation(self.builder(), effort, only)
        with suppress(OSError, WorkspaceError):  # the snapshots may be read-only here
            self.snapshots.note("evaluation", {"at": datetime.now(UTC).isoformat(), "rows": report.to_dicts()})
        if html is not None:
            charts.write_page("Evaluation", charts.evaluation_charts(report), html)
        return report

    def experiment(self, name: str | None = None, *, html: str | os.PathLike[str] | None = None) -> pl.DataFrame:
        """Click rates by arm, with intervals, of an experiment that the server ran; by default the current one."""
        from warmfeed.evaluation import charts

        report = reports.experiment(self, name)
        if html is not None:
            charts.write_page("Experiment", charts.experiment_charts(report), html)
        return report

    def rollback(self, to: int | None = None, *, release: bool = False, by: str = LOCAL) -> dict[str, Any]:
        """Serve the build before the served one's, or number `to`, until `release` goes back to the newest."""
        if release and to is not None:
            raise InputError("Either pin a snapshot or release the pin, not both.")
        if release:
            self.snapshots.release()
        else:
            self.snapshots.pin(to)
        number = self.snapshots.current()
        try:
            self.store.changes.add(by, "release" if release else "roll back", subject=f"snapshot {number}")
        except WorkspaceError as error:  # a rollback must work while the store does not
            log.warning("It is done, but missing from the record of changes. %s", error)
        return {"snapshot": number, "pinned": not release, "snapshots": self.snapshots.numbers()}

    def export(self, table: Exported) -> pl.DataFrame:
        """A stored table, in a form that imports back; or `signals`, `comments`, `user_vectors` or `item_vectors`."""
        arguments.check_choice("table", table, Exported)
        return self.store.export(table) if table in SCHEMAS else reports.derived(table, self._lister())

    def status(self) -> dict[str, Any]:
        """What is stored, and what is served."""
        return reports.status(self)

    def _tagger(self, quick: bool) -> Tagger:
        from warmfeed.workspace.tagger import Tagger

        wanted = self.snapshots.current(), self.exists, quick
        if (held := self._held_tagger) is None or held[0] != wanted:
            held = self._held_tagger = wanted, Tagger(self, quick=quick)
        return held[1]
