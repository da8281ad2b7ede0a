"""The commands for content tags."""

from functools import partial
from typing import Annotated, Literal

from typer import Argument, Option, Typer

import warmfeed
from warmfeed.cli import options as o
from warmfeed.cli.output import emit, emit_record
from warmfeed.data.errors import InputError

app = Typer()
_Verdict = tuple[str, str] | None


@app.command()
def tag(
    items: o.Items = None,
    title: Annotated[str | None, Option(help="One title, in place of a file.")] = None,
    description: Annotated[str | None, Option(help="With --title.")] = None,
    n: Annotated[int | None, Option("-n", help="The best N tags of each item, whatever their scores.")] = None,
    strategy: Annotated[
        Literal["merged", "generate-then-fall-back"], Option(help="How the sources are combined.")
    ] = "merged",
    source: Annotated[str | None, Option(help="One source alone, such as keywords or generator.")] = None,
    quick: Annotated[bool, Option("--quick", help="Skip the text encoder and the networks.")] = False,
    abstract: Annotated[
        list[str] | None, Option(metavar="TAG", help="A tag to find by meaning alone. May be repeated.")
    ] = None,
    vocabulary: o.Vocabulary = None,
    column: o.Columns = None,
    workspace: o.Folder = o.DEFAULT_FOLDER,
    output: o.Output = None,
) -> None:
    """Tag items without storing them. It works with no training."""
    with warmfeed.Workspace(workspace) as opened:
        if workspace != o.DEFAULT_FOLDER and not opened.path.is_dir():
            raise InputError(f"There is no workspace at {opened.path}. Leave out -w for the untrained tagger.")
        tagger = warmfeed.Tagger(opened, vocabulary=vocabulary, abstract=abstract, quick=quick)
        ask = partial(tagger.tag, items, title=title, description=description, columns=o.column_map(column))
        emit(partial(ask, n=n, strategy=strategy, source=source), output)


@app.command()
def tag_rules(workspace: o.Folder = o.DEFAULT_FOLDER, output: o.Output = None) -> None:
    """The associations between tags that were mined."""
    with warmfeed.Workspace(workspace) as opened:
        emit(opened.tag_rules, output)


@app.command()
def review(
    decided: Annotated[bool, Option("--decided", help="The decisions so far.")] = False,
    workspace: o.Folder = o.DEFAULT_FOLDER,
    output: o.Output = None,
) -> None:
    """The tags that wait for a decision, the most useful first."""
    with warmfeed.Workspace(workspace) as opened:
        emit(partial(opened.review, decided=decided), output)


@app.command()
def decide(
    decisions: o.Decisions = None,
    accept: Annotated[_Verdict, Option(metavar="ITEM TAG", help="The item has this tag.")] = None,
    reject: Annotated[_Verdict, Option(metavar="ITEM TAG", help="The item does not have this tag.")] = None,
    column: o.Columns = None,
    workspace: o.Folder = o.DEFAULT_FOLDER,
) -> None:
    """Accept or reject tags of stored items."""
    said = {"accept": accept, "reject": reject}
    rows = [{"item_id": pair[0], "tag": pair[1], "decision": word} for word, pair in said.items() if pair]
    if bool(rows) == bool(decisions):
        raise InputError("Give either --decisions FILE, or --accept or --reject with an item and a tag.")
    with warmfeed.Workspace(workspace) as opened:
        emit_record(partial(opened.decide, decisions or rows, columns=o.column_map(column)), None)


@app.command()
def profile(
    user: Annotated[str, Argument(help="A user's id.")],
    n: Annotated[int, Option("-n", help="Tags to give.")] = 20,
    workspace: o.Folder = o.DEFAULT_FOLDER,
    output: o.Output = None,
) -> None:
    """A user's interests, as tags with weights."""
    with warmfeed.Workspace(workspace) as opened:
        emit(partial(opened.profile, user, n=n), output)
