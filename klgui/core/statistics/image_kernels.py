"""The compiled loops of the image statistics: downsampling and filtering.

A stack is float32 (images, planes, height, pitch). The pitch is the width rounded up to whole
vectors, and the values past the width are finite but arbitrary.
"""

from typing import Any

import numpy as np

from klgui.core.statistics.image_filters import FILTER_INDICES, FILTERS
from klgui.runtime.arrays import FloatArray, IntArray
from klgui.runtime.jit import inlined, kernel
from klgui.runtime.simd import (
    LANES,
    allocate_vectors,
    compute_abs,
    compute_sqrt,
    load_vector,
    select_even_lanes,
    select_max,
    select_min,
    splat_scalar,
    store_vector,
)

NOISE_FLOOR = 1e-5
"""Responses below this many standard deviations of the image are rounding errors, and become zero."""
CONTRAST_FLOOR = 0.02
"""Added to the local contrast before dividing by it, in standard deviations of the image."""

FILTER_COUNT = len(FILTERS)
_SPOTS, _EDGES, _LINES, _RIDGES, _VALLEYS = (
    FILTER_INDICES[code] for code in ("spots", "edges", "lines", "ridges", "valleys")
)


# A load that overlaps recent stores stalls (failed store forwarding), so rows are read back in blocks.
_BLOCK_ROW_COUNT = 4


@inlined
def _get_mirrored_indices(size: int, radius: int) -> IntArray:
    """Map each of range(−radius, size + radius) to an index in range(size), by symmetric extension."""
    indices = np.empty(size + 2 * radius, np.intp)
    for index in range(len(indices)):
        wrapped = (index - radius) % (2 * size)
        indices[index] = min(wrapped, 2 * size - 1 - wrapped)
    return indices


@inlined
def _allocate_lines(count: int, length: int, radius: int) -> tuple[FloatArray, int, int]:
    """Allocate zeroed lines, padded for their mirrored ends. Return the buffer, the padding and the stride."""
    padding = (radius // LANES + 1) * LANES
    lines = allocate_vectors(count * (length + 2 * padding) // LANES)
    for offset in range(0, len(lines), LANES):
        store_vector(lines, offset, splat_scalar(0))
    return lines, padding, length + 2 * padding


@inlined
def _mirror_ends(lines: FloatArray, padding: int, stride: int, columns: IntArray, radius: int) -> None:
    for step in range(radius):
        last = len(columns) - 1 - step
        left, right = columns[step], columns[last]
        for start in range(padding, len(lines), stride):
            lines.flat[start + step - radius] = lines.flat[start + left]
            lines.flat[start + last - radius] = lines.flat[start + right]


@inlined
def _get_row_offset(stack: FloatArray, image: int, plane: int, row: int) -> int:
    return int(((image * stack.shape[1] + plane) * stack.shape[2] + row) * stack.shape[3])


@inlined
def _splat_taps(taps: FloatArray, size: int) -> Any:
    a, b, c = splat_scalar(taps[size % 2, 0]), splat_scalar(taps[size % 2, 1]), splat_scalar(taps[size % 2, 2])
    return a, b, c, splat_scalar(taps[size % 2, 3]), splat_scalar(taps[size % 2, 4])


@inlined
def _apply_taps(values: FloatArray, offset: int, offsets: Any, taps: Any, rectify: bool) -> Any:
    # Regrouping these loads makes the compiler reassociate the sum, which changes the last bit of the result.
    a, b, c = (
        load_vector(values, offset + offsets[0]),
        load_vector(values, offset + offsets[1]),
        load_vector(values, offset + offsets[2]),
    )
    d, e = load_vector(values, offset + offsets[3]), load_vector(values, offset + offsets[4])
    if rectify:
        a, b, c, d, e = compute_abs(a), compute_abs(b), compute_abs(c), compute_abs(d), compute_abs(e)
    return (taps[0] * a + taps[1] * b) + (taps[2] * c + taps[3] * d + taps[4] * e)


@kernel
def downsample_planes(
    stack: FloatArray, width: int, plane_indices: IntArray, rectify: bool, taps: FloatArray, out: FloatArray
) -> None:
    """Smooth the planes at `plane_indices` (their magnitudes if `rectify`), and keep every second row and column.

    `taps` has shape (2, 5): the weights for an even size, and those for an odd size.
    """
    (height, pitch), (half_height, half_pitch) = stack.shape[2:], out.shape[2:]
    lines, padding, stride = _allocate_lines(_BLOCK_ROW_COUNT, 2 * half_pitch, 2)
    rows, columns = _get_mirrored_indices(height, 2), _get_mirrored_indices(width, 2)
    column_offsets = -2, -1, 0, 1, 2
    vertical_taps, horizontal_taps = _splat_taps(taps, height), _splat_taps(taps, width)
    for image in range(len(out)):
        for plane in range(len(plane_indices)):
            source = _get_row_offset(stack, image, plane_indices[plane], 0)
            for block_start in range(0, half_height, _BLOCK_ROW_COUNT):
                count = min(_BLOCK_ROW_COUNT, half_height - block_start)
                for line in range(count):
                    top = 2 * (block_start + line)
                    a, b, c, d, e = rows[top], rows[top + 1], rows[top + 2], rows[top + 3], rows[top + 4]
                    row_offsets = a * pitch, b * pitch, c * pitch, d * pitch, e * pitch
                    for x in range(0, pitch, LANES):
                        smoothed = _apply_taps(stack, source + x, row_offsets, vertical_taps, rectify)
                        store_vector(lines, padding + line * stride + x, smoothed)
                _mirror_ends(lines, padding, stride, columns, 2)
                for line in range(count):
                    target = _get_row_offset(out, image, plane, block_start + line)
                    for x in range(0, half_pitch, LANES):
                        offset = padding + line * stride + 2 * x
                        left = _apply_taps(lines, offset, column_offsets, horizontal_taps, False)
                        right = _apply_taps(lines, offset + LANES, column_offsets, horizontal_taps, False)
                        store_vector(out, target + x, select_even_lanes(left, right))


@inlined
def _remove_noise(value: Any) -> Any:
    return value - select_max(select_min(value, splat_scalar(NOISE_FLOOR)), splat_scalar(-NOISE_FLOOR))


@inlined
def _compute_hypot(first: Any, second: Any) -> Any:
    return compute_sqrt(first * first + second * second)


@inlined
def _filter_vertically(
    stack: FloatArray, start: int, rows: IntArray, row: int, taps: FloatArray
) -> tuple[Any, Any, Any]:
    """Return one vector of each of the three filters, centred on `row` of the column at `start`."""
    smooth = edge = line = splat_scalar(0)
    for tap in range(taps.shape[1]):
        value = load_vector(stack, start + rows.flat[row + tap] * stack.shape[3])
        smooth += splat_scalar(taps[0, tap]) * value
        edge += splat_scalar(taps[1, tap]) * value
        line += splat_scalar(taps[2, tap]) * value
    return smooth, edge, line


@inlined
def _filter_horizontally(lines: FloatArray, x: int, stride: int, taps: FloatArray) -> tuple[Any, ...]:
    """Return one vector for each entry of FILTERS, from three lines that are `stride` apart."""
    a = h = v = d = hh = vv = dd = splat_scalar(0)
    for tap in range(taps.shape[1]):
        low, middle, high = splat_scalar(taps[0, tap]), splat_scalar(taps[1, tap]), splat_scalar(taps[2, tap])
        smooth, edge = load_vector(lines, x + tap), load_vector(lines, stride + x + tap)
        line = load_vector(lines, 2 * stride + x + tap)
        a += low * smooth
        v += middle * smooth
        vv += high * smooth
        h += low * edge
        d += middle * edge
        hh += low * line
        dd += high * line
    diagonal_gain, spots = splat_scalar(0.5**0.5), splat_scalar(0.5) * (hh + vv)
    rising, falling = diagonal_gain * (h + v), diagonal_gain * (h - v)
    edges, anisotropy = _compute_hypot(h, v), _compute_hypot(hh - spots, d)
    return (
        a, h, v, rising, falling, hh, vv, spots - d, spots + d, dd,
        spots, edges, anisotropy, spots + anisotropy, spots - anisotropy,
    )  # fmt: skip


@kernel
def compute_filter_responses(stack: FloatArray, width: int, taps: FloatArray, out: FloatArray) -> None:
    """Write FILTER_COUNT consecutive planes of `out` for each plane, from the smoothing, edge and line `taps`."""
    images, planes, height, pitch = stack.shape
    radius = taps.shape[1] // 2
    lines, padding, stride = _allocate_lines(3 * _BLOCK_ROW_COUNT, pitch, radius)
    rows, columns = _get_mirrored_indices(height, radius), _get_mirrored_indices(width, radius)
    for image in range(images):
        for plane in range(planes):
            source = _get_row_offset(stack, image, plane, 0)
            for block_start in range(0, height, _BLOCK_ROW_COUNT):
                count = min(_BLOCK_ROW_COUNT, height - block_start)
                for line in range(count):
                    for x in range(0, pitch, LANES):
                        filtered = _filter_vertically(stack, source + x, rows, block_start + line, taps)
                        for index, value in enumerate(filtered):
                            store_vector(lines, padding + (3 * line + index) * stride + x, value)
                _mirror_ends(lines, padding, stride, columns, radius)
                for line in range(count):
                    offset = padding - radius + 3 * line * stride
                    target = _get_row_offset(out, image, plane * FILTER_COUNT, block_start + line)
                    for x in range(0, pitch, LANES):
                        for index, value in enumerate(_filter_horizontally(lines, offset + x, stride, taps)):
                            store_vector(out, target + index * height * pitch + x, _remove_noise(value))


@inlined
def _compute_fourth_power(value: Any) -> Any:
    return (value * value) * (value * value)


@kernel
def compute_weight_maps(stack: FloatArray, first_plane: int) -> None:
    """Write the maps of WEIGHT_TITLES from `first_plane` on. They derive from the stack's first responses."""
    size = stack.shape[2] * stack.shape[3]
    zero = splat_scalar(0)
    for image in range(len(stack)):
        start = _get_row_offset(stack, image, 0, 0)
        for x in range(start, start + size, LANES):
            a, spots = load_vector(stack, x), load_vector(stack, x + _SPOTS * size)
            edges, lines = load_vector(stack, x + _EDGES * size), load_vector(stack, x + _LINES * size)
            contrast = compute_sqrt(edges * edges + lines * lines + spots * spots)
            weights = (
                select_max(zero - a, zero),
                select_max(a, zero),
                _compute_fourth_power(edges),
                _compute_fourth_power(select_max(load_vector(stack, x + _RIDGES * size), zero)),
                _compute_fourth_power(select_min(load_vector(stack, x + _VALLEYS * size), zero)),
                splat_scalar(1) / (contrast + splat_scalar(CONTRAST_FLOOR)),
            )
            for index, weight in enumerate(weights):
                store_vector(stack, x + (first_plane + index) * size, weight)
