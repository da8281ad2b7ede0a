"""The folder that holds what `learn` has taught the signals. Each file appears whole, and counts at once."""

from __future__ import annotations

import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from warmfeed.data.errors import ModelError
from warmfeed.data.settings import Settings
from warmfeed.numerics.rows import Array
from warmfeed.store.durable import put_in_place

FORMAT = 1
EARLIER = ".earlier.safetensors"


class Saved(NamedTuple):
    manifest: dict[str, Any]
    arrays: dict[str, Array]


@dataclass(frozen=True)
class Shelf:
    workspace: Path | None = None  # with none, nothing has been learned
    settings: Settings = field(default_factory=Settings)
    spaces: frozenset[str] = frozenset()  # the revisions of a served snapshot's encoders

    def path(self, name: str) -> Path:
        assert self.workspace is not None
        return self.workspace / self.settings.learned_folder / name

    def has(self, name: str) -> bool:
        return self.workspace is not None and self.path(name).is_file()

    def stamps(self) -> dict[str, tuple[int, int]]:
        """Of each file, something that changes when it does."""
        if self.workspace is None or not (folder := self.path("")).is_dir():
            return {}
        stamps = {}
        for entry in os.scandir(folder):
            with suppress(FileNotFoundError):  # deleted just now, or a link to nothing
                stamps[entry.name] = entry.inode(), entry.stat().st_mtime_ns
        return {name: stamp for name, stamp in stamps.items() if not name.startswith(".")}

    def model(self, signal: str) -> Saved | None:
        """While a new encoder is being taken up, the old one's snapshot keeps the models that were made for it."""
        saved = self._read(f"{signal}.safetensors")
        if saved and self.spaces and "space" in saved.manifest and saved.manifest["space"] not in self.spaces:
            earlier = self._read(f"{signal}{EARLIER}")
            return earlier if earlier and earlier.manifest["space"] in self.spaces else saved
        return saved

    def sound(self, signal: str) -> Saved | None:
        """As `model`, for a build, which is the remedy for a damaged one."""
        with suppress(ModelError):
            return self.model(signal)
        return None

    def _read(self, name: str) -> Saved | None:
        if not self.has(name):
            return None
        try:
            with safe_open(self.path(name), "numpy") as file:
                manifest = json.loads((file.metadata() or {})["manifest"])
                if manifest["format"] != FORMAT:
                    raise ValueError("it is from a later version of Warmfeed")
                return Saved(manifest, {key: file.get_tensor(key) for key in file.keys()})  # noqa: SIM118
        except (SafetensorError, OSError, KeyError, ValueError) as error:
            raise self.damaged(name, error) from error

    def table(self, name: str, otherwise: pl.DataFrame) -> pl.DataFrame:
        try:
            return pl.read_parquet(self.path(name), glob=False) if self.has(name) else otherwise
        except (pl.exceptions.PolarsError, OSError) as error:
            raise self.damaged(name, error) from error

    def damaged(self, name: str, cause: object) -> ModelError:
        return ModelError(f"{self.path(name)} cannot be used: {cause}. Delete it, and run `warmfeed learn` again.")

    def keep(self, signal: str, saved: Saved) -> None:
        manifest = saved.manifest | {"format": FORMAT, "id": uuid.uuid4().hex}
        with suppress(ModelError):
            before = self._read(f"{signal}.safetensors")
            if before and before.manifest.get("space") not in (None, manifest.get("space")):
                with self.writing(f"{signal}{EARLIER}") as path:
                    shutil.copyfile(self.path(f"{signal}.safetensors"), path)
        with self.writing(f"{signal}.safetensors") as path:
            path.write_bytes(save(_contiguous(saved.arrays), {"manifest": json.dumps(manifest)}))

    def discard(self, signal: str) -> None:
        self.path(f"{signal}.safetensors").unlink(missing_ok=True)

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        partial = self.path(f".{uuid.uuid4().hex}.{name}")
        partial.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            put_in_place(partial, self.path(name))
        finally:
            partial.unlink(missing_ok=True)


def _contiguous(arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {name: np.ascontiguousarray(array) for name, array in arrays.items()}
