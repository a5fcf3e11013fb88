"""Filters of one sample's values. Each takes and returns (*size, channels) in float64."""

from collections.abc import Callable
from functools import lru_cache, partial
from math import factorial

import numpy as np

from klgui.data.dataset import Dataset
from klgui.data.kinds import DataKind
from klgui.data.options import Preparation
from klgui.runtime.arrays import FloatArray
from klgui.runtime.errors import InputError

SampleFilter = Callable[[FloatArray], FloatArray]

DEFAULT_SMOOTHING_LENGTH = 11
_BASELINE_ITERATION_COUNT = 30
_POLYNOMIAL_ORDER = 2
_UNIFORM_AXIS_TOLERANCE = 0.05
"""The deviation from a uniform grid, in steps, that is attributed to the rounding of the positions."""


def build_sample_filters(data: Dataset, steps: Preparation) -> list[SampleFilter]:
    """Return the filters that apply to this kind of data, in order."""
    filters: list[SampleFilter] = []
    if data.kind is DataKind.SIGNALS:
        has_axis = steps.filters_use_axis and data.axis is not None and (data.shapes == len(data.axis)).all()
        axis = data.axis if has_axis else None
        if steps.baseline is not None:
            filters.append(_build_baseline_filter(axis, steps.baseline))
        if steps.smoothing or steps.derivative:
            filters.append(_build_savitzky_golay_filter(data, axis, steps))
        if steps.snv:
            filters.append(standardize_channels)
    if data.kind.is_sampled and steps.normalize != "none":
        filters.append(standardize_channels if steps.normalize == "standard" else scale_to_unit_range)
    return filters


def standardize_channels(sample: FloatArray) -> FloatArray:
    """Scale each channel to mean 0 and standard deviation 1 (divisor n − 1)."""
    return _scale_channels(sample, np.mean, lambda values: values.std(axis=0, ddof=min(1, len(values) - 1)))


def scale_to_unit_range(sample: FloatArray) -> FloatArray:
    """Scale each channel to the range 0 to 1."""
    return _scale_channels(sample, np.min, lambda values: np.ptp(values, axis=0))


def _scale_channels(
    sample: FloatArray, compute_offset: Callable[..., FloatArray], compute_scale: SampleFilter
) -> FloatArray:
    values = sample.reshape(-1, sample.shape[-1])
    # A constant channel's spread is rounding error, which must not be amplified.
    return (sample - compute_offset(values, axis=0)) / np.where(
        np.ptp(values, axis=0) > 0, compute_scale(values), np.inf
    )


def remove_baseline(signal: FloatArray, basis: FloatArray) -> FloatArray:
    """Subtract an iteratively fitted polynomial baseline from each channel.

    Parameters
    ----------
    signal : ndarray of shape (length, channels)
    basis : ndarray of shape (length, degree + 1)
        Orthonormal polynomials on the signal's positions.

    Notes
    -----
    From ``y = signal``, each iteration fits a polynomial ``p`` to ``y`` by least squares, and then clips the peaks:
    ``y = min(signal, p + std(y - p))``. The result is ``signal - p``.
    """
    clipped = baseline = signal
    for _ in range(_BASELINE_ITERATION_COUNT):
        baseline = basis @ (basis.T @ clipped)
        clipped = np.minimum(signal, baseline + (clipped - baseline).std(axis=0))
    return signal - baseline


def _build_baseline_filter(axis: FloatArray | None, degree: int) -> SampleFilter:
    if axis is None or _find_uniform_step(axis):
        return lambda signal: remove_baseline(signal, _build_uniform_basis(len(signal), degree))
    return partial(remove_baseline, basis=_build_polynomial_basis(2 * (axis - axis.min()) / np.ptp(axis) - 1, degree))


@lru_cache(8)
def _build_uniform_basis(length: int, degree: int) -> FloatArray:
    return _build_polynomial_basis(np.linspace(-1, 1, length), degree)


def _build_polynomial_basis(positions: FloatArray, degree: int) -> FloatArray:
    basis: FloatArray = np.linalg.qr(np.polynomial.legendre.legvander(positions, degree))[0]
    return basis


def _find_uniform_step(axis: FloatArray) -> float | None:
    """Return the signed step of an evenly spaced axis, or None. A constant axis has the step 1, as an index has."""
    grid, step = np.linspace(axis[0], axis[-1], len(axis), retstep=True)
    if not np.ptp(axis):
        return 1.0
    return float(step) if np.abs(axis - grid).max() <= _UNIFORM_AXIS_TOLERANCE * abs(step) else None


def _build_savitzky_golay_filter(data: Dataset, axis: FloatArray | None, steps: Preparation) -> SampleFilter:
    """Return a filter whose derivative is per unit of `axis` or, without one, per value."""
    from scipy.signal import savgol_filter

    window_length = (steps.smoothing or DEFAULT_SMOOTHING_LENGTH) | 1
    if window_length > (min_length := data.shapes.min()):
        raise InputError(
            "{option} spans {width} values, and a signal has only {length}. Lower it.",
            code="smoothing_too_long",
            option="smoothing",
            width=window_length,
            length=min_length,
        )
    step = 1.0 if axis is None else _find_uniform_step(axis)
    if step is None:
        assert axis is not None
        return _build_nonuniform_filter(axis, window_length, steps.derivative)
    divisor = step**steps.derivative
    return lambda signal: savgol_filter(signal, window_length, _POLYNOMIAL_ORDER, steps.derivative, axis=0) / divisor


def _build_nonuniform_filter(axis: FloatArray, window_length: int, derivative: int) -> SampleFilter:
    """Return the Savitzky-Golay filter for arbitrary positions: a least-squares polynomial in each window.

    Where positions repeat, the degree is lowered to what the window's distinct positions determine.
    """
    from scipy.sparse import csr_array

    length, powers = len(axis), np.arange(_POLYNOMIAL_ORDER + 1)
    starts = np.clip(np.arange(length) - window_length // 2, 0, length - window_length)
    indices = starts[:, None] + np.arange(window_length)
    offsets = axis[indices].astype(float) - axis[:, None]
    scales = np.abs(offsets).max(axis=1, keepdims=True)
    scales[scales == 0] = 1
    max_degrees = np.count_nonzero(np.diff(np.sort(offsets)), axis=1)
    design = (offsets / scales)[..., None] ** powers * (powers <= max_degrees[:, None, None])
    weights = np.linalg.pinv(design)[:, derivative] * factorial(derivative) / scales**derivative
    matrix = csr_array((weights.ravel(), indices.ravel(), np.arange(length + 1) * window_length), (length, length))
    return lambda signal: matrix @ signal
