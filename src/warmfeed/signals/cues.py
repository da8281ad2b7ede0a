"""The phrases of `cues.toml`, all found in one pass over the texts."""

import tomllib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import polars as pl

from warmfeed.numerics.rows import Array
from warmfeed.signals.tokens import HAN_RUN

_MARKERS = {
    " LINK ": r"(?-u)(https?://|www\.)[!-~]+|[a-z0-9]\.(com|net|org|ly)\b",
    " PHONE ": r"[0-9]{10,}",
    " 0 ": r"[0-9]+",
    " $0 ": r"[!?:]",
    " ": r"[^\p{L}\p{M}0!?:]+",
}


@cache
def built_in() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("cues.toml").read_text("utf-8"))


def counts(texts: Sequence[str], groups: Sequence[str]) -> Array:
    """How many phrases of each group stand in each text [texts, groups]."""
    phrases, text = _phrases(tuple(groups)), pl.col("text").str.normalize("NFKC").str.to_lowercase()
    for marker, pattern in _MARKERS.items():
        text = text.str.replace_all(pattern, marker)
    text = " ^ " + text.str.strip_chars() + " "
    found = text.str.extract_many(phrases["phrase"].unique().to_list(), overlapping=True).alias("phrase")
    rows = pl.Series("text", texts, pl.String).to_frame().select(found).with_row_index("row")
    rows = rows.explode("phrase", empty_as_null=False).unique().join(phrases, on="phrase")
    table = np.zeros((len(texts), len(groups)), np.float32)
    np.add.at(table, (rows["row"].to_numpy(), rows["group"].to_numpy()), 1)
    return table


@cache
def _phrases(groups: tuple[str, ...]) -> pl.DataFrame:
    def whole(phrase: str) -> str:
        """Between spaces, except where it may go on, or in Chinese."""
        ends = (" " * (not HAN_RUN.match(end) and end != "*") for end in (phrase[0], phrase[-1]))
        return phrase.removesuffix("*").join(ends)

    rows = [(whole(phrase), at) for at, group in enumerate(groups) for phrase in group.split(", ")]
    return pl.DataFrame(rows, ["phrase", "group"], orient="row").with_columns(pl.col("phrase").str.normalize("NFKC"))
