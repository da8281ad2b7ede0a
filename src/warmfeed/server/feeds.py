"""Feeds that survive a fault: a failing channel is skipped, and at worst the user gets what is trending."""

import logging
import time
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from warmfeed.data.errors import ChannelError, InputError, WarmfeedError
from warmfeed.feed.pipeline import Lists, Page
from warmfeed.numerics.rows import Array, Rows
from warmfeed.recall.channels.trending import Trending, first_open
from warmfeed.recall.eligibility import Filters
from warmfeed.server import metrics
from warmfeed.server.follower import Follower
from warmfeed.workspace.lists import Asker, Lister

log = logging.getLogger(__name__)

FALLBACK = "trending (fallback: the personal feed failed)"
COMPLAINT_SECONDS = 10.0


class Listed(NamedTuple):
    """One asker's list."""

    item_ids: list[str]
    scores: list[float]
    reasons: list[str]
    history: int | None = None  # items that the user has liked
    fallback: bool = False


def split(lister: Lister, lists: Lists, lengths: Array | None = None) -> list[Listed]:
    ids, scores, reasons = (
        lister.catalog.ids[lists.items.columns].tolist(),
        lists.items.values.tolist(),
        lists.reasons.tolist(),
    )
    bounds = lists.items.bounds.tolist()
    return [
        Listed(ids[a:b], scores[a:b], reasons[a:b], None if lengths is None else int(lengths[row]))
        for row, (a, b) in enumerate(pairwise(bounds))
    ]


def with_reason(items: Rows, reason: str) -> Lists:
    return Lists(items, np.full(len(items.columns), reason, object))


class Feeds:
    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._complained = -COMPLAINT_SECONDS

    def __call__(self, kind: tuple[Filters, Page], askers: list[Asker]) -> list[Listed]:
        (filters, page), lap = kind, metrics.Stopwatch()
        seen = Rows.empty(len(askers))
        try:
            lister = self._follower.lister()
            batch = lister.batch(askers)
            seen, pipeline = batch.seen, lister.pipeline
            gate = lister.feed_gate(askers, lister.in_a_domain(filters), batch, page)
            lap("history")
            if page.channel and page.channel not in pipeline.alone:
                metrics.CHANNEL_FAILURES.labels(page.channel).inc()
                self._complain(InputError(f"An arm gets the default feed: the snapshot has no channel {page.channel}."))
            while True:
                page = page if page.channel in pipeline.alone else replace(page, channel=None)
                try:
                    return split(lister, pipeline.feed(batch, gate, page, lap), batch.length)
                except ChannelError as error:
                    if error.channel == Trending.name:  # nothing else is sure to fill a page
                        raise
                    metrics.CHANNEL_FAILURES.labels(error.channel).inc()
                    self._complain(error)
                    pipeline = pipeline.without(error.channel)
        except Exception as error:
            if len(askers) > 1:  # one user's fault must not cost the others their feeds
                return [listed for asker in askers for listed in self(kind, [asker])]
            self._complain(error)
        metrics.FALLBACKS.inc()
        lister = self._follower.last_known()
        gate = lister.gate(askers, lister.in_a_domain(filters), seen.where(seen.columns < lister.catalog.size))
        trend = lister.pipeline.sources.activity.trend.astype(np.float32)
        items = first_open(np.argsort(-trend).astype(np.int32), trend, gate, page.n)
        return [split(lister, with_reason(items, FALLBACK))[0]._replace(fallback=True)]

    def _complain(self, error: Exception) -> None:
        if time.monotonic() > self._complained + COMPLAINT_SECONDS:
            self._complained = time.monotonic()
            log.error("A feed was served around a fault: %s", error, exc_info=not isinstance(error, WarmfeedError))
