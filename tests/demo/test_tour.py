import polars as pl
import pytest

from tests.worlds import built, new_workspace, tiny_model, videos
from warmfeed import InputError, Workspace
from warmfeed.demo.sample import make_sample
from warmfeed.demo.tour import tour


@pytest.fixture(scope="module")
def toured(tmp_path_factory):
    folder = new_workspace(tmp_path_factory.mktemp("demo"), text_model=tiny_model(tmp_path_factory)).path
    with pytest.MonkeyPatch.context() as patch:  # a third of the audience, for a third of the time
        patch.setattr("warmfeed.demo.sample.VIEWERS", 500)
        patch.setattr("warmfeed.demo.sample.VISITS", 1600)
        return folder, list(tour(folder))


def table_with(stops, column):
    (table,) = (table for _, table in stops if table is not None and column in table.columns)
    return table


def table_after(stops, said):
    (table,) = (table for words, table in stops if said in words)
    return table


def test_a_shopper_who_has_watched_nothing_gets_videos_on_what_they_bought(toured):
    feed = table_after(toured[1], "shopper").join(make_sample().items, on="title")
    topics = feed["category"].str.split("/").list.last().to_list()
    assert topics.count("gardening") >= 3
    assert feed["reason"].str.contains("you chose").any()


def test_the_tour_says_that_its_sample_is_made_up(toured):
    _, stops = toured
    assert "made-up" in stops[0][0]


def test_two_clicks_on_cooking_bring_a_feed_of_cooking_with_reasons(toured):
    _, stops = toured
    cooking = make_sample().items.filter(pl.col("category").str.ends_with("cooking"))
    feed = table_after(stops, "no rebuild")
    assert feed["reason"].count() == feed.height > 0
    assert feed.join(cooking, on="title", how="semi").height >= feed.height / 2


def test_the_new_video_reaches_those_who_follow_its_topic_more_than_others(toured):
    _, stops = toured
    reach = dict(table_with(stops, "percent_reached")["viewers who", "percent_reached"].rows())
    assert reach["follow cricket, and speak its language"] > 3 * reach["have other tastes"]


def test_the_command_that_the_tour_suggests_has_an_answer(toured):
    folder, stops = toured
    user = stops[-1][0].partition("warmfeed recommend ")[2].split()[0]
    with Workspace(folder) as workspace:
        assert not workspace.recommend(user)["reason"].str.contains("fallback").any()


def test_the_tour_puts_nothing_into_a_real_workspace(tmp_path):
    with built(tmp_path, videos(1)) as workspace:
        with pytest.raises(InputError, match="already holds a workspace"):
            list(tour(tmp_path))
        assert workspace.export("items").height == 6


@pytest.mark.real_encoder
def test_the_default_encoder_matches_interests_and_titles_across_languages(tmp_path):
    sample = make_sample().items.with_columns(topic=pl.col("category").str.split("/").list.last())
    users = [
        {"user_id": "asha", "language": "Hindi", "interests": "cricket"},
        {"user_id": "li", "language": "Chinese", "interests": "cooking"},
    ]
    with Workspace(tmp_path) as workspace:
        workspace.build(sample.select("item_id", "title"), users=users, effort="quick")
        for user, language, topic in [("asha", "hi", "cricket"), ("li", "zh", "cooking")]:
            page = workspace.recommend(user, n=5).join(sample, on="item_id")
            assert page["language"].to_list() == [language] * 5
            assert page.filter(topic=topic).height >= 3
        workspace.import_([{"item_id": "new", "title": "How to cook fried rice at home"}])
        near = workspace.similar("new", language="zh", n=3).join(sample, on="item_id")
        assert near["topic"].to_list() == ["cooking"] * 3


def test_the_new_video_is_tagged_with_its_topic(toured):
    assert "cricket" in table_with(toured[1], "source")["tag"].head(3)
