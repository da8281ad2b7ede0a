"""On two Ray nodes on loopback, results equal those of one machine."""

import os
import signal
import sys
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import warmfeed
from tests.buckets import mock_s3
from tests.nn.test_loop import POINTS, trained
from tests.pictures import cover, tiny_siglip
from tests.worlds import TOPICS, new_workspace, planted, tiny_model
from warmfeed import InputError, ModelError
from warmfeed.build import media
from warmfeed.cli import main
from warmfeed.encoders import text
from warmfeed.nn import loop
from warmfeed.numerics import cluster


@pytest.fixture(scope="module")
def bucket():
    """Before the nodes start, so that they have its address."""
    with mock_s3() as system:
        yield system


@pytest.fixture(scope="module")
def address(tmp_path_factory, bucket):
    home = tmp_path_factory.mktemp("home")
    # Without this file a head node asks the clouds' metadata services where it is, even with usage statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    variables = {"HOME": home, "PYTHONPATH": os.pathsep.join(sys.path), "RAY_USAGE_STATS_ENABLED": 0}
    variables["RAY_worker_niceness"] = 0  # or a busy machine would starve them
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (variables | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": 0}).items():  # which keeps it on loopback
            patch.setenv(name, str(value))
        from ray.cluster_utils import Cluster

        nodes = Cluster()
        try:
            for _ in range(2):
                nodes.add_node(num_cpus=1, num_gpus=0, include_dashboard=False, object_store_memory=200 * 2**20)
            yield nodes.address
        finally:
            nodes.shutdown()


def where(killed: Path, number: int):
    import ray

    if number == 5 and not killed.exists():
        killed.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    if number < 0:
        raise ModelError("a cause")
    return number, ray.get_runtime_context().get_node_id()


def test_a_worker_that_is_killed_loses_nothing_and_a_fault_keeps_its_cause(address, tmp_path):
    with warmfeed.on_ray(address):
        assert cluster.cluster_cores() == 2
        tasks = list(cluster.spread(partial(where, tmp_path / "task"), range(40)))
        actors = list(cluster.streamed(partial(partial, where, tmp_path / "actor"), range(12)))
        with pytest.raises(ModelError, match="a cause"):
            list(cluster.spread(partial(where, tmp_path / "task"), [-1]))
    assert [number for number, _ in tasks] == list(range(40))
    assert len({node for _, node in tasks}) == 2
    assert sorted((chunk, result[0]) for chunk, result in actors) == [(number, number) for number in range(12)]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["actor", "task"]


def test_a_long_training_goes_on_in_ray_train_and_ends_the_same_though_its_worker_is_killed(
    address, tmp_path, monkeypatch
):
    def inputs(rows):
        if os.getpid() != driver and rows[0] == 3:
            where(tmp_path / "killed", 5)
        return {"points": POINTS[rows]}

    driver, plan = os.getpid(), loop.Plan("line", [np.arange(at % 4, 64, 4) for at in range(40)], inputs, 0.2)
    here = trained(plan)
    for name in ("REPORT_SECONDS", "SECONDS_FOR_A_CLUSTER"):
        monkeypatch.setattr(loop, name, 0)
    with warmfeed.on_ray(address):
        assert np.array_equal(trained(plan), here)
    assert (tmp_path / "killed").exists()


def test_a_build_and_its_feeds_equal_those_of_one_machine(address, bucket, tmp_path, tmp_path_factory, monkeypatch):
    world, sent = planted(), []
    covers = [cover(tmp_path, name, 0) for name in TOPICS]
    items = world.items.with_columns(cover=pl.Series(covers).extend_constant(None, world.items.height - len(covers)))
    world.events["user_id"].unique().sort().to_frame().write_csv(tmp_path / "requests.csv")
    bucket.pipe("logs/events.csv", world.events.write_csv().encode())
    for module, name in ((cluster, "LEAST_ENTRIES"), (media, "FILES_FOR_A_CLUSTER"), (text, "TEXTS_FOR_A_CLUSTER")):
        monkeypatch.setattr(module, name, 400 if module is text else 1)
    opened = cluster._opened
    monkeypatch.setattr(cluster, "_opened", lambda outcome: sent.append(result := opened(outcome)) or result)

    def results(name, *options):
        models = tiny_model(tmp_path_factory), tiny_siglip(tmp_path_factory)
        places = f'snapshot_folder = "s3://logs/{name}/snapshots"\nshared_cache = "s3://logs/{name}/cache"\n'
        places += f"[build]\nshard_events = {world.events.height // 3 + 1}"
        with new_workspace(tmp_path / name, places, *models) as workspace:
            workspace.import_(items, "s3://logs/events.csv")
            feeds = "recommend", "--requests", tmp_path / "requests.csv", "-o", tmp_path / f"{name}.parquet"
            for command in ("media",), ("build", "--effort", "quick", "--only", "feed"), feeds:
                monkeypatch.setattr(sys, "argv", list(map(str, ["warmfeed", *command, "-w", workspace.path, *options])))
                with pytest.raises(SystemExit, match=r"^0$"):
                    main()
            return workspace.snapshots.read(1), pl.read_parquet(tmp_path / f"{name}.parquet")

    here, feeds = results("here")
    assert not sent
    there, their_feeds = results("there", "--ray", address)
    assert {type(result).__name__ for result in sent} == {"list", "ndarray", "Rows", "Tally", "Lists"}
    assert here.catalog["embedding", "picture"].equals(there.catalog["embedding", "picture"])
    assert all(np.array_equal(array, there.arrays[name], equal_nan=True) for name, array in here.arrays.items())
    assert feeds.equals(their_feeds)


def test_warmfeed_starts_no_cluster():
    with pytest.raises(InputError, match="HOST:PORT"), warmfeed.on_ray("local"):
        pass
