"""The commands for what editors see and do."""

import sys
from functools import partial
from typing import Annotated

from typer import Argument, Option, Typer, prompt

import warmfeed
from warmfeed.cli import options as o
from warmfeed.cli.output import emit, emit_record
from warmfeed.data.choices import Role

app = Typer()


@app.command()
def why(
    user: Annotated[str, Argument(help="A user's id.")],
    item: o.Item,
    n: o.Length = 20,
    domain: o.Domain = None,
    recent: o.Recent = None,
    workspace: o.Folder = o.DEFAULT_FOLDER,
    output: o.Output = None,
) -> None:
    """Why an item is in a user's feed, or what keeps it out."""
    with warmfeed.Workspace(workspace) as opened:
        emit_record(partial(opened.why, user, item, n=n, domain=domain, recent=recent or ()), output)


@app.command()
def inspect(item: o.Item, workspace: o.Folder = o.DEFAULT_FOLDER, output: o.Output = None) -> None:
    """Whether an item may be served, its tags with their scores, and every signal."""
    with warmfeed.Workspace(workspace) as opened:
        emit_record(partial(opened.inspect, item), output)


@app.command()
def hide(
    item: o.Item,
    undo: Annotated[bool, Option("--undo", help="Show it again.")] = False,
    workspace: o.Folder = o.DEFAULT_FOLDER,
) -> None:
    """Take an item out of every list, whatever later imports say."""
    with warmfeed.Workspace(workspace) as opened:
        opened.hide(item, undo=undo)


@app.command()
def insights(
    domain: o.Domain = None,
    language: o.Language = None,
    category: o.Category = None,
    workspace: o.Folder = o.DEFAULT_FOLDER,
    output: o.Output = None,
) -> None:
    """Each tag's supply against its consumption: what to make more of."""
    with warmfeed.Workspace(workspace) as opened:
        emit(partial(opened.insights, domain=domain, language=language, category=category), output)


@app.command()
def overview(workspace: o.Folder = o.DEFAULT_FOLDER, output: o.Output = None) -> None:
    """The last day's traffic and click rate, and the state of the build."""
    with warmfeed.Workspace(workspace) as opened:
        emit_record(opened.overview, output)


@app.command()
def changes(
    item: Annotated[str | None, Argument(help="Only those to this item.", show_default=False)] = None,
    n: Annotated[int, Option("-n", help="How many.")] = 100,
    workspace: o.Folder = o.DEFAULT_FOLDER,
    output: o.Output = None,
) -> None:
    """Who changed what, the newest first."""
    with warmfeed.Workspace(workspace) as opened:
        emit(partial(opened.changes, n=n, item_id=item), output)


@app.command()
def account(
    name: Annotated[str | None, Argument(help="With none, the accounts are listed.", show_default=False)] = None,
    role: Annotated[Role, Option(help="An editor cannot roll back, erase users or make accounts.")] = "editor",
    ask: Annotated[bool, Option("--ask", help="Read the password from the terminal or stdin.")] = False,
    remove: Annotated[bool, Option("--remove", help="Remove the account.")] = False,
    workspace: o.Folder = o.DEFAULT_FOLDER,
) -> None:
    """Add or replace an account for the dashboard, and print its new password."""
    with warmfeed.Workspace(workspace) as opened:
        if name is None:
            emit(opened.accounts, None)
        elif remove:
            opened.remove_account(name)
        elif ask:
            asking = partial(prompt, "Password", hide_input=True, confirmation_prompt=True)
            opened.set_account(name, role, asking() if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n"))
        else:
            print(opened.set_account(name, role))
