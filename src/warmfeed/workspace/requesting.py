"""Feeds as Python and the command line ask for them."""

import logging
from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from warmfeed.data.errors import InputError
from warmfeed.data.settings import Settings
from warmfeed.feed.experiments import as_in_arm
from warmfeed.feed.pipeline import Page
from warmfeed.recall.eligibility import Filters
from warmfeed.workspace import arguments
from warmfeed.workspace.arguments import Id
from warmfeed.workspace.lists import Asker, Lister

log = logging.getLogger(__name__)

NOBODY = Asker()


def asker(user_id: Id | None, recent: Iterable[Id]) -> Asker:
    return Asker(None if user_id is None else arguments.one_id(user_id, "user"), arguments.ids(recent))


def page(settings: Settings, n: int, plain: bool, channel: str | None, arm: str | None) -> Page:
    asked = Page(arguments.length(n), plain, channel, settings=settings.feed)
    arms = settings.experiment.arms if settings.experiment else {}
    if arm is not None and (arm not in arms or arms[arm].own_feed):
        raise InputError(f"The experiment in warmfeed.toml has no arm {arm!r} that Warmfeed serves.")
    return asked if arm is None else as_in_arm(asked, arms[arm])


def feed(lister: Lister, asker: Asker, filters: Filters, page: Page) -> pl.DataFrame:
    if unknown := [item_id for item_id in asker.recent if item_id not in lister.catalog.numbers]:
        log.warning("The recent item %.200r is unknown, and was left out.", unknown[0])
    return lister.feed_table([asker], filters, page)


def feeds(lister: Lister, asked: pl.DataFrame, filters: Filters, page: Page) -> pl.DataFrame:
    """Of each `user_id`, in its `domain` or else in that of the filters."""
    asked = asked.with_columns(pl.col("domain").fill_null(filters.domain))
    asked = asked.filter(pl.struct("user_id", pl.col("domain").str.to_lowercase()).is_first_distinct())
    groups = [
        ([Asker(user_id) for user_id in rows["user_id"]], replace(filters, domain=lister.domain(name)))
        for (name,), rows in asked.group_by("domain", maintain_order=True)
    ]
    lists = pl.concat(lister.feed_table(users, wanted, page) for users, wanted in groups or [([], filters)])
    return lists if len(groups) < 2 else asked.join(lists, on=asked.columns, maintain_order="left_right")
