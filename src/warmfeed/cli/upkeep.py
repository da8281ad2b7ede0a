"""The commands that keep a workspace running for years."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import warmfeed
from warmfeed.cli import options as o
from warmfeed.cli.output import emit, emit_record

app = Typer()


@app.command()
def refresh(workspace: o.Folder = o.DEFAULT_FOLDER, output: o.Output = None) -> None:
    """Publish fresh counts, links between items and new items, with no training."""
    with warmfeed.Workspace(workspace) as opened:
        emit_record(opened.refresh, output)


@app.command()
def prune(workspace: o.Folder = o.DEFAULT_FOLDER) -> None:
    """Drop old served lists, and what the retention no longer covers."""
    with warmfeed.Workspace(workspace) as opened:
        emit_record(opened.prune, None)


@app.command()
def forget(
    user: Annotated[str | None, Argument(help="A user's id.", show_default=False)] = None,
    users: Annotated[Path | None, Option(metavar="FILE", help="Many users, in a column user_id.")] = None,
    column: o.Columns = None,
    workspace: o.Folder = o.DEFAULT_FOLDER,
    output: o.Output = None,
) -> None:
    """Erase users for good, and say which snapshots were trained on them."""
    with warmfeed.Workspace(workspace) as opened:
        emit_record(partial(opened.forget, user, users=users, columns=o.column_map(column)), output)


@app.command()
def imports(workspace: o.Folder = o.DEFAULT_FOLDER, output: o.Output = None) -> None:
    """The imports that brought new events."""
    with warmfeed.Workspace(workspace) as opened:
        emit(opened.imports, output)


@app.command()
def exclude(
    number: Annotated[int | None, Option("--import", metavar="N", help="An import, as `imports` numbers it.")] = None,
    start: Annotated[str | None, Option(metavar="TIME", help="Events from this time,")] = None,
    end: Annotated[str | None, Option(metavar="TIME", help="and before this one.")] = None,
    undo: Annotated[int | None, Option(metavar="N", help="An exclusion to take back.")] = None,
    workspace: o.Folder = o.DEFAULT_FOLDER,
) -> None:
    """Leave a bad import or stretch of time out of training, and list all that is left out."""
    with warmfeed.Workspace(workspace) as opened:
        emit(partial(opened.exclude, number, start=start, end=end, undo=undo), None)


@app.command()
def backup(folder: Annotated[Path, Argument(help="A new folder.")], workspace: o.Folder = o.DEFAULT_FOLDER) -> None:
    """Back the workspace up. A server can go on meanwhile."""
    with warmfeed.Workspace(workspace) as opened:
        emit_record(partial(opened.backup, folder), None)


@app.command()
def restore(
    folder: Annotated[Path, Argument(help="A backup.")],
    replace: Annotated[bool, Option("--replace", help="Back up and replace what the workspace holds now.")] = False,
    workspace: o.Folder = o.DEFAULT_FOLDER,
) -> None:
    """Fill a workspace from a backup."""
    with warmfeed.Workspace(workspace) as opened:
        emit_record(partial(opened.restore, folder, replace=replace), None)


@app.command()
def move(
    url: Annotated[str, Argument(envvar="WARMFEED_TARGET_URL", help="An empty PostgreSQL database.")],
    workspace: o.Folder = o.DEFAULT_FOLDER,
) -> None:
    """Move the store from SQLite to PostgreSQL."""
    with warmfeed.Workspace(workspace) as opened:
        emit_record(partial(opened.move, url), None)
