"""Teaching the categories and entities, in a build or from a user's files."""

from __future__ import annotations

import json
import logging
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from warmfeed.build.inputs import encoder_for, with_second
from warmfeed.data.errors import InputError
from warmfeed.data.sentences import Sentence
from warmfeed.encoders.sources import located
from warmfeed.encoders.text import TextEncoder
from warmfeed.encoders.translator import Translator
from warmfeed.numerics.threads import cores
from warmfeed.signals.categories.material import Material, kept, visible
from warmfeed.signals.categories.signal import Categories
from warmfeed.signals.categories.training import Teacher
from warmfeed.signals.clusters import TOPICS, Clusters
from warmfeed.signals.entities.signal import Entities
from warmfeed.signals.shelf import Saved, Shelf
from warmfeed.signals.understand import Signals
from warmfeed.store.database import Store

log = logging.getLogger(__name__)

SENTENCES = "entities.json"
STALE = 0.1  # the share of the labels or of the texts that must have changed for a build to train again
LEAST_LABELS = 20  # among the items, for a build to train unasked


def teach_categories(material: Material, signals: Signals, encoder: TextEncoder | None = None) -> dict[str, Any]:
    if len(material.tree.leaves) < 2:
        raise InputError("It takes two categories or more: give labelled titles, or the categories' names.")
    settings, folder, translate = signals.shelf.settings, signals.shelf.workspace, None
    assert folder is not None
    encoder = encoder_for(material.texts, settings, folder, encoder)
    if name := settings.signals.translation_model:
        translate = Translator(located(name, folder), settings.signals.translation_prompt, cores(settings.threads))
    log.info("Learning %s categories", f"{len(material.tree.leaves):,}")
    with threadpool_limits(cores(settings.threads), "blas"):
        (manifest, arrays), report = Teacher(material, signals, encoder, translate).learn()
    manifest |= {"from": _origin(material, signals.shelf, encoder), "texts": _texts(material)}
    signals.shelf.keep(Categories.name, Saved(manifest, arrays | {"label_codes": material.label_codes}))
    return report


def refresh_categories(store: Store, signals: Signals, encoder: TextEncoder | None) -> dict[str, Any]:
    """Only if there is something to learn from, and it has changed. Gives the classifier's report, if there is one.

    With no encoder it cannot tell what fits no category, so then it takes a user's asking.
    """
    shelf, material = signals.shelf, Material(kept(signals.shelf), visible(store))
    is_asked = not material.given.is_empty()
    if len(material.tree.leaves) < 2 or not (is_asked or (encoder and material.labels.height >= LEAST_LABELS)):
        shelf.discard(Categories.name)
        return {}
    before = shelf.sound(Categories.name)
    if before and before.manifest["from"] == _origin(material, shelf, encoder):
        then, texts = before.arrays["label_codes"], before.manifest["texts"]
        changed = len(np.setxor1d(then, material.label_codes))
        if changed <= STALE * len(then) and abs(_texts(material) - texts) <= STALE * texts:
            return before.manifest["report"]
    return teach_categories(material, signals, encoder)


def refresh_entities(signals: Signals, encoder: TextEncoder | None) -> None:
    """The network reads the text encoder, so with another it is trained again, on the sentences that were kept."""
    shelf = signals.shelf
    if (
        encoder
        and shelf.has(SENTENCES)
        and (saved := shelf.model(Entities.name))
        and saved.manifest["space"] != encoder.space
    ):
        from warmfeed.signals.entities import training

        rows = json.loads(shelf.path(SENTENCES).read_bytes())
        sentences = [Sentence(text, language, tuple(map(tuple, names))) for text, language, names in rows]
        assert shelf.workspace is not None
        reader = with_second(encoder, shelf.settings, shelf.workspace, cached=True) or encoder
        training.Teacher(signals, reader, cores(shelf.settings.threads)).learn(sentences, [])


def _origin(material: Material, shelf: Shelf, encoder: TextEncoder | None) -> list[str]:
    settings, space = shelf.settings.signals, encoder.space if encoder else ""
    topics = str(len(Clusters.of(TOPICS, shelf, space).names) if material.unlabelled.height else 0)
    return [material.fingerprint, space, topics, settings.translation_model, settings.translation_prompt]


def _texts(material: Material) -> int:
    return material.labels.height + material.unlabelled.height
