"""What a feed owes its user whether or not the blender had the data to learn it. Each gives factors for scores."""

import numpy as np
import polars as pl

from warmfeed.feed.resemblance import Content
from warmfeed.numerics.rows import Array, Rows
from warmfeed.recall.batch import Batch
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.sources import Sources

DISLIKE_COST = 4.0  # in log odds, for an item just like a disliked one
INTEREST_BOOST, INTEREST_HALF_LIFE = 6.0, 4.0  # a declared interest counts for less as likes pile up
SEARCH_BOOST = 4.0
SHOWN_BEFORE = 0.5
UNREAD_LANGUAGE, UNDECLARED_LANGUAGE = 0.6, 1e-3
GRADES = {1: 0.05, 2: 0.2, 3: 0.6, 4: 0.9}
COMMENTS = 1.0  # in log odds, where all of many comments agree


def dislikes(content: Content, batch: Batch, items: Rows) -> Array | float:
    """Items like what the user turned down fall, and less so if they are also like what the user liked."""
    if not len(batch.disliked.columns):
        return 1.0
    judged = (batch.disliked.sizes > 0).repeat(items.sizes)
    some = items.where(judged)
    strong = batch.disliked.where(batch.disliked.values < -1)
    against = np.maximum(content.closest(some, strong), 0.5 * content.closest(some, batch.disliked))
    factors = np.ones(len(judged), np.float32)
    factors[judged] = np.exp(-DISLIKE_COST * against**2 * (1 - 0.6 * content.closest(some, batch.anchors.head(10))))
    return factors


def interests(sources: Sources, batch: Batch, items: Rows) -> Array | float:
    if not batch.interests or "interests" not in sources.channels:
        return 1.0
    boost = INTEREST_BOOST / (1 + batch.length / INTEREST_HALF_LIFE)
    with sources.asking("interests") as channel:
        return 1 + boost.repeat(items.sizes) * channel.measure(batch, items)[0]


def searches(sources: Sources, batch: Batch, items: Rows) -> Array | float:
    if not len(batch.searches.columns) or "searches" not in sources.channels:
        return 1.0
    with sources.asking("searches") as channel:
        return 1 + SEARCH_BOOST * channel.measure(batch, items)[0]


def shown_before(batch: Batch, items: Rows) -> Array | float:
    if not len(batch.shown.columns):
        return 1.0
    return np.where(items.lookup(batch.shown.weighted(batch.shown.values + 1)) > 0, SHOWN_BEFORE, 1)


def standings(catalog: Catalog) -> Array:
    """[items], by their grades and by what their comments say."""
    graded = catalog.frame["quality"].replace_strict(GRADES, default=1.0, return_dtype=pl.Float32)
    return graded.to_numpy() * np.exp(COMMENTS * catalog.frame["comment_sentiment"].fill_null(0).to_numpy())


def spoken(catalog: Catalog, anchors: Rows) -> Rows:
    """Each anchor by how far it shows that the user knows its language."""
    return anchors.weighted(
        catalog.language_confidence[anchors.columns] * (catalog.languages.codes[anchors.columns] >= 0)
    )


def languages(sources: Sources, batch: Batch, items: Rows) -> Array | float:
    """A language that the user has not watched falls, the more the longer they have kept to others.

    For one who declared another, it only fills a page. An item whose language is unsure falls less.
    """
    catalog, known = sources.catalog, sources.catalog.languages
    if len(known.names) < 2:
        return 1.0
    codes, shown = known.codes[items.columns], spoken(catalog, batch.anchors)
    foreign = (codes >= 0) * (1 - items.lookup(shown, known.codes)).clip(0)
    counts = shown.sums(shown.values)
    factors = np.minimum(UNREAD_LANGUAGE * 2 / (counts + 1), 1)
    doubts = 1 - catalog.language_confidence[items.columns]
    for row, declared in batch.interests.items():
        if declared.language:
            mine = slice(*items.bounds[row : row + 2])
            foreign[mine] *= codes[mine] != known.numbers.get(declared.language, -2)
            factors[row], doubts[mine] = UNDECLARED_LANGUAGE, 0
    return 1 - foreign * (1 - doubts) * (1 - factors.repeat(items.sizes))
