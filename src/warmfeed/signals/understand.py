"""The one path by which an item's content becomes signals, whether it came from a file or over HTTP."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import ClassVar, Protocol, TypeVar

import polars as pl

from warmfeed.encoders.text import TextEncoder
from warmfeed.signals.categories.signal import Categories
from warmfeed.signals.entities.signal import Entities
from warmfeed.signals.identification import Language
from warmfeed.signals.judges import Judges
from warmfeed.signals.passages import Passages
from warmfeed.signals.shelf import Shelf
from warmfeed.signals.syntax import Syntax

BLOCK = 16_384  # items in hand at a time


class Signal(Protocol):
    """It loads what it has learned when it is first asked, and works without."""

    name: ClassVar[str]

    def __init__(self, shelf: Shelf) -> None: ...

    def read(self, passages: Passages) -> list[pl.Series]:
        """Columns for the items, which already have those of the signals before it."""


# Entities come before categories, since the pass that gives their tokens gives the vectors too.
SIGNALS: tuple[type[Signal], ...] = (Language, Syntax, Entities, Categories, Judges)
Kind = TypeVar("Kind", bound=Signal)


class Signals:
    """All of them, as the shelf is now. Threads may share it."""

    def __init__(self, shelf: Shelf | None = None) -> None:
        self.shelf = shelf or Shelf()
        self._bound: tuple[object, dict[type[Signal], Signal]] = None, {}

    def __getitem__(self, kind: type[Kind]) -> Kind:
        if (stamps := self.shelf.stamps()) != self._bound[0]:
            self._bound = stamps, {kind: kind(self.shelf) for kind in SIGNALS}
        signal = self._bound[1][kind]
        assert isinstance(signal, kind)
        return signal

    def read(self, passages: Passages, kinds: tuple[type[Signal], ...] = SIGNALS) -> pl.DataFrame:
        for kind in kinds:
            passages.items = passages.items.with_columns(self[kind].read(passages))
        return passages.items

    def linked(self, items: pl.DataFrame, encoder: TextEncoder | None, keep: bool) -> pl.DataFrame:
        """With their entities' `links`, if anything was learned by which to find those."""
        if "links" in items.columns or not self[Entities].is_taught:
            return items
        blocks = (Passages(block, encoder, keep=keep) for block in items.iter_slices(BLOCK))
        links = [self.read(passages, (Language, Entities))["links"] for passages in blocks]
        return items.with_columns(pl.concat(links)) if links else items


def understand(
    items: pl.DataFrame,
    encoder: TextEncoder | None,
    progress: Callable[[int, int], None] | None = None,
    signals: Signals | None = None,
) -> pl.DataFrame:
    """`items` with the columns of every signal, and `embedding` if there is an encoder and any text.

    `language` is never null. An item without text has no words and an embedding of zeros. `progress` follows the
    encoder, which takes nearly all of the time.
    """

    def told(first: int, done: int, _: int) -> None:
        if progress:
            progress(first + done, items.height)

    blocks, signals = [], signals or Signals()
    if encoder and signals[Entities].is_taught:  # which asks for a few texts at a time
        encoder.expect(items.height)
    # An author's items tell each other's categories, so they go in one block.
    order = items["author"].arg_sort() if items.height > BLOCK else None
    items = items if order is None else items[order]
    for first in range(0, max(items.height, 1), BLOCK):
        passages = Passages(items.slice(first, BLOCK), encoder, partial(told, first))
        blocks.append(with_vectors(signals.read(passages), passages))
    rows = pl.concat(blocks, how="diagonal")
    rows = rows if order is None else rows[order.arg_sort()]
    if "embedding" in rows.columns and (vectors := rows["embedding"]).has_nulls():
        return rows.with_columns(vectors.fill_null(pl.lit([0.0] * vectors.dtype.size, vectors.dtype)))  # type: ignore[attr-defined]
    return rows


def with_vectors(items: pl.DataFrame, passages: Passages) -> pl.DataFrame:
    return items if passages.vectors is None else items.with_columns(pl.Series("embedding", passages.vectors))
