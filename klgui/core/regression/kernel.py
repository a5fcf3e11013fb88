"""Kernel ridge regression with a Gaussian kernel, bounded in time and memory."""

from collections.abc import Sequence

import numpy as np

from klgui.runtime.arrays import FloatArray, IntArray, subsample_evenly
from klgui.runtime.parallel import make_slices
from klgui.runtime.progress import NULL_PROGRESS, Progress

MAX_CENTER_COUNT = 1000
MAX_ROW_COUNT = 20_000
_CHUNK_ROW_COUNT = 2000


def compute_gaussian_exponents(a: FloatArray, b: FloatArray) -> FloatArray:
    """Return −‖aᵢ − bⱼ‖² / 2, of shape (len(a), len(b))."""
    exponents = a @ b.T
    exponents -= 0.5 * np.einsum("ij,ij->i", a, a)[:, None]
    exponents -= 0.5 * np.einsum("ij,ij->i", b, b)
    return np.asarray(np.minimum(exponents, 0, out=exponents))


def compute_nystrom_whitening(values: FloatArray, vectors: FloatArray) -> FloatArray:
    """Return K^(−½) from the ascending eigenpairs of the centers' kernel K. It maps kernel rows to features."""
    is_kept = values > 1e-14 * values[-1]
    return np.asarray(vectors[:, is_kept] / np.sqrt(values[is_kept]))


def compute_gaussian_kernel(a: FloatArray, b: FloatArray, length_scale: float) -> FloatArray:
    """Return exp(−‖aᵢ − bⱼ‖² / (2 length_scale²)), of shape (len(a), len(b))."""
    exponents = compute_gaussian_exponents(a / length_scale, b / length_scale)
    return np.asarray(np.exp(exponents, out=exponents))


def compute_length_scale(scores: FloatArray, width: float) -> float:
    """Return `width` times the root mean square distance between the rows of `scores`."""
    return width * float(np.sqrt(2 * scores.var(axis=0).sum()))


def fit_kernel_ridge(
    scores: FloatArray, y: FloatArray, width: float, penalty: float, progress: Progress = NULL_PROGRESS
) -> tuple[FloatArray, FloatArray, float]:
    """Minimize ‖y − Kα‖² + λ αᵀKα, with λ = penalty / width², which makes wide kernels approach linear ridge.

    Parameters
    ----------
    scores : ndarray of shape (n_samples, n_axes)
    y : ndarray of shape (n_samples,)
        Centered.
    width, penalty : float
        See `compute_length_scale`.

    Returns
    -------
    centers : ndarray of shape (n_centers, n_axes)
    dual_weights : ndarray of shape (n_centers,)
    length_scale : float

    Notes
    -----
    Above MAX_CENTER_COUNT samples the Nyström approximation is fitted, to at most MAX_ROW_COUNT samples. Both
    subsets are spread evenly over the sorted `y`.

    References
    ----------
    C. Williams and M. Seeger, "Using the Nyström method to speed up kernel machines", NIPS, 2001.
    """
    length_scale, ridge, order = compute_length_scale(scores, width), penalty / width**2, np.argsort(y, kind="stable")
    center_rows = subsample_evenly(order, MAX_CENTER_COUNT)
    centers = scores[center_rows]
    values, vectors = np.linalg.eigh(compute_gaussian_kernel(centers, centers, length_scale))
    if len(y) <= MAX_CENTER_COUNT:
        return centers, vectors @ (y[center_rows] @ vectors / (values.clip(0) + ridge)), length_scale
    whitening, rows = compute_nystrom_whitening(values, vectors), subsample_evenly(order, MAX_ROW_COUNT)
    gram, moments = ridge * np.eye(whitening.shape[1]), np.zeros(whitening.shape[1])
    for chunk in make_slices(len(rows), _CHUNK_ROW_COUNT):
        progress.check_cancelled()
        features = compute_gaussian_kernel(scores[rows[chunk]], centers, length_scale) @ whitening
        gram += features.T @ features
        moments += y[rows[chunk]] @ features
    return centers, whitening @ np.linalg.solve(gram, moments), length_scale


def predict_kernel_ridge(
    scores: FloatArray, centers: FloatArray, dual_weights: FloatArray, length_scale: float, progress: Progress
) -> FloatArray:
    """Return Σⱼ αⱼ k(score, centerⱼ) for each row of `scores`."""
    values = np.empty(len(scores))
    for chunk in make_slices(len(scores), _CHUNK_ROW_COUNT):
        progress.check_cancelled()
        values[chunk] = compute_gaussian_kernel(scores[chunk], centers, length_scale) @ dual_weights
    return values


def compute_mean_gradient(centers: FloatArray, dual_weights: FloatArray, length_scale: float) -> FloatArray:
    """Return the gradient of the fitted function, averaged over `centers`, of shape (n_axes,)."""
    terms = compute_gaussian_kernel(centers, centers, length_scale) * dual_weights
    return np.asarray((terms.sum(axis=0) - terms.sum(axis=1)) @ centers / (len(centers) * length_scale**2))


def compute_heldout_residuals(
    scores: FloatArray, y: FloatArray, tests: Sequence[IntArray], width: float, penalties: Sequence[float]
) -> FloatArray:
    """Return the residual of each row when its fold is held out, of shape (n_samples, n_penalties).

    `y` must be centered, and the row indices in `tests` must partition the rows.

    Notes
    -----
    With H = (K + λI)⁻¹, the residuals of a held-out fold t are H[t, t]⁻¹ (Hy)[t]. So one eigendecomposition of K
    serves all folds and penalties.
    """
    values, vectors = np.linalg.eigh(compute_gaussian_kernel(scores, scores, compute_length_scale(scores, width)))
    inverses = 1 / (values.clip(0) + np.array(penalties)[:, None] / width**2)
    dual_weights, residuals = inverses * (y @ vectors) @ vectors.T, np.empty((len(y), len(penalties)))
    for test in tests:
        blocks = (vectors[test] * inverses[:, None]) @ vectors[test].T
        residuals[test] = np.linalg.solve(blocks, dual_weights[:, test, None])[..., 0].T
    return residuals
