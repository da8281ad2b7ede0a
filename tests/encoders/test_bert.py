import json

import numpy as np
import onnxruntime
import pytest
from safetensors.numpy import load_file, save_file
from scipy.special import erf, softmax

from warmfeed.encoders.bert import write_bert
from warmfeed.encoders.quantize import quantize_matrix

IDS = np.random.default_rng(0).integers(2, 30_000, (3, 9))


def reference(weights, ids, first_position):
    """BERT in plain float arithmetic."""

    def linear(states, name):
        return states @ weights[f"encoder.layer.0.{name}.weight"].T + weights[f"encoder.layer.0.{name}.bias"]

    def norm(states, name):
        scaled = (states - states.mean(-1, keepdims=True)) / np.sqrt(states.var(-1, keepdims=True) + 1)
        return scaled * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    states = weights["embeddings.word_embeddings.weight"][ids] + weights["embeddings.token_type_embeddings.weight"][0]
    states = norm(
        states + weights["embeddings.position_embeddings.weight"][first_position:][: ids.shape[1]], "embeddings"
    )
    query, key, value = (
        linear(states, f"attention.self.{part}").reshape(*ids.shape, 4, -1) for part in ("query", "key", "value")
    )
    attention = softmax(np.einsum("bqhd,bkhd->bhqk", query, key) / query.shape[-1] ** 0.5, axis=-1)
    mixed = np.einsum("bhqk,bkhd->bqhd", attention, value).reshape(states.shape)
    states = norm(states + linear(mixed, "attention.output.dense"), "encoder.layer.0.attention.output")
    wide = linear(states, "intermediate.dense")
    return norm(states + linear(wide * (1 + erf(wide / 2**0.5)) / 2, "output.dense"), "encoder.layer.0.output")


@pytest.mark.parametrize(
    ("model_type", "prefix", "first_position", "dtype"),
    [("bert", "", 0, "float32"), ("bert", "bert.", 0, "float16"), ("xlm-roberta", "roberta.", 2, "bfloat16")],
)
def test_the_graph_computes_what_the_float_model_does(folder, tmp_path, model_type, prefix, first_position, dtype):
    # Every part is made strong enough that a mistake in it would show.
    random = np.random.default_rng(1)
    weights = {
        name: (tensor + random.normal(0, 0.15 if "layer" in name else 1, tensor.shape)).astype(np.float32)
        for name, tensor in load_file(folder / "model.safetensors").items()
    }
    save_file({prefix + name: tensor.astype(dtype) for name, tensor in weights.items()}, tmp_path / "weights")
    config = json.loads((folder / "config.json").read_text()) | {"model_type": model_type, "pad_token_id": 1}
    write_bert(config, tmp_path / "weights", tmp_path / "model.onnx")
    (states,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"input_ids": IDS})
    expected = reference(weights, IDS, first_position)
    assert np.linalg.norm(states - expected) < 0.04 * np.linalg.norm(expected)


def test_no_pair_of_weights_can_saturate_a_cpu_without_vnni():
    weight = np.random.default_rng(0).uniform(-1, 1, (200, 64)).astype(np.float32)
    weight[0], weight[1] = 0, 1
    values, scales = quantize_matrix(weight)
    pairs = values.astype(int).reshape(32, 2, 200)
    assert 255 * pairs.clip(min=0).sum(axis=1).max() < 2**15
    assert 255 * pairs.clip(max=0).sum(axis=1).min() >= -(2**15)
    np.testing.assert_allclose((values * scales).T, weight, atol=0.01)
