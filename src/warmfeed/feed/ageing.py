"""When items grow too old for a list, and when one that a user liked may come again."""

from collections.abc import Mapping

import numpy as np

from warmfeed.data.settings import DomainSettings
from warmfeed.numerics.rows import Array, Rows
from warmfeed.recall.batch import Batch
from warmfeed.recall.sources import Sources
from warmfeed.signals.timeliness import DAY

SPARED_SHARE, MOST_SPARED = 0.2, 1_000
MOST_REPEATS = 2  # on a page


def stale_times(sources: Sources, domains: Mapping[str, DomainSettings], dated_from: float) -> Array:
    """For each item, or NaN for never."""
    catalog, trend = sources.catalog, sources.activity.trend
    born, spans = catalog.births(sources.activity.debut, dated_from), catalog.spans.copy()
    for code, name in enumerate(catalog.domains.names):
        mine = (catalog.domains.codes == code) & catalog.listed
        if (guessed := mine & catalog.guessed).any():
            # What is true of most such items must not take one that still draws people, nor empty a quiet site.
            births = np.nan_to_num(born[mine], nan=np.inf)
            place = len(births) - 1 - min(int(SPARED_SHARE * len(births)), MOST_SPARED)
            spans[guessed & ((born >= np.partition(births, place)[place]) | (trend > 2 * trend[mine].mean()))] = np.nan
        domain = domains.get(name, DomainSettings())
        spans[mine] = np.fmin(spans[mine] if domain.lifetimes else np.nan, 3600 * domain.max_age_hours or np.nan)
    return np.where(np.isnan(catalog.expires), born + spans, np.nan)


def not_again(batch: Batch, inside: Array, days: float, now: float) -> Rows:
    """What users have acted on, but for the few that came due last of their likes among the items `inside`."""
    met = batch.met.standing
    due = met.where((met.values > 0) & inside[met.columns] & (batch.met.time <= now - days * DAY)).head(MOST_REPEATS)
    return batch.seen.where(batch.seen.lookup(due) == 0)
