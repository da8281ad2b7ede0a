"""Ways round a takedown, an erasure, a rule or a judge."""

from tests.pictures import cover, tiny_siglip
from tests.worlds import TOPICS, at, built, did, new_workspace


def test_a_stored_item_can_be_hidden_before_any_build(tmp_path):
    with new_workspace(tmp_path) as workspace:
        workspace.import_([{"item_id": "v", "title": "tea"}])
        workspace.hide("v")
        assert workspace.export("items")["hidden"].to_list() == [True]


def test_a_restore_erases_again_a_user_with_an_event_in_the_far_future(tmp_path):
    with new_workspace(tmp_path / "site") as workspace:
        workspace.import_(events=[*did("ann", "a"), {"user_id": "bob", "item_id": "a", "timestamp": "9999-12-31"}])
        workspace.backup(tmp_path / "backup")
        workspace.forget("bob")
        workspace.restore(tmp_path / "backup", replace=True)
        assert workspace.export("events")["user_id"].to_list() == ["ann"]


def test_a_line_break_in_a_title_passes_no_rule(tmp_path):
    with built(tmp_path, [{"item_id": "v", "title": "Hi\nWhatsApp me 9876543210"}]) as workspace:
        assert workspace.store.item("v")["title"].count("\n") == 1
        assert workspace.live.refreshed().model.pipeline.rules.blocked.all()


def test_a_title_that_many_pictured_items_share_is_still_judged(tmp_path, tmp_path_factory):
    items = [
        {"item_id": f"v{n}", "title": "You won't believe these 7 things", "cover": cover(tmp_path, TOPICS[n % 2], n)}
        for n in range(5)
    ]
    with new_workspace(tmp_path, image_model=tiny_siglip(tmp_path_factory)) as workspace:
        workspace.build(items, effort="quick", only="feed")
        assert workspace.export("signals")["clickbait"].fill_null(0).min() > 0.8


def test_a_row_with_flags_is_one_comment(tmp_path):
    row = {"user_id": "ann", "item_id": "v", "timestamp": at(0), "text": "lovely", "is_like": 1, "is_comment": 1}
    with new_workspace(tmp_path) as workspace:
        workspace.import_(events=[row, row], columns={"is_like": "event:like", "is_comment": "event:comment"})
        assert (workspace.store.marks().events, workspace.store.comments(0, 10, 10).height) == (6, 2)
