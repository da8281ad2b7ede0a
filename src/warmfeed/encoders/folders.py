"""Converted models, which are made once for each user and shared by all of their workspaces."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from warmfeed.encoders.sources import user_cache


def made_once(name: str, write: Callable[[Path], None]) -> Path:
    """The folder that `write` fills. Once it exists, the model's own files and the network are never needed."""
    folder = user_cache() / name
    if folder.is_dir():
        return folder

    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f"{folder.name}.lock")):
        if folder.is_dir():
            return folder
        # Under the lock, a draft can only be what a killed process left.
        draft = folder.with_name(f"{folder.name}.draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        try:
            write(draft)
            for path in draft.iterdir():
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
            draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return folder
