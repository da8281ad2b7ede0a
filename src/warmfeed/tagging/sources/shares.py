"""The usual tags of an item's author, and of its category."""

from typing import ClassVar

import numpy as np

from warmfeed.numerics.rows import Array, Rows, positions
from warmfeed.tagging.batch import Batch, Examples
from warmfeed.tagging.source import Found, Learned, Source, Training, best_products, of_known, stored


def _shares(members: Rows, labels: Rows, width: int, prior: float) -> Learned:
    """`members` is groups x items, with weights."""
    sizes = members.sums(members.values)
    shares = best_products(members.weighted(members.values / (sizes + prior)[members.owners]), labels, width)
    return {"sizes": sizes.astype(np.float32), **stored("shares", shares)}


def _members(groups: Array, weights: Array) -> tuple[Array, Rows]:
    """The codes of the groups, and their items."""
    codes, numbers = np.unique(groups, return_inverse=True)
    members = Rows.singles(numbers).weighted(weights).where(groups > 0)
    return codes, members.transposed(len(codes))


class Author(Source):
    """Learned: `groups`, their `sizes`, and the `shares` of their items that have each of `tags`."""

    name: ClassVar[str] = "author"
    features: ClassVar[tuple[str, ...]] = ("chance", "items")
    places: ClassVar[int] = 15

    @classmethod
    def learn(cls, examples: Examples, training: Training) -> Learned:
        groups, members = _members(examples.batch.authors, np.ones(examples.size))
        return {"groups": groups, "tags": examples.tags, **_shares(members, examples.labels, len(examples.tags), 1.0)}

    def items_by(self, batch: Batch) -> Array:
        return of_known(self.learned["groups"], batch.authors, self.learned["sizes"])

    def find(self, batch: Batch) -> Found:
        at = positions(self.learned["groups"], batch.authors)
        shares = self.rows("shares").take(at[at >= 0]).scattered(np.flatnonzero(at >= 0), batch.size)
        return Found.ranked(shares, self.learned["tags"])

    def measure(self, batch: Batch, found: Found, items: Array, tags: Array) -> Array:
        return np.vstack([found.lookup(items, tags), self.items_by(batch)[items]])


class Frequent(Source):
    """Common tags that are not in the text, within the item's category if that is known.

    Learned as for `Author`, with a last group of all items, and each tag's `counts`: in all, and where abstract.
    """

    name: ClassVar[str] = "frequent"
    features: ClassVar[tuple[str, ...]] = ("chance", "category", "count", "abstract")
    places: ClassVar[int] = 12
    trust: ClassVar[float] = 0.1

    @classmethod
    def learn(cls, examples: Examples, training: Training) -> Learned:
        groups, members = _members(examples.batch.categories, examples.weights)
        everything = Rows.of(np.array([examples.size]), np.arange(examples.size), examples.weights)
        width, abstract = len(examples.tags), examples.weighted.where(examples.abstract)
        counts = [examples.counts, np.bincount(abstract.columns, abstract.values, width) / (examples.counts + 0.5)]
        shares = _shares(Rows.stack([members, everything]), examples.labels.where(examples.abstract), width, 3.0)
        return {"groups": groups, "tags": examples.tags, "counts": np.array(counts, np.float32), **shares}

    def _groups(self, batch: Batch) -> Array:
        at = positions(self.learned["groups"], batch.categories)
        return np.where((at >= 0) & (batch.categories > 0), at, len(self.learned["groups"]))

    def find(self, batch: Batch) -> Found:
        return Found.ranked(self.rows("shares").take(self._groups(batch)), self.learned["tags"])

    def measure(self, batch: Batch, found: Found, items: Array, tags: Array) -> Array:
        placed = self._groups(batch) < len(self.learned["groups"])
        counts = of_known(self.learned["tags"], tags, self.learned["counts"])
        return np.vstack([found.lookup(items, tags), placed[items], counts])
