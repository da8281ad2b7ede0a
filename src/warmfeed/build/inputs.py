"""From stored rows to what the channels read. A build and the updates between builds share this."""

from collections.abc import Callable
from pathlib import Path

import polars as pl

from warmfeed.build.tags import respelled, with_predicted
from warmfeed.data.settings import Settings
from warmfeed.encoders.text import TextEncoder
from warmfeed.recall.batch import Interests
from warmfeed.recall.catalog import Catalog, folded
from warmfeed.signals.language import language_code
from warmfeed.signals.tokens import tokenize
from warmfeed.signals.understand import understand
from warmfeed.tagging.model import TagModel
from warmfeed.tagging.pipeline import Tagging
from warmfeed.tagging.vocabulary import Vocabulary

MOST_INTERESTS = 50


def text_encoder(
    model: str, workspace: Path, threads: int | None, revision: str | None = None, cached: bool = True
) -> TextEncoder | None:
    """`model` is a name on the hub, a folder, which may be given relative to the workspace, or "" for none."""
    folder, cache = workspace / model, workspace / "cache" if cached else None
    return TextEncoder(str(folder) if folder.is_dir() else model, cache, threads, revision) if model else None


def tagging_of(model: TagModel, vocabulary: Vocabulary, settings: Settings, workspace: Path) -> Tagging:
    """For use without the feed. What it is asked about is not stored, so neither are the texts' vectors."""
    name, revision = model.encoder or (settings.text_model, None)
    encoder = text_encoder(name, workspace, settings.threads, revision, cached=False)
    return Tagging(model, vocabulary, settings.tags, encoder, settings.threads)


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
    rows = understand(items, encoder, progress).with_columns(listed=~pl.col("hidden"))
    rows = respelled(with_predicted(rows, tagging.reading(encoder), decisions), tagging.vocabulary, joining)
    size = rows["vector"].list.len().max()
    rows = (
        rows.with_columns(pl.col("vector").list.to_array(size))
        if isinstance(size, int) and size
        else rows.drop("vector")
    )
    return with_nodes(rows, triples)


def unknown_rows(item_ids: pl.Series, triples: pl.DataFrame, listed: bool) -> pl.DataFrame:
    """Items that only events name. They are served only where there is no items table."""
    return with_nodes(item_ids.alias("item_id").to_frame().with_columns(listed=pl.lit(listed)), triples)


def with_nodes(items: pl.DataFrame, triples: pl.DataFrame) -> pl.DataFrame:
    """An item's nodes are the far ends of its triples, and itself, so that two items in one triple share a node."""
    ends = [("head", "tail"), ("tail", "head"), ("head", "head"), ("tail", "tail")]
    nodes = (
        pl.concat([triples.select(item_id=near, nodes=far) for near, far in ends])
        .join(items, on="item_id", how="semi", maintain_order="left")
        .group_by("item_id")
        .agg(pl.col("nodes").unique(maintain_order=True))
    )
    return items.drop("nodes", strict=False).join(nodes, on="item_id", how="left", maintain_order="left")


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
