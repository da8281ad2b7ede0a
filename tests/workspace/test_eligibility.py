from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from tests.worlds import at, built, did, ids, videos
from warmfeed import InputError

SPECIAL = [
    {"item_id": "hidden", "hidden": True},
    {"item_id": "expired", "expires_at": at(500)},
    {"item_id": "scheduled", "published_at": datetime.now(UTC) + timedelta(days=30)},
    {"item_id": "expires-later", "expires_at": at(5000)},
]
LISTS = {
    "feed": lambda workspace, **asked: workspace.recommend("ann", **asked),
    "plain": lambda workspace, **asked: workspace.recommend("ann", plain=True, **asked),
    "stranger": lambda workspace, **asked: workspace.recommend("stranger", **asked),
    "channel": lambda workspace, **asked: workspace.recommend("ann", channel="trending", **asked),
    "trending": lambda workspace, **asked: workspace.trending(**asked),
}
AND_SIMILAR = LISTS | {"similar": lambda workspace, **asked: workspace.similar("music-0", **asked)}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """Of about 1,200 videos, 1% are rare ones, which nobody has watched. Everybody liked the special ones."""
    rare = {"category": "Hobbies / Knots/Sailing", "tags": ["#Rope"], "language": "hi"}
    items = [
        *videos(200).rows(named=True),
        *({"item_id": f"rare-{number}", **rare} for number in range(12)),
        *({"item_id": f"news-{number}", "domain": "news", "tags": ["music"]} for number in range(4)),
        *(item | {"tags": ["music"]} for item in SPECIAL),
    ]
    special = [item["item_id"] for item in SPECIAL]
    events = [row for user in range(5) for row in did(f"fan{user}", "music-0", *special, "unlisted", "music-1")]
    with built(tmp_path_factory.mktemp("site"), items, events + did("ann", "music-0", minute=1000)) as opened:
        yield opened


@pytest.mark.parametrize("kind", AND_SIMILAR)
def test_hidden_expired_scheduled_and_unlisted_items_are_in_no_list(workspace, kind):
    listed = ids(AND_SIMILAR[kind](workspace, n=50))
    assert len(listed) == 50
    assert not {"hidden", "expired", "scheduled", "unlisted"} & set(listed)
    assert "expires-later" in listed  # by the log's clock, though not by the calendar


@pytest.mark.parametrize("kind", LISTS)
@pytest.mark.parametrize(
    "wanted",
    [{"category": "hobbies"}, {"category": "HOBBIES/knots"}, {"tag": "rope"}, {"language": "Hindi"}],
    ids=str,
)
def test_a_filter_on_one_item_in_a_hundred_fills_a_page(workspace, kind, wanted):
    assert [item[:4] for item in ids(LISTS[kind](workspace, n=10, **wanted))] == ["rare"] * 10


@pytest.mark.parametrize("wanted", [{"tag": "nothing"}, {"language": "ta"}, {"tag": "rope", "category": "indoors"}])
def test_a_filter_that_nothing_passes_gives_an_empty_list_with_its_columns(workspace, wanted):
    for ask in AND_SIMILAR.values():
        found = ask(workspace, **wanted)
        assert (found.height, found.schema) == (0, ask(workspace).schema)


@pytest.mark.parametrize("kind", LISTS)
def test_asking_for_fifty_where_four_are_eligible_gives_four(workspace, kind):
    found = LISTS[kind](workspace, n=50, domain="News")
    assert sorted(ids(found)) == [f"news-{number}" for number in range(4)]
    assert np.isfinite(found["score"].to_numpy()).all()


@pytest.mark.parametrize("kind", AND_SIMILAR)
def test_excluded_items_are_left_out_of_a_full_page_and_nothing_is_recorded(workspace, kind):
    first, events = ids(AND_SIMILAR[kind](workspace))[:3], workspace.export("events").height
    again = ids(AND_SIMILAR[kind](workspace, exclude=[*first, "no such item"]))
    assert len(again) == 20
    assert not set(first) & set(again)
    assert workspace.export("events").height == events


def test_a_list_stays_in_one_domain_and_similar_in_its_items(workspace):
    assert not any(item.startswith("news") for item in ids(workspace.recommend("ann", n=2000)))
    assert sorted(ids(workspace.similar("news-0"))) == ["news-1", "news-2", "news-3"]
    assert not any(item.startswith("news") for item in ids(workspace.similar("news-0", domain="video")))


def test_each_request_in_a_file_has_its_own_domain_and_keeps_its_place(workspace):
    asked = [("ann", "news"), ("bob", None), ("ann", "video"), ("bob", "news"), ("ann", "news")]
    feeds = workspace.recommend(requests=pl.DataFrame(asked, ["user_id", "domain"], orient="row"), n=1)
    assert feeds["user_id", "domain"].rows() == [("ann", "news"), ("bob", "video"), ("ann", "video"), ("bob", "news")]
    assert [item.startswith("news") for item in ids(feeds)] == [True, False, False, True]


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"domain": "podcast"}, "'podcast'.*news, video"),
        ({"language": "not a tongue"}, "is not a language"),
        ({"n": 0}, "n must be"),
        ({"n": 2.5}, "n must be"),
        ({"exclude": [None]}, "item id"),
        ({"requests": [{"user_id": "bob"}]}, "either a user"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused_with_its_cause(workspace, asked, message):
    with pytest.raises(InputError, match=message):
        workspace.recommend("ann", **asked)


def test_a_site_of_news_alone_needs_no_domain(tmp_path):
    with built(tmp_path, videos(2).with_columns(domain=pl.lit("news")), did("ann", "music-0")) as news:
        assert news.recommend("ann", plain=True)["domain"].to_list() == ["news"] * 11
