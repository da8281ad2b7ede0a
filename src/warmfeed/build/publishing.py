"""What stands between a build and the users: one build at a time, and none that is clearly worse."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from filelock import FileLock, Timeout

from warmfeed.build.model import Model
from warmfeed.data.errors import BusyError, WorkspaceError
from warmfeed.store.snapshots import Snapshots

# Two holdouts cover different hours, so their figures differ by more than chance even when nothing is wrong.
LEAST_SHARE = 0.8
LEAST_ON_NEW = 0.4  # likewise for a retraining, whose few new events differ more


@contextmanager
def build_lock(snapshots: Snapshots, wait: bool = False) -> Iterator[None]:
    """It lies beside the snapshots, which all servers share. The system releases it if the process dies."""
    lock = FileLock(snapshots.folder / "build.lock")
    try:
        lock.acquire(blocking=wait)
    except Timeout:
        raise BusyError(f"Another build is running for {snapshots.folder}. Try again when it has finished.") from None
    except OSError as error:
        raise WorkspaceError(f"Snapshots cannot be written to {snapshots.folder}: {error.strerror}.") from None
    try:
        with _at_work(snapshots):
            yield
    finally:
        lock.release()


def is_building(snapshots: Snapshots) -> bool:
    try:
        with _at_work(snapshots).acquire(timeout=0.1):
            return False
    except OSError as error:
        return isinstance(error, Timeout)


def _at_work(snapshots: Snapshots) -> FileLock:
    """A second lock, for which a build waits, so that looking at it never turns one away."""
    return FileLock(snapshots.folder / "building.lock")


def check_not_worse(model: Model, snapshots: Snapshots) -> None:
    number = snapshots.current()
    if number is not None and (fault := _fault(model, snapshots.manifest(number))):
        raise WorkspaceError(
            f"The new model was not published: it has {fault} in snapshot {number}. "
            "Look into the newest events and items; `warmfeed build` publishes regardless."
        )


def _fault(model: Model, served: dict[str, Any]) -> str | None:
    items, had = model.report["items"], served["report"]["items"]
    if model.has_items and not served["has_items"] and items < had / 2:
        return f"an items table of only {items:,}, where the events defined {had:,} items"
    before, now = served["report"]["holdout"], model.report["holdout"]
    if before and now and now["high"] < LEAST_SHARE * before["low"]:
        return f"an NDCG@10 of {now['ndcg@10']:.3f} on its holdout, against {before['ndcg@10']:.3f}"
    if before and (recent := model.report.get("on_new_events")) and recent["high"] < LEAST_ON_NEW * before["low"]:
        return f"an NDCG@10 of {recent['ndcg@10']:.3f} on the new events, against {before['ndcg@10']:.3f}"
    # Near the least that a blender needs, a build may fall short by chance. With a sure figure before, something broke.
    if before and not now and before["low"] >= LEAST_SHARE * before["ndcg@10"]:
        return f"too little on its holdout to train a blender, against an NDCG@10 of {before['ndcg@10']:.3f}"
    return None
