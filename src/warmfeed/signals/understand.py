"""The one path by which an item's content becomes signals, whether it came from a file or over HTTP."""

from collections.abc import Callable

import numpy as np
import polars as pl

from warmfeed.encoders.text import TextEncoder
from warmfeed.signals.language import UNDETERMINED, identify, language_code
from warmfeed.signals.tokens import tokenize

_DESCRIPTION_CHARACTERS = 300


def item_texts(items: pl.DataFrame) -> pl.Series:
    """What is read of each item: its title and the start of its description, or null if it has neither."""
    title, description = (
        pl.col(name).cast(pl.String).str.strip_chars().replace("", None) for name in ("title", "description")
    )
    # One character more than is kept shows whether the cut falls inside a word, whose stump is then dropped.
    start = description.str.head(_DESCRIPTION_CHARACTERS + 1).str.replace(r"\s+\S{0,30}$", "")
    description = pl.when(description.str.len_chars() > _DESCRIPTION_CHARACTERS).then(start).otherwise(description)
    description = pl.when(description.ne_missing(title)).then(description)
    return items.select(
        pl.concat_str(title, description, separator="\n", ignore_nulls=True).replace("", None).alias("text")
    ).to_series()


def understand(
    items: pl.DataFrame, encoder: TextEncoder | None, progress: Callable[[int, int], None] | None = None
) -> pl.DataFrame:
    """`items` with `language` filled, `words`, and `embedding` if there is an encoder and any text.

    `language` is never null. An item without text has no words and an embedding of zeros. `progress` follows the
    encoder, which takes nearly all of the time.
    """
    signals = [item_languages(items), _words(item_texts(items))]
    return embedded(items.with_columns(signals), encoder, progress)


def embedded(
    items: pl.DataFrame,
    encoder: TextEncoder | None,
    progress: Callable[[int, int], None] | None = None,
    keep: bool = True,
) -> pl.DataFrame:
    texts = item_texts(items)
    has_text = texts.is_not_null().to_numpy()
    if encoder is None or not has_text.any():
        return items
    vectors = encoder.encode(texts.drop_nulls().to_list(), progress, keep)
    if not has_text.all():
        found, vectors = vectors, np.zeros((len(texts), vectors.shape[1]), np.float32)
        vectors[has_text] = found
    return items.with_columns(pl.Series("embedding", vectors))


def item_languages(items: pl.DataFrame) -> pl.Series:
    declared, texts = items["language"].cast(pl.String), item_texts(items)
    codes = {name: language_code(name) for name in declared.drop_nulls().unique()}
    languages = declared.replace_strict(codes, default=None, return_dtype=pl.String)
    rows = (languages.is_null() & texts.is_not_null()).arg_true()
    identified = pl.Series([identify(text) for text in texts.gather(rows)], dtype=pl.String)
    return languages.scatter(rows, identified).fill_null(UNDETERMINED).alias("language")


def _words(texts: pl.Series) -> pl.Series:
    # Polars splits strings far faster than it takes in lists of them.
    joined = pl.Series("words", [text and " ".join(tokenize(text)) for text in texts], dtype=pl.String)
    return joined.replace("", None).str.split(" ").fill_null([])
