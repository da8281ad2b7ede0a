"""One build at a time in a workspace."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from warmfeed.data.errors import BusyError


@contextmanager
def build_lock(folder: Path) -> Iterator[None]:
    """The system releases it if the process dies."""
    lock = FileLock(folder / "build.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise BusyError(f"Another build is running in {folder}. Try again when it has finished.") from None
    try:
        yield
    finally:
        lock.release()
