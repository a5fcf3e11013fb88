"""Separability criteria. Each is one entry of SEPARABILITY_CRITERIA."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from klgui.core import fuzzy
from klgui.core.labels import EncodedLabels
from klgui.core.method_info import MethodInfo
from klgui.core.transforms.kl import ScatterMatrices
from klgui.runtime.arrays import Array, FloatArray
from klgui.runtime.messages import tr
from klgui.runtime.progress import NULL_PROGRESS, Progress

SINGULAR_SHRINKAGE = 0.1


class UndefinedCriterionError(Exception):
    """Signal that a criterion is undefined on this data. The argument is the reason, as a `Message`."""


def compute_ridge_if_singular(scatter: ScatterMatrices) -> float:
    """Return the ridge of SINGULAR_SHRINKAGE if Sw is singular, and 0 otherwise."""
    sample_count, feature_count = scatter.x.shape
    is_regular = (
        feature_count <= sample_count - len(scatter.labels) and len(scatter.within_scatter.eigenvalues) == feature_count
    )
    return 0.0 if is_regular else scatter.compute_ridge(SINGULAR_SHRINKAGE)


class _CriterionTerms:
    """Cache the terms that several criteria share."""

    def __init__(self, x: Array, labels: EncodedLabels, fuzzifier: float, progress: Progress) -> None:
        self.x, self.labels, self.fuzzifier = x, labels, fuzzifier
        # Scale-invariant criteria use standardised features, for which the numerical rank is reliable.
        self.scatter = ScatterMatrices(x, labels, True, progress)
        self.within_trace = float(self.scatter.moments.within_variance.sum())
        self.between_trace = float((self.scatter.moments.between_factor**2).sum())

    @cached_property
    def fisher_eigenvalues(self) -> FloatArray:
        """The eigenvalues of Sw⁻¹Sb that can differ from zero."""
        scatter = self.scatter
        if not scatter.inverse_std.any():
            raise UndefinedCriterionError(tr("every feature is constant", code="constant_features"))
        solution = scatter.within_scatter.solve_ridge_system(
            scatter.between_factor.T, compute_ridge_if_singular(scatter)
        )
        values = np.linalg.eigvalsh(scatter.between_factor @ solution)[::-1]
        return np.asarray(np.maximum(values[: min(len(self.labels) - 1, self.x.shape[1])], 0))

    @cached_property
    def class_covariances(self) -> list[FloatArray]:
        if self.labels.class_counts.min() <= self.x.shape[1]:
            raise UndefinedCriterionError(
                tr("a class has no more samples than there are dimensions", code="class_too_small")
            )
        class_samples = (self.x[self.labels.codes == code] for code in range(len(self.labels)))
        covariances = [np.atleast_2d(np.cov(rows * self.scatter.inverse_std, rowvar=False)) for rows in class_samples]
        if any(np.linalg.matrix_rank(matrix, hermitian=True) < len(matrix) for matrix in covariances):
            raise UndefinedCriterionError(tr("the covariance of a class is singular", code="singular_covariance"))
        return covariances

    def average_pairwise_distance(self, distance: Callable[[FloatArray, FloatArray, FloatArray], float]) -> float:
        """Average distance(m_i − m_j, Σ_i, Σ_j) over all pairs of classes, with weights P_i P_j."""
        means, priors = self.scatter.moments.shifted_class_means * self.scatter.inverse_std, self.labels.priors
        pairs, values = list(combinations(range(len(means)), 2)), []
        for i, j in pairs:
            self.scatter.progress.check_cancelled()
            values.append(distance(means[i] - means[j], self.class_covariances[i], self.class_covariances[j]))
        return float(np.average(values, weights=[priors[i] * priors[j] for i, j in pairs]))


def _compute_j3(terms: _CriterionTerms) -> float:
    if terms.x.shape[1] >= len(terms.labels) or terms.fisher_eigenvalues[-1] <= 1e-12 * terms.fisher_eigenvalues[0]:
        raise UndefinedCriterionError(
            tr("the class means span fewer dimensions than there are, so det Sb is 0", code="singular_between_scatter")
        )
    return float(np.log(terms.fisher_eigenvalues).sum())


def _compute_j4(terms: _CriterionTerms) -> float:
    if not terms.within_trace:
        raise UndefinedCriterionError(tr("there is no spread within classes", code="zero_within_scatter"))
    return terms.between_trace / terms.within_trace


def _compute_bhattacharyya(delta: FloatArray, sigma_1: FloatArray, sigma_2: FloatArray) -> float:
    """Compute ⅛ ΔᵀM⁻¹Δ + ½ ln(det M / √(det Σ₁ det Σ₂)), with M = (Σ₁ + Σ₂)/2."""
    pooled = (sigma_1 + sigma_2) / 2
    log_dets = np.linalg.slogdet([pooled, sigma_1, sigma_2]).logabsdet
    return float(delta @ np.linalg.solve(pooled, delta) / 8 + (log_dets[0] - (log_dets[1] + log_dets[2]) / 2) / 2)


def _compute_divergence(delta: FloatArray, sigma_1: FloatArray, sigma_2: FloatArray) -> float:
    """Compute ½ tr(Σ₁⁻¹Σ₂ + Σ₂⁻¹Σ₁ − 2I) + ½ Δᵀ(Σ₁⁻¹ + Σ₂⁻¹)Δ."""
    outer = np.outer(delta, delta)
    ratio_sum = np.linalg.solve(sigma_1, sigma_2 + outer) + np.linalg.solve(sigma_2, sigma_1 + outer)
    return float(np.trace(ratio_sum) / 2 - len(delta))


@dataclass(frozen=True)
class SeparabilityCriterion(MethodInfo):
    """Describe a criterion, and compute it from the shared terms."""

    compute_value: Callable[[_CriterionTerms], float]


SEPARABILITY_CRITERIA = {
    "J1": SeparabilityCriterion("J1", tr("tr(Sw + Sb): the total spread."), lambda t: t.within_trace + t.between_trace),
    "J2": SeparabilityCriterion(
        "J2", tr("tr(Sw⁻¹Sb): spread between classes over spread within."), lambda t: float(t.fisher_eigenvalues.sum())
    ),
    "J3": SeparabilityCriterion("J3", tr("ln(det Sb / det Sw): the same as a ratio of volumes."), _compute_j3),
    "J4": SeparabilityCriterion("J4", tr("tr Sb / tr Sw: the same as a ratio of totals."), _compute_j4),
    "J5": SeparabilityCriterion(
        "J5",
        tr("det(Sw + Sb) / det Sw: total volume over volume within."),
        lambda t: float(np.prod(1 + t.fisher_eigenvalues)),
    ),
    "bhattacharyya": SeparabilityCriterion(
        tr("Bhattacharyya"),
        tr("How little Gaussian classes overlap, averaged over pairs."),
        lambda t: t.average_pairwise_distance(_compute_bhattacharyya),
    ),
    "divergence": SeparabilityCriterion(
        tr("Divergence"),
        tr("The symmetric Kullback-Leibler distance of Gaussian classes, averaged over pairs."),
        lambda t: t.average_pairwise_distance(_compute_divergence),
    ),
    "fuzzy": SeparabilityCriterion(
        tr("Fuzzy F"),
        tr("The mean membership of samples in their own class."),
        lambda t: fuzzy.compute_fuzzy_criterion(t.x, t.labels, t.fuzzifier),
    ),
}


class SeparabilityScores(dict[str, float]):
    """Map each criterion name to its value. An undefined one is NaN, and has an entry in `reasons`."""

    reasons: dict[str, str]


def compute_separability(
    x: Array, labels: EncodedLabels, fuzzifier: float = fuzzy.DEFAULT_FUZZIFIER, progress: Progress = NULL_PROGRESS
) -> SeparabilityScores:
    """Compute every criterion of SEPARABILITY_CRITERIA.

    Parameters
    ----------
    x : ndarray of shape (N, D)
    labels : EncodedLabels
    fuzzifier : float
        For the fuzzy criterion.

    Notes
    -----
    Sw = Σ P_i Σ_i and Sb = Σ P_i (m_i − m)(m_i − m)ᵀ. A singular Sw is regularised with SINGULAR_SHRINKAGE.

    References
    ----------
    K. Fukunaga, "Introduction to Statistical Pattern Recognition", second edition, 1990.
    """
    terms, scores = _CriterionTerms(x, labels, fuzzifier, progress), SeparabilityScores()
    scores.reasons = {}
    for name, criterion in SEPARABILITY_CRITERIA.items():
        try:
            with np.errstate(over="ignore"):
                scores[name] = float(criterion.compute_value(terms))
        except UndefinedCriterionError as error:
            scores[name], scores.reasons[name] = np.nan, error.args[0]
    return scores
