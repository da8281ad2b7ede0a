"""What the log says that users were shown, replayed with their histories as they stood before."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from warmfeed.numerics.rows import Array
from warmfeed.ranking.features import Features
from warmfeed.ranking.holdout import Evidence, Holdout, Replay
from warmfeed.ranking.semi.inputs import Cases, Reader
from warmfeed.recall.sources import Sources

LEAST_SHOWINGS = 200  # liked, and as many not
MOST_SHOWINGS = 400_000
STRETCHES = 16  # of the log, each read with the statistics of its start


class Showings(NamedTuple):
    features: Array  # float32 [features, items that were shown]
    liked: Array  # bool
    cases: tuple[Cases, ...]

    @classmethod
    def stack(cls, parts: Sequence[Showings]) -> Showings:
        features, liked, cases = zip(*parts, strict=True)
        return cls(np.hstack(features), np.hstack(liked), tuple(chain(*cases)))


def shown_domains(evidence: Evidence, start: int) -> tuple[str, ...]:
    """Those in which the log, from `start`, says what users passed over as well as what they liked."""
    domains, events = evidence.catalog.domains, evidence.log.pick(slice(start, None))
    counts = np.bincount(2 * domains.codes[events.item] + (events.weight > 0), minlength=2 * len(domains.names))
    return tuple(
        name for name, both in zip(domains.names, counts.reshape(-1, 2), strict=True) if min(both) >= LEAST_SHOWINGS
    )


def replayed(holdout: Holdout, sources: Sources, among: Array, domains: tuple[str, ...], most: int) -> Iterator[Replay]:
    """Of the users `among` [users], until they have had `most` events."""
    users = holdout.rng.permutation(holdout.active_users[among[holdout.active_users]])
    counts = holdout.bounds[users + 1] - holdout.cuts[users]
    replays = holdout.at_start(sources, users[np.cumsum(counts) - counts < most])
    return (replay for replay in replays if replay.domain in domains)


def measured(features: Features, channels: Sequence[str], reader: Reader | None, replay: Replay) -> Showings:
    candidates = features.sources.gather(replay.batch, replay.gate, given=replay.outcomes)
    table = features.for_clicks(candidates, channels, candidates.given(replay.outcomes))
    return _showings(table, features, reader, replay)


def impressions(
    evidence: Evidence, reader: Reader | None, among: Array, domains: tuple[str, ...]
) -> Iterator[Showings]:
    """With habits alone, and SEMI's cases. Those ask no channel, so they can come from far more of the log."""
    end, rng = len(evidence.log.item), np.random.default_rng(0)
    first = max(end - 2 * MOST_SHOWINGS, end // STRETCHES)
    for start, stop in pairwise(np.linspace(first, end, STRETCHES).astype(int).tolist()) if domains else ():
        features, holdout = Features(evidence.without_channels(start)), Holdout(evidence, start, stop, rng)
        for replay in replayed(holdout, features.sources, among, domains, 2 * MOST_SHOWINGS // STRETCHES):
            yield _showings(features.habits(replay.batch, replay.outcomes), features, reader, replay)


def _showings(table: Array, features: Features, reader: Reader | None, replay: Replay) -> Showings:
    shown = replay.outcomes
    cases = (reader.cases(features, replay.batch, shown).take(shown.sizes.nonzero()[0]),) if reader else ()
    return Showings(table, shown.values > 0, cases)
