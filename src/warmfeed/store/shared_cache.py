"""Copies of the vector caches at a place that other machines reach, so that none of them encodes anything twice."""

import logging
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from warmfeed.data.errors import WorkspaceError
from warmfeed.data.places import explained, file_system, listing, make_folder

log = logging.getLogger(__name__)

_USE = "used as the shared_cache"


@contextmanager
def sharing(folder: Path, url: str | None) -> Iterator[None]:
    """The caches that `folder` lacks are fetched first. Those that the work changes are sent, even if it fails."""
    if url is None:
        yield
        return
    folder.mkdir(parents=True, exist_ok=True)
    with explained(url, _USE, WorkspaceError), TemporaryDirectory(prefix=".", dir=folder) as scratch:
        system, root = file_system(url)
        make_folder(system, root)
        shared = {name for name in listing(system, root) if name.endswith(".sqlite") and "/" not in name}
        for name in shared - {*_stamps(folder)}:
            system.get_file(f"{root}/{name}", str(fetched := Path(scratch, name)))
            fetched.rename(folder / name)
    before = {name: stamp for name, stamp in _stamps(folder).items() if name in shared}
    try:
        yield
    finally:
        try:
            with explained(url, _USE, WorkspaceError), TemporaryDirectory(prefix=".", dir=folder) as scratch:
                for name, _ in _stamps(folder).items() - before.items():
                    with closing(sqlite3.connect(folder / name, timeout=60)) as cache:  # others may be writing to it
                        cache.execute("VACUUM INTO ?", [copy := str(Path(scratch, name))])
                    system.put_file(copy, partial := f"{root}/.{uuid.uuid4().hex}")
                    system.mv(partial, f"{root}/{name}")
        except WorkspaceError as error:
            log.warning("%s", error)


def _stamps(folder: Path) -> dict[str, int]:
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("*.sqlite")}
