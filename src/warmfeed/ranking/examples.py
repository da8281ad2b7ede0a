"""Training examples for the blender: replayed requests, their candidates' features, and what was liked."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from warmfeed.metrics.measures import gains
from warmfeed.numerics.rows import Array, Rows
from warmfeed.numerics.threads import in_parallel
from warmfeed.ranking.features import Features
from warmfeed.ranking.fusion import fuse
from warmfeed.ranking.holdout import Evidence, Holdout, Replay
from warmfeed.ranking.semi.inputs import Cases, Reader
from warmfeed.ranking.showings import MOST_SHOWINGS, Showings, impressions, measured, replayed, shown_domains
from warmfeed.recall.sources import Sources

NEGATIVES = 60  # kept of a request's candidates, on average
MOST_WINDOWS, RECENT = 8, 0.16  # that share of the log
LEAST_WINDOWS, ENOUGH = 3, 0.3  # an older window is stale, so it is used only while this share of the budget is unmet
USER_FOLDS = 5
# With fewer requests than this in the windows, whole users are held out too. That blurs time, so it takes more want of
# requests where items are short-lived.
FEW_REQUESTS, FEW_IF_LASTING = 3000, 8000
CHECKED_SHARE, MOST_CHECKS = 0.15, 1500  # users whose requests are kept whole, to check the blender on
USERS_AT_ONCE = 1024
LEAST_EVENTS = 500
Replays = Callable[[Sources, Array], Iterable[Replay]]


class Requests(NamedTuple):
    """Requests that had a liked item among their candidates."""

    features: Array  # float32 [features, candidates]
    liked: Rows  # requests x candidates; the value is the weight of its like, or 0
    ranks: Array  # float32 [channels + 1, candidates]; the last row is the fused score
    lengths: Array  # [requests], of the history
    answers: Array  # [requests], liked items, among the candidates or not
    cases: tuple[Cases, ...] = ()  # the same for SEMI, in parts

    @classmethod
    def stack(cls, parts: Sequence[Requests]) -> Requests:
        features, liked, ranks, lengths, answers, cases = zip(*parts, strict=True)
        further = np.hstack(ranks), np.hstack(lengths), np.hstack(answers), tuple(chain(*cases))
        return cls(np.hstack(features), Rows.stack(liked), *further)

    def sampled(self, rng: np.random.Generator) -> Requests:
        """With the liked candidates, and only some of the others."""
        sizes = self.liked.sizes
        keep = (self.liked.values > 0) | (rng.random(sizes.sum()) * sizes.repeat(sizes) < NEGATIVES)
        some = self._replace(features=self.features[:, keep], liked=self.liked.where(keep), ranks=self.ranks[:, keep])
        return some._replace(cases=tuple(cases.where(keep) for cases in self.cases))

    def ndcg(self, scores: Array) -> Array:
        """Of each request, with its candidates ordered by `scores`; one that scores minus infinity is not listed."""
        order = np.lexsort((-scores, self.liked.owners))
        hits = (self.liked.values > 0)[order] & np.isfinite(scores[order])
        return self.liked.sums(hits * gains(self.liked.places + 1, self.answers.repeat(self.liked.sizes)))


@dataclass
class Examples:
    checked: Array  # bool [users]
    shown_in: tuple[str, ...] = ()  # the domains that have impressions
    training: list[Requests] = field(default_factory=list)  # sampled
    checking: list[Requests] = field(default_factory=list)  # whole, and of users who are not in `training`
    checks_asked: int = 0  # requests replayed for `checking`, with or without a liked candidate
    impressions: list[Showings] = field(default_factory=list)  # from all over the log, with their habits alone
    showings: list[Showings] = field(default_factory=list)  # from the windows, with all features
    checked_showings: list[Showings] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(part.liked.height for part in self.training)

    def outcomes(self, checking: Requests) -> tuple[Array, Array]:
        """Whether each candidate was liked, and how many it stands for: requests with no liked one were not kept."""
        liked = checking.liked.values > 0
        return liked, np.where(liked, 1, self.checks_asked / checking.liked.height)


def recent_windows(evidence: Evidence) -> list[tuple[int, int]]:
    """Each shows the blender another state of what is popular, so its budget is spread over them."""
    windows = evidence.windows(MOST_WINDOWS)
    return [window for window in windows if window[0] >= (1 - RECENT) * len(evidence.log.item)] or windows[:1]


def collect(
    evidence: Evidence, channels: Sequence[str], budget: int, threads: int, draws: int = 1, reader: Reader | None = None
) -> Examples:
    """About `budget` requests, from the newest window of the log and then from the ones before it.

    With more `draws` and budget to spare, users are replayed again from other points of their history: once in a
    window, and up to `draws` times where whole users are held out.
    """
    rng, windows, recent = np.random.default_rng(0), evidence.windows(MOST_WINDOWS), recent_windows(evidence)
    checked = rng.random(evidence.users) < CHECKED_SHARE
    examples = Examples(checked, shown_domains(evidence, recent[-1][0]) if recent else ())
    examples.impressions += impressions(evidence, reader, ~checked & evidence.sampled, examples.shown_in)

    def add(features: Features, replays: Replays, users: Array, draws: int = 1) -> None:
        def whole(replay: Replay) -> Requests:
            return requests_of(features, channels, replay, reader)

        def sampled(replay: Replay) -> Requests:
            return whole(replay).sampled(np.random.default_rng(replay.users))

        if sum(part.liked.height for part in examples.checking) < MOST_CHECKS:
            checks = list(replays(features.sources, users[checked[users]]))
            examples.checks_asked += sum(int(np.count_nonzero(replay.liked.sizes)) for replay in checks)
            examples.checking += in_parallel(whole, checks, threads)
        for _ in range(draws):
            examples.training += in_parallel(sampled, replays(features.sources, users[~checked[users]]), threads)

    def fill(features: Features, replays: Replays, users: Array, size: float) -> None:
        for first in range(0, len(users), USERS_AT_ONCE):
            if examples.size < size:
                add(features, replays, users[first : first + USERS_AT_ONCE])

    again = 0  # requests that only repeat a user, and so do not count towards having enough
    for window, (start, end) in enumerate(windows[: max(len(recent), LEAST_WINDOWS)]):
        if window >= len(recent) and examples.size - again >= budget * ENOUGH:
            break
        holdout, features = Holdout(evidence, start, end, rng), Features(evidence.sources(start))
        users, size = rng.permutation(holdout.users), budget * min((window + 1) / len(recent), 1)
        fill(features, holdout.mixed, users, size)
        if draws > 1 and window < len(recent):
            before = examples.size
            fill(features, holdout.varied, users[~checked[users]][::-1], size)
            again += examples.size - before
        room = MOST_SHOWINGS - sum(len(part.liked) for part in examples.showings) if examples.shown_in else 0
        for among, held, share in (
            (~checked, examples.showings, 1),
            (checked, examples.checked_showings, CHECKED_SHARE),
        ):
            shown = replayed(holdout, features.sources, among & evidence.sampled, examples.shown_in, int(share * room))
            held += in_parallel(partial(measured, features, channels, reader), shown, threads)
    few = FEW_IF_LASTING if evidence.items_last else FEW_REQUESTS
    if examples.size - again < few and len(evidence.log.item) >= LEAST_EVENTS:
        # A small site has few users in any window, but each of its users was new once.
        holdout = Holdout(evidence, 0, len(evidence.log.item), rng)
        draws = int(np.clip(budget // (2 * min(len(holdout.users), few) + 1), 1, draws))
        for users in np.array_split(rng.permutation(holdout.users)[:few], USER_FOLDS):
            add(Features(evidence.sources_without(users)), holdout.as_newcomers, users, draws)
    return examples


def requests_of(features: Features, channels: Sequence[str], replay: Replay, reader: Reader | None) -> Requests:
    candidates = features.sources.gather(replay.batch, replay.gate)
    items = candidates.items
    liked = items.lookup(replay.liked)
    answered = items.sums(liked) > 0
    keep = answered.repeat(items.sizes)
    candidates = candidates.where(keep)
    missing = np.full(np.count_nonzero(keep), np.inf, np.float32)
    outcomes = candidates.items.weighted(liked[keep])
    return Requests(
        features.of(candidates, channels),
        Rows.of(items.sizes[answered], candidates.items.columns, liked[keep]),
        np.array([*(candidates.ranks.get(name, missing) for name in channels), fuse(candidates)], np.float32),
        replay.batch.length[answered],
        replay.liked.sizes[answered],
        (reader.cases(features, replay.batch, outcomes).take(answered.nonzero()[0]),) if reader else (),
    )
