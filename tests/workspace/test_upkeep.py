"""Refreshes, retrainings, exclusions, retention and what there is to watch."""

import errno
import os
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from tests.server.serving import EVENTS, ITEMS, configured
from tests.worlds import AFTER, at, built, did, ids, planted, planted_copy, share, tiny_model
from warmfeed import WorkspaceError
from warmfeed.build import lineage
from warmfeed.build.material import read_store
from warmfeed.build.warm import to_go_on_from
from warmfeed.store.served import Page

NEW = {"item_id": "music-new", "title": "guitar chorus melody", "tags": ["music"], "category": "indoors/music"}
TOGETHER = [event for fan in range(30) for event in did(f"new{fan}", "music-new", "travel-79", minute=AFTER)]
BOTS = [event for bot in range(40) for event in did(f"bot{bot}", "gaming-9", minute=100)]


@pytest.fixture
def workspace(tmp_path):
    with built(tmp_path, ITEMS, EVENTS) as workspace:
        yield workspace


@pytest.fixture
def trained(tmp_path_factory):
    with planted_copy(tmp_path_factory) as workspace:
        yield workspace


def build(workspace, **options):
    return workspace.build(effort="quick", only="feed", **options)


def test_a_refresh_links_new_items_and_replaces_only_the_last_refresh(trained):
    trained.import_([NEW], TOGETHER)
    assert trained.status()["backlog"] | {"reviews": 0} == {"events": 60, "items": 1, "media": 0, "reviews": 0}
    assert trained.recommend(recent=["music-new"], channel="swing", n=1)["item_id"].to_list() != ["travel-79"]
    assert trained.refresh()["items"] == planted().items.height + 1
    assert ids(trained.recommend(recent=["music-new"], channel="swing", n=1)) == ["travel-79"]
    assert share(trained.recommend("cricket-fan0", n=10, plain=True), "cricket") >= 0.8
    trained.refresh()
    status = trained.status()
    assert (status["snapshots"], status["backlog"]["events"], status["backlog"]["items"]) == ([1, 3], 0, 0)
    assert status["snapshot_age_seconds"] < status["training_age_seconds"]


def test_a_build_goes_on_from_the_served_model_and_ranks_as_one_from_nothing(trained):
    assert build(trained, items=[NEW], events=TOGETHER)["start"] == "warm"
    assert ids(trained.recommend(recent=["music-new"], channel="swing", n=1)) == ["travel-79"]
    assert share(trained.recommend("cricket-fan0", n=10, plain=True), "cricket") >= 0.8


@pytest.mark.parametrize("cause", ["age", "events", "settings", "exclusion", "asked"])
def test_a_build_starts_from_nothing_when_too_much_has_changed(trained, monkeypatch, cause):
    served, builder = trained.snapshots.manifest(1), trained.builder()
    assert to_go_on_from(builder, builder.served_tagger(), "quick")
    if cause == "age":
        monkeypatch.setattr(lineage.time, "time", lambda: served["lineage"]["since"] + 8 * 86400)
    elif cause == "events":
        trained.import_(events=planted().events.with_columns(pl.col("user_id") + "'"))
    elif cause == "settings":
        trained.settings = trained.settings.model_copy(update={"text_model": ""})
    elif cause == "exclusion":
        trained.exclude(1)
    builder = replace(trained.builder(), anew=cause == "asked")
    assert to_go_on_from(builder, builder.served_tagger(), "quick") is None


def test_a_full_disk_is_named_and_the_last_snapshot_serves_on(workspace, monkeypatch):
    def write(*_, **__):
        raise pl.exceptions.ComputeError(f"parquet: underlying IO error: {os.strerror(errno.ENOSPC)}")

    monkeypatch.setattr(pl.DataFrame, "write_parquet", write)
    with pytest.raises(WorkspaceError, match=r"disk of .* is full"):
        build(workspace)
    assert (workspace.status()["snapshots"], list(workspace.snapshots.folder.glob(".*"))) == ([1], [])
    assert workspace.recommend("music-fan0", n=5).height == 5


def test_there_is_nothing_to_refresh_before_a_build(tmp_path):
    with configured(tmp_path) as workspace:
        workspace.import_(ITEMS)
        with pytest.raises(WorkspaceError, match="Nothing has been built"):
            workspace.refresh()


@pytest.mark.parametrize("by", ["import", "time"])
def test_excluded_events_stay_stored_and_teach_nothing_until_that_is_undone(workspace, run, by):
    (number,) = workspace.import_(events=BOTS)["import"]
    assert run("imports")[0] | {"time": 0} == {
        "import": number,
        "time": 0,
        "source": "events",
        "events": 40,
        "excluded": False,
    }
    assert ids(workspace.trending(n=1)) == ["gaming-9"]
    which = ("--import", number) if by == "import" else ("--start", at(100).isoformat(), "--end", "2024-01-02")
    (exclusion,) = run("exclude", *which)
    assert ids(workspace.trending(n=1)) != ["gaming-9"]
    assert build(workspace)["events"] == len(EVENTS)
    assert workspace.export("events").height == len(EVENTS + BOTS)
    assert run("exclude", "--undo", exclusion["exclusion"]) == []
    assert build(workspace)["events"] == len(EVENTS + BOTS)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--import", 999), "no import 999"),
        (("--undo", 9), "no exclusion 9"),
        (("--start", "2024-01-01"), "both a start and an end"),
        (("--start", "2024-01-02", "--end", "2024-01-01"), "end after the start"),
        (("--start", "soon", "--end", "2024-01-01"), "must be times"),
    ],
)
def test_an_exclusion_that_makes_no_sense_is_refused(workspace, run, arguments, cause):
    assert cause in run("exclude", *arguments)
    assert workspace.exclude().is_empty()


@pytest.mark.parametrize("retention", ["", "[retention]\nevent_days = 30\nexpired_item_days = 30"])
def test_served_lists_are_always_pruned_and_events_and_items_only_by_a_retention(tmp_path, database_url, retention):
    now = datetime.now(UTC)
    old = [{"user_id": "u", "item_id": "old", "timestamp": now - timedelta(40)}]
    kept = [{"user_id": "u", "item_id": "new", "timestamp": now - timedelta(20)}, {"user_id": "u", "item_id": "any"}]
    items = [{"item_id": row["item_id"], "expires_at": row.get("timestamp")} for row in old + kept]
    with configured(tmp_path, database_url) as workspace:
        workspace.import_(items, old + kept)
        for days in (20, 40):
            name = str(days)
            page = Page(request_id=name, session=name, time=now - timedelta(days), kind="feed", items=())
            workspace.store.served.add([page])
    with configured(tmp_path, database_url, retention) as workspace:
        gone = int(bool(retention))
        assert workspace.prune() == {"served_lists": 1, "events": gone, "items": gone}
        assert workspace.import_(events=old + kept)["new"].sum() == 0
        for table in ("events", "items"):
            assert sorted(ids(workspace.export(table))) == ["any", "new", "old"][: 3 - gone]
        assert workspace.status()["events"] == 3 - gone


def test_an_item_is_pruned_only_once_every_snapshot_has_seen_it_expire(tmp_path):
    with built(tmp_path, ITEMS, EVENTS, settings="[retention]\nexpired_item_days = 7") as workspace:
        workspace.import_([{"item_id": "music-0", "expires_at": "2020-01-01"}])
        for _ in range(workspace.settings.build.keep_snapshots):
            assert workspace.prune()["items"] == 0
            assert "music-0" not in ids(workspace.trending())
            build(workspace)
        assert workspace.prune()["items"] == 1


def test_new_events_are_found_behind_one_from_the_future(trained):
    trained.import_(events=did("early", "music-0", minute=10**7))
    builder, model = trained.builder(), trained.live.refreshed().model
    model = replace(model, lineage=replace(model.lineage, trained_on=vars(trained.store.marks())))
    trained.import_([NEW], TOGETHER)
    material = read_store(trained.store, trained.settings, builder.tagging(model.tagger), None, before=model)
    assert material.new == pytest.approx(len(TOGETHER), abs=2)


def test_status_tells_lag_disk_and_a_language_whose_vectors_collapse(tmp_path, tmp_path_factory):
    alike = [{"item_id": f"a{n}", "title": f"{'ሰላም ' * 20}{n}", "language": "am"} for n in range(25)]
    events = [{"user_id": "u", "item_id": "a1", "timestamp": time.time() - 600}]
    with built(tmp_path, ITEMS.to_dicts() + alike, events, text_model=tiny_model(tmp_path_factory)) as workspace:
        status = workspace.status()
    assert status["poorly_served_languages"] == {"am": 25}
    assert 600 <= status["ingestion_lag_seconds"] < 900
    assert all(status["disk_bytes"][part] > 0 for part in ("store", "snapshots", "cache", "free"))
