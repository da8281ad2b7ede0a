import polars as pl

from tests.tagging.tagged import tags_of, unseen
from tests.worlds import did, ids, new_workspace, topic

NEW = [{"item_id": "music-new", "title": "melody and rhythm"}, {"item_id": "music-other", "title": "chorus, drummer"}]


def test_a_new_item_is_tagged_with_no_rebuild_and_the_reason_says_so(copy):
    workspace = copy("[tags]\nprecision = 1")
    workspace.import_(NEW, did("ann", "music-new"))
    assert tags_of(workspace.profile("ann"))[0] == "music"
    feed = workspace.recommend("ann", channel="tags", n=100)
    assert {topic(item_id) for item_id in ids(feed.head(20))} == {"music"}
    assert feed.filter(item_id="music-other")["reason"].item() == "likely tag: music"


def test_only_accepted_predictions_pass_a_filter(copy):
    for precision, passes in ((1, False), (0.7, True)):
        workspace = copy(f"[tags]\nprecision = {precision}")
        workspace.import_(NEW)
        assert ("music-new" in ids(workspace.trending(tag="music", n=500))) == passes


def test_a_profiles_weights_sum_to_one_and_follow_recency(copy):
    workspace = copy()
    workspace.import_(NEW, did("ann", unseen()["item_id"][0], "music-new"))
    profile = workspace.profile("ann", n=1000)
    assert abs(profile["weight"].sum() - 1) < 1e-6
    assert tags_of(profile).index("music") < tags_of(profile).index("cricket")
    assert workspace.profile("nobody").is_empty()


def test_hashtags_link_items_with_no_training(tmp_path):
    workspace = new_workspace(tmp_path)
    items = pl.DataFrame({"item_id": list("abc"), "title": ["sunrise #FarmLife", "goats #farmlife", "city lights"]})
    workspace.build(items, did("ann", "a"), effort="quick")
    assert workspace.recommend("ann", channel="tags").select("item_id", "reason").rows() == [
        ("b", "likely tag: farmlife")
    ]


def test_spellings_and_new_names_are_one_tag_in_filters_rules_and_profiles(tmp_path):
    workspace = new_workspace(tmp_path)
    items = [{"item_id": str(n), "tags": [tag]} for n, tag in enumerate(["street food", "Street-Food", "other"])]
    workspace.build(items, effort="quick")
    workspace.import_([{"item_id": "3", "tags": ["#streetfood"]}], did("ann", "0", "1", "3"))
    assert sorted(ids(workspace.trending(tag="STREET_FOOD"))) == ["0", "1", "3"]
    assert workspace.profile("ann").height == 1

    (tmp_path / "tags.csv").write_text("tag,relation,target\nstreet food,renamed,snacks\n")
    workspace = new_workspace(tmp_path, settings := '[tags]\nvocabulary = "tags.csv"\n')
    assert tags_of(workspace.profile("ann")) == ["snacks"]
    for name in ("street food", "snacks"):
        assert sorted(ids(workspace.trending(tag=name))) == ["0", "1", "3"]
    blocking = new_workspace(tmp_path, f'{settings}[[rules]]\naction = "block"\ntag = "street food"')
    assert ids(blocking.trending()) == ["2"]
