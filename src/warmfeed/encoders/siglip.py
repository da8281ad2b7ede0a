"""Int8 ONNX graphs of SigLIP's two towers, written straight from its config and safetensors weights.

Each takes one input, uint8 `pixels` [side, side, 3] or padded `ids` [tokens], and gives a `vector` [1, width].
A few tokens of this model carry huge values, so it survives int8 only because each token has a scale of its own.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from warmfeed.encoders.checkpoint import Checkpoint
from warmfeed.encoders.layers import ACTIVATIONS, Layers

_DEFAULTS = {"num_hidden_layers": 12, "num_attention_heads": 12, "hidden_act": "gelu_pytorch_tanh"}


def tower_config(side: str, config: Mapping[str, Any]) -> dict[str, Any]:
    return _DEFAULTS | {"layer_norm_eps": 1e-6} | config.get(f"{side}_config", {})


def colour_scale(colours: Mapping[str, Any]) -> list[np.ndarray]:
    """Each channel's mean and spread, from the preprocessor's config."""
    return [np.array(colours.get(name, [0.5] * 3), np.float32) for name in ("image_mean", "image_std")]


def write_vision(config: dict[str, Any], colours: dict[str, Any], weights: Path, path: Path) -> None:
    tower = _Tower("vision", config, weights, path)
    graph, kernel = tower.graph, tower["embeddings.patch_embedding.weight"]  # [width, 3, patch, patch]
    places = tower["embeddings.position_embedding.weight"]
    patch, count = kernel.shape[2], round(len(places) ** 0.5)
    mean, spread = colour_scale(colours)
    # Scaling the pixels is folded into the first layer.
    kernel = kernel.transpose(0, 2, 3, 1) / spread
    places = places + tower["embeddings.patch_embedding.bias"] - (kernel * mean).sum(axis=(1, 2, 3))
    patches = graph.op("Transpose", tower.shaped("pixels", count, patch, count, 3 * patch), perm=[0, 2, 1, 3])
    patches = graph.op("Cast", tower.shaped(patches, count**2, -1), to=TensorProto.FLOAT)
    states = graph.op("MatMul", patches, graph.large([np.ascontiguousarray(kernel.reshape(len(kernel), -1).T / 255)]))
    states = tower.normed(tower.encoded(graph.op("Add", states, graph.large([places]))), "post_layernorm")

    # The head's one learned query attends to all patches.
    matrices, biases = (np.split(tower[f"head.attention.in_proj_{part}"], 3) for part in ("weight", "bias"))
    rounded, query = graph.rounded(states), graph.constant(tower["head.probe"][0] @ matrices[0].T)
    pooled = tower.attended([query, *(graph.product(rounded, matrix) for matrix in matrices[1:])], biases)
    pooled = tower.linear(pooled, "head.attention.out_proj")
    vector = graph.op("Add", pooled, tower.fed(tower.normed(pooled, "head.layernorm"), "head.mlp"))
    tower.save("pixels", TensorProto.UINT8, [count * patch, count * patch, 3], vector)


def write_text(config: dict[str, Any], weights: Path, path: Path) -> int:
    """Gives the number of tokens that it takes."""
    tower = _Tower("text", config, weights, path)
    graph, places = tower.graph, tower["embeddings.position_embedding.weight"]
    words = graph.looked_up(tower.weights.blocks("text_model.embeddings.token_embedding.weight"), "ids")
    states = tower.encoded(graph.op("Add", words, graph.large([places])))
    last = tower.normed(graph.op("Gather", states, graph.constant(np.array([-1], np.int64))), "final_layer_norm")
    vector = graph.op("Gemm", last, graph.large([tower["head.weight"]]), graph.constant(tower["head.bias"]), transB=1)
    tower.save("ids", TensorProto.INT64, [len(places)], vector)
    return len(places)


class _Tower:
    """States are [tokens, width]."""

    def __init__(self, side: str, config: dict[str, Any], weights: Path, path: Path) -> None:
        self._side, self._config = side, tower_config(side, config)
        self.weights, self.graph = Checkpoint(weights), Layers(path)
        self._width = self["embeddings.position_embedding.weight"].shape[1]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.weights[f"{self._side}_model.{name}"]

    def encoded(self, states: str) -> str:
        graph = self.graph
        for layer in (f"encoder.layers.{number}" for number in range(self._config["num_hidden_layers"])):
            rounded = graph.rounded(self.normed(states, f"{layer}.layer_norm1"))
            parts = [f"{layer}.self_attn.{part}_proj" for part in "qkv"]
            projections = [graph.product(rounded, self[f"{part}.weight"]) for part in parts]
            mixed = self.attended(projections, [self[f"{part}.bias"] for part in parts])
            states = graph.op("Add", states, self.linear(mixed, f"{layer}.self_attn.out_proj"))
            states = graph.op("Add", states, self.fed(self.normed(states, f"{layer}.layer_norm2"), f"{layer}.mlp"))
        return states

    def attended(self, projections: list[str], biases: list[np.ndarray]) -> str:
        inputs = (
            *(self.shaped(part, 1, -1, self._width) for part in projections),
            self.graph.constant(np.hstack(biases)),
        )
        mixed = self.graph.op(
            "com.microsoft.MultiHeadAttention", *inputs, num_heads=self._config["num_attention_heads"]
        )
        return self.shaped(mixed, -1, self._width)

    def fed(self, states: str, name: str) -> str:
        wide = self.graph.op(ACTIVATIONS[self._config["hidden_act"]], self.linear(states, f"{name}.fc1"))
        return self.linear(wide, f"{name}.fc2")

    def linear(self, states: str, name: str) -> str:
        return self.graph.linear(states, self[f"{name}.weight"], self[f"{name}.bias"])

    def normed(self, states: str, name: str) -> str:
        gain, bias = (self.graph.constant(self[f"{name}.{part}"]) for part in ("weight", "bias"))
        epsilon = float(self._config["layer_norm_eps"])
        return self.graph.op("LayerNormalization", states, gain, bias, epsilon=epsilon)

    def shaped(self, value: str, *shape: int) -> str:
        return self.graph.op("Reshape", value, self.graph.constant(np.array(shape, np.int64)))

    def save(self, name: str, kind: int, shape: list[int], vector: str) -> None:
        output = helper.make_tensor_value_info("vector", TensorProto.FLOAT, None)
        self.graph.save([helper.make_tensor_value_info(name, kind, shape)], {vector: output})
