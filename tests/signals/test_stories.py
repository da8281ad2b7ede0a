import polars as pl
import pytest

from tests.worlds import WORDS, at, built, did, ids, new_workspace, tiny_model, topic, videos
from warmfeed import InputError
from warmfeed.signals import stories


def report(name, number, source, minute, **columns):
    title = f"{WORDS[name]} {name[:3]}{number}"
    row = {"item_id": f"{name}-{number}", "title": title, "source": f"paper{source}", "published_at": at(minute)}
    return row | {"domain": "news", "language": "en", **columns}


NEWS = [
    *(report("cricket", n, n, 10 * n) for n in range(5)),  # the most sources, but two days old
    *(report("science", n, n, 2800 + n) for n in range(3)),
    *(report("travel", n, n % 2, 2800 + n) for n in range(8)),
    *(report("gaming", n, 0, 2800 + n) for n in range(9)),  # one source alone
    report("music", 0, 1, 2810),
]


@pytest.fixture(params=["words", "encoder"])
def workspace(request, tmp_path, tmp_path_factory):
    return built(tmp_path, NEWS, text_model=tiny_model(tmp_path_factory) if request.param == "encoder" else "")


def test_stories_are_ranked_by_growth_and_distinct_sources(workspace):
    found = workspace.stories()
    assert found["story", "sources", "items"].rows() == [("science-0", 3, 3), ("travel-0", 2, 8), ("cricket-0", 5, 5)]
    assert found["item_ids"][0].to_list() == ["science-2", "science-1", "science-0"]
    assert workspace.stories(language="hi").is_empty()


def test_a_page_has_one_item_of_a_story_and_the_channel_gives_the_hot_ones(workspace):
    for listed in (workspace.recommend("ann"), workspace.trending()):
        assert sorted(map(topic, ids(listed))) == ["cricket", "gaming", "music", "science", "travel"]
    assert workspace.recommend("ann", plain=True, n=50).height == len(NEWS)
    assert workspace.recommend("ann", channel="stories", n=1)["item_id", "reason"].row(0) == (
        "science-2",
        "hot story: 3 sources",
    )


def test_a_new_item_joins_at_once_and_a_story_keeps_its_id_when_its_first_item_goes(workspace):
    workspace.import_([report("music", n, n + 1, 2811 + n) for n in range(1, 4)])
    assert workspace.stories(n=1)["story", "sources"].row(0) == ("music-0", 4)
    workspace.import_([{"item_id": "science-0", "hidden": True}])
    workspace.build(effort="quick")
    (science,) = workspace.stories().filter(story="science-0").rows(named=True)
    assert (science["item_ids"], science["title"]) == (["science-2", "science-1"], NEWS[6]["title"])


def test_an_item_that_is_rewritten_leaves_its_story(workspace):
    workspace.import_([{"item_id": "science-2", "title": WORDS["cooking"]}])
    assert workspace.stories().filter(story="science-0")["items"].to_list() == [2]


def test_the_same_words_a_week_later_are_another_story(workspace):
    workspace.import_([report("cricket", n, n, 10_000 + n) for n in (7, 8)])
    assert workspace.stories()["story", "items"].rows() == [("cricket-7", 2)]


def test_a_file_is_clustered_alike_in_any_size_of_block_and_nothing_is_stored(tmp_path, monkeypatch):
    workspace, rows = new_workspace(tmp_path), [*NEWS, {"item_id": "blank"}]
    found = workspace.stories(rows)
    assert found["story"].to_list() == [*(f"{topic(row['item_id'])}-0" for row in NEWS), None]
    monkeypatch.setattr(stories, "_AT_ONCE", 3)
    assert workspace.stories(rows).equals(found)
    assert not workspace.exists


def test_videos_have_no_stories_unless_the_settings_say_so(tmp_path):
    items = pl.DataFrame(NEWS).drop("domain")
    with pytest.raises(InputError, match=r"\[domains.video\]"):
        built(tmp_path, items).stories()
    assert built(tmp_path, settings="[domains.video]\nstories = true").stories().height == 3
    assert built(tmp_path / "other", videos(3), did("ann", "music-0")).recommend("ann").height == 17
