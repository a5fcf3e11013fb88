"""The max-T permutation test of many quantities between two classes, with simultaneous intervals."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from math import comb

import numpy as np

from klgui.runtime.arrays import BoolArray, FloatArray, IntArray
from klgui.runtime.parallel import make_slices
from klgui.runtime.progress import Progress

_MIN_PERMUTATION_COUNT, _MAX_PERMUTATION_COUNT = 2_000, 50_000
_TAIL_PERMUTATION_COUNT = 25
"""The number of random permutations that are expected beyond the critical value."""
_MAX_EXACT_COUNT = 13_000
_BATCH_VALUE_COUNT = 2**19
_MIN_VARIANCE = 1e-10
"""Of a quantity that is scaled to a mean square of 1."""
_TIE_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class MaxTResult:
    """The test of each quantity. Every array but `residuals` has shape (n_quantities,)."""

    statistics: FloatArray
    """Welch's t, or the paired t. It is 0 for a quantity that is constant, or has under two values on a side."""
    p_values: FloatArray
    """Two-sided, and corrected for the number of quantities."""
    means: FloatArray
    control_means: FloatArray
    effect_scales: FloatArray
    """The factor from t to Cohen's d."""
    degrees_of_freedom: FloatArray
    residuals: FloatArray
    """(n_groups, n_quantities): the deviations from the class means, with columns of unit norm."""
    critical_value: float
    """The |t| above which a p-value is within the significance level. Infinite if none can be."""
    min_p_value: float
    """The smallest p-value that the number of groups allows."""
    is_exact: bool

    def estimate_effect_size(self, index: int) -> tuple[float, float, float]:
        """Return Hedges' g of quantity `index`, and the limits of an interval that holds for all quantities at once.

        The noncentral t distribution is inverted in its normal approximation (Abramowitz and Stegun, 26.7.10), at
        the tail probability of `critical_value`. So the interval excludes 0 if and only if the test rejects.
        """
        t, scale = float(self.statistics[index]), float(self.effect_scales[index])
        freedom = float(self.degrees_of_freedom[index])
        if freedom < 2:
            return np.nan, -np.inf, np.inf
        effect_size = t * scale * (1 - 3 / (4 * freedom - 1))
        if np.isinf(self.critical_value):
            return effect_size, -np.inf, np.inf
        radius = self.critical_value * np.sqrt((2 * freedom + t**2) / (2 * freedom + self.critical_value**2))
        scale *= 1 - 1 / (4 * freedom)
        return effect_size, float(scale * (t - radius)), float(scale * (t + radius))


def run_max_t_test(
    values: FloatArray, control_values: FloatArray, is_paired: bool, significance_level: float, progress: Progress
) -> MaxTResult:
    """Test each column against the permutation distribution of the largest |t| of all columns.

    This is the single-step method of Westfall and Young (1993). Unpaired groups are permuted between the classes,
    and paired ones are swapped within their pair. All permutations are enumerated if they are few.

    Parameters
    ----------
    values, control_values : ndarray of shape (n_groups, n_quantities)
        One row for each independent group, with NaN for a missing value. If `is_paired`, the rows correspond.
    significance_level : float
        The level of `MaxTResult.critical_value`.
    """
    if is_paired:
        is_complete = np.isfinite(values + control_values)
        values, control_values = np.where(is_complete, values, np.nan), np.where(is_complete, control_values, np.nan)
    means, control_means = _compute_means(values), _compute_means(control_values)
    pooled = np.vstack([values, control_values])
    rows = values - control_values if is_paired else pooled - _compute_means(pooled)
    statistic = _TStatistic(rows, np.nan_to_num(np.abs(pooled)).max(axis=0, initial=0), is_paired)
    observed = statistic.compute_statistics((np.arange(len(rows)) < len(values))[None])[0]

    total_count = 2 ** len(rows) if is_paired else comb(len(rows), len(values))
    count = int(np.clip(_TAIL_PERMUTATION_COUNT / significance_level, _MIN_PERMUTATION_COUNT, _MAX_PERMUTATION_COUNT))
    is_exact = total_count <= max(count, _MAX_EXACT_COUNT)
    maxima = [] if is_exact else [np.abs(observed).max(keepdims=True)]
    batches = make_slices(total_count if is_exact else count - 1, _BATCH_VALUE_COUNT // max(*rows.shape, 1))
    for assignments in _iter_assignments(len(rows), len(values), is_paired, is_exact, batches):
        progress.check_cancelled()
        maxima.append(np.abs(statistic.compute_statistics(assignments)).max(axis=1))
    null = np.sort(np.concatenate(maxima)) * (1 + _TIE_TOLERANCE)
    # Exchanging two classes of equal size leaves |t| unchanged.
    min_count = 2 if is_exact and len(values) == len(control_values) else 1
    min_p_value = min(min_count / len(null), 1.0) if min(len(values), len(control_values)) > 1 else 1.0
    critical_value = null[-1 - int(significance_level * len(null))] if min_p_value <= significance_level else np.inf

    deviations = [np.nan_to_num(values - means), np.nan_to_num(control_values - control_means)]
    residuals = deviations[0] - deviations[1] if is_paired else np.vstack(deviations)
    norms = np.linalg.norm(residuals, axis=0)
    counts = np.array([np.isfinite(side).sum(axis=0) for side in (values, control_values)])
    squares = np.array([(side**2).sum(axis=0) for side in deviations])
    return MaxTResult(
        observed,
        1 - np.searchsorted(null, np.abs(observed)) / len(null),
        means,
        control_means,
        *_compute_effect_scales(counts, squares, is_paired),
        residuals / np.where(norms > 0, norms, 1),
        float(critical_value),
        min_p_value,
        is_exact,
    )


def _compute_means(values: FloatArray) -> FloatArray:
    counts = np.isfinite(values).sum(axis=0)
    return np.asarray(np.nansum(values, axis=0) / np.where(counts > 0, counts, np.nan))


def _compute_effect_scales(counts: IntArray, squares: FloatArray, is_paired: bool) -> tuple[FloatArray, FloatArray]:
    """Return d / t and the degrees of freedom, from each class's count and sum of squares, of shape (2, n_quantities).

    The denominator of d is the root mean of the two variances, or the standard deviation of the paired differences.
    """
    is_testable, counts = counts.min(axis=0) > 1, np.maximum(counts, 2)
    if is_paired:
        return 1 / np.sqrt(counts[0]), is_testable * (counts[0] - 1.0)
    variances = squares / (counts - 1) + 1e-300
    fractions = variances / variances.sum(axis=0)
    return np.sqrt(2 * (fractions / counts).sum(axis=0)), is_testable / (fractions**2 / (counts - 1)).sum(axis=0)


def _iter_assignments(
    row_count: int, condition_count: int, is_paired: bool, is_exact: bool, batches: list[slice]
) -> Iterator[BoolArray]:
    """Yield masks (n_permutations, row_count) of the rows in the condition, or of the pairs that are not swapped."""
    rng, subsets = np.random.default_rng(0), combinations(range(row_count), condition_count)
    for batch in batches:
        count = batch.stop - batch.start
        if is_paired and is_exact:
            yield (np.arange(batch.start, batch.stop)[:, None] >> np.arange(row_count)) & 1 == 1
        elif is_paired:
            yield rng.random((count, row_count)) < 0.5
        elif is_exact:
            masks = np.zeros((count, row_count), dtype=bool)
            np.put_along_axis(masks, np.array([next(subsets) for _ in range(count)], dtype=np.intp), True, axis=1)
            yield masks
        else:
            yield rng.permuted(np.tile(np.arange(row_count) < condition_count, (count, 1)), axis=1)


class _TStatistic:
    """Computes t for many assignments by matrix products. `rows` are centred values, or paired differences."""

    def __init__(self, rows: FloatArray, magnitudes: FloatArray, is_paired: bool) -> None:
        self._is_paired, is_finite = is_paired, np.isfinite(rows)
        self._weights = (is_finite[:, :1] if is_finite.all() else is_finite).astype(float)
        scales = np.sqrt(np.nan_to_num(_compute_means(rows**2)))
        # A variation at the rounding error of the values' `magnitudes` is no difference.
        self._values = np.where(is_finite, rows, 0) / np.where(scales > 1e-12 * magnitudes, scales, np.inf)
        self._squares = self._values**2
        self._totals = [matrix.sum(axis=0) for matrix in (self._weights, self._values, self._squares)]

    def compute_statistics(self, assignments: BoolArray) -> FloatArray:
        """Return t, of shape (n_permutations, n_quantities)."""
        masks, (total_counts, total_sums, total_squares) = assignments.astype(float), self._totals
        if self._is_paired:
            mean, variance = _estimate_mean(total_counts, (2 * masks - 1) @ self._values, total_squares)
            return np.asarray(mean / np.sqrt(variance))
        counts, sums, squares = masks @ self._weights, masks @ self._values, masks @ self._squares
        mean, variance = _estimate_mean(counts, sums, squares)
        other_mean, other_variance = _estimate_mean(total_counts - counts, total_sums - sums, total_squares - squares)
        return np.asarray((mean - other_mean) / np.sqrt(variance + other_variance))


def _estimate_mean(counts: FloatArray, sums: FloatArray, squares: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean and its variance, which is infinite for a count under 2."""
    means = sums / np.maximum(counts, 1)
    factors = np.where(counts > 1, 1 / np.maximum(counts * (counts - 1), 1), np.inf)
    return means, np.maximum(squares - sums * means, _MIN_VARIANCE) * factors
