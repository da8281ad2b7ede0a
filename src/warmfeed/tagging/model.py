"""All that is learned about tags, as arrays and a manifest. Nothing is unpacked before it is needed."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from warmfeed.encoders.image import ImageEncoder
from warmfeed.encoders.text import TextEncoder
from warmfeed.numerics.forest import Forest
from warmfeed.numerics.packing import group_of, unpacked_text
from warmfeed.numerics.rows import Array
from warmfeed.tagging.candidates import Names
from warmfeed.tagging.ranker import Ranker
from warmfeed.tagging.source import Learned, Source
from warmfeed.tagging.sources import SOURCES

UNTRAINED = ("keywords", "hashtags")


def quick_ones(names: Sequence[str]) -> list[str]:
    """The sources that need neither an encoder nor a network."""
    return [name for name in names if not (SOURCES[name].encoded or SOURCES[name].pictured or SOURCES[name].neural)]


@dataclass(frozen=True)
class TagModel:
    """The manifest has `sources`, `effort` and a `report`. It names the encoders that were read: `text_model` with
    `text_revision`, and `image_model` with `image_revision`, `image_dimensions`, `captions` and `fusion`.
    """

    manifest: Mapping[str, Any] = field(default_factory=dict)
    arrays: Mapping[str, Array] = field(default_factory=dict)  # by "group/name"
    _bound: dict[str, Source] = field(default_factory=dict, init=False)
    _rankers: dict[bool, Ranker | None] = field(default_factory=dict, init=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    @property
    def sources(self) -> list[str]:
        return list(self.manifest.get("sources", UNTRAINED))

    @property
    def is_trained(self) -> bool:
        return len(self.sources) > len(UNTRAINED)

    @property
    def encoder(self) -> tuple[str, str] | None:
        """The text model and revision whose vectors it was trained on."""
        model = self.manifest.get("text_model")
        return (model, self.manifest["text_revision"]) if model else None

    @property
    def image_encoder(self) -> tuple[str, str] | None:
        model = self.manifest.get("image_model")
        return (model, self.manifest["image_revision"]) if model else None

    @property
    def has_ranker(self) -> bool:
        return self.ranker(quick=True) is not None

    def can_read(self, encoder: TextEncoder | None) -> bool:
        """Whether it was trained on this encoder's vectors, or on none."""
        return self.encoder is None or (encoder is not None and encoder.revision == self.encoder[1])

    def can_see(self, encoder: ImageEncoder | None) -> bool:
        """Likewise for pictures."""
        return self.image_encoder is None or (encoder is not None and encoder.revision == self.image_encoder[1])

    def group(self, name: str) -> Learned:
        return group_of(self.arrays, name)

    def bound(self, names: Sequence[str]) -> dict[str, Source]:
        with self._lock:
            for name in names:
                if name not in self._bound:
                    kind = SOURCES[name]
                    shared = self._bound.get(kind.model)
                    self._bound[name] = kind(shared.learned if shared else self.group(kind.model or name))
            return {name: self._bound[name] for name in names}

    def release(self) -> None:
        """Free the sources' memory until they are next asked for."""
        with self._lock:
            self._bound.clear()

    def ranker(self, quick: bool) -> Ranker | None:
        """None if there was too little to train one on."""
        if quick not in self._rankers:
            held = self.group(ranker_group(quick or self.sources == quick_ones(self.sources)))
            lines, bars = (held.pop(name, np.empty(0)) for name in ("lines", "bars"))
            self._rankers[quick] = Ranker(Forest(**held), lines, bars) if held else None
        return self._rankers[quick]

    @cached_property
    def known(self) -> Names:
        held = self.group("known") or {"tags": np.empty(0, np.uint64), "names": np.empty(0, np.uint8)}
        return Names(held["tags"], unpacked_text(held["names"]).to_numpy())

    @cached_property
    def doubts(self) -> tuple[Array, Array]:
        """The sorted tags that reviewers have rejected, and the share of their chances that is left."""
        held = self.group("doubts")
        return held.get("tags", np.empty(0, np.uint64)), held.get("shares", np.empty(0, np.float32))


def ranker_group(quick: bool) -> str:
    return "quick ranker" if quick else "ranker"
