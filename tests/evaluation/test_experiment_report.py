"""The report of an A/B experiment, against figures that can be checked on paper."""

import pytest

from tests.worlds import at, did, new_workspace
from warmfeed import NotFoundError
from warmfeed.store.served import Page

SERVED_AT = 100
FOUR = ("a", "b", "c", "d")


def page(user, arm, items=FOUR, *, history=0, minute=SERVED_AT, experiment="launch"):
    name = f"{user}@{minute}"
    labels = {"user_id": user, "experiment": experiment, "arm": arm, "history": history}
    return Page(request_id=name, session=name, time=at(minute), kind="feed", items=tuple(items), **labels)


def then(user, *items, **columns):
    return did(user, *items, minute=SERVED_AT + 1, **columns)


@pytest.fixture
def report(tmp_path):
    """Gives the rows by arm and slice."""

    def rows(pages, events, items=None):
        workspace.import_(items, events or None) if events else workspace.create()
        workspace.store.served.add(pages)
        return {(row.pop("arm"), row.pop("slice")): row for row in workspace.experiment("launch").to_dicts()}

    with new_workspace(tmp_path) as workspace:
        yield rows


def counts(row):
    return row["users"], row["served"], row["seen"], row["clicks"]


def test_rates_and_intervals_count_each_user_as_one_source_of_chance(report):
    pages = [page(user, "new") for user in ("ann", "bob", "cy", "di")]
    row = report(pages, then("ann", *FOUR) + then("bob", "a", "b") + then("cy", "a", "b"))["new", "all"]
    assert (counts(row), row["basis"]) == ((4, 16, 8, 8), "served")
    # The users' clicks are 2, 0, 0 and -2 off the expected 2: a variance of 8/256, as of 8 tosses and not of 16.
    # Wilson's interval for 4 of 8 is 0.2152 to 0.7848.
    assert [row[f"click_rate{end}"] for end in ("", "_low", "_high")] == pytest.approx([0.5, 0.2152, 0.7848], abs=1e-4)
    # 2 ± 1.96 * sqrt(8/3) / sqrt(4)
    per_user = [row[f"clicks_per_user{end}"] for end in ("", "_low", "_high")]
    assert per_user == pytest.approx([2, 0.3997, 3.6003], abs=1e-4)


def test_sparse_users_are_those_with_up_to_three_likes_at_their_first_page(report):
    pages = [
        page("ann", "new", history=3),
        page("ann", "new", "ef", history=9, minute=200),
        page("bob", "new", history=4),
    ]
    rows = report(pages, then("ann", "a", "b", "c") + then("bob", "a"))
    assert {name: counts(row) for (_, name), row in rows.items()} == {
        "all": (2, 10, 4, 4),
        "sparse users": (1, 6, 3, 3),
        "other users": (1, 4, 1, 1),
    }
    assert [row["click_rate"] for row in rows.values()] == [0.4, 0.5, 0.25]


def test_an_item_counts_once_however_often_it_is_served_and_clicked(report):
    pages = [page("ann", "new"), page("ann", "new", minute=200)]
    assert counts(report(pages, then("ann", "a", "a") + then("ann", "a", event="like"))["new", "all"]) == (1, 4, 1, 1)


def test_clicks_from_before_the_page_or_on_what_it_did_not_serve_are_not_the_arms(report):
    pages = [page("ann", "new"), page("ann", "new", "e", minute=200), page("first", "other", minute=0)]
    row = report(pages, did("ann", "a", minute=50) + then("ann", "b", "e", "elsewhere"))["new", "all"]
    assert (counts(row), row["clicks_per_user"]) == ((1, 5, 1, 1), 3)


def test_a_click_that_cites_its_page_counts_although_the_clients_clock_is_behind(report):
    events = did("ann", "a", minute=50, request_id=f"ann@{SERVED_AT}")
    assert counts(report([page("ann", "new")], events)["new", "all"]) == (1, 4, 1, 1)


def test_dislikes_and_glances_are_seen_and_are_not_clicks(report):
    events = then("ann", "a", event="dislike") + then("ann", "b", "c", event="play", watch_time=2)
    row = report([page("ann", "new")], events, [{"item_id": "c", "duration": 3}])["new", "all"]
    assert counts(row) == (1, 4, 3, 1)  # two seconds are most of c


@pytest.mark.parametrize(("reporting", "basis", "rate"), [(["ann", "bob"], "seen", 0.5), (["ann"], "served", 0.25)])
def test_rates_are_of_what_was_seen_only_if_every_arm_reports_impressions(report, reporting, basis, rate):
    shown = [event for user in reporting for event in then(user, "a", "b", event="impression")]
    rows = report([page("ann", "x"), page("bob", "y")], shown + then("ann", "a") + then("bob", "a"))
    assert {(row["basis"], row["click_rate"]) for row in rows.values()} == {(basis, rate)}


def test_the_callers_own_feed_is_judged_by_its_impressions(report):
    events = then("ann", "p", "q", "r", "s", "t", event="impression") + then("ann", "p")
    events += then("bob", "a", "b", event="impression") + then("bob", "a")
    rows = report([page("ann", "old", ()), page("bob", "new")], events)
    assert (counts(rows["old", "all"]), rows["old", "all"]["click_rate"]) == ((1, 0, 5, 1), 0.2)
    assert rows["new", "all"]["click_rate"] == 0.5


def test_with_no_impressions_the_callers_own_feed_has_clicks_per_user_and_no_rate(report):
    row = report([page("ann", "old", ()), page("bob", "new")], then("ann", "p", "q"))["old", "all"]
    assert (row["click_rate"], row["clicks_per_user"]) == (None, 2)


def test_before_any_event_the_rate_is_zero_and_its_interval_is_not_empty(report):
    row = report([page(f"user{number}", "new") for number in range(10)], [])["new", "all"]
    assert (row["click_rate"], row["click_rate_low"]) == (0, 0)
    assert row["click_rate_high"] == pytest.approx(1.96**2 / (10 + 1.96**2))


def test_another_experiments_pages_are_not_counted(report):
    with pytest.raises(NotFoundError, match="'launch'"):
        report([page("ann", "new", experiment="earlier")], then("ann", "a"))
