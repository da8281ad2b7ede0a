"""An item's lifetime: by its text, by how fast attention to such items fades, or by its category's name."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from warmfeed.numerics.rows import Array
from warmfeed.signals import cues

NAME = "fading"
DAY = 86_400.0
SPANS = {"hours": DAY, "days": 7 * DAY, "weeks": 60 * DAY}
EVERGREEN = "evergreen"
_OVER = "over "  # before the longest span that a group was seen to outlast
LATE = 0.03  # the share of likes that may come after a lifetime
LEAST_ITEMS, LEAST_LIKES = 20, 200
TEXT, EVENTS, CATEGORY = "text", "events", "category"
_DOMAIN = pl.col("domain").str.to_lowercase()
GROUPS = {  # what makes items alike, the most telling first
    "category": pl.concat_str(_DOMAIN, pl.col("category").str.to_lowercase(), separator=" category: "),
    "topic": pl.concat_str(_DOMAIN, "topic", separator=" "),
    "domain": _DOMAIN,
}


def fading(items: pl.DataFrame, born: Array, liked: Array, times: Array) -> dict[str, str]:
    """The lifetime of each group that the likes (of items by number, at `times`) can tell, or else what it is `_OVER`.

    Only items that were born within the log, and watched for twice a span, count toward that span.
    """
    found: dict[str, str] = {}
    if not len(times):
        return found
    groups = items.select(**GROUPS).with_columns(likes=np.bincount(liked, minlength=items.height))
    inside = born >= times.min() + 0.05 * np.ptp(times)
    for name, span in SPANS.items():
        late = np.bincount(liked, times - born[liked] > span, items.height)
        watched = groups.with_columns(late=late).filter(inside & (born <= times.max() - 2 * span), pl.col("likes") > 0)
        members = watched.unpivot(list(GROUPS), index=["likes", "late"]).drop_nulls()
        sums = members.group_by("value").agg(pl.col("late", "likes").sum(), pl.len())
        sums = sums.filter(pl.col("len") >= LEAST_ITEMS, pl.col("likes") >= LEAST_LIKES)
        for group, after, likes, _ in sums.rows():
            if found.get(group) not in SPANS:
                found[group] = name if after <= LATE * likes else _OVER + name
    return found


def with_lifetimes(items: pl.DataFrame, learned: Mapping[str, str]) -> pl.DataFrame:
    """With a `lifetime` for all, and what it is `lifetime_from`. One that has no such column is from the text."""
    said = cues.built_in()["lifetime"]["categories"]
    by_name = {name: lifetime for lifetime, names in said.items() for name in names.split(", ")}
    top = pl.col("category").cast(pl.String).str.extract(r"^[^/|]*", 0).str.strip_chars().str.to_lowercase()
    own = pl.col("lifetime_from") == TEXT if "lifetime_from" in items.columns else pl.lit(True)

    def looked_up(keys: pl.Expr, table: Mapping[str, str]) -> pl.Expr:
        return keys.cast(pl.String).replace_strict(table, default=None, return_dtype=pl.String)

    lifetimes = {group: found if found in SPANS else EVERGREEN for group, found in learned.items()}
    by_events = {name: looked_up(keys, lifetimes) for name, keys in GROUPS.items()}
    # A short log that shows news to outlast a day does not show it to outlast the week that its name says.
    outlasted = looked_up(GROUPS["category"], learned).replace_strict(
        {_OVER + name: span for name, span in SPANS.items()}, default=None, return_dtype=pl.Float64
    )
    named = looked_up(top, by_name)
    fits = (named.replace_strict(SPANS, default=None, return_dtype=pl.Float64) > outlasted).fill_null(False)
    tried = [
        (TEXT, pl.when(own).then("lifetime")),
        (EVENTS, pl.when(~fits).then(by_events["category"])),
        (CATEGORY, named),
        (EVENTS, pl.coalesce(by_events["topic"], by_events["domain"])),
    ]
    return items.with_columns(
        lifetime=pl.coalesce(*(lifetime for _, lifetime in tried), pl.lit(EVERGREEN)),
        lifetime_from=pl.coalesce(pl.when(lifetime.is_not_null()).then(pl.lit(source)) for source, lifetime in tried),
    )
