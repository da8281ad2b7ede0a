"""What search knows of tags: their meanings, which of them go together, and the queries that led to them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from warmfeed.encoders.text import TextEncoder
from warmfeed.numerics.packing import packed_text, unpacked_text
from warmfeed.numerics.rows import Array, Rows, positions
from warmfeed.numerics.spaces import centre_of, centred
from warmfeed.numerics.terms import Terms
from warmfeed.recall.catalog import TAG, Catalog
from warmfeed.recall.channel import Learned
from warmfeed.recall.log import SAME_SEARCH_SECONDS, Log
from warmfeed.recall.trail import Searches
from warmfeed.signals.keys import codes, key
from warmfeed.tagging.model import TagModel
from warmfeed.tagging.sources.neighbours import Neighbours
from warmfeed.tagging.vocabulary import Vocabulary

NAMED_TAGS, SAMPLE = 3_000, 20_000  # the commonest tags are encoded; titles are read for whether they say them
CLICKS_PER_SEARCH, LEAST_USERS, TAGS_PER_QUERY = 3, 2, 5
LEAST_LIFT = 0.1  # by which a tag's share of a query's clicks is above its share of all search clicks
OWN = 0.5  # how far a tag implies itself, where there are too few examples to tell
PRIOR = 2  # examples that a tag is taken to have beside its own, with no other tag
MOST_EXAMPLES, MOST_RELATED = 5_000, 3_000


def learn(catalog: Catalog, log: Log, searches: Searches, encoder: TextEncoder | None) -> Learned:
    """The commonest tags' `names`, `vectors`, `centre` and how `abstract` each is; and the map from queries."""
    entries = _entries(catalog.terms["tags"])
    learned = _click_map(entries, log, searches)
    names = entries.group_by("tag").agg(pl.col("chance").sum()).sort("chance", "tag", descending=[True, False])
    names = names.head(NAMED_TAGS).select("tag")
    if encoder is None or names.is_empty():
        return learned
    some = entries.join(names, on="tag").filter(pl.int_range(pl.len()).over("tag") < max(SAMPLE // names.height, 5))
    titles = pl.lit(catalog.frame["title"].gather(some["item"]).fill_null("")).str.to_lowercase()
    unsaid = some.with_columns(unsaid=~titles.str.contains(pl.col("tag"), literal=True))
    names = names.join(unsaid.group_by("tag").agg(pl.col("unsaid").mean()), on="tag", maintain_order="left")
    vectors = encoder.encode(names["tag"].to_list())
    return learned | {
        "names": packed_text(names["tag"]),
        "centre": (centre := centre_of(vectors)),
        "vectors": centred(vectors, centre).astype(np.float16),
        "abstract": names["unsaid"].cast(pl.Float32).to_numpy(),
    }


def _entries(tags: Terms) -> pl.DataFrame:
    held = tags.held
    rows = pl.DataFrame({"item": held.owners, "tag": tags.names.gather(held.columns), "chance": held.values})
    return rows.filter(pl.col("tag").str.starts_with(TAG)).with_columns(pl.col("tag").str.strip_prefix(TAG))


def _click_map(entries: pl.DataFrame, log: Log, searches: Searches) -> Learned:
    """From whole queries and their words to the tags of what was liked next. A user counts once, and never alone."""
    if not len(searches.user):
        return {}
    likes = np.flatnonzero((log.weight > 0) & np.isin(log.user, searches.user))
    clicks = pl.DataFrame({"after": likes, **{name: getattr(log, name)[likes] for name in ("user", "item", "time")}})
    asked = pl.DataFrame(
        {"after": searches.after, "user": searches.user, "query": searches.query, "asked_at": searches.time}
    ).with_row_index("search")
    clicks, asked = (rows.cast({"after": pl.Int64, "user": pl.Int64}) for rows in (clicks, asked))
    clicks = clicks.join_asof(asked, on="after", by="user", check_sortedness=False)
    clicks = clicks.filter(pl.col("time") - pl.col("asked_at") <= SAME_SEARCH_SECONDS)
    clicks = clicks.with_columns(place=pl.int_range(pl.len()).over("search")).filter(
        pl.col("place") < CLICKS_PER_SEARCH
    )
    said = pl.Series(
        [[key(query.text), *map(key, query.words)] for query in searches.queries], dtype=pl.List(pl.String)
    )
    clicks = clicks.with_columns(said=said.gather(clicks["query"])).explode("said").drop_nulls("said")
    users = clicks.group_by("said").agg(users=pl.col("user").n_unique())
    votes = clicks.cast({"item": pl.Int64}).join(entries, on="item")
    votes = votes.group_by("said", "tag", "user").agg(vote=(pl.col("chance") / (1 + pl.col("place"))).max())
    votes = votes.group_by("said", "tag").agg(pl.len(), pl.col("vote").sum()).join(users, on="said")
    usual = (pl.col("vote").sum().over("tag") - pl.col("vote")) / (users["users"].sum() + 1)
    votes = votes.with_columns(lift=pl.col("vote") / (pl.col("users") + 1) - usual)
    votes = votes.filter(pl.col("len") >= LEAST_USERS, pl.col("lift") >= LEAST_LIFT)
    votes = votes.sort("lift", "tag", "said", descending=True).filter(
        pl.int_range(pl.len()).over("said") < TAGS_PER_QUERY
    )
    return {
        "queries": packed_text(votes["said"]),
        "clicked": packed_text(votes["tag"]),
        "lifts": votes["lift"].cast(pl.Float32).to_numpy(),
    }


class Examples(NamedTuple):
    """Tagged items: those that the tagger learned from, or else the catalogue's."""

    codes: Array  # of the tags, sorted
    labels: Rows  # items x tags, by how much the item counts
    holders: Rows
    counts: Array


class Lexicon:
    """Of one snapshot. Each part is made when it is first asked for."""

    def __init__(self, learned: Learned, tagger: TagModel, vocabulary: Vocabulary, tags: Terms) -> None:
        self._learned, self._tagger, self._tags, self.vocabulary = learned, tagger, tags, vocabulary
        self._term_codes = np.empty(0, np.uint64)

    @property
    def centre(self) -> Array | None:
        """Of short texts' vectors, which lie apart from those of titles."""
        return self._learned.get("centre")

    def knows(self, tag: str) -> bool:
        return bool(positions(self._examples.codes, codes([tag]))[0] >= 0)

    def nearest(self, vector: Array, n: int) -> list[tuple[str, float, bool]]:
        """Tags, each with its cosine and whether it is abstract: mostly on items whose titles do not say it."""
        if self.centre is None:
            return []
        names, vectors = self._meanings
        cosines = vectors @ centred(vector[None], self.centre)[0]
        best = np.argsort(-cosines, kind="stable")[:n].tolist()
        return [(names[at], float(cosines[at]), bool(self._learned["abstract"][at] > 0.5)) for at in best]

    def clicked(self, said: str) -> Mapping[str, float]:
        """The tags that a query or a word has led to."""
        return self._clicks.get(key(said), {})

    def implying(self, wanted: Mapping[str, float], tags: Terms) -> Array:
        """For each term, the chance that an item with it also has one of the `wanted` tags, by their weights."""
        examples, term_codes = self._examples, self._codes(tags)
        asked, weights = codes(list(wanted)), np.array(list(wanted.values()), np.float32)
        at, fits = positions(examples.codes, asked), np.zeros(examples.labels.height, np.float32)
        for tag, weight in zip(at[at >= 0], weights[at >= 0], strict=True):
            holders = examples.holders.row(tag)
            step = len(holders) // MOST_EXAMPLES + 1
            fits[holders[::step]] = np.maximum(fits[holders[::step]], weight * step)
        labels = examples.labels.take(fitting := np.flatnonzero(fits))
        shares = np.bincount(labels.columns, labels.values * fits[fitting][labels.owners], len(examples.codes))
        shares = (shares / (examples.counts + PRIOR)).clip(max=1)
        related = np.flatnonzero(shares)
        related = np.sort(related[np.argsort(-shares[related], kind="stable")[:MOST_RELATED]])
        found = np.append(shares[related], 0)[positions(examples.codes[related], term_codes)]
        for code, weight in zip(asked, weights, strict=True):
            found[term_codes == code] = found[term_codes == code].clip(OWN * weight)
        return found

    def _codes(self, tags: Terms) -> Array:
        """Of each term, or 0 where it is no tag. A term keeps its number through updates."""
        if len(known := self._term_codes) < tags.width:
            names = [name.removeprefix(TAG) if name.startswith(TAG) else "" for name in tags.names[len(known) :]]
            known = self._term_codes = np.append(known, codes(names))
        return known[: tags.width]

    @cached_property
    def _meanings(self) -> tuple[list[str], Array]:
        return unpacked_text(self._learned["names"]).to_list(), self._learned["vectors"].astype(np.float32)

    @cached_property
    def _clicks(self) -> dict[str, dict[str, float]]:
        clicks: dict[str, dict[str, float]] = {}
        if "queries" in self._learned:
            texts = (unpacked_text(self._learned[name]) for name in ("queries", "clicked"))
            for said, tag, lift in zip(*texts, self._learned["lifts"].tolist(), strict=True):
                clicks.setdefault(said, {})[tag] = lift
        return clicks

    @cached_property
    def _examples(self) -> Examples:
        if learned := self._tagger.group(Neighbours.name) if self._tagger.has_ranker else {}:
            tags, labels = learned["tags"], Neighbours(learned).rows("labels")
            labels = labels.weighted(learned["weights"][labels.owners])
        else:
            tags, numbers = np.unique(self._codes(self._tags), return_inverse=True)
            held = self._tags.held
            labels = Rows(held.bounds, numbers[held.columns].astype(np.int32), held.values)
            labels = labels.where(tags[labels.columns] != 0)
        return Examples(
            tags, labels, labels.transposed(len(tags)), np.bincount(labels.columns, labels.values, len(tags))
        )
