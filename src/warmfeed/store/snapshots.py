"""Snapshots: immutable, numbered folders, each of which appears whole. The newest is served unless one is pinned."""

from __future__ import annotations

import json
import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from warmfeed.data.errors import DamagedError, NotFoundError, WorkspaceError
from warmfeed.data.places import is_url
from warmfeed.store.snapshot_folders import MANIFEST, PARTIAL, LocalFolder, RemoteFolder

log = logging.getLogger(__name__)

FORMAT = 1
Note = Literal["last-rebuild", "evaluation", "evaluation-fault"]
_PIN, _CATALOG, _ARRAYS, _TAGGER = "pinned", "catalog.parquet", "arrays.safetensors", "tagger.safetensors"


@dataclass(frozen=True)
class Contents:
    manifest: dict[str, Any]
    catalog: pl.DataFrame
    arrays: Mapping[str, np.ndarray]
    tagger: Mapping[str, np.ndarray] = field(default_factory=dict)  # described by the manifest's "tagger"


class _OnDisk(Mapping[str, np.ndarray]):
    """Arrays that are read when they are asked for. The file stays open, so it may be removed meanwhile."""

    def __init__(self, path: Path) -> None:
        self._file = safe_open(path, "numpy", backend="pread")  # a mapping would hold all that is read twice
        self._names = dict.fromkeys(self._file.keys())

    def __getitem__(self, name: str) -> np.ndarray:
        return self._file.get_tensor(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class Snapshots:
    """Any number of processes may read. Only the one that holds the build lock may publish."""

    def __init__(self, folder: Path, place: str = "") -> None:
        """They are at the `place` within the `folder`, or else at that URL, with copies in the folder's cache."""
        self._place = (
            RemoteFolder(place, folder / "cache" / "snapshots") if is_url(place) else LocalFolder(folder / place)
        )
        self.folder = self._place.folder  # on this machine, and so fit for locks

    def numbers(self) -> list[int]:
        return self._place.numbers()

    def pinned(self) -> int | None:
        try:
            return int(self._place.read(_PIN))
        except FileNotFoundError:
            return None
        except ValueError:
            raise DamagedError(
                f"{self._place.name}/{_PIN} names no snapshot. Run `warmfeed rollback --release`."
            ) from None

    def current(self) -> int | None:
        entries = self._place.entries()
        pinned = self.pinned() if _PIN in entries else None
        return pinned or max((int(name) for name in entries if name.isdecimal()), default=None)

    def release(self) -> None:
        self._place.remove(_PIN)

    def pin(self, number: int | None = None) -> None:
        """Serve this snapshot, by default the one before the current one, whatever is published later."""
        numbers, current = self.numbers(), self.current() or 0
        wanted = "earlier snapshot" if number is None else f"snapshot {number}"
        if number is None:  # a refresh has the models of the build before it, so both are left behind if they can be
            earlier = [n for n in numbers if n < current]
            is_refresh = "refreshed_at" in self.manifests().get(current, {}).get("report", ())
            number = max(earlier[:-1] if is_refresh and len(earlier) > 1 else earlier, default=0)
        if number not in numbers:
            raise NotFoundError(f"There is no {wanted}. Those that are kept: {', '.join(map(str, numbers)) or 'none'}.")
        self.read(number)
        self._place.write(_PIN, str(number))

    def noted(self, name: Note) -> dict[str, Any] | None:
        return json.loads(self._place.read(f"{name}.json")) if f"{name}.json" in self._place.entries() else None

    def note(self, name: Note, content: dict[str, Any]) -> None:
        """For all servers to read."""
        self._place.write(f"{name}.json", json.dumps(content))

    def publish(self, contents: Contents, keep: int) -> int:
        """Add a snapshot. The newest `keep` that were trained stay, and a pinned one; a refresh, until the next."""
        partial = self.folder / PARTIAL
        shutil.rmtree(partial, ignore_errors=True)
        try:
            partial.mkdir(parents=True)
            (partial / MANIFEST).write_text(json.dumps({"format": FORMAT, **contents.manifest}, indent=1), "utf-8")
            contents.catalog.write_parquet(partial / _CATALOG, compression="lz4")
            files = {_ARRAYS: contents.arrays} | ({_TAGGER: contents.tagger} if contents.tagger else {})
            for file, held in files.items():
                arrays = {name: np.ascontiguousarray(array) for name, array in held.items()}
                (partial / file).write_bytes(safetensors.numpy.save(arrays))
            number = self._place.add()
        except (OSError, pl.exceptions.PolarsError) as error:
            raise WorkspaceError(f"The snapshot cannot be written to {self.folder}: {error}.") from None
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        try:
            trained = [old for old, held in self.manifests().items() if "refreshed_at" not in held.get("report", ())]
            for old in set(self.numbers()) - {*trained[-keep:], self.pinned()}:
                if old < number:  # another machine may have published since
                    self._place.discard(old)
        except WorkspaceError as error:
            log.warning("Old snapshots stay until the next is published. %s", error)
        return number

    def copy_served(self, target: Snapshots) -> int | None:
        """With its pin. A build may remove it meanwhile, and then the one that took its place is copied."""
        while (number := self.current()) is not None:
            try:
                shutil.copytree(self.path(number), target.folder / PARTIAL)
            except OSError:
                shutil.rmtree(target.folder / PARTIAL, ignore_errors=True)
                if self.current() == number:
                    raise
            else:
                target._place.add(number)
                if self.pinned() == number:
                    target._place.write(_PIN, str(number))
                break
        return number

    def clear(self) -> None:
        self.release()
        for number in self.numbers():
            self._place.discard(number)
        shutil.rmtree(self.folder / PARTIAL, ignore_errors=True)

    def check_format(self) -> None:
        """A build would otherwise take a newer release's snapshots for damaged ones, and remove them."""
        for number in self.numbers()[-1:]:
            with suppress(OSError, ValueError, KeyError, TypeError):
                if (found := json.loads(self._place.read(f"{number:06}/{MANIFEST}"))["format"]) > FORMAT:
                    raise WorkspaceError(
                        f"Snapshot {number} was written by a newer release of Warmfeed (format {found}; this release "
                        f"knows {FORMAT}). Upgrade Warmfeed to open this workspace."
                    )

    def manifests(self) -> dict[int, dict[str, Any]]:
        """Of those that can be read, the oldest first."""
        found = {}
        for number in self.numbers():
            with suppress(DamagedError):  # or a build has just removed it
                found[number] = self.manifest(number)
        return found

    def manifest(self, number: int) -> dict[str, Any]:
        try:
            manifest = json.loads(self._place.read(f"{number:06}/{MANIFEST}"))
        except (OSError, ValueError) as error:
            raise self._damaged(number, error) from None
        if not isinstance(manifest, dict):
            raise self._damaged(number, ValueError("its manifest is not a JSON object"))
        if manifest.get("format") != FORMAT:
            raise DamagedError(
                f"Snapshot {number} has format {manifest.get('format')}, and this Warmfeed reads format {FORMAT}. "
                "Upgrade Warmfeed, or if that format is no later one, run `warmfeed build`."
            )
        return manifest

    def read(self, number: int) -> Contents:
        manifest = self.manifest(number)
        try:
            path = self.path(number)
            catalog = pl.read_parquet(path / _CATALOG, glob=False).rechunk()
            return Contents(manifest, catalog, dict(_OnDisk(path / _ARRAYS)), self.tagger(number)[1])
        except (OSError, SafetensorError, pl.exceptions.PolarsError) as error:
            raise self._damaged(number, error) from None

    def catalog(self, number: int, columns: Sequence[str]) -> pl.DataFrame:
        """Those of the columns that it has."""
        try:
            rows = pl.scan_parquet(self.path(number) / _CATALOG, glob=False)
            return rows.select(pl.selectors.by_name(columns, require_all=False)).collect()
        except (OSError, pl.exceptions.PolarsError) as error:
            raise self._damaged(number, error) from None

    def tagger(self, number: int) -> tuple[dict[str, Any], Mapping[str, np.ndarray]]:
        """The tagger's manifest and arrays, which are empty if the snapshot has none."""
        manifest = self.manifest(number).get("tagger", {})
        try:
            return manifest, _OnDisk(self.path(number) / _TAGGER) if manifest else {}
        except (OSError, SafetensorError) as error:
            raise self._damaged(number, error) from None

    def path(self, number: int) -> Path:
        return self._place.path(number)

    def _damaged(self, number: int, error: Exception) -> DamagedError:
        remedy = "rollback --release" if number == self.pinned() else "build"
        return DamagedError(
            f"The snapshot {self._place.name}/{number:06} cannot be read ({error}). Run `warmfeed {remedy}`."
        )
