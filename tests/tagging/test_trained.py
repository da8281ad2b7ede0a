import logging

import numpy as np
import polars as pl
import pytest

from tests.tagging.tagged import name_in, tagged, tags_of, unseen, with_encoder
from tests.worlds import did, new_workspace, topic
from warmfeed import Tagger, WorkspaceError


def test_new_authors_items_get_abstract_known_and_new_tags(trained):
    items = unseen()
    found = trained.tag(items, n=3)
    tags = [tags_of(found, item_id) for item_id in items["item_id"]]
    assert np.mean([topic(id_) in own for id_, own in zip(items["item_id"], tags, strict=True)]) > 0.95
    assert np.mean([name_in(title) in own for title, own in zip(items["title"], tags, strict=True)]) > 0.95
    assert not found.filter(pl.col("tag").str.starts_with("badge"), pl.col("score") > 0.3).height


def test_scores_are_chances(trained):
    truth = tagged(240, seed=2)
    found = trained.tag(truth.drop("tags"), n=10).join(truth, on="item_id")
    hits = found.select(pl.col("tags").list.contains(pl.col("tag")))["tags"]
    assert found["score"].sum() == pytest.approx(hits.sum(), rel=0.1)


def test_the_precision_setting_moves_the_bar_with_no_build(copy):
    truth, accepted = tagged(240, seed=2), {}
    for precision in (0.7, 0.85, 1):
        found = copy(f"[tags]\nprecision = {precision}").tag(truth.drop("tags")).filter("accepted")
        accepted[precision] = found.join(truth, on="item_id").select(pl.col("tags").list.contains(pl.col("tag")))[
            "tags"
        ]
    assert len(accepted[0.7]) >= len(accepted[0.85]) > 200
    assert accepted[0.85].mean() >= 0.82
    assert accepted[1].is_empty()


def test_a_known_authors_usual_tag_is_given(trained):
    item = {"item_id": "x", "title": "guitar melody", "author": tagged()["author"][0]}
    found = trained.tag([item]).filter(pl.col("tag") == f"badge {item['author']}")
    assert found["score"].item() > 0.15
    assert found["source"].item() == "author"


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("dictionary", "guitar"),
        ("spans", "zuzuzu"),
        ("associations", "music"),
        ("neighbours", "music"),
        ("implied", "music"),
        ("linear", "music"),
    ],
)
def test_each_source_can_be_asked_alone(trained, source, wanted):
    found = trained.tag(title="melody [zuzuzu] with guitar", source=source, n=2)
    assert wanted in tags_of(found)
    assert set(found["source"]) == {source}


def test_an_items_tags_do_not_depend_on_its_company(trained):
    items = unseen()
    assert trained.tag(items).filter(item_id=items["item_id"][7]).equals(trained.tag(items[7]))


def test_adding_renaming_and_removing_tags_leaves_the_others_unchanged(trained, copy):
    items = unseen().with_columns(title=pl.col("title") + " in Oslo")
    edits = [
        {"tag": "oslo"},
        {"tag": "music", "relation": "renamed", "target": "Songs"},
        {"tag": "Cricket", "relation": "removed"},
    ]
    before, after = trained.tag(items), Tagger(copy(), vocabulary=edits).tag(items)
    others = ~pl.col("tag").str.to_lowercase().is_in(["oslo", "music", "songs", "cricket"])
    assert after.filter(others).equals(before.filter(others))
    assert after.filter(tag="Songs").drop("tag").equals(before.filter(tag="music").drop("tag"))
    assert after.filter(tag="oslo").height == items.height
    assert "cricket" in tags_of(before)
    assert "cricket" not in tags_of(Tagger(copy(), vocabulary=edits).tag(items, n=100))


def test_a_removed_tag_leaves_the_feed_with_no_build(copy):
    item = unseen().filter(pl.col("item_id").str.starts_with("music"))["item_id"][0]
    copy().import_(events=did("ann", item))
    assert "music" in tags_of(copy().profile("ann"))
    (copy().path / "tags.csv").write_text("tag,relation\nmusic,removed\n")
    assert "music" not in tags_of(copy('[tags]\nvocabulary = "tags.csv"').profile("ann"))


def test_mined_rules_are_listed(trained):
    assert ("guitar", "music") in trained.rules().filter(pl.col("relation") != "alias").select("tag", "target").rows()


def test_a_few_tagged_items_are_learned_from_without_a_ranker(tmp_path):
    workspace = new_workspace(tmp_path)
    assert workspace.build(tagged().head(18), effort="standard")["tags"]["ranker"] == "fusion"
    assert "music" in tags_of(workspace.tag(title=tagged()["title"][3]))


def test_the_tagger_alone_needs_tags(tmp_path):
    with pytest.raises(WorkspaceError, match="No item has both content and tags"):
        new_workspace(tmp_path).build(unseen(), only="tags")


def test_each_part_can_be_built_alone_and_keeps_the_other(tmp_path):
    workspace, items = new_workspace(tmp_path), pl.concat([tagged(60), unseen(12)], how="diagonal")
    assert "tags" not in workspace.build(items, did("ann", unseen(12)["item_id"][3]), effort="quick", only="feed")
    assert "music" not in tags_of(workspace.profile("ann"))
    report = workspace.build(effort="quick", only="tags")
    assert (report["events"], report["tags"]["items"]) == (1, 60)
    assert "music" in tags_of(workspace.profile("ann"))
    assert workspace.build(effort="quick", only="feed")["tags"] == report["tags"]
    assert topic(workspace.recommend("ann")["item_id"][0]) == "music"


def test_a_rebuild_keeps_the_ranker_and_learns_the_newest_tags(copy, caplog):
    workspace, title = copy(), "chorus of the [quokka]"
    report = workspace.status()["build"]["tags"]
    new = [{"item_id": f"q{n}", "title": f"{title} {n}", "tags": ["marsupials"], "author": f"q{n}"} for n in range(4)]
    with caplog.at_level(logging.INFO):
        assert workspace.build(effort="quick")["tags"] == report
        assert workspace.build(new, effort="quick")["tags"]["holdout"] == report["holdout"]
    assert "held out" not in caplog.text
    assert "marsupials" in tags_of(workspace.tag(title=title))


def test_predictions_are_never_stored_or_learned_from(copy):
    workspace = copy()
    assert workspace.build(effort="quick", only="tags")["tags"]["items"] == tagged().height
    assert workspace.export("items")["tags"].to_list() == [*tagged()["tags"].to_list(), *[None] * unseen().height]


def test_the_report_has_each_source_alone_and_left_out(tmp_path, tmp_path_factory):
    workspace = with_encoder(tmp_path, tmp_path_factory)
    workspace.import_(tagged(120))
    report = workspace.evaluate(effort="standard")
    f1 = dict(report.filter(slice="tags: all").select("model", "f1@5").rows())
    abstract = dict(report.filter(slice="tags: abstract").select("model", "recall@10").rows())
    assert {"tags: only similar", "tags: without meaning", "tags: without spans"} <= f1.keys()
    assert f1["tags: tagger"] > max(value for model, value in f1.items() if "only" in model)
    assert abstract["tags: only spans"] == 0 < abstract["tags: only neighbours"]
    assert {"tags: new authors", "tags: known authors"} <= set(report["slice"])
    assert workspace.snapshots.current() is None


@pytest.mark.parametrize("tag", ["#", "🔥", "cat"])
def test_one_odd_example_builds(tmp_path, tag):
    workspace = new_workspace(tmp_path)
    workspace.build([{"item_id": "1", "title": "cat video", "tags": [tag]}, {"item_id": "2", "title": "dog"}])
    assert tags_of(workspace.tag([{"item_id": "1"}]))[0] == tag
