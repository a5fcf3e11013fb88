"""Fitting a recipe to a data set."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from klgui.core.selection import criteria
from klgui.core.transforms.kl import TRANSFORM_METHODS
from klgui.data.dataset import Dataset
from klgui.model.features.extractor import AnyFeatureSet
from klgui.model.fitting.context import FitContext, FitResult
from klgui.model.fitting.pipeline import Pipeline
from klgui.model.fitting.selector import FeatureRanking, FeatureSelector, SelectedFeatures
from klgui.model.fitting.training_set import TrainingSet
from klgui.model.propagation import propagate_labels, search_with_propagation, select_pool
from klgui.model.recipes.recipe import AUTOMATIC, Recipe
from klgui.model.recipes.resolved import ResolvedRecipe, resolve_recipe
from klgui.model.search.hyperparameters import SearchResult
from klgui.runtime.arrays import Array, FloatArray, IntArray
from klgui.runtime.errors import InputError
from klgui.runtime.parallel import limit_blas_threads
from klgui.runtime.progress import NULL_PROGRESS, Progress


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted pipeline together with the data that it was fitted on."""

    pipeline: Pipeline
    context: FitContext
    requested_recipe: Recipe
    """The recipe as the user gave it."""
    search_result: SearchResult
    selected_features: SelectedFeatures
    scores: FloatArray
    """(n_samples, n_axes). Optimistically biased after a supervised step; `evaluate` gives held-out coordinates."""

    @property
    def recipe(self) -> Recipe:
        return self.pipeline.recipe

    @property
    def resolved_recipe(self) -> ResolvedRecipe:
        return self.pipeline.resolved_recipe

    @property
    def eigenvalues(self) -> FloatArray:
        return self.pipeline.eigenvalues

    @property
    def alpha(self) -> float:
        return self.pipeline.alpha

    @property
    def axes(self) -> FloatArray:
        return self.pipeline.axes

    @property
    def feature_names(self) -> list[str]:
        return self.pipeline.feature_names

    @property
    def thresholds(self) -> dict[str, float]:
        return self.pipeline.thresholds

    def transform(self, data: Dataset, progress: Progress = NULL_PROGRESS) -> FloatArray:
        """Return the projected coordinates of `data`, of shape (n_samples, n_axes)."""
        return self.pipeline.transform(data, progress)

    def predict(self, data: Dataset, progress: Progress = NULL_PROGRESS) -> list[str] | FloatArray:
        """Return the predicted label of each sample of `data` or, for a numeric response, an array of floats."""
        return self.pipeline.predict(data, progress)

    @property
    def feature_set(self) -> AnyFeatureSet:
        return self.pipeline.extractor.feature_set

    @property
    def has_classes(self) -> bool:
        return self.pipeline.predictor is not None

    @property
    def is_regression(self) -> bool:
        return self.pipeline.regressor is not None

    @property
    def is_supervised(self) -> bool:
        """Whether the model predicts classes or a numeric response."""
        return self.has_classes or self.is_regression

    @property
    def coefficients(self) -> FloatArray | None:
        return self.pipeline.coefficients

    @property
    def data(self) -> Dataset:
        return self.context.data

    @property
    def training_set(self) -> TrainingSet:
        return self.context.training_set

    @property
    def propagation_indices(self) -> IntArray:
        """The unlabeled samples that the fit learned from. Their `scores` are in-sample values too."""
        return select_pool(self.recipe.fill_defaults(propagate=False), self.training_set)

    @property
    def node_scores(self) -> dict[str, float]:
        return self.get_selector().score_nodes([self.training_set])[0]

    @property
    def basis(self) -> tuple[str, ...]:
        """The paths of the nodes in use."""
        return self.get_selector().list_active_nodes([self.training_set])[0]

    @cached_property
    def in_sample_codes(self) -> IntArray:
        """The class code in the data set that is predicted from each row of `scores`."""
        return self.training_set.class_codes[self.pipeline.class_predictor.predict_codes(self.scores)]

    @cached_property
    def in_sample_values(self) -> FloatArray:
        """The numeric response that is predicted from each row of `scores`."""
        assert self.pipeline.regressor is not None
        return self.pipeline.regressor.predict_values(self.scores)

    @cached_property
    def in_sample_confidence(self) -> FloatArray:
        """Each sample's membership of the class in `in_sample_codes`."""
        codes = np.searchsorted(self.training_set.class_codes, self.in_sample_codes)
        return self.pipeline.class_predictor.compute_confidence(self.scores, codes)

    @property
    def uses_labels(self) -> bool:
        """Whether `scores` depend on the labels, and so are optimistically biased for the training samples."""
        recipe = self.resolved_recipe
        is_selected = recipe.selection != "none" or any((recipe.picked, recipe.picked_axes, recipe.nodes_off))
        is_supervised = TRANSFORM_METHODS[recipe.transform].is_supervised or self.recipe.regressor == "pls"
        return self.training_set.is_supervised and (is_supervised or is_selected or len(self.search_result.trials) > 1)

    def get_selector(self, progress: Progress = NULL_PROGRESS) -> FeatureSelector:
        """Return the selector that the fit used, with its cached results."""
        return self.context.get_selector(resolve_recipe(self.search_result.recipe, self.feature_set), progress)

    def get_ranking(self, progress: Progress = NULL_PROGRESS) -> FeatureRanking:
        """Return the scores of the candidate features on the training set."""
        return self.get_selector(progress).rank_features([self.training_set])[0]

    def get_features(self, indices: IntArray | None = None, progress: Progress = NULL_PROGRESS) -> Array:
        """Return the selected features, before projection, of these samples or of all."""
        return self.selected_features.get_values(self.context.all_indices if indices is None else indices, progress)

    def compute_separability(
        self, progress: Progress = NULL_PROGRESS
    ) -> tuple[criteria.SeparabilityScores, criteria.SeparabilityScores]:
        """Compute the separability criteria of the training samples before and after projection."""
        recipe, projection, indices = self.resolved_recipe, self.pipeline.projection, self.training_set.sample_indices
        features = (self.get_features(indices, progress) - projection.mean) * projection.inverse_std
        arguments = (self.training_set.get_class_labels(recipe.priors), recipe.fuzzifier, progress)
        before = criteria.compute_separability(features, *arguments)
        return before, criteria.compute_separability(self.scores[indices], *arguments)


def fit(data: Dataset, recipe: Recipe = AUTOMATIC, progress: Progress = NULL_PROGRESS) -> Model:
    """Fit a recipe to a data set.

    Open settings are chosen by cross-validation within the training samples. Features are then extracted and
    selected, projected by the K-L transform, and classified if there are two classes or more, or regressed if
    the data has a numeric target. If most samples of a classification are unlabeled,
    the fit also learns from them, provided that this validates better on the labeled samples.

    Parameters
    ----------
    data : Dataset
        Samples in its test set are projected, but not fitted.
    recipe : Recipe
        Settings that are None are chosen automatically.

    Returns
    -------
    Model
        It holds no held-out accuracy; see `evaluate`.
    """
    return fit_context(FitContext(data), recipe, progress)


@limit_blas_threads()
def fit_context(
    context: FitContext, recipe: Recipe, progress: Progress = NULL_PROGRESS, search_result: SearchResult | None = None
) -> Model:
    """Like `fit`, with the cache and exclusions of `context`. Passing `search_result` skips the search."""
    search_result = search_result or search_with_propagation(context, recipe, context.training_set, progress)
    training_set = propagate_labels(context, search_result.recipe, context.training_set, progress)

    def build_model(_: int, fit_result: FitResult) -> Model:
        scores = fit_result.training_scores
        if len(scores) < len(context.data):
            scores = fit_result.compute_scores(context.all_indices, progress)
        return Model(fit_result.pipeline, context, recipe, search_result, fit_result.selected_features, scores)

    return context.fit_pipelines([search_result.recipe], [training_set], build_model, progress)[0]


def separability(x: ArrayLike, y: ArrayLike, priors: str = "equal") -> criteria.SeparabilityScores:
    """Compute the separability criteria, by name, of features `x` of shape (n_samples, n_features) and labels `y`.

    A criterion that is undefined for the data is NaN. `priors` is "equal" or "sample".
    """
    try:
        values = np.atleast_1d(np.asarray(x, dtype=float))
        values = values.reshape(len(values), -1)
    except ValueError, TypeError:
        raise InputError("x must hold numbers, in one or more rows of one length.", code="invalid_features") from None
    codes = Dataset.from_arrays(values, y, kind="table").class_target.codes
    training_set = TrainingSet.from_indices(np.arange(len(values)), codes)
    if not training_set.is_supervised or not np.isfinite(values).all():
        raise InputError(
            "Separability needs two classes or more, and no missing or infinite values.", code="separability_undefined"
        )
    labels = training_set.get_class_labels(Recipe(priors=priors).priors)
    return criteria.compute_separability(values[training_set.sample_indices], labels)
