"""What editors do and are told, through Python."""

from contextlib import closing

import polars as pl
import pytest

from tests.worlds import AFTER, at, built, did, ids, planted_copy, videos
from warmfeed import InputError, NotFoundError
from warmfeed.store.accounts import Account


@pytest.fixture
def site(tmp_path, database_url):
    events = [row for n in range(20) for row in did(f"fan{n}", f"music-{n % 3}", "cooking-0" if n < 2 else "music-3")]
    items = pl.concat([videos(4, ["music"]), videos(16, ["cooking"])]).with_columns(hidden=False)
    with closing(built(tmp_path, items, events, settings=f'database_url = "{database_url}"')) as site:
        site.items = items
        yield site


def tags(site, item_id):
    return {row["tag"]: row["score"] for row in site.inspect(item_id)["tags"]}


def test_edits_outlast_an_import_and_a_build_are_recorded_and_can_be_undone(site, caplog):
    site.hide("music-0", by="ann")
    edits = [
        {"item_id": "music-1", "tag": tag, "decision": word} for tag, word in (("MUSIC", "remove"), ("jazz", "accept"))
    ]
    assert site.decide(edits, by="bo")["changed"] == 2
    for step in (lambda: None, lambda: site.import_(site.items), lambda: site.build(effort="quick")):
        step()
        assert set(ids(site.trending(tag="music"))) == {"music-2", "music-3"}
        assert ids(site.trending(tag="jazz")) == ["music-1"]
        assert "music" not in site.tag([{"item_id": "music-1"}], quick=True)["tag"]
    assert "1 of the items stay hidden" in caplog.text
    assert site.review(decided=True)["decision"].sort().to_list() == ["accept", "remove"]

    site.hide("music-0", undo=True)
    assert site.decide([edit | {"decision": "undo"} for edit in edits])["changed"] == 2
    assert site.decide([edits[0] | {"decision": "undo"}])["changed"] == 0
    assert (len(site.trending(tag="music")), tags(site, "music-1")) == (4, {"music": 1})
    assert site.changes()["who", "action", "item_id", "subject"].rows() == [
        ("local", "undo", "music-1", "jazz"),
        ("local", "undo", "music-1", "MUSIC"),
        ("local", "show", "music-0", None),
        ("bo", "accept", "music-1", "jazz"),
        ("bo", "remove", "music-1", "MUSIC"),
        ("ann", "hide", "music-0", None),
    ]


def test_an_undone_decision_waits_in_the_queue_again_which_is_ordered_and_filtered(site):
    new = [
        {"item_id": code, "title": title, "language": code}
        for code, title in (("fr", "Paris #soir"), ("de", "Berlin #abend"))
    ]
    site.build(new, [row for n in range(3) for row in did(f"u{n}", "fr")], effort="quick", only="feed")
    queue = site.review(most_seen=True)
    assert (ids(queue)[0], ids(queue)[-1], set(ids(site.review(language="German")))) == ("fr", "de", {"de"})
    site.decide(queue.head(1).with_columns(decision=pl.lit("reject")))
    assert site.review().height == queue.height - 1
    site.decide(queue.head(1).with_columns(decision=pl.lit("undo")))
    assert site.review(most_seen=True).equals(queue)


def test_a_tag_that_is_liked_beyond_its_supply_is_to_be_made_more_of(site):
    assert site.insights()["tag", "items", "likes", "supply", "consumption", "advice"].rows() == [
        ("music", 4, 38, 0.2, 0.95, "make more"),
        ("cooking", 16, 2, 0.8, 0.05, "make less"),
    ]


def test_an_account_is_checked_by_its_password_and_erasing_a_user_records_no_id(site):
    password, accounts = site.set_account("Ann"), site.store.accounts
    assert (accounts.verified("ann", password), accounts.verified("ann", "wrong")) == (Account("ann", "editor"), None)
    for name, secret, message in ("admin", None, "reserved"), ("a b", None, "no spaces"), ("bo", "short", "from 10"):
        with pytest.raises(InputError, match=message):
            site.set_account(name, password=secret)
    site.remove_account("ann")
    site.forget("fan7")
    assert site.accounts().is_empty()
    assert site.changes()["action"].to_list() == ["erase a user", "remove account", "set account"]
    assert "fan7" not in site.changes().write_csv()


def test_why_not_names_what_keeps_each_item_off_the_page(tmp_path_factory):
    with planted_copy(tmp_path_factory, '[[rules]]\naction = "block"\nitem_id = "music-3"') as site:
        others = [{"item_id": "music-4", "expires_at": at(0)}, {"item_id": "music-5", "author": "ann"}]
        others += [{"item_id": "shoe", "domain": "product"}, {"item_id": "later", "published_at": "2999-01-01"}]
        site.import_(
            others, did("ann", "music-0", minute=AFTER) + did("ann", "travel-1", event="dislike", minute=AFTER)
        )
        site.hide("music-2")
        expected = {"music-0": "acted on", "travel-1": "turned it down", "music-2": "hidden", "music-3": "a rule"}
        expected |= {"music-4": "expired", "music-5": "made it", "shoe": "domain product", "later": "not yet published"}
        for item_id, words in (expected | {"travel-70": "dislikes (×"}).items():
            found = site.why("ann", item_id)
            assert (found["rank"], words in found["answer"]) == (None, True), found["answer"]
        for item_id, rank, reason in site.recommend("ann")["item_id", "rank", "reason"].rows()[:3]:
            found = site.why("ann", item_id)
            assert (found["rank"], found["reason"], found["channels"][0]["rank"] > 0) == (rank, reason, True)
            assert "music (the subject)" in [path["through"] for path in found["paths"]]
        left = {f"music-{n}" for n in range(6, 80)} - set(ids(site.recommend("ann")))
        assert any("The page holds 20" in site.why("ann", item_id)["answer"] for item_id in left)
        with pytest.raises(NotFoundError):
            site.why("ann", "nothing")


def test_charts_are_one_file_in_which_names_are_text(tmp_path):
    from warmfeed.evaluation.charts import experiment_charts, write_page

    figures = {
        f"{name}{end}": value
        for name in ("click_rate", "clicks_per_user")
        for end, value in (("", 0.2), ("_low", 0.1), ("_high", 0.4))
    }
    report = pl.DataFrame([{"arm": "<script>x</script>", "slice": "all", "users": 5, "basis": "seen", **figures}])
    write_page("Experiment", experiment_charts(report), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert 'x1="25.00%" x2="100.00%"' in page
    assert not any(word in page for word in ("<script", "src=", "href=", "url("))
