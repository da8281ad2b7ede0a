"""What counts as liking, alike for events that a build read and for those that came after it."""

import pytest

from tests.worlds import built, did, ids, videos

ITEMS = videos(6)
LIKING = {
    "click": {},
    "high rating": {"event": "review", "rating": 5},
    "clicked impression": {"event": "impression", "clicked": True},
    "long watch": {"event": "play", "watch_time": 40},
    "weighted by the settings": {"event": "bookmark"},
}
SEEN_AND_NOT_LIKED = {
    "low rating": {"event": "review", "rating": 1},
    "middling rating": {"rating": 3},
    "tiny watch": {"event": "play", "watch_time": 0.4},
    "skip": {"event": "skip"},
    "dislike": {"event": "dislike"},
    "report": {"event": "report"},
}
NOT_ENGAGED = {"false clicked": {"clicked": False}, "impression": {"event": "impression"}, "unknown": {"event": "zap"}}
KINDS = LIKING | SEEN_AND_NOT_LIKED | NOT_ENGAGED
ITEM = dict(zip(KINDS, ids(ITEMS), strict=False))


@pytest.fixture(scope="module", params=["built", "live"])
def workspace(request, tmp_path_factory):
    events = [row for kind, columns in KINDS.items() for row in did(kind, ITEM[kind], **columns)]
    events += did("changed", "music-5", event="like") + did("changed", "music-5", event="dislike", minute=1)
    folder, settings = tmp_path_factory.mktemp("site"), "[events.weights]\nbookmark = 2"
    with built(folder, ITEMS, events if request.param == "built" else None, settings=settings) as opened:
        opened.import_(events=events)
        yield opened


@pytest.mark.parametrize("kind", KINDS)
def test_only_liking_leads_to_more_of_the_same_and_makes_an_item_trend(workspace, kind):
    assert (workspace.recommend(kind, channel="tags").height > 0) == (kind in LIKING)
    assert (workspace.trending(n=100).filter(item_id=ITEM[kind])["score"].item() > 1e-6) == (kind in LIKING)


@pytest.mark.parametrize("kind", KINDS)
def test_a_plain_feed_leaves_out_exactly_what_the_user_engaged_with(workspace, kind):
    missing = set(ids(ITEMS)) - set(ids(workspace.recommend(kind, n=100, plain=True)))
    assert missing == (set() if kind in NOT_ENGAGED else {ITEM[kind]})


def test_a_later_dislike_takes_back_a_like(workspace):
    assert workspace.recommend("changed", channel="tags").is_empty()


def test_an_unknown_event_name_is_stored_and_reported(workspace, caplog):
    assert workspace.status()["unknown_event_names"] == ["zap"]
    assert "zap" in workspace.export("events")["event"]
    report = workspace.import_(events=did("ann", "music-0", event="zap"), dry_run=True)
    assert "no weight" in report["events"][0][0]["read_as"]
    assert "'zap'" in caplog.text
