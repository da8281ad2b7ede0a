"""The settings of a workspace, from its `warmfeed.toml`. An unknown key is refused."""

from __future__ import annotations

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from warmfeed.data.choices import Effort
from warmfeed.data.errors import InputError
from warmfeed.data.places import is_url

FILE_NAME = "warmfeed.toml"
FROM_ENVIRONMENT = ("database_url", "threads")  # as WARMFEED_DATABASE_URL, which wins over the file
Name = Annotated[str, Field(pattern=r"^[\w .-]+$", max_length=100)]  # a count in the pattern takes 30 ms to compile
Fusion = Literal["both", "early", "deep", "none"]
Tower = Literal["sequence", "gadm-ripple", "gadm-ripple-2", "gadm-kgat", "sgga", "sggga", "two-tower"]
TOWERS: tuple[Tower, ...] = get_args(Tower)

WEIGHTS = {
    **dict.fromkeys(("click", "view", "play", "read", "search"), 1.0),
    **dict.fromkeys(("long_view", "comment", "review", "cart"), 2.0),
    **dict.fromkeys(("like", "favorite", "star", "share", "follow", "purchase"), 3.0),
    "skip": -1.0,
    "dislike": -3.0,
    "report": -4.0,
}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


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


class Rule(Section):
    """Pins, boosts or blocks the items that match all that it names."""

    action: Literal["pin", "boost", "block"]
    tag: str | None = None
    author: str | None = None
    category: str | None = None
    item_id: str | None = None
    factor: float = Field(2.0, gt=0, le=1000)  # of a boost, on the odds
    position: int = Field(1, ge=1)  # of a pin

    @model_validator(mode="after")
    def _names_something(self) -> Rule:
        if not (self.tag or self.author or self.category or self.item_id):
            raise ValueError("a rule needs a tag, an author, a category or an item_id")
        for name, action in (("factor", "boost"), ("position", "pin")):
            if name in self.model_fields_set and self.action != action:
                raise ValueError(f"only a {action} has a {name}")
        return self


class Arm(Section):
    """What it leaves unset is as in `[feed]`."""

    share: float = Field(1.0, gt=0)  # of users, in proportion to the other arms' shares
    own_feed: bool = False  # the caller serves these users itself
    plain: bool = False
    channel: str | None = None
    diversity: float | None = Field(None, ge=0, lt=1)
    exploration: float | None = Field(None, ge=0, le=0.5)


class Experiment(Section):
    name: Name
    arms: dict[Name, Arm] = Field(min_length=1)


class ServerSettings(Section):
    rebuild_minutes: float = Field(60.0, ge=0)  # 0 for never
    refresh_minutes: float = Field(10.0, ge=0)  # likewise
    rebuild_effort: Effort | None = None  # by default that of the last build from nothing
    rebuild_threads: int = Field(1, ge=1)
    max_body_mb: float = Field(16.0, gt=0)
    max_upload_mb: float = Field(256.0, gt=0)
    max_batch: int = Field(10_000, ge=1)
    max_n: int = Field(500, ge=1, le=10_000)
    media_folder: str = "media"
    media_hosts: tuple[str, ...] = ()
    keep_served_days: float = Field(30.0, gt=0, le=36_500)


class BuildSettings(Section):
    window_events: int = Field(5_000_000, ge=1)
    shard_events: int = Field(5_000_000, ge=1_000)  # about the most of the window that one process holds
    keep_snapshots: int = Field(3, ge=1)
    anew_days: float = Field(7.0, ge=0)  # after which a build starts from nothing; 0 for always
    towers: tuple[Tower, ...] = TOWERS  # those that are trained, from standard effort up
    semi: bool = True  # likewise
    time_block_minutes: float = Field(60.0, gt=0)


class RetentionSettings(Section):
    event_days: float | None = Field(None, gt=0, le=36_500)
    expired_item_days: float | None = Field(None, gt=0, le=36_500)


class TagSettings(Section):
    precision: float = Field(0.9, ge=0.5, le=1)  # of accepted tags, on the holdout
    min_score: float = Field(0.15, gt=0, le=1)
    review_budget: int = Field(200, ge=0)  # a day
    abstract: tuple[str, ...] = ()
    vocabulary: str | None = None  # a file
    fusion: Fusion = "both"  # how the generator reads a video's frames


class MediaSettings(Section):
    frames: int = Field(4, ge=1, le=16)  # the most that are kept of a video
    ocr: bool = False
    speech_model: str = ""
    drop_copies: bool = True


class SignalSettings(Section):
    category_confidence: float = Field(0.8, gt=0, le=1)  # from which a predicted category is stored
    syntax_models: dict[str, str] = {}  # UDPipe files, by language
    translation_model: str = ""
    translation_prompt: str = "<2{to_code}> "


class QualitySettings(Section):
    block: dict[Name, str] = {}  # regular expressions, by name; "" ends a built-in one
    demotion: float = Field(1.0, ge=0, le=10)  # the power of the odds by which low grades and ill comments fall

    @field_validator("block")
    @classmethod
    def _are_patterns(cls, block: dict[str, str]) -> dict[str, str]:
        import polars as pl

        for name, pattern in block.items():
            try:
                if pattern and pl.Series([""]).str.contains(pattern).item():
                    raise ValueError(f"{name} matches every text")
            except pl.exceptions.PolarsError as error:
                raise ValueError(f"{name} is no regular expression: {str(error).splitlines()[-1]:.200}") from None
        return block


class DomainSettings(Section):
    max_age_hours: float = Field(0.0, ge=0)  # 0 for no limit
    lifetimes: bool = True
    repeat_after_days: float = Field(0.0, ge=0)  # 0 for never
    stories: bool = False


DOMAINS = {
    "news": DomainSettings(max_age_hours=72, stories=True),
    "product": DomainSettings(repeat_after_days=30, lifetimes=False),
}


class Settings(Section):
    text_model: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    second_text_model: str | None = None  # for scripts that the first cannot read; by default as the first needs
    image_model: str = "google/siglip2-base-patch16-224"
    threads: int | None = Field(None, ge=1)
    database_url: str | None = Field(None, repr=False)
    snapshot_folder: str = Field("snapshots", repr=False)  # or a URL
    shared_cache: str | None = Field(None, repr=False)  # a URL, or a folder that other machines have too
    learned_folder: str = "learned"
    events: EventSettings = EventSettings()
    feed: FeedSettings = FeedSettings()
    tags: TagSettings = TagSettings()
    media: MediaSettings = MediaSettings()
    signals: SignalSettings = SignalSettings()
    quality: QualitySettings = QualitySettings()
    domains: dict[str, DomainSettings] = DOMAINS
    build: BuildSettings = BuildSettings()
    server: ServerSettings = ServerSettings()
    retention: RetentionSettings = RetentionSettings()
    rules: tuple[Rule, ...] = ()
    experiment: Experiment | None = None

    @field_validator("domains")
    @classmethod
    def _over_the_defaults(cls, domains: dict[str, DomainSettings]) -> dict[str, DomainSettings]:
        said = {name.lower(): domain.model_dump(exclude_unset=True) for name, domain in domains.items()}
        return DOMAINS | {
            name: DOMAINS.get(name, DomainSettings()).model_copy(update=own) for name, own in said.items()
        }

    @field_validator("snapshot_folder", "shared_cache")
    @classmethod
    def _is_a_place(cls, place: str | None) -> str | None:
        if place and re.match(r"\w\w+:[:/]", place) and not is_url(place):
            raise ValueError("it is neither a folder nor a plain URL such as s3://bucket/site")
        return place

    @property
    def encoders(self) -> list[str | None]:
        return [self.text_model, self.second_text_model, self.image_model]

    def for_workers(self) -> Settings:
        """Without the addresses that may hold passwords."""
        return self.model_copy(update={"database_url": None, "snapshot_folder": "", "shared_cache": None})

    def shared_place(self, workspace: Path) -> str | None:
        """The `shared_cache`, which as a folder may be relative to the workspace."""
        place = self.shared_cache or None
        return place if place is None or is_url(place) else str(workspace / place)

    def shard_place(self, workspace: Path) -> str:
        return self.shared_place(workspace) or str(workspace / "cache")

    @classmethod
    def load(cls, folder: Path) -> Settings:
        path = folder / FILE_NAME
        try:
            written = tomllib.loads(path.read_text("utf-8-sig")) if path.is_file() else {}
            given = {name: value for name in FROM_ENVIRONMENT if (value := os.environ.get(f"WARMFEED_{name.upper()}"))}
            return cls(**written | given)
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
