"""A timm model as an ONNX graph with the input and output of SigLIP's, in float32: few of them survive int8."""

from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from warmfeed.data.errors import installing
from warmfeed.encoders.sources import UnusableModelError
from warmfeed.nn.export import exported


class _Backbone(nn.Module):
    def __init__(self, network: nn.Module, colours: dict[str, Any]) -> None:
        super().__init__()
        self.network, self.mean, self.spread = network, torch.tensor(colours["mean"]), torch.tensor(colours["std"])

    def vector(self, pixels: Tensor) -> Tensor:
        return self.network(((pixels.float() / 255 - self.mean) / self.spread).permute(2, 0, 1).unsqueeze(0))


def write_backbone(config: dict[str, Any], weights: Path, path: Path) -> None:
    try:
        import timm
    except ModuleNotFoundError:
        raise UnusableModelError(f"it needs timm: {installing('timm')}") from None

    if not timm.is_model(config["architecture"]):
        raise UnusableModelError(f"this version of timm has no architecture {config['architecture']!r}")
    network: Any = timm.create_model(
        config["architecture"], num_classes=config["num_classes"], **config.get("model_args", {})
    )
    network.load_state_dict(safetensors.torch.load_file(weights))
    network.reset_classifier(0)
    side = config["pretrained_cfg"]["input_size"][-1]
    sample = {"pixels": np.zeros((side, side, 3), np.uint8)}
    with torch.no_grad():
        graph = exported(_Backbone(network, config["pretrained_cfg"]), "vector", sample, ["vector"], fixed=True)
    path.write_bytes(graph.data)
