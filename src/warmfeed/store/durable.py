"""Making a finished file or folder appear whole, and survive a power cut."""

import os
from pathlib import Path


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
