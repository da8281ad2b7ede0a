"""Feeds on small sites, where channels are fused."""

import polars as pl
import pytest

from tests.worlds import at, built, did, ids, share, tiny_model, videos

HINDI_AND_CHINESE = [
    {"item_id": f"{name}-{language}{number}", "title": f"{title} {number}", "tags": name}
    for name, language, title in [
        ("cricket", "hi", "भारतीय क्रिकेट टीम की शानदार जीत"),
        ("cooking", "hi", "घर पर पनीर बनाने की आसान विधि"),
        ("cricket", "zh", "板球比赛的精彩瞬间"),
        ("cooking", "zh", "家常红烧肉的简单做法"),
    ]
    for number in range(6)
]


def test_diversity_spreads_a_page_over_authors(tmp_path):
    def most_by_one_author(name, diversity):
        with built(tmp_path / name, items, events, settings=f"[feed]\ndiversity = {diversity}") as workspace:
            return workspace.recommend("ann", n=8).join(items, on="item_id")["author"].value_counts()["count"].max()

    items = pl.DataFrame(
        {"item_id": f"i{n}", "tags": "music", "author": "star" if n < 11 else f"a{n}"} for n in range(40)
    )
    events = did("ann", "i0") + did("bob", *(f"i{n}" for n in range(11)))
    assert most_by_one_author("off", 0) == 8
    assert most_by_one_author("on", 0.6) <= 5


def test_with_diversity_and_exploration_off_a_feed_is_the_plain_one(tmp_path):
    settings = "[feed]\ndiversity = 0\nexploration = 0"
    with built(tmp_path, videos(8), did("ann", "music-0", "travel-0"), settings=settings) as workspace:
        assert (
            workspace.recommend("ann")["score"].to_list() == workspace.recommend("ann", plain=True)["score"].to_list()
        )


def test_users_who_declare_different_languages_and_interests_get_fitting_first_pages(tmp_path):
    users = [
        {"user_id": "asha", "language": "Hindi", "interests": "Cricket"},
        {"user_id": "li", "language": "Chinese", "interests": "cooking"},
    ]
    with built(tmp_path, HINDI_AND_CHINESE, users=users) as workspace:
        for user, language, interest in [("asha", "-hi", "cricket"), ("li", "-zh", "cooking")]:
            page = workspace.recommend(user, n=6)
            assert page["item_id"].str.contains(language).all()
            assert share(page, interest) > 0.6
        assert workspace.recommend("li", n=24).height == 24


def test_what_was_shown_and_passed_over_falls_but_not_in_a_plain_feed(tmp_path):
    with built(tmp_path, videos(8), did("ann", "music-0")) as workspace:
        first = ids(workspace.recommend("ann", plain=True))[0]
        workspace.import_(events=did("ann", first, event="impression", minute=5))
        assert ids(workspace.recommend("ann", plain=True))[0] == first
        assert ids(workspace.recommend("ann", n=48)).index(first) > 0


def test_recent_likes_count_for_more_than_old_ones(tmp_path):
    events = did("ann", *(f"{name}-{number}" for name in ("travel", "music") for number in range(4)))
    with built(tmp_path, videos(12), events) as workspace:
        assert share(workspace.recommend("ann", n=5, plain=True), "music") >= 0.8


def test_a_reason_does_not_name_an_item_that_was_taken_down(tmp_path):
    items = [{"item_id": "a", "title": "Regrettable"}, {"item_id": "b", "title": "Fine"}]
    with built(tmp_path, items, did("bob", "a", "b") + did("ann", "a")) as workspace:
        assert "Regrettable" in workspace.recommend("ann")["reason"].item()
        workspace.import_(items=[{"item_id": "a", "hidden": True}])
        assert "Regrettable" not in workspace.recommend("ann")["reason"].item()


@pytest.mark.parametrize("channel", [None, "embedding"])
def test_no_reason_speaks_of_other_people_on_a_site_with_one_user(tmp_path, tmp_path_factory, channel):
    model = tiny_model(tmp_path_factory)
    items = videos(40).select("item_id", title=pl.col("title").str.extract(r"(\S+)$"))
    with built(tmp_path, items, did("ann", "music-0"), text_model=model) as workspace:
        reasons = workspace.recommend("ann", n=100, channel=channel)["reason"]
    assert not reasons.str.contains("people").any()


def test_trending_follows_distinct_recent_users(tmp_path):
    events = [row for user in range(12) for row in did(f"early{user}", "faded", minute=user)]
    events += [row for user in range(8) for row in did(f"late{user}", "rising", minute=50_000 + user)]
    events += [{"user_id": "robot", "item_id": "spammed", "timestamp": at(50_000 + n / 100)} for n in range(200)]
    with built(tmp_path, events=events) as workspace:
        assert ids(workspace.trending())[0] == "rising"
        workspace.import_(events=did("robot", *["spammed"] * 100, minute=50_010))
        assert ids(workspace.trending())[0] == "rising"
