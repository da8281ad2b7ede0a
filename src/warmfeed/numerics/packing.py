"""What safetensors needs: text as bytes, and named groups of arrays in one flat mapping."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from warmfeed.numerics.rows import Array


def packed_text(strings: Sequence[str] | pl.Series) -> Array:
    """No stored text has a NUL, which ends each one here."""
    return np.frombuffer((pl.Series(strings, dtype=pl.String) + "\0").str.join().item().encode(), np.uint8)


def unpacked_text(packed: Array) -> pl.Series:
    return pl.Series([packed.tobytes().decode()]).str.split("\0").explode(empty_as_null=False)[:-1]


def flattened(groups: Mapping[str, Mapping[str, Array]]) -> dict[str, Array]:
    return {f"{group}/{name}": array for group, held in groups.items() for name, array in held.items()}


def group_of(arrays: Mapping[str, Array], group: str) -> dict[str, Array]:
    return {key.partition("/")[2]: arrays[key] for key in arrays if key.startswith(f"{group}/")}
