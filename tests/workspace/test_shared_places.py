"""Snapshots and caches at URLs, and windows in shards."""

import gc
import json

import numpy as np
import polars as pl
import pytest

from tests.worlds import TOPICS, did, new_workspace, planted, planted_folder, tiny_model, topic
from warmfeed import Workspace
from warmfeed.build.model import Model
from warmfeed.encoders.runtime import TextModel
from warmfeed.recall import crowd
from warmfeed.store import shards, window


def test_another_machine_serves_the_snapshot_and_encodes_nothing_again(bucket, tmp_path, tmp_path_factory, monkeypatch):
    settings = 'snapshot_folder = "s3://logs/snapshots"\nshared_cache = "s3://logs/cache"\n'
    settings += f"database_url = {json.dumps(f'sqlite:///{tmp_path}/store')}"
    one, other = (new_workspace(tmp_path / name, settings, tiny_model(tmp_path_factory)) for name in ("one", "other"))
    with one, other:
        one.build(planted().items, planted().events.head(300), effort="quick", only="feed")
        user = planted().events["user_id"][0]
        assert other.recommend(user).equals(one.recommend(user))
        monkeypatch.delattr(TextModel, "encode")
        assert other.build(effort="quick", only="feed", anew=True)["snapshot"] == 2
        other.backup(tmp_path / "backup")
    with Workspace(tmp_path / "restored") as restored:
        assert restored.restore(tmp_path / "backup")["snapshot"] == 2
        assert (restored.settings.snapshot_folder, restored.settings.shared_cache) == ("snapshots", None)


def test_a_window_in_shards_counts_everyone_and_is_never_held_whole(tmp_path, tmp_path_factory, monkeypatch):
    world, held, tally = planted(), [], crowd._tally
    monkeypatch.setattr(window, "PAGE", 500)
    monkeypatch.setattr(crowd, "_tally", lambda *given: held.append((found := tally(*given)).events) or found)
    with new_workspace(tmp_path, f"[build]\nshard_events = {world.events.height // 3 + 1}") as workspace:
        report = workspace.build(world.items, world.events, effort="quick", only="feed")
        assert (report["events"], report["users"]) == (world.events.height, world.events["user_id"].n_unique())
        assert max(held) < world.events.height / 2
        whole, ours = (
            Model.unpacked(one.snapshots.read(1)).pipeline.sources
            for one in (Workspace(planted_folder(tmp_path_factory)), workspace)
        )
        for count in ("fans", "shown", "strength", "debut", "now"):
            assert np.allclose(getattr(ours.activity, count), getattr(whole.activity, count), equal_nan=True)
        fans = pl.DataFrame({"user_id": [f"{TOPICS[user % len(TOPICS)]}-fan{user}" for user in range(60)]})
        for channel in (None, "neighbours"):
            lists = workspace.recommend(requests=fans, n=5, plain=True, channel=channel)
            assert np.mean([topic(user) == topic(item) for user, item in lists["user_id", "item_id"].rows()]) > 0.8

        workspace.import_(events=[row for user in "abcdef" for row in did(user, "music-0", minute=10**5)])
        assert workspace.refresh()["events"] == world.events.height + 6
    gc.collect()
    assert not list(tmp_path.glob("cache/window-*"))


@pytest.mark.parametrize("size", [700, 10_000])
def test_shards_hold_each_event_of_the_window_once_and_users_whole(tmp_path, monkeypatch, size):
    monkeypatch.setattr(window, "PAGE", 300)
    (abandoned := tmp_path / "shards" / f"window-1-{'0' * 32}").mkdir(parents=True)
    (abandoned / "1-0.parquet").touch()
    with new_workspace(tmp_path) as workspace:
        workspace.import_(events=planted().events.filter(event="click"))
        asked = workspace.store.marks().events, size, []
        spool = shards.Spool(str(tmp_path / "shards"), 4, 400, pl.lit(False))
        whole, own = (workspace.store.windows.read(*asked, given).events for given in (None, spool))
    parts = [own, *(shard.read() for shard in spool.written()[0])]
    assert sorted(seq for part in parts for seq in part["seq"]) == sorted(whole["seq"])
    assert sum(part["user_id"].n_unique() for part in parts) == whole["user_id"].n_unique()
    assert (len(parts), abandoned.exists()) == (4, False)
