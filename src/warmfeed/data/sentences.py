"""Files of sentences: treebanks as they are, and tokens with entity labels, in columns or as lists in a table."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from warmfeed.data.errors import InputError
from warmfeed.data.headers import Headers, fold
from warmfeed.data.places import File
from warmfeed.data.sheet import Sheet
from warmfeed.data.sources import Source, open_file, open_rows, text_of

_LABEL = re.compile(r"O|([BIESLU])[-_](\S{1,50})", re.IGNORECASE)
_CHUNK = "B-NP"
_LABEL_COLUMNS = ("labels", "tags", "nertags")
_TABLES = (".parquet", ".json", ".jsonl", ".ndjson")
_UNSPACED = re.compile("[\u2e80-\u9fff\uff00-\uffef\U00020000-\U000323af]")


class Sentence(NamedTuple):
    text: str
    language: str | None
    names: tuple[tuple[int, int, str], ...]  # start, end and type

    @classmethod
    def of(cls, tokens: Sequence[str], labels: Sequence[str], language: str | None) -> Sentence:
        """From labels in any of the schemes IO, BIO, BIOES and BILOU."""
        text, names, open_kind = "", [], None
        for token, label in zip(tokens, labels, strict=True):
            if token := token.strip():
                text += " " * bool(text and not (_UNSPACED.match(text[-1]) or _UNSPACED.match(token)))
                part, _, kind = label.upper().replace("_", "-", 1 if label[1:2] == "_" else 0).partition("-")
                if kind:
                    start = names.pop()[0] if kind == open_kind and part in "IEL" else len(text)
                    names.append((start, len(text) + len(token), kind))
                text, open_kind = text + token, kind if part in "BI" else None
        return cls(text, language, tuple(names))


def read_sentences(source: Source) -> list[Sentence]:
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    is_table = path is None or Path(path.name.lower().removesuffix(".gz")).suffix in _TABLES
    sentences = _from_columns(path) if path and not is_table else _from_table(source, path)
    return [sentence for sentence in sentences if sentence.text]


def columns_text(sentences: Iterable[tuple[Sequence[str], Sequence[str]]]) -> str:
    """Tokens and labels, as `read_sentences` takes them from a text file."""
    return "".join("".join(map("{}\t{}\n".format, *sentence)) + "\n" for sentence in sentences)


def _from_columns(path: Path) -> Iterator[Sentence]:
    """A token on each line, after any number, and its label in the last column that has any but chunks'."""
    blocks: list[list[tuple[int, list[str]]]] = [[]]
    for number, line in enumerate(text_of(path).splitlines(), 1):
        cells = [cell.strip() for cell in line.split("\t")] if "\t" in line else line.split()
        if not any(cells) or cells[0] == "-DOCSTART-":
            blocks.append([])
        elif not (line.startswith("#") and not any(map(_LABEL.fullmatch, cells[1:]))) and not line.startswith("# text"):
            blocks[-1].append((number, cells))
    lines = [cells for block in blocks for _, cells in block]
    counts = [sum(len(cells) > at and bool(_LABEL.fullmatch(cells[at])) for cells in lines) for at in range(1, 12)]
    if 2 * max(counts) <= len(lines):
        raise InputError(f"{path} has no column of labels such as B-PER, I-PER and O, after a token on each line.")
    columns = [at for at, count in enumerate(counts, 1) if count >= 0.9 * max(counts)]
    labelled = max(columns, key=lambda at: (all(cells[at : at + 1] != [_CHUNK] for cells in lines), at))
    numbered = labelled > 1 and all(cells[0].isdigit() for cells in lines[1:])
    if lines and fold(lines[0][numbered]) in ("token", "tokens", "word") and not _is_labelled(lines[0], labelled):
        next(block for block in blocks if block).pop(0)
    for block in blocks:
        for number, cells in block:
            if not _is_labelled(cells, labelled):
                raise InputError(f"{path}, line {number:,}: column {labelled + 1} has no label such as B-PER or O.")
        yield Sentence.of([cells[numbered] for _, cells in block], [cells[labelled] for _, cells in block], None)


def _is_labelled(cells: list[str], at: int) -> bool:
    return len(cells) > at and bool(_LABEL.fullmatch(cells[at]))


def _from_table(source: Source, path: Path | None) -> Iterator[Sentence]:
    name = str(path or "The table of sentences")
    for sheet in open_file(File.at(path), Headers("examples", {}), "sentences") if path else [open_rows(name, source)]:
        yield from _from_sheet(name, sheet)


def _from_sheet(name: str, sheet: Sheet) -> Iterator[Sentence]:
    columns = {fold(header): cells for header, cells in sheet.cells.items()}
    labels = next((columns[header] for header in _LABEL_COLUMNS if header in columns), None)
    if "tokens" not in columns or labels is None:
        raise InputError(f"{name} needs the columns tokens and labels, each with a list of texts in every row.")
    languages = columns["language"].cast(pl.String) if "language" in columns else [None] * len(labels)
    rows = zip(sheet.lines, _lists(columns["tokens"]), _lists(labels), languages, strict=True)
    for line, tokens, said, language in rows:
        if not all(isinstance(some, list) and all(isinstance(one, str) for one in some) for some in (tokens, said)):
            raise InputError(f"{name}, {sheet.unit} {line:,}: tokens and labels must be lists of texts.")
        if len(tokens) != len(said):
            raise InputError(f"{name}, {sheet.unit} {line:,}: there are {len(tokens)} tokens and {len(said)} labels.")
        if odd := [label for label in said if not _LABEL.fullmatch(label)]:
            raise InputError(f"{name}, {sheet.unit} {line:,}: {odd[0]!r:.60} is not a label such as B-PER or O.")
        yield Sentence.of(tokens, said, language)


def _lists(cells: pl.Series) -> list[Any]:
    """The readers give a nested JSON value as its text."""
    try:
        return (cells.str.json_decode(pl.List(pl.String)) if cells.dtype == pl.String else cells).to_list()
    except pl.exceptions.PolarsError:
        return cells.to_list()
