"""Classifiers in the projected space. Each is one entry of CLASSIFIER_METHODS."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from klgui.core.fuzzy import compute_squared_distances
from klgui.core.labels import EncodedLabels
from klgui.core.method_info import MethodInfo
from klgui.core.moments import FeatureMoments, compute_moments
from klgui.runtime.arrays import FloatArray, IntArray
from klgui.runtime.messages import tr
from klgui.runtime.parallel import make_slices, map_parallel
from klgui.runtime.progress import NULL_PROGRESS, Progress

MAX_MINKOWSKI_ORDER = 20
"""Higher powers of typical differences overflow or underflow a float."""

_BLOCK_VALUES = 2**20
_MAX_TREE_DIMENSIONS = 10  # beyond them, a tree prunes nothing and one matrix product is faster
_MAX_COORDINATE = 1e14  # in units of the training set's scale; its highest power is still finite


@dataclass(frozen=True)
class DistanceMetric(MethodInfo):
    """Describe a distance as a Minkowski distance, optionally between normalised vectors."""

    minkowski_order: float | None
    """None means that the recipe's `order` applies."""
    is_angular: bool = False


DISTANCE_METRICS = {
    "euclidean": DistanceMetric(tr("Euclidean"), tr("The straight-line distance."), 2),
    "cityblock": DistanceMetric(tr("City block"), tr("The sum of the differences along the axes."), 1),
    "chebyshev": DistanceMetric(tr("Chebyshev"), tr("The largest difference along any axis."), np.inf),
    "minkowski": DistanceMetric(
        tr("Minkowski"), tr("The s-th root of the summed s-th powers of the differences."), None
    ),
    "cosine": DistanceMetric(
        tr("Cosine"), tr("The angle between two points, seen from the centre."), 2, is_angular=True
    ),
}

THRESHOLD_METHODS = {
    "midpoint": MethodInfo(tr("Midpoint"), tr("Halfway between the two class means.")),
    "weighted": MethodInfo(tr("Weighted"), tr("The mean of all samples, which lies nearer the larger class.")),
    "spread": MethodInfo(tr("Spread"), tr("Divides the gap between the means in proportion to the classes' scatter.")),
}


@dataclass(frozen=True, eq=False)
class Classifier:
    """Hold a fitted decision rule. Fields that its method does not use are empty."""

    name: str
    class_means: FloatArray
    thresholds: dict[str, float]
    """On the first axis, when there are two classes."""
    threshold_name: str = "midpoint"
    minkowski_order: float = 2.0
    is_angular: bool = False
    neighbour_count: int = 1
    training_scores: FloatArray = field(default_factory=lambda: np.empty((0, 0)))
    training_codes: IntArray = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    vote_weights: FloatArray = field(default_factory=lambda: np.empty(0))
    """P_i / n_i: the weight of a neighbour of each class, so that the vote follows the priors."""
    discriminant_weights: FloatArray = field(default_factory=lambda: np.empty((0, 0)))
    """(1 + d, c) linear discriminant functions, constant first."""

    def predict_codes(self, scores: FloatArray, progress: Progress = NULL_PROGRESS) -> IntArray:
        """Predict the class codes (N,) of projected samples (N, d)."""
        predict_block = CLASSIFIER_METHODS[self.name].make_predict_function(self)
        comparison_count = len(self.training_scores) // 4 if self.training_scores.shape[1] > _MAX_TREE_DIMENSIONS else 0
        values_per_row = max(self.class_means.shape) if self.minkowski_order == 2 else self.class_means.size
        blocks = make_slices(len(scores), min(4096, _BLOCK_VALUES // max(values_per_row, comparison_count)))
        code_blocks = map_parallel(lambda rows: predict_block(scores[rows]), blocks, progress)
        return np.concatenate([np.empty(0, dtype=np.intp), *code_blocks])

    def predict_by_threshold(self, scores: FloatArray, threshold: str) -> IntArray:
        """Predict one of two classes from the first axis, with the named entry of `thresholds`."""
        side = np.sign(self.class_means[1, 0] - self.class_means[0, 0])
        return np.asarray(side * (scores[:, 0] - self.thresholds[threshold]) > 0, dtype=np.intp)

    def normalize_scores(self, points: FloatArray) -> FloatArray:
        """Rescale points for distance computation. For an angular distance, project them on the unit sphere."""
        if self.is_angular:
            return np.asarray(points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-300))
        return np.asarray(np.clip(points / self._scale, -_MAX_COORDINATE, _MAX_COORDINATE))

    @cached_property
    def _scale(self) -> float:
        """The largest training magnitude, as a power of two so that dividing by it keeps ties."""
        magnitude = max(np.abs(self.class_means).max(), np.abs(self.training_scores).max(initial=0))
        return float(2.0 ** np.frexp(magnitude)[1])


PredictFunction = Callable[[FloatArray], IntArray]


def _make_nearest_mean_predictor(rule: Classifier) -> PredictFunction:
    means, order = rule.normalize_scores(rule.class_means), rule.minkowski_order
    if order == 2:
        return lambda scores: compute_squared_distances(rule.normalize_scores(scores), means).argmin(axis=1)
    return lambda scores: np.linalg.norm(rule.normalize_scores(scores)[:, None] - means, order, axis=2).argmin(axis=1)


def _make_neighbor_search(points: FloatArray, count: int, order: float) -> Callable[[FloatArray], IntArray]:
    """Return a function that gives the indices of each query's `count` nearest points, nearest first."""
    if order != 2 or points.shape[1] <= _MAX_TREE_DIMENSIONS:
        from scipy.spatial import KDTree

        tree = KDTree(points)
        return lambda queries: np.asarray(tree.query(queries, np.arange(1, count + 1), p=order)[1])
    origin = points.mean(axis=0)
    centered = points - origin
    half_norms = np.einsum("ij,ij->i", centered, centered) / 2

    def find_neighbors(queries: FloatArray) -> IntArray:
        distances = half_norms - (queries - origin) @ centered.T
        nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
        return np.take_along_axis(nearest, np.take_along_axis(distances, nearest, 1).argsort(axis=1), 1)

    return find_neighbors


def _make_neighbor_predictor(rule: Classifier) -> PredictFunction:
    points = rule.normalize_scores(rule.training_scores)
    find_neighbors = _make_neighbor_search(points, rule.neighbour_count, rule.minkowski_order)

    def predict_block(scores: FloatArray) -> IntArray:
        codes = rule.training_codes[find_neighbors(rule.normalize_scores(scores))]
        votes = np.zeros((len(scores), len(rule.class_means)))
        for rank, column in enumerate(codes.T):  # a tie goes to the class of the nearer neighbour
            votes[np.arange(len(scores)), column] += rule.vote_weights[column] * (1 + 1e-9 * 0.5**rank)
        return np.asarray(votes.argmax(axis=1))

    return predict_block


def _make_linear_predictor(rule: Classifier) -> PredictFunction:
    weights = rule.discriminant_weights
    return lambda scores: (weights[0] + scores @ weights[1:]).argmax(axis=1)


def _store_training_samples(rule: Classifier, scores: FloatArray, moments: FeatureMoments) -> Classifier:
    labels = moments.labels
    return replace(
        rule,
        neighbour_count=min(rule.neighbour_count, len(scores)),
        training_scores=scores,
        training_codes=labels.codes,
        vote_weights=labels.priors / labels.class_counts,
    )


def _fit_least_squares(rule: Classifier, scores: FloatArray, moments: FeatureMoments) -> Classifier:
    """Fit linear functions to one-hot targets by least squares, with sample weights P_i / n_i."""
    labels, center = moments.labels, moments.prior_weighted_mean
    weighted = (scores - center) * moments.inverse_std * np.sqrt(labels.sample_weights)[:, None]
    targets = labels.priors[:, None] * (moments.class_means - center) * moments.inverse_std
    slopes = np.linalg.lstsq(weighted.T @ weighted, targets.T)[0] * moments.inverse_std[:, None]
    return replace(rule, discriminant_weights=np.vstack([labels.priors - center @ slopes, slopes]))


@dataclass(frozen=True)
class ClassifierMethod(MethodInfo):
    """Describe a classifier, with its functions for fitting and prediction."""

    make_predict_function: Callable[[Classifier], PredictFunction]
    fit_parameters: Callable[[Classifier, FloatArray, FeatureMoments], Classifier] = lambda rule, scores, moments: rule
    setting_names: tuple[str, ...] = ()
    """The recipe's settings that apply to it."""
    is_binary_only: bool = False


CLASSIFIER_METHODS = {
    "nearest-mean": ClassifierMethod(
        tr("Nearest class mean"),
        tr("Gives each sample the class whose mean is nearest."),
        _make_nearest_mean_predictor,
        setting_names=("distance",),
        report_template=tr("Samples were classified by the nearest class mean."),
    ),
    "neighbours": ClassifierMethod(
        tr("Nearest neighbours"),
        tr("Lets the nearest training samples vote, which suits classes of any shape."),
        _make_neighbor_predictor,
        _store_training_samples,
        setting_names=("distance", "neighbours"),
        report_template=tr("Samples were classified by a vote of the nearest neighbours (k = {r.neighbours})."),
    ),
    "least-squares": ClassifierMethod(
        tr("Least squares"),
        tr("Fits one linear function to each class, and takes the largest."),
        _make_linear_predictor,
        _fit_least_squares,
        report_template=tr("Samples were classified by linear discriminant functions fitted by least squares."),
    ),
    "threshold": ClassifierMethod(
        tr("Threshold"),
        tr("Cuts the first axis at one value."),
        lambda rule: lambda scores: rule.predict_by_threshold(scores, rule.threshold_name),
        setting_names=("threshold",),
        is_binary_only=True,
        report_template=tr("Samples were classified by a threshold on the first axis (rule: {threshold})."),
    ),
}


def fit_classifier(
    name: str,
    scores: FloatArray,
    labels: EncodedLabels,
    distance: str = "euclidean",
    order: float = 3.0,
    neighbours: int = 1,
    threshold: str = "midpoint",
) -> Classifier:
    """Fit a classifier to projected samples.

    Parameters
    ----------
    name : str
        A key of CLASSIFIER_METHODS.
    scores : ndarray of shape (N, d)
    labels : EncodedLabels
    distance : str
        A key of DISTANCE_METRICS.
    order : float
        The order of the "minkowski" distance.
    neighbours : int
        The number of neighbours that vote, limited to N.
    threshold : str
        A key of THRESHOLD_METHODS.
    """
    moments, metric = compute_moments(scores, labels), DISTANCE_METRICS[distance]
    thresholds = _compute_thresholds(moments) if len(labels) == 2 else {}
    order = metric.minkowski_order or order
    rule = Classifier(name, moments.class_means, thresholds, threshold, order, metric.is_angular, neighbours)
    return CLASSIFIER_METHODS[name].fit_parameters(rule, scores, moments)


def _compute_thresholds(moments: FeatureMoments) -> dict[str, float]:
    """Compute (ȳ₁ + ȳ₂)/2, (n₁ȳ₁ + n₂ȳ₂)/(n₁ + n₂) and ȳ₁ + (ȳ₂ − ȳ₁) · S₁/(S₁ + S₂), for sums of squares S."""
    (first, second), squares = moments.class_means[:, 0], moments.sums_of_squares[:, 0]
    fraction = squares[0] / squares.sum() if squares.sum() else 0.5
    values = ((first + second) / 2, moments.mean[0], first + (second - first) * fraction)
    return dict(zip(THRESHOLD_METHODS, map(float, values), strict=True))
