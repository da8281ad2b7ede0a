"""A Wikidata JSON dump, streamed into the SQLite file that `Dictionary` reads. Memory does not grow with it."""

from __future__ import annotations

import bz2
import gzip
import json
import logging
import sqlite3
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from warmfeed.data.errors import InputError
from warmfeed.signals.entities.dictionary import FORMAT, INSTANCE, RELATIONS, SUBCLASS
from warmfeed.signals.keys import codes

log = logging.getLogger(__name__)

# A class of these, or of any subclass, gives the type. The first that fits wins: a country is also an organisation.
TYPES = {
    "PER": (5, 95074, 15632617),
    "LOC": (515, 5107, 6256, 56061, 486972, 618123, 2221906, 3624078),
    "ORG": (3918, 7278, 43229, 215380, 476028, 4830453, 12973014),
    "WORK": (7366, 7889, 11424, 482994, 5398426, 7725634),
    "EVENT": (1656682, 13406554),
}
MOST_LINE_BYTES, MOST_NAME_CHARACTERS, MOST_ALIASES, MOST_TARGETS = 64_000_000, 100, 20, 5
_AT_ONCE, _TOLD_EVERY = 500, 1_000  # entities, and batches
_TABLES = f"""
PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA temp_store = FILE; PRAGMA user_version = {FORMAT};
CREATE TABLE entities (id INTEGER PRIMARY KEY, fame INTEGER, type TEXT);
CREATE TABLE names (id INTEGER, language TEXT, name TEXT, is_label INTEGER, code INTEGER);
CREATE TABLE relations (id INTEGER, property INTEGER, target INTEGER);
"""
_INDEXES = """
CREATE INDEX names_by_code ON names (code);
CREATE INDEX labels ON names (id, language) WHERE is_label;
CREATE INDEX relations_by_id ON relations (id);
CREATE INDEX relations_by_target ON relations (target, property);
"""
_TYPED = f"""
WITH RECURSIVE classes (id) AS (
    SELECT value FROM json_each(?)
    UNION SELECT relations.id FROM relations JOIN classes ON target = classes.id AND property = {SUBCLASS}
)
UPDATE entities SET type = ? WHERE type = 'MISC' AND id IN (
    SELECT relations.id FROM relations JOIN classes ON target = classes.id AND property = {INSTANCE}
)
"""


def write_dictionary(dumps: Sequence[Path], languages: Collection[str], path: Path) -> dict[str, Any]:
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(_TABLES)
        entities = (entity for dump in dumps for entity in _entities(dump, {*languages, "en", "mul"}))
        for number, batch in enumerate(iter(lambda: list(islice(entities, _AT_ONCE)), []), 1):
            own, names, relations = ([row for entity in batch for row in entity[part]] for part in range(3))
            coded = zip(names, codes([name[2] for name in names]).view(np.int64).tolist(), strict=True)
            db.executemany("INSERT OR REPLACE INTO entities VALUES (?, ?, ?)", own)
            db.executemany("INSERT INTO names VALUES (?, ?, ?, ?, ?)", ((*name, code) for name, code in coded))
            db.executemany("INSERT INTO relations VALUES (?, ?, ?)", relations)
            if not number % _TOLD_EVERY:
                log.info("Read %s entities", f"{number * _AT_ONCE:,}")
        db.executescript(_INDEXES)
        for kind, roots in TYPES.items():
            db.execute(_TYPED, [json.dumps(roots), kind])
        db.execute("UPDATE entities SET type = NULL WHERE type = 'MISC' AND fame < 0")
        db.execute("UPDATE entities SET fame = abs(fame) WHERE fame < 0")
        counts = {
            name: db.execute(f"SELECT count(*) FROM {name}").fetchone()[0]
            for name in ("entities", "names", "relations")
        }
        types = dict(db.execute("SELECT type, count(*) FROM entities WHERE type NOT NULL GROUP BY type"))
    if not counts["entities"]:
        raise InputError(
            f"{dumps[0]} has no entity with both a Wikipedia article and a name in the languages asked for."
        )
    return counts | {"types": types}


def _entities(dump: Path, languages: set[str]) -> Iterator[tuple[list[Any], list[Any], list[Any]]]:
    """Each one's rows. Of one with no article or no name, only its place among the classes is kept."""
    opener: Any = {".gz": gzip.open, ".bz2": bz2.open}.get(dump.suffix.lower(), open)
    number = 0
    try:
        with opener(dump, "rb") as file:
            for number, line in enumerate(iter(lambda: file.readline(MOST_LINE_BYTES), b""), 1):  # noqa: B007
                line = line.removeprefix(b"\xef\xbb\xbf").strip().removesuffix(b",")
                # Most of a dump is papers and stars that have no article, and parsing is nearly all of the time.
                if line in (b"", b"[", b"]") or (
                    line.endswith(b"}") and b'wiki"' not in line and b'"P279"' not in line
                ):
                    continue
                if (entity := json.loads(line))["id"].startswith("Q"):
                    yield _rows(entity, languages)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{dump} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{dump}, line {number:,}: a Wikidata JSON dump has one whole entity on each line.") from None


def _rows(entity: dict[str, Any], languages: set[str]) -> tuple[list[Any], list[Any], list[Any]]:
    own = int(entity["id"][1:])
    labels, aliases, claims, links = (entity.get(part) or {} for part in ("labels", "aliases", "claims", "sitelinks"))
    relations = [(own, kind, target) for kind in RELATIONS for target in _targets(claims.get(f"P{kind}", ()))]
    names: dict[tuple[str, str], bool] = {}
    for variety in sorted(labels.keys() | aliases.keys(), key=len):
        if (language := variety.partition("-")[0]) in languages:
            for at, name in enumerate([labels.get(variety), *aliases.get(variety, ())[:MOST_ALIASES]]):
                if name and len(text := name["value"].encode(errors="replace").decode()) <= MOST_NAME_CHARACTERS:
                    names.setdefault((language, text), at == 0)
    if not (links and names):
        return [], [], [row for row in relations if row[1] == SUBCLASS]
    # A class, or a thing that English writes in lower case, is a concept. Until types are known, its fame is negative.
    is_concept = "P279" in claims or labels.get("en", {}).get("value", "").islower()
    rows = [(own, *name, is_label) for name, is_label in names.items()]
    return [(own, len(links) * (-1 if is_concept else 1), "MISC")], rows, relations


def _targets(statements: Sequence[dict[str, Any]]) -> list[int]:
    ranked = sorted(
        (one for one in statements if one.get("rank") != "deprecated"), key=lambda s: s.get("rank") != "preferred"
    )
    values = (one["mainsnak"].get("datavalue", {}).get("value") for one in ranked)
    targets = (value.get("numeric-id") or int(value["id"][1:]) for value in values if isinstance(value, dict))
    return list(dict.fromkeys(targets))[:MOST_TARGETS]
