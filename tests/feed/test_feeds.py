"""Feeds on the planted site, whose blender is trained."""

import re

import polars as pl
import pytest

from tests.worlds import AFTER, TOPICS, UNWATCHED, built, did, ids, planted, planted_copy, share, topic
from warmfeed import InputError, NotFoundError
from warmfeed.data.settings import TOWERS
from warmfeed.recall.channels import CHANNELS

FANS = [f"{TOPICS[number % len(TOPICS)]}-fan{number}" for number in range(60)]
REQUESTS = pl.DataFrame({"user_id": FANS})
CLICKS = planted().events.filter(event="click")
NEW = ids(planted().items.tail(UNWATCHED * len(TOPICS)))


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    with planted_copy(tmp_path_factory) as opened:
        opened.import_(
            events=did("music-maker1", "music-0", "music-2", "music-3", minute=AFTER)
            + did("admirer", "music-0", "music-2", "music-3", minute=AFTER)
        )
        yield opened


@pytest.mark.parametrize("plain", [True, False], ids=["plain", "arranged"])
def test_feeds_are_full_on_topic_and_never_list_what_the_user_engaged_with(workspace, plain):
    feeds = workspace.recommend(requests=REQUESTS, plain=plain)
    assert feeds.columns == ["user_id", "domain", "item_id", "rank", "score", "reason"]
    assert feeds["user_id"].unique(maintain_order=True).to_list() == FANS
    assert feeds["rank"].to_list() == list(range(1, 21)) * len(FANS)
    assert feeds["score"].is_between(0, 1, closed="none").all()
    assert feeds.select("user_id", "item_id").is_unique().all()
    assert feeds.join(CLICKS, on=["user_id", "item_id"]).is_empty()
    assert sum(topic(user) == topic(item) for user, item in feeds["user_id", "item_id"].rows()) > 0.85 * feeds.height


def test_a_plain_feed_is_in_order_of_score(workspace):
    assert workspace.recommend(FANS[0], plain=True)["score"].is_sorted(descending=True)


def test_a_user_gets_the_same_feed_alone_as_in_a_file_of_any_size(workspace):
    together = workspace.recommend(requests=planted().events.select("user_id").unique(maintain_order=True).head(300))
    for user in together["user_id"].gather([0, 3000, -1]):
        assert ids(workspace.recommend(user)) == ids(together.filter(user_id=user))


def test_groups_with_no_taste_in_common_get_lists_that_hardly_overlap(workspace):
    feeds = workspace.recommend(requests=REQUESTS)
    cricket, cooking = (set(ids(feeds.filter(pl.col("user_id").str.starts_with(name)))) for name in TOPICS[:2])
    assert len(cricket & cooking) < 0.1 * len(cricket | cooking)


def test_a_fallback_to_trending_says_that_it_is_one(workspace):
    feed = workspace.recommend("stranger")
    assert feed.height == 20
    assert feed.filter(pl.col("reason") != "new")["reason"].str.contains("fallback").all()
    assert not workspace.recommend(FANS[0])["reason"].str.contains("fallback").any()


def test_a_declared_interest_fills_the_first_page_and_is_its_reason(workspace):
    feed = workspace.recommend("travel-declared", n=10)
    assert share(feed, "travel") >= 0.8
    assert all(topic(item) == "travel" for item in ids(feed.filter(reason="your interest: travel")))
    assert (feed["reason"] == "your interest: travel").mean() >= 0.8


def test_an_author_never_gets_their_own_item_and_others_do(workspace):
    own = set(ids(planted().items.filter(author="music-maker1")))
    assert own & set(ids(workspace.recommend("admirer", n=40)))
    for asked in ({}, {"plain": True}, {"channel": "trending"}):
        assert not own & set(ids(workspace.recommend("music-maker1", n=1000, **asked)))


def test_disliked_clips_vanish_and_their_topic_falls(tmp_path_factory):
    with planted_copy(tmp_path_factory) as workspace:
        workspace.import_(events=did("ann", "cricket-0", "music-0", "cricket-1", "music-1", minute=AFTER))
        before = workspace.recommend("ann")
        clips = [item for item in ids(before) if topic(item) == "cricket"][:2]
        workspace.import_(events=did("ann", *clips, event="dislike", minute=AFTER + 10))
        assert len(clips) == 2
        assert not set(clips) & set(ids(workspace.recommend("ann", n=1000)))
        assert share(workspace.recommend("ann"), "cricket") < share(before, "cricket") - 2 / 20


def test_every_result_has_a_reason_and_what_it_cites_is_in_the_users_history(workspace):
    watched = CLICKS.join(planted().items, on="item_id").partition_by("user_id", as_dict=True)
    tags = dict(planted().items["item_id", "tags"].rows())
    cited = 0
    for user, item, reason in workspace.recommend(requests=REQUESTS)["user_id", "item_id", "reason"].rows():
        assert reason
        if title := re.search("“(.*?)”", reason):
            cited += 1
            assert title[1] in watched[(user,)]["title"]
        elif reason.startswith("tag: "):
            assert reason.removeprefix("tag: ") in set(tags[item]) & set(map(topic, ids(watched[(user,)])))
        elif reason == "new":
            assert CLICKS.filter(item_id=item).height < 10
    assert cited > len(FANS)


@pytest.mark.parametrize("exploration", [0.1, 0.25])
def test_exploration_gives_its_share_of_places_to_new_items_that_suit(tmp_path_factory, exploration):
    with planted_copy(tmp_path_factory, f"[feed]\nexploration = {exploration}") as workspace:
        feeds = workspace.recommend(requests=REQUESTS)
    little_seen = feeds.join(CLICKS.filter(pl.len().over("item_id") >= 3), on="item_id", how="anti")
    assert little_seen.height / feeds.height == pytest.approx(exploration, abs=0.05)
    new = feeds.filter(pl.col("item_id").is_in(NEW))
    assert new.height
    assert sum(topic(user) == topic(item) for user, item in new["user_id", "item_id"].rows()) > 0.8 * new.height


@pytest.mark.parametrize("channel", [name for name in CHANNELS if name not in (*TOWERS, "searches", "stories")])
def test_each_channel_can_be_asked_alone_by_name(workspace, channel):
    feed = workspace.recommend("music-declared" if channel == "interests" else "music-fan3", channel=channel, n=5)
    assert feed.height == feed["reason"].count() == 5


def test_an_unknown_channel_is_refused_with_the_known_ones(workspace):
    with pytest.raises(InputError, match=r"'swong' does not exist.*swing"):
        workspace.recommend(FANS[0], channel="swong")


def test_an_item_with_no_events_has_content_neighbours(workspace):
    similar = workspace.similar(NEW[0], n=10)
    assert similar.columns == ["item_id", "rank", "score"]
    assert (similar.height, share(similar, topic(NEW[0]))) == (10, 1)
    assert NEW[0] not in ids(similar)


def test_an_unknown_item_is_not_found(workspace):
    with pytest.raises(NotFoundError, match=r"'nothing' was not found"):
        workspace.similar("nothing")


def test_asking_for_more_than_the_catalogue_gives_all_that_is_left_once(workspace):
    left = set(ids(planted().items)) - set(ids(CLICKS.filter(user_id=FANS[0])))
    assert sorted(ids(workspace.recommend(FANS[0], n=5000))) == sorted(left)


def test_a_reason_does_not_name_a_hidden_item_that_is_a_node_of_the_graph(tmp_path):
    items = [{"item_id": name, "title": name} for name in ("first", "second", "secret")]
    graph = [{"head": name, "relation": "sequel", "tail": "secret"} for name in ("first", "second")]
    workspace = built(tmp_path, items, graph=graph)
    workspace.import_([{"item_id": "secret", "hidden": True}])
    feed = workspace.recommend(recent=["first"], channel="graph")
    assert feed["reason"].to_list() == ["you watched “first” → an item that is not listed → this"]
