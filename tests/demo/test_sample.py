from dataclasses import fields
from datetime import timedelta

import polars as pl
import pytest

from warmfeed.demo.sample import START, make_sample

TOPIC = pl.col("category").str.split("/").list.last()
POSITIVE = pl.col("event").is_in(["click", "like", "share"])


@pytest.fixture(scope="module", params=[0, 1])
def sample(request):
    return make_sample(request.param)


def test_the_seed_decides_everything():
    first, again = make_sample(3), make_sample(3)
    assert all(getattr(first, table.name).equals(getattr(again, table.name)) for table in fields(first))
    assert not first.events.equals(make_sample(4).events)


def test_every_topic_has_videos_in_every_language(sample):
    assert set(sample.items["language"]) == {"en", "zh", "hi", "id", "ta", "te", "mr", "gu"}
    assert sample.items.group_by(TOPIC).agg(pl.col("language").n_unique())["language"].to_list() == [8] * 10
    assert sample.items["item_id"].is_unique().all()
    assert sample.items["title"].is_unique().all()


def test_tags_cross_languages_and_some_videos_have_none(sample):
    assert sample.items["tags"].drop_nulls().str.contains(r"^[a-z -]+(\|[a-z -]+)*$").all()
    assert 0.15 < sample.items["tags"].is_null().mean() < 0.25


def test_events_come_in_order_and_never_before_publication(sample):
    events = sample.events.join(sample.items, on="item_id")
    assert events.height == sample.events.height
    assert (events["timestamp"] >= events["published_at"]).all()
    assert events["timestamp"].is_between(START, START + timedelta(weeks=4)).all()
    assert sample.events["timestamp"].is_sorted()


def test_the_log_has_every_kind_of_event(sample):
    assert set(sample.events["event"]) == {"impression", "click", "like", "share", "dislike"}
    assert 13_000 < sample.events.filter(POSITIVE).height < 17_000
    assert sample.events["user_id"].n_unique() == sample.tastes.height == 1_500


def test_a_shown_video_is_either_clicked_or_not(sample):
    pairs = sample.events.group_by("user_id", "item_id").agg(kinds=POSITIVE.n_unique())
    assert pairs["kinds"].max() == 1


def test_viewers_mostly_click_their_topics_in_their_languages(sample):
    clicks = sample.events.filter(POSITIVE).join(sample.items, on="item_id").join(sample.tastes, on="user_id")
    assert clicks.select(TOPIC.is_in("topics").mean()).item() > 0.75
    assert clicks.select(pl.col("language").is_in("languages").mean()).item() > 0.75


def test_what_viewers_declare_is_true(sample):
    declared = sample.users.join(sample.tastes, on="user_id")
    assert 0 < declared.height < sample.tastes.height
    for row in declared.iter_rows(named=True):
        assert row["language"] in row["languages"]
        assert set(row["interests"].split("|")) <= set(row["topics"])


def test_the_new_video_has_only_its_title_to_go_on(sample):
    video = sample.new_video.row(0, named=True)
    assert sample.new_video.schema == sample.items.schema
    assert (video["tags"], video["category"]) == (None, None)
    assert video["item_id"] not in sample.items["item_id"]
    assert video["author"] not in sample.items["author"]
    assert video["published_at"] > sample.events["timestamp"].max()


def test_the_newcomer_has_two_clicks_on_hindi_cooking(sample):
    clicks = sample.newcomer.join(sample.items, on="item_id")
    assert sample.newcomer.schema == sample.events.schema
    assert clicks.select("event", "language", TOPIC).rows() == [("click", "hi", "cooking")] * 2
    assert clicks["timestamp"].min() > sample.events["timestamp"].max()
    assert "newcomer" not in sample.events["user_id"]
