"""Comments: which are spam, by their text or by how they were posted, and what the others think of each item."""

import numpy as np
import polars as pl

from warmfeed.encoders.text import TextEncoder
from warmfeed.signals.identification import Language
from warmfeed.signals.judges import Judges
from warmfeed.signals.passages import Passages, letters
from warmfeed.signals.quality.grading import LIKELY
from warmfeed.signals.understand import Signals

ENCODED = 5_000  # the newest distinct texts; the others are judged by their words
CHARACTERS = 500
LONG = 30  # letters, from which people do not write the same thing again and again
OWN_REPEATS, SHARED_REPEATS = 3, 10  # items with one long text: from one user, and from any
BURST, BURST_SECONDS = 10, 120
PRIOR = 3.0  # neutral commenters that every item starts with
SUMS = ("comments", "spam_comments", "comment_sentiment")


def judged(comments: pl.DataFrame, signals: Signals, encoder: TextEncoder | None, keep: bool) -> pl.DataFrame:
    """With the `spam_chance` and the `sentiment`, from -1 to 1, of each one's `text`. The newest come last."""
    said = comments["text"].str.head(CHARACTERS)
    texts, found = said.drop_nulls().reverse().unique(maintain_order=True), [np.empty((0, 2))]
    for first in range(0, len(texts), ENCODED):
        passages = Passages.of(texts.slice(first, ENCODED).to_list(), None if first else encoder, keep)
        signals.read(passages, (Language,))
        chances = signals[Judges].chances(passages, ("spam", "sentiment"))
        found.append(np.column_stack([chances["spam"][:, 1], chances["sentiment"] @ [-1, 0, 1]]))
    table = (
        pl.DataFrame(np.vstack(found), ["spam_chance", "sentiment"], orient="row").fill_nan(None).with_columns(texts)
    )
    return comments.hstack(said.to_frame().join(table, on="text", how="left", maintain_order="left").drop("text"))


def with_spam(comments: pl.DataFrame) -> pl.DataFrame:
    """`judged` ones with `spam`: null, or why it is that."""
    said = pl.col("text").str.head(CHARACTERS).str.to_lowercase().str.replace_all(r"[^\p{L}\p{M}]+", "")
    items, time = pl.col("item_id").n_unique(), pl.col("timestamp")
    repeated = (items.over("said", "user_id") >= OWN_REPEATS) | (items.over("said") >= SHARED_REPEATS)
    # In a log that is dated by day, all of a day's comments share one time.
    ends_burst = ((time - time.shift(BURST - 1)).dt.total_seconds() <= BURST_SECONDS) & (time != time.dt.truncate("1d"))
    in_burst = ends_burst.fill_null(False).cast(pl.Int8).reverse().rolling_max(BURST, min_samples=1).reverse() > 0
    cause = (
        pl.when(pl.col("spam_chance") >= LIKELY)
        .then(pl.lit("text"))
        .when(repeated & (letters(pl.col("said")) >= LONG))
        .then(pl.lit("repeat"))
        .when(in_burst.over("user_id", order_by="timestamp"))
        .then(pl.lit("burst"))
    )
    return comments.with_columns(said=said).with_columns(spam=cause).drop("said")


def is_spam(comments: pl.DataFrame) -> pl.Expr:
    """Of events. A purchase or a dislike stands, whatever its text."""
    judged = pl.col("seq").is_in(comments.drop_nulls("spam")["seq"].implode())
    return judged & pl.col("event").is_in(["comment", "review"])


def sums(comments: pl.DataFrame) -> pl.DataFrame:
    """`SUMS` by `item_id`, in which each user's opinion counts once."""
    sound = pl.col("spam").is_null()
    users = comments.group_by("item_id", "user_id").agg(
        pl.col("sentiment").filter(sound).mean(), comments=sound.sum(), spam_comments=(~sound).sum()
    )
    mood = pl.col("sentiment").sum() / (pl.col("sentiment").count() + PRIOR)
    return users.group_by("item_id").agg(
        pl.col(*SUMS[:2]).sum().cast(pl.Int32), comment_sentiment=mood.cast(pl.Float32)
    )
