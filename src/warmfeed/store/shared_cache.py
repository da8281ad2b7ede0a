"""Copies of the vector caches at a place that other machines reach, so that they share what any of them has encoded."""

import json
import logging
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from warmfeed.data.errors import WorkspaceError
from warmfeed.data.places import explained, file_system, listing, make_folder, stamp_of
from warmfeed.store.cache import merge

log = logging.getLogger(__name__)

_USE = "used as the shared_cache"
_KNOWN = "shared.json"  # the stamp of each shared cache when it was last fetched or sent


@contextmanager
def sharing(folder: Path, url: str | None) -> Iterator[None]:
    """What others have added is fetched first. The caches that the work changes are sent, even if it fails."""
    before = None
    if url is not None:
        with _trying(folder, url) as (system, root, scratch):
            before = _fetch(folder, system, root, scratch)
    try:
        yield
    finally:
        if url is not None and before is not None:  # or it would overwrite what it has not seen
            with _trying(folder, url) as (system, root, scratch):
                _send(folder, system, root, scratch, before)


@contextmanager
def _trying(folder: Path, url: str) -> Iterator[tuple[Any, str, Path]]:
    """A cache that is out of reach costs only time."""
    folder.mkdir(parents=True, exist_ok=True)
    with explained(url, _USE, WorkspaceError):
        system, root = file_system(url)
    try:
        with explained(url, _USE, WorkspaceError), TemporaryDirectory(prefix=".", dir=folder) as scratch:
            yield system, root, Path(scratch)
    except WorkspaceError as error:
        log.warning("%s", error)


def _fetch(folder: Path, system: Any, root: str, scratch: Path) -> dict[str, int]:
    """Gives the stamps of those here that need not be sent unless they change."""
    make_folder(system, root)
    shared, known, own = _shared(system, root), _known(folder), _stamps(folder)
    for name, stamp in shared.items():
        if name not in own or stamp != known.get(name):
            system.get_file(f"{root}/{name}", fetched := str(scratch / name))
            merge(Path(fetched), folder / name)
    (folder / _KNOWN).write_text(json.dumps(shared))
    return {name: stamp for name, stamp in _stamps(folder).items() if name in shared}


def _send(folder: Path, system: Any, root: str, scratch: Path, before: dict[str, int]) -> None:
    changed = [name for name, stamp in _stamps(folder).items() if stamp != before.get(name)]
    for name in changed:
        with closing(sqlite3.connect(folder / name, timeout=60)) as cache:  # others may be writing to it
            cache.execute("VACUUM INTO ?", [str(scratch / name)])
        system.put_file(str(scratch / name), partial := f"{root}/.{uuid.uuid4().hex}")
        system.mv(partial, f"{root}/{name}")
    sent = {name: stamp for name, stamp in _shared(system, root).items() if name in changed}
    (folder / _KNOWN).write_text(json.dumps(_known(folder) | sent))


def _shared(system: Any, root: str) -> dict[str, str]:
    files = listing(system, root).items()
    return {name: stamp_of(facts) or "" for name, facts in files if name.endswith(".sqlite") and "/" not in name}


def _known(folder: Path) -> dict[str, str]:
    with suppress(OSError, ValueError):
        return json.loads((folder / _KNOWN).read_bytes())
    return {}


def _stamps(folder: Path) -> dict[str, int]:
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("*.sqlite")}
