"""Int8 linear layers in an ONNX graph. States are [tokens, width]."""

from collections.abc import Iterable, Iterator

import numpy as np
from onnx import TensorProto

from warmfeed.encoders.onnx_writer import GraphWriter
from warmfeed.encoders.quantize import quantize_matrix, quantize_rows

ACTIVATIONS = {
    "gelu": "com.microsoft.Gelu",
    "gelu_new": "com.microsoft.FastGelu",
    "gelu_pytorch_tanh": "com.microsoft.FastGelu",
    "relu": "Relu",
}
_ZERO = np.array(128, np.uint8)


class Layers(GraphWriter):
    def number(self, value: float) -> str:
        return self.constant(np.array(value, np.float32))

    def looked_up(self, blocks: Iterable[np.ndarray], ids: str) -> str:
        """Rows of a table that is given in blocks."""
        scales: list[np.ndarray] = []

        def rounded() -> Iterator[np.ndarray]:
            for block in blocks:
                values, scale = quantize_rows(block)
                scales.append(scale[:, None])
                yield values

        rows = self.op("Cast", self.op("Gather", self.large(rounded()), ids), to=TensorProto.FLOAT)
        return self.op("Mul", rows, self.op("Gather", self.large(scales), ids))

    def rounded(self, states: str) -> tuple[str, str]:
        """States as uint8 around 128, with a scale [tokens, 1].

        ONNX Runtime's dynamic quantization has one scale for a whole batch, so one outlier blurs every token and a
        text's vector depends on its neighbours. A scale for each token avoids both, for about a sixth more time.
        """
        high = self.op("ReduceMax", states, axes=[1])
        low = self.op("ReduceMin", states, axes=[1])
        peak = self.op("Max", high, self.op("Neg", low), self.number(1e-12))
        scale = self.op("Div", peak, self.number(127))
        scaled = self.op("Mul", states, self.op("Reciprocal", scale))
        return self.op("QuantizeLinear", scaled, self.number(1), self.constant(_ZERO)), scale

    def product(self, rounded: tuple[str, str], weight: np.ndarray) -> str:
        """With a `weight` [out, in]."""
        states, scale = rounded
        values, scales = quantize_matrix(weight)
        inputs = states, self.large([values]), self.number(1), self.constant(scales), self.constant(_ZERO)
        return self.op("Mul", self.op("com.microsoft.MatMulIntegerToFloat", *inputs), scale)

    def linear(self, states: str, weight: np.ndarray, bias: np.ndarray) -> str:
        return self.op("Add", self.product(self.rounded(states), weight), self.constant(bias))
