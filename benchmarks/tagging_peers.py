"""One tagger in a process and environment of its own. Each library is imported only where it is used.

tagging_peers.py train TRAIN.parquet PROJECTS RESULT.json
tagging_peers.py annif|keybert|warmfeed|warmfeed-quick QUERIES.parquet MODEL TAGS.parquet RESULT.json
"""

import json
import multiprocessing
import os
import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import polars as pl

TAGS_AN_ITEM = 10
WARM_UP = 64  # titles: one of Annif's batches for each of two cores
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
ANNIF_BATCH = 32  # as its own commands use
ANNIF_FEWEST_USES = 2  # a tag used once would add a classifier with one example
ANNIF_PROJECTS = """
[DEFAULT]
language = und
vocab = tags
analyzer = words
limit = 30

[omikuji]
backend = omikuji

[mllm]
backend = mllm

[ensemble]
backend = ensemble
sources = omikuji,mllm
"""

Tag = Callable[[pl.DataFrame], pl.DataFrame]
Ranking = list[tuple[str, float]]


class Words:
    """An Annif analyzer, since its own neither segment Chinese nor run without NLTK's downloads. KeyBERT shares it."""

    name = "words"

    def __init__(self, _: None = None) -> None:
        import regex  # unlike `re`, it keeps Indic vowel signs inside a word

        self.word, self.han = regex.compile(r"\w+"), regex.compile(r"\p{Han}")

    @staticmethod
    def is_available() -> bool:
        return True

    def tokenize_sentences(self, text: str) -> list[str]:
        return [text]

    def tokenize_words(self, text: str) -> list[str]:
        import rjieba

        runs = self.word.findall(text.lower())
        return [word for run in runs for word in (rjieba.cut(run) if self.han.search(run) else [run])]


def texts_of(items: pl.DataFrame) -> list[str]:
    columns = [name for name in ("title", "description") if name in items.columns]
    return items.select(pl.concat_str(columns, separator=". ", ignore_nulls=True)).to_series().to_list()


def as_table(items: pl.DataFrame, rankings: list[Ranking]) -> pl.DataFrame:
    rows = [(item, *pair) for item, ranking in zip(items["item_id"], rankings, strict=True) for pair in ranking]
    return pl.DataFrame(rows, {"item_id": items["item_id"].dtype, "tag": pl.String, "score": pl.Float64}, orient="row")


@cache
def open_annif(folder: Path) -> Any:
    from annif.analyzer import register_analyzer
    from annif.registry import AnnifRegistry

    register_analyzer(Words)
    (folder / "projects.cfg").write_text(ANNIF_PROJECTS)
    return AnnifRegistry(str(folder / "projects.cfg"), str(folder), init_projects=False)


def train_annif(items: pl.DataFrame, folder: Path) -> dict[str, int]:
    from annif.corpus import Document, DocumentList, SubjectSet
    from annif.vocab import VocabFileTSV

    tag_sets = [{" ".join(tag.lower().split()) for tag in tags or ()} - {""} for tags in items["tags"].to_list()]
    uses = Counter(tag for tags in tag_sets for tag in tags)
    ids = {tag: n for n, tag in enumerate(sorted(tag for tag in uses if uses[tag] >= ANNIF_FEWEST_USES))}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tags.tsv").write_text("".join(f"<urn:tag:{n}>\t{tag}\n" for tag, n in ids.items()), encoding="utf-8")
    registry = open_annif(folder)
    registry.get_vocab("tags").load_vocabulary(VocabFileTSV(str(folder / "tags.tsv"), "und"), force=True)
    pairs = zip(texts_of(items), tag_sets, strict=True)
    corpus = DocumentList([Document(text, SubjectSet([ids.get(tag) for tag in tags])) for text, tags in pairs])
    for name in ("mllm", "omikuji"):  # MLLM forks, so it goes before Omikuji starts its threads
        registry.get_project(name).train(corpus, jobs=CORES)
    return {"tags": len(ids)}


def suggest(folder: Path, texts: list[str]) -> list[Ranking]:
    from annif.corpus import Document

    project = open_annif(folder).get_project("ensemble")
    scores = project.suggest([Document(text) for text in texts]).array.tolil()  # much faster than Annif's iterator
    rows = (sorted(zip(*row, strict=True), reverse=True) for row in zip(scores.data, scores.rows, strict=True))
    return [[(project.subjects[n].labels["und"], score) for score, n in row[:TAGS_AN_ITEM]] for row in rows]


def load_annif(folder: str) -> Tag:
    """A forked worker for each core, as `annif eval --jobs` has."""
    suggest(Path(folder), ["加载 load"])  # loads the models and the segmenter once, for every worker
    pool = multiprocessing.get_context("fork").Pool(CORES)

    def tag(items: pl.DataFrame) -> pl.DataFrame:
        texts = texts_of(items)
        batches = [texts[start : start + ANNIF_BATCH] for start in range(0, len(texts), ANNIF_BATCH)]
        done = pool.imap(partial(suggest, Path(folder)), batches)
        return as_table(items, [ranking for batch in done for ranking in batch])

    return tag


def load_keybert(model: str) -> Tag:
    """All items go in one call, so that each distinct candidate is encoded once."""
    import torch
    from keybert import KeyBERT
    from sklearn.feature_extraction.text import CountVectorizer

    torch.set_num_threads(CORES)
    keybert, words = KeyBERT(model), Words()

    def tag(items: pl.DataFrame) -> pl.DataFrame:
        candidates = CountVectorizer(
            tokenizer=lambda text: [word for word in words.tokenize_words(text) if len(word) > 1],
            token_pattern=None,
            stop_words="english",
            ngram_range=(1, 2 if "description" in items.columns else 1),  # an abstract's keywords are mostly phrases
        )
        rankings = keybert.extract_keywords(texts_of(items), vectorizer=candidates, top_n=TAGS_AN_ITEM)
        return as_table(items, rankings if items.height > 1 else [rankings])

    return tag


def load_warmfeed(workspace: str, **settings: bool) -> Tag:
    from warmfeed import Tagger

    return partial(Tagger(Path(workspace), **settings).tag, n=TAGS_AN_ITEM)


TAGGERS: dict[str, Callable[[str], Tag]] = {
    "warmfeed": load_warmfeed,
    "warmfeed-quick": partial(load_warmfeed, quick=True),
    "annif": load_annif,
    "keybert": load_keybert,
}


def time_tagger(tag: Tag, items: pl.DataFrame, output: Path) -> dict[str, float]:
    tag(items.head(WARM_UP))
    start = time.perf_counter()
    tags = tag(items)
    wall_s = time.perf_counter() - start
    tags.write_parquet(output)
    return {"titles": items.height, "wall_s": wall_s, "titles_per_s": items.height / wall_s}


if __name__ == "__main__":
    name, table, model, *outputs = sys.argv[1:]
    items = pl.read_parquet(table)
    if name == "train":
        result: dict[str, Any] = train_annif(items, Path(model))
    else:
        result = time_tagger(TAGGERS[name](model), items, Path(outputs[0]))
    Path(outputs[-1]).write_text(json.dumps(result))
