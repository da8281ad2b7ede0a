"""What an event says about a user's liking for an item."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from warmfeed.data.settings import EventSettings

LIKED_FROM, DISLIKED_UP_TO = 0.7, 0.5  # shares of the rating scale
USUAL_SECONDS = 30.0  # stands in for a duration that is not given
LUKEWARM = -0.01  # a middling rating: the item was seen, and neither liked nor disliked


class Events(NamedTuple):
    """The store's events as arrays, with NaN for no value."""

    item_ids: pl.Series | Sequence[str]
    queries: pl.Series | Sequence[str | None]
    names: list[str]  # distinct
    kinds: NDArray[Any]  # each event's place in `names`
    seq: NDArray[Any]
    time: NDArray[Any]  # epoch seconds
    rating: NDArray[Any]
    clicked: NDArray[Any]
    watch_time: NDArray[Any]
    value: NDArray[Any]

    @classmethod
    def of(cls, frame: pl.DataFrame) -> Events:
        names = frame["event"].unique().to_list()
        kinds = frame["event"].cast(pl.Enum(names)).to_physical().to_numpy()
        numbers = (frame[name].cast(pl.Float32).to_numpy() for name in ("rating", "clicked", "watch_time", "value"))
        order = frame["seq"].to_numpy(), seconds(frame["timestamp"])
        return cls(frame["item_id"], frame["query"], names, kinds, *order, *numbers)

    @classmethod
    def of_rows(cls, rows: Sequence[Sequence[Any]]) -> Events:
        """From the store's `event_rows_of`. For the few rows of a request, a frame would cost more than the rest."""
        seq, _, item_ids, micros, events, *values, queries = zip(*rows, strict=True) if rows else [()] * 10
        places: dict[str, int] = {}
        kinds = np.array([places.setdefault(name, len(places)) for name in events], np.int64)
        numbers = np.array(values, np.float64).clip(-1e30, 1e30).astype(np.float32)
        order = np.array(seq), np.array(micros, np.float64) / 1e6
        return cls(item_ids, queries, list(places), kinds, *order, *numbers)


def seconds(times: pl.Series) -> NDArray[Any]:
    """Epoch seconds, with NaN for none."""
    return times.to_physical().to_numpy() / 1e6


def rating_scale(events: Events, settings: EventSettings) -> float:
    """The best possible rating: the setting, or else the smallest usual scale that holds 95% of ratings.

    It is 0 while there is nothing to tell it from.
    """
    ratings = events.rating[~np.isnan(events.rating)]
    if settings.rating_scale is not None or not len(ratings):
        return settings.rating_scale or 0.0
    top = np.quantile(ratings, 0.95, method="higher")  # a stray 11 must not turn every 5 into a dislike
    if top <= 1 and ratings.min() < 1:  # ones alone are more likely one star than thumbs up
        return 1.0
    return next((scale for scale in (5.0, 10.0, 100.0) if top <= scale), float(top))


def depths(events: Events, durations: NDArray[np.float64]) -> NDArray[np.float32]:
    """How far each event went, from 0 toward 1, or NaN: by the share that was watched, or else by its `value`."""
    watched = events.watch_time / np.where(durations > 0, durations, USUAL_SECONDS)
    return (1 - 1 / (1 + np.where(np.isnan(watched), events.value, watched).clip(0))).astype(np.float32)


def weigh(
    events: Events, durations: NDArray[np.float64], scale: float, settings: EventSettings
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Each event's weight, and whether it is a bare showing. `durations` are those of the events' items, or NaN."""
    table = settings.weights
    weight = np.array([table.get(name, 0.0) for name in events.names], np.float32)[events.kinds]
    shown = np.array([name == "impression" for name in events.names], bool)[events.kinds]
    weight[shown & (events.clicked == 1)] = table["click"]
    shown = (shown & (events.clicked != 1)) | ((weight > 0) & (events.clicked == 0))
    weight[shown] = 0
    enough = np.fmin(settings.min_watch_seconds, np.where(durations > 0, durations / 2, np.nan))
    weight[(weight > 0) & (events.watch_time < enough)] = table["skip"]
    rated = weight > 0
    weight[rated & (events.rating < np.float32(LIKED_FROM * scale))] = LUKEWARM
    weight[rated & (events.rating <= np.float32(DISLIKED_UP_TO * scale))] = table["dislike"]
    return weight, shown
