"""The options that several commands share."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from warmfeed.data import choices
from warmfeed.data.errors import InputError

_SQL = re.compile(r"\s*(select|with|table|--|/\*)\s", re.IGNORECASE)
DEFAULT_FOLDER = Path("warmfeed-data")


def _file(name: str, help: str) -> Any:
    return Option(name, metavar="FILE", help=help, show_default=False)


Folder = Annotated[Path, Option("--workspace", "-w", metavar="DIR", help="The workspace.")]
Output = Annotated[
    Path | None,
    Option("--output", "-o", metavar="FILE", help="Write here: .csv, .tsv, .jsonl, .json, .parquet or .xlsx."),
]
Report = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE", help="Write here: .html for charts, or a table's format.")
]
Item = Annotated[str, Argument(help="An item's id.")]
Items = Annotated[Path | None, _file("--items", "Items: item_id, title, tags, ...")]
Events = Annotated[Path | None, _file("--events", "Events: user_id, item_id, timestamp, event, ...")]
Graph = Annotated[Path | None, _file("--graph", "Triples: head, relation, tail.")]
Users = Annotated[Path | None, _file("--users", "Users: user_id, language, interests.")]
# As text, since a path would lose the second slash of a URL.
_SOURCE = "a file, a quoted pattern or a URL; for `import`, also a query."
ItemsSource = Annotated[str | None, _file("--items", f"Items (item_id, title, tags, ...): {_SOURCE}")]
EventsSource = Annotated[str | None, _file("--events", "Events (user_id, item_id, timestamp, event, ...), likewise.")]
GraphSource = Annotated[str | None, _file("--graph", "Triples (head, relation, tail), likewise.")]
UsersSource = Annotated[str | None, _file("--users", "Users (user_id, language, interests), likewise.")]
Database = Annotated[
    str | None, Option("--from", metavar="URL", envvar="WARMFEED_SOURCE_URL", help="The database that queries run on.")
]
Cursor = Annotated[
    str | None, Option(metavar="COLUMN", help="A growing column of the query, to go on from the last import by.")
]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Work on a Ray cluster: auto, or HOST:PORT.")]
Requests = Annotated[Path | None, _file("--requests", "Many users: user_id, and optionally domain.")]
Pairs = Annotated[Path, _file("--pairs", "Rows of user_id and item_id.")]
Columns = Annotated[
    list[str] | None, Option("--column", metavar="THEIRS=OURS", help="Read a header as one of ours. May be repeated.")
]
Dates = Annotated[choices.DateOrder | None, Option(help="How to read a date such as 03/04/2025.")]
SkipBadRows = Annotated[bool, Option("--skip-bad-rows", help="Import the good rows, and write the others to a file.")]
Effort = Annotated[choices.Effort, Option(help="How much training to do.")]
Only = Annotated[choices.Part | None, Option(help="This part alone.")]
Vocabulary = Annotated[Path | None, _file("--vocabulary", "Your tags and rules: tag, relation, target.")]
Decisions = Annotated[Path | None, _file("--decisions", "Rows of item_id, tag and decision.")]
Title = Annotated[str | None, Option(help="One item's title, in place of a file.")]
Description = Annotated[str | None, Option(help="Its description.")]
Cover = Annotated[str | None, Option(metavar="PATH", help="Its cover: a file or a URL.")]
Video = Annotated[str | None, Option(metavar="PATH", help="Its video: a file or a URL.")]
Host = Annotated[str, Option(help="The address to listen on. Only this machine can reach the default.")]
Port = Annotated[int, Option(min=0, max=65535)]
Length = Annotated[int, Option("-n", help="Items in a list.")]
Domain = Annotated[str | None, Option(help="The domain of the items, such as video or news.")]
Language = Annotated[str | None, Option(help="Only items in this language.")]
Category = Annotated[str | None, Option(help="Only items in this category or under it.")]
Tag = Annotated[str | None, Option(help="Only items with this tag.")]
Recent = Annotated[
    list[str] | None, Option(metavar="ITEM", help="An item just liked. May be repeated, the newest first.")
]
Exclude = Annotated[list[str] | None, Option(metavar="ITEM", help="Leave this item out. May be repeated.")]


def if_there(workspace: Path) -> Path | None:
    """For a command that also works untrained."""
    return None if workspace == DEFAULT_FOLDER and not workspace.exists() else workspace


def column_map(pairs: list[str] | None) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for pair in pairs or ():
        theirs, _, ours = pair.rpartition("=")
        if not theirs or not ours:
            raise InputError(f"--column {pair!r} is not of the form THEIRS=OURS, as in --column video_id=item_id.")
        if mapping.setdefault(theirs, ours) != ours:
            raise InputError(f"--column maps {theirs!r} twice, to {mapping[theirs]!r} and to {ours!r}.")
    return mapping


def filters(
    domain: str | None, language: str | None, category: str | None, tag: str | None, exclude: list[str] | None
) -> dict[str, Any]:
    return {"domain": domain, "language": language, "category": category, "tag": tag, "exclude": exclude or ()}


def sources(given: list[str | None], database: str | None, cursor: str | None) -> list[Any]:
    """With those that are SQL as queries."""
    from warmfeed.data.queries import Query

    queries = [text for text in given if text and _SQL.match(text) and not os.path.exists(text)]  # noqa: PTH110
    if queries and not database:
        raise InputError("A query needs its database: give --from URL, or set WARMFEED_SOURCE_URL.")
    if cursor and not queries:
        raise InputError("--cursor is for a query, such as --events 'SELECT * FROM events'.")
    return [Query(database, text, cursor) if database and text and text in queries else text for text in given]
