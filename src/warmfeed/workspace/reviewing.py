"""The review queue as people see it, and their decisions as they give them."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from warmfeed.data.errors import InputError
from warmfeed.data.schemas import MAX_TAG_BYTES, TIME
from warmfeed.data.table import Table
from warmfeed.signals.quality.grading import BLOCKED, COSTS, subjects
from warmfeed.store.database import Store
from warmfeed.store.reviews import DECISIONS, IS_QUALITY, KEY, QUALITY, WORD
from warmfeed.tagging.batch import tag_ids
from warmfeed.tagging.vocabulary import Vocabulary

if TYPE_CHECKING:
    from warmfeed.workspace.lists import Lister

_WORDS = dict.fromkeys(("accept", "accepted", "yes", "y", "true", "1", "1.0"), "accept")
_WORDS |= dict.fromkeys(("reject", "rejected", "no", "n", "false", "0", "0.0"), "reject")
_WORDS |= {"remove": "remove", "removed": "remove", "undo": "undo"}
_FAULTS = (BLOCKED, *COSTS)


def queue(store: Store, vocabulary: Vocabulary) -> pl.DataFrame:
    """With an empty `decision` to fill in."""
    rows = _resolved(store.reviews.queue(), vocabulary)
    answered = _resolved(store.reviews.decisions(rows["item_id"].to_list()), vocabulary)  # perhaps under another name
    rows = rows.join(answered, on=KEY, how="anti", maintain_order="left")
    return rows.select("item_id", "title", "tag", "score", "source", decision=pl.lit(None, pl.String))


def arranged(rows: pl.DataFrame, lister: Lister, language: str | None, most_seen: bool) -> pl.DataFrame:
    """Those on items that have not expired, in one language, and by how many users have met the item."""
    catalog, items = lister.catalog, lister.catalog.find(rows["item_id"].to_list())
    seen = np.append(lister.pipeline.sources.activity.offered, 0)[items]
    order = np.argsort(-seen * most_seen, kind="stable")
    wanted = ~(lister.availability.expires <= lister.now) & (language is None or catalog.languages.matching(language))
    return rows[order[np.append(wanted, language is None)[items[order]]]]


def decided(store: Store, vocabulary: Vocabulary, item_id: str | None = None) -> pl.DataFrame:
    rows = _resolved(store.reviews.answers(None if item_id is None else [item_id]), vocabulary)
    return rows.select("item_id", "tag", WORD.alias("decision"), "decided_at")


def is_fault() -> pl.Expr:
    return pl.col("tag").str.starts_with(QUALITY)


def decide(store: Store, vocabulary: Vocabulary, table: Table, by: str) -> dict[str, int]:
    """All rows or none. One with no decision is passed over."""
    if table.rows.height and "decision" not in table.given:
        raise InputError(f"{table.name} has no decision column. Add one that says accept or reject.")
    said = pl.col("decision").str.strip_chars().str.to_lowercase().replace_strict(_WORDS, default=None)
    rows = table.rows.drop_nulls("decision").with_columns(
        said=said, accepted=pl.when(said != "undo").then(said == "accept"), removes=said == "remove", score=None
    )
    rows = rows.with_columns(decided_at=pl.lit(datetime.now(UTC), TIME))
    for item_id, tag, word, *_ in rows.filter(pl.col("said").is_null()).head(1).rows():
        raise InputError(
            f"{table.name}: the decision on {tag!r:.60} for {item_id!r:.60} is {word!r:.60}. Write accept or reject."
        )
    if (rows["tag"].str.len_bytes() > MAX_TAG_BYTES).any():
        raise InputError(f"{table.name}: a tag is longer than the limit of {MAX_TAG_BYTES:,} bytes.")
    fault = pl.col("tag").str.to_lowercase().str.extract(r"^quality\s*:\s*(.*)").str.replace_all(" ", "_")
    for tag in rows.filter(~fault.is_in(_FAULTS))["tag"].head(1):
        raise InputError(f"{table.name}: {tag!r:.60} names no fault. There are: {', '.join(_FAULTS)}.")
    rows = _resolved(
        rows.with_columns(tag=pl.coalesce(QUALITY + fault, "tag"), tag_id=(QUALITY + fault).fill_null("")), vocabulary
    )
    judged = store.items_by_id(rows.filter(IS_QUALITY)["item_id"].to_list())
    about = pl.col("item_id").replace_strict(judged["item_id"], subjects(judged), default="", return_dtype=pl.String)
    rows = rows.with_columns(
        tag=pl.when(IS_QUALITY).then(about).otherwise("tag"), removes=pl.col("removes") & ~IS_QUALITY
    )
    changed = store.decide(rows.unique(KEY, keep="last", maintain_order=True).select(*DECISIONS), by)
    return {"read": table.rows.height, "decided": rows.height, "changed": changed}


def _resolved(rows: pl.DataFrame, vocabulary: Vocabulary) -> pl.DataFrame:
    """With today's name and id of each tag, less the removed ones. Faults stay as they are."""
    rows = rows.with_row_index("place")
    tags = vocabulary.resolved(rows.filter(~IS_QUALITY))
    tags = tags.with_columns(tag_id=tag_ids(tags["code"])).drop("code")
    return pl.concat([tags, rows.filter(IS_QUALITY).with_columns(tag="tag_id")]).sort("place").drop("place")
