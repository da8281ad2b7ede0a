"""Reports on a workspace as it runs."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from warmfeed.data.errors import InputError, NotFoundError
from warmfeed.workspace import importing
from warmfeed.workspace.folder import BACKUPS

if TYPE_CHECKING:
    from warmfeed.data.schemas import Exported
    from warmfeed.data.settings import Settings
    from warmfeed.store.database import Store
    from warmfeed.workspace.lists import Lister
    from warmfeed.workspace.verbs import Workspace


def status(workspace: Workspace) -> dict[str, Any]:
    store, snapshots = workspace.store, workspace.snapshots
    summary, marks, number = store.summary(), store.marks(), snapshots.current()
    meanings = {name: importing.meaning(name, workspace.settings.events) for name in summary.events_by_name}
    unknown = [name for name, meaning in meanings.items() if meaning == importing.UNKNOWN]
    found = {"workspace": str(workspace.path), **asdict(summary), "unknown_event_names": unknown, "snapshot": number}
    if number is not None:
        manifest = snapshots.manifest(number)
        found |= {"pinned": snapshots.pinned() is not None, "snapshots": snapshots.numbers()}
        found |= {"events_since_build": marks.events - manifest["marks"]["events"], "build": manifest["report"]}
    return (
        found | health(workspace) | ({"last_rebuild": rebuild} if (rebuild := snapshots.noted("last-rebuild")) else {})
    )


def health(workspace: Workspace) -> dict[str, Any]:
    """What to watch, all of it quick to find. The backlog is what the served snapshot was not made from."""
    snapshots, settings, now = workspace.snapshots, workspace.settings, datetime.now(UTC)
    manifest = snapshots.manifest(number) if (number := snapshots.current()) else {}
    report, built = manifest.get("report", {}), manifest.get("marks", {"events": 0, "items": 0})
    gauges = workspace.store.gauges(built["items"])

    def since(moment: datetime | str | None) -> float | None:
        moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
        return None if moment is None else round((now - moment).total_seconds(), 1)

    folders: dict[str, str | Path] = {
        "snapshots": snapshots.folder,
        "cache": "cache",
        "learned": settings.learned_folder,
        "backups": BACKUPS,
    }
    return {
        "snapshot_age_seconds": since(report.get("refreshed_at") or report.get("built_at")),
        "training_age_seconds": since(report.get("built_at")),
        "ingestion_lag_seconds": since(gauges.newest_event),
        "backlog": {
            "events": workspace.store.marks().events - built["events"],
            "items": gauges.items_changed,
            "media": report.get("media", {}).get("waiting", 0),
            "reviews": gauges.reviews_waiting,
        },
        "disk_bytes": {
            "store": gauges.bytes,
            **{name: _size(workspace.path / folder) for name, folder in folders.items()},
            "free": shutil.disk_usage(workspace.path).free if workspace.path.exists() else None,
        },
        "poorly_served_languages": report.get("poorly_served_languages", {}),
    }


def _size(folder: Path) -> int:
    total = 0
    for root, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):  # a build has just removed it
                total += Path(root, name).stat().st_size
    return total


def experiment(workspace: Workspace, name: str | None) -> pl.DataFrame:
    settings = workspace.settings
    if name is None and settings.experiment is None:
        raise InputError("warmfeed.toml has no [experiment]. Name an earlier one, or add one.")
    name = name or (settings.experiment.name if settings.experiment else "")
    pages, events = workspace.store.served.outcomes(name)
    if pages.is_empty():
        raise NotFoundError(f"No feed has been served in an experiment named {name!r:.200}.")
    number = workspace.snapshots.current()
    scale = workspace.snapshots.manifest(number)["reading"]["scale"] if number else 0.0
    return by_arm(workspace.store, pages, events, scale, settings)


def by_arm(store: Store, pages: pl.DataFrame, events: pl.DataFrame, scale: float, settings: Settings) -> pl.DataFrame:
    from warmfeed.evaluation.experiments import experiment_report

    durations = store.items_by_id(events["item_id"].drop_nulls().unique().to_list(), ["duration"])
    duration = events.join(durations, on="item_id", how="left", maintain_order="left")["duration"]
    return experiment_report(pages, events, duration.to_numpy(), scale, settings.events)


def derived(name: Exported, lister: Lister) -> pl.DataFrame:
    """A table that is made from the served snapshot."""
    from warmfeed.workspace import analysis, audience, overviews

    made = {
        "user_vectors": audience.user_vectors,
        "item_vectors": audience.item_vectors,
        "comments": overviews.comments,
    }
    return made[name](lister) if name in made else analysis.stored(lister.catalog.frame.filter("listed"))
