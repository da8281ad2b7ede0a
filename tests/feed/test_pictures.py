"""Feeds of items that only their pictures tell apart, and re-uploads."""

import shutil

import pytest
from PIL import Image, ImageOps

from tests.pictures import clip, cover, scene, seeing
from tests.worlds import TOPICS, did, tiny_model, topic
from warmfeed.demo.drawings import write_clip

TITLE = "sharing a video"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictured")
    items = [
        {"item_id": f"{name}-{n}", "title": TITLE, "cover": cover(folder, name, 10 * kind + n)}
        for kind, name in enumerate(TOPICS)
        for n in range(5)
    ]
    items += [{"item_id": "music-clip", "title": "my guitar", "author": "maker", "video": clip(folder, "music", 1)}]
    with seeing(folder / "site", tmp_path_factory, text_model=tiny_model(tmp_path_factory)) as workspace:
        workspace.build(items, [*did("fan", "music-0", "music-1"), *did("other", "music-clip")], effort="quick")
    return workspace.path


@pytest.fixture
def site(built, tmp_path, tmp_path_factory):
    """Opens a copy with more items, whose media is read but for which nothing is built."""

    def opened(*items, settings=""):
        folder = shutil.copytree(built, tmp_path / "site")
        workspace = seeing(folder, tmp_path_factory, settings, tiny_model(tmp_path_factory))
        if items:
            workspace.import_(list(items))
            workspace.media()
        return workspace

    return opened


def listed(rows):
    return rows["item_id"].to_list()


def test_items_with_one_title_are_near_by_their_pictures(site):
    workspace = site()
    assert set(map(topic, listed(workspace.similar("travel-0", n=4)))) == {"travel"}
    assert set(map(topic, listed(workspace.recommend("fan", n=3, channel="embedding")))) == {"music"}
    assert list(map(topic, listed(workspace.recommend("fan", n=4, plain=True)))).count("music") >= 3


def test_a_new_item_with_no_text_joins_by_its_frames_without_a_build(site, tmp_path):
    workspace = site({"item_id": "new", "video": clip(tmp_path, "gaming", 7)})
    assert set(map(topic, listed(workspace.similar("new", n=4)))) == {"gaming"}


@pytest.mark.parametrize("change", [lambda frame: frame.resize((144, 96)), ImageOps.mirror], ids=["larger", "mirrored"])
def test_a_re_upload_never_appears_beside_its_original_nor_after_it(site, tmp_path, change):
    frames = (change(scene("music", 10**6 + 10 + number // 6)) for number in range(3, 24))
    again = {"video": str(write_clip(tmp_path / "again.mp4", frames, 30)), "cover": cover(tmp_path, "travel", 99)}
    workspace, pair = site({"item_id": "copy", "title": "look at this", **again}), {"music-clip", "copy"}
    for rows in workspace.recommend("fan", n=50), workspace.trending(n=50), workspace.similar("music-0", n=50):
        assert len(pair.intersection(listed(rows))) == 1
    assert workspace.trending(n=50).height == 31
    for rows in (
        workspace.similar("music-clip", n=50),
        workspace.recommend("other", n=50),
        workspace.recommend("fan", n=50, exclude=["copy"]),
    ):
        assert not pair.intersection(listed(rows))
    assert pair <= set(listed(workspace.recommend("fan", n=50, plain=True)))


def test_a_pinned_copy_is_the_one_that_stays(site, tmp_path):
    rule = '[[rules]]\naction = "pin"\nitem_id = "copy"'
    feed = listed(site({"item_id": "copy", "video": clip(tmp_path, "music", 1)}, settings=rule).recommend("fan", n=50))
    assert (feed[0], "music-clip" in feed) == ("copy", False)


def test_a_placeholder_the_cover_of_a_series_and_a_blank_picture_make_no_copies(site, tmp_path):
    Image.new("RGB", (96, 64)).save(black := tmp_path / "black.png")
    placeholder, series = cover(tmp_path, "science", 77), cover(tmp_path, "cooking", 78)
    items = [{"item_id": f"story-{n}", "title": "Evening news", "cover": placeholder} for n in range(6)]
    items += [{"item_id": f"part-{n}", "title": f"part {n}", "author": "a", "cover": series} for n in range(2)]
    items += [{"item_id": f"dark-{n}", "cover": str(black)} for n in range(2)]
    assert {item["item_id"] for item in items} <= set(listed(site(*items).trending(n=100)))


def test_a_stock_photo_makes_copies_of_articles_only_under_one_title(site, tmp_path):
    titles, photo = ["rates rise", "bank fails", "Rates rise"], cover(tmp_path, "science", 79)
    items = [{"item_id": str(n), "title": title, "domain": "news", "cover": photo} for n, title in enumerate(titles)]
    assert site(*items).trending(domain="news").height == 2


def test_a_hundred_copies_of_what_is_most_liked_leave_the_lists_full(site, tmp_path):
    video = clip(tmp_path, "music", 1)
    workspace = site(*({"item_id": f"copy-{n}", "video": video} for n in range(100)))
    workspace.import_(events=[event for n in range(100) for event in did(f"viewer-{n}", f"copy-{n}", minute=60)])
    for rows in workspace.trending(n=10), workspace.recommend("newcomer", n=10), workspace.similar("music-0", n=10):
        assert (rows.height, rows["item_id"].str.contains("copy|clip").sum() <= 1) == (10, True)
    assert workspace.similar("copy-0", n=4).height == 4


def test_copies_can_be_kept(site, tmp_path):
    workspace = site({"item_id": "copy", "video": clip(tmp_path, "music", 1)}, settings="[media]\ndrop_copies = false")
    assert workspace.trending(n=50).height == 32


def test_memes_fall_into_image_clusters_that_give_them_an_audience_and_a_category(tmp_path, tmp_path_factory):
    items = [
        {"item_id": f"{name}-{n}", "cover": cover(tmp_path, name, 100 * kind + n), "category": name}
        for kind, name in enumerate(TOPICS[:2])
        for n in range(55)
    ]
    workspace = seeing(tmp_path / "site", tmp_path_factory)
    workspace.build(
        items,
        [row for n in range(110) for row in did(f"{items[n]['item_id']}-fan", items[n]["item_id"])],
        effort="quick",
    )
    assert all(len({*map(topic, some)}) == 1 for some in workspace.clusters()["item_ids"])
    workspace.import_([{"item_id": f"meme{n}", "cover": cover(tmp_path, "cooking", 900 + n)} for n in range(5)])
    workspace.media()
    memes = workspace.export("signals").tail(5)
    assert memes["image_cluster"].str.starts_with("pictures: ").all()
    assert set(memes["category"]) - {None} == {"cooking"}
    assert {*map(topic, workspace.audience("meme0", n=10)["user_id"])} == {"cooking"}

    labels = [{"cover": item["cover"], "label": item["category"] == "cooking"} for item in items]
    assert workspace.learn("poor_cover", labels)["holdout_accuracy"] == 1
    asked = [{"item_id": name, "cover": cover(tmp_path, name, 990)} for name in TOPICS[:2]]
    assert workspace.analyze(asked)["causes"].to_list() == [[], ["poor_cover"]]
