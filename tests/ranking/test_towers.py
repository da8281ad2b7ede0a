"""A standard build's towers."""

import subprocess
import sys

import pytest

from tests.worlds import planted_copy, topic
from warmfeed import InputError
from warmfeed.ranking import examples, towers
from warmfeed.recall.towers.inputs import DESIGNS


@pytest.fixture(scope="module")
def standard(tmp_path_factory):
    """With how many likes each training could see, and the ends of the logs that the blender's channels learned."""
    met, taught, trained, teach = {}, [], towers.Towers._trained, towers.Towers.teach

    def training(self, lessons, name, share, start=None):
        weights = trained(self, lessons, name, share, start)
        met[id(weights)] = max(len(lessons.liked.columns), met[id(start)][0] if start else 0), weights
        return weights

    def teaching(self, events, end):
        learned = teach(self, events, end)
        if end in self._by_end:
            taught.extend(
                (met[id(weights)][0], int((events.weight > 0).sum())) for weights in self._by_end[end].values()
            )
        return learned

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(towers.Towers, "_trained", training)
        patch.setattr(towers.Towers, "teach", teaching)
        patch.setattr(examples, "FEW_IF_LASTING", 0)
        patch.setattr(examples, "FEW_REQUESTS", 0)
        workspace = planted_copy(tmp_path_factory)
        return workspace, workspace.build(only="feed"), taught


def test_all_are_tried_and_the_blender_asks_only_the_one_that_is_picked(standard):
    workspace, report, _ = standard
    assert [tower["name"] for tower in report["towers"]] == list(DESIGNS)
    picked = [tower["name"] for tower in report["towers"] if tower["picked"]]
    assert [channel["name"] for channel in report["channels"] if channel["name"] in DESIGNS] == picked
    assert len(picked) == 1
    assert set(DESIGNS) - set(picked) <= set(workspace.live.refreshed().model.pipeline.blender.dropped)


def test_the_blender_learns_from_towers_that_have_not_met_its_answers(standard):
    taught = standard[2]
    assert len(taught) > 1
    assert all(met <= allowed for met, allowed in taught)


@pytest.mark.parametrize("name", DESIGNS)
def test_each_can_be_asked_alone_by_a_user_who_is_new(standard, name):
    feed = standard[0].recommend(recent=["travel-1", "travel-2"], channel=name, n=10)
    assert list(map(topic, feed["item_id"])).count("travel") >= 8
    assert feed["reason"].str.starts_with("because you watched").all()
    unrelated = standard[0].recommend(recent=["travel-1"], tag="music", channel=name, n=80)
    assert unrelated["reason"].str.starts_with("because").mean() < 0.15


def test_asking_a_tower_imports_no_training_library(standard):
    code = "import sys, warmfeed; warmfeed.Workspace(sys.argv[1]).recommend('music-fan3', channel='sggga')"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules", standard[0].path], check=True)


def test_a_quick_build_and_the_settings_leave_towers_out(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(examples, "USER_FOLDS", 2)
    with pytest.raises(InputError, match="standard build"):
        planted_copy(tmp_path_factory).recommend("music-fan3", channel="sgga")
    with pytest.raises(InputError, match="towers"):
        planted_copy(tmp_path_factory, '[build]\ntowers = ["sasrec"]')
    assert "towers" not in planted_copy(tmp_path_factory, "[build]\ntowers = []\nsemi = false").build(only="feed")
