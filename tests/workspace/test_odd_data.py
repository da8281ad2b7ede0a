"""One odd row must not change what everyone else is served."""

import polars as pl
import pytest

from tests.worlds import at, built, did, ids, topic, videos
from warmfeed import WorkspaceError


def test_a_stray_rating_does_not_turn_top_ratings_into_dislikes(tmp_path):
    items = videos(10)
    ratings = [row for n in range(30) for row in did(f"u{n}", items["item_id"][0], rating=5)]
    workspace = built(tmp_path, items, ratings)
    before = ids(workspace.recommend("u0", n=5))
    workspace.import_(events=did("stray", items["item_id"][-1], rating=55))
    assert ids(workspace.recommend("u0", n=5)) == before
    workspace.build()
    assert {topic(item) for item in ids(workspace.recommend("u0", n=5, plain=True))} == {topic(items["item_id"][0])}


def test_an_event_dated_years_ahead_does_not_move_now(tmp_path):
    items = [{"item_id": "a"}, {"item_id": "b", "expires_at": at(60)}]
    workspace = built(tmp_path, items, did("u", "a"))
    workspace.import_(events=[{"user_id": "v", "item_id": "a", "timestamp": "2142-01-01"}])
    assert "b" in ids(workspace.trending())


def test_a_narrow_domain_finds_items_under_a_tag_that_a_larger_one_crowds(tmp_path):
    crowd = [{"item_id": f"v{n}", "tags": "cricket", "published_at": at(3000)} for n in range(450)]
    news = [
        {"item_id": f"{tag}{n}", "tags": tag, "domain": "news", "published_at": at(0)}
        for tag in ("cricket", "cooking")
        for n in range(30)
    ]
    assert {item[:7] for item in ids(built(tmp_path, crowd + news).similar("cricket0"))} == {"cricket"}


def test_one_video_does_not_become_the_default_domain_of_a_news_site(tmp_path):
    workspace = built(tmp_path, [{"item_id": f"n{n}", "domain": "news"} for n in range(20)])
    workspace.import_(items=[{"item_id": "late"}])
    assert workspace.trending().height == 20


def test_with_no_blender_candidates_beyond_the_channels_lists_are_still_told_apart(tmp_path):
    items = videos(120)
    liked, *alike = (item for item in items["item_id"] if topic(item) == topic(items["item_id"][0]))
    workspace = built(tmp_path, items, did("u", liked))
    ranked = ids(workspace.rank("u", items["item_id"]))
    assert len(set(ranked[: len(alike)]) & set(alike)) > 0.9 * len(alike)


def test_hiding_and_showing_an_item_that_events_define_keeps_the_others_listed(tmp_path):
    workspace = built(tmp_path, events=did("u", *"abcdefgh"))
    workspace.import_(items=[{"item_id": "a", "hidden": True}])
    workspace.import_(items=[{"item_id": "a", "hidden": False}])
    workspace.build(unless_worse=True)
    assert workspace.trending().height == 8
    with pytest.raises(WorkspaceError, match="an items table of only 1"):
        workspace.build(items=[{"item_id": "a", "title": "The only one described"}], unless_worse=True)


def test_a_forgotten_item_returns_when_it_is_shown_again(tmp_path):
    workspace = built(tmp_path, [{"item_id": "a", "title": "One"}, {"item_id": "b", "title": "Two", "hidden": True}])
    workspace.import_(events=did("u", "b"))
    assert ids(workspace.trending()) == ["a"]
    workspace.import_(items=[{"item_id": "b", "hidden": False}])
    assert ids(workspace.trending()) == ["b", "a"]


def test_evaluation_cannot_offer_an_item_that_only_later_events_name(tmp_path):
    events = [row for n in range(3000) for row in did(f"u{n * 7 % 200}", f"i{n // 10 + n % 5}", minute=n)]
    report = built(tmp_path, events=events).evaluate().filter(model="feed", slice="items: never liked")
    assert report.select(pl.col("requests") > 0, "recall@20").rows() == [(True, 0.0)]
