"""Mined rules: from what a text says to a tag, and from one tag to another."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from warmfeed.numerics.rows import Array, Rows, positions
from warmfeed.tagging.batch import Batch, Examples, distinct
from warmfeed.tagging.source import Found, Learned, Source, Training, best_products, stored

RULES_PER_HEAD = 25
LEAST_SUPPORT = 1.6  # in weight: two authors' items, or three of one author
PRIOR = 2.0
HEADS = 15  # of a source's finds, that imply others
LISTED_FROM, ALIAS_FROM, BROADER_FROM = 0.4, 0.5, 3.0


class Associations(Source):
    """Learned: `heads`, their `rarity`, and the confidence of their `rules` over `tags`."""

    name: ClassVar[str] = "associations"
    features: ClassVar[tuple[str, ...]] = ("chance", "any", "mean")
    places: ClassVar[int] = 25

    @classmethod
    def learn(cls, examples: Examples, training: Training) -> Learned:
        heads = np.union1d(examples.common_terms(2), examples.tags)
        held = _held(examples.batch, heads)
        holders = held.weighted(examples.weights[held.owners]).transposed(len(heads))
        weights = holders.sums(holders.values)
        support = best_products(holders, examples.labels, len(examples.tags), RULES_PER_HEAD)
        support = support.where(support.values >= LEAST_SUPPORT)
        used = np.flatnonzero(support.sizes)
        rules = support.weighted(support.values / (weights + PRIOR)[support.owners]).take(used)
        rarity = np.log(examples.weights.sum() / weights[used] + 1).astype(np.float32)
        return {"heads": heads[used], "rarity": rarity, "tags": examples.tags, **stored("rules", rules)}

    def __init__(self, learned: Learned) -> None:
        super().__init__(learned)
        self.rules = self.rows("rules")
        self.sharp = self.rules.weighted(self.rules.values**4)

    def find(self, batch: Batch) -> Found:
        held, width = _held(batch, self.learned["heads"]), len(self.learned["tags"])
        rarity = self.learned["rarity"][held.columns] ** 2
        mean = best_products(held.weighted(rarity / (held.sums(rarity) + 20)[held.owners]), self.rules, width)
        best = best_products(held, self.sharp, width)  # the fourth root of this is near the surest rule
        best = best.weighted(1 - np.exp(-(best.values**0.25)))
        return Found.ranked(best, self.learned["tags"], best_products(held, self.rules, width), mean)

    def aliases(self) -> Iterator[tuple[int, int, float]]:
        """Tags that, where they stand in a text, nearly always bring one that is chosen more often than they are."""
        rules, tags = self.rules, self.learned["tags"]
        heads = positions(tags, self.learned["heads"])[rules.owners]
        itself = rules.sums(rules.values * (heads == rules.columns))[rules.owners]
        for at in np.flatnonzero(
            (heads >= 0) & (rules.places == 0) & (rules.values >= np.maximum(ALIAS_FROM, 2 * itself))
        ):
            yield int(tags[heads[at]]), int(tags[rules.columns[at]]), float(rules.values[at])


class Implied(Source):
    """Related and broader tags of what other sources found. Learned: `rules` between `tags`, and their `counts`."""

    name: ClassVar[str] = "implied"
    needs: ClassVar[tuple[str, ...]] = ("dictionary", "neighbours")
    features: ClassVar[tuple[str, ...]] = ("chance", *needs)
    places: ClassVar[int] = 12
    trust: ClassVar[float] = 0.5

    @classmethod
    def learn(cls, examples: Examples, training: Training) -> Learned:
        width = len(examples.tags)
        support = best_products(examples.weighted.transposed(width), examples.labels, width, 2 * RULES_PER_HEAD)
        support = support.where((support.values >= LEAST_SUPPORT) & (support.owners != support.columns))
        rules = support.weighted(support.values / (examples.counts + PRIOR)[support.owners])
        return {"tags": examples.tags, "counts": examples.counts.astype(np.float32), **stored("rules", rules)}

    def find(self, batch: Batch) -> Found:
        tags, rules, heads = self.learned["tags"], self.rows("rules"), []
        for found in map(batch.found.__getitem__, self.needs):
            at = np.where(found.places < HEADS, positions(tags, found.tags), -1)
            heads.append(Rows.grouped(found.items, at, batch.size, found.values[0] ** 2).where(at >= 0))
        both, *each = (best_products(some, rules, len(tags)) for some in (heads[0].joined(heads[1]), *heads))
        return Found.ranked(both.weighted(-np.expm1(-both.values)), tags, *each)

    def listed(self) -> Iterator[tuple[int, str, int, float]]:
        """The sure rules: head, relation, tail and confidence. A far commoner tail is a broader concept."""
        rules, tags, counts = self.rows("rules"), self.learned["tags"].tolist(), self.learned["counts"]
        rules = rules.where(rules.values >= LISTED_FROM)
        for head, tail, confidence in zip(rules.owners, rules.columns, rules.values.tolist(), strict=True):
            yield (
                tags[head],
                "broader" if counts[tail] > BROADER_FROM * counts[head] else "related",
                tags[tail],
                confidence,
            )


def _held(batch: Batch, heads: Array) -> Rows:
    """Items x heads, be they terms or longer runs of the text."""
    terms, (runs, matched) = batch.held(heads), batch.texts.matches(heads)
    items, columns = np.concatenate([terms.owners, runs.texts]), np.concatenate([terms.columns, matched])
    once = distinct(items, heads[columns])
    return Rows.grouped(items[once], columns[once], batch.size)
