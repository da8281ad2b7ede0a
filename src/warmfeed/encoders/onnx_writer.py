"""Writing an ONNX graph node by node, with its large tensors streamed to a file beside it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

# ONNX Runtime maps aligned external tensors into memory, so rows of a table that are never read cost nothing.
_ALIGNMENT = 1 << 16
_OPSETS = {"": 17, "com.microsoft": 1}
_IR_VERSION = 8


class GraphWriter:
    """Each method adds to the graph and returns the name of the value that it made."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._data = path.with_name(f"{path.name}_data")
        self._nodes: list[onnx.NodeProto] = []
        self._tensors: list[onnx.TensorProto] = []

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        """A node with one output. `kind` may start with a domain, as in `com.microsoft.BiasGelu`."""
        domain, _, kind = kind.rpartition(".")
        output = f"{kind}_{len(self._nodes)}_0"
        self._nodes.append(helper.make_node(kind, inputs, [output], domain=domain, **attributes))
        return output

    def constant(self, array: np.ndarray) -> str:
        """A small tensor, held in the graph itself."""
        self._tensors.append(numpy_helper.from_array(array, f"tensor_{len(self._tensors)}"))
        return self._tensors[-1].name

    def large(self, blocks: Iterable[np.ndarray]) -> str:
        """A large tensor given as blocks of its rows, so that it need never be in memory whole."""
        tensor = onnx.TensorProto(name=f"tensor_{len(self._tensors)}", data_location=onnx.TensorProto.EXTERNAL)
        rows = 0
        with self._data.open("ab") as file:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            offset = file.tell()
            for block in blocks:
                file.write(block.tobytes())
                rows += len(block)
            place = {"location": self._data.name, "offset": offset, "length": file.tell() - offset}
        tensor.data_type = helper.np_dtype_to_tensor_dtype(block.dtype)
        tensor.dims.extend([rows, *block.shape[1:]])
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self._tensors.append(tensor)
        return tensor.name

    def save(self, inputs: list[onnx.ValueInfoProto], outputs: dict[str, onnx.ValueInfoProto]) -> None:
        """Write the graph. `outputs` maps values to what they are called outside."""
        names = [helper.make_node("Identity", [value], [output.name]) for value, output in outputs.items()]
        graph = helper.make_graph(self._nodes + names, self._path.stem, inputs, [*outputs.values()], self._tensors)
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        self._path.write_bytes(
            helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION).SerializeToString()
        )
