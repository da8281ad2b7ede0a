"""Reading a safetensors file a piece at a time, so that converting a model takes little memory."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from safetensors import safe_open

from warmfeed.encoders.sources import UnusableModelError

_ROWS_PER_BLOCK = 8192


class Checkpoint:
    """Float32 tensors by their names, which for the BERT family are those in a bare BertModel.

    The file is opened for each read: a mapping that stayed open would end with all of it resident.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        with safe_open(path, "numpy") as file:
            stored = list(file.keys())
        # A checkpoint with a task head has a prefix, and an old one has TensorFlow's names in its layer norms.
        self._names = {
            name.removeprefix("bert.")
            .removeprefix("roberta.")
            .replace(".gamma", ".weight")
            .replace(".beta", ".bias"): name
            for name in stored
        }

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> np.ndarray:
        with safe_open(self._path, "numpy") as file:
            return file.get_tensor(self._stored(name)).astype(np.float32, copy=False)

    def blocks(self, name: str) -> Iterator[np.ndarray]:
        """A large tensor, some thousands of rows at a time."""
        start, rows = 0, 1
        while start < rows:
            with safe_open(self._path, "numpy") as file:
                table = file.get_slice(self._stored(name))
                rows = table.get_shape()[0]
                block = table[start : min(start + _ROWS_PER_BLOCK, rows)]
            yield block.astype(np.float32, copy=False)
            start += _ROWS_PER_BLOCK

    def _stored(self, name: str) -> str:
        if name not in self._names:
            raise UnusableModelError(f"its weights have no tensor {name}")
        return self._names[name]
