"""The languages that the text encoder serves badly."""

import numpy as np
import polars as pl

from warmfeed.encoders.text import TextEncoder
from warmfeed.numerics.rows import Array
from warmfeed.numerics.spaces import unit
from warmfeed.recall.catalog import Catalog

LEAST_ITEMS, SAMPLE = 20, 300
# The encoder barely tells a language's texts apart if their mean cosine is this far from that of unrelated texts to 1.
ALIKE = 0.5
_UNRELATED = (
    "The central bank raised interest rates again",
    "How to bake sourdough bread at home",
    "A late goal decides the cup final",
    "Astronomers find water on a distant planet",
    "My cat sleeps in the laundry basket",
)


def poorly_served(catalog: Catalog, encoder: TextEncoder | None) -> dict[str, int]:
    """Each with its number of items: those that the model is known not to read, and those whose vectors collapse."""
    if encoder is None or "embedding" not in catalog.frame.columns:
        return {}
    rows = (
        catalog.frame.select("language", "listed", "words")
        .with_row_index()
        .filter("listed", pl.col("language") != "und")
    )
    found = {}
    for (language,), some in rows.group_by("language"):
        distinct = some.unique("words", maintain_order=True)["index"].tail(SAMPLE)
        vectors = unit(np.nan_to_num(catalog.frame["embedding"].gather(distinct).to_numpy()))
        vectors = vectors[vectors.any(axis=1)]
        if language in encoder.unread_languages or (len(vectors) >= LEAST_ITEMS and _collapsed(vectors, encoder)):
            found[language] = some.height
    return dict(sorted(found.items(), key=lambda pair: -pair[1]))


def _collapsed(vectors: Array, encoder: TextEncoder) -> bool:
    if (likeness := _likeness(vectors)) <= ALIKE:
        return False
    least = _likeness(encoder.encode(_UNRELATED))  # some models put all texts close together
    return likeness > least + ALIKE * (1 - least)


def _likeness(vectors: Array) -> float:
    """The mean cosine of all pairs."""
    return (float(np.square(vectors.sum(axis=0)).sum()) / len(vectors) - 1) / (len(vectors) - 1)
