"""The entities signal: by the network if one was trained, else by the dictionary, else by capitals and title marks."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import polars as pl

from warmfeed.encoders.bridge import needs_second
from warmfeed.numerics.rows import Array
from warmfeed.signals.entities import dictionary, inputs
from warmfeed.signals.entities.dictionary import Dictionary, Matches, longest
from warmfeed.signals.entities.inputs import Units
from warmfeed.signals.entities.labeller import Labeller, Read, spans
from warmfeed.signals.keys import key
from warmfeed.signals.passages import Passages
from warmfeed.signals.roles import FUNCTION, role
from warmfeed.signals.scripts import main_script
from warmfeed.signals.shelf import Saved, Shelf
from warmfeed.signals.tokens import fold
from warmfeed.store.cache import VectorCache

log = logging.getLogger(__name__)

_TEXT, _PLACE = pl.String(), pl.Int32()
_FIELDS = {"text": _TEXT, "start": _PLACE, "end": _PLACE, "type": _TEXT, "id": _TEXT, "name": _TEXT}
ENTITIES = pl.List(pl.Struct({**_FIELDS, "confidence": pl.Float64()}))
LINKS = pl.List(pl.Struct({"relation": _TEXT, "node": _TEXT, "name": _TEXT}))
MENTIONS = "mentions"
LISTED, GUESSED, TRUSTED = 0.8, 0.3, 0.5  # the confidence of a match and of a guess, and from which one is linked
AT_ONCE, CACHED = 512, 2_000_000  # texts
Span = tuple[int, int, str | None, float]  # first and last unit, type and confidence


class Entities:
    """Gives `entities`, and `links`: the nodes of the graph that those stand for and lead to."""

    name: ClassVar[str] = "entities"

    def __init__(self, shelf: Shelf) -> None:
        self._shelf, self._warned = shelf, False
        self.is_taught = shelf.has(dictionary.FILE) or shelf.has(f"{self.name}.safetensors")

    @cached_property
    def dictionary(self) -> Dictionary | None:
        return Dictionary(self._shelf) if self._shelf.has(dictionary.FILE) else None

    @cached_property
    def _model(self) -> tuple[Saved, Labeller] | None:
        return (saved, Labeller(saved.arrays)) if (saved := self._shelf.model(self.name)) else None

    def read(self, passages: Passages) -> list[pl.Series]:
        if not (self.is_taught or passages.guessing):
            return []
        columns: list[list[pl.Series]] = [[pl.Series("entities", [], ENTITIES)], [pl.Series("links", [], LINKS)]]
        for first in range(0, len(passages.texts), AT_ONCE):
            rows = range(first, min(first + AT_ONCE, len(passages.texts)))
            for parts, found in zip(columns, zip(*self._found(passages, rows), strict=True), strict=True):
                parts.append(pl.Series(parts[0].name, found, parts[0].dtype))
        if passages.keep and self._model and (cache := self._cache(self._model[0])):
            cache.trim(CACHED)
        return [pl.concat(parts) for parts in columns]

    def matched(self, passages: Passages, rows: Sequence[int]) -> tuple[list[Units], list[Matches]]:
        units = [Units.of(passages.texts[row], passages.tokens[row]) for row in rows]
        languages = passages.items["language"].gather(list(rows)).to_list()
        return units, self.dictionary.matches(units, languages) if self.dictionary else [{} for _ in rows]

    def _found(self, passages: Passages, rows: Sequence[int]) -> Iterator[tuple[list[Any], list[Any]]]:
        (units, matches), languages = (
            self.matched(passages, rows),
            passages.items["language"].gather(list(rows)).to_list(),
        )
        labelled, found = self._labelled(passages, rows, units, matches), []
        for at, (own, listed, language) in enumerate(zip(units, matches, languages, strict=True)):
            if (marked := labelled.get(at)) is None:
                marked = _listed(own, listed, language)
                marked = sorted([*marked, *_guessed(own, marked, language)]) if passages.guessing else marked
            found.append([(*span, _sense(listed.get(span[:2], []), span[2])) for span in marked])
        ids = {span[-1] for marked in found for span in marked if span[-1]}
        related = self.dictionary.related(ids) if self.dictionary and ids else {}
        ids |= {target for some in related.values() for _, target in some}
        labels = self.dictionary.labels(ids) if self.dictionary and ids else {}

        def link(relation: str, id_: int, language: str) -> dict[str, str | None]:
            names = labels.get(id_, {})
            usual = names.get("en") or names.get("mul") or next(iter(names.values()), None)
            node = f"{usual} (Q{id_})" if usual else f"Q{id_}"
            return {"relation": relation, "node": node, "name": names.get(language, usual)}

        for row, own, senses, language in zip(rows, units, found, languages, strict=True):
            entities, links = [], []
            for first, last, kind, sure, id_ in senses:
                start, end = int(own.edges[first, 0]), int(own.edges[last, 1])
                text = passages.texts[row][start:end]
                itself = (
                    link(MENTIONS, id_, language) if id_ else {"relation": MENTIONS, "node": f"{fold(text)} ({kind})"}
                )
                entities.append({"text": text, "start": start, "end": end, "type": kind, "confidence": round(sure, 3)})
                entities[-1] |= {"id": f"Q{id_}", "name": itself["name"]} if id_ else {}
                if sure >= TRUSTED:
                    links += [{"name": text} | itself, *(link(*pair, language) for pair in related.get(id_ or 0, ()))]
            yield entities, links

    def _labelled(
        self, passages: Passages, rows: Sequence[int], units: list[Units], matches: list[Matches]
    ) -> dict[int, list[Span]]:
        """By place in `rows`, for the texts that the network can read."""
        if self._model is None or (encoder := passages.encoder) is None:
            return {}
        saved, labeller = self._model
        if encoder.space != saved.manifest["space"]:
            if not self._warned:
                log.warning("The entity network was trained with another text model. Run `warmfeed learn` again.")
            self._warned = True
            return {}
        texts, scripts, second = (
            [passages.texts[row] for row in rows],
            saved.manifest["scripts"],
            saved.manifest["second"],
        )
        readable = {
            at: text.encode(errors="replace")
            for at, text in enumerate(texts)
            if main_script(text) in scripts and encoder.reads_with_second(text) == (second and needs_second(text))
        }
        cache, distinct = self._cache(saved) if passages.keep else None, list(dict.fromkeys(readable.values()))
        held: dict[bytes, Array] = {distinct[at]: found for at, found in cache.get(distinct)} if cache else {}
        new = list({text: at for at, text in readable.items() if text not in held}.values())
        read = prepared(passages, [rows[at] for at in new], [units[at] for at in new], [matches[at] for at in new])
        fresh = {
            readable[at]: np.array(spans(*path), np.float32) for at, path in zip(new, labeller.paths(read), strict=True)
        }
        if cache and fresh:
            cache.put(list(fresh), list(fresh.values()))
        types, held = saved.manifest["types"], held | fresh
        return {
            at: [(int(a), int(b), types[int(kind)], sure) for a, b, kind, sure in held[text].reshape(-1, 4).tolist()]
            for at, text in readable.items()
        }

    def _cache(self, saved: Saved) -> VectorCache | None:
        """So that a build reads only the new texts."""
        made_by = f"{saved.manifest['id']} {self._shelf.stamps().get(dictionary.FILE)}"
        folder = self._shelf.workspace
        return VectorCache(folder / "cache" / "entities.sqlite", made_by) if folder else None


def prepared(passages: Passages, rows: Sequence[int], units: Sequence[Units], matches: Sequence[Matches]) -> list[Read]:
    read = []
    for row, own, listed, tokens in zip(rows, units, matches, passages.pieces(rows), strict=True):
        known = [(*span, listed[span][0].type) for span in longest(listed)]
        read.append(Read(inputs.states(passages.texts[row], own, tokens), inputs.features(own, known, tokens.second)))
    return read


def _sense(senses: list[dictionary.Sense], kind: str | None) -> int | None:
    """The likeliest whose type does not contradict the one that was found."""
    common = ("PER", "LOC", "ORG")
    return next(
        (sense.id for sense in senses if sense.type == kind or kind not in common or sense.type not in common), None
    )


def _listed(units: Units, matches: Matches, language: str) -> list[Span]:
    """Some entity is called almost anything, so one word in lower case, or a part of a word, is no name."""
    shouted = sum(map(str.isupper, units.forms)) > max(sum(units.words) / 2, 2)

    def is_name(first: int, last: int) -> bool:
        (_, place), (word, end), form = units.wholes[first], units.wholes[last], units.forms[first]
        if place or end + len(units.forms[last]) < len(word):
            return False
        if last > first:
            return True
        if shouted and form.isupper():  # then capitals make no acronym
            return len(form) > 3 and _means(form.title(), language)
        return len(form) > 1 and not form.islower() and not form.isdigit() and _means(form, language)

    names = {span: senses for span, senses in matches.items() if is_name(*span)}
    return [
        (*span, senses[0].type, LISTED * senses[0].weight / sum(sense.weight for sense in senses))
        for span in longest(names)
        if (senses := names[span])
    ]


def _guessed(units: Units, found: list[Span], language: str) -> Iterator[Span]:
    """Chinese titles of works, and runs of capitalised words in a text that is not all such."""
    taken, forms = {at for first, last, *_ in found for at in range(first, last + 1)}, units.forms
    is_prose = sum(form.islower() and len(form) > 3 for form in forms) > 0 or (
        not any(map(str.islower, forms)) and not "".join(forms).isascii()
    )
    first = 0
    while first < len(forms):
        last = first
        if forms[first] == "《" and "》" in forms[first + 2 : first + 30]:
            last = forms.index("》", first + 2)
            if not taken & {*range(first, last)}:
                yield first + 1, last - 1, "WORK", GUESSED
        elif is_prose:
            while (
                last < len(forms)
                and forms[last][0].isupper()
                and _means(forms[last], language)
                and last not in taken
                and (last == first or not units.opens_line[last])
            ):
                last += 1
            opens = units.opens_line[first] or forms[first - 1] in ".!?:|"
            if last - first > opens:
                yield first, last - 1, None, GUESSED
        first = max(last, first + 1)


def _means(form: str, language: str) -> bool:
    return role(key(form), language) != FUNCTION or (form.isupper() and len(form) > 1)
