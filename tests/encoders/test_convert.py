import json
import shutil

import numpy as np
import pytest

from tests.tiny_encoder import DIM
from warmfeed.data.errors import ModelError
from warmfeed.encoders.convert import converted
from warmfeed.encoders.sources import open_source, user_cache
from warmfeed.encoders.text import TextEncoder


def encode(folder, *texts):
    return TextEncoder(str(folder)).encode(texts or ["easy pasta recipe"])


def test_text_is_cut_at_the_models_length(folder, edit):
    edit("sentence_bert_config.json", max_seq_length=5)
    long, longer, short = encode(folder, "一二三四", "一二三五六", "一二")
    assert np.array_equal(long, longer)
    assert not np.allclose(long, short)


def test_old_and_new_pooling_settings_are_honoured(folder, edit):
    mean = encode(folder)
    edit("1_Pooling/config.json", pooling_mode_cls_token=True)
    both = encode(folder)
    assert both.shape == (1, 2 * DIM)
    np.testing.assert_allclose(both[:, DIM:] / np.linalg.norm(both[:, DIM:]), mean, atol=1e-6)
    edit("1_Pooling/config.json", pooling_mode=["cls", "mean"])
    assert np.array_equal(encode(folder), both)


def test_a_default_prompt_is_put_before_each_text(folder, edit):
    expected = encode(folder, "query: pasta")
    edit("config_sentence_transformers.json", prompts={"query": "query: "}, default_prompt_name="query")
    assert np.array_equal(encode(folder, "pasta"), expected)


def test_a_bare_transformer_gets_mean_pooling(folder):
    expected = encode(folder)
    (folder / "modules.json").unlink()
    assert np.array_equal(encode(folder), expected)


@pytest.mark.parametrize("kind", ["sentence_transformers.models.Dense", "their_code.Normalize"])
def test_a_module_that_is_not_implemented_is_refused(folder, kind):
    modules = json.loads((folder / "modules.json").read_text())
    (folder / "modules.json").write_text(json.dumps([*modules, {"path": "2_Extra", "type": kind}]))
    with pytest.raises(ModelError, match=kind.rpartition(".")[2]):
        encode(folder)


def test_another_architecture_needs_an_onnx_file_and_then_uses_it(folder, edit):
    expected = encode(folder)
    export = converted(open_source(str(folder)))
    edit("config.json", model_type="distilbert")
    with pytest.raises(ModelError, match=r'distilbert.*backend="onnx"'):
        encode(folder)
    shutil.copytree(export, folder / "onnx", ignore=shutil.ignore_patterns("*.json"))
    assert np.array_equal(encode(folder), expected)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors", "1_Pooling/config.json"])
@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("{")], ids=["lost", "cut"])
def test_a_missing_or_cut_file_gives_a_model_error_and_leaves_nothing_behind(folder, name, damage):
    damage(folder / name)
    with pytest.raises(ModelError, match="text_model"):
        encode(folder)
    assert not [path for path in user_cache().glob("text/*") if path.is_dir()]


def test_a_killed_conversion_is_done_again(folder):
    ready = converted(open_source(str(folder)))
    expected = encode(folder)
    draft = ready.rename(ready.with_name(f"{ready.name}.draft"))
    (draft / "model.onnx_data").write_bytes(b"half")
    assert np.array_equal(encode(folder), expected)
