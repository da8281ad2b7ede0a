import numpy as np
import polars as pl
import pytest

from tests.worlds import WORDS, built, did, ids, new_workspace, tiny_model, videos
from warmfeed import InputError, Tagger

BAIT, BLOCKED = "You won't believe these 7 things", "Cheap loans, WhatsApp me +91 98765 43210"
DOUBTFUL = "subscribe"


def analysed(tagger, *titles):
    return tagger.analyze([{"item_id": at, "title": title} for at, title in enumerate(titles)])


def with_titles(**titles):
    own = pl.DataFrame({"item_id": list(titles), "title": list(titles.values()), "tags": [["music"]] * len(titles)})
    return pl.concat([videos(6), own], how="diagonal")


@pytest.mark.parametrize(
    ("title", "cause"),
    [
        (BAIT, "clickbait"),
        ("震惊！看到最后", "clickbait"),
        ("Check out my channel www.example.com", "spam"),
        ("fuck you", "offence"),
        ("IMG_2041.MOV", "garbled"),
        ("cafÃ© crÃ¨me", "garbled"),
        ("Goal of the year (reupload)", "copy"),
        (BLOCKED, "rule: contact"),
        ("Free Robux, no survey", "rule: followers"),
    ],
)
def test_a_fault_lowers_the_grade_and_only_a_rule_blocks(title, cause):
    row = analysed(Tagger(quick=True), title).row(0, named=True)
    assert row["causes"][0] == cause
    assert row["blocked"] == cause.startswith("rule") == (row["quality"] == 1)
    assert row["quality"] < 5


def test_short_and_unfamiliar_titles_have_the_best_grade():
    titles = (
        "猫",
        "Go",
        "2024",
        "🔥",
        "மழை",
        "వర్షం",
        "વરસાદ",
        "पाऊस",
        "yeh kya hai",
        "ꦲꦤ",
        "WhatsApp adds polls",
        "Scunthorpe win",
    )
    found = analysed(Tagger(quick=True), *titles)
    assert found["quality", "blocked"].unique().rows() == [(5, False)]
    rows = [{"title": "Our bakery", "description": f"{BLOCKED}. Subscribe to my channel"}, {"description": BLOCKED}]
    rows += [{"title": "Vaccine helpline on WhatsApp 9013151515"}, {"title": "Free Robux generators are a scam"}]
    found = Tagger(quick=True).analyze([row | {"item_id": at} for at, row in enumerate(rows)])
    assert (found["blocked"].sum(), found["quality"][0]) == (0, 5)


def test_rules_can_be_added_and_ended_and_a_bad_one_is_named(tmp_path):
    workspace = new_workspace(tmp_path, "[quality.block]\ncontact = ''\nspoilers = 'ending explained'")
    assert analysed(workspace, BLOCKED, "The ENDING explained")["blocked"].to_list() == [False, True]
    for pattern, cause in (("(a", "mine is no regular expression"), ("a|", "mine matches every text")):
        with pytest.raises(InputError, match=cause):
            new_workspace(tmp_path, f"[quality.block]\nmine = '{pattern}'")


def test_a_blocked_item_leaves_every_list_and_stays_in_the_store_until_a_reviewer_frees_it(tmp_path):
    events = did("ann", "music-0", "bad", "music-1") + did("bob", "music-0") + did("cy", "bad")
    workspace = built(tmp_path, with_titles(bad=BLOCKED), events)

    def lists():
        feeds = (workspace.recommend("bob", n=50, plain=plain) for plain in (False, True))
        others = workspace.trending(n=50), workspace.similar("music-0", n=50), workspace.rank("bob", ["bad", "music-2"])
        return ["bad" in ids(listed) for listed in (*feeds, *others)]

    assert not any(lists())
    assert not workspace.recommend("cy")["reason"].str.contains("loans").any()
    assert "bad" in ids(workspace.export("items"))
    assert workspace.review().row(0)[:3] == ("bad", BLOCKED, "quality: blocked")
    workspace.decide([{"item_id": "bad", "tag": "Quality:Blocked", "decision": "reject"}])
    assert all(lists())
    assert workspace.review(decided=True)["tag", "decision"].rows() == [("quality: blocked", "reject")]
    assert not workspace.tag([{"item_id": "bad"}])["tag"].str.contains("quality").any()

    workspace.import_([{"item_id": "bad", "title": f"More! {BLOCKED}"}])
    assert not any(lists())
    assert workspace.decide([{"item_id": "bad", "tag": "quality: blocked", "decision": "reject"}])["changed"] == 1
    assert all(lists())

    workspace.decide([{"item_id": "music-2", "tag": "quality: blocked", "decision": "accept"}])
    workspace.import_([{"item_id": "live", "title": BLOCKED}])
    assert not {"music-2", "live"} & set(ids(workspace.trending(n=50)))
    with pytest.raises(InputError, match="names no fault"):
        workspace.decide([{"item_id": "bad", "tag": "quality: dull", "decision": "accept"}])


def test_a_blocked_item_joins_a_full_queue(tmp_path):
    workspace = built(tmp_path, videos(2).drop("tags"), settings="[tags]\nreview_budget = 3")
    assert workspace.review().height == 3
    workspace.build([{"item_id": "bad", "title": BLOCKED}], effort="quick")
    assert "quality: blocked" in workspace.review()["tag"]


def test_a_low_grade_falls_in_the_default_feed_alone(tmp_path):
    events = [row for user in range(9) for row in did(f"u{user}", "music-0", "bait")] + did("ann", "music-0")
    workspace = built(tmp_path, with_titles(bait=f"{BAIT}, check out my channel"), events)
    assert ids(workspace.recommend("ann", plain=True))[0] == "bait"
    assert "bait" not in ids(workspace.recommend("ann", n=4))
    assert ids(new_workspace(tmp_path, "[quality]\ndemotion = 0").recommend("ann"))[0] == "bait"


def test_the_later_of_two_authors_with_one_long_title_has_the_copy(tmp_path):
    def item(id_, author, title="A long walk through the old harbour at dawn"):
        return {"item_id": id_, "author": author, "title": title}

    rows = [
        item("first", "a"),
        item("own", "a"),
        item("copy", "b"),
        item("s1", "a", "शुभ प्रभात"),
        item("s2", "b", "शुभ प्रभात"),
    ]
    workspace = built(tmp_path, rows)
    workspace.import_(
        [item("live", "c", "a long walk through the old harbour, at dawn!"), item("first", "a") | {"duration": 9}]
    )
    assert ids(workspace.export("signals").filter(pl.col("causes").list.contains("copy"))) == ["copy", "live"]


@pytest.mark.parametrize(
    ("name", "labels", "column", "told"),
    [
        ("clickbait", (1, 0), "causes", (["clickbait"], [])),
        ("offence", ("Offensive", "not_offensive"), "causes", (["offence"], [])),
        ("sentiment", ("negative", "POSITIVE"), "sentiment", ("negative", "positive")),
        ("lifetime", ("days", "evergreen"), "lifetime", ("days", "evergreen")),
    ],
)
def test_a_judge_learns_from_labels_and_keeps_to_their_script(tmp_path, tmp_path_factory, name, labels, column, told):
    workspace = new_workspace(tmp_path, text_model=tiny_model(tmp_path_factory))
    before = analysed(workspace, "震惊！看到最后")[column].to_list()
    rows = videos(30, ["music", "travel"]).select(text="title", label=pl.Series(labels * 30))
    assert workspace.learn(name, rows) == {"labels": 60, "holdout_accuracy": 1}
    assert analysed(workspace, WORDS["music"], WORDS["travel"], "震惊！看到最后")[column].to_list() == [*told, *before]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([{"title": "a", "kind": 1}], "no label column"),
        ([{"title": "a", "label": "maybe"}], "'maybe' is no label"),
        ([{"title": f"a{n}", "label": n > 0} for n in range(9)], "1 of no, 8 of yes"),
    ],
)
def test_bad_labels_are_refused(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        new_workspace(tmp_path).learn("spam", rows)
    assert not list(tmp_path.glob("learned/*"))


def test_unsure_items_are_queued_and_the_decisions_train_the_next_build(tmp_path):
    items = videos(12, ["gaming", "travel"]).with_columns(pl.col("title") + f" {DOUBTFUL}")
    workspace = built(tmp_path, items)
    queue = workspace.review().filter(tag="quality: spam")
    assert queue.height == 24
    before = analysed(workspace, f"{WORDS['gaming']} {DOUBTFUL}", f"{WORDS['travel']} {DOUBTFUL}")["spam"]
    workspace.decide(queue.with_columns(decision=pl.col("item_id").str.starts_with("gaming")))
    assert workspace.export("signals")["quality"].to_list() == [2, 5] * 12
    assert workspace.build(effort="quick", only="signals")["judges"]["spam"]["labels"] == 24
    after = analysed(workspace, f"{WORDS['gaming']} {DOUBTFUL}", f"{WORDS['travel']} {DOUBTFUL}")["spam"]
    assert np.sign(after - before).to_list() == [1, -1]
    assert after[1] < 0.5
    assert workspace.review().filter(tag="quality: spam").is_empty()
