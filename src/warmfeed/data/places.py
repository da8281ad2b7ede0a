"""Files by path, by pattern or by URL."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from warmfeed.data.errors import InputError, WarmfeedError

_URL = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
_SECRETS = re.compile(r"(?<=://)[^/]*@|\?[^/]*=.*")
_STAMPS = ("size", "mtime", "ETag", "etag", "generation", "LastModified")


class File(NamedTuple):
    name: str  # with no password or signature
    open: Callable[[], IO[bytes]]
    folder: Path | None = None  # where its media are, if it is on this machine
    stamp: str | None = None  # changes when it does; only a file that a pattern or a URL led to has one

    @classmethod
    def at(cls, path: Path) -> File:
        if path.is_dir():
            raise InputError(f"{path} is a folder; name a file in it, or a pattern such as '{path}/*.csv'.")
        return cls(str(path), lambda: path.open("rb"), path.parent.resolve())


def files(source: str | os.PathLike[str]) -> list[File]:
    """In order of their names. A path that is there is never read as a pattern."""
    text, path = os.fspath(source), Path(os.path.expanduser(source))  # noqa: PTH111 - it passes over unknown users
    if _URL.match(text):
        found = _remote(text)
    elif path.exists() or not glob.has_magic(text):
        return [File.at(path)]
    else:
        paths = filter(Path.is_file, map(Path, sorted(glob.glob(str(path.absolute()), recursive=True))))  # noqa: PTH207
        found = [
            File.at(one)._replace(stamp=f"{(now := one.stat()).st_size} {now.st_mtime_ns}")
            for one in paths
            if _is_data(str(one), one.stat().st_size)
        ]
    if not found:
        raise InputError(f"No file matches {_SECRETS.sub('', text)}.")
    return found


def _is_data(path: str, size: int | None) -> bool:
    """Exporters leave empty parts, and markers such as _SUCCESS."""
    return size != 0 and not Path(path).name.startswith(("_", "."))


def _remote(url: str) -> list[File]:
    import fsspec

    with explained(url):
        system, path = fsspec.core.url_to_fs(url, skip_instance_cache=True)  # or it would remember old listings
        if glob.has_magic(path.partition("?")[0] if url.lower().startswith("http") else path):
            found = {
                name: facts for name, facts in system.glob(path, detail=True).items() if _is_data(name, facts["size"])
            }
        else:
            found = {path: system.info(path)}
    return [
        File(
            _SECRETS.sub("", system.unstrip_protocol(name)),
            partial(system.open, name, "rb"),
            stamp=repr(list(map(facts.get, _STAMPS))) if any(map(facts.get, _STAMPS[1:])) else None,
        )
        for name, facts in sorted(found.items())
        if facts["type"] == "file"
    ]


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Each kind of file system raises errors of its own."""
    try:
        yield
    except WarmfeedError:
        raise
    except ImportError as error:
        remedy = "pip install 'warmfeed[s3]'" if name.startswith("s3") else error
        raise InputError(f"{_SECRETS.sub('', name)} needs a further package: {remedy}") from None
    except Exception as error:
        cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}".splitlines()[0]
        raise InputError(f"{_SECRETS.sub('', name)} cannot be read: {_SECRETS.sub('', cause)}.") from None
