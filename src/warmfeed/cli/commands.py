"""The commands. Nothing heavy is imported until one runs."""

import os
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

import warmfeed
from warmfeed.cli import editors, lists, signals, tags, upkeep
from warmfeed.cli import options as o
from warmfeed.cli.output import (
    emit,
    emit_record,
    emit_report,
    show_evaluation,
    show_experiment,
    show_import,
    show_table,
)
from warmfeed.data.errors import InputError

if TYPE_CHECKING:
    from warmfeed.data.schemas import Exported

app = Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.add_typer(lists.app)
app.add_typer(editors.app)
app.add_typer(tags.app)
app.add_typer(signals.app)
app.add_typer(upkeep.app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("warmfeed"))
        raise Exit


@app.callback()
def root(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """A self-hosted recommendation engine for short-video and news feeds."""


@app.command()
def demo(
    workspace: Annotated[
        Path | None, Option("--workspace", "-w", metavar="DIR", help="Keep the sample here, to try other commands on.")
    ] = None,
    media: Annotated[bool, Option(help="End with covers and clips, which need the image model.")] = True,
    serving: Annotated[bool, Option("--serve", help="Then serve it, with the dashboard.")] = False,
    host: o.Host = "127.0.0.1",
    port: o.Port = 8000,
) -> None:
    """Build the bundled, made-up sample and show its feeds and tags."""
    from warmfeed.demo.tour import for_the_dashboard, tour

    with TemporaryDirectory() if serving and not workspace else nullcontext(workspace) as folder:
        for words, table in tour(Path(folder) if folder else None, media):
            print(words, flush=True)
            if table is not None:
                show_table(table)
        if serving and folder:
            print(f"\nOpen http://{host}:{port}/ and log in as {for_the_dashboard(Path(folder))}.", flush=True)
            serve(host, port, 1, Path(folder))


@app.command("import")
def import_(
    items: o.ItemsSource = None,
    events: o.EventsSource = None,
    graph: o.GraphSource = None,
    users: o.UsersSource = None,
    column: o.Columns = None,
    date_order: o.Dates = None,
    skip_bad_rows: o.SkipBadRows = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show how the files are read, and store nothing.")] = False,
    database: o.Database = None,
    cursor: o.Cursor = None,
    again: Annotated[bool, Option("--again", help="Read what earlier imports have read, too.")] = False,
    workspace: o.Folder = o.DEFAULT_FOLDER,
    output: o.Output = None,
) -> None:
    """Load files, patterns, URLs or SQL queries into the store."""
    with warmfeed.Workspace(workspace) as opened:
        load = partial(opened.import_, columns=o.column_map(column), date_order=date_order, skip_bad_rows=skip_bad_rows)
        emit(
            partial(load, *o.sources([items, events, graph, users], database, cursor), dry_run=dry_run, again=again),
            output,
            show_import,
        )


@app.command()
def build(
    items: o.ItemsSource = None,
    events: o.EventsSource = None,
    graph: o.GraphSource = None,
    users: o.UsersSource = None,
    effort: o.Effort = "standard",
    only: o.Only = None,
    column: o.Columns = None,
    date_order: o.Dates = None,
    skip_bad_rows: o.SkipBadRows = False,
    unless_worse: Annotated[
        bool, Option("--unless-worse", help="Refuse a model that is clearly worse than the served one.")
    ] = False,
    anew: Annotated[bool, Option("--anew", help="Start from nothing, and not from the served model.")] = False,
    media_minutes: Annotated[
        float | None, Option(help="The longest to spend on covers and videos that wait.", show_default=False)
    ] = None,
    ray: o.Ray = None,
    workspace: o.Folder = o.DEFAULT_FOLDER,
    output: o.Output = None,
) -> None:
    """Import any files given, train, and publish a snapshot."""
    with warmfeed.on_ray(ray), warmfeed.Workspace(workspace) as opened:
        run = partial(opened.build, columns=o.column_map(column), date_order=date_order, skip_bad_rows=skip_bad_rows)
        run = partial(run, effort=effort, only=only, unless_worse=unless_worse, media_minutes=media_minutes, anew=anew)
        emit_record(partial(run, items, events, graph, users), output)


@app.command()
def evaluate(
    effort: o.Effort = "quick", only: o.Only = None, workspace: o.Folder = o.DEFAULT_FOLDER, output: o.Report = None
) -> None:
    """Measure feeds on the newest events, and tags on held-out items."""
    with warmfeed.Workspace(workspace) as opened:
        emit_report(partial(opened.evaluate, effort=effort, only=only), output, show_evaluation)


@app.command()
def export(
    items: o.Items = None,
    events: o.Events = None,
    graph: o.Graph = None,
    users: o.Users = None,
    user_vectors: Annotated[
        Path | None, Option(metavar="FILE", help="The two-tower model's vector of each user.")
    ] = None,
    item_vectors: Annotated[Path | None, Option(metavar="FILE", help="And of each item.")] = None,
    signals: Annotated[Path | None, Option(metavar="FILE", help="What the build understood of each item.")] = None,
    comments: Annotated[Path | None, Option(metavar="FILE", help="Each comment, with why it is spam.")] = None,
    workspace: o.Folder = o.DEFAULT_FOLDER,
) -> None:
    """Write stored tables, in a form that imports back, or vectors."""
    given: dict[Exported, Path | None] = {"items": items, "events": events, "graph": graph, "users": users}
    given |= {"user_vectors": user_vectors, "item_vectors": item_vectors, "signals": signals, "comments": comments}
    paths = {kind: path for kind, path in given.items() if path is not None}
    if not paths:
        raise InputError("Name a file for at least one table, as in --items items.parquet.")
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise InputError("Each table needs a file of its own.")
    with warmfeed.Workspace(workspace) as opened:
        for kind, path in paths.items():
            emit(partial(opened.export, kind), path)


@app.command()
def status(workspace: o.Folder = o.DEFAULT_FOLDER, output: o.Output = None) -> None:
    """What is stored, and what is served."""
    with warmfeed.Workspace(workspace) as opened:
        emit_record(opened.status, output)


@app.command()
def serve(
    host: o.Host = "127.0.0.1",
    port: o.Port = 8000,
    workers: Annotated[int, Option(min=1, max=64, help="Processes that answer requests.")] = 1,
    workspace: o.Folder = o.DEFAULT_FOLDER,
) -> None:
    """Run the HTTP service, with its dashboard and scheduled rebuilds."""
    # Polars reads this as it loads. Its allocator would hold one catalogue's scraps while the next is made.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:100,muzzy_decay_ms:0")
    from warmfeed.server.run import serve

    serve(workspace, host, port, workers)


@app.command()
def experiment(
    name: Annotated[str | None, Argument(help="By default, the one in warmfeed.toml.", show_default=False)] = None,
    workspace: o.Folder = o.DEFAULT_FOLDER,
    output: o.Report = None,
) -> None:
    """Click rates by arm of an A/B experiment."""
    with warmfeed.Workspace(workspace) as opened:
        emit_report(partial(opened.experiment, name), output, show_experiment)


@app.command()
def rollback(
    to: Annotated[int | None, Option(help="This snapshot, in place of the one before the current one.")] = None,
    release: Annotated[bool, Option("--release", help="Serve the newest snapshot again.")] = False,
    workspace: o.Folder = o.DEFAULT_FOLDER,
) -> None:
    """Pin an earlier snapshot until it is released."""
    with warmfeed.Workspace(workspace) as opened:
        emit_record(partial(opened.rollback, to, release=release), None)
