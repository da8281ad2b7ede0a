"""Scheduled rebuilds, rollback, and several servers on one database."""

import gc
import json
import os
import subprocess
import weakref
from contextlib import contextmanager
from threading import Event, Thread

import pytest

from tests.server.serving import EVENTS, ITEMS, configured, eventually, from_now, ids, in_process
from tests.worlds import tiny_model, videos
from warmfeed.server import children, follower

OFTEN = "rebuild_minutes = 0.001"
one_database = pytest.mark.parametrize("new_database_url", ["sqlite"], indirect=True)


@pytest.fixture
def builders(monkeypatch):
    """The processes that servers start, each with its environment."""
    started = []

    class Noted(subprocess.Popen):
        def __init__(self, command, **options):
            super().__init__(command, **options)
            if "--unless-worse" in command:
                self.environment = options["env"]
                started.append(self)

    monkeypatch.setattr(children.subprocess, "Popen", Noted)
    return started


@contextmanager
def traffic(api):
    """Asks for feeds throughout, and holds that each was full and personal."""
    answers, enough = [], Event()

    def ask():
        while not enough.wait(0.02):
            try:
                page = api.feed("music-fan0", n=10)
                answers.append((len(page["items"]), page["fallback"]))
            except Exception as error:
                answers.append(error)

    thread = Thread(target=ask)
    thread.start()
    try:
        yield
        so_far = len(answers)
        eventually(lambda: len(answers) > so_far + 1)
    finally:
        enough.set()
        thread.join()
    assert set(answers) == {(10, False)}


def last_rebuild(api):
    return eventually(lambda: api.get("/v1/status").get("last_rebuild"))


@pytest.fixture
def pair(usual_site, start, tmp_path, database_url):
    """Two servers with a workspace each, on one database and one snapshot folder."""

    def servers(**settings):
        first = usual_site(**settings)
        second = configured(tmp_path / "second", database_url, 'snapshot_folder = "../site/snapshots"', **settings)
        return start(first), start(second.path)

    return servers


def test_one_of_two_servers_rebuilds_at_low_priority_and_both_swap_with_no_failed_request(pair, builders):
    one, other = pair(server=OFTEN)
    with traffic(one), traffic(other):
        other.record("ann", "music-0")
        builder = eventually(lambda: builders)[0]
        eventually(lambda: os.getpriority(os.PRIO_PROCESS, builder.pid) == 19)
        eventually(lambda: one.snapshot() == other.snapshot() == 2)
    assert last_rebuild(one)["published"]
    assert one.get("/v1/status")["events_since_build"] == 0
    assert [process.environment["WARMFEED_THREADS"] for process in builders] == ["1"]


def test_writes_takedowns_and_cursors_pass_between_two_servers(pair):
    one, other = pair()
    one.post("items", [{"item_id": "posted"}])
    eventually(lambda: "posted" in other.everything())
    one.call("DELETE", "/v1/items/posted")
    other.call("PATCH", "/v1/items/music-0", {"hidden": True})
    one.record("ann", "music-1")
    assert one.everything() == other.everything() == set(ITEMS["item_id"]) - {"music-0"}

    served, cursor = [], ""
    for server in one, other, one, other:
        page = server.feed("ann", cursor=cursor)
        served, cursor = served + ids(page), page["cursor"]
    assert (sorted(served), cursor) == (sorted(set(ITEMS["item_id"]) - {"music-0", "music-1"}), None)

    one.call("DELETE", "/v1/users/ann")
    assert other.http.get("/v1/users/ann").status_code == 404
    assert other.workspace.store.served.session(page["request_id"]) == []


@one_database
def test_a_server_that_stops_ends_its_rebuild_and_another_takes_over_the_schedule(usual_site, start, builders):
    folder = usual_site(server=OFTEN)
    with in_process(folder) as first:
        first.record("ann", "music-0")
        eventually(lambda: builders)
        start(folder)
    assert eventually(builders[0].poll) < 0
    eventually(lambda: len(builders) == 2)


@one_database
def test_a_rebuild_that_fails_is_reported_and_the_old_snapshot_is_served_on(usual_site, start, tmp_path, database_url):
    api = start(usual_site(server=OFTEN))
    (tmp_path / "no-model").mkdir()
    configured(api.folder, database_url, server=OFTEN, text_model=tmp_path / "no-model")
    before = api.metric("warmfeed_rebuilds_total", outcome="not published")
    with traffic(api):
        api.record("ann", "music-0")
        outcome = last_rebuild(api)
    assert (outcome["published"], "no-model" in outcome["cause"]) == (False, True)
    assert (api.snapshot(), api.workspace.snapshots.numbers()) == (1, [1])
    assert api.metric("warmfeed_rebuilds_total", outcome="not published") > before


@one_database
def test_a_scheduled_rebuild_that_falls_far_short_of_the_served_holdout_is_not_published(usual_site, start):
    folder = usual_site(server=OFTEN)
    path = next(folder.glob("snapshots/*/manifest.json"))
    manifest = json.loads(path.read_text())
    manifest["report"]["holdout"] = {"requests": 5000, "ndcg@10": 0.5, "low": 0.49, "high": 0.51}
    path.write_text(json.dumps(manifest))
    api = start(folder)
    api.record("ann", "music-0")
    outcome = last_rebuild(api)
    assert (outcome["published"], api.snapshot()) == (False, 1)
    assert "was not published" in outcome["cause"]


def test_a_rollback_keeps_later_items_takedowns_and_deletions_and_holds_until_released(api):
    api.post("items", [{"item_id": "later", "tags": ["music"]}, {"item_id": "music-3", "hidden": True}])
    api.call("DELETE", "/v1/items/music-4")
    api.call("DELETE", "/v1/users/travel-fan0")
    api.record("ann", "later")
    api.workspace.build(effort="quick")
    eventually(lambda: api.snapshot() == 2)
    with traffic(api):
        assert api.call("POST", "/v1/rollback") == {"snapshot": 1, "pinned": True, "snapshots": [1, 2]}
        eventually(lambda: api.snapshot() == 1)
        assert api.everything() == set(ITEMS["item_id"]) - {"music-3", "music-4"} | {"later"}
        assert ids(api.get("/v1/trending", n=1)) == ["later"]
        assert ids(api.feed("travel-fan0")) == ids(api.feed("stranger"))

        api.workspace.build(effort="quick")
        assert (api.get("/v1/status")["snapshot"], api.snapshot()) == (1, 1)
        assert api.call("DELETE", "/v1/rollback")["snapshot"] == 3
        eventually(lambda: api.snapshot() == 3)


@pytest.mark.parametrize("query", [{}, {"to": 9}])
def test_a_rollback_with_nowhere_to_go_names_the_snapshots_that_are_kept(unchanged, query):
    answer = unchanged.http.post("/v1/rollback", params=query)
    assert (answer.status_code, "kept: 1." in answer.json()["detail"]) == (404, True)


@pytest.fixture(scope="module")
def twenty_rounds(tmp_path_factory):
    """After each round of adding 30 items, expiring the 30 before them and rebuilding: what is held."""
    with configured(tmp_path_factory.mktemp("rounds"), text_model=tiny_model(tmp_path_factory)) as workspace:
        workspace.build(ITEMS, EVENTS, effort="quick")
    rounds, catalogs, live = [], [], []
    with pytest.MonkeyPatch.context() as patch, in_process(workspace.path) as api:
        patch.setattr(follower, "LONGEST_PAUSE", 0.02)
        for number in range(20):
            expired = [{"item_id": item["item_id"], "expires_at": from_now(days=-30)} for item in live]
            live = [
                {"item_id": f"{row['item_id']}/{number}", "title": f"{row['title']} {number}"}
                for row in videos(5).to_dicts()
            ]
            api.post("items", live + expired)
            api.record("ann", "music-0")
            built = api.workspace.build(effort="quick", only="feed")["snapshot"]
            eventually(lambda built=built: api.snapshot() == built)
            catalog = api.http.app.state.service.follower.view.model.pipeline.sources.catalog
            catalogs.append(weakref.ref(catalog))
            rounds.append({"servable": len(api.everything()), "known": catalog.size})
        gc.collect()
        return rounds, sum(held() is not None for held in catalogs), workspace.snapshots.numbers()


def test_twenty_rounds_of_add_expire_and_rebuild_keep_three_snapshots_and_one_model_in_memory(twenty_rounds):
    rounds, models_in_memory, snapshots = twenty_rounds
    assert {one["servable"] for one in rounds} == {ITEMS.height + 30}
    assert (models_in_memory, snapshots) == (1, [19, 20, 21])


def test_twenty_rounds_of_add_expire_and_rebuild_leave_the_model_no_larger_than_ten_did(twenty_rounds):
    rounds, _, _ = twenty_rounds
    assert rounds[-1]["known"] <= rounds[9]["known"]
