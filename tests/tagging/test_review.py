from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from tests.store.rows import add
from tests.tagging.tagged import tagged, tags_of, unseen
from tests.worlds import did, ids, new_workspace
from warmfeed import InputError, NotFoundError
from warmfeed.data.writers import write_table
from warmfeed.signals.keys import codes
from warmfeed.store.database import ITEM_COLUMNS, Store
from warmfeed.store.reviews import DECISIONS, QUEUED
from warmfeed.tagging.training import Lessons
from warmfeed.tagging.vocabulary import Vocabulary

ITEM = unseen()["item_id"][3]  # about music


def decision(tag, word, item_id=ITEM):
    return {"item_id": item_id, "tag": tag, "decision": word}


def test_unsure_tags_of_the_most_seen_items_wait_first(tmp_path):
    workspace = new_workspace(tmp_path, "[tags]\nreview_budget = 3")
    items = pl.DataFrame({"item_id": list("abcde"), "title": ["otter", "heron", "badger", "lynx", "stoat"]})
    workspace.build(items, [event for user in "uvw" for event in did(user, "c")], effort="quick")
    queue = workspace.review()
    assert queue.height == 3
    assert queue.row(0)[:3] == ("c", "badger", "badger")


def test_only_untagged_items_unaccepted_tags_are_queued(copy):
    queue = copy().review()
    assert 0 < queue.height <= 200
    assert set(queue["item_id"]) <= set(unseen()["item_id"])
    assert queue.join(copy().tag(unseen()).filter("accepted"), on=["item_id", "tag"]).is_empty()


def test_decisions_override_the_model_at_once_and_outlast_imports_and_builds(copy):
    workspace = copy()
    workspace.import_(events=did("ann", ITEM))
    assert "music" in tags_of(workspace.profile("ann"))
    said = [decision("MUSIC", "Reject"), decision("lullaby", "accept"), decision("later", None)]
    assert workspace.decide(said) == {"read": 3, "decided": 2, "changed": 2}
    assert workspace.decide(said)["changed"] == 0
    for _ in range(2):
        found = workspace.tag([{"item_id": ITEM}], n=50)
        assert found.row(0)[1:5] == ("lullaby", 1, "review", True)
        assert "music" not in tags_of(found) + tags_of(workspace.profile("ann"))
        assert ITEM in ids(workspace.trending(tag="lullaby"))
        workspace.build(unseen().with_columns(duration=5), effort="quick")
    assert workspace.export("items").filter(item_id=ITEM)["tags"].item() is None
    assert sorted(workspace.review(decided=True)["decision"]) == ["accept", "reject"]


def test_decisions_teach_the_next_build(copy):
    workspace, title = copy(), "guitar chorus melody"
    music = unseen().filter(pl.col("item_id").str.starts_with("music"))["item_id"]
    before = dict(workspace.tag(title=title).select("tag", "score").rows())
    workspace.decide([decision(*said, item_id) for item_id in music for said in (("tunes", "yes"), ("guitar", "no"))])
    workspace.build(effort="quick")
    after = dict(workspace.tag(title=title, n=20).select("tag", "score").rows())
    assert "tunes" in after.keys() - before.keys()
    assert after["guitar"] < 0.6 * before["guitar"]


def test_a_decision_does_not_remove_a_given_tag(copy):
    item_id, _, _, (tag, *_) = tagged().row(0)
    copy().decide([decision(tag, "reject", item_id)])
    assert (tag, "given") in copy().tag([{"item_id": item_id}]).select("tag", "source").rows()


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
def test_the_queue_can_be_saved_filled_in_and_read_back(copy, tmp_path, extension):
    workspace, path = copy(), tmp_path / f"queue.{extension}"
    queue = workspace.review()
    write_table(queue.with_columns(decision=pl.when(pl.int_range(pl.len()) < 2).then(pl.lit("accept"))), path)
    assert workspace.decide(path)["changed"] == 2
    assert workspace.review().equals(queue[2:])


@pytest.mark.parametrize(
    ("rows", "error", "cause"),
    [
        ([decision("a", "accept"), decision("b", "maybe")], InputError, "Write accept or reject"),
        ([decision("a", "accept"), decision("b", "accept", "gone")], NotFoundError, "'gone' was not found"),
        ([{"item_id": ITEM, "tag": "a", "accepted": True}], InputError, "no decision column"),
    ],
)
def test_faulty_decisions_store_nothing(copy, rows, error, cause):
    with pytest.raises(error, match=cause):
        copy().decide(rows)
    assert copy().review(decided=True).is_empty()


def test_the_queue_keeps_to_its_daily_budget_and_forgets_deleted_items(database_url):
    store, today = Store(database_url), datetime(2025, 5, 1, 9, tzinfo=UTC)
    add(store, "items", [{"item_id": id_} for id_ in "abcdef"])
    unsure = pl.DataFrame(
        [(id_, "1", "tag", 0.5, "keywords", 9.0 - at) for at, id_ in enumerate("abcdef")], QUEUED, orient="row"
    )

    def waiting(rows, hours):
        store.reviews.refill(rows, 2, today + timedelta(hours=hours))
        return "".join(store.reviews.queue()["item_id"])

    assert waiting(unsure, 0) == "ab"
    assert (
        store.decide(pl.DataFrame([("a", "1", "tag", True, today, None, False)], DECISIONS, orient="row"), "ann") == 1
    )
    assert waiting(unsure, 1) == "b"
    assert waiting(unsure, 24) == "bc"
    assert waiting(unsure[2:], 48) == "cd"
    store.delete_items(["a", "c", "e"])
    assert waiting(unsure, 72) == "bd"
    assert store.reviews.decisions().is_empty()
    store.close()


def test_a_few_accepted_tags_are_not_given_to_everything(tmp_path):
    workspace = new_workspace(tmp_path)
    workspace.import_(unseen())
    workspace.decide([decision("tunes", "accept", item_id) for item_id in unseen()["item_id"][3:20:6]])
    assert workspace.build(effort="quick")["tags"]["items"] == 3
    assert tags_of(workspace.tag(title="the wicket")) == ["wicket"]


def test_decisions_that_bear_the_scores_out_raise_no_doubt():
    rows = [(str(n), "", tag, n < right, None, 0.4) for tag, right in (("fair", 7), ("poor", 0)) for n in range(20)]
    items = ITEM_COLUMNS.to_frame()
    doubts = Lessons.of(
        items, pl.DataFrame([(*row, False) for row in rows], DECISIONS, orient="row"), Vocabulary()
    ).doubts
    assert doubts["tags"].to_list() == codes(["poor"]).tolist()


def test_one_accepted_tag_does_not_spread_by_function_words(tmp_path):
    workspace = new_workspace(tmp_path)
    workspace.import_([{"item_id": "1", "title": "How to bake a cake at home"}])
    workspace.decide([decision("baking", "accept", "1")])
    workspace.build(effort="quick")
    assert "baking" not in tags_of(workspace.tag(title="How to fix a bike at home"))


def test_rules_follow_what_people_said_and_the_queue_follows_aliases(tmp_path):
    items = [{"item_id": "a", "title": "Apple unveils a phone"}, {"item_id": "b", "tags": ["chiffon cake"]}]
    new_workspace(tmp_path).build([*items, {"item_id": "c", "title": "footy"}], effort="quick")
    rules = "apple,broader,fruit\nchiffon cake,broader,dessert\nfooty,alias,football"
    (tmp_path / "tags.csv").write_text(f"tag,relation,target\n{rules}")
    workspace = new_workspace(tmp_path, '[tags]\nvocabulary = "tags.csv"')
    assert {"fruit", "dessert"} <= set(tags_of(workspace.tag(items)))
    assert tags_of(workspace.review(), "c") == ["football"]
    workspace.decide([decision("apple", "reject", "a"), decision("football", "accept", "c")])
    assert not {"apple", "fruit"} & set(tags_of(workspace.tag(items)))
    assert tags_of(workspace.review(), "c") == []
