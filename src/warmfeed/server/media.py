"""What a posted item may name as its media: an upload, a file in the media folder, or a URL on an allowed host."""

import hashlib
import os
import re
import uuid
from collections.abc import AsyncIterable
from dataclasses import replace
from pathlib import Path

import polars as pl
from starlette.concurrency import run_in_threadpool

from warmfeed.data.errors import InputError
from warmfeed.data.readers import Table
from warmfeed.store.durable import put_in_place

# Narrower than any URL parser, so that none can find another host in it than this does.
_URL = re.compile(r"https?://(?P<host>[a-z0-9.-]+(:[0-9]{1,5})?)(/[^\s\\]*)?", re.IGNORECASE | re.ASCII)
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]+:", re.IGNORECASE)


class Media:
    def __init__(self, folder: Path, hosts: tuple[str, ...]) -> None:
        self._folder, self._hosts = folder.resolve(), {host.lower() for host in hosts}

    def checked(self, items: Table) -> Table:
        """With each path made absolute."""
        columns = [
            pl.Series(name, [value and self._source(name, value) for value in items.rows[name]], pl.String)
            for name in ("cover", "video")
            if items.rows[name].count()
        ]
        return replace(items, rows=items.rows.with_columns(columns))

    async def upload(self, chunks: AsyncIterable[bytes]) -> str:
        """Keep a file under the hash of its content, and give its path within the media folder."""
        folder, digest = self._folder / "uploads", hashlib.sha256()
        folder.mkdir(parents=True, exist_ok=True)
        partial = folder / f".{uuid.uuid4().hex}.partial"
        try:
            with partial.open("wb") as file:
                async for chunk in chunks:
                    digest.update(chunk)
                    await run_in_threadpool(file.write, chunk)
                if not file.tell():
                    raise InputError("The body is empty. Send the file's bytes as the body.")
            await run_in_threadpool(put_in_place, partial, folder / digest.hexdigest())
        finally:
            partial.unlink(missing_ok=True)
        return f"uploads/{digest.hexdigest()}"

    def _source(self, column: str, value: str) -> str:
        if _SCHEME.match(value):
            if (url := _URL.fullmatch(value)) and url["host"].lower() in self._hosts:
                return value
            raise InputError(
                f"{column} {value!r:.200} is not a URL on a host that `media_hosts` in warmfeed.toml allows."
            )
        path = Path(os.path.realpath(self._folder / value))
        # One message for both faults, so that it does not tell which files exist elsewhere.
        if not path.is_relative_to(self._folder) or not os.path.isfile(path):  # noqa: PTH113 - any OSError means no
            raise InputError(
                f"{column} {value!r:.200} is not a file in the media folder. Upload it to /v1/media first."
            )
        return str(path)
