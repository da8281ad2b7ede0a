"""An int8 ONNX graph of a BERT-family transformer, written straight from its config and safetensors weights.

It maps `input_ids` [batch, tokens] to `last_hidden_state` [batch, tokens, hidden]. There is no attention mask,
because every text in a batch has the same number of tokens.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper
from safetensors import safe_open

from warmfeed.encoders.onnx_writer import GraphWriter
from warmfeed.encoders.quantize import quantize_matrix, quantize_rows
from warmfeed.encoders.recipe import first_position
from warmfeed.encoders.sources import UnusableModelError

_FAMILY = ("bert", "roberta", "xlm-roberta")
_ACTIVATIONS = {
    "gelu": "com.microsoft.Gelu",
    "gelu_new": "com.microsoft.FastGelu",
    "gelu_pytorch_tanh": "com.microsoft.FastGelu",
    "relu": "Relu",
}
_WORDS = "embeddings.word_embeddings.weight"
_ROWS_PER_BLOCK = 8192


def is_bert(config: dict[str, Any]) -> bool:
    """Whether `write_bert` computes what this config describes."""
    return (
        config.get("model_type") in _FAMILY
        and config.get("hidden_act", "gelu") in _ACTIVATIONS
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not config.get("is_decoder")
        and not config.get("auto_map")
    )


def write_bert(config: dict[str, Any], weights: Path, path: Path) -> None:
    """Write the graph to `path`, and its weights beside it."""
    bert = _Bert(config, _Checkpoint(weights), GraphWriter(path))
    states = bert.embed("input_ids")
    for layer in range(config["num_hidden_layers"]):
        states = bert.layer(states, f"encoder.layer.{layer}")
    shape = ["batch", "tokens"]
    bert.graph.save(
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, shape)],
        {
            states: helper.make_tensor_value_info(
                "last_hidden_state", TensorProto.FLOAT, [*shape, config["hidden_size"]]
            )
        },
    )


class _Checkpoint:
    """Float32 tensors by their names in a bare BertModel.

    The file is opened for each read: a mapping that stayed open would end with all of it resident.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        with safe_open(path, "numpy") as file:
            stored = list(file.keys())
        # A checkpoint with a task head has a prefix, and an old one has TensorFlow's names in its layer norms.
        self._names = {
            name.removeprefix("bert.")
            .removeprefix("roberta.")
            .replace(".gamma", ".weight")
            .replace(".beta", ".bias"): name
            for name in stored
        }

    def __getitem__(self, name: str) -> np.ndarray:
        with safe_open(self._path, "numpy") as file:
            return file.get_tensor(self._stored(name)).astype(np.float32, copy=False)

    def blocks(self, name: str) -> Iterator[np.ndarray]:
        start, rows = 0, 1
        while start < rows:
            with safe_open(self._path, "numpy") as file:
                table = file.get_slice(self._stored(name))
                rows = table.get_shape()[0]
                block = table[start : min(start + _ROWS_PER_BLOCK, rows)]
            yield block.astype(np.float32, copy=False)
            start += _ROWS_PER_BLOCK

    def _stored(self, name: str) -> str:
        if name not in self._names:
            raise UnusableModelError(f"its weights have no tensor {name}")
        return self._names[name]


class _Bert:
    def __init__(self, config: dict[str, Any], weights: _Checkpoint, graph: GraphWriter) -> None:
        self.config = config
        self.weights = weights
        self.graph = graph

    def embed(self, ids: str) -> str:
        graph = self.graph
        scales: list[np.ndarray] = []

        def rounded() -> Iterator[np.ndarray]:
            for block in self.weights.blocks(_WORDS):
                values, scale = quantize_rows(block)
                scales.append(scale[:, None])
                yield values

        words = graph.op("Cast", graph.op("Gather", graph.large(rounded()), ids), to=TensorProto.FLOAT)
        words = graph.op("Mul", words, graph.op("Gather", graph.large(scales), ids))  # [batch, tokens, hidden]
        # A lone text is all of the first segment, so that segment's vector is folded into the positions.
        table = self.weights["embeddings.position_embeddings.weight"][first_position(self.config) :]
        table = table + self.weights["embeddings.token_type_embeddings.weight"][0]
        length = graph.op("Shape", ids, start=1)
        positions = graph.op("Slice", graph.large([table]), graph.constant(np.zeros(1, np.int64)), length)
        return self._add_and_norm(words, positions, "embeddings.LayerNorm")

    def layer(self, states: str, name: str) -> str:
        graph = self.graph
        packed = self._linear(states, *(f"{name}.attention.self.{part}" for part in ("query", "key", "value")))
        query, key, value = graph.ops(3, "Split", packed, axis=2)
        mixed = graph.op(
            "com.microsoft.MultiHeadAttention", query, key, value, num_heads=self.config["num_attention_heads"]
        )
        mixed = self._linear(mixed, f"{name}.attention.output.dense")
        states = self._add_and_norm(mixed, states, f"{name}.attention.output.LayerNorm")
        wide = self._linear(states, f"{name}.intermediate.dense")  # [batch, tokens, intermediate]
        wide = graph.op(_ACTIVATIONS[self.config.get("hidden_act", "gelu")], wide)
        return self._add_and_norm(self._linear(wide, f"{name}.output.dense"), states, f"{name}.output.LayerNorm")

    def _linear(self, states: str, *names: str) -> str:
        """One or more linear layers side by side."""
        graph = self.graph
        values, scales = quantize_matrix(np.concatenate([self.weights[f"{name}.weight"] for name in names]))
        bias = graph.constant(np.concatenate([self.weights[f"{name}.bias"] for name in names]))
        return graph.op(
            "com.microsoft.DynamicQuantizeMatMul", states, graph.large([values]), graph.constant(scales), "", bias
        )

    def _add_and_norm(self, states: str, skipped: str, name: str) -> str:
        gain, bias = (self.graph.constant(self.weights[f"{name}.{part}"]) for part in ("weight", "bias"))
        epsilon = float(self.config.get("layer_norm_eps", 1e-12))
        return self.graph.op("com.microsoft.SkipLayerNormalization", states, skipped, gain, bias, epsilon=epsilon)
