"""What a user does in one domain, or searches for, improves their feed in another."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from tests.worlds import (
    AFTER,
    SLANG,
    TOPICS,
    at,
    built,
    did,
    ids,
    new_workspace,
    planted_copy,
    share,
    shop,
    topic,
    videos,
)
from warmfeed import InputError, NotFoundError, WorkspaceError
from warmfeed.ranking import examples, training


def searched(user, query, minute=AFTER + 60, **columns):
    return [{"user_id": user, "query": query, "timestamp": at(minute), **columns}]


@pytest.fixture(scope="module")
def standard(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(examples, "USER_FOLDS", 2)
        patch.setitem(training.DRAWS, "standard", 2)
        workspace = new_workspace(tmp_path_factory.mktemp("shop"), '[build]\ntowers = ["two-tower"]')
        workspace.build(shop().items, shop().events, only="feed")
    shopper = did("travel-shopper", "travel-product1", "travel-product2", event="purchase", minute=AFTER + 60)
    workspace.import_(events=shopper + searched("music-searcher", SLANG["music"]))
    with workspace:
        yield workspace


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    with planted_copy(tmp_path_factory) as workspace:
        yield workspace


@pytest.mark.parametrize("channel", [None, "two-tower", "semi"])
def test_a_shopper_who_has_watched_nothing_gets_fitting_videos(standard, channel):
    feed = standard.recommend("travel-shopper", channel=channel, n=10)
    assert share(feed, "travel") >= 0.8
    assert not feed["item_id"].str.contains("product").any()
    assert not feed["reason"].str.contains("fallback").any()


def test_videos_lead_to_products_too(standard):
    feed = standard.recommend(recent=["science-1"], domain="product", n=10)
    assert feed["item_id"].str.starts_with("science-product").mean() >= 0.8


def test_the_two_tower_model_learns_where_a_search_leads_though_no_video_says_it(standard):
    feed = standard.recommend("music-searcher", channel="two-tower", n=10)
    assert share(feed, "music") >= 0.8


def test_the_report_says_what_semi_and_its_pretraining_did(standard):
    report = standard.status()["build"]
    assert report["searches"] == 900
    assert report["semi"]["matched"] > 2 * report["semi"]["by_chance"]
    assert report["semi"]["alone"] > 0.5


def test_serving_them_imports_no_training_library(standard):
    code = "import sys, warmfeed; w = warmfeed.Workspace(sys.argv[1]); w.audience('music-1')"
    code += "; w.recommend('music-searcher', channel='semi'); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, standard.path], check=True)


def test_exported_vectors_multiply_to_the_channels_order(standard):
    users, items = standard.export("user_vectors"), standard.export("item_vectors").filter(domain="video")
    assert users.height == users["user_id"].n_unique() == 902
    scores = np.array(items["vector"].to_list()) @ users.filter(user_id="travel-shopper")["vector"][0].to_numpy()
    listed = standard.recommend("travel-shopper", channel="two-tower", n=5)
    theirs = scores[[ids(items).index(item) for item in ids(listed)]]
    assert theirs == pytest.approx(np.sort(scores)[::-1][:5], abs=0.01 * np.ptp(scores))  # the search rounds to bytes


def test_without_the_model_there_are_no_vectors(quick):
    with pytest.raises(WorkspaceError, match="standard build"):
        quick.export("user_vectors")
    with pytest.raises(InputError, match="standard build"):
        quick.recommend("music-fan3", channel="semi")


@pytest.mark.parametrize("site", ["standard", "quick"])
def test_an_audience_likes_the_topic_and_has_not_met_the_item(request, site):
    workspace = request.getfixturevalue(site)
    users = workspace.audience("travel-3", n=50)
    met = workspace.export("events").filter(pl.col("event") != "impression", item_id="travel-3")["user_id"]
    assert users["rank"].to_list() == list(range(1, 51))
    assert users["score"].is_sorted(descending=True)
    assert np.mean([topic(user) == "travel" for user in users["user_id"]]) >= 0.9
    assert not set(users["user_id"]) & set(met)


def test_a_new_item_has_an_audience_at_once_and_a_hidden_one_has_none(standard):
    standard.import_(videos(41, ["gaming"])[-1].with_columns(author=pl.lit("gaming-fan5")))
    users = standard.audience("gaming-40", n=149)["user_id"]
    assert {*map(topic, users)} == {"gaming"}
    assert "gaming-fan5" not in users
    standard.import_([{"item_id": "gaming-40", "hidden": True}])
    with pytest.raises(InputError, match="hidden"):
        standard.audience("gaming-40")
    with pytest.raises(NotFoundError):
        standard.audience("nothing")


def test_a_search_changes_the_next_feed_and_says_so(quick):
    quick.import_(events=searched("seeker", "  Guitar\nconcert "))
    feed = quick.recommend("seeker", n=10)
    assert share(feed, "music") >= 0.8
    assert "because you searched for “Guitar concert”" in feed["reason"]
    assert "seeker" in quick.audience(feed["item_id"][0], n=1000)["user_id"]


def test_a_search_lifts_its_matches_for_a_regular_and_fades_as_they_go_on(quick):
    def searched_share():
        return quick.recommend("cricket-fan0")["reason"].str.contains("searched").mean()

    quick.import_(events=searched("cricket-fan0", "telescope"))
    assert 0 < searched_share() < 1
    quick.import_(events=did("cricket-fan0", *(f"cricket-{n}" for n in range(55, 75)), minute=AFTER + 70))
    assert searched_share() == 0


def test_a_query_that_is_typed_again_after_other_likes_is_a_new_search(quick):
    likes = did("again", *(f"travel-{n}" for n in range(20)), minute=AFTER + 61)
    quick.import_(events=searched("again", "guitar") + likes + searched("again", "guitar", AFTER + 85))
    assert share(quick.recommend("again", channel="searches", n=5), "music") == 1


def test_a_query_of_which_nothing_is_known_is_no_reason(standard):
    standard.import_(events=searched("lost", "qqqq zzzz"))
    assert not standard.recommend("lost")["reason"].str.contains("searched").any()


def test_a_search_that_leads_to_clicks_raises_their_probability(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for session in range(1_200):
        user, wanted, minute = f"u{session % 300}", rng.choice(TOPICS), 20 * session
        rows += searched(user, wanted, minute - 1)
        for name in (wanted, wanted, *rng.choice(TOPICS, 4)):
            event = "click" if rng.random() < (0.85 if name == wanted else 0.05) else "impression"
            rows += did(user, f"{name}-{rng.integers(40)}", event=event, minute=minute)
    with built(tmp_path, videos(40), rows) as workspace:
        workspace.import_(events=[row for user in range(20) for row in searched(f"u{user}", "music")])
        pairs = [{"user_id": f"u{n}", "item_id": f"{name}-{n}"} for name in ("music", "travel") for n in range(20)]
        scores = workspace.score(pairs)["score"]
    assert scores[:20].mean() > 1.5 * scores[20:].mean()


def test_dislikes_lower_the_click_probability_of_the_like(quick):
    quick.import_(events=did("hater", "music-1", "music-2", "music-3", event="dislike", minute=AFTER))
    pairs = [{"user_id": "hater", "item_id": f"{name}-{n}"} for name in ("music", "travel") for n in range(10, 30)]
    scores = quick.score(pairs)["score"]
    assert scores[:20].mean() < 0.7 * scores[20:].mean()


def test_an_audiences_score_is_the_softmax_of_the_exported_vectors(standard):
    (user, _, score), items = standard.audience("music-product1", n=1).row(0), standard.export("item_vectors")
    items, vector = items.filter(domain="product"), standard.export("user_vectors").filter(user_id=user)["vector"][0]
    odds = np.exp(np.array(items["vector"].to_list()) @ vector.to_numpy())
    assert score == pytest.approx(odds[ids(items).index("music-product1")] / odds.sum(), rel=0.03)


def test_a_query_that_was_only_shown_or_that_matches_nothing_changes_nothing(quick):
    quick.import_(events=searched("shown", "guitar", event="impression") + searched("odd", "?!" * 5000))
    assert not quick.recommend("shown")["reason"].str.contains("searched").any()
    assert quick.recommend("odd").height == 20


def test_searches_work_with_no_text_model_and_no_other_events(tmp_path):
    with built(tmp_path, videos(8), searched("ann", "garlic recipe") + searched("bob", "#Travel")) as workspace:
        assert share(workspace.recommend("ann", n=3), "cooking") == 1
        assert share(workspace.recommend("bob", n=3), "travel") == 1


def test_many_purchases_do_not_crowd_out_a_few_videos(tmp_path):
    products = videos(80, ["cooking"]).with_columns(domain=pl.lit("product"))
    items = pl.concat([videos(20, ["music", "travel", "science"]), products], how="diagonal")
    events = did("ann", "music-1") + did("ann", *ids(products)[:70], minute=10)
    with built(tmp_path, items, events) as workspace:
        assert share(workspace.recommend("ann", n=5, plain=True), "music") == 1


def test_rank_gives_the_same_click_probabilities_as_score(quick):
    items = ["music-70", "travel-70", "music-71"]
    ranked = quick.rank("music-fan3", items)
    scored = quick.score([{"user_id": "music-fan3", "item_id": item} for item in ids(ranked)])
    assert ranked["click_probability"].to_list() == pytest.approx(scored["score"].to_list())
    assert ranked["click_probability"][0] > 0.5 > ranked["click_probability"][2]


def test_a_domain_with_no_impressions_is_not_scored_as_if_all_that_is_shown_were_bought(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(examples, "USER_FOLDS", 2)
    with planted_copy(tmp_path_factory) as workspace:
        products = shop().items.filter(domain="product")
        workspace.build(products, shop().events.join(products, on="item_id", how="semi"), effort="quick", only="feed")
        pairs = [{"user_id": "music-fan3", "item_id": item} for item in ("travel-product1", "music-72")]
        product, video = workspace.score(pairs)["score"]
        assert product < 0.1 < 0.5 < video
        assert workspace.rank("music-fan3", [pair["item_id"] for pair in pairs])[
            "click_probability"
        ].to_list() == pytest.approx([video, product])
        workspace.import_(events=searched("new", "thing1"))
        assert workspace.rank("new", ["travel-product1"])["click_probability"][0] < 0.3
