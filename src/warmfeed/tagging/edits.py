"""What happens to scored tags after the ranker: the user's vocabulary, and what people have said of each item."""

import numpy as np
import polars as pl

from warmfeed.numerics.rows import Array
from warmfeed.signals.units import Texts
from warmfeed.tagging.candidates import located
from warmfeed.tagging.model import TagModel
from warmfeed.tagging.source import of_known
from warmfeed.tagging.vocabulary import RULE_STEPS, Vocabulary

_TAG = {"row": pl.UInt32(), "code": pl.UInt64(), "tag": pl.String(), "score": pl.Float64(), "source": pl.String()}
SCORED = pl.Schema(_TAG | {"bar": pl.Float64()})
FOUND = pl.Schema(_TAG | {"accepted": pl.Boolean()})
PEOPLE = ("given", "review")
LISTED, RULE = (
    0.7,
    0.9,
)  # the chance of a user's tag that stands in the text, and the share of one that a rule passes on
LEARNED_FROM = 5.0  # the weight of items with a tag from which the ranker's word on it is better than those


def scored(
    rows: Array, tags: Array, names: list[str], scores: Array, sources: list[str] | str, bars: Array | None = None
) -> pl.DataFrame:
    sources = [sources] * len(rows) if isinstance(sources, str) else sources
    bars = np.full(len(rows), np.inf) if bars is None else bars
    return pl.DataFrame([rows, tags, names, scores, sources, bars], SCORED, orient="col")


def is_learned(tags: Array, model: TagModel) -> Array:
    if not model.has_ranker:
        return np.zeros(len(tags), bool)
    learned = model.bound(["frequent"])["frequent"].learned
    return of_known(learned["tags"], tags, learned["counts"][0]) >= LEARNED_FROM


def with_listed(found: pl.DataFrame, texts: Texts, vocabulary: Vocabulary, model: TagModel) -> pl.DataFrame:
    """With the user's tags that stand in the texts. With no ranker, the words inside such a name are no keywords."""
    if not len(vocabulary.listed):
        return found
    runs, at = texts.matches(vocabulary.listed)
    tags = vocabulary.listed[at]
    alias = vocabulary.is_alias(tags)
    whole = (texts.units["opens"][runs.firsts] & texts.units["closes"][runs.lasts]) | (runs.counts > 2)
    kept = whole & (alias | ~is_learned(tags, model))
    runs, tags, sources = runs.where(kept), tags[kept], np.where(alias[kept], "alias", "dictionary").tolist()
    if not model.has_ranker and len(tags):
        inner, keyword, _ = located(texts, found["row"].to_numpy(), found["code"].to_numpy())
        reach = np.full(len(texts.units), -1)  # for each unit, the end of the names that start no later
        np.maximum.at(reach, runs.firsts, runs.lasts)
        inside = keyword[np.maximum.accumulate(reach)[inner.firsts] >= inner.lasts]
        found = found.filter(~pl.int_range(pl.len()).is_in(inside.tolist()) | (pl.col("source") != "keywords"))
    return pl.concat([found, scored(runs.texts, tags, texts.spell(runs), np.full(len(tags), LISTED), sources)])


def merged(found: pl.DataFrame, vocabulary: Vocabulary) -> pl.DataFrame:
    """Each tag once for an item, with the best score of any of its names, and no removed one."""
    if vocabulary.names:
        found = found.with_columns(vocabulary.canonical(pl.col("code"))).filter(vocabulary.is_kept(pl.col("code")))
        found = found.with_columns(vocabulary.named())
    # A tag that the ranker accepts stays accepted, though the vocabulary may give it a higher score.
    order = pl.col("score") >= pl.col("bar"), "score"
    return found.sort(order, descending=True, maintain_order=True).unique(
        ["row", "code"], keep="first", maintain_order=True
    )


def with_rules(found: pl.DataFrame, vocabulary: Vocabulary) -> pl.DataFrame:
    for _ in range(RULE_STEPS if vocabulary.rules.height else 0):
        led = found.drop("source").join(vocabulary.rules, on="code", maintain_order="left")
        led = led.with_columns(code="tail", score=RULE * pl.col("score"), bar=np.inf).select(*SCORED)
        found = merged(pl.concat([found, led]), vocabulary)
    return found


def with_people(
    found: pl.DataFrame, items: pl.DataFrame, decisions: pl.DataFrame, vocabulary: Vocabulary
) -> pl.DataFrame:
    """An item's own tags and the decisions of review come before any prediction, and in that order."""
    given = items.select("row", tag="tags").explode("tag", empty_as_null=False).drop_nulls()
    decided = items.select("row", "item_id").join(decisions, on="item_id", maintain_order="right")
    if given.height or decided.height:
        said = [
            given.with_columns(source=pl.lit("given"), accepted=True),
            decided.select("row", "tag", source=pl.lit("review"), accepted="accepted").reverse(),
        ]
        people = vocabulary.resolved(pl.concat(said)).with_columns(score=pl.col("accepted").cast(pl.Float64))
        found = pl.concat([people.select(*FOUND), found]).unique(["row", "code"], keep="first", maintain_order=True)
    return found.filter(pl.col("score") > 0).sort("row", "score", descending=[False, True], maintain_order=True)
