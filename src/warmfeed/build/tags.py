"""Predicted tags in the catalogue, and those of them that people should review."""

from __future__ import annotations

import numpy as np
import polars as pl

from warmfeed.numerics.rows import Array
from warmfeed.recall.catalog import TAG, Catalog
from warmfeed.store.reviews import QUEUED
from warmfeed.tagging.batch import column_codes, tag_ids
from warmfeed.tagging.pipeline import Asked, Tagging
from warmfeed.tagging.vocabulary import Vocabulary

_AS_PREDICTED = pl.struct("tag", "chance", "source").alias("predicted")


def with_predicted(items: pl.DataFrame, tagging: Tagging, decisions: pl.DataFrame) -> pl.DataFrame:
    """With `predicted`: the tags that an item has beside its own, each with its chance, which is 1 if it is accepted.

    The model is asked only about untagged items. The others gain what reviewers accepted, and what rules lead to.
    """
    untagged = pl.col("tags").list.len().fill_null(0) == 0
    rows = items.with_row_index("at")
    if not tagging.vocabulary.rules.height:
        rows = rows.filter(untagged | pl.col("item_id").is_in(decisions["item_id"].implode()))
    rows = rows.with_columns(pl.when(untagged).then(pl.col("title", "description")).name.keep())
    if "pictures" in rows.columns:
        shown = rows["pictures"].to_numpy() * rows.select(untagged).to_numpy()[..., None]
        rows = rows.with_columns(pictures=pl.Series(shown))
    found = tagging.tag(rows, decisions, Asked()).filter(pl.col("source") != "given")
    chance = pl.when("accepted").then(1.0).otherwise(pl.col("score").clip(upper_bound=0.99)).cast(pl.Float32)
    return _with(items, found.with_columns(at=rows["at"].gather(found["row"]), chance=chance), _AS_PREDICTED)


def respelled(rows: pl.DataFrame, vocabulary: Vocabulary, catalog: Catalog | None = None) -> pl.DataFrame:
    """Catalogue rows with one name for each tag: the vocabulary's, or else `catalog`'s, or else the commonest.

    A removed tag is no longer predicted, but stays where people gave it, for rules and filters.
    """
    given = rows.select(tag="tags").with_row_index("at").explode("tag", empty_as_null=False).drop_nulls()
    predicted = vocabulary.resolved(_predictions(rows))
    given = given.with_columns(code=column_codes(given["tag"])).with_columns(vocabulary.canonical(pl.col("code")))
    names = pl.concat([given["code", "tag"], predicted["code", "tag"]]).group_by("code", "tag").len()
    names = names.sort("len", "tag", descending=[True, False]).unique("code", keep="first").drop("len")
    if catalog is not None:
        theirs = [next(iter(catalog.tag_terms(tag)), TAG + tag).removeprefix(TAG) for tag in names["tag"]]
        names = names.with_columns(tag=pl.Series(theirs, dtype=pl.String))
    names = names.with_columns(vocabulary.named())
    given, predicted = (some.drop("tag").join(names, on="code", maintain_order="left") for some in (given, predicted))
    return _with(_with(rows, given, pl.col("tag").alias("tags")), predicted, _AS_PREDICTED)


def revised(catalog: Catalog, vocabulary: Vocabulary) -> Catalog:
    """With the tags renamed, merged and removed that the vocabulary has changed since the build."""
    if not vocabulary.names:
        return catalog
    rows = respelled(catalog.frame, vocabulary)
    changed = rows["tags"].ne_missing(catalog.frame["tags"]) | rows["predicted"].ne_missing(catalog.frame["predicted"])
    return catalog.updated(rows.filter(changed)) if changed.any() else catalog


def _with(rows: pl.DataFrame, entries: pl.DataFrame, column: pl.Expr) -> pl.DataFrame:
    """With a list column of the `entries` that are `at` each row."""
    places = pl.int_range(rows.height, dtype=pl.UInt32, eager=True).to_frame("at")
    lists = places.join(entries.group_by("at").agg(column), on="at", how="left", maintain_order="left")
    return rows.with_columns(lists.drop("at"))


def unsure_tags(catalog: Catalog, attention: Array) -> pl.DataFrame:
    """As `QUEUED`. A decision is worth most where the model is least sure and the item is most seen.

    A tag that many items may have teaches more than a word of one title, and each further question on it less.
    """
    unsure = _predictions(catalog.frame).filter(pl.col("chance") < 1)
    unsure = unsure.filter(catalog.listed[unsure["at"].to_numpy()])
    at, chance = unsure["at"].to_numpy(), pl.col("chance").cast(pl.Float64)
    unsure = unsure.with_columns(code=column_codes(unsure["tag"]), item_id=catalog.frame["item_id"].gather(at))
    unsure = unsure.with_columns(usefulness=4 * chance * (1 - chance) * pl.Series(1 + np.log1p(attention[at])))
    unsure = unsure.with_columns(pl.col("usefulness") * pl.len().over("code").log1p(), score=chance)
    asked = pl.col("usefulness").rank("ordinal", descending=True)
    unsure = unsure.with_columns(pl.col("usefulness") / (asked.over("code") * asked.over("at")).sqrt())
    return unsure.with_columns(tag_id=tag_ids(unsure["code"])).select(*QUEUED)


def _predictions(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.select("predicted").with_row_index("at").explode("predicted", empty_as_null=False)
    return rows.drop_nulls().unnest("predicted")
