"""Which arm of an experiment a user is in, and what that arm serves."""

import hashlib
import math
from dataclasses import replace

from warmfeed.data.errors import InputError
from warmfeed.data.settings import Arm, Experiment
from warmfeed.feed.pipeline import Page
from warmfeed.ranking.semi.ranker import SEMI
from warmfeed.recall.channels import CHANNELS


def arm_of(experiment: Experiment, user_id: str) -> str:
    """By weighted rendezvous hashing: the same on every server, and a new arm takes users only for itself."""

    def claim(name: str) -> float:
        digest = hashlib.blake2b(f"{experiment.name}\0{name}\0{user_id}".encode(), digest_size=6).digest()
        return math.log((int.from_bytes(digest) + 1) / 2**48) / experiment.arms[name].share

    return max(experiment.arms, key=claim)


def as_in_arm(page: Page, arm: Arm) -> Page:
    if arm.channel is not None and arm.channel not in (known := (*CHANNELS, SEMI)):
        raise InputError(
            f"An arm names the channel {arm.channel!r}, which does not exist. There are: {', '.join(known)}."
        )
    changes = arm.model_dump(include={"diversity", "exploration"}, exclude_none=True)
    return replace(page, plain=arm.plain, channel=arm.channel, settings=page.settings.model_copy(update=changes))
