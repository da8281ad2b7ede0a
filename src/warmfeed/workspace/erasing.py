"""Forgetting users, and dropping what the retention no longer covers."""

from __future__ import annotations

import logging
import shutil
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import polars as pl

from warmfeed.build.lineage import Lineage
from warmfeed.data.writers import replacing
from warmfeed.store import backups, forgetting
from warmfeed.workspace.backing_up import known_backups
from warmfeed.workspace.folder import Folder
from warmfeed.workspace.loading import SPOOL

log = logging.getLogger(__name__)
ABANDONED_SECONDS = 2 * 86400


def forget(workspace: Folder, user_ids: Sequence[str], by: str) -> dict[str, Any]:
    """The workspace and its backups list them too, so that restoring an older store erases them again."""
    marks = forgetting.marks_for(user_ids)
    erased = workspace.store.forget(user_ids, marks)
    workspace.store.changes.add(by, "erase a user" if len(user_ids) == 1 else f"erase {len(user_ids):,} users")
    for folder in (workspace.path, *known_backups(workspace)):
        try:
            backups.add_forgotten(folder, marks)
        except OSError as error:
            log.warning(
                "%s cannot be written (%s). If you restore it elsewhere, forget them again.", folder, error.strerror
            )
    for path in (workspace.path / "rejects").glob("*.csv"):
        _without_rows_of(user_ids, path)
    counts = {"users": erased.users, "not_found": len(user_ids) - erased.users, "events": erased.events}
    return counts | _snapshots(workspace, erased.first_event)


def _snapshots(workspace: Folder, first_event: int | None) -> dict[str, Any]:
    """A retraining or a refresh inherits what its model was trained on, until a build starts from nothing."""
    manifests, settings = workspace.snapshots.manifests(), workspace.settings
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


def _without_rows_of(user_ids: Sequence[str], path: Path) -> None:
    """A rejected row may not have split into its columns, so any cell counts, after the line, column and cause."""
    rows = pl.read_csv(path, infer_schema=False, glob=False)
    cells = (column.str.strip_chars().str.strip_prefix("'") for column in rows.get_columns()[3:])
    if (
        rows.width > 3
        and (theirs := pl.select(pl.any_horizontal(cell.is_in(user_ids) for cell in cells)).to_series()).any()
    ):
        with replacing(path) as file:
            rows.filter(~theirs.fill_null(False)).write_csv(file)


def prune(workspace: Folder) -> dict[str, int]:
    """Served lists always; events and expired items only where the settings give them a retention."""
    settings, retention, now = workspace.settings, workspace.store.retention, datetime.now(UTC)
    for spool in workspace.path.glob(f"{SPOOL}*"):  # of imports that were killed
        if spool.stat().st_mtime < time.time() - ABANDONED_SECONDS:
            shutil.rmtree(spool, ignore_errors=True)
    limits = {
        "served_lists": (retention.served, settings.server.keep_served_days),
        "events": (retention.events, settings.retention.event_days),
        "items": (retention.items, settings.retention.expired_item_days),
    }
    return {name: drop(now - timedelta(days)) if days else 0 for name, (drop, days) in limits.items()}
