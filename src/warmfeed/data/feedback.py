"""What an event says about a user's liking for an item."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from warmfeed.data.settings import EventSettings

LIKED_FROM, DISLIKED_UP_TO = 0.7, 0.5  # shares of the rating scale
LUKEWARM = -0.01  # a middling rating: the item was seen, and neither liked nor disliked


def rating_scale(events: pl.DataFrame, settings: EventSettings) -> float:
    """The best possible rating: the setting, or else the smallest usual scale that holds every rating."""
    ratings = events["rating"].drop_nulls().to_numpy()
    if settings.rating_scale is not None or not len(ratings):
        return settings.rating_scale or 5.0
    if ratings.max() <= 1 and ratings.min() < 1:  # ones alone are more likely one star than thumbs up
        return 1.0
    return next((scale for scale in (5.0, 10.0, 100.0) if ratings.max() <= scale), float(ratings.max()))


def weigh(
    events: pl.DataFrame, durations: NDArray[np.float64], scale: float, settings: EventSettings
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Each event's weight, and whether it is a bare showing. `durations` are those of the events' items, or NaN."""
    table = settings.weights
    names = events["event"]
    if len(names) < 500:  # a request's few rows are through a dictionary before a query plan is made
        weight = np.array([table.get(name, 0.0) for name in names.to_list()], np.float32)
    else:
        weight = names.replace_strict(table, default=0.0, return_dtype=pl.Float32).to_numpy(writable=True)
    shown = (names == "impression").to_numpy(writable=True)
    if _has(events["clicked"]):
        clicked = events["clicked"].cast(pl.Float32).to_numpy()
        weight[shown & (clicked == 1)] = table["click"]
        shown = (shown & (clicked != 1)) | ((weight > 0) & (clicked == 0))
    weight[shown] = 0
    if _has(events["watch_time"]):
        enough = np.fmin(settings.min_watch_seconds, np.where(durations > 0, durations / 2, np.nan))
        weight[(weight > 0) & (events["watch_time"].to_numpy() < enough)] = table["skip"]
    if _has(events["rating"]):
        share = events["rating"].to_numpy() / scale
        rated = weight > 0
        weight[rated & (share < LIKED_FROM)] = LUKEWARM
        weight[rated & (share <= DISLIKED_UP_TO)] = table["dislike"]
    return weight, shown


def _has(column: pl.Series) -> bool:
    return column.null_count() < len(column)
