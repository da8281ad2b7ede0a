"""Tokens for every language, and from a UDPipe model lemmas and Universal Dependencies' parts of speech."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

import polars as pl

from warmfeed.data.errors import InputError, ModelError, installing
from warmfeed.signals.language import language_code
from warmfeed.signals.passages import Passages
from warmfeed.signals.shelf import Shelf

log = logging.getLogger(__name__)

LEAST_SENTENCES, HELD_OUT = 20, 20  # one in
MOST_TOKENS = 400_000
TAGGER = "iterations=8;use_xpostag=0;provide_xpostag=0;use_feats=0;provide_feats=0;guesser_enrich_dictionary=6"
_LISTS = pl.List(pl.String)
_ENDS = re.compile(r"[.!?。！？।]")


class Syntax:
    """Gives `words`, and for a language that has a model, `lemmas` and `pos` with an entry for each word."""

    name: ClassVar[str] = "syntax"

    def __init__(self, shelf: Shelf) -> None:
        self._loaded: dict[str, Any] = {}
        self._paths = {name.split(".")[0]: shelf.path(name) for name in shelf.stamps() if name.endswith(".udpipe")}
        for language, path in shelf.settings.signals.syntax_models.items():
            if (code := language_code(language)) is None:
                raise InputError(f"warmfeed.toml: signals.syntax_models: {language!r:.60} names no language.")
            self._paths[code] = (shelf.workspace or Path()) / path

    def read(self, passages: Passages) -> list[pl.Series]:
        if not self._paths:
            return [passages.words]
        found: list[list[tuple[str, str]] | None] = []
        for row, language in enumerate(passages.items["language"]):
            tagged = (word for sentence in self.sentences(passages, row, language) for word in sentence)
            found.append([word[1:3] for word in tagged if word[3]] if language in self._paths else None)
        lists = ([None if words is None else [word[part] for word in words] for words in found] for part in (0, 1))
        return [passages.words, *map(pl.Series, ("lemmas", "pos"), lists, (_LISTS, _LISTS))]

    def sentences(
        self, passages: Passages, row: int, language: str
    ) -> Iterator[list[tuple[str, str, str, bool, bool]]]:
        """Each token's form, lemma and part of speech, whether it is a word, and whether space follows it."""
        text, tokens, first = passages.texts[row], passages.tokens[row], 0
        for at, token in enumerate(tokens, 1):
            gap = text[token.end : tokens[at].start] if at < len(tokens) else "\n"
            if "\n" in gap or (_ENDS.match(text, token.start) and (gap or not text[token.start].isascii())):
                some, first = tokens[first:at], at
                forms = [text[start:end] for start, end, _ in some]
                yield [
                    (form, *tags, one.is_word, text[one.end : one.end + 1].isspace() or one.end == len(text))
                    for form, tags, one in zip(forms, self.tagged(forms, language), some, strict=True)
                ]

    def tagged(self, forms: Sequence[str], language: str) -> list[tuple[str, str]]:
        """Each form's lemma and part of speech, or `_` for both with no model."""
        if language not in self._paths:
            return [("_", "_")] * len(forms)
        if language not in self._loaded:
            self._loaded[language] = _load(self._paths[language])
        return _tagged(self._loaded[language], forms)

    def conllu(self, passages: Passages) -> pl.Series:
        def sentences(row: int, language: str, item_id: str | None) -> Iterator[str]:
            for number, words in enumerate(self.sentences(passages, row, language), 1):
                yield f"# sent_id = {'_'.join(str(item_id or 'item').split())}-{number}\n"
                yield "# text = " + "".join(form + " " * space for form, *_, space in words).strip() + "\n"
                for at, (form, lemma, pos, _, space) in enumerate(words, 1):
                    yield f"{at}\t{form}\t{lemma}\t{pos}\t_\t_\t_\t_\t_\t{'_' if space else 'SpaceAfter=No'}\n"
                yield "\n"

        rows = enumerate(passages.items["language", "item_id"].rows())
        return pl.Series("conllu", ["".join(sentences(row, *said)) for row, said in rows], pl.String)


def learn_syntax(treebank: str, source: str, language: str, shelf: Shelf) -> dict[str, Any]:
    """From the text of CoNLL-U files."""
    udpipe = _udpipe()
    reader, error, sentences = udpipe.InputFormat.newConlluInputFormat(), udpipe.ProcessingError(), []
    reader.setText(treebank)
    tokens = 0
    while tokens < MOST_TOKENS and reader.nextSentence(sentence := udpipe.Sentence(), error):
        if all(word.upostag for word in list(sentence.words)[1:]):
            sentences.append(sentence)
            tokens += len(sentence.words) - 1
    if error.occurred():
        raise InputError(f"{source} is not CoNLL-U: {error.message:.200}")
    if len(sentences) < LEAST_SENTENCES:
        raise InputError(f"{source} has {len(sentences)} sentences with parts of speech; it takes {LEAST_SENTENCES}.")
    has_lemmas = any(word.lemma not in ("", "_") for one in sentences for word in list(one.words)[1:])
    train, held = udpipe.Sentences(), sentences[::HELD_OUT]
    for at, sentence in enumerate(sentences):
        if at % HELD_OUT:
            train.append(sentence)
    options = TAGGER + ";use_lemma=0;provide_lemma=0" * (not has_lemmas)
    model = udpipe.Trainer.train("morphodita_parsito", train, udpipe.Sentences(), "none", options, "none", error)
    if error.occurred():
        raise InputError(f"UDPipe cannot learn from {source}: {error.message:.200}")
    with shelf.writing(f"{language}.udpipe") as path:
        path.write_bytes(model)
        loaded = _load(path)
    words = [list(sentence.words)[1:] for sentence in held]
    right = [
        (lemma == word.lemma, pos == word.upostag)
        for some in words
        for word, (lemma, pos) in zip(some, _tagged(loaded, [word.form for word in some]), strict=True)
    ]
    lemmas, parts = (sum(hits) / len(hits) for hits in zip(*right, strict=True))
    figures = {"holdout_pos": parts, "holdout_lemmas": lemmas if has_lemmas else None}
    return {"language": language, "sentences": len(sentences), **figures}


def _udpipe() -> ModuleType:
    try:
        from ufal import udpipe
    except ImportError:
        raise ModelError(f"Lemmas and parts of speech need UDPipe: {installing('syntax')}") from None
    return udpipe


def _load(path: Path) -> Any:
    if (model := _udpipe().Model.load(str(path))) is None:
        raise ModelError(f"{path} is {'not a UDPipe 1 model' if path.exists() else 'missing'}.")
    return model


def _tagged(model: Any, forms: Sequence[str]) -> list[tuple[str, str]]:
    udpipe = _udpipe()
    sentence, error = udpipe.Sentence(), udpipe.ProcessingError()
    for form in forms:
        sentence.addWord(form)
    if not model.tag(sentence, model.DEFAULT, error):
        raise ModelError(f"The UDPipe model cannot tag: {error.message}")
    return [(word.lemma or word.form, word.upostag) for word in list(sentence.words)[1:]]
