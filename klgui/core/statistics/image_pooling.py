"""The compiled loop that pools a stack of responses over boxes. `image_kernels` describes a stack."""

from typing import Any

import numpy as np

from klgui.runtime.arrays import FloatArray, IntArray
from klgui.runtime.jit import inlined, kernel
from klgui.runtime.simd import (
    LANES,
    allocate_vectors,
    compute_abs,
    extract_lane,
    load_vector,
    select_max,
    select_min,
    splat_scalar,
    store_vector,
    swap_lanes,
)

POSITIVE_SUM, NEGATIVE_SUM, POSITIVE_SQUARE_SUM, NEGATIVE_SQUARE_SUM, PIXEL_COUNT, POSITIVE_MAX, NEGATIVE_MAX = range(7)
"""A pool's sums: of its positive and of its negative values, of their squares, its area and its peaks."""
SIGNS_FLAG, SQUARES_FLAG, PEAKS_FLAG = 1, 2, 4
"""Flags for the sums that a job adds to the magnitudes. Without SIGNS_FLAG, each sign gets half of the magnitudes."""
UNWEIGHTED = -1

_BAND_VALUE_COUNT = 4000  # per plane, so that the bands of all planes fit in the L2 cache
_ACCUMULATOR_COUNT = 6  # vectors: magnitudes, values, squares, signed squares, maxima and minima
_STEP_LENGTH = 4 * LANES


@kernel
def accumulate_pooled_sums(stack: FloatArray, jobs: IntArray, boxes: IntArray, out: FloatArray) -> None:
    """Add the sums and extrema of each job's plane, within the job's box, to its pool.

    Parameters
    ----------
    stack : float32 ndarray of shape (images, planes, height, pitch)
    jobs : ndarray of shape (jobs, 5)
        Rows of (pool, plane, weight plane or UNWEIGHTED, box, flags). Consecutive jobs on one box share its crops.
    boxes : ndarray of shape (boxes, 4)
        Rows of (top, bottom, left, right).
    out : ndarray of shape (images, pools, 7)
        Modified in place.
    """
    image_count, plane_count, height, pitch = stack.shape
    box_masks = np.zeros((len(boxes), pitch), np.float32)
    for box in range(len(boxes)):
        for x in range(boxes[box, 2], boxes[box, 3]):
            box_masks[box, x] = 1
    band_height = min(max(_BAND_VALUE_COUNT // pitch, 1), height)
    capacity, length = band_height * pitch + _STEP_LENGTH, 0
    crops, is_cropped = allocate_vectors(plane_count * capacity // LANES), np.empty(plane_count, np.bool_)
    accumulators = allocate_vectors(_ACCUMULATOR_COUNT * len(jobs))
    for image in range(image_count):
        for offset in range(0, len(accumulators), LANES):
            store_vector(accumulators, offset, splat_scalar(0))
        for band_start in range(0, height, band_height):
            for job in range(len(jobs)):
                plane, weight, box, flags = jobs[job, 1], jobs[job, 2], jobs[job, 3], jobs[job, 4]
                if not job or box != jobs[job - 1, 3]:
                    for stale_plane in range(plane_count):
                        is_cropped[stale_plane] = False
                top, bottom = max(boxes[box, 0], band_start), min(boxes[box, 1], band_start + band_height)
                if top >= bottom:
                    continue
                for source_plane in (plane, weight):
                    if source_plane != UNWEIGHTED and not is_cropped[source_plane]:
                        is_cropped[source_plane], first_row = True, (image * plane_count + source_plane) * height
                        start_row, stop_row, crop_start = first_row + top, first_row + bottom, source_plane * capacity
                        length = _crop_rows(stack, start_row, stop_row, boxes, box, box_masks, crops, crop_start)
                run, offset = (plane * capacity, weight * capacity, length), job * _ACCUMULATOR_COUNT * LANES
                if weight != UNWEIGHTED and not flags:  # the common case, compiled without branches
                    _accumulate_run(crops, run, True, 0, accumulators, offset)
                else:
                    _accumulate_run(crops, run, weight != UNWEIGHTED, flags, accumulators, offset)
        for job in range(len(jobs)):
            sums, box = out[image, jobs[job, 0]], jobs[job, 3]
            _reduce_accumulators(accumulators, job * _ACCUMULATOR_COUNT * LANES, sums)
            sums[PIXEL_COUNT] += (boxes[box, 1] - boxes[box, 0]) * (boxes[box, 3] - boxes[box, 2])


@inlined
def _crop_rows(
    stack: FloatArray,
    top: int,
    bottom: int,
    boxes: IntArray,
    box: int,
    box_masks: FloatArray,
    crops: FloatArray,
    start: int,
) -> int:
    """Concatenate the rows' values within the box into one run, zero-padded to a whole step. Return its length."""
    pitch, left, right, end = stack.shape[3], boxes[box, 2] // LANES * LANES, boxes[box, 3], start
    for row in range(top, bottom):
        for x in range(left, right, LANES):
            store_vector(crops, end, load_vector(stack, row * pitch + x) * load_vector(box_masks, box * pitch + x))
            end += LANES
    for padding in range(0, _STEP_LENGTH, LANES):
        store_vector(crops, end + padding, splat_scalar(0))
    return end - start


@inlined
def _load_four_vectors(values: FloatArray, offset: int) -> tuple[Any, Any, Any, Any]:
    half = offset + 2 * LANES
    a, b = load_vector(values, offset), load_vector(values, offset + LANES)
    return a, b, load_vector(values, half), load_vector(values, half + LANES)


@inlined
def _accumulate_run(
    crops: FloatArray, run: tuple[int, int, int], weighted: bool, flags: int, accumulators: FloatArray, offset: int
) -> None:
    """Accumulate magnitudes and signed values, which takes fewer instructions than separating values by sign."""
    start, weight_start, length = run
    magnitudes, signed, squares, signed_squares = _load_four_vectors(accumulators, offset)
    maxima, minima = load_vector(accumulators, offset + 4 * LANES), load_vector(accumulators, offset + 5 * LANES)
    for position in range(0, length, _STEP_LENGTH):
        a, b, c, d = _load_four_vectors(crops, start + position)
        if weighted:
            p, q, r, s = _load_four_vectors(crops, weight_start + position)
            a, b, c, d = a * p, b * q, c * r, d * s
        p, q, r, s = compute_abs(a), compute_abs(b), compute_abs(c), compute_abs(d)
        magnitudes += (p + q) + (r + s)
        if flags & SIGNS_FLAG:
            signed += (a + b) + (c + d)
        if flags & SQUARES_FLAG:
            squares += a * a + b * b + c * c + d * d
            signed_squares += a * p + b * q + c * r + d * s
        if flags & PEAKS_FLAG:
            maxima = select_max(maxima, select_max(select_max(a, b), select_max(c, d)))
            minima = select_min(minima, select_min(select_min(a, b), select_min(c, d)))
    for index, vector in enumerate((magnitudes, signed, squares, signed_squares, maxima, minima)):
        store_vector(accumulators, offset + index * LANES, vector)


@inlined
def _reduce_accumulators(accumulators: FloatArray, offset: int, sums: FloatArray) -> None:
    """Reduce a job's accumulators over their lanes, and add the results to its pool's `sums`."""
    a, b, c, d = _load_four_vectors(accumulators, offset)
    maxima, minima = load_vector(accumulators, offset + 4 * LANES), load_vector(accumulators, offset + 5 * LANES)
    half = LANES // 2
    while half:
        a, b, c, d = a + swap_lanes(a, half), b + swap_lanes(b, half), c + swap_lanes(c, half), d + swap_lanes(d, half)
        maxima, minima = select_max(maxima, swap_lanes(maxima, half)), select_min(minima, swap_lanes(minima, half))
        half //= 2
    for sum_index, total, signed_total in (
        (POSITIVE_SUM, extract_lane(a, 0), extract_lane(b, 0)),
        (POSITIVE_SQUARE_SUM, extract_lane(c, 0), extract_lane(d, 0)),
    ):
        sums[sum_index] += (np.float64(total) + signed_total) / 2
        sums[sum_index + 1] += (np.float64(total) - signed_total) / 2
    sums[POSITIVE_MAX] = max(sums[POSITIVE_MAX], extract_lane(maxima, 0))
    sums[NEGATIVE_MAX] = max(sums[NEGATIVE_MAX], -extract_lane(minima, 0))
