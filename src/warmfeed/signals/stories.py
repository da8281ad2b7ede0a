"""Stories: items about one event, across sources and languages, found one item at a time.

An item joins the story whose items are on average most like it, among a fixed number of the items before it. So the
cost of one does not grow with the catalogue, and the stories that items already have are all the state there is.
"""

import numpy as np
import polars as pl

from warmfeed.data.feedback import seconds
from warmfeed.encoders.text import TextEncoder
from warmfeed.numerics.kernels import kernel
from warmfeed.numerics.rows import Array
from warmfeed.numerics.spaces import centred
from warmfeed.numerics.terms import Terms
from warmfeed.signals.keys import key
from warmfeed.signals.passages import legible
from warmfeed.signals.roles import FUNCTION, role

WINDOW, _AT_ONCE = 5_000, 250  # items
LASTS = 72 * 3600.0  # the most that two items of a story may be apart, to count toward each other
JOINS = 0.24  # the likeness that it takes
GROWTH, GROWN = 0.45, 100  # a story has more sides the larger it is, so its likeness gains this power of its size
SAME_TOPIC = 0.5  # the cosine up to which two texts need a word in common
UNREAD = 0.25  # stands in for the cosine of texts that have no vector
CENTRE_PRIOR = 200
HALF_LIFE = 6 * 3600.0


def with_stories(items: pl.DataFrame, encoder: TextEncoder | None) -> pl.Series:
    """The `story` of each: the id of its first item. Those that have one come first, and either kind in time order."""
    done = items["story"].count()
    first = max(done - WINDOW, 0)
    rows, start = items.slice(first), done - first
    names = pl.concat([rows["story"].head(start), rows["item_id"].slice(start)])
    stories = (names.rank("dense") - 1).cast(pl.Int64).to_numpy(writable=True)
    words = (terms := Terms.of(_telling(rows))).vectors.to_matrix(terms.width)
    languages, times = rows["language"].rank("dense").to_numpy(), seconds(rows["published_at"])
    vectors = np.zeros((rows.height, 1), np.float32)
    if encoder and "embedding" in rows.columns:
        telling = legible(rows["words"].list.join(" ").fill_null("").to_list(), encoder)
        vectors = np.nan_to_num(rows["embedding"].to_numpy()) * telling[:, None]
        vectors = centred(vectors, vectors.sum(axis=0) / np.float32(len(vectors) + CENTRE_PRIOR))
    for low in range(start, rows.height, _AT_ONCE):
        new, old = slice(low, low + _AT_ONCE), slice(max(low - WINDOW, 0), low + _AT_ONCE)
        shared, cosines = (words[new] @ words[old].T).toarray(), vectors[new] @ vectors[old].T
        _join(shared, cosines, languages[old], times[old], stories[old], len(stories))
    return pl.concat([items["story"].head(first), names.unique().sort().gather(stories).alias("story")])


def _telling(rows: pl.DataFrame) -> pl.Series:
    """Each one's words, less the function words."""
    said = rows.select("language", "words").explode("words", empty_as_null=False).drop_nulls().unique().rows()
    idle = [word for language, word in said if role(key(word), language) == FUNCTION]
    return rows["words"].list.eval(pl.element().filter(~pl.element().is_in(idle)))


@kernel
def _join(shared: Array, cosines: Array, languages: Array, times: Array, stories: Array, count: int) -> None:
    """The last of `stories`, one for each row of the cosines by words and by vectors, may change to earlier ones."""
    sums, sizes = np.zeros(count), np.zeros(count)
    for row in range(len(shared)):
        item, best = len(stories) - len(shared) + row, JOINS
        for other in range(item):
            if not abs(times[item] - times[other]) > LASTS:
                cosine, apart = max(cosines[row, other] or UNREAD, 0.0), languages[item] != languages[other]
                alike = 2 * np.sqrt(shared[row, other]) * cosine + max(cosine - SAME_TOPIC, 0) * (1 if apart else 0.5)
                sums[stories[other]] += alike
                sizes[stories[other]] += 1
        for story in stories[:item]:
            likeness = sums[story] / sizes[story] * min(sizes[story], GROWN) ** GROWTH if sizes[story] else 0.0
            if likeness > best:
                best, stories[item] = likeness, story
            sums[story] = sizes[story] = 0


def reports(items: pl.DataFrame, born: Array) -> pl.DataFrame:
    """The items that have a story, by their `item` number in time order, and whether each is its source's `first`."""
    source = pl.coalesce("source", "author", "item_id").str.to_lowercase()
    rows = items.select("story", "language", source, item=pl.int_range(pl.len()), born=pl.Series(born).fill_nan(None))
    rows = rows.filter(pl.col("story").is_not_null() & items["listed"] & ~items["blocked"])
    rows = rows.sort("born", nulls_last=True, maintain_order=True)
    return rows.with_columns(first=pl.struct("story", "source").is_first_distinct())


def hottest(rows: pl.DataFrame, now: float) -> pl.DataFrame:
    """From `reports`, the stories of two sources or more. `growth` counts those, each fading from when it came."""
    fresh = (2 ** ((pl.col("born") - now) / HALF_LIFE).clip(upper_bound=0)).fill_null(1)
    found = rows.group_by("story").agg("item", sources=pl.col("first").sum(), growth=(fresh * pl.col("first")).sum())
    found = found.filter(pl.col("sources") > 1).with_columns(score=pl.col("growth") * (pl.col("sources") + 1).log(2))
    return found.sort("score", "story", descending=[True, False])
