"""The order of a build's work, in which media never holds up the first feed."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from warmfeed.build import steps, warm
from warmfeed.build.builder import Builder
from warmfeed.build.publishing import build_lock, check_not_worse
from warmfeed.data.choices import Effort, Part
from warmfeed.data.errors import ModelError
from warmfeed.store.snapshots import Snapshots

log = logging.getLogger(__name__)


def run_build(
    snapshots: Snapshots,
    prepare: Callable[[], Builder],
    effort: Effort,
    only: Part | None,
    unless_worse: bool,
    media_minutes: float | None,
) -> dict[str, Any]:
    """`prepare` imports any files. It is called once no other build can be in the way."""
    snapshots.check_format()
    with build_lock(snapshots):
        builder = prepare()
        try:
            waits = builder.media is not None and builder.media.waiting().height > 0 and media_minutes != 0
        except ModelError as error:
            log.warning("No media is used. %s", error)
            waits, builder = False, replace(builder, settings=builder.settings.model_copy(update={"image_model": ""}))
        if not waits:
            return _published(builder, effort, only, unless_worse)
        if only in (None, "feed") and snapshots.current() is None:
            number = _published(builder, "quick", only, unless_worse)["snapshot"]
            log.info("Snapshot %s is published from text, and serves while the media is read", number)
            unless_worse = False
    try:  # without the lock, so that scheduled rebuilds go on meanwhile
        builder.read_media(media_minutes)
    except ModelError as error:
        log.warning("The media was not read. %s", error)
    with build_lock(snapshots, wait=True):
        return _published(builder, effort, only, unless_worse)


def run_refresh(builder: Builder) -> dict[str, Any]:
    with build_lock(builder.snapshots):
        model = warm.refresh(builder)
        return {
            "snapshot": builder.snapshots.publish(model.packed(), builder.settings.build.keep_snapshots),
            **model.report,
        }


def _published(builder: Builder, effort: Effort, only: Part | None, unless_worse: bool) -> dict[str, Any]:
    model = steps.build(builder, effort, only)
    if unless_worse:
        check_not_worse(model, builder.snapshots)
    number = builder.snapshots.publish(model.packed(), builder.settings.build.keep_snapshots)
    steps.finish(builder, model)
    return {"snapshot": number, **model.report}
