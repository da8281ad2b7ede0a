"""Items joined by what they share: words, tags, an author, nodes of an imported graph."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from warmfeed.numerics.rows import Array, Rows


@dataclass(frozen=True)
class Terms:
    names: pl.Series  # [terms]; an update only appends, so a term keeps its number
    held: Rows  # items x terms

    @classmethod
    def of(cls, lists: pl.Series, earlier: Terms | None = None) -> Terms:
        """From each item's list of terms."""
        entries = (
            pl.DataFrame({"name": lists})
            .with_row_index("item")
            .explode("name", empty_as_null=False)
            .drop_nulls()
            .unique(maintain_order=True)
        )
        names = entries["name"] if earlier is None else pl.concat([earlier.names, entries["name"]])
        names = names.unique(maintain_order=True)
        numbered = entries.join(names.to_frame().with_row_index("term"), on="name", maintain_order="left")
        sizes = np.bincount(numbered["item"].to_numpy(), minlength=len(lists))
        return cls(names, Rows.of(sizes, numbered["term"].to_numpy()))

    @property
    def width(self) -> int:
        return len(self.names)

    @cached_property
    def spelled(self) -> list[str]:
        return self.names.to_list()

    @cached_property
    def numbers(self) -> dict[str, int]:
        return dict(zip(self.spelled, range(self.width), strict=True))

    @cached_property
    def rarity(self) -> Array:
        """Inverse document frequency [terms]: next to nothing for a term that every item has."""
        counts = np.bincount(self.held.columns, minlength=self.width)
        return np.log((self.held.height + 1) / (counts + 0.5))

    @cached_property
    def vectors(self) -> Rows:
        """Items x terms by rarity, at unit length."""
        weights = self.rarity[self.held.columns]
        lengths = np.sqrt(self.held.sums(weights**2))
        return self.held.weighted(weights / lengths.repeat(self.held.sizes))

    @cached_property
    def holders(self) -> Rows:
        """Terms x items."""
        return self.vectors.transposed(self.width)

    @cached_property
    def common(self) -> Array:
        """The terms that more than one item has. Most are not, and can link nothing."""
        return np.flatnonzero(self.holders.sizes > 1)

    @cached_property
    def shared(self) -> Rows:
        """`vectors` with the `common` terms alone, numbered by their place there."""
        shared = self.vectors.where(self.holders.sizes[self.vectors.columns] > 1)
        return shared._replace(columns=self.common.searchsorted(shared.columns).astype(np.int32))

    def having(self, name: str, seldom: bool = False) -> Array:
        """The items that have a term. If this is `seldom` asked, a search is cheaper than an index of all names."""
        number = self.names.index_of(name) if seldom else self.numbers.get(name)
        return np.empty(0, np.int32) if number is None else self.holders.row(number)
