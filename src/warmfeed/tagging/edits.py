"""What happens to scored tags after the ranker: the user's vocabulary, and what people have said of each item."""

import re

import numpy as np
import polars as pl

from warmfeed.numerics.rows import Array
from warmfeed.signals.entities.dictionary import INSTANCE, RELATIONS
from warmfeed.signals.entities.signal import MENTIONS
from warmfeed.signals.keys import codes
from warmfeed.signals.tokens import fold, tokenize
from warmfeed.signals.units import Texts, is_unspaced
from warmfeed.tagging.batch import column_codes
from warmfeed.tagging.candidates import located
from warmfeed.tagging.model import TagModel
from warmfeed.tagging.source import of_known
from warmfeed.tagging.vocabulary import RULE_STEPS, Vocabulary

SCORED = pl.Schema(
    {
        "row": pl.UInt32(),
        "code": pl.UInt64(),
        "tag": pl.String(),
        "score": pl.Float64(),
        "source": pl.String(),
        "bar": pl.Float64(),
    }
)
PEOPLE = ("given", "review")
LISTED, RULE = (
    0.7,
    0.9,
)  # the chance of a user's tag that stands in the text, and the share of one that a rule passes on
NAMED, RELATED = 0.6, 0.25  # the chance of an entity's name, and of what the dictionary relates it to
LEARNED_FROM = 5.0  # the weight of items with a tag from which the ranker's word on it is better than those
_STOPS = re.compile(r"[,;!?|。、।]|\.(?=\s)")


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
    spelled = zip(texts.spell(runs), tags.tolist(), strict=True)
    whole &= np.array([_reads_as(text, vocabulary.first_names[tag]) for text, tag in spelled], bool)
    kept = whole & (alias | ~is_learned(tags, model))
    runs, tags, sources = runs.where(kept), tags[kept], np.where(alias[kept], "alias", "dictionary").tolist()
    if not model.has_ranker and len(tags):
        inner, keyword, _ = located(texts, found["row"].to_numpy(), found["code"].to_numpy())
        reach = np.full(len(texts.units), -1)  # for each unit, the end of the names that start no later
        np.maximum.at(reach, runs.firsts, runs.lasts)
        inside = keyword[np.maximum.accumulate(reach)[inner.firsts] >= inner.lasts]
        found = found.filter(~pl.int_range(pl.len()).is_in(inside.tolist()) | (pl.col("source") != "keywords"))
    return pl.concat([found, scored(runs.texts, tags, texts.spell(runs), np.full(len(tags), LISTED), sources)])


def from_entities(links: pl.Series, vocabulary: Vocabulary, model: TagModel) -> pl.DataFrame:
    """The names of entities and of what they lead to. With a ranker, only the user's tags that it barely met."""
    rows = (
        links.to_frame().with_row_index("row").explode("links", empty_as_null=False).unnest("links").drop_nulls("name")
    )
    tags, scores = codes(rows["name"].to_list()), np.where(rows["relation"] == MENTIONS, NAMED, RELATED)
    found = scored(rows["row"].to_numpy(), tags, rows["name"].to_list(), scores, "entities")
    theirs = np.isin(tags, vocabulary.listed) | np.isin(tags, model.known.tags)
    told = (rows["relation"] != RELATIONS[INSTANCE]).to_numpy() & (not model.has_ranker)  # "human" is no tag
    return found.filter(told | (theirs & ~is_learned(tags, model)))


def _reads_as(text: str, name: str) -> bool:
    """Of two spellings with one code: "car, pet" and "car pet" are not "carpet", but "newyork" is "New York"."""
    if set(_STOPS.findall(fold(text))) - set(fold(name)):
        return False
    return is_unspaced(text) or is_unspaced(text[-1]) or len(tokenize(text)) <= len(tokenize(name))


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


def without_removed(items: pl.DataFrame, decisions: pl.DataFrame, vocabulary: Vocabulary) -> pl.DataFrame:
    """Less those of their own `tags` that an editor has removed."""
    if not decisions["removes"].any():
        return items
    latest = vocabulary.resolved(decisions).unique(["item_id", "code"], keep="last", maintain_order=True)
    removed = latest.filter("removes")
    given = items.select("item_id", tag="tags").with_row_index("at").join(removed, on="item_id", how="semi")
    given = given.explode("tag").with_columns(pl.col("tag").fill_null(""))
    given = given.with_columns(code=column_codes(given["tag"])).with_columns(vocabulary.canonical(pl.col("code")))
    given = given.join(removed["item_id", "code", "removes"], on=["item_id", "code"], how="left", maintain_order="left")
    left = given.group_by("at").agg(tags=pl.col("tag").filter(pl.col("removes").is_null(), pl.col("tag") != ""))
    return items.with_row_index("at").update(left, on="at").drop("at")


def people(items: pl.DataFrame, decisions: pl.DataFrame, vocabulary: Vocabulary) -> pl.DataFrame:
    """The items' own tags and then the decisions of review, the latest first. A rejected tag scores 0."""
    own = without_removed(items.select("row", "item_id", "tags"), decisions, vocabulary)
    given = own.select("row", tag="tags").explode("tag", empty_as_null=False).drop_nulls()
    decided = items.select("row", "item_id").join(decisions, on="item_id", maintain_order="right").reverse()
    if not (given.height or decided.height):
        return SCORED.to_frame()
    given = given.with_columns(source=pl.lit("given"), score=1.0)
    decided = decided.select("row", "tag", source=pl.lit("review"), score=pl.col("accepted").cast(pl.Float64))
    return vocabulary.resolved(pl.concat([given, decided])).with_columns(bar=1.0).select(*SCORED)


def overruled(found: pl.DataFrame, people: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([people, found]).unique(["row", "code"], keep="first", maintain_order=True)


def with_rules(found: pl.DataFrame, people: pl.DataFrame, vocabulary: Vocabulary) -> pl.DataFrame:
    for _ in range(RULE_STEPS):
        led = found.drop("source").join(vocabulary.rules, on="code", maintain_order="left")
        led = led.with_columns(code="tail", score=RULE * pl.col("score"), bar=np.inf).select(*SCORED)
        found = overruled(merged(pl.concat([found, led]), vocabulary), people)
    return found
