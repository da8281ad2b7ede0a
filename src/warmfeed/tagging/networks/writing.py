"""Teaching the Transformer: its vocabularies, and each item's tags as the decoder should write them."""

from typing import NamedTuple

import numpy as np
import torch

from warmfeed.nn.export import exported
from warmfeed.nn.loop import seeded
from warmfeed.numerics.packing import packed_text
from warmfeed.numerics.rows import Array, Rows, positions, spans
from warmfeed.signals.units import Spans, Texts, pairs
from warmfeed.tagging.batch import Examples, distinct
from warmfeed.tagging.networks.adapter import Adapter
from warmfeed.tagging.networks.fusion import FusedTransformer
from warmfeed.tagging.networks.schedule import pretrained, trained, word_names
from warmfeed.tagging.networks.transformer import WIDTH, Sizes, Transformer
from warmfeed.tagging.source import Learned, Training
from warmfeed.tagging.sources.pictures import Cover
from warmfeed.tagging.sources.symbols import LONGEST_TAG, LONGEST_TEXT, SPECIAL, Read, numbers
from warmfeed.tagging.sources.transformer import READ_OUTPUTS, STEP_OUTPUTS, Generator, reading_context

UNITS, WRITTEN, TAGS = 14_000, 2_500, 6_000
RARE_PER_ITEM = 2  # abstract tags, too rare to be given whole, that an item teaches to spell
SYMBOLS_PER_ITEM = 20
EPOCHS = {"standard": 5, "thorough": 8}
RATE = 3e-3
TEXT_DROPOUT = 0.15  # of the items that have a picture


class Targets(NamedTuple):
    whole: Rows  # items x whole tags
    written: Rows  # items x symbols, with each one's step in its tag as the value
    spans: Rows  # items x (first unit * LONGEST_TAG + length - 1)

    def inputs(self, rows: Array, units: int) -> dict[str, Array]:
        whole, written, marked = (part.take(rows) for part in self)
        labels = np.zeros((len(rows), units * LONGEST_TAG), np.float32)
        labels[marked.owners, marked.columns] = 1
        return {
            "whole": whole.dense(whole.columns.astype(np.int64), -1),
            "written": written.dense(written.columns.astype(np.int64)),
            "steps": written.dense(written.values.astype(np.int64)),
            "spans": labels.reshape(len(rows), units, LONGEST_TAG),
        }


def learn(examples: Examples, training: Training) -> Learned:
    start = training.start.get(Generator.name)
    tags = start["tags"] if start else examples.tags[examples.commonest(TAGS, min(3.0, examples.counts.max()))]
    whole = positions(tags, examples.tags)[examples.labels.columns]
    rare = examples.labels.where(examples.abstract & (whole < 0)).head(RARE_PER_ITEM)
    spellings = Texts.of(examples.names[rare.columns].tolist(), [""] * len(rare.columns))
    learned = dict(start) if start else {"tags": tags, "categories": examples.categories, **_units(examples, spellings)}
    read = Read.of(examples.batch.texts, learned)
    whole_rows = examples.labels._replace(columns=whole).where(examples.abstract & (whole >= 0))
    all_whole = examples.labels._replace(columns=whole).where(whole >= 0)
    targets = Targets(whole_rows, *_spelled(examples, read, rare.owners, spellings, learned))

    def reading(rows: Array) -> dict[str, Array]:
        text = read.inputs(rows)
        symbols = text.pop("symbols")
        return text | reading_context(examples.batch, rows, learned) | {"symbols": symbols}

    def batch(rows: Array) -> dict[str, Array]:
        inputs = reading(rows)
        inputs |= targets.inputs(rows, inputs["units"].shape[1])
        mute = examples.batch.seen[rows] & (np.random.default_rng(rows).random(len(rows)) < TEXT_DROPOUT)
        if mute.any():  # without its text, all of an item's tags are abstract
            for name in ("units", "marks", "symbols", "vectors", "written", "steps", "spans"):
                inputs[name][mute] = 0
            some = all_whole.take(rows)
            all_tags, abstract = some.dense(some.columns.astype(np.int64), -1), inputs["whole"]
            abstract = np.pad(abstract, ((0, 0), (0, all_tags.shape[1] - abstract.shape[1])), constant_values=-1)
            inputs["whole"] = np.where(mute[:, None], all_tags, abstract)
        return inputs

    sample = reading(np.argsort(-read.rows.sizes)[:3])
    counts = len(learned["units"]) + SPECIAL, int(learned["written"][0]), len(tags), len(learned["categories"])
    with seeded(training.threads):
        sizes, cover = Sizes(*counts, sample["vectors"].shape[1]), training.earlier.get(Cover.name)
        module = FusedTransformer(sizes, Adapter.of(cover), training.fusion) if cover else Transformer(sizes)
        if not start:
            _start_from_the_encoder(module, examples, learned, training)
        learned |= trained(Generator.name, module, examples, batch, training, EPOCHS[training.effort], RATE)
        usual = (len(targets.whole.columns) + np.count_nonzero(targets.written.values == 1)) / examples.size
        return learned | {"usual": np.array([usual], np.float32), **_graphs(module, sample)}


def _units(examples: Examples, spellings: Texts) -> Learned:
    """The `units` that it reads and their `numbers`, and the `names` of those that it spells, which come first."""
    spelled, firsts, counts = np.unique(spellings.units["code"], return_index=True, return_counts=True)
    best = np.argsort(-counts, kind="stable")[:WRITTEN]
    best = best[counts[best] >= 2]
    firsts = firsts[best]
    names = spellings.spell(Spans(spellings.owners[firsts], firsts, np.ones_like(firsts)))
    texts = examples.batch.texts
    seen, counts = np.unique(texts.units["code"][distinct(texts.owners, texts.units["code"])], return_counts=True)
    common = np.argsort(-counts, kind="stable")[:UNITS]
    units = np.concatenate([spelled[best], np.setdiff1d(seen[common[counts[common] >= 3]], spelled[best])])
    order = units.argsort()
    return {
        "units": units[order],
        "numbers": order + SPECIAL,
        "names": packed_text(["", "", *names]),
        "written": np.array([len(best) + SPECIAL]),
    }


def _spelled(examples: Examples, read: Read, owners: Array, spellings: Texts, learned: Learned) -> tuple[Rows, Rows]:
    """Tags in the text are copied, and then come the `spellings` of rare ones, where every unit can be written."""
    texts, runs = examples.batch.texts, examples.aligned
    runs = runs.where((texts.places[runs.lasts] < LONGEST_TEXT) & (runs.counts <= LONGEST_TAG))
    marked = Rows.grouped(runs.texts, texts.places[runs.firsts] * LONGEST_TAG + runs.counts - 1, examples.size)
    runs = runs.where(distinct(runs.texts, texts.codes(runs)))
    copied = read.symbols[read.rows.columns.searchsorted(spans(runs.firsts, runs.counts))]

    written, known = int(learned["written"][0]), numbers(spellings.units["code"], learned)
    in_text, first = np.unique(pairs(read.rows.owners, texts.units["code"][read.rows.columns]), return_index=True)
    at = positions(in_text, pairs(owners[spellings.owners], spellings.units["code"]))
    symbols = np.where((known >= SPECIAL) & (known < written), known, np.append(read.symbols[first], 0)[at])
    rare = Rows.of(spellings.sizes, symbols)
    possible = np.flatnonzero((rare.sums(symbols == 0) == 0) & (rare.sizes > 0) & (rare.sizes <= LONGEST_TAG))

    items = np.concatenate([runs.texts, owners[possible]])
    order = items.argsort(kind="stable")
    tags, items = Rows.stack([Rows.of(runs.counts, copied), rare.take(possible)]).take(order), items[order]
    fits = np.flatnonzero(tags.bounds[1:] - tags.bounds[items.searchsorted(items)] <= SYMBOLS_PER_ITEM)
    tags, items = tags.take(fits), items[fits]
    return Rows.grouped(items[tags.owners], tags.columns, examples.size, tags.places + 1), marked


@torch.no_grad()
def _start_from_the_encoder(module: Transformer, examples: Examples, learned: Learned, training: Training) -> None:
    names = np.array(word_names(examples, learned["units"], "code"), object)
    module.units.weight[learned["numbers"][names != ""]] += pretrained(names[names != ""].tolist(), WIDTH, training)
    tags = examples.tags.searchsorted(learned["tags"])
    module.whole.weight.mul_(0.3).add_(0.5 * pretrained(examples.names[tags].tolist(), WIDTH, training))
    module.whole.bias.copy_(torch.from_numpy(np.log(examples.counts[tags] / examples.counts[tags].mean())))
    module.spelling.bias.sub_(2)


@torch.no_grad()
def _graphs(module: Transformer, sample: dict[str, Array]) -> Learned:
    results = dict(zip(READ_OUTPUTS, module.read(*map(torch.from_numpy, sample.values())), strict=True))
    beams = np.ones((len(sample["units"]), 2), np.int64)
    step = {"written": beams, "steps": beams, "allowed": np.ones((len(beams), 2, 3), bool)}
    step |= {name: results[name].numpy() for name in ("cache", "memory", "crossed")}
    step |= {name: sample[name] for name in ("units", "symbols")}
    return {
        "read": exported(module, "read", sample, READ_OUTPUTS),
        "step": exported(module, "step", step, STEP_OUTPUTS),
    }
