"""Re-uploads. They are told among a request's candidates, so a new one is known at once and no build compares all.

Two items are copies when the image model sees much the same in them and their pictures' fingerprints agree too.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import polars as pl

from warmfeed.numerics.kernels import compiled, kernel
from warmfeed.numerics.rows import Array, Rows
from warmfeed.recall.catalog import DEFAULT_DOMAIN, Catalog, folded

SKETCHES_APART = 38  # of 256 bits: a cosine of about 0.9
PRINTS_APART, OWN_PRINTS_APART = 12, 4  # of 64 bits; the second is for one author's videos under two titles
PLACEHOLDER = 5  # items, above which a still picture or a title is no sign that they are one
_MIRRORED = np.uint64(0xAAAA_AAAA_AAAA_AAAA)  # the bits of a fingerprint that mirroring flips


class Copies(NamedTuple):
    sketches: Array  # uint64 [items, 4]
    bounds: Array  # of each item's `prints`
    prints: Array
    still: Array  # whether it has only one picture
    common: Array  # whether that is a placeholder
    illustrated: Array  # whether it is no video, so that its picture may be a stock photo
    titles: Array  # a number for each, or -1 for none that tells
    authors: Array

    @classmethod
    def of(cls, catalog: Catalog) -> Copies | None:
        """None if no item has a picture."""
        if "likeness" not in catalog.frame.columns:
            return None
        rows = catalog.frame.select(pl.col("likeness").struct.unnest(), title=folded(pl.col("title")).rank("dense"))
        rows = rows.with_columns(pl.col("prints").fill_null([]), pl.col("still").fill_null(False))
        telling = pl.when(pl.len().over("title") <= PLACEHOLDER).then("title")
        return cls(
            rows["sketch"].fill_null(pl.lit([0] * 4, rows.schema["sketch"])).to_numpy(writable=True),
            np.append(0, rows["prints"].list.len().cum_sum().cast(pl.Int64).to_numpy()),
            rows["prints"].explode(empty_as_null=False).to_numpy(writable=True),
            rows["still"].to_numpy(),
            rows.select(pl.len().over(pl.col("prints").list.first()) > PLACEHOLDER).to_series().to_numpy(),
            ~catalog.domains.matching(DEFAULT_DOMAIN),
            rows.select(telling.cast(pl.Int64).fill_null(-1)).to_series().to_numpy(writable=True),
            catalog.authors.codes,
        )

    def originals(self, items: Rows, others: Rows) -> Array:
        """Whether each of `items` is no copy of one with a higher value in its row, nor of any in that of `others`."""
        order = np.lexsort((-items.values, items.owners))
        kept = np.empty(len(order), bool)
        kept[order] = _originals(items.bounds, items.columns[order], others.bounds, others.columns, self)
        return kept


@compiled(inline="always")
def _ones(bits: np.uint64) -> int:
    count = 0
    while bits:  # the compiler knows this loop, and has one instruction for it
        bits &= bits - np.uint64(1)
        count += 1
    return count


@kernel
def _agree(a: int, b: int, copies: Copies) -> bool:
    """Whether half of the fingerprints of the item that has fewer are among the other's."""
    bounds, prints = copies.bounds, copies.prints
    mine, theirs = prints[bounds[a] : bounds[a + 1]], prints[bounds[b] : bounds[b + 1]]
    if len(mine) > len(theirs):
        mine, theirs = theirs, mine
    renamed = copies.titles[a] < 0 or copies.titles[a] != copies.titles[b]
    series = renamed and copies.authors[a] >= 0 and copies.authors[a] == copies.authors[b]
    stock = renamed and (copies.illustrated[a] or copies.illustrated[b])
    if copies.still[a] and copies.still[b] and (series or stock or copies.common[a] or copies.common[b]):
        return False
    apart = OWN_PRINTS_APART if series else PRINTS_APART
    matched = 0
    for one in mine:
        for other in theirs:
            if min(_ones(one ^ other), _ones(one ^ other ^ _MIRRORED)) <= apart:
                matched += 1
                break
    return matched > 0 and 2 * matched >= len(mine)


@kernel
def _originals(bounds: Array, items: Array, other_bounds: Array, others: Array, copies: Copies) -> Array:
    kept, sketches = np.ones(len(items), np.bool_), copies.sketches
    for row in range(len(bounds) - 1):
        known = np.concatenate(
            (others[other_bounds[row] : other_bounds[row + 1]], items[bounds[row] : bounds[row + 1]])
        )
        end = other_bounds[row + 1] - other_bounds[row]
        for at in range(bounds[row], bounds[row + 1]):
            item = items[at]
            if copies.bounds[item] == copies.bounds[item + 1]:
                continue
            for other in known[:end]:
                apart = 0
                for word in range(4):
                    apart += _ones(sketches[item, word] ^ sketches[other, word])
                if apart <= SKETCHES_APART and other != item and _agree(item, other, copies):
                    kept[at] = False
                    break
            if kept[at]:
                known[end] = item
                end += 1
    return kept
