"""Forgetting, exclusions, gauges, refreshes and a change of encoder, on a running server."""

import pytest

from tests.server.serving import EVENTS, ITEMS, configured, eventually, ids, share
from tests.server.test_rebuilds import one_database, traffic
from tests.tiny_encoder import make_tiny_encoder
from tests.worlds import did, tiny_model
from warmfeed.server import rebuilds

pytestmark = one_database


def test_a_list_of_users_is_forgotten(api):
    report = api.post("forget", ["music-fan0", "nobody"])
    assert (report["users"], report["not_found"], report["snapshots"]) == (1, 1, [1])
    assert api.post("events", [event | {"timestamp": 1e9} for event in did("music-fan0", "music-0")])["new"] == 0
    assert api.http.get("/v1/users/music-fan0").status_code == 404
    assert api.http.post("/v1/forget", json={"user_id": "a"}).status_code == 422


def test_an_import_is_excluded_and_taken_back(api):
    api.workspace.import_(events=[event for bot in range(40) for event in did(f"bot{bot}", "gaming-9", minute=9)])
    eventually(lambda: ids(api.get("/v1/trending", n=1)) == ["gaming-9"])
    (exclusion,) = api.call("POST", "/v1/exclusions", **{"import": api.get("/v1/imports")[0]["import"]})
    assert api.get("/v1/exclusions") == [exclusion]
    eventually(lambda: ids(api.get("/v1/trending", n=1)) != ["gaming-9"])
    assert api.call("POST", "/v1/exclusions", undo=exclusion["exclusion"]) == []


def test_a_refresh_comes_between_rebuilds_and_clears_the_backlog(usual_site, start):
    api = start(usual_site(server="rebuild_minutes = 1e6\nrefresh_minutes = 0.001"))
    api.record("ann", "music-0")
    assert api.metric("warmfeed_backlog", kind="events") == 1
    eventually(lambda: api.snapshot() == 2)
    assert api.metric("warmfeed_backlog", kind="events") == 0
    assert 0 < api.metric("warmfeed_snapshot_age_seconds") < api.metric("warmfeed_training_age_seconds")
    assert api.metric("warmfeed_disk_bytes", part="store") > 0
    assert api.metric("warmfeed_ingestion_lag_seconds") == pytest.approx(60, abs=60)


def test_another_encoder_in_the_settings_is_served_once_all_is_encoded(
    api_of, tmp_path, tmp_path_factory, database_url, monkeypatch
):
    monkeypatch.setattr(rebuilds, "SHORTEST_GAP", 0)
    api = api_of(ITEMS, EVENTS, server="rebuild_minutes = 1e6", text_model=tiny_model(tmp_path_factory))
    other = make_tiny_encoder(tmp_path / "other", seed=1)
    with traffic(api):
        configured(api.folder, database_url, server="rebuild_minutes = 1e6", text_model=other)
        eventually(lambda: api.snapshot() == 2)
    assert api.get("/v1/status")["build"]["encoders"][0] == str(other)
    # A new item is only near its topic if it and the catalogue were encoded alike.
    api.post("items", [{"item_id": "posted", "title": "guitar chorus melody"}])
    eventually(lambda: "posted" in api.everything())
    assert share(api.get("/v1/similar", item_id="posted", n=5), "music") == 1
    assert api.post("tag", [{"title": "wicket bowler innings"}])
