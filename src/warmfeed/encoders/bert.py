"""An int8 ONNX graph of a BERT-family transformer, written straight from its config and safetensors weights.

It maps `input_ids` [batch, tokens] to `last_hidden_state` [batch, tokens, hidden]. There is no attention mask,
because every text in a batch has the same number of tokens.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from warmfeed.encoders.checkpoint import Checkpoint
from warmfeed.encoders.onnx_writer import GraphWriter
from warmfeed.encoders.quantize import quantize_matrix, quantize_rows
from warmfeed.encoders.recipe import first_position

_FAMILY = ("bert", "roberta", "xlm-roberta")
_ACTIVATIONS = {
    "gelu": "com.microsoft.Gelu",
    "gelu_new": "com.microsoft.FastGelu",
    "gelu_pytorch_tanh": "com.microsoft.FastGelu",
    "relu": "Relu",
}
_IDS = "input_ids"
_PROJECTIONS = ("query", "key", "value")
_ZERO = np.array(128, np.uint8)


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
    _Bert(config, Checkpoint(weights), GraphWriter(path)).write()


class _Bert:
    """Between layers, states are [batch * tokens, hidden]: only attention needs to know where a text ends."""

    def __init__(self, config: dict[str, Any], weights: Checkpoint, graph: GraphWriter) -> None:
        self._config = config
        self._weights = weights
        self._graph = graph
        self._by_text = graph.op("Concat", graph.op("Shape", _IDS), graph.constant(np.array([-1], np.int64)), axis=0)

    def write(self) -> None:
        states = self._embed()
        for layer in range(self._config["num_hidden_layers"]):
            states = self._layer(states, f"encoder.layer.{layer}")
        ids = helper.make_tensor_value_info(_IDS, TensorProto.INT64, ["batch", "tokens"])
        shape = ["batch", "tokens", self._config["hidden_size"]]
        output = helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, shape)
        self._graph.save([ids], {self._graph.op("Reshape", states, self._by_text): output})

    def _embed(self) -> str:
        graph = self._graph
        scales: list[np.ndarray] = []

        def rounded() -> Iterator[np.ndarray]:
            for block in self._weights.blocks("embeddings.word_embeddings.weight"):
                values, scale = quantize_rows(block)
                scales.append(scale[:, None])
                yield values

        words = graph.op("Cast", graph.op("Gather", graph.large(rounded()), _IDS), to=TensorProto.FLOAT)
        words = graph.op("Mul", words, graph.op("Gather", graph.large(scales), _IDS))  # [batch, tokens, hidden]
        # A lone text is all of the first segment, so that segment's vector is folded into the positions.
        table = self._weights["embeddings.position_embeddings.weight"][first_position(self._config) :]
        table = table + self._weights["embeddings.token_type_embeddings.weight"][0]
        length = graph.op("Shape", _IDS, start=1)
        positions = graph.op("Slice", graph.large([table]), graph.constant(np.zeros(1, np.int64)), length)
        return graph.op("Flatten", self._add_and_norm(words, positions, "embeddings.LayerNorm"), axis=2)

    def _layer(self, states: str, name: str) -> str:
        graph = self._graph
        rounded = self._round(states)
        projections = [
            graph.op("Reshape", self._product(rounded, f"{name}.attention.self.{part}"), self._by_text)
            for part in _PROJECTIONS
        ]
        bias = self._bias(*(f"{name}.attention.self.{part}" for part in _PROJECTIONS))
        heads = self._config["num_attention_heads"]
        mixed = graph.op("com.microsoft.MultiHeadAttention", *projections, bias, num_heads=heads)
        mixed = self._linear(graph.op("Flatten", mixed, axis=2), f"{name}.attention.output.dense")
        states = self._add_and_norm(mixed, states, f"{name}.attention.output.LayerNorm")
        wide = self._linear(states, f"{name}.intermediate.dense")  # [batch * tokens, intermediate]
        wide = graph.op(_ACTIVATIONS[self._config.get("hidden_act", "gelu")], wide)
        return self._add_and_norm(self._linear(wide, f"{name}.output.dense"), states, f"{name}.output.LayerNorm")

    def _round(self, states: str) -> tuple[str, str]:
        """States as uint8 around 128, with a scale [batch * tokens, 1].

        ONNX Runtime's dynamic quantization has one scale for a whole batch, so one outlier blurs every token and a
        text's vector depends on its neighbours. A scale for each token avoids both, for about a sixth more time.
        """
        graph = self._graph
        high = graph.op("ReduceMax", states, axes=[1])
        low = graph.op("ReduceMin", states, axes=[1])
        peak = graph.op("Max", high, graph.op("Neg", low), self._number(1e-12))
        scale = graph.op("Div", peak, self._number(127))
        scaled = graph.op("Mul", states, graph.op("Reciprocal", scale))
        return graph.op("QuantizeLinear", scaled, self._number(1), graph.constant(_ZERO)), scale

    def _product(self, rounded: tuple[str, str], name: str) -> str:
        graph = self._graph
        states, scale = rounded
        values, scales = quantize_matrix(self._weights[f"{name}.weight"])
        inputs = states, graph.large([values]), self._number(1), graph.constant(scales), graph.constant(_ZERO)
        return graph.op("Mul", graph.op("com.microsoft.MatMulIntegerToFloat", *inputs), scale)

    def _linear(self, states: str, name: str) -> str:
        return self._graph.op("Add", self._product(self._round(states), name), self._bias(name))

    def _add_and_norm(self, states: str, skipped: str, name: str) -> str:
        gain = self._graph.constant(self._weights[f"{name}.weight"])
        total = self._graph.op("Add", states, skipped)
        epsilon = float(self._config.get("layer_norm_eps", 1e-12))
        return self._graph.op("LayerNormalization", total, gain, self._bias(name), epsilon=epsilon)

    def _bias(self, *names: str) -> str:
        return self._graph.constant(np.concatenate([self._weights[f"{name}.bias"] for name in names]))

    def _number(self, value: float) -> str:
        return self._graph.constant(np.array(value, np.float32))
