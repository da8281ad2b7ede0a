"""The users of a long window who are in its other shards. Their counts and links join those of the shard in hand."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from warmfeed.data.feedback import Events
from warmfeed.data.settings import EventSettings
from warmfeed.graph import links
from warmfeed.numerics.cluster import cluster_cores, spread
from warmfeed.numerics.rows import Rows
from warmfeed.recall.activity import Activity
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.channel import Corpus
from warmfeed.recall.log import Reading, number_users
from warmfeed.store.shards import Shard, Spool


class Tally(NamedTuple):
    activity: Activity
    links: dict[str, Rows]
    events: int = 0
    users: int = 0


@dataclass(frozen=True)
class Crowd:
    spool: Spool  # which keeps the files in being
    shards: Sequence[Shard]
    reading: Reading
    settings: EventSettings
    is_shared: bool  # whether a cluster's nodes can read them

    def joined(self, own: Corpus, until: float) -> Corpus:
        """With the events before `until`."""
        whole = self.tally(own, until, tuple(links.KINDS))
        pooled = {kind: links.averaged(kind, sums, len(self.shards) + 1) for kind, sums in whole.links.items()}
        return replace(own, activity=whole.activity, pooled=pooled)

    def tally(self, own: Corpus, until: float, kinds: Sequence[str] = ()) -> Tally:
        """The sums of all shards' counts and links. Its `events` and `users` are those of the others alone."""
        items = Catalog.of(own.catalog.frame["item_id", "duration"])
        work = partial(_tally, items, self.reading, self.settings, own.activity.emptied(), until, kinds)
        whole = Tally(own.activity, {kind: own.links(kind) for kind in kinds})
        for one in spread(work, self.shards) if self.is_shared and cluster_cores() else map(work, self.shards):
            sums = {kind: links.added(kind, whole.links[kind], one.links[kind]) for kind in kinds}
            whole = Tally(whole.activity.joined(one.activity), sums, whole.events + one.events, whole.users + one.users)
        return whole


def _tally(
    catalog: Catalog,
    reading: Reading,
    settings: EventSettings,
    blank: Activity,
    until: float,
    kinds: Sequence[str],
    shard: Shard,
) -> Tally:
    numbers, users = number_users((events := shard.read())["user_id"])
    log = reading.log(Events.of(events), numbers, catalog, settings)
    histories = (log := log.pick(log.time < until)).histories(len(users), catalog.size)
    found = {kind: links.links_of(kind, histories.liked, catalog.size) for kind in kinds}
    return Tally(blank.plus(histories, catalog.size), found, len(log.item), len(users))
