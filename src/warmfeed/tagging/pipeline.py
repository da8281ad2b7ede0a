"""The one path from items to their tags, for a file, a request and the catalogue alike."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from warmfeed.data.choices import Strategy
from warmfeed.data.errors import InputError
from warmfeed.data.progress import Progress
from warmfeed.data.schemas import READ_SCHEMAS
from warmfeed.data.settings import TagSettings
from warmfeed.encoders.image import ImageEncoder
from warmfeed.encoders.text import TextEncoder
from warmfeed.numerics.rows import Array, positions
from warmfeed.numerics.threads import cores, in_parallel
from warmfeed.signals.entities.signal import Entities
from warmfeed.signals.identification import Language
from warmfeed.signals.keys import codes
from warmfeed.signals.passages import Passages
from warmfeed.signals.sight import PICTURED, Sight
from warmfeed.signals.understand import Signals, with_vectors
from warmfeed.tagging import edits
from warmfeed.tagging.abstract import Topics, built_in
from warmfeed.tagging.batch import Batch, taggable
from warmfeed.tagging.candidates import Candidates, gather, located
from warmfeed.tagging.holdout import chunks
from warmfeed.tagging.model import UNTRAINED, TagModel, quick_ones
from warmfeed.tagging.ranker import by_known_authors
from warmfeed.tagging.source import of_known
from warmfeed.tagging.sources import SOURCES
from warmfeed.tagging.sources.associations import Associations, Implied
from warmfeed.tagging.sources.pictures import NAMED_TAGS
from warmfeed.tagging.visible import Visible
from warmfeed.tagging.vocabulary import Vocabulary

USUAL = 10  # the most tags that are predicted, unless a count is asked for
SPARE = 10  # further ones, to stand in for those that edits remove
FEW = 12  # examples
BLOCK = 4_096  # items in hand at a time
_GENERATING = ["generator", "extractor"]


@dataclass(frozen=True)
class Asked:
    n: int | None = None  # the best so many whatever their scores, in place of those above `min_score`
    strategy: Strategy = "merged"
    source: str | None = None  # this source alone
    quick: bool = False

    @property
    def is_merged(self) -> bool:
        return not self.source and self.strategy == "merged"


@dataclass(frozen=True)
class Tagging:
    model: TagModel
    vocabulary: Vocabulary
    settings: TagSettings
    encoder: TextEncoder | None  # if the model was trained with one, that one
    threads: int | None = None
    sight: Sight | None = None  # whose `pictures` items come with
    signals: Signals = field(default_factory=Signals)

    def tag(self, items: pl.DataFrame, decisions: pl.DataFrame, asked: Asked) -> pl.DataFrame:
        """`edits.SCORED` with `accepted` for its bar, by row of `items` and then from the best."""
        names, items = self._sources(asked), items.with_row_index("row")
        sees = not asked.quick and "pictures" in items.columns and self.model.can_see(self._eyes)
        readable = taggable(items if sees else items.drop(*PICTURED, strict=False))
        blocks: list[pl.DataFrame] = []
        progress = Progress("Tagging items")
        for block in readable.iter_slices(BLOCK):
            progress(len(blocks) * BLOCK, readable.height)
            blocks.append(self._predicted(block, names, asked))
        found, people = pl.concat([edits.SCORED.to_frame(), *blocks]), edits.people(items, decisions, self.vocabulary)
        found = edits.overruled(found, people)
        if asked.is_merged and self.vocabulary.rules.height:
            found = edits.with_rules(found, people, self.vocabulary)
        found = found.filter(pl.col("score") > 0).sort("row", "score", descending=[False, True], maintain_order=True)
        found = found.with_columns(accepted=pl.col("score") >= pl.col("bar")).drop("bar")
        place, predicted = pl.int_range(pl.len()).over("row"), ~pl.col("source").is_in(edits.PEOPLE)
        likely = (pl.col("score") >= self.settings.min_score) & (predicted.cum_sum().over("row") <= USUAL)
        return found.filter(place < asked.n if asked.n else likely | ~predicted)

    def reading(self, encoder: TextEncoder | None) -> Tagging:
        """For items whose `embedding` is by that encoder. A model that learned from another's is quick instead."""
        encoder = encoder if self.model.can_read(encoder) else None
        return self if encoder is self.encoder else replace(self, encoder=encoder)

    def rules(self) -> pl.DataFrame:
        """Those that were mined, in the columns of a vocabulary."""
        mined: dict[tuple[int, int], tuple[str, float]] = {}
        if self.model.is_trained:
            implied = Implied(self.model.group(Implied.name)).listed()
            aliases = Associations(self.model.group(Associations.name)).aliases()
            mined = {(head, tail): (relation, sure) for head, relation, tail, sure in implied}
            mined |= {(head, tail): ("alias", sure) for head, tail, sure in aliases}
        names = dict(zip(self.model.known.tags.tolist(), self.model.known.names, strict=True))
        named, gone = self.vocabulary.name_of, set(self.vocabulary.removed.tolist())
        rows = [
            (named(names[a]), link, named(names[b]), sure)
            for (a, b), (link, sure) in mined.items()
            if not {a, b} & gone
        ]
        rules = pl.DataFrame(rows, {**READ_SCHEMAS["vocabulary"], "confidence": pl.Float64()}, orient="row")
        return rules.filter(pl.col("tag") != pl.col("target")).sort("confidence", "tag", descending=[True, False])

    def _sources(self, asked: Asked) -> list[str]:
        blind = asked.quick or (self.model.encoder is not None and self.encoder is None)
        names = quick_ones(self.model.sources) if blind else self.model.sources
        if asked.source and asked.strategy != "merged":
            raise InputError("Give either one source or a strategy, not both.")
        wanted = [asked.source] if asked.source else _GENERATING if asked.strategy != "merged" else names
        if missing := [name for name in wanted if name not in names]:
            if missing[0] not in SOURCES:
                raise InputError(f"There is no tag source {missing[0]!r:.60}. There are: {', '.join(SOURCES)}.")
            raise InputError(
                f"This tagger has no {missing[0]}, only: {', '.join(names)}. The others need a build on tagged items; "
                "networks need at least 500 of them, and are no part of a quick build or of the quick tagger."
            )
        return [*(SOURCES[asked.source].needs if asked.source else ()), *wanted]

    def _predicted(self, items: pl.DataFrame, names: list[str], asked: Asked) -> pl.DataFrame:
        encoder = None if asked.quick else self.encoder
        passages = Passages(items, encoder, keep=False)
        items = self.signals.read(passages, (Language,) if "links" in items.columns else (Language, Entities))
        topics = self._topics if asked.is_merged and encoder else None
        reads = self.model.encoder is not None and names != quick_ones(names)
        visible = self.visible if asked.is_merged and "pictures" in items.columns else None
        if not (reads or topics):
            items = items.drop("embedding", strict=False)
        elif "embedding" not in items.columns:
            items = with_vectors(items, passages)
        batch = Batch.of(items)
        read = batch if reads else replace(batch, vectors=None)
        if reads and batch.vectors is None:  # no item has any text
            read = replace(read, vectors=np.zeros((batch.size, len(self.model.arrays["meaning/centre"])), np.float32))
        if batch.pictures is None and (dimensions := self.model.manifest.get("image_dimensions")):
            read = read.without_pictures(dimensions)
        work, groups = partial(self._ranked, read, names, asked), chunks(batch)
        found = pl.concat(map(work, groups) if len(groups) == 1 else in_parallel(work, groups, cores(self.threads)))
        if topics and encoder and batch.vectors is not None:
            chances = topics.chances(batch.vectors * passages.legible[:, None])
            chances[:, edits.is_learned(topics.tags, self.model)] = 0
            found = pl.concat([found, _best(chances, list(self.vocabulary.abstract or built_in()), "abstract", asked)])
        if visible:
            found = pl.concat([found, _best(visible.chances(batch.views[0]), visible.names, "picture", asked)])
        if asked.is_merged and "links" in items.columns:
            found = pl.concat([found, edits.from_entities(items["links"], self.vocabulary, self.model)])
        if asked.is_merged:
            found = edits.with_listed(found, batch.texts, self.vocabulary, self.model)
        found = edits.merged(found, self.vocabulary)
        doubt = 1 - of_known(self.model.doubts[0], found["code"].to_numpy(), 1 - self.model.doubts[1])
        return found.with_columns(score=pl.col("score") * doubt, row=items["row"].gather(found["row"]))

    def _ranked(self, whole: Batch, names: list[str], asked: Asked, rows: Array) -> pl.DataFrame:
        batch, n = whole.take(rows), (asked.n or USUAL) + SPARE
        candidates, spelled = gather(self.model.bound(names), batch, self.model.known, asked.n or 0)
        if not len(candidates.items):
            return edits.SCORED.to_frame()
        scores, bars, own = self._scores(candidates, names, asked)
        order = np.lexsort((candidates.tags, -scores, candidates.items))
        best = order[np.arange(len(order)) - candidates.items.searchsorted(candidates.items) < n]
        best = best[scores[best] > 0]
        items, tags = candidates.items[best], candidates.tags[best]
        spellings = self.model.known.of(tags, spelled)
        runs, written, _ = located(batch.texts, items, tags)
        own_words = positions(self.model.known.tags, tags[written]) < 0
        spellings[written[own_words]] = batch.texts.spell(runs.where(own_words))
        sources = np.array(names, object)[own[:, best].argmax(axis=0)]
        found = edits.scored(rows[items], tags, spellings.tolist(), scores[best], sources.tolist(), bars[best])
        return found.drop_nulls("tag")  # a network may recall a tag that no item has any longer

    def _scores(self, candidates: Candidates, names: list[str], asked: Asked) -> tuple[Array, Array, Array]:
        """Each candidate's score, the bar from which it is accepted, and each source's say in it."""
        own, never = candidates.chances(), np.full(len(candidates.items), np.inf)
        if asked.source:
            own[:-1] = 0
            return own[-1], never, own
        if asked.strategy != "merged":
            written = np.isin(candidates.items, candidates.items[own[0] >= self.settings.min_score])
            own = own * np.array([written, ~written])
            return own.max(axis=0), never, own
        if ranker := self.model.ranker(quick=names != self.model.sources):
            return ranker.chances(candidates), ranker.bar(self.settings.precision)[by_known_authors(candidates)], own
        own = trusted(candidates, self.model.manifest.get("report", {}).get("items", 0))
        return fused(own), never, own

    @cached_property
    def _topics(self) -> Topics | None:
        """A tagger that has learned the user's own tags does not add ours."""
        seeds = self.vocabulary.abstract or ({} if self.model.has_ranker else built_in())
        return Topics(seeds, self.encoder.encode) if seeds and self.encoder else None

    @cached_property
    def visible(self) -> Visible | None:
        """The tags to look for in pictures by name: the user's that no source has learned to see, or else ours."""
        if self._eyes is None or not self._eyes.reads_names:
            return None
        model, vocabulary = self.model, self.vocabulary
        seeds: dict[str, list[str]] = {} if vocabulary.abstract or model.has_ranker else dict(built_in())
        listed = [vocabulary.name_of(vocabulary.first_names[tag]) for tag in vocabulary.listed.tolist()]
        theirs: dict[str, list[str]] = {name: [] for name in listed[:NAMED_TAGS]} | vocabulary.abstract
        if model.image_encoder:
            learned = edits.is_learned(codes(list(theirs)), model)
            theirs = {name: near for (name, near), known in zip(theirs.items(), learned, strict=True) if not known}
        elif model.is_trained:
            counts = model.bound(["frequent"])["frequent"].learned["counts"][0]
            theirs = {name: [] for name in model.known.names[np.argsort(-counts)[:NAMED_TAGS]]} | theirs
        return Visible(seeds | theirs, self._eyes.names) if seeds or theirs else None

    @property
    def _eyes(self) -> ImageEncoder | None:
        return self.sight.reader.encoder if self.sight else None


def _best(chances: Array, names: list[str], source: str, asked: Asked) -> pl.DataFrame:
    """From `chances` [items, names]."""
    best = np.argsort(-chances, axis=1, kind="stable")[:, : asked.n or USUAL]
    rows, scores = np.arange(len(best)).repeat(best.shape[1]), np.take_along_axis(chances, best, 1).ravel()
    spelled = np.array(names, object)[best.ravel()].tolist()
    return edits.scored(rows, codes(names)[best.ravel()], spelled, scores, source).filter(pl.col("score") > 0)


def trusted(candidates: Candidates, examples: int) -> Array:
    """The sources' chances where there is no ranker. A few examples cannot tell what about them brought their tags."""
    sureness = {name: SOURCES[name].trust * examples / (examples + FEW) for name in candidates.offered}
    sureness |= {name: 1.0 for name in (*UNTRAINED, "dictionary") if name in sureness}
    return candidates.chances() * np.array(list(sureness.values()))[:, None]


def fused(own: Array) -> Array:
    """Without a ranker: the best of the sources' chances, and a little for each other one."""
    best = own.max(axis=0)
    return 1 - (1 - best) * np.exp(-0.15 * (own.sum(axis=0) - best))
