"""The one check that every list passes. Channels search within it, so a narrow filter still fills a page."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warmfeed.data.errors import InputError
from warmfeed.numerics.rows import Array, Gate, Rows
from warmfeed.recall.sources import Sources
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
        return cls(domain or None, code or None, category or None, tag or None, tuple(exclude))


class Availability(NamedTuple):
    """Whether and when each item may be served: arrays [items], with NaN for no time."""

    listed: Array
    published: Array
    expires: Array

    def revised(self, items: Array, revision: Availability) -> Availability:
        arrays = Availability(*(array.copy() for array in self))
        for array, values in zip(arrays, revision, strict=True):
            array[items] = values
        return arrays

    def at(self, now: float) -> Array:
        return self.listed & ~(self.expires <= now) & ~(self.published > now)


def eligible(
    sources: Sources, available: Array, filters: Filters, barred: Rows, user_ids: Sequence[str | None] = ()
) -> Gate:
    """The `available` items that pass the filters, less what is `barred` to each user and what they made."""
    catalog = sources.catalog
    allowed = available & catalog.having(tag=filters.tag, category=filters.category)
    if filters.domain is not None:
        allowed &= catalog.domains.matching(filters.domain.lower())
    if filters.language is not None:
        allowed &= catalog.languages.matching(filters.language)
    excluded = catalog.find(filters.exclude)
    allowed[excluded[excluded >= 0]] = False
    own = [catalog.terms["authors"].having(f"author: {user_id or ''}") for user_id in user_ids]
    if any(len(items) for items in own):
        barred = barred.joined(Rows.of(np.array([len(items) for items in own]), np.concatenate(own)))
    return Gate(allowed, barred, sources.new)
