"""Assigning users to the arms of an experiment."""

from collections import Counter

import pytest

from warmfeed import InputError
from warmfeed.data.settings import Arm, Experiment, FeedSettings
from warmfeed.feed.experiments import arm_of, as_in_arm
from warmfeed.feed.pipeline import Page

USERS = [str(number) for number in range(10_000)]


def assigned(name="launch", **shares):
    experiment = Experiment(name=name, arms={arm: Arm(share=share) for arm, share in shares.items()})
    return [arm_of(experiment, user) for user in USERS]


def test_assignment_is_the_same_in_every_process_and_release():
    assert "".join(assigned(a=1, b=1)[:24]) == "baabaaaaaaaababbabaaaaaa"


def test_neither_the_order_of_the_arms_nor_the_scale_of_their_shares_matters():
    assert assigned(a=1, b=3) == assigned(b=75, a=25)


def test_arms_get_users_in_proportion_to_their_shares():
    counts = Counter(assigned(a=1, b=2, c=7))
    assert [counts[arm] / len(USERS) for arm in "abc"] == pytest.approx([0.1, 0.2, 0.7], abs=0.015)


@pytest.mark.parametrize(("shares", "taker"), [({"a": 1, "b": 1, "c": 1}, "c"), ({"a": 1, "b": 3}, "b")])
def test_a_new_or_larger_arm_takes_users_only_for_itself(shares, taker):
    pairs = zip(assigned(a=1, b=1), assigned(**shares), strict=True)
    assert {after for before, after in pairs if before != after} == {taker}


def test_another_experiment_splits_the_users_afresh():
    pairs = Counter(zip(assigned("first", a=1, b=1), assigned("second", a=1, b=1), strict=True))
    assert [count / len(USERS) for count in pairs.values()] == pytest.approx([0.25] * 4, abs=0.015)


def test_an_arm_changes_only_what_it_sets():
    page = Page(n=7, settings=FeedSettings(diversity=0.6, exploration=0.2))
    assert as_in_arm(page, Arm()) == page
    assert as_in_arm(page, Arm(diversity=0)) == Page(n=7, settings=FeedSettings(diversity=0, exploration=0.2))
    assert as_in_arm(page, Arm(plain=True, channel="swing")) == Page(7, True, "swing", settings=page.settings)


def test_an_arm_with_an_unknown_channel_is_refused_with_the_known_ones():
    with pytest.raises(InputError, match=r"'swong'.*swing"):
        as_in_arm(Page(), Arm(channel="swong"))
