"""Filtering and resampling of float32 planes. The edge values of a plane are repeated beyond it.

Cell j of pyramid level l covers the pixels j · 2^l to (j + 1) · 2^l − 1.
"""

import numpy as np

from klgui.runtime.arrays import FloatArray
from klgui.runtime.jit import kernel


@kernel
def correlate_plane(plane: FloatArray, taps: FloatArray, output: FloatArray) -> None:
    """Correlate `plane` with `taps`, a 2-D array of odd sizes. Zero taps cost nothing."""
    height, width = plane.shape
    tap_height, tap_width = taps.shape
    row_radius, column_radius = tap_height // 2, tap_width // 2
    padded_rows = np.empty((tap_height, width + tap_width - 1), np.float32)  # a ring buffer
    for row in range(1 - tap_height, height):
        source = plane[min(max(row + row_radius, 0), height - 1)]
        padded = padded_rows[(row + tap_height - 1) % tap_height]
        interior = padded[column_radius:]
        for column in range(width):
            interior[column] = source[column]
        for column in range(column_radius):
            padded[column], interior[width + column] = source[0], source[width - 1]
        if row < 0:
            continue
        target = output[row]
        for column in range(width):
            target[column] = 0
        for tap_row in range(tap_height):
            for tap_column in range(tap_width):
                weight = taps[tap_row, tap_column]
                if weight != 0:
                    shifted = padded_rows[(row + tap_row) % tap_height, tap_column:]
                    for column in range(width):
                        target[column] += weight * shifted[column]


@kernel
def reduce_plane(plane: FloatArray, output: FloatArray) -> None:
    """Smooth with the taps (1, 3, 3, 1) / 8 and decimate by 2. `output` has half the size, rounded up."""
    height, width = plane.shape
    padded, three = np.empty(width + 3, np.float32), np.float32(3)
    interior = padded[1:]
    for row in range(output.shape[0]):
        first, second = plane[max(2 * row - 1, 0)], plane[2 * row]
        third, fourth = plane[min(2 * row + 1, height - 1)], plane[min(2 * row + 2, height - 1)]
        for column in range(width):
            interior[column] = first[column] + fourth[column] + three * (second[column] + third[column])
        padded[0] = padded[1]
        padded[width + 1] = padded[width + 2] = padded[width]
        target = output[row]
        for column in range(len(target)):
            outer, inner = padded[2 * column] + padded[2 * column + 3], padded[2 * column + 1] + padded[2 * column + 2]
            target[column] = (outer + three * inner) * np.float32(1 / 64)


@kernel
def add_expanded_plane(plane: FloatArray, top: int, left: int, output: FloatArray) -> None:
    """Interpolate `plane` bilinearly to twice its size, and add the part from (`top`, `left`) to `output`."""
    height, width = plane.shape
    padded, expanded, three = np.empty(width + 2, np.float32), np.empty(2 * width, np.float32), np.float32(3)
    interior, cropped = padded[1:], expanded[left:]
    for row in range(output.shape[0]):
        near_row = (row + top) // 2
        near, far = plane[near_row], plane[min(max(near_row + 2 * ((row + top) % 2) - 1, 0), height - 1)]
        for column in range(width):
            interior[column] = (three * near[column] + far[column]) * np.float32(1 / 16)
        padded[0], padded[width + 1] = padded[1], padded[width]
        for column in range(width):
            expanded[2 * column] = three * padded[column + 1] + padded[column]
            expanded[2 * column + 1] = three * padded[column + 1] + padded[column + 2]
        target = output[row]
        for column in range(len(target)):
            target[column] += cropped[column]
