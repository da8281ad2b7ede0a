"""The editors' rules in the settings: pin, boost and block."""

from contextlib import ExitStack

import pytest

from tests.worlds import TOPICS, built, did, ids, new_workspace, share, videos
from warmfeed import InputError

FAN = "music-fan0"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """So many items that no channel thinks of the last of another topic."""
    fans = [
        did(f"{name}-fan{n}", f"{name}-0", f"{name}-{n + 1}", f"{name}-{n + 2}") for name in TOPICS for n in range(9)
    ]
    with built(tmp_path_factory.mktemp("rules"), videos(100), [event for fan in fans for event in fan]) as workspace:
        return workspace.path


@pytest.fixture
def under(folder):
    """The one snapshot under some rules, which need no rebuild."""
    with ExitStack() as opened:
        yield lambda *rules: opened.enter_context(
            new_workspace(folder, "rules = [" + ", ".join(f"{{ {rule} }}" for rule in rules) + "]")
        )


def test_a_pin_puts_its_item_at_its_position_with_its_reason_and_moves_the_rest_down(under):
    usual = ids(under().recommend(FAN, n=10))
    feed = under('action = "pin", item_id = "gaming-99", position = 3').recommend(FAN, n=10)
    assert ids(feed) == [*usual[:2], "gaming-99", *usual[2:9]]
    assert feed["reason"][2] == "pinned"


def test_a_pin_of_an_item_that_is_lower_on_the_page_does_not_repeat_it(under):
    usual = ids(under().recommend(FAN, n=10))
    feed = under(f'action = "pin", item_id = "{usual[5]}"').recommend(FAN, n=10)
    assert ids(feed) == [usual[5], *usual[:5], *usual[6:]]


@pytest.mark.parametrize(
    ("key", "value"), [("tag", "gaming"), ("category", "indoors/gaming"), ("author", "gaming-maker1")]
)
def test_a_pin_by_tag_category_or_author_takes_one_place_and_says_which(under, key, value):
    feed = under(f'action = "pin", {key} = "{value}"').recommend(FAN, n=10)
    assert (share(feed.head(1), "gaming"), feed["reason"][0]) == (1, f"pinned, {key}: {value}")
    assert feed["reason"].str.starts_with("pinned").sum() == 1


def test_two_pins_for_one_position_follow_each_other_in_every_feed_of_a_batch(under):
    workspace = under('action = "pin", item_id = "gaming-99"', 'action = "pin", item_id = "travel-99"')
    feeds = workspace.recommend(requests=[{"user_id": user} for user in (FAN, "stranger", "cooking-fan1")], n=5)
    assert ids(feeds.filter(feeds["rank"] <= 2)) == ["gaming-99", "travel-99"] * 3


@pytest.mark.parametrize(
    ("item", "user", "asked"),
    [
        ("music-0", FAN, {}),
        ("gaming-99", FAN, {"exclude": ["gaming-99"]}),
        ("gaming-99", FAN, {"tag": "music"}),
        ("gaming-99", FAN, {"plain": True}),
        ("gaming-99", "gaming-maker3", {}),
        ("unknown", FAN, {}),
    ],
    ids=["seen", "excluded", "filtered out", "plain", "own", "unknown"],
)
def test_a_pin_never_brings_in_what_the_request_may_not_have(under, item, user, asked):
    feed = under(f'action = "pin", item_id = "{item}"').recommend(user, n=10, **asked)
    assert (feed.height, item in ids(feed)) == (10, False)


def test_a_pin_past_the_end_of_the_page_leaves_the_page_alone(under):
    usual = ids(under().recommend(FAN, n=5))
    assert ids(under('action = "pin", item_id = "gaming-99", position = 6').recommend(FAN, n=5)) == usual


def test_a_boost_raises_its_items_and_a_factor_under_one_lowers_them(under):
    usual = under().recommend(FAN)
    assert share(under('action = "boost", tag = "travel", factor = 50').recommend(FAN), "travel") > share(
        usual, "travel"
    )
    assert share(under('action = "boost", tag = "music", factor = 0.01').recommend(FAN), "music") < share(
        usual, "music"
    )


def test_boosts_multiply_an_items_odds(under):
    def odds(workspace):
        score = workspace.rank(FAN, ["music-3"])["score"].item()
        return score / (1 - score)

    boosted = under('action = "boost", tag = "music"', 'action = "boost", author = "music-maker3", factor = 3')
    assert odds(boosted) == pytest.approx(6 * odds(under()), rel=1e-3)


@pytest.mark.parametrize(
    ("named", "blocked"),
    [
        ('tag = "#Music"', 100),
        ('category = "indoors"', 400),
        ('author = "music-maker3"', 13),
        ('item_id = "music-3"', 1),
        ('tag = "music", author = "music-maker3"', 13),
    ],
)
def test_a_block_takes_what_matches_all_that_it_names_out_of_every_list_even_if_pinned(under, named, blocked):
    workspace = under(f'action = "block", {named}', 'action = "pin", item_id = "music-3"')
    assert workspace.trending(n=1000).height == 600 - blocked
    lists = [
        workspace.recommend(FAN, n=1000),
        workspace.recommend(FAN, n=1000, plain=True),
        workspace.recommend(FAN, channel="swing"),
        workspace.similar("music-2", n=1000),
        workspace.rank(FAN, ["music-3", "travel-0"]),
    ]
    assert not any("music-3" in ids(rows) for rows in lists)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ('action = "block"', "needs a tag, an author"),
        ('action = "hide", tag = "x"', "rules.0.action"),
        ('action = "pin", tag = "x", factor = 2', "only a boost has a factor"),
        ('action = "boost", tag = "x", position = 2', "only a pin has a position"),
        ('action = "boost", tag = "x", factor = 0', "rules.0.factor"),
    ],
)
def test_a_rule_that_makes_no_sense_is_refused_with_its_cause(under, rule, message):
    with pytest.raises(InputError, match=message):
        under(rule)
