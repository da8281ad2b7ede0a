"""Running an ONNX graph."""

from pathlib import Path
from typing import Any

from warmfeed.numerics.rows import Array


def open_session(graph: Path | bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Whole batches run side by side instead, which scales better than splitting such small products.
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    # On a CPU the fused SkipLayerNormalization takes nine times as long as the two nodes that it replaces.
    return onnxruntime.InferenceSession(
        graph, options, providers=["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
    )


class Graph:
    """Takes and gives arrays by name. Threads may share it."""

    def __init__(self, exported: Array) -> None:
        self._session = open_session(exported.tobytes())
        self._inputs = [node.name for node in self._session.get_inputs()]
        self._outputs = [node.name for node in self._session.get_outputs()]

    def __call__(self, **arrays: Array) -> dict[str, Array]:
        results = self._session.run(None, {name: arrays[name] for name in self._inputs})
        return dict(zip(self._outputs, results, strict=True))
