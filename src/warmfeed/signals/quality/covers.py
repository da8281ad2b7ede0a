"""The judge of covers: untrained, by how much closer the image model puts one to words for poor pictures."""

import numpy as np
import polars as pl

from warmfeed.encoders.image import ImageEncoder
from warmfeed.metrics.calibration import chance
from warmfeed.numerics.rows import Array
from warmfeed.numerics.spaces import centre_of, centred
from warmfeed.signals.categories import landmarks
from warmfeed.signals.shelf import Saved, Shelf

NAME = "poor_cover"
POOR = ("a blurry, out of focus image", "an empty black screen", "a blank white image", "static noise")
SOUND = ("a sharp, clear scene", "a poster with a title", "a person", "a colourful drawing", "an object")
LEAD, STEEPNESS = 0.025, 120.0  # of the cosines


def with_covers(items: pl.DataFrame, encoder: ImageEncoder | None, shelf: Shelf) -> pl.DataFrame:
    """With the chance of a `poor_cover`, for those that have `pictures`."""
    if encoder is None or "pictures" not in items.columns:
        return items
    covers, saved = items["pictures"].to_numpy()[:, 0].astype(np.float32), shelf.model(NAME)
    chances = np.full(items.height, np.nan)
    if encoder.reads_names:
        poor, sound = np.hsplit(covers @ encoder.names([*POOR, *SOUND]).T, [len(POOR)])
        chances = chance(STEEPNESS * (poor.max(axis=1) - sound.max(axis=1) - LEAD))
    if saved and saved.manifest["space"] == encoder.revision:
        own = _chances(covers, saved.arrays)
        chances = own if saved.manifest["alone"] else np.nanmean([own, chances], axis=0)
    return items.with_columns(
        pl.Series(NAME, np.where(covers.any(axis=1), chances, np.nan), pl.Float32, nan_to_null=True)
    )


def learned(covers: Array, poor: Array, space: str) -> Saved:
    def fitted(rows: Array) -> dict[str, Array]:
        centre, targets = centre_of(covers[rows]), poor[rows, None].astype(np.float32)
        arrays = landmarks.fit(centred(covers[rows], centre), targets, np.ones(len(targets)))
        return arrays | {"centre": centre, "usual": targets.mean(axis=0)}

    held = np.random.default_rng(0).permutation(len(poor)) % 4 == 0
    right = (_chances(covers[held], fitted(~held)) >= 0.5) == poor[held]
    report = {"labels": len(poor), "holdout_accuracy": float(right.mean())}
    return Saved({"space": space, "report": report}, fitted(held | ~held))


def _chances(covers: Array, arrays: dict[str, Array]) -> Array:
    odds = landmarks.scores(centred(covers, arrays["centre"]), arrays)[:, 0]
    return chance(odds + landmarks.TO_LOG_ODDS * (arrays["usual"] - 0.5))
