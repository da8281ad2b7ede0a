"""Why an item is in a user's feed, and why another is not."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from warmfeed.feed import tracing
from warmfeed.feed.pipeline import Lists, Page
from warmfeed.numerics.rows import Gate, Rows
from warmfeed.recall.batch import Batch
from warmfeed.recall.eligibility import Filters
from warmfeed.workspace import catalogue
from warmfeed.workspace.lists import Asker, Lister

LOWERED = 0.8  # the factor under which a cause is named


class Explainer:
    """Of one feed."""

    def __init__(self, lister: Lister, asker: Asker, filters: Filters, page: Page) -> None:
        self.lister, self.asker, self.filters, self.page = lister, asker, lister.in_a_domain(filters), page
        self.batch: Batch = lister.batch([asker])
        self.gate: Gate = lister.feed_gate([asker], self.filters, self.batch, page)
        self.listed: Lists = lister.pipeline.feed(self.batch, self.gate, page)

    def feed(self) -> list[dict[str, Any]]:
        """Each result with its `workings`."""
        pipeline, items = self.lister.pipeline, self.listed.items
        if not len(items.columns):
            return []
        traced = tracing.trace(pipeline, self.batch, self.gate, self.page, items)
        rows = pl.DataFrame(self.lister.columns(*self.listed)).to_dicts()
        return [row | more for row, more in zip(rows, tracing.workings(pipeline.sources, traced, items), strict=True)]

    def why(self, item_id: str) -> dict[str, Any]:
        """`rank` is null for an item that is not on the page, and `answer` says what kept it off."""
        found: dict[str, Any] = {"item_id": item_id, "rank": None, "score": None, "reason": None}
        found |= {"channels": [], "adjustments": {}, "paths": []}
        item = self.lister.catalog.numbers.get(item_id, -1)
        if item in self.listed.items.columns:
            row = next(row for row in self.feed() if row["item_id"] == item_id)
            return row | {"answer": f"It is at place {row['rank']}: {row['reason']}."}
        if bar := self._bar(item_id, item):
            return found | {"answer": bar}
        one = Rows.singles(np.array([item]))
        traced = tracing.trace(self.lister.pipeline, self.batch, self.gate, self.page, one)
        found |= tracing.workings(self.lister.pipeline.sources, traced, one)[0] | {"score": float(traced.scores[0])}
        answer = self._outcome(traced)
        if lowered := [f"{cause} (×{factor:g})" for cause, factor in found["adjustments"].items() if factor < LOWERED]:
            answer += f" Its odds were lowered by: {', '.join(lowered)}."
        return found | {"answer": answer}

    def _bar(self, item_id: str, item: int) -> str | None:
        """What keeps it from being a candidate at all."""
        catalog, (state, cause) = self.lister.catalog, catalogue.state(self.lister, item_id)
        if state != catalogue.LIVE:
            return f"It is in no list: {cause}."
        if (domain := catalog.frame["domain"][item]) != (self.filters.domain or "").lower():
            return f"It is in the domain {domain}, and this feed is of {self.filters.domain}."
        if not self.gate.allowed[item]:
            return "It does not pass the request's filters."
        if item not in self.gate.barred.columns:
            return None
        if item not in self.batch.seen.columns:
            return "The user made it."
        return f"The user has already {'turned it down' if item in self.batch.disliked.columns else 'acted on it'}."

    def _outcome(self, traced: tracing.Trace) -> str:
        others, n = traced.scores[1:][traced.original[1:]], self.page.n
        place = 1 + np.count_nonzero(others > traced.scores[0])
        standing = f"place {place:,} of {len(others) + 1:,} candidates"
        if not traced.candidates.items.values[0]:
            return f"No channel proposed it. Its score would have had {standing}."
        if not traced.original[0]:
            return "It is a copy of another item, or tells the same story as a better one."
        if place > n:
            return f"It was proposed, and its score has {standing}. The page holds {n}."
        return f"Its score has {standing}, but it gave way to variety, a new item or a pin."
