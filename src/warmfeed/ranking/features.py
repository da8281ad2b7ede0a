"""What the blender sees of each candidate: the channels' scores, and statistics of the item and the user."""

from __future__ import annotations

import numpy as np

from warmfeed.graph.rows import Array, kernel
from warmfeed.recall.sources import Candidates, Sources

# Item statistics that are also given as the user's mean over their anchors, and as the difference from that.
COMPARED = ("fans", "age", "debut", "duration")
ITEM = (*COMPARED, "new", "shown", "take_up", "put_off", "strength")
USER = ("length", "away", "shown_before", "language")


class Features:
    """A channel that is missing, being idle or switched off, reads as zeros."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        activity, catalog = sources.activity, sources.catalog
        fans, offered = activity.fans, activity.fans + activity.shown + activity.put_off
        ages = activity.ages(catalog)
        self.items = np.stack(  # [items, ITEM]
            [
                np.log1p(fans),
                np.log1p(ages / 3600),
                ages / max(ages.max(initial=0), 1),
                np.log1p(np.fmax(catalog.duration, 0)),
                sources.new,
                activity.shown,
                (fans + 5 * fans.sum() / max(offered.sum(), 1)) / (offered + 5),
                activity.put_off / (offered + 10),
                (activity.strength + 5 * activity.strength.sum() / max(fans.sum(), 1)) / (fans + 5),
            ],
            axis=1,
            dtype=np.float32,
        )

    @property
    def names(self) -> list[str]:
        names = [
            f"{name}.{feature}" for name, channel in self.sources.channels.items() for feature in channel.features
        ]
        names += [f"{name}.relative" for name in self.sources.channels]
        names += [f"item.{name}" for name in ITEM]
        names += [f"{side}.{name}" for side in ("user", "apart", "from_last") for name in COMPARED]
        return names + [f"user.{name}" for name in USER]

    def of(self, candidates: Candidates) -> Array:
        """Float32 [names, candidates]. A candidate's features do not depend on which others were given."""
        batch, items, catalog = candidates.batch, candidates.items, self.sources.catalog
        measured = [channel.measure(batch, items) for channel in self.sources.channels.values()]
        away = np.log1p(np.fmax(self.sources.activity.now[0] - batch.last_time, 0) / 60)
        return np.concatenate(
            [
                *measured,
                _over_best(np.stack([scores[0] for scores in measured], dtype=np.float32), items.bounds, items.values),
                _statistics(self.items, items.bounds, items.columns, *batch.anchors, len(COMPARED)),
                np.stack([batch.length, away]).repeat(items.sizes, axis=1),
                items.lookup(batch.shown.weighted(np.ones_like(batch.shown.values)))[None],
                items.lookup(batch.anchors, catalog.languages.codes)[None],
            ],
            dtype=np.float32,
        )


@kernel
def _over_best(scores: Array, bounds: Array, proposed: Array) -> Array:
    """Each score over the user's best among proposed candidates."""
    for row in scores:
        for user in range(len(bounds) - 1):
            best = np.float32(1e-12)
            for at in range(bounds[user], bounds[user + 1]):
                best = max(best, row[at] * proposed[at])
            for at in range(bounds[user], bounds[user + 1]):
                row[at] /= best
    return scores


@kernel
def _statistics(
    table: Array, bounds: Array, items: Array, anchor_bounds: Array, anchors: Array, weights: Array, compared: int
) -> Array:
    width = table.shape[1]
    out = np.zeros((width + 3 * compared, len(items)), np.float32)
    for user in range(len(bounds) - 1):
        first, last = anchor_bounds[user], anchor_bounds[user + 1]
        for column in range(width):
            for at in range(bounds[user], bounds[user + 1]):
                out[column, at] = table[items[at], column]
        for column in range(compared if last > first else 0):
            mean = np.float32(0)
            for entry in range(first, last):
                mean += weights[entry] * table[anchors[entry], column]
            for at in range(bounds[user], bounds[user + 1]):
                out[width + column, at] = mean
                out[width + compared + column, at] = out[column, at] - mean
                out[width + 2 * compared + column, at] = out[column, at] - table[anchors[first], column]
    return out
