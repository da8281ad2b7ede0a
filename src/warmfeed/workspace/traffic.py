"""The last day's traffic and the state of the build, at a cost that does not grow with the log."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from warmfeed.build.publishing import is_building
from warmfeed.ranking.holdout import SPARSE
from warmfeed.store.snapshots import Snapshots
from warmfeed.workspace import reports
from warmfeed.workspace.lists import Lister

HOURS, SAMPLE = 24, 480  # the rates are of so many pages, taken from every hour alike


def overview(lister: Lister, snapshots: Snapshots) -> dict[str, Any]:
    store, new = lister.store, lister.pipeline.sources.new
    end = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) + timedelta(hours=1)
    bounds = [end - timedelta(hours=hours) for hours in range(HOURS, -1, -1)]
    counts = store.served.counts(bounds)
    spans = [span for span, count in zip(pairwise(bounds), counts, strict=True) if count]
    pages, events = store.served.sample(spans, SAMPLE // max(len(spans), 1))
    served = lister.catalog.find(pages["items"].explode(empty_as_null=False))
    users, rate = pages.unique("user_id", keep="first"), None
    if pages.height:
        as_one, scale = pages.with_columns(arm=pl.lit("")), lister.view.model.reading.scale
        whole = reports.by_arm(store, as_one, events, scale, lister.settings).row(0, named=True)
        rate = {"value": whole["click_rate"], "low": whole["click_rate_low"], "high": whole["click_rate_high"]}
        rate |= {"basis": whole["basis"], "pages": pages.height}
    manifests, names = (
        snapshots.manifests(),
        ("built_at", "refreshed_at", "effort", "seconds", "items", "events", "holdout"),
    )
    built = [
        {"number": number} | {name: manifests.get(number, {}).get("report", {}).get(name) for name in names}
        for number in reversed(snapshots.numbers())
    ]
    return {
        "lists_served": sum(counts),
        "by_hour": [{"hour": hour, "lists": count} for hour, count in zip(bounds, counts, strict=False)],
        "click_rate": rate,
        "sparse_users": (users["history"] <= SPARSE).mean(),
        "new_items_served": float(new[served[served >= 0]].mean()) if (served >= 0).any() else None,
        "live_items": int(np.count_nonzero(lister.available)),
        "new_items": int(np.count_nonzero(lister.available & new)),
        "events_since_build": store.marks().events - (lister.view.built[1] if lister.view.snapshot else 0),
        "building": is_building(snapshots),
        "last_rebuild": snapshots.noted("last-rebuild"),
        "snapshot": snapshots.current(),
        "pinned": snapshots.pinned() is not None,
        "snapshots": built,
    }
