"""The Karhunen-Loève transforms. Each is one entry of TRANSFORM_METHODS."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from klgui.core.labels import EncodedLabels
from klgui.core.method_info import MethodInfo
from klgui.core.moments import compute_moments
from klgui.core.transforms.kernel import KernelExpansion, KernelScaling, fit_kernel_expansion
from klgui.core.transforms.lapack import SymmetricEigensolver
from klgui.core.transforms.projection import Projection
from klgui.core.transforms.scatter_matrix import ScatterMatrix, compute_centered_product
from klgui.runtime.arrays import Array, FloatArray
from klgui.runtime.deferred_array import DeferredArray
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr
from klgui.runtime.progress import NULL_PROGRESS, Progress

EQUAL_MEANS_MESSAGE = tr(
    "All classes have the same mean, so no axis separates them. Try transform=covariance.", code="equal_class_means"
)
_SIGN_TOLERANCE = 1e-6
_MIN_SHRINKAGE = 1e-9  # a smaller ridge is lost in the rounding of Sw


class ScatterMatrices:
    """Hold training samples, and build each of their scatter matrices once, whatever the shrinkage.

    Parameters
    ----------
    x : ndarray of shape (N, D)
    labels : EncodedLabels or None
        None puts all samples in one class.
    standardize : bool
        Whether to divide each feature by its standard deviation.
    progress : Progress
    """

    def __init__(
        self, x: Array, labels: EncodedLabels | None, standardize: bool, progress: Progress = NULL_PROGRESS
    ) -> None:
        self.x, self.is_standardized, self.progress = x, standardize, progress
        self.moments = compute_moments(x, labels)
        self.labels = self.moments.labels
        self.inverse_std = self.moments.inverse_std if standardize else np.ones(x.shape[1])

    @cached_property
    def covariance(self) -> ScatterMatrix:
        return self._build_total_scatter(self.moments.mean, max(len(self.x) - 1, 1))

    @cached_property
    def autocorrelation(self) -> ScatterMatrix:
        return self._build_total_scatter(np.zeros(self.x.shape[1]), len(self.x))

    @cached_property
    def within_scatter(self) -> ScatterMatrix:
        weights = np.sqrt(self.labels.scatter_weights)
        centers, rank = self.moments.class_means, len(self.x) - len(self.labels)
        return ScatterMatrix(self.x, self.labels.codes, centers, weights, self.inverse_std, rank, self.progress)

    @cached_property
    def between_factor(self) -> FloatArray:
        """M (c, D), such that Sb = MᵀM."""
        return self.moments.between_factor * self.inverse_std

    def compute_ridge(self, shrinkage: float) -> float:
        """Return shrinkage · tr(Sw) / min(N, D), to add to the diagonal of Sw. tr(Sb) replaces a zero tr(Sw)."""
        within = float(self.moments.within_variance @ self.inverse_std**2)
        between = float((self.between_factor**2).sum())
        shrinkage = shrinkage and max(shrinkage, _MIN_SHRINKAGE)
        return shrinkage * (within if within > 1e-14 * between else between) / int(min(self.x.shape))

    def _build_total_scatter(self, center: FloatArray, divisor: int) -> ScatterMatrix:
        codes, weights = EncodedLabels.make_single_class(len(self.x)).codes, np.array([divisor**-0.5])
        return ScatterMatrix(self.x, codes, np.array([center]), weights, self.inverse_std, divisor, self.progress)


@dataclass(frozen=True, eq=False)
class EigenSolution:
    """Hold a solved transform, before truncation."""

    spectrum: FloatArray | DeferredArray
    mean: FloatArray
    compute_leading_axes: Callable[[int], FloatArray]
    """The first columns of W. On wide data each costs a product, so they are computed on request."""
    compute_leading_scores: Callable[[int], FloatArray] | None = None
    """The training samples on those axes, if the solution already contains them."""
    kernel: KernelExpansion | None = None
    count_leading_axes: Callable[[int], int] | None = None
    """min(count, rank), without computing a deferred `spectrum`."""

    @property
    def eigenvalues(self) -> FloatArray:
        return np.asarray(self.spectrum)


def truncate_components(
    solution: EigenSolution, scatter: ScatterMatrices, axis_numbers: tuple[int, ...]
) -> tuple[Projection, FloatArray | None]:
    """Build the projection on some axes. The sign of each makes its first largest loading positive.

    Parameters
    ----------
    solution : EigenSolution
    scatter : ScatterMatrices
        The training data of `solution`.
    axis_numbers : tuple of int
        1-based indices of the d axes to keep.

    Returns
    -------
    projection : Projection
    scores : ndarray of shape (N, d) or None
        The training scores, if the solution already contains them.
    """
    indices = np.array(axis_numbers) - 1
    axes = solution.compute_leading_axes(max(axis_numbers))[:, indices]
    signs = compute_axis_signs(axes)
    kernel = solution.kernel and solution.kernel.combine_axes(np.eye(len(solution.eigenvalues))[:, indices] * signs)
    fields = solution.mean, scatter.inverse_std, axes * signs, scatter.moments.mean, kernel
    projection = Projection(solution.spectrum, axis_numbers, *fields)
    compute_scores = solution.compute_leading_scores
    return projection, compute_scores(max(axis_numbers))[:, indices] * signs if compute_scores else None


def compute_axis_signs(axes: FloatArray) -> FloatArray:
    """Return the factor, 1 or −1, that makes the first largest loading of each column of `axes` positive."""
    magnitudes = np.abs(axes)
    largest_indices = (magnitudes >= magnitudes.max(axis=0) * (1 - _SIGN_TOLERANCE)).argmax(axis=0)
    return np.asarray(np.where(axes[largest_indices, np.arange(axes.shape[1])] < 0, -1.0, 1.0))


def count_required_dimensions(eigenvalues: FloatArray, alpha: float) -> int:
    """Return the smallest d for which (λ₁ + … + λ_d) / Σλ ≥ alpha."""
    if alpha >= 1:
        return len(eigenvalues)
    return int(np.searchsorted(np.cumsum(eigenvalues) / eigenvalues.sum(), alpha - 1e-12)) + 1


def _solve_covariance(scatter: ScatterMatrices, shrinkage: float, components: int) -> EigenSolution:
    return _solve_principal_axes(scatter.covariance, scatter.moments.mean)


def _solve_autocorrelation(scatter: ScatterMatrices, shrinkage: float, components: int) -> EigenSolution:
    return _solve_principal_axes(scatter.autocorrelation, np.zeros(scatter.x.shape[1]))


def _solve_principal_axes(matrix: ScatterMatrix, mean: FloatArray) -> EigenSolution:
    compute_scores = matrix.compute_scores if matrix.is_wide else None
    compute_axes, count_axes = matrix.compute_leading_eigenvectors, matrix.count_leading_eigenvectors
    return EigenSolution(matrix.spectrum, mean, compute_axes, compute_scores, count_leading_axes=count_axes)


def compute_within_eigenpairs(scatter: ScatterMatrices, shrinkage: float) -> tuple[FloatArray, FloatArray]:
    """Return the unit eigenvectors (D, r) and the eigenvalues (r,) of the shrunken Sw, in the span of the samples."""
    ridge, between = scatter.compute_ridge(shrinkage), scatter.between_factor
    vectors, variances = scatter.within_scatter.compute_eigenvectors(), scatter.within_scatter.eigenvalues + ridge
    if ridge > 0:
        # Outside the span of Sw every direction is an eigenvector; only those in the span of Sb have a non-zero ratio.
        _, singular_values, null_axes = np.linalg.svd(between - between @ vectors @ vectors.T, full_matrices=False)
        null_axes = null_axes[singular_values > 1e-6 * np.linalg.norm(between)]
        vectors, variances = np.hstack([vectors, null_axes.T]), np.append(variances, np.full(len(null_axes), ridge))
    return vectors, variances


def _solve_within_class(scatter: ScatterMatrices, shrinkage: float, components: int) -> EigenSolution:
    """Rank the unit eigenvectors u of Sw, with eigenvalues λ, by uᵀSb u / λ."""
    vectors, variances = compute_within_eigenpairs(scatter, shrinkage)
    ratios = ((scatter.between_factor @ vectors) ** 2).sum(axis=0) / variances
    order = np.argsort(-ratios, kind="stable")[: len(ratios) if ratios.any() else 0]
    return EigenSolution(ratios[order], scatter.moments.prior_weighted_mean, lambda count: vectors[:, order[:count]])


def _solve_class_means(scatter: ScatterMatrices, shrinkage: float, components: int) -> EigenSolution:
    """Solve Fisher's discriminant: W = BV, where B whitens Sw and V holds the eigenvectors of BᵀSb B."""
    # With Sb = MᵀM, the c × c matrix M Sw⁻¹ Mᵀ has the eigenvalues of BᵀSb B, so no whitening is formed.
    ridge, between = scatter.compute_ridge(shrinkage), scatter.between_factor
    if ridge > 0:
        directions = scatter.within_scatter.solve_ridge_system(between.T, ridge)
    else:
        vectors = scatter.within_scatter.compute_eigenvectors()
        directions = vectors @ (between @ vectors / scatter.within_scatter.eigenvalues).T
    eigensolver = SymmetricEigensolver(between @ directions)
    values = eigensolver.eigenvalues[: min(len(between) - 1, len(directions))]
    values = values[values > 1e-12 * values[:1].sum()]
    axes = directions @ (eigensolver.compute_eigenvectors(len(values)) / np.sqrt(values))
    return EigenSolution(values, scatter.moments.prior_weighted_mean, lambda count: axes[:, :count])


def reduce_to_principal_components(scatter: ScatterMatrices, components: int) -> tuple[FloatArray, ScatterMatrices]:
    """Return the leading `components` principal axes, as columns, and the scatter of the samples on them."""
    pca_axes = scatter.covariance.compute_eigenvectors(components)
    weights = pca_axes * scatter.inverse_std[:, None]
    reduced = compute_centered_product(scatter.x, scatter.moments.mean, weights, scatter.progress)
    return pca_axes, ScatterMatrices(reduced, scatter.labels, False, scatter.progress)


def _solve_enhanced_fisher(scatter: ScatterMatrices, shrinkage: float, components: int) -> EigenSolution:
    """Solve Fisher's discriminant in the space of the leading `components` principal components."""
    pca_axes, reduced_scatter = reduce_to_principal_components(scatter, components)
    fisher, mean = _solve_class_means(reduced_scatter, shrinkage, components), scatter.moments.prior_weighted_mean
    return EigenSolution(fisher.eigenvalues, mean, lambda count: pca_axes @ fisher.compute_leading_axes(count))


def _solve_kernel_fisher(scatter: ScatterMatrices, shrinkage: float, bandwidth: float) -> EigenSolution:
    """Solve Fisher's discriminant in the feature space of the kernel. The axes are the slopes at the mean."""
    scaling = KernelScaling.from_moments(scatter.moments, scatter.is_standardized, bandwidth)
    eigenvalues, kernel, scores = fit_kernel_expansion(scatter.x, scatter.labels, scaling, shrinkage, scatter.progress)
    axes = kernel.compute_central_slopes() / np.where(scatter.inverse_std > 0, scatter.inverse_std, 1)[:, None]
    return EigenSolution(eigenvalues, scaling.mean, lambda n: axes[:, :n], lambda n: scores[:, :n], kernel)


@dataclass(frozen=True)
class TransformMethod(MethodInfo):
    """Describe a transform, and solve it from (scatter matrices, shrinkage, components or bandwidth)."""

    solve_eigenproblem: Callable[[ScatterMatrices, float, Any], EigenSolution]
    is_supervised: bool = False
    is_orthogonal: bool = False
    uses_components: bool = False
    """Whether `components` applies."""
    uses_kernel: bool = False
    """Whether the transform is nonlinear, and `bandwidth` applies."""


TRANSFORM_METHODS = {
    "class-means": TransformMethod(
        tr("Fisher (class means)"),
        tr("Finds the axes on which the class means lie furthest apart for the spread within the classes."),
        _solve_class_means,
        is_supervised=True,
        report_template=tr(
            "The features were projected by the Karhunen-Loève transform of the class means after whitening the "
            "within-class scatter (Fisher's discriminant)."
        ),
    ),
    "efm": TransformMethod(
        tr("Enhanced Fisher (EFM)"),
        tr("Reduces to the main components first, then finds Fisher's axes among them."),
        _solve_enhanced_fisher,
        is_supervised=True,
        uses_components=True,
        report_template=tr(
            "The features were projected by the Karhunen-Loève transform of the class means after reduction to "
            "{r.components} principal components and whitening of the within-class scatter (the enhanced Fisher "
            "model)."
        ),
    ),
    "kernel": TransformMethod(
        tr("Kernel Fisher"),
        tr("Finds Fisher's axes after a nonlinear map, so that the boundaries between classes can curve."),
        _solve_kernel_fisher,
        is_supervised=True,
        uses_kernel=True,
        report_template=tr(
            "The features were clipped softly at 3 standard deviations, and projected by the Karhunen-Loève "
            "transform of the class means in the feature space of a two-scale Gaussian kernel of bandwidth "
            "{r.bandwidth:g} (kernel Fisher discriminant)."
        ),
    ),
    "within-class": TransformMethod(
        tr("Within-class axes"),
        tr("Takes the axes of the spread within classes, ranked by how well each separates the class means."),
        _solve_within_class,
        is_supervised=True,
        is_orthogonal=True,
        report_template=tr(
            "The features were projected by the Karhunen-Loève transform of the within-class scatter, with axes "
            "ranked by their between-class scatter."
        ),
    ),
    "covariance": TransformMethod(
        tr("PCA"),
        tr("Finds the axes of largest variance, without looking at the labels."),
        _solve_covariance,
        is_orthogonal=True,
        report_template=tr(
            "The features were projected by the Karhunen-Loève transform of the covariance matrix (principal "
            "component analysis)."
        ),
    ),
    "autocorrelation": TransformMethod(
        tr("Autocorrelation"),
        tr("Finds the axes of largest mean square, like PCA but with nothing subtracted."),
        _solve_autocorrelation,
        is_orthogonal=True,
        report_template=tr(
            "The features were projected by the Karhunen-Loève transform of the autocorrelation matrix."
        ),
    ),
}


def solve_kl_transform(
    name: str, scatter: ScatterMatrices, shrinkage: float = 0.0, components: int = 0, bandwidth: float = 2.0
) -> EigenSolution:
    """Solve the eigenproblem of a Karhunen-Loève transform.

    Parameters
    ----------
    name : str
        A key of TRANSFORM_METHODS.
    scatter : ScatterMatrices
    shrinkage : float
        Regularisation of Sw in the supervised transforms; see `ScatterMatrices.compute_ridge`.
    components : int
        The number of principal components that "efm" keeps before Fisher's discriminant.
    bandwidth : float
        The width of "kernel", relative to the root mean square distance between samples.

    Returns
    -------
    EigenSolution
        With at least one eigenvalue, in descending order. InputError is raised if there is none.

    References
    ----------
    R. A. Fisher, "The use of multiple measurements in taxonomic problems", 1936.
    C. Liu and H. Wechsler, "Enhanced Fisher linear discriminant models for face recognition", 1998.
    """
    if name != "autocorrelation" and not scatter.moments.inverse_std.any():
        raise InputError(
            "Every feature has the same value in all samples, so there is nothing to project.", code="constant_features"
        )
    method = TRANSFORM_METHODS[name]
    solution = method.solve_eigenproblem(scatter, shrinkage, bandwidth if method.uses_kernel else components)
    if isinstance(solution.spectrum, DeferredArray) or len(solution.spectrum):  # a deferred one is never empty
        return solution
    if not method.is_supervised:
        raise InputError("Every feature is zero or constant, so there is nothing to project.", code="zero_features")
    if shrinkage == 0 and scatter.between_factor.any():
        raise InputError(
            "transform={name} has no axes with shrinkage=0: the class means differ only in directions of zero "
            "within-class variance. Set a shrinkage above 0.",
            code="shrinkage_required",
            name=name,
        )
    raise InputError(EQUAL_MEANS_MESSAGE)
