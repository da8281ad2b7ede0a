"""Making a finished file or folder appear whole, and survive a power cut."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from warmfeed.data.errors import WorkspaceError


def put_in_place(partial: Path, target: Path) -> None:
    for path in (*(partial.rglob("*") if partial.is_dir() else ()), partial):
        _sync(path)
    partial.replace(target)
    _sync(target.parent)


def _sync(path: Path) -> None:
    if os.name == "nt" and path.is_dir():  # Windows cannot open a folder
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def naming_a_full_disk(folder: Path) -> Iterator[None]:
    """Each library tells of it in a way of its own, and SQLite may only say that a write failed."""
    try:
        yield
    except Exception as error:
        said = str(error)
        if os.strerror(errno.ENOSPC) in said or ("disk I/O error" in said and shutil.disk_usage(folder).free < 2**20):
            raise WorkspaceError(f"The disk of {folder} is full. Nothing is lost: make room, and try again.") from error
        raise
