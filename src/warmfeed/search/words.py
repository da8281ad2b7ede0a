"""Word match, by BM25 in an SQLite FTS5 index that is held in memory."""

from __future__ import annotations

import sqlite3
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import polars as pl

from warmfeed.numerics.rows import Array, Rows
from warmfeed.recall.catalog import Catalog

# The words come segmented. The ASCII tokenizer leaves every other script alone, and Porter's takes English endings off.
_CREATE = "CREATE VIRTUAL TABLE texts USING fts5(words, content='', tokenize='porter ascii')"
_ADD = "INSERT INTO texts(rowid, words) VALUES (?, ?)"
_REMOVE = "INSERT INTO texts(texts, rowid, words) VALUES ('delete', ?, ?)"
_MATCH = """SELECT rowid, -bm25(texts) AS score FROM texts WHERE texts MATCH ? AND allows(rowid)
ORDER BY score DESC, rowid LIMIT ?"""


_ACCENTS = r"[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f\u0670]"  # with the vowel marks of Hebrew and Arabic


def _spread(words: pl.Expr) -> pl.Expr:
    """Chinese and Korean are matched by runs of characters, since a query and a title are seldom cut alike."""
    bare = words.str.normalize("NFD").str.replace_all(_ACCENTS, "").str.normalize("NFC")
    return bare.str.replace_all(r"[\p{Han}\p{Hangul}]|[0-9]+", " $0 ")


class WordIndex:
    """Follows the catalogues of one snapshot, taking in only the items that differ. Threads may share it."""

    def __init__(self) -> None:
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self._db.execute(_CREATE)
        self._texts = pl.Series("text", dtype=pl.String)
        self._catalog: weakref.ref[Catalog] | None = None
        self._lock = threading.Lock()

    def best(self, catalog: Catalog, phrases: Sequence[str], allowed: Array, k: int) -> Rows:
        """Of the `allowed` items that have any of the phrases. One that is given twice counts double."""
        if not phrases:
            return Rows.empty(1)
        quoted = '"' + _spread(pl.lit(pl.Series(phrases))).str.replace_all('"', '""') + '"'
        query = " OR ".join(pl.select(quoted).to_series())
        with self._over(catalog) as db:
            db.create_function("allows", 1, allowed.tobytes().__getitem__)
            found = np.array(db.execute(_MATCH, (query, k)).fetchall()).reshape(-1, 2)
        return Rows.of(np.array([len(found)]), found[:, 0], found[:, 1])

    @contextmanager
    def _over(self, catalog: Catalog) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self._catalog is None or self._catalog() is not catalog:
                texts = catalog.frame.select(text=_spread(pl.col("words").list.join(" ")).replace("", None))["text"]
                size = max(len(texts), len(self._texts))
                old, new = (some.extend_constant(None, size - len(some)) for some in (self._texts, texts))
                changed = pl.DataFrame({"old": old, "new": new}).with_row_index().filter(old.ne_missing(new))
                with self._db:
                    self._db.executemany(_REMOVE, changed["index", "old"].drop_nulls().iter_rows())
                    self._db.executemany(_ADD, changed["index", "new"].drop_nulls().iter_rows())
                self._texts, self._catalog = texts, weakref.ref(catalog)
            yield self._db
