"""The workings behind one user's feed: each channel's view of an item, and the paths that lead to it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from warmfeed.feed.pipeline import Page, Pipeline, scaled
from warmfeed.numerics.rows import Array, Gate, Rows
from warmfeed.recall.batch import Batch
from warmfeed.recall.channels.links import Links
from warmfeed.recall.channels.terms import SharedTerms
from warmfeed.recall.sources import Candidates, Sources, merge

MOST_PATHS = 3
_LINKED = {"neighbours": "liked by the same people", "transitions": "often watched next"}


class Trace(NamedTuple):
    """The traced items come first among the `candidates`."""

    candidates: Candidates
    scores: Array
    factors: dict[str, Array]  # on the odds, by cause
    original: Array  # false for a copy of a better candidate, or the lesser item of a story


def trace(pipeline: Pipeline, batch: Batch, gate: Gate, page: Page, items: Rows) -> Trace:
    promoted = pipeline.rules.candidates(pipeline.sources, gate) or Rows.empty(1)
    given = merge([items, promoted], pipeline.sources.catalog.size)[0]
    candidates = pipeline.asked.gather(batch, gate, page.n, given)
    causes = pipeline.causes(candidates, page.plain)
    factors = {name: np.broadcast_to(factor, len(candidates.items.columns)) for name, factor in causes.items()}
    scores = pipeline.blender.scores(pipeline.features, candidates, pipeline.semi)
    scores = scaled(scores, np.prod(list(factors.values()), axis=0))
    return Trace(candidates, scores, factors, pipeline.originals(candidates.items.weighted(scores), gate, page.n)[0])


def workings(sources: Sources, traced: Trace, items: Rows) -> list[dict[str, Any]]:
    """For each item its `channels`, those that proposed it first, its `adjustments` and its `paths`."""
    batch, ranks = traced.candidates.batch, traced.candidates.ranks
    scores = {name: sources.channels[name].measure(batch, items)[0] for name in ranks}
    paths = _paths(sources, batch, items)

    def channels(at: int) -> list[dict[str, Any]]:
        return [
            {"name": name, "rank": int(rank) if np.isfinite(rank) else None, "score": float(scores[name][at])}
            for name in sorted(ranks, key=lambda name: ranks[name][at])
            if np.isfinite(rank := ranks[name][at]) or scores[name][at]
        ]

    return [
        {
            "channels": channels(at),
            "adjustments": {
                cause: round(float(factor[at]), 3)
                for cause, factor in traced.factors.items()
                if abs(factor[at] - 1) > 0.02
            },
            "paths": paths[at][:MOST_PATHS],
        }
        for at in range(len(items.columns))
    ]


def _paths(sources: Sources, batch: Batch, items: Rows) -> list[list[dict[str, str]]]:
    """From something that the user liked, through what it has in common with each item."""
    catalog = sources.catalog
    paths: list[list[dict[str, str]]] = [[] for _ in items.columns]
    for name in ("graph", "tags", *_LINKED, "authors", "clusters", "words"):
        channel = sources.channels.get(name)
        if isinstance(channel, SharedTerms):
            anchors, terms = channel.shared(batch, items)
            through = [channel.spelled[term] if term >= 0 else "" for term in terms.tolist()]
        elif isinstance(channel, Links):
            anchors, through = channel.linked(batch, items), [_LINKED[name]] * len(items.columns)
        else:
            continue
        for found, anchor, node in zip(paths, anchors.tolist(), through, strict=True):
            if anchor >= 0 and node:
                node = catalog.node_name(node) if name == "graph" else f"says “{node}”" if name == "words" else node
                found.append({"start": catalog.name(int(anchor)), "through": node})
    return paths
