"""From stored rows to what the channels read. A build and the updates between builds share this."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from warmfeed.build.tags import respelled, with_predicted
from warmfeed.data.settings import Settings
from warmfeed.encoders.bridge import DEFAULT_SECOND, UNREAD, BridgedEncoder, needs_second
from warmfeed.encoders.image import ImageEncoder
from warmfeed.encoders.sources import located
from warmfeed.encoders.text import TextEncoder
from warmfeed.media.reader import MediaReader
from warmfeed.recall.batch import Interests
from warmfeed.recall.catalog import Catalog, folded
from warmfeed.recall.trail import Query
from warmfeed.signals.identification import Language
from warmfeed.signals.judges import Judges
from warmfeed.signals.language import language_code
from warmfeed.signals.passages import Passages
from warmfeed.signals.quality.covers import with_covers
from warmfeed.signals.sight import Sight, has_picture, names_media, summarised
from warmfeed.signals.tokens import tokenize
from warmfeed.signals.understand import Signals, understand
from warmfeed.store.database import Store
from warmfeed.tagging.edits import without_removed
from warmfeed.tagging.model import TagModel
from warmfeed.tagging.pipeline import Tagging
from warmfeed.tagging.vocabulary import Vocabulary

MOST_INTERESTS = 50
MEDIA_BLOCK, GENERIC_FROM = 8_192, 5  # items


def text_encoder(
    model: str, workspace: Path, threads: int | None, revision: str | None = None, cached: bool = True
) -> TextEncoder | None:
    """`model` is a name on the hub, a folder, which may be given relative to the workspace, or "" for none."""
    cache = workspace / "cache" if cached else None
    if not model:
        return None
    own, *second = revision.split("+", 2) if revision else (None,)
    first = TextEncoder(located(model, workspace), cache, threads, own)
    if not second:
        return first
    return BridgedEncoder(first, TextEncoder(located(second[1], workspace), cache, threads, second[0], True), second[1])


def with_second(
    encoder: TextEncoder | None, settings: Settings, workspace: Path, cached: bool = False
) -> TextEncoder | None:
    """So that it reads every script, if the second model can be had when a text first needs it."""
    if encoder is None or isinstance(encoder, BridgedEncoder):
        return encoder
    name = settings.second_text_model
    if not (name := DEFAULT_SECOND if name is None and encoder.unread_languages else name):
        return encoder
    second = TextEncoder(
        located(name, workspace), workspace / "cache" if cached else None, settings.threads, None, True
    )
    return BridgedEncoder(encoder, second, name, optional=True)


def encoder_for(
    texts: pl.Series, settings: Settings, workspace: Path, first: TextEncoder | None = None
) -> TextEncoder | None:
    """The settings' encoder, or `first`, with the second only where enough of the `texts` need it."""
    first, enough = first or text_encoder(settings.text_model, workspace, settings.threads), min(len(texts) / 100, 20)
    needing = list(filter(needs_second, texts.filter(texts.str.contains(UNREAD)).head(1_000)))
    both = with_second(first, settings, workspace, True) if needing and len(needing) >= enough else None
    return both if isinstance(both, BridgedEncoder) and both.has_second() else first


def sight_of(pinned: tuple[str, str] | None, settings: Settings, workspace: Path, store: Store | None) -> Sight | None:
    """By the image model and revision that something was trained with, or else by that of the settings."""
    if not settings.image_model:
        return None
    model, revision = pinned or (settings.image_model, None)
    cache, stored = (workspace / "cache", store.media) if store else (None, None)
    encoder = ImageEncoder(located(model, workspace), cache, settings.threads, revision)
    return Sight(MediaReader(encoder, settings, workspace), stored)


def tagging_of(
    model: TagModel,
    vocabulary: Vocabulary,
    settings: Settings,
    workspace: Path,
    sight: Sight | None,
    signals: Signals | None,
) -> Tagging:
    """For use without the feed. What it is asked about is not stored, so neither are the texts' vectors."""
    name, revision = model.encoder or (settings.text_model, None)
    encoder = text_encoder(name, workspace, settings.threads, revision, cached=False)
    encoder = encoder if model.encoder else with_second(encoder, settings, workspace)
    return Tagging(model, vocabulary, settings.tags, encoder, settings.threads, sight, signals or Signals())


def catalog_rows(
    items: pl.DataFrame,
    triples: pl.DataFrame,
    decisions: pl.DataFrame,
    tagging: Tagging,
    encoder: TextEncoder | None,
    progress: Callable[[int, int], None] | None = None,
    joining: Catalog | None = None,
) -> pl.DataFrame:
    """Stored items, understood and tagged, with their graph nodes."""
    items = without_removed(items, decisions, tagging.vocabulary)
    generic = _generic_titles(items, joining) if tagging.sight and names_media(items) else []

    def understood(block: pl.DataFrame) -> pl.DataFrame:
        titles, given = block["title"], block
        if "pictures" in block.columns:
            telling = ~(folded(pl.col("title")).is_in(generic) & pl.Series(has_picture(block)))
            block = block.with_columns(pl.when(telling).then("title").alias("title"))
        block = with_predicted(
            understand(block, encoder, progress, tagging.signals), tagging.reading(encoder), decisions
        )
        if len(bared := np.flatnonzero(block["title"].is_null() & titles.is_not_null())):  # its faults still count
            tagging.signals.read(passages := Passages(given[bared], encoder), (Language,))
            judged = pl.DataFrame([pl.Series("at", bared, pl.UInt32), *tagging.signals[Judges].read(passages)])
            block = block.with_row_index("at").update(judged, on="at", include_nulls=True).drop("at")
        seer = tagging.sight.reader.encoder if tagging.sight else None
        return summarised(with_covers(block, seer, tagging.signals.shelf)).with_columns(titles)

    blocks = map(understood, with_media(items, tagging.sight))
    rows = pl.concat(blocks, how="diagonal").with_columns(listed=~pl.col("hidden"))
    rows = respelled(rows, tagging.vocabulary, joining)
    size = rows["vector"].list.len().max()
    rows = (
        rows.with_columns(pl.col("vector").list.to_array(size))
        if isinstance(size, int) and size
        else rows.drop("vector")
    )
    return with_nodes(rows, triples)


def _generic_titles(items: pl.DataFrame, joining: Catalog | None) -> list[str]:
    """Those that many items have, such as "sharing a video". Where there is a picture, they would only mislead."""
    titles = pl.concat([items["item_id", "title"], *([joining.frame["item_id", "title"]] if joining else [])])
    counts = titles.unique("item_id").select(folded(pl.col("title")).drop_nulls()).to_series().value_counts()
    return counts.filter(pl.col("count") >= GENERIC_FROM)["title"].to_list()


def with_media(items: pl.DataFrame, sight: Sight | None) -> Iterator[pl.DataFrame]:
    """In blocks if there is any, since all frames' vectors are too many to hold at once."""
    return map(sight.of, items.iter_slices(MEDIA_BLOCK)) if sight and names_media(items) else iter([items])


def unknown_rows(item_ids: pl.Series, triples: pl.DataFrame, listed: bool) -> pl.DataFrame:
    """Items that only events name. They are served only where there is no items table."""
    return with_nodes(item_ids.alias("item_id").to_frame().with_columns(listed=pl.lit(listed)), triples)


def with_nodes(items: pl.DataFrame, triples: pl.DataFrame) -> pl.DataFrame:
    """An item's nodes are the far ends of its triples, and itself, so that two items in one triple share a node.

    Its entities' `links` are nodes too.
    """
    ends = [("head", "tail"), ("tail", "head"), ("head", "head"), ("tail", "tail")]
    nodes = (
        pl.concat([triples.select(item_id=near, nodes=far, relations="relation") for near, far in ends])
        .join(items, on="item_id", how="semi", maintain_order="left")
        .unique(["item_id", "nodes"], keep="first", maintain_order=True)
        .group_by("item_id")
        .agg("nodes", "relations")
    )
    items = items.drop("nodes", "relations", strict=False).join(nodes, on="item_id", how="left", maintain_order="left")
    if "links" not in items.columns:
        return items
    link = pl.element().struct
    links = pl.col("links").list.eval(pl.element().filter(link["node"].is_first_distinct()))
    return items.with_columns(
        pl.concat_list(pl.col(name).fill_null([]), links.list.eval(link[part]).fill_null([]))
        for name, part in (("nodes", "node"), ("relations", "relation"))
    )


def declared_interests(users: pl.DataFrame, encoder: TextEncoder | None) -> dict[str, Interests]:
    """By user id, for those of the stored `users` who have declared anything."""
    if users.is_empty():
        return {}
    names = pl.col("interests").list.head(MOST_INTERESTS).list.eval(folded(pl.element())).fill_null([])
    rows = users.select("user_id", names, "language").rows()
    distinct = {name: None for _, names, _ in rows for name in names}
    words = {name: tuple(tokenize(name)) for name in distinct}
    vectors = dict(zip(distinct, encoder.encode(list(distinct)), strict=True)) if encoder else {}
    return {
        user_id: Interests(
            names=tuple(names),
            words=tuple(words[name] for name in names),
            vectors=tuple(vectors[name] for name in names) if vectors else None,
            language=language_code(language),
        )
        for user_id, names, language in rows
        if names or language
    }


def understood_queries(texts: list[str], encoder: TextEncoder | None, keep: bool = True) -> list[Query]:
    vectors = list(encoder.encode(texts, keep=keep)) if encoder else [None] * len(texts)
    return [Query(text, tuple(tokenize(text)), vector) for text, vector in zip(texts, vectors, strict=True)]
