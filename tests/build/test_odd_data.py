"""Data that is odd and legitimate builds, and every verb then answers."""

import warnings

import numpy as np
import polars as pl
import pytest

from tests.worlds import at, built, did, ids, planted, tiny_model, videos

ITEMS = videos(4)
EVENTS = pl.DataFrame(did("ann", "music-0", "music-1") + did("bob", "music-0", "cooking-1", "music-2", minute=3))
EVERY_OTHER = pl.int_range(pl.len()) % 2 == 0
VECTORS = pl.Series([[1.0, number % 6, 2.0] for number in range(ITEMS.height)])
ANNS = ("music-0", "music-1")

# Each case is its items, its events, and the length of Ann's whole feed.
CASES = {
    "five items and no events": (ITEMS.head(5), None, 5),
    "likes and no impressions": (ITEMS, EVENTS.with_columns(event=pl.lit("like")), 22),
    "one user": (ITEMS, did("ann", *ANNS), 22),
    "one item": (ITEMS.filter(item_id="music-0"), did("bob", "music-0"), 1),
    "one item, already seen": (None, did("ann", "music-0"), 0),
    "only impressions": (ITEMS, did("ann", *ids(ITEMS), event="impression"), 24),
    "only dislikes": (ITEMS, did("ann", *ANNS, event="dislike"), 22),
    "only queries": (ITEMS, [{"user_id": "ann", "query": "guitar", "event": "search"}], 24),
    "only unknown names": (None, did("ann", *ANNS, event="zap"), 2),
    "equal timestamps": (ITEMS, EVENTS.with_columns(timestamp=at(0)), 22),
    "no timestamps": (ITEMS, EVENTS.drop("timestamp"), 22),
    "some timestamps": (ITEMS, EVENTS.with_columns(timestamp=pl.when(EVERY_OTHER).then("timestamp")), 22),
    "a clock far ahead": (ITEMS, did("ann", *ANNS, minute=1e8), 22),
    "no items table": (None, EVENTS, 2),
    "no titles": (ITEMS.select("item_id"), EVENTS, 22),
    "no titles, and unlisted items": (ITEMS.select("item_id").head(4), EVENTS, 3),
    "one title on all": (ITEMS.select("item_id", title=pl.lit("untitled")), EVENTS, 22),
    "titles with no words": (ITEMS.select("item_id", title=pl.lit("🎸 !!")), EVENTS, 22),
    "all hidden": (ITEMS.with_columns(hidden=True), EVENTS, 0),
    "vectors with gaps": (ITEMS.with_columns(vector=pl.when(EVERY_OTHER).then(VECTORS)), EVENTS, 22),
    "vectors of zeros": (ITEMS.with_columns(vector=[0.0, 0.0, 0.0]), EVENTS, 22),
}


def assert_every_verb_answers(workspace, length):
    pairs = [{"user_id": user, "item_id": "music-0"} for user in ("ann", "stranger")]
    feed = workspace.recommend("ann", n=1000)
    lists = [feed, workspace.recommend("stranger", plain=True), workspace.similar("music-0"), workspace.trending()]
    assert feed.height == feed["item_id"].n_unique() == feed["reason"].count() == length
    for found in (*lists, workspace.score(pairs)):
        assert np.isfinite(found["score"].to_numpy()).all()


@pytest.fixture(autouse=True)
def _no_silent_arithmetic_faults():
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        yield


@pytest.mark.parametrize("case", CASES)
def test_a_small_odd_site_is_served_before_and_after_more_arrives(tmp_path, tmp_path_factory, case):
    items, events, length = CASES[case]
    with built(tmp_path, items, events, text_model=tiny_model(tmp_path_factory)) as workspace:
        assert_every_verb_answers(workspace, length)
        workspace.import_(
            items=[{"item_id": "titled", "title": "guitar", "vector": [1, 2, 3]}, {"item_id": "bare"}],
            events=[{"user_id": "ann", "item_id": "titled"}, {"user_id": "ann", "query": "drums"}],
            users=[{"user_id": "stranger", "interests": "guitar"}],
        )
        assert_every_verb_answers(workspace, length + 1)


@pytest.mark.parametrize(
    "columns",
    [{"event": "impression"}, {"event": "dislike"}, {"user_id": "bob"}, {"item_id": "music-0"}],
    ids=str,
)
def test_a_log_that_is_long_enough_to_train_on_and_all_alike_is_served(tmp_path, columns):
    events = planted().events.head(1200).with_columns(**{name: pl.lit(value) for name, value in columns.items()})
    with built(tmp_path, planted().items.select("item_id", "tags"), events) as workspace:
        assert_every_verb_answers(workspace, planted().items.height)
