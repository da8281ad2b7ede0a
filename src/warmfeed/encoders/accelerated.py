"""The BERT family and SigLIP in PyTorch's own layers, for a GPU. They give what the ONNX graphs give, unrounded.

Products are in bfloat16 where the device has it. A few of SigLIP's states would overflow float16.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as f

from warmfeed.encoders.checkpoint import Checkpoint
from warmfeed.encoders.recipe import first_position
from warmfeed.encoders.siglip import colour_scale, tower_config
from warmfeed.nn.devices import has_bfloat16

_FAST_GELU = partial(f.gelu, approximate="tanh")
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": f.gelu,
    "gelu_new": _FAST_GELU,
    "gelu_pytorch_tanh": _FAST_GELU,
    "relu": f.relu,
}
_PARTS = ("self_attn.out_proj", "linear1", "linear2", "norm1", "norm2")


class _Model(ABC):
    """Called with a batch of inputs, it gives float32 outputs. Threads may share it."""

    def __init__(self, config: Mapping[str, Any], weights: Checkpoint, device: str, prefix: str = "") -> None:
        self._config, self._weights, self._device, self._prefix = config, weights, device, prefix
        self._halved, self._held = has_bfloat16(device), dict[str, Tensor]()

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        with torch.inference_mode(), torch.autocast(self._device, torch.bfloat16, enabled=self._halved):
            return self._forward(torch.tensor(inputs, device=self._device)).float().cpu().numpy()

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._held:
            self._held[name] = torch.tensor(self._weights[self._prefix + name], device=self._device)
        return self._held[name]

    @abstractmethod
    def _forward(self, inputs: Tensor) -> Tensor: ...

    def _linear(self, states: Tensor, name: str) -> Tensor:
        return f.linear(states, self[f"{name}.weight"], self[f"{name}.bias"])

    def _normed(self, states: Tensor, name: str) -> Tensor:
        gain, bias = self[f"{name}.weight"], self[f"{name}.bias"]
        return f.layer_norm(states, states.shape[-1:], gain, bias, self._config["layer_norm_eps"])

    def _layers(self, stem: str, projections: Sequence[str], parts: Sequence[str], norm_first: bool) -> nn.Module:
        """`parts` are the checkpoint's names for `_PARTS`."""
        config, layers = self._config, nn.Sequential()
        for layer in (f"{stem}.{number}" for number in range(config["num_hidden_layers"])):
            state = {}
            for kind in ("weight", "bias"):
                state[f"self_attn.in_proj_{kind}"] = torch.cat([self[f"{layer}.{one}.{kind}"] for one in projections])
                state |= {f"{a}.{kind}": self[f"{layer}.{b}.{kind}"] for a, b in zip(_PARTS, parts, strict=True)}
            wide, width = state["linear1.weight"].shape
            sizes, activation = (width, config["num_attention_heads"], wide), _ACTIVATIONS[config["hidden_act"]]
            layers.append(
                nn.TransformerEncoderLayer(
                    *sizes, 0, activation, config["layer_norm_eps"], True, norm_first, device="meta"
                )
            )
            layers[-1].load_state_dict(state, assign=True)
            self._held.clear()
        return layers.eval()


class Bert(_Model):
    """From ids [batch, tokens] to states [batch, tokens, hidden]."""

    def __init__(self, config: Mapping[str, Any], weights: Checkpoint, device: str) -> None:
        super().__init__({"hidden_act": "gelu", "layer_norm_eps": 1e-12, **config}, weights, device)
        self._first = first_position(dict(config))
        projections = [f"attention.self.{part}" for part in ("query", "key", "value")]
        parts = "attention.output.dense", "intermediate.dense", "output.dense"
        norms = "attention.output.LayerNorm", "output.LayerNorm"
        self._encoder = self._layers("encoder.layer", projections, (*parts, *norms), norm_first=False)

    def _forward(self, inputs: Tensor) -> Tensor:
        states = self["embeddings.word_embeddings.weight"][inputs] + self["embeddings.token_type_embeddings.weight"][0]
        states = states + self["embeddings.position_embeddings.weight"][self._first :][: inputs.shape[1]]
        return self._encoder(self._normed(states, "embeddings.LayerNorm"))


class _Tower(_Model):
    def __init__(self, side: str, config: Mapping[str, Any], weights: Checkpoint, device: str) -> None:
        super().__init__(tower_config(side, config), weights, device, f"{side}_model.")
        parts = "self_attn.out_proj", "mlp.fc1", "mlp.fc2", "layer_norm1", "layer_norm2"
        projections = [f"self_attn.{part}_proj" for part in "qkv"]
        self._encoder = self._layers("encoder.layers", projections, parts, norm_first=True)

    def _encoded(self, states: Tensor) -> Tensor:
        return self._encoder(states + self["embeddings.position_embedding.weight"])


class SiglipText(_Tower):
    """From padded ids [batch, tokens] to vectors."""

    def __init__(self, config: Mapping[str, Any], weights: Checkpoint, device: str) -> None:
        super().__init__("text", config, weights, device)

    def _forward(self, inputs: Tensor) -> Tensor:
        states = self._encoded(self["embeddings.token_embedding.weight"][inputs])
        return self._linear(self._normed(states[:, -1], "final_layer_norm"), "head")


class SiglipVision(_Tower):
    """From uint8 pictures [batch, side, side, 3] to vectors."""

    def __init__(self, config: Mapping[str, Any], weights: Checkpoint, device: str, colours: Mapping[str, Any]) -> None:
        super().__init__("vision", config, weights, device)
        self._mean, self._spread = (torch.tensor(array, device=device) for array in colour_scale(colours))
        patch = self["embeddings.patch_embedding.weight"].shape[2]
        self.side = patch * round(len(self["embeddings.position_embedding.weight"]) ** 0.5)

    def _forward(self, inputs: Tensor) -> Tensor:
        pixels = ((inputs / 255 - self._mean) / self._spread).permute(0, 3, 1, 2)
        kernel, bias = (self[f"embeddings.patch_embedding.{kind}"] for kind in ("weight", "bias"))
        patches = f.conv2d(pixels, kernel, bias, kernel.shape[2]).flatten(2).transpose(1, 2)
        states = self._normed(self._encoded(patches), "post_layernorm")
        matrices, biases = (self[f"head.attention.in_proj_{kind}"].chunk(3) for kind in ("weight", "bias"))
        sides = map(f.linear, (self["head.probe"].expand(len(states), -1, -1), states, states), matrices, biases)
        heads = (side.unflatten(2, (self._config["num_attention_heads"], -1)).transpose(1, 2) for side in sides)
        pooled = self._linear(f.scaled_dot_product_attention(*heads).flatten(1), "head.attention.out_proj")
        wide = self._linear(self._normed(pooled, "head.layernorm"), "head.mlp.fc1")
        return pooled + self._linear(_ACTIVATIONS[self._config["hidden_act"]](wide), "head.mlp.fc2")
