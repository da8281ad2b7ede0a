"""From a method of a PyTorch module to an ONNX graph."""

import io
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from warmfeed.numerics.rows import Array


class _Method(nn.Module):
    def __init__(self, module: nn.Module, name: str) -> None:
        super().__init__()
        self.module, self.name = module, name

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        return getattr(self.module, self.name)(*inputs)


def exported(
    module: nn.Module, method: str, sample: Mapping[str, Array], outputs: Sequence[str], fixed: bool = False
) -> Array:
    """The graph's bytes. `sample` holds the method's arguments in order; their sizes are free unless `fixed`."""
    graph = io.BytesIO()
    free = {name: {axis: f"{name}{axis}" for axis in range(array.ndim)} for name, array in sample.items()}
    with warnings.catch_warnings(action="ignore"):  # tracing is deprecated, and ten times as quick as its successor
        torch.onnx.export(
            _Method(module, method).eval(),
            tuple(map(torch.from_numpy, sample.values())),
            graph,  # type: ignore[arg-type]
            input_names=list(sample),
            output_names=list(outputs),
            dynamic_axes=None if fixed else free,
            dynamo=False,
        )
    return np.frombuffer(graph.getbuffer(), np.uint8)
