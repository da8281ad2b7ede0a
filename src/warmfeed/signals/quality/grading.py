"""From an item's faults, the rules and reviewers' verdicts to its grade. Only a rule or a reviewer blocks."""

import polars as pl

from warmfeed.data.settings import QualitySettings
from warmfeed.signals import cues
from warmfeed.signals.keys import codes, identifier
from warmfeed.signals.passages import item_texts, letters

BLOCKED = "blocked"
COSTS = {"clickbait": 2, "spam": 3, "offence": 3, "garbled": 2, "copy": 2, "poor_cover": 1}  # in grades, when sure
LIKELY, SURE = 0.5, 0.8  # between these, a fault costs one grade and goes to review
BEST = 5
TELLING = 25  # letters, from which two authors do not write one text by chance
COPIED = 0.9


def text_codes(items: pl.DataFrame) -> pl.Series:
    """One for all spellings of a text, or null if it is too short to tell a copy by."""
    texts = item_texts(items)
    telling = letters(pl.lit(texts)) >= TELLING
    return pl.select(text_code=pl.when(telling).then(pl.Series(codes(texts.fill_null("").to_list())))).to_series()


def subjects(items: pl.DataFrame) -> pl.Series:
    """What a verdict on each is about."""
    return pl.Series(map(identifier, codes(items["title"].cast(pl.String).fill_null("").to_list())), dtype=pl.String)


def copied(items: pl.DataFrame) -> pl.Series:
    """Whether another author had its `text_code` first. The rows are in order of arrival.

    An item with a picture is told by that instead, since one title may stand over many videos.
    """
    maker = pl.coalesce("author", "source")
    first = maker.sort_by("published_at", nulls_last=True, maintain_order=True).first().over("text_code", "domain")
    pictured = pl.col("poor_cover").is_not_null()
    return items.select((pl.col("text_code").is_not_null() & (maker != first) & ~pictured).fill_null(False)).to_series()


def standing(verdicts: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
    """Those on these items that hold. An acquittal holds for the title that it was about."""
    now = items.select("item_id", now=subjects(items)) if verdicts.height else verdicts.select("item_id", now="about")
    holds = pl.col("accepted") | (pl.col("about") == pl.col("now"))
    return verdicts.join(now, on="item_id", maintain_order="left").filter(holds).drop("now")


def graded(items: pl.DataFrame, verdicts: pl.DataFrame, settings: QualitySettings) -> pl.DataFrame:
    """With `quality`, `blocked` and `causes`, from `VERDICTS`."""
    verdicts = standing(verdicts, items)

    def verdict(fault: str) -> pl.Expr:
        said = verdicts.filter(fault=fault)
        return pl.col("item_id").replace_strict(
            said["item_id"], said["accepted"], default=None, return_dtype=pl.Boolean
        )

    items = items.with_columns(pl.coalesce(verdict(fault).cast(pl.Float32), fault).alias(fault) for fault in COSTS)
    on_one_line = items.select("description", pl.col("title").cast(pl.String).str.replace_all(r"[\r\n]+", " "))
    texts = pl.when(pl.col("title").is_null()).then(pl.lit("\n")).otherwise(pl.lit("")) + item_texts(on_one_line)
    rules = [
        pl.when(texts.str.contains(f"(?i){pattern}") & verdict(BLOCKED).is_null()).then(pl.lit(f"rule: {name}"))
        for name, pattern in (cues.built_in()["block"] | settings.block).items()
        if pattern
    ]
    blocks = pl.concat_list(*rules, pl.when(verdict(BLOCKED)).then(pl.lit("a reviewer"))).list.drop_nulls()
    faults = (pl.when(pl.col(fault) >= LIKELY).then(pl.lit(fault)) for fault in COSTS)
    lost = (pl.when(pl.col(f) >= SURE).then(cost).otherwise(pl.col(f) >= LIKELY) for f, cost in COSTS.items())
    blocked = blocks.list.len() > 0
    return items.with_columns(
        quality=pl.when(blocked).then(1).otherwise((BEST - pl.sum_horizontal(lost)).clip(1)).cast(pl.Int8),
        blocked=blocked,
        causes=pl.concat_list(blocks, *faults).list.drop_nulls(),
    )
