"""The verbs of a running site, the same from Python and from the command line."""

import numpy as np
import pytest

from tests.worlds import AFTER, at, built, did, ids, planted, planted_copy, share, videos
from warmfeed import InputError, NotFoundError, WorkspaceError
from warmfeed.store.served import Page
from warmfeed.store.snapshots import Contents

EXPERIMENT = """
[experiment]
name = "launch"
arms = { old = { own_feed = true }, usual = {}, bare = { plain = true }, popular = { channel = "trending" } }
"""
EVENTS = did("ann", "music-0") + did("bob", "music-0", "music-1") + did("cy", "travel-0", "travel-1")


@pytest.fixture
def workspace(tmp_path):
    with built(tmp_path, videos(8), EVENTS, settings=EXPERIMENT) as workspace:
        yield workspace


def test_rank_orders_known_candidates_once_each_with_what_was_seen_last(workspace, run):
    candidates = ["music-0", "gaming-7", "unknown", "music-1", "gaming-7"]
    ranked = workspace.rank("ann", candidates)
    assert (ids(ranked), ranked["rank"].to_list()) == (["music-1", "gaming-7", "music-0"], [1, 2, 3])
    assert run("rank", "ann", *candidates) == ranked.to_dicts()
    assert workspace.rank("ann", []).columns == ranked.columns


def test_rank_follows_recent_items(workspace, run):
    candidates = ["cooking-7", "gaming-7"]
    for liked, first in ("cooking-0", "cooking-7"), ("gaming-0", "gaming-7"):
        assert ids(workspace.rank(None, candidates, recent=[liked]))[0] == first
        assert run("rank", "stranger", *candidates, "--recent", liked)[0]["item_id"] == first


def test_recent_items_make_a_feed_with_no_user_and_are_not_stored(workspace, run):
    feed = workspace.recommend(recent=["gaming-1", "gaming-0"], n=5, plain=True)
    assert share(feed, "gaming") == 1
    assert not {"gaming-0", "gaming-1"} & set(ids(feed))
    assert run("recommend", "--recent", "gaming-1", "--recent", "gaming-0", "-n", 5, "--plain") == feed.to_dicts()
    assert workspace.status()["events"] == len(EVENTS)


def test_recent_items_add_to_a_users_history(workspace):
    feed = workspace.recommend("ann", recent=["gaming-0"], n=8)
    assert min(share(feed, "gaming"), share(feed, "music")) >= 0.25


def test_an_arms_feed_can_be_seen_before_the_experiment_runs(workspace, run):
    for arm, asked in {"usual": {}, "bare": {"plain": True}, "popular": {"channel": "trending"}}.items():
        feed = workspace.recommend("ann", **asked).to_dicts()
        assert workspace.recommend("ann", arm=arm).to_dicts() == run("recommend", "ann", "--arm", arm) == feed
    for arm in "old", "missing":
        assert f"no arm {arm!r}" in run("recommend", "ann", "--arm", arm)


def test_an_experiments_report_is_the_same_from_the_command_line(workspace, run):
    assert "No feed has been served" in run("experiment")
    labels = {"user_id": "ann", "experiment": "launch", "arm": "usual", "history": 1}
    page = Page(request_id="r", session="r", time=at(10), kind="feed", items=("music-1", "music-2"), **labels)
    workspace.store.served.add([page])
    workspace.import_(events=did("ann", "music-1", minute=11))
    rows = run("experiment")
    assert rows == run("experiment", "launch") == workspace.experiment().to_dicts()
    assert (rows[0]["arm"], rows[0]["click_rate"]) == ("usual", 0.5)


def test_a_rollback_holds_through_builds_and_keeps_later_changes_until_it_is_released(workspace, run):
    workspace.build([{"item_id": "later"}, {"item_id": "music-2", "hidden": True}], effort="quick")
    workspace.store.delete_items(["music-3"])
    assert run("rollback") == [{"snapshot": 1, "pinned": True, "snapshots": [1, 2]}]
    for _ in range(3):
        workspace.build(effort="quick")
    status = workspace.status()
    assert (status["snapshot"], status["pinned"], status["snapshots"]) == (1, True, [1, 3, 4, 5])
    assert set(ids(workspace.trending(n=100))) ^ set(ids(videos(8))) == {"later", "music-2", "music-3"}
    assert run("rollback", "--to", 4)[0]["snapshot"] == 4
    assert workspace.rollback()["snapshot"] == 3
    assert run("rollback", "--release")[0]["snapshot"] == workspace.status()["snapshot"] == 5


def test_a_rollback_that_cannot_be_made_says_why_and_pins_nothing(workspace, run):
    assert run("rollback") == "Error: There is no earlier snapshot. Those that are kept: 1."
    with pytest.raises(NotFoundError, match="no snapshot 7"):
        workspace.rollback(7)
    with pytest.raises(InputError, match="not both"):
        workspace.rollback(1, release=True)
    assert not workspace.status()["pinned"]


def test_a_forgotten_user_is_a_stranger_at_once_and_leaves_the_models_at_the_next_build(workspace, run):
    def linked():
        return ids(workspace.recommend(recent=["travel-0"], channel="transitions"))

    workspace.import_(users=[{"user_id": "cy", "interests": ["gaming"]}])
    assert linked() == ["travel-1"]
    assert run("forget", "cy")[0]["events"] == 2
    assert "cy" not in [*workspace.export("events")["user_id"], *workspace.export("users")["user_id"]]
    assert ids(workspace.recommend("cy")) == ids(workspace.recommend("stranger"))
    workspace.build(effort="quick")
    assert linked() == []
    with pytest.raises(NotFoundError, match="'cy' was not found"):
        workspace.forget("cy")


def test_a_build_on_a_log_gone_wrong_is_refused_as_clearly_worse_and_one_on_a_sound_log_is_not(tmp_path_factory):
    items = np.random.default_rng(2).choice(ids(planted().items), 6000).tolist()
    with planted_copy(tmp_path_factory) as workspace:
        assert workspace.build(effort="quick", only="feed", unless_worse=True)["snapshot"] == 2
        # A broken tracker: every click has a new user, and any item.
        noise = [{"user_id": f"bot{n}", "item_id": item, "timestamp": at(AFTER + n)} for n, item in enumerate(items)]
        with pytest.raises(WorkspaceError, match=r"not published.*NDCG@10"):
            workspace.build(events=noise, effort="quick", only="feed", unless_worse=True)
        assert workspace.status()["snapshots"] == [1, 2]


def test_a_snapshot_of_the_first_release_serves_the_same_feeds(tmp_path):
    workspace = built(tmp_path, videos(5), did("ann", "music-0"))
    feed, contents = workspace.recommend("ann"), workspace.snapshots.read(1)
    manifest = {key: value for key, value in contents.manifest.items() if key != "tagger"}
    arrays = {name: array for name, array in contents.arrays.items() if not name.startswith("terms.")}
    workspace.snapshots.publish(Contents(manifest, contents.catalog.drop("predicted"), arrays), keep=1)
    assert workspace.recommend("ann").equals(feed)
    assert workspace.tag(title="#new")["tag"].to_list() == ["new"]
