import numpy as np
import polars as pl
import pytest

from tests.worlds import at, built, did, ids, new_workspace
from warmfeed import Tagger
from warmfeed.signals.timeliness import with_lifetimes

HOUR, DAY = 60, 1440


def item(id_, days_old, title="harbour", **columns):
    return {"item_id": id_, "title": f"{title} {id_}", "published_at": at(-days_old * DAY), **columns}


@pytest.mark.parametrize(
    ("title", "category", "told"),
    [
        ("BREAKING: bridge closed", None, ("hours", "text")),
        ("आज का राशिफल", None, ("hours", "text")),
        ("一周天气预报", None, ("days", "text")),
        ("Bridge closed", "News/Local", ("days", "category")),
        ("How to read a weather forecast", "news", ("evergreen", "text")),
        ("Why it rains", "Science/Weather", ("evergreen", None)),
        ("Breaking Bad, live at Wembley", None, ("evergreen", None)),
    ],
)
def test_a_lifetime_comes_from_the_text_or_the_category_and_unsure_is_evergreen(title, category, told):
    found = Tagger(quick=True).analyze([{"item_id": 1, "title": title, "category": category}])
    assert found["lifetime", "lifetime_from"].row(0) == told


def test_what_has_outlived_its_lifetime_leaves_all_but_plain_lists_and_a_given_expiry_wins(tmp_path):
    live = "Live updates"
    rows = [
        item("old", 2, live),
        item("young", 0.5, live),
        item("kept", 2, live, expires_at=at(DAY)),
        item("green", 900),
    ]
    workspace = built(tmp_path, [*rows, item("now", 0), {"item_id": "undated", "title": live}])
    for listed in (workspace.recommend("ann"), workspace.trending()):
        assert set(ids(listed)) == {"young", "kept", "green", "now", "undated"}
    assert set(ids(workspace.similar("young"))) == {"kept", "undated"}
    assert "old" in ids(workspace.recommend("ann", plain=True))
    assert "old" in ids(new_workspace(tmp_path, "[domains.Video]\nlifetimes = false").recommend("ann"))


def test_news_has_a_maximum_age_that_can_be_changed(tmp_path):
    rows = [
        item("old", 3.1, "How to vote"),
        item("young", 2.9, "rain"),
        item("kept", 9, "wind", expires_at=at(DAY)),
        item("now", 0),
    ]
    workspace = built(
        tmp_path,
        [row | {"domain": "news"} for row in [*rows, {"item_id": "seen"}]],
        did("bob", "seen", minute=-4 * DAY),
    )
    assert set(ids(workspace.recommend("ann"))) == {"young", "kept", "now"}
    workspace = new_workspace(tmp_path, "[domains.news]\nmax_age_hours = 24")
    assert set(ids(workspace.recommend("ann"))) == {"kept", "now"}
    assert workspace.settings.domains["news"].stories
    workspace.import_(events=[row for user in range(4) for row in did(f"u{user}", "old", "seen")])
    assert set(ids(workspace.recommend("ann"))) == {"kept", "now", "seen"}


def test_undated_events_date_no_item_even_beside_dated_ones(tmp_path):
    items = [{"item_id": n, "domain": "news"} for n in range(100)]
    events = [{"user_id": n % 7, "item_id": n % 100} for n in range(300)]
    assert built(tmp_path, items, events + did("ann", "0")).recommend("bob", n=500).height == 100


def test_a_sparse_log_teaches_no_fading(tmp_path):
    events = [row for n in range(300) for row in did(f"u{n % 9}", f"v{n}", minute=n * 5 * HOUR)]
    assert built(tmp_path, None, events).recommend("bob", n=500).height == 300


def test_a_few_products_come_again_after_a_while_and_videos_do_not(tmp_path):
    rows = [
        {"item_id": f"{domain}{n}", "title": "tea", "domain": domain}
        for domain in ("video", "product")
        for n in range(8)
    ]
    events = did("ann", "video0", *(f"product{n}" for n in range(4))) + did("ann", "product4", event="dislike")
    workspace = built(tmp_path, rows, events + did("ann", "product5", minute=40 * DAY))
    feed = workspace.recommend("ann", domain="product")
    assert set(ids(feed)) == {"product2", "product3", "product6", "product7"}
    assert set(ids(feed.filter(reason="you liked it before"))) == {"product2", "product3"}
    assert set(ids(workspace.recommend("ann", domain="product", plain=True))) == {"product6", "product7"}
    assert "video0" not in ids(workspace.recommend("ann"))


def test_fading_is_learned_for_each_category_and_spares_what_is_new_or_still_drawing(tmp_path):
    rng, items, events = np.random.default_rng(0), [], []
    for number in range(120):
        born, (category, lasts) = number * 4 * HOUR, (("gossip", 10 * HOUR), ("crafts", 20 * DAY))[number % 2]
        items.append({"item_id": f"{category}{number}", "category": category, "published_at": at(born)})
        for minute in (born + rng.uniform(0, lasts, 12)).tolist():
            events += did(f"u{rng.integers(300)}", f"{category}{number}", minute=minute) * (minute < 20 * DAY)
    events += [row for user in range(30) for row in did(f"u{user}", "gossip0", minute=20 * DAY)]
    workspace = built(tmp_path, items, events)
    workspace.import_([{"item_id": "live", "category": "Gossip"}])
    told = workspace.export("signals")["category", "lifetime", "lifetime_from"].unique()
    assert set(told.rows()) == {(name, "hours", "events") for name in ("gossip", "Gossip")} | {
        ("crafts", "evergreen", "events")
    }
    listed = pl.Series(ids(workspace.recommend("new", n=200)))
    assert listed.str.starts_with("crafts").sum() == 60
    assert [f"gossip{number}" in listed for number in (0, 2, 60, 110)] == [True, False, False, True]


def test_a_log_too_short_to_test_a_categorys_name_leaves_it_standing():
    items = pl.DataFrame({"domain": "video", "category": ["news", "crafts"], "topic": None, "lifetime": None})
    for span, news in (("hours", ("days", "category")), ("days", ("evergreen", "events"))):
        learned = {f"video category: {name}": f"over {span}" for name in items["category"]}
        told = with_lifetimes(items.cast(pl.String), learned)["lifetime", "lifetime_from"]
        assert told.rows() == [news, ("evergreen", "events")]
