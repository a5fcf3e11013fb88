"""The extreme responses of long, thin filters in each cell of a grid. Envelopes would average a faint crack away."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from klgui.core.local.kernels import correlate_plane
from klgui.runtime.arrays import FloatArray, IntArray
from klgui.runtime.jit import kernel

_SEGMENT_RADIUS = 3
"""A line is the sum of 7 segments of 7 pixels, which costs 14 additions instead of 49."""
_PADDING = 32
_CONTRAST_SIGMA_CELLS, CONTRAST_RADIUS_CELLS = 4, 9
_PROFILE_RADIUS, _PROFILE_SIGMAS = 6, (0.8, 2.4)


class LineBank(NamedTuple):
    """Filters of one length at evenly spaced angles, on one level of the image pyramid."""

    level: int
    angle_count: int
    """1 stands for an isotropic filter, which responds to spots."""
    segment_step: int
    """The distance between the segments of a line, in cells of `level`."""


def compute_line_peaks(plane: FloatArray, bank: LineBank, cell_size: int, floor: float) -> FloatArray:
    """Compute the strongest bright and dark response of each filter of `bank` in each cell.

    Parameters
    ----------
    plane : ndarray of shape (height, width)
        Level `bank.level` of the pyramid, in float32.
    bank : LineBank
    cell_size : int
        In pixels of `plane`.
    floor : float
        Is added to the contrast, so that a flat region gives no response.

    Returns
    -------
    ndarray of shape (2, bank.angle_count, ⌈height / cell_size⌉, ⌈width / cell_size⌉)
        max(r) and max(−r), divided by the local contrast: |r| averaged over all angles and the surrounding cells.
    """
    padded = np.pad(plane, [(_PADDING, _PADDING + -length % cell_size) for length in plane.shape], "reflect")
    pooled = np.empty((3, bank.angle_count, *(-(-length // cell_size) for length in plane.shape)), np.float32)
    profiles, segments = _filter_profiles(padded, bank.angle_count == 1), np.zeros(padded.size, np.float32)
    for index in range(bank.angle_count):
        angle = np.pi * index / bank.angle_count
        direction = np.array([-np.sin(angle), np.cos(angle)]) * (bank.angle_count > 1)
        steps = np.arange(1, _SEGMENT_RADIUS + 1)[:, None] * direction
        inner, outer = (np.rint(steps * step).astype(np.intp) @ (padded.shape[1], 1) for step in (1, bank.segment_step))
        profile = profiles[int(abs(direction[0]) > abs(direction[1]))]
        _sum_segments(profile.ravel(), np.abs(inner), segments)
        _pool_lines(segments, np.abs(outer), padded.shape[1], cell_size, *pooled[:, index])
    contrast = ndimage.gaussian_filter(pooled[2].mean(axis=0), _CONTRAST_SIGMA_CELLS, radius=CONTRAST_RADIUS_CELLS)
    return np.asarray(pooled[:2] / (contrast / cell_size**2 + np.float32(floor * (2 * _SEGMENT_RADIUS + 1) ** 2)))


@cache
def _get_gaussian_taps() -> tuple[FloatArray, ...]:
    offsets = np.arange(-_PROFILE_RADIUS, _PROFILE_RADIUS + 1)
    weights = [np.exp(-0.5 * (offsets / sigma) ** 2) for sigma in _PROFILE_SIGMAS]
    return tuple((taps / taps.sum()).astype(np.float32) for taps in weights)


def _filter_profiles(plane: FloatArray, is_isotropic: bool) -> tuple[FloatArray, ...]:
    """Return a difference of Gaussians across horizontal lines and across vertical lines, or one in both axes."""

    def correlate_axis(source: FloatArray, taps: FloatArray, axis: int) -> FloatArray:
        output = np.empty_like(source)
        correlate_plane(source, taps.reshape((1, -1) if axis else (-1, 1)), output)
        return output

    narrow, wide = _get_gaussian_taps()
    if is_isotropic:
        center, surround = (correlate_axis(correlate_axis(plane, taps, 0), taps, 1) for taps in (narrow, wide))
        return (center - surround,)
    return correlate_axis(plane, narrow - wide, 0), correlate_axis(plane, narrow - wide, 1)


@kernel
def _sum_segments(values: FloatArray, offsets: IntArray, output: FloatArray) -> None:
    """Set output[i] to the sum of values[i] and values[i ± offset] for three `offsets`, wherever all exist."""
    margin = max(offsets[0], offsets[1], offsets[2])
    a, b, c = values[margin - offsets[0] :], values[margin - offsets[1] :], values[margin - offsets[2] :]
    d, e, f = values[margin + offsets[0] :], values[margin + offsets[1] :], values[margin + offsets[2] :]
    center, target = values[margin:], output[margin:]
    for i in range(len(values) - 2 * margin):
        target[i] = center[i] + a[i] + b[i] + c[i] + d[i] + e[i] + f[i]


@kernel
def _pool_lines(
    segments: FloatArray,
    offsets: IntArray,
    row_length: int,
    cell_size: int,
    bright: FloatArray,
    dark: FloatArray,
    magnitude: FloatArray,
) -> None:
    """Sum the flattened, padded `segments` as `_sum_segments` does, and pool r to max(r), max(−r) and Σ|r| by cell."""
    width = bright.shape[1] * cell_size
    highs, lows, sums = np.empty(width, np.float32), np.empty(width, np.float32), np.empty(width, np.float32)
    for cell_row in range(bright.shape[0]):
        for i in range(width):
            highs[i], lows[i], sums[i] = -np.inf, np.inf, 0
        for row in range(cell_row * cell_size, (cell_row + 1) * cell_size):
            start = (row + _PADDING) * row_length + _PADDING
            a, b, c = segments[start - offsets[0] :], segments[start - offsets[1] :], segments[start - offsets[2] :]
            d, e, f = segments[start + offsets[0] :], segments[start + offsets[1] :], segments[start + offsets[2] :]
            center = segments[start:]
            for i in range(width):
                value = center[i] + a[i] + b[i] + c[i] + d[i] + e[i] + f[i]
                highs[i] = value if value > highs[i] else highs[i]
                lows[i] = value if value < lows[i] else lows[i]
                sums[i] += abs(value)
        for column in range(bright.shape[1]):
            first = np.uintp(column * cell_size)
            high, low, total = highs[first], lows[first], sums[first]
            for offset in range(1, cell_size):
                index = first + np.uintp(offset)
                high, low, total = max(high, highs[index]), min(low, lows[index]), total + sums[index]
            bright[cell_row, column], dark[cell_row, column], magnitude[cell_row, column] = high, -low, total
