"""An int8 ONNX graph of a BERT-family transformer, written straight from its config and safetensors weights.

It maps `input_ids` [batch, tokens] to `last_hidden_state` [batch, tokens, hidden]. There is no attention mask,
because every text in a batch has the same number of tokens.
"""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from warmfeed.encoders.checkpoint import Checkpoint
from warmfeed.encoders.layers import ACTIVATIONS, Layers
from warmfeed.encoders.recipe import first_position

_FAMILY = ("bert", "roberta", "xlm-roberta")
_IDS = "input_ids"
_PROJECTIONS = ("query", "key", "value")


def is_bert(config: dict[str, Any]) -> bool:
    """Whether `write_bert` computes what this config describes."""
    return (
        config.get("model_type") in _FAMILY
        and config.get("hidden_act", "gelu") in ACTIVATIONS
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not config.get("is_decoder")
        and not config.get("auto_map")
    )


def write_bert(config: dict[str, Any], weights: Path, path: Path) -> None:
    """Write the graph to `path`, and its weights beside it."""
    _Bert(config, Checkpoint(weights), Layers(path)).write()


class _Bert:
    """Between layers, states are [batch * tokens, hidden]: only attention needs to know where a text ends."""

    def __init__(self, config: dict[str, Any], weights: Checkpoint, graph: Layers) -> None:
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
        words = graph.looked_up(self._weights.blocks("embeddings.word_embeddings.weight"), _IDS)
        # A lone text is all of the first segment, so that segment's vector is folded into the positions.
        table = self._weights["embeddings.position_embeddings.weight"][first_position(self._config) :]
        table = table + self._weights["embeddings.token_type_embeddings.weight"][0]
        length = graph.op("Shape", _IDS, start=1)
        positions = graph.op("Slice", graph.large([table]), graph.constant(np.zeros(1, np.int64)), length)
        return graph.op("Flatten", self._add_and_norm(words, positions, "embeddings.LayerNorm"), axis=2)

    def _layer(self, states: str, name: str) -> str:
        graph = self._graph
        rounded = self._graph.rounded(states)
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
        wide = graph.op(ACTIVATIONS[self._config.get("hidden_act", "gelu")], wide)
        return self._add_and_norm(self._linear(wide, f"{name}.output.dense"), states, f"{name}.output.LayerNorm")

    def _product(self, rounded: tuple[str, str], name: str) -> str:
        return self._graph.product(rounded, self._weights[f"{name}.weight"])

    def _linear(self, states: str, name: str) -> str:
        return self._graph.linear(states, self._weights[f"{name}.weight"], self._weights[f"{name}.bias"])

    def _add_and_norm(self, states: str, skipped: str, name: str) -> str:
        gain = self._graph.constant(self._weights[f"{name}.weight"])
        total = self._graph.op("Add", states, skipped)
        epsilon = float(self._config.get("layer_norm_eps", 1e-12))
        return self._graph.op("LayerNormalization", total, gain, self._bias(name), epsilon=epsilon)

    def _bias(self, *names: str) -> str:
        return self._graph.constant(np.concatenate([self._weights[f"{name}.bias"] for name in names]))
