"""The one seam between one machine and a Ray cluster. Callers give the same functions to either."""

from __future__ import annotations

import logging
import os
import pickle
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from itertools import pairwise
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numpy as np

from warmfeed.data.errors import InputError, WarmfeedError, WorkspaceError, installing
from warmfeed.numerics.rows import Rows

log = logging.getLogger(__name__)

Chunk = TypeVar("Chunk")
Result = TypeVar("Result")
LEAST_ENTRIES = 2_000_000  # fewer are done here before they could be sent
SHARDS_PER_CORE = 4
RETRIES = 3  # of a training whose worker is lost

_joined: list[Any] = []  # the module `ray`, while a cluster is in use
_held: dict[str, Any] = {}  # in a worker, the last work that it was sent


@contextmanager
def on_ray(address: str | None) -> Iterator[None]:
    """Within it, this process spreads its heavy work over a running cluster: `auto`, `HOST:PORT`, or None for none."""
    if address is None or _joined:
        yield
        return
    if address != "auto" and not address.rpartition(":")[2].isdecimal():
        raise InputError(f"A Ray cluster is named by `auto` or HOST:PORT, not {address!r:.100}.")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")  # it calls the way Ray Data starts its own actors an error
    try:
        import ray
    except ImportError:
        raise InputError(f"--ray needs a further package: {installing('ray')}") from None
    ours = not ray.is_initialized()
    try:
        if ours:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise InputError(f"The Ray cluster {address} cannot be joined: {str(error).splitlines()[0]}") from None
    _joined.append(ray)
    log.info("Joined a Ray cluster of %s cores", cluster_cores())
    try:
        yield
    except ray.exceptions.RayError as error:
        raise _failure(error) from error
    finally:
        _joined.clear()
        if ours:
            ray.shutdown()


def cluster_cores() -> int:
    """0 with no cluster. One that scales up from nothing counts as a core."""
    return max(int(_joined[0].cluster_resources().get("CPU", 0)), 1) if _joined else 0


def in_shards(work: Callable[[slice], Rows], height: int, entries: int) -> Rows:
    """All rows of a result, from `work` on ranges of them. `entries` is the size of its input."""
    if entries < LEAST_ENTRIES or not (cores := cluster_cores()):
        return work(slice(0, height))
    bounds = np.linspace(0, height, SHARDS_PER_CORE * cores + 1).astype(int).tolist()
    return Rows.stack(list(spread(work, (slice(*pair) for pair in pairwise(bounds)))))


def spread(work: Callable[[Chunk], Result], chunks: Iterable[Chunk]) -> Iterator[Result]:
    """As `in_parallel`, in tasks. Each worker is sent `work` once, and Ray runs a lost task again."""
    ray, running, width = _joined[0], deque[Any](), 2 * cluster_cores()
    task, name, sent = ray.remote(_task), uuid.uuid4().hex, [ray.put(pickle.dumps(work))]
    for chunk in chunks:
        running.append(task.remote(name, sent, pickle.dumps(chunk)))
        if len(running) > width:
            yield _opened(ray.get(running.popleft()))
    yield from (_opened(ray.get(result)) for result in running)


def streamed(make: Callable[[], Callable[[Chunk], Result]], chunks: Sequence[Chunk]) -> Iterator[tuple[Chunk, Result]]:
    """As they are ready, from Ray Data's actors, each of which calls `make` once. They take any GPUs."""
    import ray.data

    context, gpus = ray.data.DataContext.get_current(), int(ray.cluster_resources().get("GPU", 0))
    context.enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    rows = [{"at": at, "bytes": pickle.dumps(chunk)} for at, chunk in enumerate(chunks)]
    results = ray.data.from_items(rows, override_num_blocks=len(rows)).map(
        _Actor,
        fn_constructor_args=(make, gpus > 0),
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=min(gpus or cluster_cores(), len(rows))),
        num_cpus=1,
        num_gpus=int(gpus > 0),
    )
    yield from ((chunks[row["at"]], _opened(row["bytes"])) for row in results.iter_rows())


def trained(work: Callable[[int], Result], threads: int) -> Result:
    """From one worker of Ray Train, which has a GPU if the cluster does. `work` is told how many threads to use.

    More workers would divide each batch, whose rows are each other's negatives, and so change the result.
    """
    ray, train = _joined[0], import_module("ray.train")

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    with_gpus = [node for node in nodes if node.get("GPU")]
    threads = max(min(threads, int(max(node.get("CPU", 0) for node in with_gpus or nodes))), 1)
    needs = train.ScalingConfig(use_gpu=bool(with_gpus), resources_per_worker={"CPU": threads})
    sent = {"work": ray.put(ray.cloudpickle.dumps(work)), "threads": threads, "has_gpu": bool(with_gpus)}
    logging.getLogger("ray.train").setLevel(logging.ERROR)
    with TemporaryDirectory(prefix="warmfeed-") as folder:  # it wants one, though no checkpoint is reported
        run = train.RunConfig(storage_path=folder, failure_config=train.FailureConfig(max_failures=RETRIES))
        trainer = import_module("ray.train.torch").TorchTrainer(
            _training, train_loop_config=sent, scaling_config=needs, run_config=run
        )
        try:
            return _opened(trainer.fit().return_value)
        except train.TrainingFailedError as error:
            raise _failure(error) from error


def _training(sent: dict[str, Any]) -> bytes:
    import ray

    _keep_off_the_gpu(unless=sent["has_gpu"])
    return _outcome(pickle.loads(ray.get(sent["work"])), pickle.dumps(sent["threads"]))


def _keep_off_the_gpu(unless: bool) -> None:
    """Or all would crowd onto a card that the cluster does not offer."""
    if not unless:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def _failure(error: Exception) -> WorkspaceError:
    return WorkspaceError(f"The Ray cluster has failed: {str(error).strip().splitlines()[-1]}")


class _Actor:
    def __init__(self, make: Callable[[], Callable[[Any], Any]], has_gpu: bool) -> None:
        _keep_off_the_gpu(unless=has_gpu)
        self._make = cache(make)

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        return {"at": row["at"], "bytes": _outcome(self._run, row["bytes"])}

    def _run(self, chunk: Any) -> Any:
        return self._make()(chunk)


def _task(name: str, sent: list[Any], chunk: bytes) -> bytes:
    """`sent` is in a list, or Ray would fetch it for every task."""
    import ray

    if name not in _held:
        _held.clear()
        _held[name] = pickle.loads(ray.get(sent[0]))
    return _outcome(_held[name], chunk)


def _outcome(work: Callable[[Any], Any], chunk: bytes) -> bytes:
    """Pickled whole, since Ray's shared arrays are read-only, and every kernel would be compiled again for them."""
    try:
        return pickle.dumps(work(pickle.loads(chunk)))
    except WarmfeedError as error:
        return pickle.dumps(error)


def _opened(outcome: bytes) -> Any:
    if isinstance(result := pickle.loads(outcome), WarmfeedError):
        raise result
    return result
