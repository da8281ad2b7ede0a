"""Teaching the categories, in a build or from a user's files."""

from __future__ import annotations

import logging
from typing import Any

import polars as pl
from threadpoolctl import threadpool_limits

from warmfeed.data.errors import InputError, ModelError
from warmfeed.encoders.sources import located
from warmfeed.encoders.text import TextEncoder
from warmfeed.encoders.translator import Translator
from warmfeed.numerics.threads import cores
from warmfeed.signals.categories.material import Material, kept
from warmfeed.signals.categories.signal import Categories
from warmfeed.signals.categories.training import Teacher
from warmfeed.signals.shelf import Shelf
from warmfeed.signals.understand import Signals

log = logging.getLogger(__name__)

STALE = 0.1  # the share by which the texts must have grown or shrunk for a build to train again
LEAST_LABELS = 20  # among the items, for a build to train unasked


def teach_categories(material: Material, signals: Signals, encoder: TextEncoder | None) -> dict[str, Any]:
    if len(material.tree.leaves) < 2:
        raise InputError("It takes two categories or more: give labelled titles, or the categories' names.")
    settings, translate = signals.shelf.settings, None
    if name := settings.signals.translation_model:
        assert signals.shelf.workspace is not None
        prompt = settings.signals.translation_prompt
        translate = Translator(located(name, signals.shelf.workspace), prompt, cores(settings.threads))
    log.info("Learning %s categories", f"{len(material.tree.leaves):,}")
    with threadpool_limits(cores(settings.threads), "blas"):
        saved, report = Teacher(material, signals, encoder, translate).learn()
    manifest = saved.manifest | {"from": _origin(material, signals.shelf, encoder), "sizes": _sizes(material)}
    signals.shelf.keep(Categories.name, saved._replace(manifest=manifest))
    return report


def refresh_categories(items: pl.DataFrame, signals: Signals, encoder: TextEncoder | None) -> dict[str, Any]:
    """Only if there is something to learn from, and it has changed. Gives the classifier's report, if there is one."""
    material = Material(kept(signals.shelf), items)
    if len(material.tree.leaves) < 2 or (material.given.is_empty() and material.labels.height < LEAST_LABELS):
        return {}
    try:
        before = signals[Categories].trained
    except ModelError:  # a build is the remedy for a damaged one
        before = None
    if before and before.manifest["from"] == _origin(material, signals.shelf, encoder):
        sizes = zip(_sizes(material), before.manifest["sizes"], strict=True)
        if all(abs(now - then) <= STALE * then for now, then in sizes):
            return before.manifest["report"]
    return teach_categories(material, signals, encoder)


def _origin(material: Material, shelf: Shelf, encoder: TextEncoder | None) -> list[str]:
    settings = shelf.settings.signals
    return [
        material.fingerprint,
        encoder.space if encoder else "",
        settings.translation_model,
        settings.translation_prompt,
    ]


def _sizes(material: Material) -> list[int]:
    """Those of each category's labels would change too often, and their total would hide items that were relabelled."""
    return [material.labels.height, material.labels.height + material.unlabelled.height]
