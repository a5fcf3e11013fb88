"""The elementwise steps of the transformer, fused so that each makes one pass over its array."""

import numpy as np

from klgui.runtime.arrays import FloatArray
from klgui.runtime.jit import kernel

_LAYER_NORM_EPSILON = np.float32(1e-6)
_HALF, _SQRT_HALF, _ERF_LIMIT = np.float32(0.5), np.float32(0.5**0.5), np.float32(4)
# erf(x) ≈ x · P(x²) / Q(x²) for |x| ≤ 4, the highest power first. These are Eigen's minimax coefficients for float32.
_ERF_NUMERATOR = tuple(np.array([
    -2.72614225801306e-10, 2.77068142495902e-08, -2.10102402082508e-06, -5.69250639462346e-05,
    -7.34990630326855e-04, -2.95459980854025e-03, -1.60960333262415e-02,
], np.float32))  # fmt: skip
_ERF_DENOMINATOR = tuple(np.array([
    -1.45660718464996e-05, -2.13374055278905e-04, -1.68282697438203e-03, -7.37332916720468e-03, -1.42647390514189e-02,
], np.float32))  # fmt: skip


@kernel
def add_and_normalize(tokens: FloatArray, update: FloatArray, bias: FloatArray, out: FloatArray) -> None:
    """Add `update + bias` to `tokens` (n, width) in place, and write each row's z-scores to `out`."""
    width = np.float32(tokens.shape[1])
    for row in range(tokens.shape[0]):
        values, increments, normalized = tokens[row], update[row], out[row]
        total = squares = np.float32(0)
        for column in range(len(values)):
            values[column] += increments[column] + bias[column]
            total += values[column]
        mean = total / width
        for column in range(len(values)):
            squares += (values[column] - mean) * (values[column] - mean)
        inverse_std = np.float32(1) / np.sqrt(squares / width + _LAYER_NORM_EPSILON)
        for column in range(len(values)):
            normalized[column] = (values[column] - mean) * inverse_std


@kernel
def apply_gelu(values: FloatArray, bias: FloatArray) -> None:
    """Replace `values` (n, width) by x · Φ(x), where x = values + bias and Φ is the normal distribution function."""
    p0, p1, p2, p3, p4, p5, p6 = _ERF_NUMERATOR
    q0, q1, q2, q3, q4 = _ERF_DENOMINATOR
    for row in range(values.shape[0]):
        activations = values[row]
        for column in range(len(activations)):
            x = activations[column] + bias[column]
            z = min(max(x * _SQRT_HALF, -_ERF_LIMIT), _ERF_LIMIT)
            s = z * z
            numerator = (((((p0 * s + p1) * s + p2) * s + p3) * s + p4) * s + p5) * s + p6
            denominator = (((q0 * s + q1) * s + q2) * s + q3) * s + q4
            activations[column] = x * (_HALF + _HALF * z * numerator / denominator)
