"""Means and variances of columns, by class, in one pass."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from klgui.core.labels import EncodedLabels
from klgui.runtime.arrays import Array, FloatArray, IntArray
from klgui.runtime.jit import kernel
from klgui.runtime.parallel import CPU_COUNT, make_slices, map_parallel

_MIN_PARALLEL_VALUES = 500_000
_MIN_STD = 1e-150  # its square is near the smallest float64


@dataclass(frozen=True, eq=False)
class FeatureMoments:
    """Hold the first and second moments of D features in c classes."""

    labels: EncodedLabels
    reference_samples: FloatArray
    """(c, D) one sample of each class. Sums are relative to it: offsets lose no precision, and constants give 0."""
    mean_offsets: FloatArray
    """(c, D) class means minus `reference_samples`."""
    sums_of_squares: FloatArray
    """(c, D) sums of squares about the class means."""
    machine_epsilon: float
    """The relative rounding error of the values."""

    @property
    def origin(self) -> FloatArray:
        return np.asarray(self.reference_samples[0])

    @cached_property
    def shifted_class_means(self) -> FloatArray:
        """(c, D) class means minus `origin`."""
        return self.reference_samples - self.origin + self.mean_offsets

    @cached_property
    def class_means(self) -> FloatArray:
        return self.reference_samples + self.mean_offsets

    @property
    def mean(self) -> FloatArray:
        return self.origin + self._mean_shift

    @property
    def prior_weighted_mean(self) -> FloatArray:
        """m = Σ P_i m_i."""
        return self.origin + self.labels.priors @ self.shifted_class_means

    @cached_property
    def between_factor(self) -> FloatArray:
        """M (c, D), such that Sb = MᵀM."""
        priors = self.labels.priors
        return np.sqrt(priors)[:, None] * (self.shifted_class_means - priors @ self.shifted_class_means)

    @cached_property
    def within_variance(self) -> FloatArray:
        """The diagonal of Sw."""
        return self.labels.scatter_weights @ self.sums_of_squares

    @cached_property
    def variance(self) -> FloatArray:
        counts = self.labels.class_counts
        total = self.sums_of_squares.sum(axis=0) + counts @ (self.shifted_class_means - self._mean_shift) ** 2
        return np.asarray(total / max(int(counts.sum()) - 1, 1))

    @cached_property
    def inverse_std(self) -> FloatArray:
        """1 / standard deviation, and 0 for a column that varies by rounding alone."""
        std = np.sqrt(self.variance)
        is_variable = std > np.maximum(4 * self.machine_epsilon * np.abs(self.mean), _MIN_STD)
        return np.asarray(np.divide(1, std, out=np.zeros_like(std), where=is_variable))

    @cached_property
    def _mean_shift(self) -> FloatArray:
        return self.labels.class_counts @ self.shifted_class_means / len(self.labels.codes)


def compute_moments(x: Array, labels: EncodedLabels | None = None) -> FeatureMoments:
    """Compute the class means and sums of squares of each column, in one pass.

    Parameters
    ----------
    x : ndarray of shape (N, D)
    labels : EncodedLabels, optional
        By default, all rows form one class.
    """
    labels = labels or EncodedLabels.make_single_class(len(x))
    reference_indices = np.zeros(len(labels), dtype=np.intp)
    if len(labels) > 1:
        reference_indices[labels.codes] = np.arange(len(x))
    references = x[reference_indices].astype(float)

    def sum_rows(rows: slice) -> FloatArray:
        totals = np.zeros((2, len(labels), x.shape[1]))
        _accumulate_rows(make_read_only_view(x[rows]), labels.codes[rows], references, totals[0], totals[1])
        return totals

    chunk_count = 1 if x.size < _MIN_PARALLEL_VALUES else CPU_COUNT
    first_totals, *other_totals = map_parallel(sum_rows, make_slices(len(x), -(-len(x) // chunk_count)))
    sums, squares = sum(other_totals, first_totals)
    offsets = sums / labels.class_counts[:, None]
    epsilon = float(np.finfo(x.dtype if x.dtype.kind == "f" else float).eps)
    return FeatureMoments(labels, references, offsets, np.maximum(squares - sums * offsets, 0), epsilon)


def make_read_only_view(x: Array) -> Array:
    """Return a contiguous, read-only view, so that numba compiles a kernel once for each dtype."""
    view = np.ascontiguousarray(x).view()
    view.flags.writeable = False
    return view


@kernel
def _accumulate_rows(x: Array, codes: IntArray, references: FloatArray, sums: FloatArray, squares: FloatArray) -> None:
    for row in range(x.shape[0]):
        code = codes[row]
        values, reference, class_sums, class_squares = x[row], references[code], sums[code], squares[code]
        for column in range(x.shape[1]):
            deviation = values[column] - reference[column]
            class_sums[column] += deviation
            class_squares[column] += deviation * deviation
