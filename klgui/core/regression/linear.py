"""Partial least squares, and least squares on nested sets of axes."""

import numpy as np

from klgui.runtime.arrays import FloatArray
from klgui.runtime.progress import NULL_PROGRESS, Progress

_RANK_TOLERANCE = 1e-10


def compute_pls_axes(
    x: FloatArray, y: FloatArray, max_count: int, progress: Progress = NULL_PROGRESS
) -> tuple[FloatArray, FloatArray]:
    """Compute the components of partial least squares for one response, without deflating `x`.

    Parameters
    ----------
    x : ndarray of shape (n_samples, n_features)
        Centered.
    y : ndarray of shape (n_samples,)
        Centered.
    max_count : int
        Fewer components are returned once the residual of `y` is orthogonal to `x`.

    Returns
    -------
    axes : ndarray of shape (n_features, n_components)
        R, such that the scores T = XR are uncorrelated. Each score correlates positively with `y`.
    explained_variances : ndarray of shape (n_components,)
        The variance of `y` that each component explains.

    References
    ----------
    B. S. Dayal and J. F. MacGregor, "Improved PLS algorithms", Journal of Chemometrics, 1997.
    """
    max_count = min(max_count, len(x) - 1, x.shape[1])
    axes, loadings = np.zeros((2, max_count, x.shape[1]))
    residual, variances = y.copy(), []
    min_norm = _RANK_TOLERANCE * np.linalg.norm(y @ x)
    for index in range(max_count):
        progress.check_cancelled()
        weights = residual @ x
        if (norm := np.linalg.norm(weights)) <= min_norm:
            break
        axes[index] = (weights - loadings @ weights @ axes) / norm
        scores = x @ axes[index]
        sum_of_squares = scores @ scores
        loadings[index], slope = scores @ x / sum_of_squares, scores @ residual / sum_of_squares
        residual -= slope * scores
        variances.append(slope**2 * sum_of_squares / (len(x) - 1))
    return axes[: len(variances)].T, np.array(variances)


def predict_nested(train_scores: FloatArray, y: FloatArray, test_scores: FloatArray, count: int) -> FloatArray:
    """Return the least-squares predictions from the first 1, 2, … `count` axes, of shape (n_test, count).

    The training scores must be centered and uncorrelated. Axes beyond the last add nothing.
    """
    slopes = (y - y.mean()) @ train_scores / (train_scores**2).sum(axis=0)
    terms = np.zeros((len(test_scores), count))
    terms[:, : len(slopes)] = (test_scores * slopes)[:, :count]
    return np.asarray(y.mean() + terms.cumsum(axis=1))


def compute_principal_axes(x: FloatArray) -> FloatArray:
    """Return the principal axes of non-zero variance of a centered, narrow `x`, as columns, largest first."""
    variances, axes = np.linalg.eigh(x.T @ x)
    return np.asarray(axes[:, variances > 1e-13 * variances[-1]][:, ::-1])
