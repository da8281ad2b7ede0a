"""The one check that every list passes. Channels search within it, so a narrow filter still fills a page."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from warmfeed.data.errors import InputError
from warmfeed.graph.rows import Array, Gate, Rows
from warmfeed.recall.catalog import folded
from warmfeed.recall.sources import Sources, merge
from warmfeed.signals.language import language_code


@dataclass(frozen=True)
class Filters:
    """What a request asks of every item."""

    domain: str | None = None
    language: str | None = None  # a code
    category: str | None = None  # a parent takes in its children
    tag: str | None = None
    exclude: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, domain: str | None, language: str | None, category: str | None, tag: str | None, exclude: Sequence[str]
    ) -> Filters:
        """From a caller's spellings."""
        code = language and language_code(language)
        if language and not code:
            raise InputError(f"{language!r:.60} is not a language. Give a code such as hi, or a name such as Hindi.")
        category, tag = (pl.select(folded(pl.lit(text))).item() if text else None for text in (category, tag))
        return cls(domain, code or None, category, tag, tuple(exclude))


def eligible(sources: Sources, filters: Filters, now: float, seen: Rows, user_ids: Sequence[str] = ()) -> Gate:
    """Listed, published, unexpired items that pass the filters, less what each user has `seen` or made."""
    catalog = sources.catalog
    allowed = catalog.listed & ~(catalog.expires <= now) & ~(catalog.published > now)
    if filters.domain is not None:
        allowed &= catalog.domains.matching(filters.domain.lower())
    if filters.language is not None:
        allowed &= catalog.languages.matching(filters.language)
    for label, wanted in (("category", filters.category), ("tag", filters.tag)):
        if wanted is not None:
            allowed &= _mask(catalog.terms["tags"].having(f"{label}: {wanted}"), allowed)
    excluded = catalog.find(filters.exclude)
    allowed[excluded[excluded >= 0]] = False
    own = [catalog.terms["authors"].having(f"author: {user_id}") for user_id in user_ids]
    if any(len(items) for items in own):
        seen, _ = merge([seen, Rows.of(np.array([len(items) for items in own]), np.concatenate(own))], catalog.size)
    return Gate(allowed, seen, sources.new)


def _mask(items: Array, like: Array) -> Array:
    mask = np.zeros_like(like)
    mask[items] = True
    return mask
