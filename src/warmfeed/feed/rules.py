"""The editors' rules, which pin, boost and block items."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warmfeed.data.settings import Rule
from warmfeed.numerics.rows import Array, Gate, Rows
from warmfeed.recall.batch import Batch
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.sources import Candidates, Sources, merge

PROMOTED = 10  # of a pin's or a boost's items, the liveliest this many are always among the candidates


class Promotion(NamedTuple):
    rule: Rule
    matches: Array  # bool [items]
    subject: str  # the end of a reason, such as ", tag: cooking"


@dataclass(frozen=True)
class Rules:
    blocked: Array  # bool [items]
    boosts: Array  # float32 [items]
    promotions: list[Promotion]  # pins, by position, and boosts that raise

    @classmethod
    def of(cls, settings: Sequence[Rule], catalog: Catalog) -> Rules:
        rules = cls(catalog.frame["blocked"].to_numpy(writable=True), np.ones(catalog.size, np.float32), [])
        for rule in sorted(settings, key=lambda rule: rule.position):
            matches = catalog.having(rule.tag, rule.category, rule.author)
            if rule.item_id is not None:
                matches &= np.arange(catalog.size) == catalog.numbers.get(rule.item_id, -1)
            if rule.action == "block":
                rules.blocked[matches] = True
            elif rule.action == "boost":
                rules.boosts[matches] *= rule.factor
            if rule.action == "pin" or (rule.action == "boost" and rule.factor > 1):
                named = rule.model_dump(include={"tag", "category", "author"}, exclude_none=True)
                rules.promotions.append(Promotion(rule, matches, "".join(f", {k}: {v}" for k, v in named.items())))
        return rules

    def candidates(self, sources: Sources, gate: Gate) -> Rows | None:
        """Promoted items that pass the gate, which no channel may have thought of."""
        if not self.promotions or "trending" not in sources.channels:
            return None
        nobody = Batch.blank(gate.barred.height)
        with sources.asking("trending") as trending:
            gates = (gate._replace(allowed=gate.allowed & promotion.matches) for promotion in self.promotions)
            return merge([trending.propose(nobody, within, PROMOTED, 0) for within in gates], sources.catalog.size)[0]

    def is_pinned(self, items: Array) -> Array:
        return np.any([matches[items] for rule, matches, _ in self.promotions if rule.action == "pin"], axis=0)

    def pin(self, scored: Rows, bounds: Array, picks: Array, start: int) -> dict[int, str]:
        """Move each pin's best candidate to its position in `picks`, and say why each such place is as it is.

        `picks` are positions in `scored`, for a page that follows `start` items.
        """
        reasons: dict[int, str] = {}
        for rule, matches, subject in self.promotions:
            for row in range(scored.height if rule.action == "pin" and rule.position > start else 0):
                first, last = bounds[row : row + 2]
                place = first + rule.position - 1 - start
                while place in reasons and place < last:
                    place += 1
                mine = scored.bounds[row] + matches[scored.row(row)].nonzero()[0]
                mine = np.setdiff1d(mine, picks[first:place], assume_unique=True)
                if place < last and len(mine):
                    best, after = mine[scored.values[mine].argmax()], picks[place:last]
                    picks[place:last] = np.concatenate([[best], after[after != best]])[: last - place]
                    reasons[int(place)] = f"pinned{subject}"
        return reasons

    def explain(self, reasons: Array, listed: Candidates, pinned: dict[int, str]) -> None:
        """Put the rule in place of the reason wherever the rule is why an item is there."""
        for _, matches, subject in self.promotions:
            reasons[(listed.items.values == 0) & matches[listed.items.columns]] = f"promoted{subject}"
        reasons[list(pinned)] = list(pinned.values())
