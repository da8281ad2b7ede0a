"""The languages that the text encoder serves badly."""

import numpy as np
import polars as pl

from warmfeed.encoders.text import TextEncoder
from warmfeed.numerics.spaces import unit
from warmfeed.recall.catalog import Catalog

LEAST_ITEMS, SAMPLE = 20, 300
ALIKE = 0.5  # the mean cosine between a language's texts from which the encoder barely tells them apart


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
        count = int(vectors.any(axis=1).sum())
        pairs = float(np.square(vectors.sum(axis=0)).sum()) - count
        if language in encoder.unread_languages or (count >= LEAST_ITEMS and pairs > ALIKE * count * (count - 1)):
            found[language] = some.height
    return dict(sorted(found.items(), key=lambda pair: -pair[1]))
