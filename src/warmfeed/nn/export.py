"""From a method of a PyTorch module to an ONNX graph."""

import io
import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import torch
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization.quant_utils import add_pre_process_metadata
from torch import Tensor, nn

from warmfeed.numerics.rows import Array


class _Method(nn.Module):
    def __init__(self, module: nn.Module, name: str) -> None:
        super().__init__()
        self.module, self.name = module, name

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        return getattr(self.module, self.name)(*inputs)


def exported(module: nn.Module, method: str, sample: Mapping[str, Array], outputs: Sequence[str]) -> Array:
    """The bytes of the graph, with its weights in int8. `sample` holds the method's arguments in order, at any size."""
    graph = io.BytesIO()
    free = {name: {axis: f"{name}{axis}" for axis in range(array.ndim)} for name, array in sample.items()}
    with warnings.catch_warnings(action="ignore"):  # tracing is deprecated, and ten times as quick as its successor
        torch.onnx.export(
            _Method(module, method).eval(),
            tuple(map(torch.from_numpy, sample.values())),
            graph,  # type: ignore[arg-type]
            input_names=list(sample),
            output_names=list(outputs),
            dynamic_axes=free,
            dynamo=False,
        )
    return _quantized(onnx.load_from_string(graph.getvalue()))


def _quantized(model: onnx.ModelProto) -> Array:
    """To 7 bits, since x86 CPUs without VNNI may clip sums of 8-bit products."""
    # The library logs to the root logger, which would print, and stay set up, if it had no handler.
    logging.root.addHandler(quiet := logging.NullHandler())
    add_pre_process_metadata(model)
    try:
        with TemporaryDirectory() as folder:
            path = Path(folder, "graph.onnx")
            quantize_dynamic(model, path, ["MatMul", "Gather"], per_channel=True, reduce_range=True)
            return np.fromfile(path, np.uint8)
    finally:
        logging.root.removeHandler(quiet)
