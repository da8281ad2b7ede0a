import polars as pl
import pytest

from tests.worlds import TOPICS, WORDS, built, did, share, tiny_model, topic, videos


@pytest.fixture
def workspace(tmp_path, tmp_path_factory):
    items = videos(40, TOPICS[:3])["item_id", "title", "category"]
    items = items.with_columns(pl.when(pl.int_range(pl.len()) % 4 > 0).then("category"))
    return built(tmp_path, items, did("ann", "travel-1"), text_model=tiny_model(tmp_path_factory))


def test_topics_are_pure_and_named_by_their_words_and_lead_to_their_items(workspace):
    found = workspace.clusters()
    assert found["items"].sum() > 110
    for row in found.rows(named=True):
        (name,) = set(map(topic, row["item_ids"]))
        assert row["name"].split(", ")[0] in WORDS[name]
        assert row["category"] is None or row["category"].endswith(name)
    assert found["category"].count() > 0
    feed = workspace.recommend("ann", channel="clusters", n=3)
    assert share(feed, "travel") == 1
    assert feed["reason"].str.starts_with("topic: ").all()


def test_clusters_keep_their_ids_and_names_and_more_come_as_the_items_double(workspace):
    before = workspace.clusters()["id", "name"]
    workspace.import_([{"item_id": "live", "title": WORDS["travel"]}])
    live = workspace.export("signals").filter(item_id="live")["topic"][0]
    assert live == workspace.analyze(title=WORDS["travel"])["topic"][0] is not None
    workspace.build(effort="quick")
    assert workspace.clusters()["id", "name"].sort("id").equals(before.sort("id"))
    workspace.build(videos(60, TOPICS[3:])["item_id", "title"], effort="quick")
    after = workspace.clusters()
    assert set(before.rows()) < set(after["id", "name"].rows())
    assert {topic(some[0]) for some in after["item_ids"]} >= set(TOPICS)


def test_a_clean_topic_gives_the_classifier_samples(workspace):
    assert "clusters" in workspace.build(effort="quick")["categories"]["stages"]
