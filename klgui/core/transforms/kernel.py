"""Fisher's discriminant in the feature space of a kernel."""

from dataclasses import dataclass, replace

import numpy as np

from klgui.core.labels import EncodedLabels, subsample_classes
from klgui.core.moments import FeatureMoments
from klgui.core.regression.kernel import (
    MAX_CENTER_COUNT,
    MAX_ROW_COUNT,
    compute_gaussian_exponents,
    compute_nystrom_whitening,
)
from klgui.core.transforms.lapack import solve_positive_definite
from klgui.runtime.arrays import Array, FloatArray
from klgui.runtime.parallel import make_slices, map_parallel
from klgui.runtime.progress import NULL_PROGRESS, Progress

CLIP_LIMIT = 3.0
"""In standard deviations."""
LOCAL_WEIGHT = 0.005
LOCAL_WIDTH_RATIO = 12
MIN_KERNEL_SHRINKAGE = 1e-6  # in the kernel's feature space Sw is always singular
_MAX_CENTER_VALUES = 2**23
_MIN_CENTER_COUNT = 100
_MIN_EXPONENT = -60.0  # avoids subnormal numbers, which are slow
_ROUNDING_ERROR = 1e-12
_CHUNK_VALUES = 2**19
_QUADRATURE_NODE_COUNT = 48


@dataclass(frozen=True, eq=False)
class KernelScaling:
    """Map features to the kernel's input, u = tanh((x − mean) · input_scales) · output_scales."""

    mean: FloatArray
    input_scales: FloatArray
    output_scales: FloatArray

    @classmethod
    def from_moments(cls, moments: FeatureMoments, standardize: bool, bandwidth: float) -> KernelScaling:
        """Clip softly at CLIP_LIMIT, and make the unit `bandwidth` times the RMS distance between samples."""
        std = np.where(moments.inverse_std > 0, 1.0 if standardize else np.sqrt(moments.variance), 0)
        length_scale = max(bandwidth * float(np.sqrt(2) * np.linalg.norm(std)), 1e-300)
        return cls(moments.mean, moments.inverse_std / CLIP_LIMIT, CLIP_LIMIT * std / length_scale)

    def scale_features(self, x: Array) -> FloatArray:
        """Return u, of the shape of `x`."""
        values = np.subtract(x, self.mean, dtype=float)
        values *= self.input_scales
        np.tanh(values, out=values)
        values *= self.output_scales
        return np.asarray(values)


def compute_kernel(a: FloatArray, b: FloatArray) -> FloatArray:
    """Return k(aᵢ, bⱼ) = exp(−r² / 2) + 0.005 exp(−(12r)² / 2), where r = ‖aᵢ − bⱼ‖.

    The narrow term acts between close samples only, such as those of one specimen. It absorbs what they share, so
    that the wide term is left with what holds for new specimens.
    """
    wide, narrow = _compute_kernel_terms(compute_gaussian_exponents(a, b))
    wide += narrow
    return wide


def _compute_kernel_terms(exponents: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the wide and the narrow term. `exponents`, which holds −r² / 2, is overwritten."""
    narrow = np.maximum(LOCAL_WIDTH_RATIO**2 * exponents + np.log(LOCAL_WEIGHT), _MIN_EXPONENT)
    return np.exp(np.maximum(exponents, _MIN_EXPONENT, out=exponents), out=exponents), np.exp(narrow, out=narrow)


def get_max_center_count(feature_count: int) -> int:
    """Return the number of samples up to which the kernel transform is exact."""
    return min(MAX_CENTER_COUNT, max(_MAX_CENTER_VALUES // feature_count, _MIN_CENTER_COUNT))


@dataclass(frozen=True, eq=False)
class KernelExpansion:
    """Project features by y = Σⱼ k(u, centers[j]) dual_weights[j] − offsets."""

    scaling: KernelScaling
    centers: FloatArray
    """(n_centers, D), scaled."""
    dual_weights: FloatArray
    """(n_centers, d)."""
    offsets: FloatArray

    def project_features(self, x: Array, progress: Progress = NULL_PROGRESS) -> FloatArray:
        """Map features (N, D) to scores (N, d), in chunks of bounded size."""
        scores = np.empty((len(x), len(self.offsets)))

        def project_rows(rows: slice) -> None:
            values = compute_kernel(self.scaling.scale_features(x[rows]), self.centers)
            scores[rows] = values @ self.dual_weights - self.offsets

        map_parallel(project_rows, make_slices(len(x), max(_CHUNK_VALUES // max(self.centers.shape), 32)), progress)
        return scores

    def combine_axes(self, matrix: FloatArray) -> KernelExpansion:
        """Return the expansion whose scores are those of this one times `matrix`."""
        return replace(self, dual_weights=self.dual_weights @ matrix, offsets=self.offsets @ matrix)

    def compute_central_slopes(self) -> FloatArray:
        """Return ∂y/∂x at the training mean, of shape (D, d)."""
        factors = self._compute_gradient_factors(np.zeros((1, self.centers.shape[1])))[0]
        slopes = self.centers.T @ (factors[:, None] * self.dual_weights)
        return np.asarray(slopes * (self.scaling.input_scales * self.scaling.output_scales)[:, None])

    def compute_contributions(self, features: Array, direction: FloatArray) -> FloatArray:
        """Return each feature's share of (y(features) − y(mean)) · direction, by integrated gradients.

        References
        ----------
        M. Sundararajan, A. Taly and Q. Yan, "Axiomatic attribution for deep networks", ICML, 2017.
        """
        nodes, node_weights = np.polynomial.legendre.leggauss(_QUADRATURE_NODE_COUNT)
        point = self.scaling.scale_features(features)
        path = (nodes[:, None] + 1) / 2 * point
        terms = self._compute_gradient_factors(path) * (self.dual_weights @ direction) * node_weights[:, None] / 2
        return np.asarray(point * (terms.sum(axis=0) @ self.centers - terms.sum(axis=1) @ path))

    def _compute_gradient_factors(self, points: FloatArray) -> FloatArray:
        """Return g, such that the gradient of k(u, centers[j]) at u = points[i] is g[i, j] · (centers[j] − u)."""
        wide, narrow = _compute_kernel_terms(compute_gaussian_exponents(points, self.centers))
        return wide + LOCAL_WIDTH_RATIO**2 * narrow


class DualFisherSolver:
    """Solve Fisher's discriminant from the inner products of the samples, for any number of shrinkages.

    Parameters
    ----------
    gram : ndarray of shape (N, N)
        K = ΦΦᵀ, where the rows of Φ are the samples in the feature space.
    labels : EncodedLabels

    Notes
    -----
    With Sb = MᵀM, M = BᵀΦ, and Sw = AᵀA, Woodbury's identity gives (Sw + rI)⁻¹Mᵀ = (Mᵀ − Aᵀ(AAᵀ + rI)⁻¹AMᵀ) / r,
    which is a combination of the rows of Φ. The ridge r is that of `ScatterMatrices.compute_ridge`, for D ≥ N.

    References
    ----------
    G. Baudat and F. Anouar, "Generalized discriminant analysis using a kernel approach", Neural Computation, 2000.
    """

    def __init__(self, gram: FloatArray, labels: EncodedLabels) -> None:
        codes, priors = labels.codes, labels.priors
        self._gram, self._labels = gram, labels
        self._averaging = np.eye(len(labels))[codes] / labels.class_counts
        self._between = (self._averaging - labels.sample_weights[:, None]) * np.sqrt(priors)
        self._row_weights = np.sqrt(labels.scatter_weights)[codes, None]
        mean_products = gram @ self._averaging
        class_products = self._averaging.T @ mean_products
        deviations = mean_products - class_products[codes]
        self._right_side = self._row_weights * (deviations - (deviations @ priors)[:, None]) * np.sqrt(priors)
        self._within = gram - mean_products.T[codes]
        self._within -= deviations.take(codes, axis=1)
        self._within *= self._row_weights
        self._within *= self._row_weights.T
        self._between_trace = float(priors @ class_products.diagonal() - priors @ class_products @ priors)

    def solve_axes(self, shrinkage: float) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the d descending eigenvalues, the dual weights α (N, d), and the training scores Kα.

        The scores are not centered. d is 0 if the class means coincide.
        """
        ridge = _compute_ridge(float(self._within.trace()), self._between_trace, shrinkage, len(self._gram))
        solution = self._row_weights * solve_positive_definite(self._within, self._right_side, ridge)
        solution -= (self._averaging.T @ solution)[self._labels.codes]  # zero, except for rounding
        directions = (self._between - solution) / ridge
        products = self._gram @ directions
        has_distinct_means = self._between_trace > _ROUNDING_ERROR * float(self._gram.diagonal().max())
        eigenvalues, rotation = _solve_between_problem(self._between.T @ products, has_distinct_means)
        return eigenvalues, directions @ rotation, products @ rotation


def fit_kernel_expansion(
    x: Array, labels: EncodedLabels, scaling: KernelScaling, shrinkage: float, progress: Progress = NULL_PROGRESS
) -> tuple[FloatArray, KernelExpansion, FloatArray]:
    """Fit the kernel Fisher discriminant to features `x`, of shape (N, D).

    Returns
    -------
    eigenvalues : ndarray of shape (d,)
    expansion : KernelExpansion
    scores : ndarray of shape (N, d)

    Notes
    -----
    Above `get_max_center_count` samples, the axes are restricted to the span of that many centers (the Nyström
    approximation), and are fitted to about MAX_ROW_COUNT samples at most. Both subsets thin the large classes.
    """
    is_exact = len(x) <= (center_count := get_max_center_count(x.shape[1]))
    centers = scaling.scale_features(x if is_exact else x[subsample_classes(labels.codes, center_count)])
    gram = compute_kernel(centers, centers)
    progress.check_cancelled()
    if is_exact:
        eigenvalues, dual_weights, scores = DualFisherSolver(gram, labels).solve_axes(shrinkage)
    else:
        whitening = compute_nystrom_whitening(*np.linalg.eigh(gram))
        feature_map = KernelExpansion(scaling, centers, whitening, np.zeros(whitening.shape[1]))
        eigenvalues, axes = _solve_nystrom_axes(x, labels, feature_map, shrinkage, progress)
        dual_weights, scores = whitening @ axes, feature_map.combine_axes(axes).project_features(x, progress)
    offsets = labels.sample_weights @ scores
    return eigenvalues, KernelExpansion(scaling, centers, dual_weights, offsets), scores - offsets


def _solve_nystrom_axes(
    x: Array, labels: EncodedLabels, feature_map: KernelExpansion, shrinkage: float, progress: Progress
) -> tuple[FloatArray, FloatArray]:
    """Return Fisher's eigenvalues and axes on the features of `feature_map`, accumulated in chunks."""
    rows, order = subsample_classes(labels.codes, MAX_ROW_COUNT), len(feature_map.offsets)
    codes, priors = labels.codes[rows], labels.priors
    counts = np.bincount(codes)
    weights = priors / np.maximum(counts - 1, 1)
    within, means = np.zeros((order, order)), np.zeros((len(labels), order))
    for chunk in make_slices(len(rows), min(2000, _MAX_CENTER_VALUES // x.shape[1])):
        features = feature_map.project_features(x[rows[chunk]], progress)
        means += (np.eye(len(labels))[codes[chunk]] / counts).T @ features
        features *= np.sqrt(weights)[codes[chunk], None]
        within += features.T @ features
    within -= (means.T * weights * counts) @ means
    between = np.sqrt(priors)[:, None] * (means - priors @ means)
    ridge = _compute_ridge(float(within.trace()), float((between**2).sum()), shrinkage, len(rows))
    directions = solve_positive_definite(within, between.T, ridge)
    eigenvalues, rotation = _solve_between_problem(between @ directions, float((between**2).sum()) > _ROUNDING_ERROR)
    return eigenvalues, directions @ rotation


def _compute_ridge(within_trace: float, between_trace: float, shrinkage: float, divisor: int) -> float:
    trace = within_trace if within_trace > 1e-6 * between_trace else between_trace
    return max(shrinkage, MIN_KERNEL_SHRINKAGE) * max(trace, 1e-100) / divisor


def _solve_between_problem(matrix: FloatArray, has_distinct_means: bool) -> tuple[FloatArray, FloatArray]:
    """Return the descending eigenvalues λ of M Sw⁻¹ Mᵀ, and its eigenvectors divided by √λ."""
    values, vectors = np.linalg.eigh(matrix)
    order = np.flatnonzero((values > 1e-9 * abs(values[-1])) & has_distinct_means)[::-1][: len(values) - 1]
    return values[order], vectors[:, order] / np.sqrt(values[order])
