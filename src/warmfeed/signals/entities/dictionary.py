"""The entity dictionary, which stays on disk: names in many languages, each entity's type, and its relations."""

from __future__ import annotations

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from warmfeed.numerics.rows import Array
from warmfeed.signals.entities.inputs import Units
from warmfeed.signals.keys import key, polynomials
from warmfeed.signals.shelf import Shelf

FILE, FORMAT = "dictionary.sqlite", 1
INSTANCE, SUBCLASS = 31, 279
RELATIONS = {  # by Wikidata's numbers
    INSTANCE: "instance of",
    SUBCLASS: "subclass of",
    17: "country",
    27: "citizenship",
    54: "team",
    106: "occupation",
    131: "located in",
    136: "genre",
    175: "performer",
    179: "series",
    641: "sport",
    1441: "present in",
}
LONGEST = 10  # units
_INSIDE_NAMES = ".-'’·&"
_AMONG = "IN (SELECT value FROM json_each(?))"


class Sense(NamedTuple):
    """An entity that a name may stand for."""

    id: int
    type: str
    weight: float


Matches = dict[tuple[int, int], list[Sense]]  # by first and last unit, the likeliest first


class Dictionary:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        if self._rows("PRAGMA user_version") != [(FORMAT,)]:
            raise shelf.damaged(FILE, "it is from another version of Warmfeed")

    def matches(self, texts: Sequence[Units], languages: Sequence[str]) -> list[Matches]:
        runs, codes = _runs(texts)
        query = f"""SELECT code, id, type, fame, language, is_label FROM names JOIN entities USING (id)
            WHERE type NOT NULL AND code {_AMONG}"""
        named = defaultdict(list)
        for code, *rest in self._rows(query, np.unique(codes).tolist()):
            named[code].append(rest)
        found: list[Matches] = [{} for _ in texts]
        hits = np.isin(codes, np.array(list(named), np.int64))
        for (text, first, last), code in zip(runs[hits].tolist(), codes[hits].tolist(), strict=True):
            senses: dict[int, Sense] = {}
            for id_, kind, fame, language, is_label in named[code]:
                weight = fame * (1 if is_label else 0.3) * (1 if language in (languages[text], "mul") else 0.2)
                if id_ not in senses or weight > senses[id_].weight:
                    senses[id_] = Sense(id_, kind, weight)
            found[text][first, last] = sorted(senses.values(), key=lambda sense: (-sense.weight, sense.id))
        return found

    def labels(self, ids: Iterable[int]) -> dict[int, dict[str, str]]:
        labels: dict[int, dict[str, str]] = defaultdict(dict)
        query = f"SELECT id, language, name FROM names WHERE is_label AND id {_AMONG} ORDER BY rowid"
        for id_, language, name in self._rows(query, list(ids)):
            labels[id_].setdefault(language, name)
        return labels

    def related(self, ids: Iterable[int]) -> dict[int, list[tuple[str, int]]]:
        related = defaultdict(list)
        for id_, kind, target in self._rows(f"SELECT * FROM relations WHERE id {_AMONG} ORDER BY rowid", list(ids)):
            related[id_].append((RELATIONS[kind], target))
        return related

    def peers(self, id_: int, language: str, most: int) -> list[str]:
        """The names of others of its type that share a relation, such as an occupation, or failing that a class."""
        query = """SELECT DISTINCT name FROM relations AS own
            JOIN relations AS other USING (property, target) JOIN entities AS peer ON peer.id = other.id
            JOIN names ON names.id = peer.id AND is_label AND language = ?
            WHERE own.id = ? AND peer.id != own.id AND (own.property = ?) = ?
            AND peer.type = (SELECT type FROM entities WHERE id = own.id) LIMIT ?"""
        found = (self._rows(query, language, id_, INSTANCE, by_class, most) for by_class in (False, True))
        return [name for (name,) in next(filter(None, found), [])]

    def _rows(self, query: str, *values: Any) -> list[Any]:
        try:
            with closing(sqlite3.connect(f"{self._shelf.path(FILE).absolute().as_uri()}?immutable=1", uri=True)) as db:
                return db.execute(query, [json.dumps(v) if isinstance(v, list) else v for v in values]).fetchall()
        except sqlite3.Error as error:
            raise self._shelf.damaged(FILE, error) from error


def longest(matches: Matches) -> list[tuple[int, int]]:
    """From the left, those that do not overlap."""
    spans: list[tuple[int, int]] = []
    for first, last in sorted(matches, key=lambda span: (span[0], -span[1])):
        if not spans or first > spans[-1][1]:
            spans.append((first, last))
    return spans


def _runs(texts: Sequence[Units]) -> tuple[Array, Array]:
    """Every run of units that could be a name [runs, text with first and last unit], and its code."""
    forms = [(form, word) for units in texts for form, word in zip(units.forms, units.words, strict=True)]
    keys = {form: key(form) if word else "" for form, word in set(forms)}
    values, powers = polynomials([keys[form] for form, _ in forms])
    words = np.array([word for _, word in forms], bool)
    stops = ~words & np.array([form not in _INSIDE_NAMES for form, _ in forms], bool)
    stops |= np.array([opens for units in texts for opens in units.opens_line], bool)
    sizes = np.array([len(units.forms) for units in texts], np.int64)
    owners = np.arange(len(texts)).repeat(sizes)
    places = np.arange(len(forms)) - (sizes.cumsum() - sizes)[owners]
    firsts = lasts = np.flatnonzero(words)
    codes, runs, found = values[firsts], [], []
    for _ in range(LONGEST):
        whole = words[lasts]
        runs.append(np.column_stack([owners[firsts], places[firsts], places[lasts]])[whole])
        found.append(codes[whole])
        goes_on = ~np.append(stops, True)[lasts + 1]
        firsts, lasts = firsts[goes_on], lasts[goes_on] + 1
        codes = codes[goes_on] * powers[lasts] + values[lasts]
    return np.vstack(runs), np.concatenate(found).view(np.int64)
