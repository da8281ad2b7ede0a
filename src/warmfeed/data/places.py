"""Files by path, by pattern or by URL."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from warmfeed.data.errors import InputError, WarmfeedError, installing

_URL = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
_SECRETS = re.compile(r"""(?<=://)(?:[^/]*@|[^/:\s]*:(?!\d+/)\S*@)|\?[^/]*=[^\s"']*""")  # a key may have slashes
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


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def public(url: str) -> str:
    """With no password or signature."""
    return _SECRETS.sub("", url)


def file_system(url: str) -> tuple[Any, str]:
    """Fsspec's, and the path in it. It remembers no listing, since others write there too."""
    import fsspec

    system, path = fsspec.core.url_to_fs(url, skip_instance_cache=True)
    system.dircache.use_listings_cache = False
    return system, path.rstrip("/")


def make_folder(system: Any, path: str) -> None:
    """An object store needs none, and would make a bucket of a mistyped name."""
    if not system.async_impl:
        system.makedirs(path, exist_ok=True)


def listing(system: Any, path: str) -> dict[str, Any]:
    """The facts of each file under a folder, by its name there."""
    if system.async_impl:
        found = system.find(path, detail=True)
    else:  # which by default take a fault for an empty folder
        found = system.find(path, detail=True, on_error="raise") if system.exists(path) else {}
    return {name[len(path) :].lstrip("/"): facts for name, facts in found.items()}


def stamp_of(facts: Mapping[str, Any]) -> str | None:
    """From a file's entry in a listing, something that changes when it does."""
    return repr(list(map(facts.get, _STAMPS))) if any(map(facts.get, _STAMPS[1:])) else None


def files(source: str | os.PathLike[str]) -> list[File]:
    """In order of their names. A path that is there is never read as a pattern."""
    text, path = os.fspath(source), Path(os.path.expanduser(source))  # noqa: PTH111 - it passes over unknown users
    if is_url(text):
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
        raise InputError(f"No file matches {public(text)}.")
    return found


def _is_data(path: str, size: int | None) -> bool:
    """Exporters leave empty parts, and markers such as _SUCCESS."""
    return size != 0 and not Path(path).name.startswith(("_", "."))


def _remote(url: str) -> list[File]:
    with explained(url):
        system, path = file_system(url)
        if glob.has_magic(path.partition("?")[0] if url.lower().startswith("http") else path):
            found = {
                name: facts for name, facts in system.glob(path, detail=True).items() if _is_data(name, facts["size"])
            }
        else:
            found = {path: system.info(path)}
    return [
        File(public(system.unstrip_protocol(name)), partial(system.open, name, "rb"), stamp=stamp_of(facts))
        for name, facts in sorted(found.items())
        if facts["type"] == "file"
    ]


@contextmanager
def explained(name: str, done: str = "read", kind: type[WarmfeedError] = InputError) -> Iterator[None]:
    """Each kind of file system raises errors of its own."""
    try:
        yield
    except WarmfeedError:
        raise
    except ImportError as error:
        remedy = installing("s3") if name.startswith("s3") else error
        raise InputError(f"{public(name)} needs a further package: {remedy}") from None
    except Exception as error:
        cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}".splitlines()[0]
        raise kind(f"{public(name)} cannot be {done}: {public(cause).rstrip(':. ')}.") from None
