import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from warmfeed.metrics.measures import MEASURES, clearly_better, interval, list_measures

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)
items = st.integers(0, 30)
requests = st.tuples(st.lists(items, unique=True, max_size=30), st.sets(items, min_size=1, max_size=25))


def naive(listed, relevant):
    gained = sum(1 / math.log2(place + 2) for place, item in enumerate(listed[:10]) if item in relevant)
    return {
        "recall@20": len(relevant & set(listed[:20])) / len(relevant),
        "hr@10": float(bool(relevant & set(listed[:10]))),
        "ndcg@10": gained / sum(1 / math.log2(place + 2) for place in range(min(len(relevant), 10))),
    }


@quick
@given(st.dictionaries(st.integers(0, 1000), requests, min_size=1, max_size=5), st.randoms())
def test_measures_equal_their_definitions_whatever_the_order_of_the_answers(cases, random):
    answers = [
        (request, listed.index(item) + 1 if item in listed else math.inf)
        for request, (listed, relevant) in cases.items()
        for item in relevant
    ]
    random.shuffle(answers)
    found = list_measures(*map(np.array, zip(*answers, strict=True)))
    for name in MEASURES:
        assert found[name] == pytest.approx([naive(*cases[request])[name] for request in sorted(cases)])


@quick
@given(st.lists(st.floats(0, 1), min_size=1, max_size=50))
def test_an_interval_holds_the_mean_and_stays_between_zero_and_one(values):
    mean, low, high = interval(np.array(values))
    assert mean == pytest.approx(sum(values) / len(values))
    assert 0 <= low <= mean <= high <= 1
    assert low < high


def test_the_interval_of_coin_tosses_is_wilsons():
    assert interval(np.arange(100) < 20) == pytest.approx((0.2, 0.1334, 0.2888), abs=1e-4)


def test_intervals_hold_the_true_mean_about_95_times_in_100():
    samples = np.random.default_rng(0).beta(0.3, 1.2, (1000, 100))
    assert np.mean([low <= 0.2 <= high for _, low, high in map(interval, samples)]) == pytest.approx(0.95, abs=0.02)


def test_a_steady_lead_is_clear_and_a_lucky_one_seldom_is():
    holders, challengers = np.random.default_rng(0).random((2, 400, 100))
    assert clearly_better(holders[0] + 0.01, holders[0])
    assert not clearly_better(holders[0], holders[0])
    assert not clearly_better(np.ones(1), np.zeros(1))
    assert np.mean(list(map(clearly_better, challengers, holders))) < 0.05
