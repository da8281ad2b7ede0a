"""When items grow too old for a list, and when one that a user liked may come again."""

from __future__ import annotations

from collections.abc import Mapping
from operator import is_
from typing import NamedTuple

import numpy as np

from warmfeed.data.settings import DomainSettings
from warmfeed.numerics.rows import Array, Rows
from warmfeed.recall.batch import Batch
from warmfeed.recall.eligibility import Availability
from warmfeed.recall.sources import Sources
from warmfeed.signals.timeliness import DAY

SPARED_SHARE, MOST_SPARED = 0.2, 1_000
DRAWING = 2.0  # fans, on the second shortest of the time scales
MOST_REPEATS = 2  # on a page


def stale_times(sources: Sources, domains: Mapping[str, DomainSettings], dated_from: float) -> Array:
    """For each item, or NaN for never."""
    catalog, activity = sources.catalog, sources.activity
    born, spans = catalog.births(activity.debut, dated_from), catalog.spans.copy()
    limits, drawing = np.full(catalog.size, np.nan), activity.recent[1] >= DRAWING
    for code, name in enumerate(catalog.domains.names):
        mine, domain = (catalog.domains.codes == code) & catalog.listed, domains.get(name, DomainSettings())
        if (guessed := mine & catalog.guessed).any():
            # What is true of most such items must not take one that still draws people, nor empty a quiet site.
            births = np.nan_to_num(born[mine], nan=np.inf)
            place = len(births) - 1 - min(int(SPARED_SHARE * len(births)), MOST_SPARED)
            spans[guessed & ((born >= np.partition(births, place)[place]) | drawing)] = np.nan
        limits[mine] = np.fmin(spans[mine] if domain.lifetimes else np.nan, 3600 * domain.max_age_hours or np.nan)
    # A first event is a poor date: a stray early click, or an article that was rewritten, would age what is being read.
    born = np.where(drawing & np.isnan(catalog.published) & ~np.isnan(born), activity.now[0], born)
    return np.where(np.isnan(catalog.expires), born + limits, np.nan)


class Openings(NamedTuple):
    """The items that may be served, which stay the same from `since` to just before `until`."""

    availability: Availability
    of_any_age: Array  # bool [items]
    young: Array  # those that are not stale either
    since: float
    until: float

    @classmethod
    def at(cls, now: float, availability: Availability, blocked: Array, stale: Array) -> Openings:
        of_any_age = availability.at(now) & ~blocked
        until = min(np.min(times[times > now], initial=np.inf) for times in (*availability[1:], stale))
        return cls(availability, of_any_age, of_any_age & ~(stale <= now), now, until)

    def hold(self, now: float, availability: Availability) -> bool:
        return self.since <= now < self.until and all(map(is_, self.availability, availability))


def not_again(batch: Batch, inside: Array, days: float, now: float) -> Rows:
    """What users have acted on, but for the few that came due last of their likes among the items `inside`."""
    met = batch.met.standing
    due = met.where((met.values > 0) & inside[met.columns] & (batch.met.time <= now - days * DAY)).head(MOST_REPEATS)
    return batch.seen.where(batch.seen.lookup(due) == 0)
