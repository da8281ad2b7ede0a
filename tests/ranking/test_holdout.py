from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from warmfeed.numerics.rows import Rows
from warmfeed.ranking.features import Features, feature_names
from warmfeed.ranking.holdout import Evidence, Holdout, answer_ranks
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.log import Log

USERS, ITEMS, EVENTS, START, END = 40, 60, 900, 600, 800
LATECOMER = ITEMS  # its first event is the log's last


@pytest.fixture(scope="module")
def evidence():
    """No user meets an item twice, and an event's time is its position."""
    rng = np.random.default_rng(0)
    user, item = np.divmod(rng.permutation(USERS * ITEMS)[:EVENTS].astype(np.int32), ITEMS)
    item[-1] = LATECOMER
    weight = rng.choice(np.array([1, 1, 1, 3, 0, -3], np.float32), EVENTS)
    items = pl.DataFrame({"item_id": f"i{number}", "tags": [f"t{number % 5}"]} for number in range(ITEMS + 1))
    return Evidence(
        Catalog.of(items), Log(user, item, np.arange(EVENTS, dtype=float), weight, weight * np.nan), USERS, {}
    )


def replays(evidence, kind):
    holdout = Holdout(evidence, START, END, np.random.default_rng(0))
    return list(getattr(holdout, kind)(evidence.sources(START), holdout.users))


def positions(evidence, replay, rows):
    table = np.full((USERS, ITEMS + 1), -1)
    table[evidence.log.user, evidence.log.item] = np.arange(EVENTS)
    return [table[user, rows.row(row)] for row, user in enumerate(replay.users)]


@pytest.mark.parametrize("kind", ["at_start", "varied", "mixed", "as_newcomers"])
def test_a_replayed_request_knows_only_what_came_before_its_answers(evidence, kind):
    answers = 0
    for replay in replays(evidence, kind):
        batch = replay.batch
        known = batch.seen.joined(batch.shown).joined(batch.anchors).joined(batch.disliked)
        parts = (positions(evidence, replay, rows) for rows in (known, replay.outcomes, replay.liked))
        for past, later, liked in zip(*parts, strict=True):
            assert past.max(initial=-1) < later.min() <= later.max() < END
            assert kind == "as_newcomers" or later.min() >= START
            assert (evidence.log.weight[liked] > 0).all()
            answers += len(liked)
    assert answers > 30


def test_an_item_that_came_after_the_window_is_no_candidate_in_it(evidence):
    (replay,) = replays(evidence, "at_start")
    assert np.flatnonzero(~replay.gate.allowed).tolist() == [LATECOMER]


def test_features_do_not_change_with_what_happens_after_the_cut(evidence):
    def seen_by_the_blender(evidence):
        (replay,), sources = replays(evidence, "at_start"), evidence.sources(START)
        everything = replay.gate._replace(allowed=np.ones(ITEMS + 1, bool))
        features = Features(sources).of(sources.gather(replay.batch, everything), list(sources.channels))
        assert len(features) == len(feature_names(list(sources.channels)))
        return features

    log, future = evidence.log, np.arange(EVENTS) >= START
    other = log._replace(item=np.where(future, log.item[::-1] % 7, log.item), time=log.time + 1e6 * future)
    assert np.array_equal(seen_by_the_blender(evidence), seen_by_the_blender(replace(evidence, log=other)))


def test_channels_for_newcomers_have_not_counted_them(evidence):
    log = evidence.log
    fans = np.bincount(log.item[(log.user >= 10) & (log.weight > 0)], minlength=ITEMS + 1)
    assert evidence.sources_without(np.arange(10)).activity.fans.tolist() == fans.tolist()


def test_a_window_is_the_smaller_and_newer_part_of_the_log(evidence):
    assert EVENTS / 2 < evidence.window_before(EVENTS) < EVENTS
    assert evidence.window_before(1) == 0


def test_an_answer_has_its_rank_in_its_own_list_or_none():
    lists = Rows.of(np.array([3, 1]), np.array([5, 0, 7, 2]))
    answers = Rows.of(np.array([2, 2]), np.array([7, 2, 2, 0]))
    assert answer_ranks(lists, answers).tolist() == [3, np.inf, 1, np.inf]
