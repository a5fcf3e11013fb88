"""Compiled filtering and pooling of a signal's undecimated packet nodes.

Every statistic is the mean or the maximum of a term that is defined at each position. An attribution map is a
weighted sum of the same terms.
"""

from enum import IntEnum
from typing import Any

import numpy as np

from klgui.runtime.arrays import FloatArray, IntArray
from klgui.runtime.jit import inlined, kernel
from klgui.runtime.simd import (
    LANES,
    compare_greater,
    compute_abs,
    extract_lane,
    load_vector,
    select_max,
    splat_scalar,
    store_vector,
)

NOISE_FLOOR = 2e-6
"""Below this fraction of the signal's range, a node's value may be float32 rounding, and counts as zero."""
THRESHOLD_MARGIN_FACTOR = 1.001
"""Keeps rounding from deciding ABOVE_THRESHOLD when values lie on its threshold, as a square wave's do."""


ChunkBounds = tuple[int, int, int]
"""A chunk's start, its length, and the length of the whole signal."""


class PoolingTerm(IntEnum):
    """The function of a node's values whose mean is pooled, or whose maximum for PEAK."""

    MAGNITUDE = 0
    POSITIVE_PART = 1
    SQUARE = 2
    ABOVE_THRESHOLD = 3
    ZERO_CROSSING = 4
    PEAK = 5
    SOFT_PEAK = 6


LOW_PASS, HIGH_PASS, RECTIFY = range(3)
# The columns of a step, which makes a node from its parent and pools it. The node's descendants need it
# from STEP_LEFT_MARGIN values before the chunk to STEP_RIGHT_MARGIN values after it.
(
    STEP_OPERATION,
    STEP_DEPTH,
    STEP_DILATION,
    STEP_LEFT_MARGIN,
    STEP_RIGHT_MARGIN,
    STEP_DELAY,
    STEP_POOL_START,
    STEP_POOL_STOP,
) = range(8)
# The columns of a pool. POOL_THRESHOLD_FACTOR is in units of THRESHOLD_FACTOR_UNIT.
POOL_TERM, POOL_SIGN, POOL_THRESHOLD_FACTOR, POOL_IS_SIGNAL_RELATIVE, POOL_SEGMENT_INDEX, POOL_SEGMENT_COUNT = range(6)
THRESHOLD_FACTOR_UNIT = 1 / 64

_LANE_INDICES = np.arange(LANES, dtype=np.float32)


@inlined
def _make_lane_mask(count: int) -> Any:
    return compare_greater(splat_scalar(count), load_vector(_LANE_INDICES, 0))


@inlined
def _sum_lanes(vector: Any) -> float:
    total = extract_lane(vector, 0)
    for index in range(1, LANES):
        total += extract_lane(vector, index)
    return float(total)


@inlined
def _compute_term(term: int, values: FloatArray, index: int, sign: Any, threshold: Any) -> Any:
    value, zero = sign * load_vector(values, index), splat_scalar(0.0)
    if term == PoolingTerm.ABOVE_THRESHOLD:
        return compare_greater(value, threshold)
    if term == PoolingTerm.MAGNITUDE:
        return compute_abs(value)
    if term == PoolingTerm.SQUARE:
        return value * value
    if term == PoolingTerm.ZERO_CROSSING:
        return compute_abs(compare_greater(value, zero) - compare_greater(load_vector(values, index + 1), zero))
    value = select_max(value, zero)
    return (value * value) * (value * value) if term == PoolingTerm.SOFT_PEAK else value


@inlined
def _sum_terms(term: int, values: FloatArray, start: int, stop: int, sign: Any, threshold: Any) -> float:
    last = stop - (stop - start) % LANES
    total = _compute_term(term, values, last, sign, threshold) * _make_lane_mask(stop - last)
    for index in range(start, last, LANES):
        total += _compute_term(term, values, index, sign, threshold)
    return _sum_lanes(total)


@inlined
def _find_peak(values: FloatArray, start: int, stop: int, sign: Any) -> float:
    last = stop - (stop - start) % LANES
    peaks = sign * load_vector(values, last) * _make_lane_mask(stop - last)
    for index in range(start, last, LANES):
        peaks = select_max(peaks, sign * load_vector(values, index))
    peak = np.float32(0)
    for index in range(LANES):
        peak = max(peak, extract_lane(peaks, index))
    return float(peak)


@inlined
def _make_node(buffers: FloatArray, steps: IntArray, step: int, filters: FloatArray, margin: int, count: int) -> None:
    operation, dilation = steps[step, STEP_OPERATION], steps[step, STEP_DILATION]
    target = steps[step, STEP_DEPTH] * buffers.shape[1]
    source = target - buffers.shape[1]
    start = (margin - steps[step, STEP_LEFT_MARGIN]) // LANES * LANES
    stop = margin + count + steps[step, STEP_RIGHT_MARGIN]
    if operation == RECTIFY:
        for index in range(start, stop, LANES):
            store_vector(buffers, target + index, compute_abs(load_vector(buffers, source + index)))
        return
    # Discrete wavelets have an even number of taps, so they are applied in pairs.
    for tap in range(0, filters.shape[1], 2):
        first, second = splat_scalar(filters[operation, tap]), splat_scalar(filters[operation, tap + 1])
        for index in range(start, stop, LANES):
            tap_index = source + tap * dilation + index
            pair = first * load_vector(buffers, tap_index) + second * load_vector(buffers, tap_index + dilation)
            store_vector(buffers, target + index, pair + load_vector(buffers, target + index) if tap else pair)


@inlined
def _copy_denoised(buffers: FloatArray, start: int, values: FloatArray, count: int) -> None:
    for index in range(0, count, LANES):
        value = load_vector(buffers, start + index)
        store_vector(values, index, value * compare_greater(compute_abs(value), splat_scalar(NOISE_FLOOR)))


@kernel
def _pool_node(
    values: FloatArray,
    pools: IntArray,
    chunk: ChunkBounds,
    magnitudes: tuple[float, float],
    pool_values: FloatArray,
    attribution: FloatArray,
) -> None:
    offset, count, length = chunk
    for pool in range(len(pools)):
        segment_index, segment_count = pools[pool, POOL_SEGMENT_INDEX], pools[pool, POOL_SEGMENT_COUNT]
        segment_start, segment_stop = get_segment_bounds(segment_index, segment_count, length)
        start, stop = max(segment_start - offset, 0), min(segment_stop - offset, count)
        if start >= stop:
            continue
        term, sign = pools[pool, POOL_TERM], splat_scalar(pools[pool, POOL_SIGN])
        factor = THRESHOLD_MARGIN_FACTOR * THRESHOLD_FACTOR_UNIT * pools[pool, POOL_THRESHOLD_FACTOR]
        threshold = splat_scalar(factor * magnitudes[pools[pool, POOL_IS_SIGNAL_RELATIVE]])
        if len(attribution):
            weight = splat_scalar(pool_values[pool] / (segment_stop - segment_start))
            for index in range(start, stop, LANES):
                terms = _compute_term(term, values, index, sign, threshold) * _make_lane_mask(stop - index)
                store_vector(attribution, index, load_vector(attribution, index) + weight * terms)
        elif term == PoolingTerm.PEAK:
            pool_values[pool] = max(pool_values[pool], _find_peak(values, start, stop, sign))
        else:
            pool_values[pool] += _sum_terms(term, values, start, stop, sign, threshold) / (segment_stop - segment_start)


@inlined
def get_segment_bounds(segment_index: int, segment_count: int, length: int) -> tuple[int, int]:
    """Return (start, stop), rounded outwards, so no segment is empty and a reversed signal has the same segments."""
    return segment_index * length // segment_count, ((segment_index + 1) * length + segment_count - 1) // segment_count


@kernel
def run_filter_cascade(
    windows: FloatArray,
    chunk: ChunkBounds,
    steps: IntArray,
    pools: IntArray,
    filters: FloatArray,
    buffers: FloatArray,
    pool_values: FloatArray,
    attribution: FloatArray,
) -> None:
    """Filter one chunk of each signal, and pool its nodes.

    Parameters
    ----------
    windows : float32 ndarray of shape (rows, width)
        The chunk of each signal, between two equal margins.
    chunk : ChunkBounds
    steps, pools : ndarray
        Tables with the STEP_ and POOL_ columns.
    filters : float32 ndarray of shape (2, taps)
        The low-pass and the high-pass filter.
    buffers : float32 ndarray of shape (depths + 1, pitch)
        Scratch space: one row for each depth, and one for the node being pooled.
    pool_values : ndarray of shape (rows, pools)
        Accumulated in place. If `attribution` is not empty, these are instead the weights of each pool's terms.
    attribution : float32 ndarray of shape (pitch,) or (0,)
        Receives the weighted terms.
    """
    width, count, values = windows.shape[1], chunk[1], buffers[-1]
    margin = (width - count) // 2
    signal_magnitude = 0.0
    for row in range(len(windows)):
        for index in range(width):
            buffers[0, index] = windows[row, index]
        for step in range(len(steps)):
            depth = steps[step, STEP_DEPTH]
            pool_start, pool_stop = steps[step, STEP_POOL_START], steps[step, STEP_POOL_STOP]
            if depth:
                _make_node(buffers, steps, step, filters, margin, count)
            if pool_start == pool_stop:
                continue
            _copy_denoised(buffers, depth * buffers.shape[1] + margin - steps[step, STEP_DELAY], values, count + 1)
            total = _sum_terms(PoolingTerm.MAGNITUDE, values, 0, count, splat_scalar(1.0), splat_scalar(0.0))
            magnitude = total / count
            if not depth:
                signal_magnitude = magnitude
            node_pools, node_values = pools[pool_start:pool_stop], pool_values[row][pool_start:pool_stop]
            _pool_node(values, node_pools, chunk, (magnitude, signal_magnitude), node_values, attribution)
