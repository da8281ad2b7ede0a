"""Mined rules: a term or a known tag in the text leads to a tag."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from warmfeed.numerics.rows import Array, Rows, positions
from warmfeed.tagging.batch import Batch, Examples, distinct
from warmfeed.tagging.source import Found, Learned, Source, Training, best_products, stored

RULES_PER_HEAD = 25
LEAST_SUPPORT = 1.5  # in weight, so more than one author's
PRIOR = 2.0
LISTED_FROM, ALIAS_FROM, BROADER_FROM = 0.25, 0.6, 3.0


class Associations(Source):
    """Learned: `heads`, their `rarity`, and the confidence of their `rules` over `tags`, with the tags' `counts`."""

    name: ClassVar[str] = "associations"
    features: ClassVar[tuple[str, ...]] = ("chance", "any", "mean")
    places: ClassVar[int] = 25

    @classmethod
    def learn(cls, examples: Examples, training: Training) -> Learned:
        heads = np.union1d(examples.common_terms(2), examples.tags)
        held = _held(examples.batch, heads)
        holders = held.weighted(examples.weights[held.owners]).transposed(len(heads))
        support, weights = (
            best_products(holders, examples.labels, len(examples.tags), RULES_PER_HEAD),
            holders.sums(holders.values),
        )
        support = support.where(support.values >= LEAST_SUPPORT)
        used = np.flatnonzero(support.sizes)
        rules = support.weighted(support.values / (weights + PRIOR)[support.owners]).take(used)
        rarity = np.log(examples.weights.sum() / weights[used] + 1).astype(np.float32)
        tags = {"tags": examples.tags, "counts": examples.counts.astype(np.float32)}
        return {"heads": heads[used], "rarity": rarity, **tags, **stored("rules", rules)}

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

    def between_tags(self) -> Iterator[tuple[int, str, int, float]]:
        """The sure rules whose head is itself a tag: head, relation, tail and confidence.

        A tail that nearly always follows its head, and is chosen for it more often than the head itself, is an alias
        unless it is far commoner, which makes it a broader concept.
        """
        rules, tags, counts = self.rules, self.learned["tags"], self.learned["counts"]
        heads = positions(tags, self.learned["heads"])[rules.owners]
        itself = rules.sums(rules.values * (heads == rules.columns))[rules.owners]
        for at in np.flatnonzero((heads >= 0) & (heads != rules.columns) & (rules.values >= LISTED_FROM)):
            head, tail, confidence = heads[at], rules.columns[at], float(rules.values[at])
            written = counts[head] / max(itself[at], 0.1)  # roughly, the weight of the items that it stands for
            if counts[tail] > BROADER_FROM * written:
                relation = "broader"
            else:
                relation = "alias" if confidence >= max(ALIAS_FROM, itself[at]) else "related"
            yield int(tags[head]), relation, int(tags[tail]), confidence


def _held(batch: Batch, heads: Array) -> Rows:
    """Items x heads, be they terms or longer runs of the text."""
    terms, (runs, matched) = batch.held(heads), batch.texts.matches(heads)
    items, columns = np.concatenate([terms.owners, runs.texts]), np.concatenate([terms.columns, matched])
    once = distinct(items, heads[columns])
    return Rows.grouped(items[once], columns[once], batch.size)
