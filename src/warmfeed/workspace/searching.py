"""Searches, as all interfaces ask for them."""

from __future__ import annotations

from typing import Any, NamedTuple

import polars as pl

from warmfeed.data.errors import InputError
from warmfeed.numerics.rows import Gate, Rows
from warmfeed.recall.eligibility import Filters
from warmfeed.search.retrieval import PARTS, Results, Searcher
from warmfeed.search.understanding import Understanding, understand
from warmfeed.workspace.lists import Asker, Lister

LONGEST_QUERY = 1_000  # characters


class Search(NamedTuple):
    understanding: Understanding
    results: Results

    def parts(self) -> pl.DataFrame:
        """What each result's score is made of."""
        parts = dict(zip(PARTS, self.results.parts, strict=True)) | {"personal": self.results.personal}
        return pl.DataFrame(parts).select(pl.all().cast(pl.Float64).round(3))


def search(lister: Lister, text: str, asker: Asker, filters: Filters, n: int) -> Search:
    """A user may be looking for what they have seen or made, so that is found too."""
    return within(lister, text, lister.gate([asker._replace(user_id=None)], filters, Rows.empty(1)), n, asker)


def within(lister: Lister, text: str, gate: Gate, n: int, asker: Asker | None = None, copies: bool = False) -> Search:
    if not isinstance(text, str):
        raise InputError(f"The query must be text, not {text!r:.60}.")
    if not text.strip():
        raise InputError("The query is empty. Give some words to search for.")
    if len(text) > LONGEST_QUERY:
        raise InputError(f"The query has {len(text):,} characters, and the limit is {LONGEST_QUERY:,}.")
    view, text = lister.view, " ".join(text.encode(errors="replace").decode().replace("\0", " ").split())
    asked = understand(lister.understood([text])[0], lister.catalog, view.lexicon)
    user = lister.batch([asker]) if asker and (asker.user_id or asker.recent) else None
    return Search(asked, Searcher(lister.pipeline, view.words, view.lexicon, copies).find(asked, gate, n, user))


def table(lister: Lister, found: Search) -> pl.DataFrame:
    return pl.DataFrame(lister.columns(found.results.items, found.results.reasons))


def explained(lister: Lister, found: Search) -> dict[str, Any]:
    return found.understanding.shown() | {"results": table(lister, found).hstack(found.parts()).to_dicts()}
