"""The commands for the signals that are read from text."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import warmfeed
from warmfeed.cli import options as o
from warmfeed.cli.output import emit, emit_record, emit_text
from warmfeed.data.choices import Learnable

app = Typer()


@app.command()
def analyze(
    items: o.Items = None,
    title: o.Title = None,
    description: o.Description = None,
    cover: o.Cover = None,
    video: o.Video = None,
    category: Annotated[
        list[str] | None, Option(metavar="NAME", help="A category to choose from. May be repeated.")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Skip the encoders, the media and the networks.")] = False,
    conllu: Annotated[bool, Option("--conllu", help="Print CoNLL-U; with -o, add it as a column.")] = False,
    column: o.Columns = None,
    workspace: o.Folder = o.DEFAULT_FOLDER,
    output: o.Output = None,
) -> None:
    """What is understood of items: language, tokens, entities, category, quality, lifetime and more."""
    tagger = warmfeed.Tagger(o.if_there(workspace), quick=quick)
    ask = partial(tagger.analyze, items, title=title, description=description, cover=cover, video=video)
    ask = partial(ask, categories=category or (), conllu=conllu, columns=o.column_map(column))
    if conllu and output is None:
        emit_text(ask()["conllu"])
    else:
        emit(ask, output)


@app.command()
def learn(
    signal: Annotated[Learnable, Argument(help="What to teach.")],
    files: Annotated[list[Path], Argument(help="Labelled titles or sentences, a treebank, or a Wikidata dump.")],
    language: Annotated[
        list[str] | None,
        Option(help="That of a treebank, or of rows with none. For a dictionary, those to keep: repeat it."),
    ] = None,
    column: o.Columns = None,
    workspace: o.Folder = o.DEFAULT_FOLDER,
    output: o.Output = None,
) -> None:
    """Teach one signal from your own files."""
    with warmfeed.Workspace(workspace) as opened:
        emit_record(
            partial(opened.learn, signal, *files, language=language or (), columns=o.column_map(column)), output
        )


@app.command()
def stories(
    items: o.Items = None,
    n: o.Length = 20,
    domain: o.Domain = None,
    language: o.Language = None,
    category: o.Category = None,
    column: o.Columns = None,
    workspace: o.Folder = o.DEFAULT_FOLDER,
    output: o.Output = None,
) -> None:
    """The hottest stories; or with --items, the story of each item in that file."""
    with warmfeed.Workspace(workspace) as opened:
        ask = partial(opened.stories, items, n=n, domain=domain, language=language, category=category)
        emit(partial(ask, columns=o.column_map(column)), output)


@app.command()
def clusters(workspace: o.Folder = o.DEFAULT_FOLDER, output: o.Output = None) -> None:
    """The clusters of texts and of pictures."""
    with warmfeed.Workspace(workspace) as opened:
        emit(opened.clusters, output)
