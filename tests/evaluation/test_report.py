import numpy as np
import polars as pl
import pytest

from tests.worlds import AFTER, at, built, did, new_workspace, planted, videos
from warmfeed import WorkspaceError
from warmfeed.metrics.measures import MEASURES


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    with new_workspace(tmp_path_factory.mktemp("evaluated")) as opened:
        events = planted().events.filter(pl.col("user_id").str.extract(r"(\d+)").cast(int) < 300, event="click")
        late = did("music-late", "music-0", "music-79", minute=AFTER)
        opened.import_(
            planted().items.select("item_id", "tags"), pl.concat([events, pl.DataFrame(late)], how="diagonal")
        )
        yield opened


@pytest.fixture(scope="module")
def report(workspace):
    return workspace.evaluate()


def overall(report, model):
    return report.filter(model=model, slice="all").row(0, named=True)


def test_the_report_has_the_feed_baselines_each_channel_and_ablations(report):
    assert set(report["model"]) >= {
        *("feed", "plain feed", "baseline: popularity", "baseline: item neighbours"),
        *("only swing", "only tags", "without tags"),
    }
    assert "only words" not in report["model"]  # no item has a title


def test_the_feed_clearly_beats_popularity(report):
    for measure in MEASURES:
        assert (
            overall(report, "plain feed")[f"{measure}_low"] > overall(report, "baseline: popularity")[f"{measure}_high"]
        )


def test_diversity_and_exploration_keep_most_of_the_accuracy(report):
    assert overall(report, "feed")["ndcg@10"] > 0.8 * overall(report, "plain feed")["ndcg@10"]


def test_history_slices_divide_the_requests_and_add_up_to_the_whole(report):
    slices = report.filter(pl.col("slice").str.starts_with("history"), model="feed")
    assert {"history: none", "history: 4-19"} <= set(slices["slice"])
    assert slices["requests"].sum() == overall(report, "feed")["requests"]
    assert np.average(slices["ndcg@10"], weights=slices["requests"]) == pytest.approx(
        overall(report, "feed")["ndcg@10"]
    )


def test_behaviour_alone_never_finds_an_item_that_nobody_had_liked(report):
    assert report.filter(model="only swing", slice="items: never liked")["recall@20"].item() == 0
    assert report.filter(model="only swing", slice="items: over 7 days")["recall@20"].item() > 0.2


def test_every_model_is_measured_on_the_same_requests_with_intervals(report):
    assert report.group_by("slice").agg(pl.col("requests").n_unique())["requests"].max() == 1
    for name in MEASURES:
        low, mean, high = (report[name + bound] for bound in ("_low", "", "_high"))
        assert ((low >= 0) & (low <= mean) & (mean <= high) & (high <= 1) & (low < high)).all()


def test_evaluating_publishes_nothing(workspace, report):
    assert workspace.status()["snapshot"] is None


def test_no_model_beats_chance_on_a_log_with_no_pattern(tmp_path):
    rng = np.random.default_rng(0)
    events = pl.DataFrame({"user_id": rng.integers(0, 150, 3000), "item_id": rng.integers(0, 250, 3000)})
    with new_workspace(tmp_path) as workspace:
        workspace.import_(events=events.with_columns(timestamp=at(0)))
        assert workspace.evaluate().filter(slice="all")["recall@20"].max() < 2 * 20 / 230


@pytest.mark.parametrize("events", [None, did("ann", "music-0"), did("ann", "music-0", "music-0", "music-0")])
def test_too_few_events_are_refused_clearly(tmp_path, events):
    with built(tmp_path, videos(2), events) as workspace, pytest.raises(WorkspaceError, match="too few events"):
        workspace.evaluate()
