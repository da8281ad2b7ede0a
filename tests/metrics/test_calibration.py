import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from warmfeed.metrics.calibration import LEAST_ABOVE, bars, joint, platt
from warmfeed.metrics.measures import auc, tag_measures


def test_platt_finds_the_line_that_made_the_hits():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=20_000)
    hits = rng.random(20_000) < 1 / (1 + np.exp(1 - 2 * scores))
    assert platt(scores, hits) == pytest.approx((2, -1), abs=0.1)


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 400), st.integers(0, 99), st.sampled_from([1, 2, 6]))
def test_a_bar_keeps_its_precision_and_rises_with_it(count, seed, digits):
    rng, precisions = np.random.default_rng(seed), np.array([0.5, 0.7, 0.9, 1.0])
    chances = (rng.random(count) ** 0.3).round(digits)
    hits = rng.random(count) < chances
    found = bars(chances, hits, precisions)
    assert found.tolist() == sorted(found)
    assert found[-1] == np.inf
    assert count < 200 or np.isfinite(found[0])
    for bar, precision in zip(found[np.isfinite(found)], precisions, strict=False):
        assert (hits + chances)[chances >= bar].mean() / 2 >= precision
        assert hits[chances >= bar].mean() >= precision - 0.08
        assert np.count_nonzero(chances >= bar) >= LEAST_ABOVE


def test_tag_measures_of_a_case_worked_by_hand():
    items, scores = np.array([2, 0, 0, 0, 0, 0, 0]), np.array([0.1, 0.3, 0.9, 0.8, 0.7, 0.6, 0.5])
    measures = tag_measures(items, scores, np.array([1, 1, 0, 1, 0, 0, 0], bool), np.array([3, 2, 1]))
    assert {name: values.tolist() for name, values in measures.items()} == {
        "f1@5": [2 / 8, 0, 2 / 6],
        "p@1": [0, 0, 1],
        "recall@10": [2 / 3, 0, 1],
    }


def test_joint_gives_each_score_its_say_and_none_to_one_that_misleads():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 20_000))
    hits = rng.random(20_000) < 1 / (1 + np.exp(1 - 2 * first - second))
    assert joint(first, second, hits) == pytest.approx((2, 1, -1), abs=0.1)
    assert joint(first, -second, hits)[1] == 0


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 5), min_size=1), st.lists(st.integers(0, 5), min_size=1))
def test_auc_counts_the_pairs_in_order(hits, misses):
    pairs = [(hit > miss) + (hit == miss) / 2 for hit in hits for miss in misses]
    assert auc(np.array(hits + misses), np.arange(len(hits + misses)) < len(hits)) == pytest.approx(np.mean(pairs))
