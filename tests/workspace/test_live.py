"""What is stored after a build takes effect with no rebuild."""

from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from tests.worlds import AFTER, at, built, did, ids, planted, planted_copy, share, tiny_model, videos
from warmfeed import NotFoundError, Workspace


@pytest.fixture
def trained(tmp_path_factory):
    with planted_copy(tmp_path_factory) as workspace:
        workspace.trending()
        yield workspace


@pytest.fixture
def small(tmp_path):
    with built(tmp_path, videos(6), did("ann", "music-0") + did("bob", "music-0", "music-1")) as workspace:
        workspace.trending()
        yield workspace


def with_vectors(size):
    """Vectors that pair each music video with the cooking video of the same number."""
    rows = [(f"{name}-{number}", number) for name in ("music", "cooking") for number in range(3)]
    return [{"item_id": item, "vector": [float(at == number) for at in range(size)]} for item, number in rows]


def test_two_likes_of_a_new_user_shape_their_next_feed(trained):
    assert share(trained.recommend("newcomer"), "science") < 0.5
    trained.import_(events=did("newcomer", "science-0", "science-1", event="like", minute=AFTER))
    assert share(trained.recommend("newcomer"), "science") >= 0.7
    assert (trained.status()["snapshot"], trained.status()["events_since_build"]) == (1, 2)


def test_an_item_titled_like_an_old_one_has_neighbours_and_reaches_feeds(trained):
    title = planted().items.filter(item_id="travel-0")["title"].item()
    trained.import_(items=[{"item_id": "travel-new", "title": f"{title} again"}])
    assert "travel-0" in ids(trained.similar("travel-new", n=3))
    assert "travel-new" in ids(trained.similar("travel-0", n=60))
    trained.import_(events=did("newcomer", "travel-0", minute=AFTER))
    assert "travel-new" in ids(trained.recommend("newcomer", n=60))


def test_hiding_deleting_and_expiring_take_effect_at_once_and_pages_stay_full(small):
    gone = hidden, deleted, expired = ids(small.recommend("ann", plain=True))[:3]
    small.import_(items=[{"item_id": hidden, "hidden": True}, {"item_id": expired, "expires_at": at(30)}])
    small.store.delete_items([deleted])
    assert expired in ids(small.recommend("ann"))
    small.import_(events=did("bob", "travel-0", minute=60))
    for found in (small.recommend("ann"), small.trending()):
        assert found.height == 20
        assert not set(gone) & set(ids(found))
    assert not set(gone) & set(ids(small.similar("music-0")))
    with pytest.raises(NotFoundError):
        small.similar(deleted)
    small.import_(items=[{"item_id": hidden, "hidden": False}])
    assert hidden in ids(small.recommend("ann"))


def test_changed_tags_interests_and_triples_take_effect_at_once(small):
    small.import_(
        items=[{"item_id": "travel-3", "tags": "knots"}],
        users=[{"user_id": "cy", "interests": "knots"}],
        graph=[{"head": item, "relation": "filmed in", "tail": "Goa"} for item in ("music-0", "science-2")],
    )
    assert ids(small.trending(tag="knots")) == ids(small.recommend("cy", n=1)) == ["travel-3"]
    assert "travel-3" not in ids(small.trending(tag="travel"))
    (linked,) = small.recommend("ann", channel="graph").rows(named=True)
    assert linked["item_id"] == "science-2"
    assert "Goa" in linked["reason"]


@pytest.mark.parametrize("rebuild", [False, True], ids=["live", "built between"])
def test_events_that_come_before_their_item_count_when_it_arrives(small, rebuild):
    small.import_(events=[row for user in range(6) for row in did(f"early{user}", "late", minute=10)])
    if rebuild:
        small.build(effort="quick")
    assert "late" not in ids(small.trending(n=100))
    small.import_(items=[{"item_id": "late", "tags": "gaming"}])
    assert ids(small.trending())[0] == "late"
    assert share(small.recommend("early0", n=5, plain=True), "gaming") == 1


def test_with_no_items_table_new_events_define_new_items(tmp_path):
    with built(tmp_path, events=did("ann", "a") + did("bob", "a", "b")) as workspace:
        assert ids(workspace.recommend("ann")) == ["b"]
        workspace.import_(events=did("bob", "c", minute=5))
        assert ids(workspace.recommend("ann")) == ["b", "c"]
        workspace.import_(items=[{"item_id": "b", "hidden": True}])
        assert ids(workspace.recommend("ann")) == ["c"]
        workspace.build(effort="quick")
        assert ids(workspace.recommend("ann")) == ["c"]


def test_vectors_that_first_appear_after_a_build_are_used_from_the_next(small):
    small.import_(items=with_vectors(3))
    assert small.recommend("ann").height == 20
    small.build(effort="quick")
    assert ids(small.recommend("ann", channel="vectors"))[0] == "cooking-0"


def test_vectors_that_change_size_after_a_build_do_not_stop_the_feed(small):
    small.build(with_vectors(3), effort="quick")
    small.trending()
    small.import_(items=with_vectors(5))
    assert small.recommend("ann").height == 20
    with Workspace(small.path) as reopened:
        assert reopened.recommend("ann").height == 20
    small.build(effort="quick")
    assert ids(small.recommend("ann", channel="vectors"))[0] == "cooking-0"


def test_titles_that_first_appear_after_a_build_are_matched_by_their_words(tmp_path, tmp_path_factory):
    items = videos(3).select("item_id", "title")
    with built(tmp_path, items.drop("title"), text_model=tiny_model(tmp_path_factory)) as workspace:
        workspace.import_(items=items)
        assert share(workspace.similar("music-0", n=1), "music") == 1


def test_live_items_are_encoded_by_the_snapshots_model_whatever_the_settings_now_say(trained):
    (trained.path / "warmfeed.toml").write_text('text_model = ""')
    with Workspace(trained.path) as reopened:
        reopened.import_([{"item_id": "new", "title": "guitar chorus melody"}], did("cy", "new", minute=AFTER))
        assert share(reopened.recommend("cy", channel="embedding", n=5), "music") == 1


def test_an_open_workspace_follows_what_another_stores_and_builds(small):
    with Workspace(small.path) as other:
        other.import_(events=did("ann", "music-1", minute=9))
        assert "music-1" not in ids(small.recommend("ann"))
        other.build(events=did("cy", "music-1", "travel-5", minute=10), effort="quick")
    assert ids(small.recommend("ann", channel="neighbours")) == ["travel-5"]


def test_catching_up_in_steps_gives_what_catching_up_at_once_does(small):
    for step in range(4):
        small.import_(
            [{"item_id": f"new-{step}", "tags": "music"}], did(f"u{step}", "music-2", "new-1", minute=9 * step)
        )
        stepwise = small.trending(n=100).sort("item_id")
    with Workspace(small.path) as reopened:
        at_once = reopened.trending(n=100).sort("item_id")
    assert ids(stepwise) == ids(at_once)
    assert stepwise["score"].to_list() == pytest.approx(at_once["score"].to_list(), abs=1e-6)


def test_threads_may_import_and_ask_at_once(small):
    def visit(number):
        small.import_([{"item_id": f"new-{number}", "tags": "music"}], did(f"u{number}", "music-3"))
        return small.recommend(f"u{number}", n=100)

    with ThreadPoolExecutor(3) as pool:
        feeds = list(pool.map(visit, range(6)))
    assert all(f"new-{number}" in ids(feed) for number, feed in enumerate(feeds))
    assert "music-3" not in ids(pl.concat(feeds))
