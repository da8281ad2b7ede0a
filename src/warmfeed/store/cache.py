"""Encoder outputs by model and content hash, so that nothing is understood twice and a killed build resumes."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from warmfeed.data.errors import BusyError, WorkspaceError

_WAIT_SECONDS = 60
_KEYS_PER_QUERY = 500


class VectorCache:
    """One model's float32 vectors in a SQLite file, which any number of threads and processes may share.

    The file belongs to one kind of content, such as text. Each call opens its own connection and commits before it
    returns, so there is nothing to close and nothing to carry across a fork.
    """

    def __init__(self, path: Path, model: str) -> None:
        self.path = path
        self._salt = hashlib.sha256(model.encode()).digest()

    def get(self, contents: Sequence[bytes]) -> Iterator[tuple[int, np.ndarray]]:
        """The position and vector of each of `contents` that is held. The contents must be distinct."""
        for start in range(0, len(contents), _KEYS_PER_QUERY):
            chunk = contents[start : start + _KEYS_PER_QUERY]
            positions = {self._key(content): start + i for i, content in enumerate(chunk)}
            marks = ",".join("?" * len(positions))
            with self._connect() as db:
                rows = db.execute(f"SELECT key, vector FROM vectors WHERE key IN ({marks})", [*positions]).fetchall()
            yield from ((positions[key], np.frombuffer(vector, "<f4")) for key, vector in rows)

    def put(self, contents: Sequence[bytes], vectors: Iterable[np.ndarray]) -> None:
        """Keep one row of `vectors` for each of `contents`."""
        rows = zip(map(self._key, contents), (vector.astype("<f4").tobytes() for vector in vectors), strict=True)
        with self._connect() as db:
            db.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)

    def prune(self, keep: Iterable[bytes]) -> int:
        """Drop everything but this model's vectors of `keep`, other models' included, and say how many went."""
        with self._connect() as db:
            db.execute("CREATE TEMP TABLE keep (key BLOB PRIMARY KEY) WITHOUT ROWID")
            db.executemany("INSERT OR IGNORE INTO keep VALUES (?)", ((self._key(content),) for content in keep))
            dropped = db.execute("DELETE FROM vectors WHERE key NOT IN (SELECT key FROM keep)").rowcount
            db.commit()
            db.executescript("PRAGMA incremental_vacuum")
        return dropped

    def trim(self, count: int) -> None:
        """Drop all but the `count` vectors that were added last, of whatever model."""
        with self._connect() as db:
            db.execute("DELETE FROM vectors WHERE rowid <= (SELECT max(rowid) FROM vectors) - ?", [count])

    def _key(self, content: bytes) -> bytes:
        return hashlib.blake2b(content, digest_size=16, key=self._salt).digest()

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=_WAIT_SECONDS)) as db, db:
                if not db.execute("SELECT 1 FROM sqlite_master").fetchall():
                    # Large pages waste less room around vectors of a few kilobytes.
                    db.executescript(
                        "PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL; BEGIN IMMEDIATE;"
                        "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB NOT NULL); COMMIT"
                    )
                yield db
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise BusyError(f"Another process is holding the vector cache {self.path}. Try again.") from error
            raise WorkspaceError(
                f"The vector cache {self.path} cannot be used: {error}. It is safe to delete, and is filled again."
            ) from error


def merge(source: Path, target: Path) -> None:
    """Add one file's vectors to another's, which need not be there yet."""
    with VectorCache(target, "")._connect() as db:
        db.execute("ATTACH ? AS other", [str(source)])
        db.execute("INSERT OR IGNORE INTO main.vectors SELECT key, vector FROM other.vectors")
