import logging
import subprocess
import sys
from itertools import product

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tagging.tagged import name_in, tagged, tags_of, unseen, with_encoder
from tests.worlds import topic
from warmfeed import Tagger
from warmfeed.nn.export import exported
from warmfeed.nn.session import Graph
from warmfeed.signals.units import Texts
from warmfeed.tagging import holdout, training
from warmfeed.tagging.networks import schedule, transformer
from warmfeed.tagging.networks.transformer import Sizes, Transformer
from warmfeed.tagging.sources import spans
from warmfeed.tagging.sources.transformer import READ_OUTPUTS

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def with_a_suffix(items):
    """Each also has the tag "NAME remix", which is in no text and on no other item."""
    remix = pl.col("title").str.extract(r"\[(\w+)\]") + " remix"
    return items.with_columns(tags=pl.concat_list(remix, "tags"))


@pytest.fixture(scope="module")
def neural(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "LEAST_FOR_NETWORKS", 100)
        patch.setattr(holdout, "HELD_OUT", 50)
        patch.setattr(schedule, "LEAST_STEPS", 150)
        workspace = with_encoder(tmp_path_factory.mktemp("neural"), tmp_path_factory)
        workspace.build(with_a_suffix(tagged(480)), effort="standard", only="tags")
    return workspace


def share_found(found, wanted):
    return np.mean([wanted(*row) in tags_of(found, row[0]) for row in unseen()["item_id", "title"].rows()])


def test_the_generator_writes_common_tags_copies_names_and_spells_new_ones(neural):
    found = neural.tag(unseen(), source="generator", n=6)
    assert share_found(found, lambda id_, _: topic(id_)) > 0.9
    assert share_found(found, lambda _, title: name_in(title)) > 0.9
    assert share_found(found, lambda _, title: f"{name_in(title)} remix") > 0.9


def test_the_extractor_gives_spans_and_the_network_abstract_tags(neural):
    assert share_found(neural.tag(unseen(), source="extractor", n=2), lambda _, title: name_in(title)) > 0.9
    assert share_found(neural.tag(unseen(), source="network", n=2), lambda id_, _: topic(id_)) > 0.9


def test_the_merged_tagger_takes_what_only_the_generator_found_and_the_quick_one_cannot(neural):
    def remixes(**asked):
        return share_found(neural.tag(unseen(), n=4, **asked), lambda _, title: f"{name_in(title)} remix")

    assert remixes() > 0.8
    assert remixes(quick=True) == 0


def test_the_extractor_stands_in_where_the_generator_gives_nothing(neural, tmp_path_factory):
    assert set(neural.tag(unseen(), strategy="generate-then-fall-back")["source"]) == {"generator"}
    strict = with_encoder(neural.path, tmp_path_factory, "[tags]\nmin_score = 1")
    assert set(strict.tag(unseen(), strategy="generate-then-fall-back", n=1)["source"]) == {"extractor"}
    with_encoder(neural.path, tmp_path_factory)


def test_decoding_in_a_batch_gives_what_one_item_gets_alone(neural):
    items = unseen(12).with_columns(title=pl.col("title") + pl.Series([" again" * n for n in range(12)]))
    together = neural.tag(items, source="generator", n=3)
    alone = pl.concat(neural.tag(items[at], source="generator", n=3) for at in range(12))
    assert tags_of(together) == tags_of(alone)
    assert np.allclose(together["score"], alone["score"], atol=1e-4)


@pytest.mark.parametrize("title", ["a", "上海 " * 200, "1 + 1"])
def test_odd_texts_are_tagged(neural, title):
    assert neural.tag(title=title, description="word " * 1000, n=5)["score"].is_between(0, 1).sum() == 5


@settings(deadline=None, max_examples=30)
@given(st.lists(st.text(st.sampled_from("_#+ -\n.《a1上\u0301\u200c🔥"), max_size=8), min_size=1, max_size=3))
def test_any_titles_are_tagged_with_names_and_chances(neural, titles):
    found = neural.tag([{"item_id": at, "title": title} for at, title in enumerate(titles)], n=3)
    assert found["score"].is_between(0, 1).all()
    assert (found["tag"].str.len_chars() > 0).sum() == found.height


def test_tagging_imports_no_training_library(neural):
    code = "import sys, warmfeed; warmfeed.Tagger(sys.argv[1]).tag(title='guitar'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code, neural.path], capture_output=True, text=True, check=True)
    assert not {"torch", "lightgbm"} & set(modules.stdout.split())
    assert "onnxruntime" in modules.stdout.split()


def test_a_quick_rebuild_keeps_the_networks(neural, caplog):
    with caplog.at_level(logging.INFO):
        report = neural.build([{"item_id": "x", "title": "guitar", "tags": ["strings"]}], effort="quick")
    assert (report["tags"]["effort"], report["tags"]["items"]) == ("standard", 481)
    assert "held out" not in caplog.text
    assert Tagger(neural).tag(title="guitar", source="generator").height
    assert not (neural.path / "cache" / "checkpoints").exists()


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(transformer, "WIDTH", 16)
    torch.manual_seed(0)
    module = Transformer(Sizes(units=9, written=5, tags=3, categories=1, dimensions=4)).eval()
    units = torch.tensor([[2, 7, 1, 7], [3, 8, 0, 0]])
    symbols = torch.tensor([[2, 6, 7, 6], [3, 6, 0, 0]])
    marks, pictures = torch.ones(2, 4, 5, dtype=torch.long), torch.zeros(2, 2, 1)
    return module, (units, marks, torch.randn(2, 4), torch.tensor([1, 0]), pictures, symbols)


@torch.no_grad()
def test_steps_with_the_cache_give_the_likelihood_that_training_sees(small):
    module, inputs = small
    units, symbols, tags = inputs[0], inputs[5], torch.tensor([[6, 4], [3, 6]])
    _, memory, crossed, cache, _, following = module.read(*inputs)
    likelihood = torch.ones(2)
    for step in (0, 1):
        written = tags[:, step : step + 1]
        likelihood *= following[:, 0].gather(1, written)[:, 0]
        allowed = torch.ones(2, 1, step + 2, dtype=torch.bool)
        steps = torch.full_like(written, step + 1)
        cache, following = module.step(written, steps, allowed, cache, memory, crossed, units, symbols)
    likelihood *= following[:, 0, 0]

    def loss(steps):
        return module(*inputs, torch.full((2, 1), -1), tags, torch.tensor([steps] * 2), torch.zeros(2, 4, 8))

    assert np.isclose(loss([1, 2]) - loss([0, 0]), -likelihood.log().mean() / 6**0.5, rtol=1e-3)


@torch.no_grad()
def test_the_sentence_vector_enters_at_three_points(small):
    module, inputs = small
    for entry in module.sentence.maps:
        before = module.read(*inputs)[4]
        entry[2].bias.add_(torch.randn(16))
        assert not torch.allclose(before, module.read(*inputs)[4], atol=1e-4)


@torch.no_grad()
def test_the_exported_graph_agrees_with_the_module_at_other_sizes(small):
    module, inputs = small
    arrays = dict(
        zip(
            ("units", "marks", "vectors", "categories", "pictures", "symbols"),
            map(torch.Tensor.numpy, inputs),
            strict=True,
        )
    )
    graph = Graph(exported(module, "read", arrays, READ_OUTPUTS))
    fewer = {
        name: array[:1] if name in ("vectors", "categories", "pictures") else array[:1, :3]
        for name, array in arrays.items()
    }
    for got, wanted in zip(graph(**fewer).values(), module.read(*map(torch.from_numpy, fewer.values())), strict=True):
        assert np.allclose(got, wanted, atol=1e-4)


def test_the_crfs_span_probabilities_are_those_of_all_paths():
    texts, rng = Texts.of(["one two three four"], ["en"]), np.random.default_rng(0)
    weights, moves = rng.normal(scale=0.2, size=(64, 5)).astype(np.float32), rng.normal(scale=0.5, size=(5, 5))
    scores, wanted, total = weights[spans._features(texts.units, 64)].sum(axis=1), np.zeros((4, 5)), 0.0
    for path in product(range(5), repeat=4):
        if all(spans._FOLLOWS[pair] for pair in zip((0, *path), (*path, 0), strict=True)):
            weight = np.exp(scores[range(4), path].sum() + moves[path[:-1], path[1:]].sum())
            starts, ends = (np.flatnonzero(np.isin(path, (edge, spans.SINGLE))) for edge in (spans.BEGIN, spans.END))
            wanted[starts, ends - starts + 1] += weight
            total += weight
    _, firsts, counts, chances = spans._spans(texts.bounds, texts.units, weights, moves)
    assert len(chances) == np.count_nonzero(wanted / total > spans.LEAST_CHANCE) > 5
    assert np.allclose(chances, wanted[firsts.astype(int), counts.astype(int)] / total, atol=1e-5)
