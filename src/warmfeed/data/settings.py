"""The settings of a workspace, from its `warmfeed.toml`. An unknown key is refused."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from warmfeed.data.errors import InputError

FILE_NAME = "warmfeed.toml"
Effort = Literal["quick", "standard", "thorough"]

WEIGHTS = {
    **dict.fromkeys(("click", "view", "play", "read", "search"), 1.0),
    **dict.fromkeys(("long_view", "comment", "review", "cart"), 2.0),
    **dict.fromkeys(("like", "favorite", "share", "follow", "purchase"), 3.0),
    "skip": -1.0,
    "dislike": -3.0,
    "report": -4.0,
}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class EventSettings(Section):
    weights: dict[str, float] = WEIGHTS
    rating_scale: float | None = Field(None, gt=0)
    min_watch_seconds: float = Field(3.0, ge=0)

    @field_validator("weights")
    @classmethod
    def _over_the_defaults(cls, weights: dict[str, float]) -> dict[str, float]:
        named = {"_".join(name.lower().replace("-", " ").split()): weight for name, weight in weights.items()}
        if "impression" in named:
            raise ValueError("`impression` means shown, and has no weight")
        return WEIGHTS | named


class FeedSettings(Section):
    diversity: float = Field(0.3, ge=0, lt=1)
    exploration: float = Field(0.1, ge=0, le=0.5)


class BuildSettings(Section):
    window_events: int = Field(5_000_000, ge=1)
    keep_snapshots: int = Field(3, ge=1)


class Settings(Section):
    text_model: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    threads: int | None = Field(None, ge=1)
    events: EventSettings = EventSettings()
    feed: FeedSettings = FeedSettings()
    build: BuildSettings = BuildSettings()

    @classmethod
    def load(cls, folder: Path) -> Settings:
        path = folder / FILE_NAME
        try:
            return cls(**tomllib.loads(path.read_text("utf-8-sig"))) if path.exists() else cls()
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise InputError(f"{path} is not valid TOML: {error}") from None
        except ValidationError as error:
            faults = "; ".join(
                ".".join(map(str, fault["loc"]))
                + ": "
                + ("there is no such setting" if fault["type"] == "extra_forbidden" else fault["msg"])
                for fault in error.errors()
            )
            raise InputError(f"{path}: {faults}") from None
