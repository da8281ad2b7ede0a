"""The commands that give lists."""

from functools import partial
from typing import Annotated, Any

from typer import Argument, Option, Typer

import warmfeed
from warmfeed.cli import options as o
from warmfeed.cli.output import emit, emit_record

app = Typer()


@app.command()
def recommend(
    user: Annotated[str | None, Argument(help="A user's id.", show_default=False)] = None,
    requests: o.Requests = None,
    n: o.Length = 20,
    domain: o.Domain = None,
    channel: Annotated[str | None, Option(help="One channel's own list, such as swing or trending.")] = None,
    plain: Annotated[bool, Option("--plain", help="Relevance order alone: no diversity or exploration.")] = False,
    language: o.Language = None,
    category: o.Category = None,
    tag: o.Tag = None,
    exclude: o.Exclude = None,
    recent: o.Recent = None,
    arm: Annotated[str | None, Option(help="The feed that this arm of the experiment serves.")] = None,
    column: o.Columns = None,
    ray: o.Ray = None,
    workspace: o.Folder = o.DEFAULT_FOLDER,
    output: o.Output = None,
) -> None:
    """The feed of one user, or of a file of users."""
    with warmfeed.on_ray(ray), warmfeed.Workspace(workspace) as opened:
        ask = partial(opened.recommend, user, requests=requests, n=n, channel=channel, plain=plain, arm=arm)
        wanted = o.filters(domain, language, category, tag, exclude)
        emit(partial(ask, recent=recent or (), columns=o.column_map(column), **wanted), output)


@app.command()
def rank(
    user: Annotated[str, Argument(help="A user's id.")],
    items: Annotated[list[str], Argument(help="The candidates' ids.")],
    recent: o.Recent = None,
    workspace: o.Folder = o.DEFAULT_FOLDER,
    output: o.Output = None,
) -> None:
    """Order your own candidates for a user."""
    with warmfeed.Workspace(workspace) as opened:
        emit(partial(opened.rank, user, items, recent=recent or ()), output)


@app.command()
def similar(
    item: o.Item,
    n: o.Length = 20,
    domain: o.Domain = None,
    language: o.Language = None,
    category: o.Category = None,
    tag: o.Tag = None,
    exclude: o.Exclude = None,
    workspace: o.Folder = o.DEFAULT_FOLDER,
    output: o.Output = None,
) -> None:
    """Items like one item."""
    with warmfeed.Workspace(workspace) as opened:
        emit(partial(opened.similar, item, n=n, **o.filters(domain, language, category, tag, exclude)), output)


@app.command()
def search(
    query: Annotated[str, Argument(help="Words in any language.")],
    user: Annotated[str | None, Option(help="Order the matches by this user's taste.")] = None,
    explain: Annotated[
        bool, Option("--explain", help="Show how the query was understood and the items scored.")
    ] = False,
    n: o.Length = 20,
    domain: o.Domain = None,
    language: o.Language = None,
    category: o.Category = None,
    tag: o.Tag = None,
    exclude: o.Exclude = None,
    workspace: o.Folder = o.DEFAULT_FOLDER,
    output: o.Output = None,
) -> None:
    """Items by words, meaning and tags."""
    asked: dict[str, Any] = {"user_id": user, "n": n, **o.filters(domain, language, category, tag, exclude)}
    with warmfeed.Workspace(workspace) as opened:
        if explain:
            emit_record(partial(opened.explain_search, query, **asked), output)
        else:
            emit(partial(opened.search, query, **asked), output)


@app.command()
def audience(
    item: o.Item,
    n: Annotated[int, Option("-n", help="How many users.")] = 100,
    workspace: o.Folder = o.DEFAULT_FOLDER,
    output: o.Output = None,
) -> None:
    """The users who are likeliest to want an item."""
    with warmfeed.Workspace(workspace) as opened:
        emit(partial(opened.audience, item, n=n), output)


@app.command()
def trending(
    n: o.Length = 20,
    domain: o.Domain = None,
    language: o.Language = None,
    category: o.Category = None,
    tag: o.Tag = None,
    exclude: o.Exclude = None,
    workspace: o.Folder = o.DEFAULT_FOLDER,
    output: o.Output = None,
) -> None:
    """What is popular now."""
    with warmfeed.Workspace(workspace) as opened:
        emit(partial(opened.trending, n=n, **o.filters(domain, language, category, tag, exclude)), output)


@app.command()
def score(
    pairs: o.Pairs, column: o.Columns = None, workspace: o.Folder = o.DEFAULT_FOLDER, output: o.Output = None
) -> None:
    """The click probability of pairs of user and item."""
    with warmfeed.Workspace(workspace) as opened:
        emit(partial(opened.score, pairs, columns=o.column_map(column)), output)
