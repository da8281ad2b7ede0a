"""What makes a build start from nothing."""

from tests.worlds import did, new_workspace, planted_copy
from warmfeed import Workspace
from warmfeed.build.warm import to_go_on_from


def goes_on(workspace):
    builder = workspace.builder()
    return to_go_on_from(builder, builder.served_tagger(), "quick") is not None


def test_with_no_text_the_text_model_is_never_looked_for(tmp_path):
    with new_workspace(tmp_path, text_model=tmp_path / "absent") as workspace:
        assert workspace.build(events=did("ann", "a", "b") + did("bob", "b", "c"), effort="quick")["snapshot"] == 1


def test_a_rule_that_was_taken_up_by_the_signals_alone_goes_when_it_is_removed(tmp_path_factory):
    with planted_copy(tmp_path_factory) as workspace:
        assert goes_on(workspace)
    settings = (file := workspace.path / "warmfeed.toml").read_text()
    file.write_text(settings + '[quality.block]\nmine = "wicket"')
    with Workspace(workspace.path) as ruled:
        ruled.build(only="signals")
    file.write_text(settings)
    with Workspace(workspace.path) as again:
        assert not goes_on(again)


def test_deleting_the_clusters_has_them_made_again(tmp_path_factory):
    with planted_copy(tmp_path_factory) as workspace:
        (workspace.path / "learned" / "topics.safetensors").unlink()
        assert not goes_on(workspace)
