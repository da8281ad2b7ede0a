"""What stands between a build and the users: one build at a time, and none that is clearly worse."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from warmfeed.build.model import Model
from warmfeed.data.errors import BusyError, WorkspaceError
from warmfeed.store.snapshots import Snapshots

# Two holdouts cover different hours, so their figures differ by more than chance even when nothing is wrong.
LEAST_SHARE = 0.7


@contextmanager
def build_lock(snapshots: Snapshots) -> Iterator[None]:
    """It lies beside the snapshots, which all servers share. The system releases it if the process dies."""
    lock = FileLock(snapshots.folder / "build.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise BusyError(f"Another build is running for {snapshots.folder}. Try again when it has finished.") from None
    except OSError as error:
        raise WorkspaceError(f"Snapshots cannot be written to {snapshots.folder}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


def check_not_worse(model: Model, snapshots: Snapshots) -> None:
    number = snapshots.current()
    before, now = number and snapshots.manifest(number)["report"]["holdout"], model.report["holdout"]
    if not before:
        return
    if now is None:
        # Near the least that a blender needs, a build may fall short by chance. Far above it, something broke.
        if before["low"] < LEAST_SHARE**0.5 * before["ndcg@10"]:
            return
        fault = "too little on its holdout to train a blender"
    elif now["high"] < LEAST_SHARE * before["low"]:
        fault = f"an NDCG@10 of {now['ndcg@10']:.3f} on its holdout"
    else:
        return
    raise WorkspaceError(
        f"The new model was not published: it has {fault}, where snapshot {number} had {before['ndcg@10']:.3f}. "
        "Look into the newest events and items; `warmfeed build` publishes regardless."
    )
