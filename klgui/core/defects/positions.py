"""The mean and spread of each feature at each relative position in the good images."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from klgui.core.local.tiles import PixelBox
from klgui.runtime.arrays import FloatArray, IntArray

_MAX_VALUE_COUNT = 2**21
_POOLED_VARIANCE_WEIGHT = 0.3
_RELATIVE_VARIANCE_FLOOR, _ABSOLUTE_VARIANCE_FLOOR = 1e-4, 1e-20

type GridIndices = tuple[IntArray, IntArray]
"""The grid row of each row of cells, and the grid column of each column. Both ascend."""


def choose_grid_shape(cell_shapes: IntArray, feature_count: int) -> tuple[int, int]:
    """Return the median of the images' `cell_shapes`, reduced if the statistics would take too much memory."""
    shape = np.median(cell_shapes, axis=0)
    shape *= min(1, (_MAX_VALUE_COUNT / feature_count / shape.prod()) ** 0.5)
    return max(int(shape[0]), 1), max(int(shape[1]), 1)


def locate_cells(cells: PixelBox, cell_shape: tuple[int, ...], grid_shape: tuple[int, ...]) -> GridIndices:
    """Map `cells` of an image of `cell_shape` cells to the grid, which is stretched over every image."""
    rows, columns = (
        (2 * np.arange(span.start, span.stop) + 1) * grid_length // (2 * length)
        for span, length, grid_length in zip(cells.get_slices(), cell_shape, grid_shape, strict=True)
    )
    return rows, columns


@dataclass(frozen=True, eq=False)
class PositionMoments:
    """Running sums, each of shape (n_features, rows, columns) except for `counts`."""

    counts: FloatArray
    sums: FloatArray
    squares: FloatArray

    @classmethod
    def create_empty(cls, feature_count: int, grid_shape: tuple[int, int]) -> Self:
        """Create the moments of no cell."""
        return cls(np.zeros(grid_shape), *np.zeros((2, feature_count, *grid_shape)))

    def add_cells(self, values: FloatArray, indices: GridIndices) -> None:
        """Add `values`, of shape (n_features, len(indices[0]), len(indices[1])), in place."""
        (rows, row_starts), (columns, column_starts) = (np.unique(axis, return_index=True) for axis in indices)
        is_contiguous = rows[-1] - rows[0] < len(rows) and columns[-1] - columns[0] < len(columns)
        index = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] if is_contiguous else np.ix_(rows, columns)
        terms = np.ones(values.shape[1:]), values, np.square(values, dtype=float)
        for total, term in zip((self.counts, self.sums, self.squares), terms, strict=True):
            for axis, starts in ((-2, row_starts), (-1, column_starts)):
                if len(starts) < term.shape[axis]:
                    term = np.add.reduceat(term, starts, axis, float)
            total[..., *index] += term

    def __add__(self, other: PositionMoments) -> PositionMoments:
        return PositionMoments(self.counts + other.counts, self.sums + other.sums, self.squares + other.squares)

    def __sub__(self, other: PositionMoments) -> PositionMoments:
        return PositionMoments(self.counts - other.counts, self.sums - other.sums, self.squares - other.squares)


def estimate_position_statistics(moments: PositionMoments) -> tuple[FloatArray, FloatArray]:
    """Estimate the mean and the inverse standard deviation of each feature at each position.

    Returns
    -------
    mean, inverse_std : ndarray of shape (n_features, rows, columns)

    Notes
    -----
    With w the variance of a feature within positions and b that between them, the mean of a position of n cells is
    shrunk towards the overall mean, and keeps the weight n·b / (n·b + w) [1]_. So aligned parts get a template, and an
    unaligned texture gets one mean. The variance is smoothed over neighbouring positions, which tolerates small shifts.

    References
    ----------
    .. [1] B. Efron and C. Morris, "Data analysis using Stein's estimator and its generalizations", JASA 70, 1975.
    """

    def sum_positions(values: FloatArray) -> FloatArray:
        return np.asarray(values.sum(axis=(-2, -1), keepdims=True))

    counts, total_count, position_count = moments.counts, moments.counts.sum(), np.count_nonzero(moments.counts)
    overall_mean, means = sum_positions(moments.sums) / total_count, moments.sums / np.maximum(counts, 1)
    scatter = np.maximum(moments.squares - moments.sums * means, 0)
    within = sum_positions(scatter) / max(float(total_count - position_count), 1)
    between = np.maximum(sum_positions(counts * (means - overall_mean) ** 2) - (position_count - 1) * within, 0)
    between /= total_count
    within += _RELATIVE_VARIANCE_FLOOR * between + 1e-10 * overall_mean**2 + _ABSOLUTE_VARIANCE_FLOOR
    mean = overall_mean + (means - overall_mean) * (counts * between / (counts * between + within))
    variances = np.where(counts > 1, scatter / np.maximum(counts - 1, 1), within + between).astype(np.float32)
    variances = ndimage.gaussian_filter(variances, 1, radius=2, axes=(1, 2)) + _POOLED_VARIANCE_WEIGHT * within
    return mean.astype(np.float32), (variances**-0.5).astype(np.float32)
