"""Reports on a workspace as it runs."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import polars as pl

from warmfeed.data.errors import InputError, NotFoundError
from warmfeed.workspace import importing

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
    return found | ({"last_rebuild": rebuild} if (rebuild := snapshots.noted("last-rebuild")) else {})


def experiment(workspace: Workspace, name: str | None) -> pl.DataFrame:
    settings = workspace.settings
    if name is None and settings.experiment is None:
        raise InputError("warmfeed.toml has no [experiment]. Name an earlier one, or add one.")
    name = name or (settings.experiment.name if settings.experiment else "")
    pages, events = workspace.store.served.outcomes(name)
    if pages.is_empty():
        raise NotFoundError(f"No feed has been served in an experiment named {name!r:.200}.")
    return by_arm(workspace.store, pages, events, settings)


def by_arm(store: Store, pages: pl.DataFrame, events: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    from warmfeed.evaluation.experiments import experiment_report

    durations = store.items_by_id(events["item_id"].drop_nulls().unique().to_list(), ["duration"])
    duration = events.join(durations, on="item_id", how="left", maintain_order="left")["duration"]
    return experiment_report(pages, events, duration.to_numpy(), settings.events)


def derived(name: Exported, lister: Lister) -> pl.DataFrame:
    """A table that is made from the served snapshot."""
    from warmfeed.workspace import analysis, audience, overviews

    made = {
        "user_vectors": audience.user_vectors,
        "item_vectors": audience.item_vectors,
        "comments": overviews.comments,
    }
    return made[name](lister) if name in made else analysis.stored(lister.catalog.frame.filter("listed"))
