import numpy as np
import polars as pl
import pytest

from tests.worlds import (
    CLICKED_IF_OTHER,
    CLICKED_IF_OWN,
    built,
    did,
    planted,
    planted_folder,
    share,
    topic,
    videos,
)
from warmfeed import Workspace


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    with Workspace(planted_folder(tmp_path_factory)) as opened:
        yield opened


def test_too_little_data_gives_rank_fusion_and_still_a_personal_feed(tmp_path):
    with built(tmp_path, videos(8), did("ann", "music-0", "music-1")) as small:
        report = small.status()["build"]
        assert (report["ranker"], report["holdout"]) == ("fusion", None)
        assert all(channel["kept"] for channel in report["channels"])
        assert share(small.recommend("ann", n=5, plain=True), "music") == 1
        near, far = small.score([{"user_id": "ann", "item_id": item} for item in ("music-2", "travel-2")])["score"]
        assert 0 < far < near < 1


def test_the_blender_beats_popularity_on_its_holdout(workspace):
    report = workspace.status()["build"]
    alone = {channel["name"]: channel["alone"] for channel in report["channels"]}
    assert report["ranker"] == "blender"
    assert report["holdout"]["low"] > 2 * alone["trending"]
    assert report["holdout"]["ndcg@10"] > 0.8 * max(alone.values())


def test_channels_that_cover_new_users_and_items_are_never_dropped(workspace):
    kept = {channel["name"] for channel in workspace.status()["build"]["channels"] if channel["kept"]}
    assert kept >= {"trending", "fresh", "interests", "tags", "words", "embedding"}


def test_click_probabilities_match_the_planted_click_rates(workspace):
    # Pairs are drawn as the showings were: a user with an item that was shown to another user.
    events = planted().events
    users, items = (events[name].sample(1500, seed=seed) for seed, name in enumerate(("user_id", "item_id")))
    pairs = pl.DataFrame([users, items]).join(events, on=["user_id", "item_id"], how="anti")
    scored = workspace.score(pairs)
    own = np.array([topic(user) == topic(item) for user, item, _ in scored.rows()])
    assert scored["score"].is_between(0, 1, closed="none").all()
    assert scored["score"].filter(own).mean() == pytest.approx(CLICKED_IF_OWN, abs=0.1)
    assert scored["score"].filter(~own).mean() == pytest.approx(CLICKED_IF_OTHER, abs=0.05)


def test_a_pairs_score_does_not_depend_on_the_other_pairs(workspace):
    pairs = [{"user_id": user, "item_id": f"music-{n}"} for user in ("music-fan3", "nobody") for n in range(30)]
    together = workspace.score(pairs)["score"]
    assert [workspace.score([pairs[row]])["score"].item() for row in (5, 40)] == pytest.approx(together[[5, 40]])
