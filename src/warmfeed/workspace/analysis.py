"""What is understood of items that are given, a row for each."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from warmfeed.data.errors import InputError
from warmfeed.recall.catalog import AND
from warmfeed.signals.sight import picture_of
from warmfeed.signals.understand import understand
from warmfeed.store.database import Store
from warmfeed.tagging.abstract import built_in
from warmfeed.tagging.pipeline import Tagging
from warmfeed.tagging.visible import Visible

MOST_CATEGORIES = 1_000
_TEXTS = ("screen_text", "speech", "media_fault")
COLUMNS = ("item_id", "language", "tokens", "category", *_TEXTS)


def analysis(tagging: Tagging, rows: pl.DataFrame, store: Store | None, categories: Sequence[str]) -> pl.DataFrame:
    """`rows` have been through `Sight.of`. One with no category gets that whose name best fits its pictures."""
    if len(categories) > MOST_CATEGORIES:
        raise InputError(f"There are {len(categories):,} categories; the limit is {MOST_CATEGORIES:,}.")
    rows = understand(rows, None).with_columns(pl.lit(None, pl.String).alias(n) for n in _TEXTS if n not in rows)
    encoder = tagging.sight.reader.encoder if tagging.sight else None
    if encoder and "pictures" in rows.columns and rows["category"].has_nulls() and encoder.reads_names:
        names = list(dict.fromkeys(categories or (_stored(store) if store else ())))
        seeds: dict[str, list[str]] = {name.replace("/", ", "): [] for name in names} or built_in()
        pictures = picture_of(rows["pictures"].to_numpy())
        best = np.array(names or list(seeds), object)[Visible(seeds, encoder.names).deviations(pictures).argmax(axis=1)]
        seen = pl.when(pl.Series(np.asarray(pictures.any(axis=1)))).then(pl.Series(best.tolist()))
        rows = rows.with_columns(pl.col("category").fill_null(seen))
    return rows.rename({"words": "tokens"}).select(COLUMNS)


def _stored(store: Store) -> list[str]:
    names = store.items(columns=["category"])["category"].str.split(AND).explode().str.strip_chars().drop_nulls()
    return (
        names.value_counts().sort("count", "category", descending=[True, False])["category"][:MOST_CATEGORIES].to_list()
    )
