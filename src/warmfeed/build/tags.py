"""Predicted tags in the catalogue, and those of them that people should review."""

from __future__ import annotations

from datetime import UTC, datetime

import numpy as np
import polars as pl

from warmfeed.numerics.rows import Array
from warmfeed.recall.catalog import Catalog
from warmfeed.signals.keys import identifier
from warmfeed.store.database import Store
from warmfeed.store.reviews import QUEUED
from warmfeed.tagging.batch import column_codes
from warmfeed.tagging.pipeline import Asked, Tagging
from warmfeed.tagging.vocabulary import Vocabulary

_PREDICTED = pl.Schema({"tag": pl.String(), "chance": pl.Float32(), "source": pl.String()})


def with_predicted(items: pl.DataFrame, tagging: Tagging, decisions: pl.DataFrame) -> pl.DataFrame:
    """With `predicted`: the tags that an item has beside its own, each with its chance, which is 1 if it is accepted.

    The model is asked only about untagged items. The others gain what reviewers accepted, and their tags' main names.
    """
    untagged = pl.col("tags").list.len().fill_null(0) == 0
    rows = items.with_row_index("at")
    if not tagging.vocabulary.names:
        rows = rows.filter(untagged | pl.col("item_id").is_in(decisions["item_id"].implode()))
    rows = rows.with_columns(pl.when(untagged).then(pl.col("title", "description")).name.keep())
    found = tagging.tag(rows, decisions, Asked())
    found = found.with_columns(at=rows["at"].gather(found["row"]), own=rows["tags"].gather(found["row"]))
    found = found.filter(~pl.col("own").list.contains(pl.col("tag")).fill_null(False))
    chance = pl.when("accepted").then(1.0).otherwise(pl.col("score").clip(upper_bound=0.99)).cast(pl.Float32)
    predicted = found.group_by("at").agg(predicted=pl.struct("tag", chance.alias("chance"), "source"))
    return items.with_row_index("at").join(predicted, on="at", how="left", maintain_order="left").drop("at")


def revised(catalog: Catalog, vocabulary: Vocabulary) -> Catalog:
    """With the tags renamed, merged and removed that the vocabulary has changed since they were predicted."""
    if not vocabulary.names:
        return catalog
    before = _predictions(catalog)
    after = vocabulary.resolved(before).select(before.columns)
    changed = before.join(after, on=["at", "tag"], how="anti")["at"].unique().to_frame()
    if changed.is_empty():
        return catalog
    rows = catalog.frame.drop("predicted").with_row_index("at").join(changed, on="at", how="semi")
    predicted = after.group_by("at").agg(predicted=pl.struct(*_PREDICTED))
    return catalog.updated(rows.join(predicted, on="at", how="left").drop("at"))


def queue_for_review(store: Store, catalog: Catalog, attention: Array, budget: int) -> None:
    """A decision is worth most where the model is least sure and the item is most seen.

    A tag that many items may have teaches more than a word of one title, and each further question on it less.
    """
    unsure = _predictions(catalog).filter(pl.col("chance") < 1)
    unsure = unsure.filter(catalog.listed[unsure["at"].to_numpy()])
    at, chance = unsure["at"].to_numpy(), pl.col("chance").cast(pl.Float64)
    unsure = unsure.with_columns(code=column_codes(unsure["tag"]), item_id=catalog.frame["item_id"].gather(at))
    unsure = unsure.with_columns(usefulness=4 * chance * (1 - chance) * pl.Series(1 + np.log1p(attention[at])))
    unsure = unsure.with_columns(pl.col("usefulness") * pl.len().over("code").log1p(), score=chance)
    asked = pl.col("usefulness").rank("ordinal", descending=True)
    unsure = unsure.with_columns(pl.col("usefulness") / (asked.over("code") * asked.over("at")).sqrt())
    unsure = unsure.with_columns(tag_id=pl.Series(map(identifier, unsure["code"]), dtype=pl.String))
    unsure = unsure.sort("usefulness", descending=True, maintain_order=True).select(*QUEUED)
    store.reviews.refill(unsure, budget, datetime.now(UTC))


def _predictions(catalog: Catalog) -> pl.DataFrame:
    rows = catalog.frame.select("predicted").with_row_index("at").explode("predicted", empty_as_null=False)
    return rows.drop_nulls().unnest("predicted")
