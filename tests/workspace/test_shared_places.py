"""Snapshots and caches at URLs, and windows in shards."""

import gc
import json
import pickle

import numpy as np
import polars as pl
import pytest

from tests.worlds import TOPICS, did, new_workspace, planted, planted_copy, planted_folder, tiny_model, topic
from warmfeed import InputError, Workspace
from warmfeed.build.model import Model
from warmfeed.data.places import public
from warmfeed.encoders.runtime import TextModel
from warmfeed.feed.pipeline import Page
from warmfeed.recall import crowd
from warmfeed.recall.eligibility import Filters
from warmfeed.store import shards, window
from warmfeed.store.cache import VectorCache
from warmfeed.store.shared_cache import sharing
from warmfeed.workspace.lists import Asker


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
    with pytest.raises(InputError, match="already holds snapshots"):
        new_workspace(tmp_path / "careless", 'snapshot_folder = "s3://logs/snapshots"').restore(tmp_path / "backup")


def test_machines_add_to_a_shared_cache_and_do_without_one_that_is_out_of_reach(bucket, tmp_path, caplog):
    def held(machine, text, url="s3://logs/cache"):
        with sharing(tmp_path / machine, url):
            (cache := VectorCache(tmp_path / machine / "text.sqlite", "model")).put([text], [np.ones(2)])
        return len(list(cache.get([b"a", b"b", b"c", b"d", b"e"])))

    assert [held("one", b"a"), held("other", b"b"), held("one", b"c"), held("third", b"d")] == [1, 2, 3, 4]
    assert held("third", b"e", "s3://mistyped/cache") == 5
    assert "s3://mistyped/cache cannot be used" in caplog.text


def test_a_mistyped_url_is_no_folder_and_no_message_has_a_key(tmp_path):
    for place in ("s3:/bucket/site", "simplecache::s3://bucket/site"):
        with pytest.raises(InputError, match="neither a folder nor a plain URL"):
            new_workspace(tmp_path, f'snapshot_folder = "{place}"')
    assert public('"s3://id:se/cret@bucket/x?sig=1" failed') == '"s3://bucket/x" failed'
    assert public("http://host:80/@name/a.csv") == "http://host:80/@name/a.csv"


def test_a_pipeline_that_is_sent_elsewhere_gives_the_same_feeds_after_later_events(tmp_path_factory):
    with planted_copy(tmp_path_factory) as workspace:
        workspace.import_(events=planted().events.tail(2_000).with_columns(pl.col("user_id") + "'"))
        lister = workspace._lister()
        batch = lister.batch(askers := [Asker(user_id) for user_id in planted().events["user_id"].unique()])
    asked = batch, lister.gate(askers, Filters(), batch.seen), Page()
    here, there = (one.feed(*asked).items for one in (lister.pipeline, pickle.loads(pickle.dumps(lister.pipeline))))
    assert all(map(np.array_equal, here, there))


def test_times_are_told_from_all_shards_though_the_first_is_empty(tmp_path):
    user = pl.DataFrame({"user_id": list("abcdef")}).filter(shards.shard_of(2) == 1)["user_id"][0]
    with new_workspace(tmp_path, "[build]\nshard_events = 1000") as workspace:
        report = workspace.build(events=did(user, *(f"v{n % 50}" for n in range(1_500))), effort="quick")
        assert (report["events"], workspace.snapshots.manifest(1)["reading"]["timed"]) == (1_500, True)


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
    (abandoned := tmp_path / "cache" / f"window-1-{'0' * 32}").mkdir(parents=True)
    (abandoned / "1-0.parquet").touch()
    with new_workspace(tmp_path) as workspace:
        workspace.import_(events=planted().events.filter(event="click"))
        asked = workspace.store.marks().events, size, []
        spool = shards.Spool(str(tmp_path / "cache"), 4, 400, pl.lit(False))
        whole, own = (workspace.store.windows.read(*asked, given).events for given in (None, spool))
        workspace.prune()
    parts = [own, *(shard.read() for shard in spool.written()[0])]
    assert sorted(seq for part in parts for seq in part["seq"]) == sorted(whole["seq"])
    assert sum(part["user_id"].n_unique() for part in parts) == whole["user_id"].n_unique()
    assert (len(parts), abandoned.exists()) == (4, False)
