"""Forgetting users, and dropping what the retention no longer covers."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from warmfeed.build.lineage import Lineage
from warmfeed.data.errors import WorkspaceError
from warmfeed.data.headers import fold
from warmfeed.data.writers import replacing
from warmfeed.store import backups, forgetting, shards
from warmfeed.store.database import Store
from warmfeed.workspace.backing_up import known_backups
from warmfeed.workspace.folder import Folder
from warmfeed.workspace.loading import remove_abandoned

log = logging.getLogger(__name__)


def forget(workspace: Folder, user_ids: Sequence[str], by: str) -> dict[str, Any]:
    """The workspace and its backups list them too, so that restoring an older store erases them again."""
    with workspace.store.connections.open() as connection:
        marks = forgetting.marks_for(connection, user_ids)
    erased = workspace.store.forget(user_ids, marks)
    workspace.store.changes.add(by, "erase a user" if len(user_ids) == 1 else f"erase {len(user_ids):,} users")
    for folder in (workspace.path, *known_backups(workspace)):
        try:
            backups.add_forgotten(folder, marks)
        except OSError as error:
            log.warning(
                "%s cannot be written (%s). If you restore it elsewhere, forget them again.", folder, error.strerror
            )
    for path in (path for kind in ("events", "users") for path in workspace.path.glob(f"rejects/{kind}-*.csv")):
        _clean(workspace.store, path)
    remove_abandoned(workspace.path)
    counts = {"users": erased.users, "not_found": len(user_ids) - erased.users, "events": erased.events}
    try:
        return counts | _snapshots(workspace, erased.first_event)
    except WorkspaceError as error:
        log.warning("They are erased, but it cannot be said which snapshots were trained on them. %s", error)
        return counts


def _snapshots(workspace: Folder, first_event: int | None) -> dict[str, Any]:
    """A retraining or a refresh inherits what its model was trained on, until a build starts from nothing."""
    manifests, settings = workspace.snapshots.manifests(), workspace.settings
    first_event = 1 if settings.retention.event_days else first_event  # their first may have been pruned
    trained = [number for number, held in manifests.items() if first_event and held["marks"]["events"] >= first_event]
    if not trained:
        return {"snapshots": [], "trained_anew_from": None, "snapshots_go": None}
    lineages = filter(None, (Lineage.of(manifests[number]) for number in trained))
    due = datetime.fromtimestamp(max([time.time(), *(one.ends(settings) for one in lineages if one.trees)]), UTC)
    going = f"The first build from {due:%Y-%m-%d %H:%M} UTC starts from nothing, as `warmfeed build --anew` does now."
    going += (
        f" These snapshots, and those built on them, are gone {settings.build.keep_snapshots - 1} builds after that."
    )
    if (pinned := workspace.snapshots.pinned()) in trained:
        going += f" Snapshot {pinned} stays for as long as it is pinned."
    return {"snapshots": trained, "trained_anew_from": due, "snapshots_go": going}


def _clean(store: Store, rejects: Path) -> None:
    rows = pl.read_csv(rejects, infer_schema=False, glob=False)
    theirs = [header for header in rows.columns if fold(header) == "userid"]  # or it is not known which was mapped
    with store.connections.open() as connection:
        kept = forgetting.unnamed(connection, rows, theirs or rows.columns[3:])
    if kept.height < rows.height:
        with replacing(rejects) as file:
            kept.write_csv(file)


def prune(workspace: Folder) -> dict[str, int]:
    """Served lists always; events and expired items only where the settings give them a retention."""
    settings, retention, now = workspace.settings, workspace.store.retention, datetime.now(UTC)
    remove_abandoned(workspace.path)
    shards.remove_abandoned(settings.shard_place(workspace.path))
    # A snapshot that has not seen an item expire would go on serving it, and find no row to tell it otherwise.
    seen = min((held["marks"]["items"] for held in workspace.snapshots.manifests().values()), default=None)
    limits: dict[str, tuple[Callable[[datetime], int], float | None]] = {
        "served_lists": (retention.served, settings.server.keep_served_days),
        "events": (retention.events, settings.retention.event_days),
        "items": (partial(retention.items, upto=seen), settings.retention.expired_item_days),
    }
    return {name: drop(now - timedelta(days)) if days else 0 for name, (drop, days) in limits.items()}
