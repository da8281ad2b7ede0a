"""Teaching one signal from a user's files."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from warmfeed.build.inputs import sight_of, text_encoder, with_second
from warmfeed.build.judges import Schooling, labelled
from warmfeed.build.signals import SENTENCES, teach_categories
from warmfeed.data.errors import InputError
from warmfeed.data.readers import ReadOptions, Source
from warmfeed.data.schemas import ReadKind
from warmfeed.data.sentences import Sentence, columns_text, read_sentences
from warmfeed.data.sources import text_of
from warmfeed.data.table import Table
from warmfeed.encoders.text import TextEncoder
from warmfeed.numerics.threads import cores
from warmfeed.signals.categories import material
from warmfeed.signals.entities import dictionary
from warmfeed.signals.entities.inputs import Units
from warmfeed.signals.entities.wikidata import write_dictionary
from warmfeed.signals.identification import learn_languages
from warmfeed.signals.language import language_code
from warmfeed.signals.passages import Passages, item_texts
from warmfeed.signals.shelf import Shelf
from warmfeed.signals.syntax import learn_syntax
from warmfeed.signals.understand import Signals
from warmfeed.store.database import Store
from warmfeed.workspace import importing

log = logging.getLogger(__name__)

USUAL_LANGUAGES = ("en", "zh", "hi", "id", "ta", "te", "mr", "gu")
UNSURE = "unsure-entities.conll"


@dataclass(frozen=True)
class Learning:
    """A method for each signal, which gives its report."""

    shelf: Shelf
    store: Store | None
    sources: Sequence[Source]
    languages: Sequence[str]
    columns: Mapping[str, str]

    def language(self) -> dict[str, Any]:
        return learn_languages(pl.concat(table.rows for table in self._tables()), self._name, self.shelf)

    def syntax(self) -> dict[str, Any]:
        if len(codes := self._codes()) != 1:
            raise InputError("Name the treebank's one language, as in --language hi.")
        treebank = "\n\n".join(text_of(path).replace("\r\n", "\n").strip("\n") for path in self._paths())
        return learn_syntax(treebank + "\n\n", self._name, codes[0], self.shelf)

    def dictionary(self) -> dict[str, Any]:
        dumps, codes = self._paths(), self._codes() or USUAL_LANGUAGES
        with self.shelf.writing(dictionary.FILE) as path:
            return write_dictionary(dumps, codes, path)

    def entities(self) -> dict[str, Any]:
        from warmfeed.signals.entities.training import Teacher

        default = self._default_language()
        sentences = [
            one._replace(language=one.language or default) for some in self.sources for one in read_sentences(some)
        ]
        if (encoder := self._encoder()) is None:
            raise InputError('The entity network reads the text encoder, and warmfeed.toml has text_model = "".')
        unlabelled = item_texts(material.visible(self.store)).drop_nulls().unique(maintain_order=True).to_list()
        teacher = Teacher(Signals(self.shelf), encoder, cores(self.shelf.settings.threads))
        report, unsure = teacher.learn(sentences, unlabelled)
        with self.shelf.writing(SENTENCES) as path:
            path.write_text(json.dumps(sentences), "utf-8")
        self.shelf.path(UNSURE).unlink(missing_ok=True)
        if unsure:
            with self.shelf.writing(UNSURE) as path:
                path.write_text(columns_text(map(_labelled, unsure)), "utf-8")
        return report | ({"unsure_file": str(self.shelf.path(UNSURE))} if unsure else {})

    def categories(self) -> dict[str, Any]:
        given = material.replaced(material.kept(self.shelf), self._tables())
        report = teach_categories(material.Material(given, material.visible(self.store)), Signals(self.shelf))
        with self.shelf.writing(material.FILE) as path:
            given.write_parquet(path)
        return report

    def judge(self, name: str) -> dict[str, Any]:
        settings, folder = self.shelf.settings, self.shelf.workspace or Path()
        given = pl.concat(labelled(name, table) for table in self._tables("labels"))
        encoder, sight = (
            text_encoder(settings.text_model, folder, settings.threads),
            sight_of(None, settings, folder, self.store),
        )
        return Schooling(Signals(self.shelf), self.store, encoder, sight).learn(name, given)

    @property
    def _name(self) -> str:
        return ", ".join(str(one) if isinstance(one, str | os.PathLike) else "The table" for one in self.sources)

    def _paths(self) -> list[Path]:
        paths = [Path(one).expanduser() for one in self.sources if isinstance(one, str | os.PathLike)]
        if len(paths) < len(self.sources):
            raise InputError("This signal is learned from files, not from a table.")
        return list(dict.fromkeys(paths))

    def _codes(self) -> list[str]:
        if unknown := [name for name in self.languages if not language_code(name)]:
            raise InputError(f"{unknown[0]!r:.60} names no language.")
        return [str(language_code(name)) for name in self.languages]

    def _default_language(self) -> str | None:
        if len(codes := self._codes()) > 1:
            raise InputError("Name at most one language, for the rows that have none.")
        return next(iter(codes), None)

    def _tables(self, kind: ReadKind = "examples") -> list[Table]:
        options, events = ReadOptions(self.columns), self.shelf.settings.events
        tables = (importing.read(kind, source, options, events) for source in self.sources)
        language = pl.col("language").fill_null(pl.lit(self._default_language(), pl.String))
        return [replace(table, rows=table.rows.with_columns(language)) for table in tables]

    def _encoder(self) -> TextEncoder | None:
        settings, folder = self.shelf.settings, self.shelf.workspace or Path()
        return with_second(text_encoder(settings.text_model, folder, settings.threads), settings, folder, cached=True)


def _labelled(sentence: Sentence) -> tuple[list[str], list[str]]:
    units = Units.of(sentence.text, Passages.of([sentence.text]).tokens[0])
    labels = [
        next(
            (f"{'B' if first == start else 'I'}-{kind}" for start, end, kind in sentence.names if start <= first < end),
            "O",
        )
        for first in units.edges[:, 0].tolist()
    ]
    return units.forms, labels
