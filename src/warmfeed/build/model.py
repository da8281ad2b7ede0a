"""All that a build makes, and its form in a snapshot."""

from __future__ import annotations

import time
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from warmfeed.build.lineage import Lineage
from warmfeed.feed.pipeline import Pipeline
from warmfeed.numerics.forest import Forest
from warmfeed.numerics.packing import flattened, group_of
from warmfeed.numerics.rows import Rows
from warmfeed.numerics.terms import Terms
from warmfeed.ranking.blender import Blender
from warmfeed.recall.activity import Activity
from warmfeed.recall.catalog import COLUMNS, FIELDS, Catalog
from warmfeed.recall.channel import Corpus, Learned
from warmfeed.recall.log import Histories, Reading
from warmfeed.recall.sources import Sources
from warmfeed.store.database import Marks
from warmfeed.store.snapshots import Contents
from warmfeed.tagging.model import TagModel

_BLENDER = ("channels", "dropped", "leaders", "shown_in", "semi_says")


@dataclass(frozen=True)
class Model:
    pipeline: Pipeline
    reading: Reading
    marks: Marks  # how much of the store it knows
    has_items: bool  # if not, the events define the items
    text_model: str  # "" for none
    text_revision: str | None
    report: dict[str, Any]
    tagger: TagModel = field(default_factory=TagModel)
    image_encoder: tuple[str, str] | None = None  # the model and revision of the catalogue's pictures
    lexicon: Learned = field(default_factory=dict)  # what search knows of tags
    lineage: Lineage | None = None

    @classmethod
    def blank(cls) -> Model:
        """Knows nothing. Brought up to date with a store, it serves by words, tags and trends until the first build."""
        sources = Sources.learn(Corpus.of(Catalog.of(COLUMNS.to_frame()), Histories(Rows.empty(0), np.empty(0))))
        reading = Reading(scale=0.0, origin=time.time(), last_untimed=0, step=1.0, timed=True, latest=time.time())
        return cls(Pipeline(sources, Blender()), reading, Marks(0, 0, 0), True, "", None, {})

    @property
    def spaces(self) -> frozenset[str]:
        """The revisions of its encoders."""
        return frozenset(
            filter(None, [(self.text_revision or "").partition("+")[0], (self.image_encoder or ("", ""))[1]])
        )

    @property
    def seen_by(self) -> tuple[str, str] | None:
        """The image model and revision that its catalogue or its tagger was made with."""
        return self.image_encoder or self.tagger.image_encoder

    def over(self, catalog: Catalog) -> Model:
        """With other content for the same items."""
        sources = self.pipeline.sources
        if catalog is sources.catalog:
            return self
        return replace(self, pipeline=self.pipeline.updated(Sources.bind(catalog, sources.activity, sources.learned)))

    def packed(self) -> Contents:
        sources, blender = self.pipeline.sources, self.pipeline.blender
        groups = {"activity": sources.activity.arrays(), **{f"channel.{k}": v for k, v in sources.learned.items()}}
        for name, forest in (("relevance", blender.relevance), ("clicks", blender.clicks)):
            groups[name] = {} if forest is None else forest._asdict()
        groups |= {f"prepared.{name}": held for name, held in self.pipeline.asked.prepared().items()}
        groups |= {"semi": blender.semi, "lexicon": self.lexicon}
        manifest = {
            "marks": asdict(self.marks),
            "reading": asdict(self.reading),
            "has_items": self.has_items,
            "text_model": self.text_model,
            "text_revision": self.text_revision,
            "image_encoder": self.image_encoder,
            "channels": list(sources.learned),
            "blender": {name: getattr(blender, name) for name in _BLENDER if getattr(blender, name) is not None},
            "report": self.report,
            "lineage": self.lineage and asdict(self.lineage),
            "tagger": self.tagger.manifest,
        }
        groups |= {f"terms.{name}": terms.packed() for name, terms in sources.catalog.terms.items()}
        return Contents(manifest, sources.catalog.frame, flattened(groups), self.tagger.arrays)

    @classmethod
    def unpacked(cls, contents: Contents) -> Model:
        manifest, group = contents.manifest, partial(group_of, contents.arrays)
        terms = {name: Terms.unpacked(held) for name in FIELDS if (held := group(f"terms.{name}"))}
        catalog = Catalog.of(contents.catalog, terms)  # an earlier snapshot lacks some columns and terms
        learned = {name: group(f"channel.{name}") for name in manifest["channels"]}
        prepared = {name: group(f"prepared.{name}") for name in learned}
        sources = Sources.bind(catalog, Activity.of(group("activity")), learned, prepared)
        relevance, clicks = (Forest(**held) if held else None for held in (group("relevance"), group("clicks")))
        choices: dict[str, Any] = {name: tuple(held) for name, held in manifest["blender"].items()}
        return cls(
            pipeline=Pipeline(sources, Blender(relevance=relevance, clicks=clicks, semi=group("semi"), **choices)),
            reading=Reading(**manifest["reading"]),
            marks=Marks(**manifest["marks"]),
            has_items=manifest["has_items"],
            text_model=manifest["text_model"],
            text_revision=manifest["text_revision"],
            report=manifest["report"],
            tagger=TagModel(manifest.get("tagger", {}), contents.tagger),
            image_encoder=tuple(manifest.get("image_encoder") or ()) or None,
            lexicon=group("lexicon"),
            lineage=Lineage.of(manifest),
        )
