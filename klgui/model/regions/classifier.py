"""From local statistics to class probabilities: feature weights, a K-L transform and a perceptron."""

from dataclasses import dataclass, replace

import numpy as np

from klgui.core.classifiers.perceptron import Perceptron, compute_softmax, fit_perceptron
from klgui.core.labels import EncodedLabels
from klgui.core.moments import compute_moments
from klgui.core.transforms.kl import ScatterMatrices, solve_kl_transform, truncate_components
from klgui.core.transforms.projection import Projection
from klgui.model.regions.pixels import list_region_features
from klgui.runtime.arrays import FloatArray
from klgui.runtime.errors import InputError
from klgui.runtime.parallel import limit_blas_threads

_MAX_AXIS_COUNT = 32
_MAX_FINE_RATIO, _MAX_COARSE_RATIO = 64.0, 4.0
"""The limit of the Fisher ratio at level 0, and the least limit at any level."""
_SCORE_EXPONENT = 0.75
_LEVEL_EXPONENT = 0.4
_WEIGHT_DECAY = 0.007
_PRIOR_STEP_COUNT = 2
_MIN_PRIOR = 0.01


@dataclass(frozen=True, eq=False)
class PixelClassifier:
    """Classify pixels by their local statistics."""

    feature_scores: FloatArray
    """The Fisher ratio of each feature."""
    projection: Projection
    perceptron: Perceptron
    """On the projection's scores, with the class priors in its output biases."""

    def compute_logits(self, features: FloatArray) -> FloatArray:
        """Map (n, features) values to (classes, n) logits."""
        return self.perceptron.compute_logits(self.projection.project_features(features).T.astype(np.float32))


def fit_pixel_classifier(features: FloatArray, labels: EncodedLabels, background: FloatArray) -> PixelClassifier:
    """Fit a classifier to painted pixels.

    Parameters
    ----------
    features : ndarray of shape (n, D)
    labels : EncodedLabels
    background : ndarray of shape (m, D)
        The features of random pixels.

    Notes
    -----
    Each standardized feature is weighted by a power of its Fisher ratio. Coarse features get less weight, since a
    stroke holds few independent values of them. For that reason too the limit on the ratio falls fourfold with each
    level, so that a clear difference in color outweighs the chance differences of many coarse features.
    The K-L transform of the weighted covariance gives the axes.

    The length of the strokes says nothing about the area of a class. So the perceptron is fitted with equal priors,
    and the priors are then estimated on `background`, by EM steps that stop early because the probabilities are not
    calibrated.

    References
    ----------
    M. Saerens, P. Latinne and C. Decaestecker, "Adjusting the outputs of a classifier to new a priori probabilities",
    2002.
    """
    with limit_blas_threads():
        moments = compute_moments(features, labels)
        between = (moments.between_factor**2).sum(axis=0) * moments.inverse_std**2
        ratios = between / np.maximum(moments.within_variance * moments.inverse_std**2, 1e-6)
        levels = np.resize([feature.output_level for feature in list_region_features()], len(ratios))
        max_ratios = np.maximum(_MAX_FINE_RATIO * 4.0**-levels, _MAX_COARSE_RATIO)
        weights = np.minimum(ratios, max_ratios) ** _SCORE_EXPONENT * 2.0 ** (-_LEVEL_EXPONENT * levels)
        if not weights.any():
            raise InputError(
                "The image is the same under the strokes of all classes. Paint on regions that differ.",
                code="regions_indistinguishable",
            )
        scatter = ScatterMatrices(features, None, standardize=True)
        scatter.inverse_std = scatter.inverse_std * weights * np.sqrt(_MAX_AXIS_COUNT / (weights**2).sum())
        solution = solve_kl_transform("covariance", scatter)
        axis_numbers = tuple(range(1, min(_MAX_AXIS_COUNT, len(solution.eigenvalues)) + 1))
        projection, _ = truncate_components(solution, scatter, axis_numbers)
        perceptron = fit_perceptron(projection.project_features(features).astype(np.float32), labels, _WEIGHT_DECAY)
        logits = PixelClassifier(ratios, projection, perceptron).compute_logits(background)
    log_priors = np.zeros_like(perceptron.output_biases)
    for _ in range(_PRIOR_STEP_COUNT):
        log_priors = np.log(compute_softmax(logits + log_priors).mean(axis=1, keepdims=True) + _MIN_PRIOR)
    return PixelClassifier(ratios, projection, replace(perceptron, output_biases=perceptron.output_biases + log_priors))
