"""Sparse rows as three plain arrays, and the product that nearly every channel is made of.

SciPy's matrices cost tens of microseconds to construct, which a single request would pay dozens of times.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from warmfeed.numerics.kernels import kernel, prefetch

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Array: TypeAlias = NDArray[Any]

_threads = threading.local()


class Rows(NamedTuple):
    """Row r holds `columns[bounds[r]:bounds[r + 1]]` with their `values`, in an order that its maker chose."""

    bounds: Array  # int64 [rows + 1]
    columns: Array  # int32 [entries]
    values: Array  # float32 [entries]

    @classmethod
    def of(cls, sizes: Array, columns: Array, values: Array | None = None) -> Rows:
        bounds = np.zeros(len(sizes) + 1, np.int64)
        np.cumsum(sizes, out=bounds[1:])
        weights = np.ones(len(columns), np.float32) if values is None else values.astype(np.float32)
        return cls(bounds, columns.astype(np.int32), weights)

    @classmethod
    def grouped(cls, owners: Array, columns: Array, height: int, values: Array | None = None) -> Rows:
        """From entries in ascending order of their rows."""
        return cls.of(np.bincount(owners, minlength=height), columns, values)

    @classmethod
    def empty(cls, height: int) -> Rows:
        return cls(np.zeros(height + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))

    @classmethod
    def singles(cls, columns: Array) -> Rows:
        """One entry a row."""
        return cls.of(np.ones(len(columns), np.int64), columns)

    @classmethod
    def from_matrix(cls, matrix: csr_array) -> Rows:
        return cls.of(np.diff(matrix.indptr), matrix.indices, matrix.data)

    @classmethod
    def stack(cls, parts: Sequence[Rows]) -> Rows:
        """The rows of each part, one part after another."""
        if len(parts) == 1:
            return parts[0]
        return cls.of(*(np.concatenate(arrays) for arrays in zip(*((p.sizes, *p[1:]) for p in parts), strict=True)))

    def to_matrix(self, width: int) -> csr_array:
        from scipy.sparse import csr_array

        return csr_array((self.values, self.columns, self.bounds), shape=(self.height, width), copy=True)

    @property
    def height(self) -> int:
        return len(self.bounds) - 1

    @property
    def sizes(self) -> Array:
        return self.bounds[1:] - self.bounds[:-1]

    @property
    def owners(self) -> Array:
        """The row of each entry."""
        if len(self.bounds) == 2:  # here and below, a single request is spared the work on bounds
            return np.zeros(len(self.columns), np.int64)
        return np.arange(self.height).repeat(self.sizes)

    @property
    def places(self) -> Array:
        """The position of each entry within its row."""
        places = np.arange(len(self.columns))
        return places if len(self.bounds) == 2 else places - self.bounds[:-1].repeat(self.sizes)

    def dense(self, values: Array, fill: float = 0) -> Array:
        """`values` [entries, ...] laid out as [rows, the longest row, ...], and at least one wide."""
        if len(self.bounds) == 2 and len(values):
            return values[None].copy()
        laid = np.full((self.height, self.sizes.max(initial=1), *values.shape[1:]), fill, values.dtype)
        laid[self.owners, self.places] = values
        return laid

    def row(self, index: int) -> Array:
        return self.columns[self.bounds[index] : self.bounds[index + 1]]

    def sums(self, values: Array) -> Array:
        """For each row, the sum of `values` [entries]."""
        return np.bincount(self.owners, values, self.height)

    def weighted(self, values: Array) -> Rows:
        return Rows(self.bounds, self.columns, values.astype(np.float32))

    def where(self, keep: Array) -> Rows:
        kept = keep.nonzero()[0]
        return Rows(kept.searchsorted(self.bounds), self.columns[kept], self.values[kept])

    def head(self, limit: int | Array) -> Rows:
        """The first `limit` entries of each row; the limit is one number, or one for each row."""
        if isinstance(limit, int) and len(self.columns) <= limit:
            return self
        return self.where(self.places < (limit if isinstance(limit, int) else limit.repeat(self.sizes)))

    def entries(self, rows: Array) -> Array:
        """Where the entries of some rows stand."""
        return spans(self.bounds[rows], self.bounds[1:][rows] - self.bounds[:-1][rows])

    def take(self, rows: Array) -> Rows:
        entries = self.entries(rows)
        return Rows.of(self.bounds[1:][rows] - self.bounds[:-1][rows], self.columns[entries], self.values[entries])

    def padded(self, height: int) -> Rows:
        """With empty rows added, up to `height`."""
        return Rows(np.pad(self.bounds, (0, height - self.height), "edge"), self.columns, self.values)

    def scattered(self, rows: Array, height: int) -> Rows:
        """These rows at the ascending positions `rows`, among empty ones."""
        return Rows(self.bounds[rows.searchsorted(np.arange(height + 1))], self.columns, self.values)

    def joined(self, other: Rows) -> Rows:
        """Each row followed by the same row of `other`."""
        order = np.concatenate([self.owners, other.owners]).argsort(kind="stable")
        columns, values = np.concatenate([self.columns, other.columns]), np.concatenate([self.values, other.values])
        return Rows(self.bounds + other.bounds, columns[order], values[order])

    def transposed(self, width: int) -> Rows:
        """Each column's rows, in ascending order."""
        return Rows(*_transposed(*self, width))

    def lookup(self, table: Rows, groups: Array | None = None) -> Array:
        """For each entry, the value at the same row and column of `table`, or 0.

        With `groups` [columns], the sum of that row's values in the entry's group; group -1 is nothing.
        """
        mine, theirs = (
            (self.columns, table.columns) if groups is None else (groups[self.columns], groups[table.columns])
        )
        return _lookup(self.bounds, mine, table.bounds, theirs, table.values)

    def best(self, k: int) -> tuple[Rows, Array]:
        """Each row's `k` largest positive values, in order, and the entries that they were."""
        bounds, entries = _best_places(self.bounds, self.values.copy(), k)
        return Rows(bounds, self.columns[entries], self.values[entries]), entries


class Gate(NamedTuple):
    """Which columns each row may have."""

    allowed: Array  # bool [columns], for every row
    barred: Rows  # further columns closed to single rows
    new: Array  # bool [columns] that have places kept for them

    @classmethod
    def open(cls, width: int, barred: Rows) -> Gate:
        return cls(np.ones(width, bool), barred, np.zeros(width, bool))


def scratch(width: int) -> tuple[Array, Array, Array]:
    """This thread's zeros [width] of float32, int32 and bool, which a kernel must leave as it found them.

    A request touches few of them, and clearing new ones for each of its kernels would cost more than its work.
    """
    held = getattr(_threads, "scratch", None)
    if held is None or len(held[0]) < width:
        held = _threads.scratch = tuple(np.zeros(2 * width, kind) for kind in (np.float32, np.int32, np.bool_))
    return held


def spans(starts: Array, sizes: Array) -> Array:
    """The ranges [start, start + size), end to end."""
    return np.arange(sizes.sum()) + (starts - (sizes.cumsum() - sizes)).repeat(sizes)


def places_in(groups: Array, *keys: Array) -> Array:
    """Each entry's place in its group, by ascending key and then in the order given."""
    order, places = np.lexsort((*keys, groups)), np.empty(len(groups), np.int64)
    places[order] = np.arange(len(order)) - groups[order].searchsorted(groups[order])
    return places


def positions(table: Array, wanted: Array) -> Array:
    """Where each of `wanted` stands in the sorted `table`, or -1."""
    if not len(table):
        return np.full(wanted.shape, -1)
    at = table.searchsorted(wanted).clip(max=len(table) - 1)
    return np.where(table[at] == wanted, at, -1)


def top_products(left: Rows, right: Rows, gate: Gate, k: int, k_new: int = 0) -> Rows:
    """For each row of `left @ right`, its best `k` positive entries, then the best `k_new` new ones after those."""
    (sums, _, met), barred = scratch(len(gate.allowed)), gate.barred
    return Rows(
        *_top_products(*left, *right, gate.allowed, barred.bounds, barred.columns, gate.new, k, k_new, sums, met)
    )


def top_scores(scores: Array, gate: Gate, k: int, k_new: int = 0) -> Rows:
    """As `top_products`, for scores that are already dense: float32 [rows, columns]. They are overwritten."""
    return Rows(*_top_scores(scores, gate.allowed, gate.barred.bounds, gate.barred.columns, gate.new, k, k_new))


@kernel
def prefetch_rows(rows: Array, bounds: Array, columns: Array, values: Array) -> None:
    for row in rows:
        for entry in range(bounds[row], min(bounds[row + 1], bounds[row] + 48), 16):
            prefetch(columns, entry)
            prefetch(values, entry)


@kernel
def keep_best(scores: Array, among: Array, wanted: Array, columns: Array, values: Array, start: int, k: int) -> int:
    """Write, from `start`, the best `k` positive `scores` that are `among` and `wanted`; zero them; give the end."""
    end, bar = start, np.float32(0)
    for column in among if k > 0 else among[:0]:
        score = scores[column]
        if score <= bar or not wanted[column]:
            continue
        end = min(end + 1, start + k)
        place = end - 1
        while place > start and values[place - 1] < score:
            columns[place], values[place] = columns[place - 1], values[place - 1]
            place -= 1
        columns[place], values[place] = column, score
        if end == start + k:
            bar = values[end - 1]
    for place in range(start, end):
        scores[columns[place]] = 0
    return end


@kernel
def _top_products(
    left_bounds: Array, left_columns: Array, left_values: Array,
    right_bounds: Array, right_columns: Array, right_values: Array,
    allowed: Array, barred_bounds: Array, barred: Array, new: Array, k: int, k_new: int, sums: Array, met: Array,
) -> tuple[Array, Array, Array]:  # fmt: skip
    height, width = len(left_bounds) - 1, len(allowed)
    bounds = np.zeros(height + 1, np.int64)
    columns = np.empty(height * min(k + k_new, width), np.int32)
    values = np.empty(len(columns), np.float32)
    touched = np.empty(width, np.int32)
    for row in range(height):
        count = 0
        prefetch_rows(left_columns[left_bounds[row] : left_bounds[row + 1]], right_bounds, right_columns, right_values)
        for entry in range(left_bounds[row], left_bounds[row + 1]):
            middle, weight = left_columns[entry], left_values[entry]
            for link in range(right_bounds[middle], right_bounds[middle + 1]):
                column = right_columns[link]
                if not met[column]:
                    met[column], touched[count] = True, column
                    count += 1
                sums[column] += weight * right_values[link]
        for entry in range(barred_bounds[row], barred_bounds[row + 1]):
            sums[barred[entry]] = 0
        among = touched[:count]
        end = keep_best(sums, among, allowed, columns, values, bounds[row], k)
        for column in among:
            met[column] = new[column] and allowed[column]
        bounds[row + 1] = keep_best(sums, among, met, columns, values, end, k_new)
        for column in among:
            sums[column], met[column] = 0, False
    return bounds, columns[: bounds[height]], values[: bounds[height]]


@kernel
def _top_scores(
    scores: Array, allowed: Array, barred_bounds: Array, barred: Array, new: Array, k: int, k_new: int
) -> tuple[Array, Array, Array]:
    height, width = scores.shape
    bounds = np.zeros(height + 1, np.int64)
    columns = np.empty(height * min(k + k_new, width), np.int32)
    values = np.empty(len(columns), np.float32)
    every, fresh, count = np.empty(width, np.int32), np.empty(width, np.int32), 0
    for column in range(width):
        every[column] = fresh[count] = column
        count += new[column]
    for row in range(height):
        for entry in range(barred_bounds[row], barred_bounds[row + 1]):
            scores[row, barred[entry]] = 0
        end = keep_best(scores[row], every, allowed, columns, values, bounds[row], k)
        bounds[row + 1] = keep_best(scores[row], fresh[:count], allowed, columns, values, end, k_new)
    return bounds, columns[: bounds[height]], values[: bounds[height]]


@kernel
def _transposed(bounds: Array, columns: Array, values: Array, width: int) -> tuple[Array, Array, Array]:
    starts = np.zeros(width + 2, np.int64)
    for column in columns:
        starts[column + 2] += 1
    for column in range(width):
        starts[column + 2] += starts[column + 1]
    rows, moved = np.empty(len(columns), np.int32), np.empty(len(columns), np.float32)
    for row in range(len(bounds) - 1):
        for entry in range(bounds[row], bounds[row + 1]):
            place = starts[columns[entry] + 1]
            rows[place], moved[place] = row, values[entry]
            starts[columns[entry] + 1] += 1
    return starts[: width + 1], rows, moved


@kernel
def _lookup(bounds: Array, columns: Array, table_bounds: Array, table_columns: Array, values: Array) -> Array:
    width = 0
    for column in table_columns:
        width = max(width, column + 1)
    found, sums = np.zeros(len(columns), np.float32), np.zeros(width + 1, np.float32)
    for row in range(len(bounds) - 1):
        for entry in range(table_bounds[row], table_bounds[row + 1]):
            sums[table_columns[entry]] += values[entry]
        for entry in range(bounds[row], bounds[row + 1]):
            if 0 <= columns[entry] < width:
                found[entry] = sums[columns[entry]]
        for entry in range(table_bounds[row], table_bounds[row + 1]):
            sums[table_columns[entry]] = 0
    return found


@kernel
def _best_places(bounds: Array, values: Array, k: int) -> tuple[Array, Array]:
    kept = np.zeros(len(bounds), np.int64)
    places, best = np.empty(len(values), np.int32), np.empty(len(values), np.float32)
    every, wanted = np.empty(len(values), np.int32), np.ones(len(values), np.bool_)
    for entry in range(len(values)):
        every[entry] = entry
    for row in range(len(bounds) - 1):
        kept[row + 1] = keep_best(values, every[bounds[row] : bounds[row + 1]], wanted, places, best, kept[row], k)
    return kept, places[: kept[-1]]
