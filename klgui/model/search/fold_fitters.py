"""Fits the variants of one candidate's transform in an inner fold. The variants share their scatter matrices."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from klgui.core.fuzzy import compute_squared_distances
from klgui.core.labels import subsample_classes
from klgui.core.moments import compute_moments
from klgui.core.transforms.kernel import MIN_KERNEL_SHRINKAGE, DualFisherSolver, KernelScaling, compute_kernel
from klgui.core.transforms.kl import EQUAL_MEANS_MESSAGE, ScatterMatrices, truncate_components
from klgui.model.fitting.context import (
    build_scatter_matrices,
    choose_axis_numbers,
    get_fitted_features,
    solve_recipe_transform,
)
from klgui.model.fitting.selector import SelectedFeatures
from klgui.model.fitting.training_set import TrainingSet
from klgui.model.recipes.recipe import Recipe
from klgui.model.recipes.resolved import ResolvedRecipe
from klgui.runtime.arrays import FloatArray, IntArray
from klgui.runtime.errors import InputError
from klgui.runtime.progress import Progress

_MAX_SHARED_KERNEL_ORDER = 1000


@dataclass(frozen=True, eq=False)
class InnerFold:
    """The training and the tested samples of one inner fold."""

    training_set: TrainingSet
    test_indices: IntArray
    y_true: IntArray
    """Indices into `training_set.class_codes`."""


@dataclass(frozen=True, eq=False)
class FoldTransform:
    """One transform, fitted in one fold."""

    training_set: TrainingSet
    compute_training_scores: Callable[[], FloatArray]
    scores: FloatArray
    """Of the tested samples."""
    margins: FloatArray


type FoldFitter = Callable[[ResolvedRecipe], FoldTransform]


def make_primal_fitter(
    recipe: ResolvedRecipe, selected: SelectedFeatures, fold: InnerFold, progress: Progress
) -> FoldFitter:
    """Return a function that fits a linear variant of `recipe`, exactly as the final fit would."""
    features = get_fitted_features(selected, fold.training_set, progress)
    x_test = selected.get_values(fold.test_indices, progress)
    scatter = build_scatter_matrices(recipe, features, selected, fold.training_set, progress)
    labels = fold.training_set.get_fitted_labels(recipe.priors)
    class_means = (scatter.moments if len(scatter.labels) > 1 else compute_moments(features, labels)).class_means

    def fit_option(option: ResolvedRecipe) -> FoldTransform:
        solution = solve_recipe_transform(option, scatter)
        project = truncate_components(solution, scatter, choose_axis_numbers(option, solution))[0].project_features
        scores = project(x_test)
        margins = _compute_margins(scores, project(class_means), fold.y_true)
        return FoldTransform(fold.training_set, lambda: project(features), scores, margins)

    return fit_option


def make_kernel_fitter(
    recipe: ResolvedRecipe, selected: SelectedFeatures, fold: InnerFold, max_count: int, progress: Progress
) -> FoldFitter:
    """Return a function that fits a kernel variant of `recipe` to about `max_count` of the fold's training samples."""
    full_set, rows = fold.training_set, subsample_classes(fold.training_set.y, max_count)
    fold = replace(
        fold, training_set=replace(full_set, sample_indices=full_set.sample_indices[rows], y=full_set.y[rows])
    )
    features = get_fitted_features(selected, fold.training_set, progress)
    x_test, moments = selected.get_values(fold.test_indices, progress), compute_moments(features)

    def compute_gram_blocks(bandwidth: float) -> tuple[FloatArray, FloatArray]:
        scaling = KernelScaling.from_moments(moments, recipe.standardize, bandwidth)
        centers = scaling.scale_features(features)
        return compute_kernel(centers, centers), compute_kernel(scaling.scale_features(x_test), centers)

    return _make_dual_fitter(recipe, fold, compute_gram_blocks)


def can_share_gram(
    options: Sequence[Recipe], selections: Sequence[SelectedFeatures], folds: Sequence[InnerFold], sample_count: int
) -> bool:
    """Return whether one matrix of inner products serves all folds, and is cheaper than their scatter matrices."""
    first, transform = selections[0].extractor, options[0].transform
    has_common_features = all(
        extractor.feature_set == first.feature_set and np.array_equal(extractor.feature_indices, first.feature_indices)
        for extractor in (selected.extractor for selected in selections)
    )
    if not has_common_features or any(len(fold.training_set.propagated_y) for fold in folds):
        return False
    if transform == "kernel":
        return sample_count <= _MAX_SHARED_KERNEL_ORDER
    is_regularized = all((option.shrinkage or 0) >= MIN_KERNEL_SHRINKAGE for option in options)
    return transform == "class-means" and is_regularized and sample_count < len(first.feature_indices)


class SharedGram:
    """The inner products of all samples of a search, from which each fold takes its blocks.

    The features are scaled over all of those samples. That uses no label, and no sample outside the search.
    """

    def __init__(
        self, options: Sequence[ResolvedRecipe], selected: SelectedFeatures, indices: IntArray, progress: Progress
    ) -> None:
        self._recipe, self._indices = options[0], indices
        features = selected.get_values(indices, progress)
        scatter = ScatterMatrices(features, None, self._recipe.standardize, progress)
        self._grams = {width: self._compute_gram(scatter, width) for width in {option.bandwidth for option in options}}

    def _compute_gram(self, scatter: ScatterMatrices, bandwidth: float) -> FloatArray:
        if self._recipe.transform == "kernel":
            scaling = KernelScaling.from_moments(scatter.moments, scatter.is_standardized, bandwidth)
            points = scaling.scale_features(scatter.x)
            return compute_kernel(points, points)
        return scatter.covariance.gram_matrix

    def make_fitter(self, fold: InnerFold) -> FoldFitter:
        """Return a function that fits one of the options in `fold`."""
        train, test = (
            np.searchsorted(self._indices, part) for part in (fold.training_set.sample_indices, fold.test_indices)
        )

        def take_blocks(bandwidth: float) -> tuple[FloatArray, FloatArray]:
            columns = self._grams[bandwidth].take(train, axis=1)
            return columns[train], columns[test]

        return _make_dual_fitter(self._recipe, fold, take_blocks)


def _make_dual_fitter(
    recipe: ResolvedRecipe,
    fold: InnerFold,
    compute_gram_blocks: Callable[[float], tuple[FloatArray, FloatArray]],
) -> FoldFitter:
    """`compute_gram_blocks` maps a bandwidth to the inner products (train, train) and (test, train)."""
    labels = fold.training_set.get_fitted_labels(recipe.priors)

    @cache
    def prepare_solver(bandwidth: float) -> tuple[DualFisherSolver, FloatArray]:
        training_gram, test_gram = compute_gram_blocks(bandwidth)
        return DualFisherSolver(training_gram, labels), test_gram

    def fit_option(option: ResolvedRecipe) -> FoldTransform:
        solver, test_gram = prepare_solver(option.bandwidth)
        eigenvalues, dual_weights, training_scores = solver.solve_axes(option.shrinkage)
        if not len(eigenvalues):
            raise InputError(EQUAL_MEANS_MESSAGE)
        offsets = labels.sample_weights @ training_scores
        training_scores, scores = training_scores - offsets, test_gram @ dual_weights - offsets
        margins = _compute_margins(scores, compute_moments(training_scores, labels).class_means, fold.y_true)
        return FoldTransform(fold.training_set, lambda: training_scores, scores, margins)

    return fit_option


def _compute_margins(scores: FloatArray, class_means: FloatArray, y_true: IntArray) -> FloatArray:
    squared_distances, indices = compute_squared_distances(scores, class_means), np.arange(len(y_true))
    true_class_distance = squared_distances[indices, y_true]
    squared_distances[indices, y_true] = np.inf
    nearest_other_distance = squared_distances.min(axis=1)
    total = true_class_distance + nearest_other_distance
    return np.asarray(np.divide(nearest_other_distance, total, out=np.full(len(total), 0.5), where=total > 0))
