"""Rounding weights to int8."""

import numpy as np


def quantize_rows(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A look-up table [rows, width] as int8, with a scale for each row."""
    return _round(table, np.abs(table).max(axis=1))


def quantize_matrix(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A linear layer's weight [out, in] as int8 [in, out], with a scale for each output.

    x86 CPUs without VNNI multiply with VPMADDUBSW, which adds the products of two neighbouring inputs in 16 bits and
    clips the sum. Activations reach 255, so nothing clips while each pair of weights sums to 128 or less in size.
    Scaling for that costs less precision than the usual remedy of 7-bit weights, and one file suits every CPU.
    """
    even = weight.shape[1] // 2 * 2
    pairs = weight[:, 0:even:2] + weight[:, 1:even:2]
    values, scales = _round(weight, np.maximum(np.abs(weight).max(axis=1), np.abs(pairs).max(axis=1, initial=0)))
    return np.ascontiguousarray(values.T), scales


def _round(rows: np.ndarray, peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scales = np.where(peaks > 0, peaks / 127, 1).astype(np.float32)
    scaled = rows / scales[:, None]
    return np.rint(scaled, out=scaled).astype(np.int8), scales
