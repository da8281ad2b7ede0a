"""Whether a build can go on from the served model, or has to start from nothing."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, get_args

from warmfeed.data.choices import Effort
from warmfeed.data.settings import Settings
from warmfeed.store.database import Marks

MOST_EVENTS, MOST_ITEMS = 0.5, 0.25  # that may have come since a build from nothing, as shares of what it read
_IN_A_BUILD = {
    "events",
    "tags",
    "media",
    "signals",
    "quality",
    "domains",
    "text_model",
    "second_text_model",
    "image_model",
}


@dataclass(frozen=True)
class Lineage:
    """The build from nothing that a model goes back to."""

    since: float  # epoch seconds
    effort: Effort
    recipe: str  # all that shaped it, but for the items and events
    first_mark: int  # of the events
    events: int
    items: int
    trees: bool  # whether there was enough to train a blender on
    trained_on: Mapping[str, int]  # the marks at the last training, which a refresh leaves as they are

    @classmethod
    def of(cls, manifest: Mapping[str, Any]) -> Lineage | None:
        return cls(**manifest["lineage"]) if manifest.get("lineage") else None

    def ends(self, settings: Settings) -> float:
        return self.since + 86400 * settings.build.anew_days

    def hindrance(self, effort: Effort, recipe: str, marks: Marks, items: int, settings: Settings) -> str | None:
        """Why a build cannot go on from it. `items` is the size that the catalogue would have, at most."""
        efforts = get_args(Effort)
        causes = {
            "the last had too little to train a blender on": not self.trees,
            "more effort is asked for": efforts.index(effort) > efforts.index(self.effort),
            "an encoder, a setting, an exclusion or something learned has changed": recipe != self.recipe,
            f"the last such was over {settings.build.anew_days:g} days ago": time.time() >= self.ends(settings),
            "many events have come": not 0 <= marks.events - self.first_mark <= MOST_EVENTS * self.events,
            "many items have come or changed": items > (1 + MOST_ITEMS) * self.items,
        }
        return next((cause for cause, holds in causes.items() if holds), None)


def recipe_of(settings: Settings, *further: object) -> str:
    own = (
        settings.model_dump_json(include=_IN_A_BUILD),
        settings.build.model_dump_json(exclude={"keep_snapshots", "anew_days"}),
    )
    return hashlib.sha256(repr((version("warmfeed"), own, further)).encode(errors="replace")).hexdigest()[:32]
