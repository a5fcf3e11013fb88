"""Averages features over windows of one length, so that they do not depend on the length of a signal.

Peaks grow with the length, and the bias of a logarithm and the weight of the ends shrink with it. Windows of equal
length have equal biases, and so has any weighted mean of them.
"""

from collections.abc import Callable

import numpy as np

from klgui.core.statistics.base import LOG_FLOOR_FRACTION
from klgui.runtime.arrays import Array, BoolArray, FloatArray, IntArray
from klgui.runtime.parallel import make_slices

MAX_WINDOW_COUNT = 256
_LENGTH_TOLERANCE = 1.05
_OUTLIER_QUANTILE = 0.05
_MIN_WINDOW_LENGTH = 4
_CHUNK_VALUE_COUNT = 2**19


def choose_window_length(lengths: IntArray) -> int:
    """Return about the shortest of `lengths`, or the longest if all are within 5%, so that none needs windows.

    Lengths below half the 5% quantile are ignored as outliers. Unless most signals have it, the length is
    rounded to three significant bits, so that the folds of an evaluation agree and can share their features.
    """
    shortest = int(lengths[2 * lengths >= np.quantile(lengths, _OUTLIER_QUANTILE, method="lower")].min())
    longest = int(lengths.max())
    if shortest == longest:
        return longest
    step = 1 << max(shortest.bit_length() - 3, 0)
    if longest <= _LENGTH_TOLERANCE * shortest:
        return -(-longest // step) * step
    return max(shortest if shortest == np.median(lengths) else shortest // step * step, _MIN_WINDOW_LENGTH)


def needs_windows(lengths: IntArray) -> bool:
    """Return whether any of `lengths` exceeds the window length that they give."""
    return choose_window_length(lengths) < int(lengths.max())


def list_window_spans(length: int, window_length: int) -> list[slice]:
    """List evenly spaced windows from end to end, which overlap by half unless MAX_WINDOW_COUNT is reached."""
    excess = max(length - window_length, 0)
    count = min(-(-2 * excess // window_length) + 1, MAX_WINDOW_COUNT)
    starts = np.linspace(0, excess, count).round().astype(int).tolist()
    return [slice(start, start + window_length) for start in starts]


def compute_window_weights(window_count: int, positions: FloatArray, widths: FloatArray) -> FloatArray:
    """Return weights (window_count, features) whose columns sum to 1.

    Parameters
    ----------
    window_count : int
    positions, widths : ndarray of shape (features,)
        The centre and the width of each feature's segment, as fractions of the signal. The weights are triangular
        around the centre, and uniform for a width of 1.
    """
    distances = np.abs(np.linspace(0, 1, window_count)[:, None] - positions)
    weights = np.maximum(1 - distances / np.maximum(widths, 1 / max(window_count - 1, 1)), 0)
    weights[:, widths == 1] = 1
    return np.asarray(weights / weights.sum(axis=0))


def average_windows(
    batch: Array,
    spans: list[slice],
    compute_values: Callable[[Array], FloatArray],
    weights: FloatArray,
    is_logarithmic: BoolArray,
) -> FloatArray:
    """Return the weighted means of `compute_values` over the windows of each signal.

    Parameters
    ----------
    batch : ndarray of shape (n, L, C)
    spans : list of slice
    compute_values : callable
        Maps windows (m, window_length, C) to values (m, features).
    weights : ndarray that broadcasts to (windows, features)
    is_logarithmic : ndarray of shape (features,)
        These features get the geometric mean, with a floor that is proportional to their arithmetic mean.

    Returns
    -------
    ndarray of shape (n, features)
    """
    means = np.empty((len(batch), len(is_logarithmic)), np.float32)
    chunks = make_slices(len(spans), _CHUNK_VALUE_COUNT // batch[0, spans[0]].size)
    for index, sample in enumerate(batch):
        values = np.vstack([compute_values(np.stack([sample[span] for span in spans[chunk]])) for chunk in chunks])
        mean = (weights * values).sum(axis=0)
        is_geometric = is_logarithmic & (mean > 0)
        ratios = np.where(is_geometric, values / np.where(is_geometric, mean, 1), 1)
        factors = np.exp((weights * np.log(ratios + LOG_FLOOR_FRACTION)).sum(axis=0)) - LOG_FLOOR_FRACTION
        means[index] = mean * np.maximum(factors, 0)
    return means
