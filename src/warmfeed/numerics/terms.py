"""Items joined by what they share: words, tags, an author, nodes of an imported graph."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from warmfeed.numerics.packing import packed_text, unpacked_text
from warmfeed.numerics.rows import Array, Rows


@dataclass(frozen=True)
class Terms:
    names: pl.Series  # [terms]; an update only appends, so a term keeps its number
    held: Rows  # items x terms, with the chance that the item has the term

    @classmethod
    def of(cls, lists: pl.Series) -> Terms:
        return cls(pl.Series(dtype=pl.String), Rows.empty(0)).updated(np.arange(len(lists)), lists)

    @classmethod
    def unpacked(cls, arrays: Mapping[str, Array]) -> Terms:
        return cls(unpacked_text(arrays["names"]), Rows(*(arrays[part] for part in Rows._fields)))

    def packed(self) -> dict[str, Array]:
        return {"names": packed_text(self.names), **self.held._asdict()}

    def updated(self, items: Array, lists: pl.Series) -> Terms:
        """With new lists for distinct `items`, which may be new. A term is text, or a `name` with a `chance`."""
        entries = pl.DataFrame({"name": lists}).with_row_index("item").explode("name", empty_as_null=False)
        entries = entries.unnest("name") if entries["name"].dtype == pl.Struct else entries.with_columns(chance=1.0)
        entries = entries.drop_nulls("name").unique(["item", "name"], keep="first", maintain_order=True)
        said = entries["name"].unique(maintain_order=True)
        known = self.names.to_frame("name").with_row_index("term").filter(pl.col("name").is_in(said.implode()))
        added = said.filter(~said.is_in(known["name"].implode()))
        table = pl.concat([known, added.to_frame().with_row_index("term", self.width)])
        terms = entries.join(table, on="name", maintain_order="left")["term"].to_numpy()
        changed = Rows.grouped(entries["item"].to_numpy(), terms, len(lists), entries["chance"].to_numpy())
        names = pl.concat([self.names, added], rechunk=True) if len(added) else self.names
        return Terms(names, Rows.stack([self.held, changed]).take(placed(self.held.height, items)))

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
        counts = np.bincount(self.held.columns, self.held.values, self.width)
        return np.log((self.held.height + 1) / (counts + 0.5)).astype(np.float32)

    @property
    def vectors(self) -> Rows:
        """Items x terms by rarity. Their length is 1, or less for an item whose terms are unsure."""
        weights = self.rarity[self.held.columns]
        lengths = np.sqrt(self.held.sums(weights**2 * self.held.values))
        return self.held.weighted(weights * self.held.values / lengths.repeat(self.held.sizes))

    @cached_property
    def holders(self) -> Rows:
        """Terms x items, with their chances."""
        return self.held.transposed(self.width)

    @cached_property
    def weighted_holders(self) -> Rows:
        """Terms x items, by rarity and chance. Each item's have a length of about 1, however unsure they are."""
        weights = self.rarity[self.held.columns] * self.held.values
        lengths = np.sqrt(self.held.sums(weights**2) + 1e-6)
        return self.held.weighted(weights / lengths.repeat(self.held.sizes)).transposed(self.width)

    @cached_property
    def common(self) -> Array:
        """The terms that more than one item has. Most are not, and can link nothing."""
        return np.flatnonzero(np.bincount(self.held.columns) > 1)

    @cached_property
    def shared(self) -> Rows:
        return self.among_common(self.vectors)

    def among_common(self, rows: Rows) -> Rows:
        """`rows` [items x terms] with the `common` terms alone, numbered by their place there."""
        places = np.full(self.width, -1, np.int32)
        places[self.common] = np.arange(len(self.common))
        return rows._replace(columns=places[rows.columns]).where(places[rows.columns] >= 0)

    def having(self, name: str, seldom: bool = False, least: float = 1.0) -> Array:
        """The items with at least that chance of a term. If this is `seldom` asked, a search beats an index."""
        number = self.names.index_of(name) if seldom else self.numbers.get(name)
        if number is None:
            return np.empty(0, np.int32)
        entries = slice(*self.holders.bounds[number : number + 2])
        return self.holders.columns[entries][self.holders.values[entries] >= least]


def placed(size: int, items: Array) -> Array:
    """For each item, its row among `size` old rows followed by new ones for `items`."""
    rows = np.arange(max(size, items.max(initial=-1) + 1))
    rows[items] = size + np.arange(len(items))
    return rows
