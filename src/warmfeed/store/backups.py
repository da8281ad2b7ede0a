"""A backup: a folder with a copy of the store, other files of the workspace, and the users forgotten since."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from warmfeed.data.errors import InputError, WorkspaceError
from warmfeed.store import copying
from warmfeed.store.connections import Connections
from warmfeed.store.durable import put_in_place
from warmfeed.store.forgetting import FORGOTTEN

FORMAT = 1
# The store has another name than in a workspace, so that a backup is never served as one, with forgotten users in it.
STORE, MANIFEST, LEDGER = "store.backup", "backup.json", "forgotten.txt"


@contextmanager
def making(target: Path, source: Connections) -> Iterator[Path]:
    """A folder for further files. It appears, with the store as it is after those, only when all is on disk."""
    if target.exists() and not (target.is_dir() and not any(target.iterdir())):
        raise InputError(f"{target} is there already. Name a new folder for the backup.")
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex}.partial")
    try:
        partial.mkdir(mode=0o700, parents=True)
        yield partial
        made = {"format": FORMAT, "made_at": datetime.now(UTC).isoformat(timespec="seconds")}
        copying.to_file(source, partial / STORE)
        (partial / MANIFEST).write_text(json.dumps(made | {"bytes": (partial / STORE).stat().st_size}))
        put_in_place(partial, target)
    except OSError as error:
        raise WorkspaceError(f"The backup cannot be written to {target}: {error.strerror or error}.") from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def manifest(folder: Path) -> dict[str, Any]:
    try:
        found = json.loads((folder / MANIFEST).read_bytes())
        if found["format"] > FORMAT:
            raise WorkspaceError(f"The backup {folder} was made by a newer release of Warmfeed. Upgrade to restore it.")
        if (folder / STORE).stat().st_size != found["bytes"]:
            raise WorkspaceError(f"The backup {folder} is damaged: {STORE} has not the size that it had.")
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{folder} is no backup: it lacks {MANIFEST} or {STORE}, or the first is damaged.") from None
    return found


def add_forgotten(folder: Path, marks: pl.DataFrame) -> None:
    """Each line is a key and a time. A write that was cut short spoils only its own last line."""
    with (folder / LEDGER).open("ab") as file:
        file.write(b"\n" + marks.select(pl.all().to_physical()).write_csv(include_header=False).encode())
        file.flush()
        os.fsync(file.fileno())


def forgotten_in(folder: Path) -> pl.DataFrame:
    lines = (folder / LEDGER).read_text().split() if (folder / LEDGER).exists() else []
    parts = pl.Series(lines, dtype=pl.String).str.extract_groups(r"^(?<key>-?\d+),(?<time>\d{16,18})$").struct.unnest()
    return parts.drop_nulls().cast(pl.Int64).cast(FORGOTTEN)
