import json
import shutil

import polars as pl
import pytest

from tests.worlds import built, did, ids, new_workspace, share, tiny_model, videos
from warmfeed import BusyError, InputError, ModelError, Workspace, WorkspaceError

EVENTS = did("ann", "music-0") + did("bob", "music-0", "music-1")


@pytest.fixture
def workspace(tmp_path):
    with built(tmp_path / "site", videos(3), EVENTS) as opened:
        yield opened


def manifest_of(workspace):
    (path,) = workspace.snapshots.folder.glob("*/manifest.json")
    return path


def test_building_from_nothing_says_so_and_makes_no_folder(tmp_path):
    with pytest.raises(WorkspaceError, match=r"nothing to build from.*--items"):
        Workspace(tmp_path / "site").build()
    assert not (tmp_path / "site").exists()


def test_searches_alone_are_nothing_to_build_from(tmp_path):
    with new_workspace(tmp_path) as workspace, pytest.raises(WorkspaceError, match="nothing to build from"):
        workspace.build(events=[{"user_id": "ann", "query": "noodles", "event": "search"}])


def test_asking_before_a_build_says_to_build(tmp_path):
    with new_workspace(tmp_path) as workspace:
        with pytest.raises(WorkspaceError, match=r"no workspace.*warmfeed build"):
            workspace.recommend("ann")
        workspace.import_(videos(1))
        with pytest.raises(WorkspaceError, match=r"Nothing has been built.*warmfeed build"):
            workspace.recommend("ann")


def test_an_unknown_effort_is_refused_with_the_known_ones(workspace):
    with pytest.raises(InputError, match="quick, standard, thorough"):
        workspace.build(effort="heroic")


def test_building_again_from_the_same_rows_gives_the_same_feed(workspace):
    before = workspace.recommend("ann")
    report = workspace.build(videos(3), EVENTS, effort="quick")
    assert [report[key] for key in ("snapshot", "items", "events", "users")] == [2, 18, 3, 2]
    assert workspace.recommend("ann").equals(before)


def test_only_as_many_snapshots_are_kept_as_the_settings_say(tmp_path):
    with built(tmp_path, videos(1), settings="[build]\nkeep_snapshots = 2") as workspace:
        for _ in range(2):
            workspace.build(effort="quick")
        assert workspace.snapshots.numbers() == [2, 3]


def test_a_second_build_is_turned_away_while_the_first_runs_and_feeds_go_on(workspace, monkeypatch):
    def publish_after_a_rival_has_tried(*arguments):
        with Workspace(workspace.path) as rival:
            with pytest.raises(BusyError, match="Another build is running"):
                rival.build([{"item_id": "new"}])
            meanwhile.extend(ids(rival.recommend("ann")))
        return publish(*arguments)

    meanwhile, publish = [], workspace.snapshots.publish
    monkeypatch.setattr(workspace.snapshots, "publish", publish_after_a_rival_has_tried)
    assert workspace.build(effort="quick")["snapshot"] == 2
    assert len(meanwhile) == 17
    assert "new" not in meanwhile


def test_a_failed_build_leaves_the_old_snapshot_serving_and_the_lock_free(workspace, tmp_path):
    before = workspace.recommend("ann")
    (tmp_path / "no-model").mkdir()
    with new_workspace(workspace.path, text_model=tmp_path / "no-model") as broken:
        with pytest.raises(ModelError):
            broken.build()
        assert broken.status()["snapshot"] == 1
        assert broken.recommend("ann").equals(before)
    assert workspace.build(effort="quick")["snapshot"] == 2


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda manifest: json.dumps(manifest | {"format": 0}), "format 0"),
        (lambda manifest: json.dumps(manifest)[:50], "cannot be read"),
    ],
    ids=["another format", "cut short"],
)
def test_a_snapshot_that_cannot_be_served_says_so_and_a_build_mends_it(workspace, damage, message):
    path = manifest_of(workspace)
    path.write_text(damage(json.loads(path.read_text())))
    with pytest.raises(WorkspaceError, match=rf"{message}.*warmfeed build"):
        workspace.recommend("ann")
    workspace.build(effort="quick")
    assert ids(workspace.recommend("ann"))[0] == "music-1"


def test_a_build_leaves_a_later_releases_snapshot_alone_though_it_came_after_the_workspace_was_opened(workspace):
    path = manifest_of(workspace)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 999}))
    with pytest.raises(WorkspaceError, match="newer release"):
        workspace.build(effort="quick")
    assert workspace.snapshots.numbers() == [1]


def test_a_workspace_that_holds_its_model_can_be_moved(tmp_path, tmp_path_factory):
    shutil.copytree(tiny_model(tmp_path_factory), tmp_path / "here" / "model")
    built(tmp_path / "here", videos(3), EVENTS, text_model="model").close()
    with Workspace((tmp_path / "here").rename(tmp_path / "there")) as moved:
        moved.import_([{"item_id": "music-new", "title": "guitar chorus melody drummer concert rhythm"}])
        assert "music-new" in ids(moved.recommend("ann", channel="embedding", n=3))


def test_a_build_reads_its_window_and_each_users_last_likes(tmp_path):
    dormant = did("dormant", *(f"travel-{number}" for number in range(40)))
    first = did("first", *(f"travel-{number}" for number in range(40)), event="impression", minute=-100)
    recent = [row for user in range(20) for row in did(f"u{user}", "music-0", "music-1", minute=1000)]
    events = first + dormant + recent + did("ann", "travel-39", minute=2000)
    with built(tmp_path, videos(40), events, settings="[build]\nwindow_events = 41") as workspace:
        assert workspace.status()["build"]["events"] < len(events) - 20
        linked = ids(workspace.recommend("ann", channel="neighbours", n=50))
        assert "travel-38" in linked
        assert "travel-0" not in linked
        feed = workspace.recommend("dormant", n=1000, plain=True)
        assert (feed.height, share(feed, "travel")) == (200, 0)


def test_a_user_with_ten_thousand_events_gets_a_page_of_what_they_have_not_seen(tmp_path):
    items = pl.DataFrame({"item_id": range(1100), "tags": "all"})
    events = pl.DataFrame({"user_id": "glutton", "item_id": [number % 1000 for number in range(10_000)]})
    with built(tmp_path, items, events) as workspace:
        feed = workspace.recommend("glutton")
    assert feed.height == 20
    assert feed["item_id"].cast(int).min() >= 1000
