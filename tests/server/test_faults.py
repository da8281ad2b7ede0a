"""What users get while a part of the service is broken."""

import pytest

from tests.server.serving import eventually, ids, share
from warmfeed import WorkspaceError
from warmfeed.recall.channels import CHANNELS


def broken(*_, **__):
    raise ZeroDivisionError


@pytest.mark.parametrize("method", ["propose", "measure", "explain"])
@pytest.mark.parametrize("name", sorted(CHANNELS.keys() - {"trending"}))
def test_any_one_failing_channel_leaves_a_full_personal_feed(unchanged, monkeypatch, name, method):
    monkeypatch.setattr(CHANNELS[name], method, broken)
    page = unchanged.feed("music-fan0", n=6)
    assert (len(page["items"]), page["fallback"]) == (6, False)
    assert share(page, "music") >= 0.5


def test_a_failing_channel_is_counted_and_is_asked_again_once_mended(unchanged, monkeypatch):
    usual, before = unchanged.feed("music-fan0"), unchanged.metric("warmfeed_channel_failures_total", channel="words")
    with monkeypatch.context() as patch:
        patch.setattr(CHANNELS["words"], "propose", broken)
        unchanged.feed("music-fan0")
    assert unchanged.feed("music-fan0")["items"] == usual["items"]
    assert unchanged.metric("warmfeed_channel_failures_total", channel="words") == before + 1


def test_with_every_channel_failing_the_user_gets_eligible_trending_items_marked_as_such(api, monkeypatch):
    api.call("PATCH", "/v1/items/music-3", {"hidden": True})
    before = api.metric("warmfeed_fallbacks_total")
    for channel in CHANNELS.values():
        monkeypatch.setattr(channel, "propose", broken)
    pages = list(api.pages("/v1/feed", user_id="music-fan0", n=4, tag="music", exclude="music-11"))
    assert sorted(id_ for page in pages for id_ in ids(page)) == sorted(f"music-{n}" for n in range(4, 11))
    assert set(ids(pages[0])[:2]) == {"music-4", "music-5"}
    assert all(page["fallback"] and all("fallback" in item["reason"] for item in page["items"]) for page in pages)
    assert api.metric("warmfeed_fallbacks_total") == before + len(pages)


def test_while_the_store_is_down_feeds_fall_back_and_writes_and_health_say_so(api, monkeypatch):
    def down(*_, **__):
        raise WorkspaceError("The store cannot be used.")

    api.call("PATCH", "/v1/items/music-0", {"hidden": True})
    api.feed("ann")
    with monkeypatch.context() as patch:
        for name in "lookup", "open":
            patch.setattr(api.workspace.store.connections, name, down)
        page = api.feed("ann", n=500)
        assert (page["fallback"], len(page["items"]), "music-0" in ids(page)) == (True, 71, False)
        refusal = api.http.post("/v1/events", json=[{"user_id": "ann", "item_id": "music-1"}])
        assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "1")
        assert [api.http.get(path).status_code for path in ("/health", "/health/live")] == [503, 200]
    assert not api.feed("ann")["fallback"]
    eventually(lambda: api.workspace.store.served.session(page["request_id"]))


@pytest.mark.parametrize("new_database_url", ["sqlite"], indirect=True)
def test_a_damaged_new_snapshot_is_passed_over_until_a_sound_one_comes(api):
    before = api.metric("warmfeed_background_failures_total", task="follow")
    (api.workspace.snapshots.folder / "000002").mkdir()
    eventually(lambda: api.metric("warmfeed_background_failures_total", task="follow") > before)
    assert (api.snapshot(), api.feed("music-fan0")["fallback"]) == (1, False)
    api.workspace.build(effort="quick")
    eventually(lambda: api.snapshot() == 3)
