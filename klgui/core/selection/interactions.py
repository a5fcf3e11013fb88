"""Selection of features that separate the classes only together, as under an exclusive or."""

from itertools import combinations
from math import comb

import numpy as np

from klgui.runtime.arrays import Array, FloatArray, IntArray, subsample_evenly
from klgui.runtime.progress import NULL_PROGRESS, Progress

MAX_INTERACTION_CANDIDATES = 1000
_MAX_ROW_COUNT = 1000
_MAX_ORDER = 4
_MAX_PREFIX_COUNT = 5000
_MAX_DIRECTION_COUNT = 3
_MAX_TERM_COUNT = 5
_SIGNIFICANCE_LEVEL = 0.002  # for each order
_CHUNK_SIZE = 500


def find_interaction_terms(x: Array, codes: IntArray, progress: Progress = NULL_PROGRESS) -> list[tuple[int, ...]]:
    """Find products of features that predict the class, by matching pursuit.

    Parameters
    ----------
    x : ndarray of shape (N, D)
        D is at most MAX_INTERACTION_CANDIDATES.
    codes : ndarray of shape (N,)

    Returns
    -------
    list of tuple of int
        The column indices of each significant term, in order of selection. (j, j) stands for the magnitude of j.

    Notes
    -----
    Each column becomes ±1 about its median. A term is a product of up to 4 such signs (3 above 32 columns, and 2
    above 100), or the sign of a column's absolute deviation. Its covariance with the whitened residual of the
    class indicators gives a χ² statistic, with a Bonferroni correction within each order. After each term, the
    residual loses its mean within every combination of the selected signs.
    """
    rows = subsample_evenly(np.argsort(codes, kind="stable"), _MAX_ROW_COUNT)
    values = np.asarray(x[rows], dtype=float)
    signs, magnitudes = _compute_signs(values), _compute_signs(np.abs(values - np.median(values, axis=0)))
    residuals, cell_ids = np.eye(int(codes.max()) + 1)[codes[rows]], np.zeros(len(rows), dtype=np.intp)
    terms: list[tuple[int, ...]] = []
    while len(terms) < _MAX_TERM_COUNT:
        cell_sums = np.zeros((cell_ids.max() + 1, residuals.shape[1]))
        np.add.at(cell_sums, cell_ids, residuals)
        residuals = residuals - (cell_sums / np.bincount(cell_ids)[:, None])[cell_ids]
        directions, singular_values, _ = np.linalg.svd(residuals, full_matrices=False)
        directions = directions[:, singular_values > 1e-6][:, :_MAX_DIRECTION_COUNT].T.astype(np.float32)
        if not len(directions) or not (term := _find_best_term(signs, magnitudes, directions, progress)):
            break
        terms.append(term)
        factors = magnitudes[list(term)] if len(set(term)) < len(term) else signs[list(term)]
        cell_ids = np.unique(cell_ids << len(term) | 2 ** np.arange(len(term)) @ (factors > 0), return_inverse=True)[1]
    return terms


def list_term_features(terms: list[tuple[int, ...]]) -> list[int]:
    """List the distinct column indices of `terms`, in order of first appearance."""
    return list(dict.fromkeys(index for term in terms for index in term))


def _compute_signs(values: FloatArray) -> FloatArray:
    """Return ±1 as (D, N). Values at the median join the side that gives the more even split."""
    medians = np.median(values, axis=0)
    is_above, is_below = values > medians, values < medians
    is_positive = np.where(is_above.sum(axis=0) >= is_below.sum(axis=0), is_above, ~is_below)
    return np.asarray(np.where(is_positive, 1, -1).T, dtype=np.float32, order="C")


def _find_best_term(
    signs: FloatArray, magnitudes: FloatArray, directions: FloatArray, progress: Progress
) -> tuple[int, ...]:
    """Return the term whose χ² statistic exceeds its critical value most, or () if none does."""
    from scipy.special import chdtri

    column_count = len(signs)

    def get_critical_value(order: int) -> float:
        return float(chdtri(len(directions), _SIGNIFICANCE_LEVEL / comb(column_count, order)))

    best: tuple[float, tuple[int, ...]] = (0.0, ())
    for factors, repeat_count in ((signs, 1), (magnitudes, 2)):
        statistics = ((directions @ factors.T) ** 2).sum(axis=0)
        if (excess := float(statistics.max()) - get_critical_value(1)) > best[0]:
            best = excess, (int(statistics.argmax()),) * repeat_count
    for order in range(2, min(_MAX_ORDER, column_count) + 1):
        if comb(column_count, order - 1) > _MAX_PREFIX_COUNT:
            break
        prefixes = np.array(list(combinations(range(column_count - 1), order - 1)))
        for chunk in np.array_split(prefixes, -(-len(prefixes) // _CHUNK_SIZE)):
            progress.check_cancelled()
            products = signs[chunk[:, 0]]
            for indices in chunk.T[1:]:
                products *= signs[indices]
            statistics = np.sum([(products @ (signs * direction).T) ** 2 for direction in directions], axis=0)
            statistics[np.arange(column_count) <= chunk[:, -1:]] = 0
            row, column = np.unravel_index(statistics.argmax(), statistics.shape)
            if (excess := float(statistics[row, column]) - get_critical_value(order)) > best[0]:
                best = excess, (*chunk[row].tolist(), int(column))
    return best[1]
