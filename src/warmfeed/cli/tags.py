"""The commands for content tags."""

from functools import partial
from typing import Annotated

from typer import Argument, Option, Typer

import warmfeed
from warmfeed.cli import options as o
from warmfeed.cli.output import emit, emit_record
from warmfeed.data.choices import Strategy
from warmfeed.data.errors import InputError

app = Typer()


@app.command()
def tag(
    items: o.Items = None,
    title: o.Title = None,
    description: o.Description = None,
    cover: o.Cover = None,
    video: o.Video = None,
    n: Annotated[int | None, Option("-n", help="The best N tags of each item, whatever their scores.")] = None,
    strategy: Annotated[Strategy, Option(help="How the sources are combined.")] = "merged",
    source: Annotated[str | None, Option(help="One source alone, such as keywords or generator.")] = None,
    quick: Annotated[bool, Option("--quick", help="Skip the encoders, the media and the networks.")] = False,
    abstract: Annotated[
        list[str] | None, Option(metavar="TAG", help="A tag to find by meaning alone. May be repeated.")
    ] = None,
    vocabulary: o.Vocabulary = None,
    column: o.Columns = None,
    workspace: o.Folder = o.DEFAULT_FOLDER,
    output: o.Output = None,
) -> None:
    """Tag items without storing them. It works with no training."""
    tagger = warmfeed.Tagger(o.if_there(workspace), vocabulary=vocabulary, abstract=abstract, quick=quick)
    ask = partial(tagger.tag, items, title=title, description=description, cover=cover, video=video)
    emit(partial(ask, n=n, strategy=strategy, source=source, columns=o.column_map(column)), output)


@app.command()
def media(
    minutes: Annotated[float | None, Option(help="Stop after so long; 0 only lists.", show_default=False)] = None,
    retry: Annotated[bool, Option("--retry", help="Try the failed ones again too.")] = False,
    ray: o.Ray = None,
    workspace: o.Folder = o.DEFAULT_FOLDER,
    output: o.Output = None,
) -> None:
    """Read the stored items' covers and videos that wait, and list each with its state."""
    with warmfeed.on_ray(ray), warmfeed.Workspace(workspace) as opened:
        emit(partial(opened.media, minutes=minutes, retry=retry), output)


@app.command()
def tag_rules(workspace: o.Folder = o.DEFAULT_FOLDER, output: o.Output = None) -> None:
    """The associations between tags that were mined."""
    with warmfeed.Workspace(workspace) as opened:
        emit(opened.tag_rules, output)


@app.command()
def review(
    decided: Annotated[bool, Option("--decided", help="The decisions so far.")] = False,
    language: o.Language = None,
    most_seen: Annotated[bool, Option("--most-seen", help="Those on the most seen items first.")] = False,
    workspace: o.Folder = o.DEFAULT_FOLDER,
    output: o.Output = None,
) -> None:
    """The tags and faults that wait for a decision, the most useful first."""
    with warmfeed.Workspace(workspace) as opened:
        emit(partial(opened.review, decided=decided, language=language, most_seen=most_seen), output)


@app.command()
def decide(
    item: Annotated[str | None, Argument(help="An item's id.", show_default=False)] = None,
    accept: Annotated[list[str] | None, Option(metavar="TAG", help="A tag that it has. May be repeated.")] = None,
    reject: Annotated[list[str] | None, Option(metavar="TAG", help="A tag that it lacks. May be repeated.")] = None,
    remove: Annotated[list[str] | None, Option(metavar="TAG", help="Likewise, even if it was given.")] = None,
    undo: Annotated[list[str] | None, Option(metavar="TAG", help="Take back the decision on a tag.")] = None,
    decisions: o.Decisions = None,
    column: o.Columns = None,
    workspace: o.Folder = o.DEFAULT_FOLDER,
) -> None:
    """Accept or reject tags of stored items, or faults such as "quality: spam"."""
    said = {"accept": accept, "reject": reject, "remove": remove, "undo": undo}
    rows = [{"item_id": item, "tag": tag, "decision": word} for word, tags in said.items() for tag in tags or ()]
    if bool(rows) != bool(item) or bool(rows) == bool(decisions):
        raise InputError("Give either an item with --accept TAG or --reject TAG, or --decisions FILE.")
    with warmfeed.Workspace(workspace) as opened:
        emit_record(partial(opened.decide, decisions or rows, columns=o.column_map(column)), None)


@app.command()
def profile(
    user: Annotated[str, Argument(help="A user's id.")],
    n: Annotated[int, Option("-n", help="Tags to give.")] = 20,
    languages: Annotated[bool, Option("--languages", help="Their languages, in place of tags.")] = False,
    workspace: o.Folder = o.DEFAULT_FOLDER,
    output: o.Output = None,
) -> None:
    """A user's interests, as tags with weights."""
    with warmfeed.Workspace(workspace) as opened:
        emit(partial(opened.profile, user, n=n, languages=languages), output)
