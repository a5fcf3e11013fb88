"""A data set with its stage cache, and the fit of a recipe: feature set, selection, K-L transform, classifier."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from klgui.core.classifiers.decision_rules import Classifier, fit_classifier
from klgui.core.transforms import kl
from klgui.data.chance_repeats import compute_copy_ids
from klgui.data.dataset import Dataset
from klgui.data.kinds import DataKind
from klgui.data.related.descriptor_cache import DescriptorCache
from klgui.data.schema import InputSchema
from klgui.model.features.coefficients import CoefficientFeatureSet
from klgui.model.features.extractor import AnyFeatureSet
from klgui.model.features.families import FAMILIES
from klgui.model.fitting.cache import StageCache
from klgui.model.fitting.group_finder import GroupFinder, hash_given_groups
from klgui.model.fitting.matrix_selector import MatrixSelector
from klgui.model.fitting.packet_selector import PacketSelector
from klgui.model.fitting.pipeline import ClassPredictor, Pipeline
from klgui.model.fitting.regression import fit_regression_predictor, solve_regression_transform
from klgui.model.fitting.selector import FeatureSelector, SelectedFeatures
from klgui.model.fitting.splitting import GroupedFoldSplitter
from klgui.model.fitting.training_set import TrainingSet
from klgui.model.recipes.recipe import Recipe
from klgui.model.recipes.resolved import ResolvedRecipe, get_feature_set_options, resolve_recipe
from klgui.model.recipes.setting_table import Stage, list_stage_settings
from klgui.model.recipes.settings import list_applicable_settings, list_regression_settings
from klgui.runtime.arrays import Array, BoolArray, FloatArray, IntArray
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr, tr_plural
from klgui.runtime.parallel import map_parallel
from klgui.runtime.progress import Progress

FEATURE_SETTINGS = list_stage_settings(Stage.FEATURE_SET, Stage.SELECTION)
"""The settings on which the selected features depend."""
_MAX_PARALLEL_VALUES = 2**25


@dataclass(frozen=True, eq=False)
class FitResult:
    """A fitted pipeline with its training set, and the features and projected coordinates of that set."""

    pipeline: Pipeline
    selected_features: SelectedFeatures
    training_set: TrainingSet
    fitted_scores: FloatArray
    """The rows of `training_set.sample_indices`, then those of `training_set.propagated_indices`."""

    @property
    def training_scores(self) -> FloatArray:
        return self.fitted_scores[: len(self.training_set.y)]

    def compute_scores(self, sample_indices: IntArray, progress: Progress) -> FloatArray:
        """Return the projected coordinates of samples of the data set, of shape (n_samples, n_axes)."""
        features = self.selected_features.get_values(sample_indices, progress)
        return self.pipeline.projection.project_features(features, progress)


@dataclass(frozen=True, eq=False)
class _SolvedTransform:
    solution: kl.EigenSolution
    scatter: kl.ScatterMatrices
    nbytes: int


@dataclass(frozen=True, eq=False)
class FitContext:
    """A data set, its excluded samples, and the cache that all fits on it share."""

    data: Dataset
    excluded: BoolArray | None = None
    """Samples that are projected, but take no part in fitting or evaluation."""
    cache: StageCache = field(default_factory=StageCache)
    descriptor_cache: DescriptorCache = field(default_factory=DescriptorCache)

    def with_edits(self, data: Dataset, excluded: BoolArray | None) -> FitContext:
        """Return a context for the same samples under other labels or groups. It shares the cached features."""
        return replace(self, data=data, excluded=excluded)

    @cached_property
    def all_indices(self) -> IntArray:
        return np.arange(len(self.data))

    @cached_property
    def included(self) -> BoolArray:
        return np.ones(len(self.data), dtype=bool) if self.excluded is None else ~self.excluded

    @cached_property
    def training_set(self) -> TrainingSet:
        """The samples that are neither excluded nor in the test set."""
        data = self.data
        indices = np.flatnonzero(self.included if data.test_mask is None else self.included & ~data.test_mask)
        if len(indices) >= 2:
            training_set = TrainingSet.from_dataset(indices, data)
            return replace(training_set, group_key=hash_given_groups(data))
        hints = {
            DataKind.IMAGES: tr("Cut the image into tiles."),
            DataKind.SIGNALS: tr("Cut the recording into windows."),
        }
        message = tr_plural(
            "{source} gives {count} sample to learn from, and at least two are needed.{hint}",
            "{source} gives {count} samples to learn from, and at least two are needed.{hint}",
            len(indices),
            code="too_few_samples",
            source=data.path or tr("The data"),
            hint=f" {hints[data.kind]}" if len(indices) and data.kind.is_sampled else "",
        )
        raise InputError(message)

    @cached_property
    def schema(self) -> InputSchema:
        return InputSchema.from_dataset(self.data)

    def get_hashes(self, progress: Progress) -> IntArray:
        """Return the content hashes of all samples, computed once."""
        return self.cache.get_value("hashes", lambda: self.data.compute_hashes(progress))

    def get_copy_ids(self, progress: Progress) -> IntArray:
        """Return an id for each sample, which is equal for copies, but not for rows that repeat by chance."""
        return self.cache.get_value("copy ids", lambda: compute_copy_ids(self.data, self.get_hashes(progress)))

    def get_group_finder(self, progress: Progress) -> GroupFinder:
        """Return a finder of related samples that shares this context's caches."""
        return GroupFinder(self.data, self.get_copy_ids(progress), self.descriptor_cache, self.cache, progress)

    def get_splitter(self, progress: Progress) -> GroupedFoldSplitter:
        """Return a splitter that keeps related samples in one fold."""
        return GroupedFoldSplitter(self.get_group_finder(progress))

    def get_feature_set(self, recipe: Recipe, training_set: TrainingSet) -> AnyFeatureSet:
        """Return the feature set of `recipe`. It depends on `training_set` only if the samples differ in shape."""
        shapes, options = self.data.shapes, get_feature_set_options(recipe)
        is_uniform = self.cache.get_value("is uniform", lambda: shapes.strides[0] == 0 or (shapes == shapes[0]).all())
        build_feature_set = FAMILIES[options.features].build_feature_set
        indices = slice(1) if is_uniform else training_set.sample_indices
        key = (Stage.FEATURE_SET, options, None if is_uniform else training_set.cache_key)
        return self.cache.get_value(key, lambda: build_feature_set(self.data, shapes[indices], options))

    def resolve_recipe(self, recipe: Recipe, training_set: TrainingSet) -> ResolvedRecipe:
        """Resolve `recipe` with the feature set that it has on `training_set`."""
        return resolve_recipe(recipe, self.get_feature_set(recipe, training_set))

    def get_selector(self, recipe: ResolvedRecipe, progress: Progress) -> FeatureSelector:
        """Return the selector for the feature set of `recipe`."""
        selector_type = PacketSelector if isinstance(recipe.feature_set, CoefficientFeatureSet) else MatrixSelector
        return selector_type(self.data, recipe, self.cache, progress)

    def select_features(
        self,
        recipes: Sequence[ResolvedRecipe],
        training_sets: Sequence[TrainingSet],
        sample_indices: IntArray,
        progress: Progress,
    ) -> list[SelectedFeatures]:
        """Select features for each pair of recipe and training set. The results can be read for `sample_indices`.

        Training sets whose recipes agree up to the selection share the passes over the data.
        """
        batches: dict[Hashable, list[int]] = {}
        for index, recipe in enumerate(recipes):
            batches.setdefault(recipe.get_cache_key(Stage.SELECTION), []).append(index)
        selections: dict[int, SelectedFeatures] = {}
        for batch in batches.values():
            selector = self.get_selector(recipes[batch[0]], progress)
            selected = selector.select_features([training_sets[index] for index in batch], sample_indices)
            selections.update(zip(batch, selected, strict=True))
        return [selections[index] for index in range(len(recipes))]

    def fit_pipelines[Result](
        self,
        recipes: Sequence[Recipe],
        training_sets: Sequence[TrainingSet],
        process_fit: Callable[[int, FitResult], Result],
        progress: Progress,
    ) -> list[Result]:
        """Fit each recipe to its training set without a search, and return `process_fit(index, fit_result)` of each."""
        resolved = list(map(self.resolve_recipe, recipes, training_sets, strict=True))
        selections = self.select_features(resolved, training_sets, self.all_indices, progress)

        def run_fit(index: int) -> Result:
            inputs = recipes[index], resolved[index], selections[index], training_sets[index]
            return process_fit(index, self._fit_pipeline(*inputs, progress))

        task = tr("Projecting") if len(recipes) == 1 else tr("Testing on held-out samples")
        progress.report_progress(task)
        feature_count = max(len(selected.extractor.feature_indices) for selected in selections)
        if len(self.data) * feature_count <= _MAX_PARALLEL_VALUES:
            return map_parallel(run_fit, range(len(recipes)), progress, task)
        # One large fit uses all cores, and concurrent ones would multiply the peak memory.
        return [map_parallel(run_fit, [index], progress)[0] for index in range(len(recipes))]

    def _fit_pipeline(
        self,
        requested: Recipe,
        recipe: ResolvedRecipe,
        selected: SelectedFeatures,
        training_set: TrainingSet,
        progress: Progress,
    ) -> FitResult:
        features = get_fitted_features(selected, training_set, progress)

        def solve_transform() -> _SolvedTransform:
            scatter = build_scatter_matrices(recipe, features, selected, training_set, progress)
            return _solve_transform(recipe, scatter, training_set.targets)

        # Only the full model's eigensolution is cached: the window changes its truncation interactively.
        pls_size = (recipe.min_axis_count, recipe.picked_axes) if requested.regressor == "pls" else None
        key = (recipe.get_cache_key(Stage.EIGENSOLUTION), training_set.cache_key, pls_size)
        is_full_set = training_set.sample_indices is self.training_set.sample_indices
        solved = self.cache.get_value(key, solve_transform) if is_full_set else solve_transform()
        axis_numbers = choose_axis_numbers(recipe, solved.solution)
        projection, scores = kl.truncate_components(solved.solution, solved.scatter, axis_numbers)
        scores = projection.project_features(features, progress) if scores is None else scores[: len(features)]
        predictor = regressor = None
        if training_set.targets is not None:
            regressor = fit_regression_predictor(recipe, scores, training_set.targets, self.data.target_name, progress)
        elif training_set.is_supervised:
            class_names = tuple(self.data.class_target.names[code] for code in training_set.class_codes)
            classifier = fit_recipe_classifier(recipe, scores, training_set)
            predictor = ClassPredictor(classifier, class_names, recipe.fuzzifier)
        pipeline = Pipeline(requested, self.schema, selected.extractor, projection, predictor, regressor)
        pipeline = replace(pipeline, recipe=_build_effective_recipe(pipeline, recipe, training_set))
        return FitResult(pipeline, selected, training_set, scores)


def get_fitted_features(selected: SelectedFeatures, training_set: TrainingSet, progress: Progress) -> Array:
    """Return the features of `training_set.sample_indices`, then those of `training_set.propagated_indices`."""
    features = selected.get_values(training_set.sample_indices, progress)
    if len(training_set.propagated_indices):
        return np.vstack([features, selected.get_values(training_set.propagated_indices, progress)])
    return features


def build_scatter_matrices(
    recipe: ResolvedRecipe, features: Array, selected: SelectedFeatures, training_set: TrainingSet, progress: Progress
) -> kl.ScatterMatrices:
    """Build the scatter of the training `features`. An unsupervised transform also gets the unlabeled samples."""
    if training_set.targets is not None:
        return kl.ScatterMatrices(features, None, recipe.standardize, progress)
    if kl.TRANSFORM_METHODS[recipe.transform].is_supervised:
        return kl.ScatterMatrices(features, training_set.get_fitted_labels(recipe.priors), recipe.standardize, progress)
    if len(training_set.unlabeled_indices):
        features = np.vstack([features, selected.get_values(training_set.unlabeled_indices, progress)])
    return kl.ScatterMatrices(features, None, recipe.standardize, progress)


def solve_recipe_transform(recipe: ResolvedRecipe, scatter: kl.ScatterMatrices) -> kl.EigenSolution:
    """Solve the eigenproblem of the recipe's K-L transform."""
    return kl.solve_kl_transform(recipe.transform, scatter, recipe.shrinkage, recipe.components, recipe.bandwidth)


def choose_axis_numbers(recipe: ResolvedRecipe, solution: kl.EigenSolution) -> tuple[int, ...]:
    """Return the ascending numbers, from 1, of the axes to keep."""
    if solution.count_leading_axes and recipe.min_axis_count == recipe.max_axis_count and not recipe.picked_axes:
        return tuple(range(1, solution.count_leading_axes(recipe.max_axis_count) + 1))
    rank = len(solution.eigenvalues)
    if not recipe.picked_axes:
        count = max(kl.count_required_dimensions(solution.eigenvalues, recipe.alpha), recipe.min_axis_count)
        return tuple(range(1, min(count, recipe.max_axis_count, rank) + 1))
    if numbers := {number for number in recipe.picked_axes if number <= rank}:
        return tuple(sorted(numbers))
    raise InputError(
        "picked_axes: this transform gives only {rank} axes. Pick among those.", code="unknown_axis", rank=rank
    )


def fit_recipe_classifier(recipe: ResolvedRecipe, scores: FloatArray, training_set: TrainingSet) -> Classifier:
    """Fit the recipe's classifier to `scores`, whose rows are those of `get_fitted_features`."""
    labels = training_set.get_fitted_labels(recipe.priors)
    options = recipe.distance, recipe.order, recipe.neighbours, recipe.threshold
    return fit_classifier(recipe.classifier, scores, labels, *options)


def _solve_transform(
    recipe: ResolvedRecipe, scatter: kl.ScatterMatrices, targets: FloatArray | None
) -> _SolvedTransform:
    byte_count = scatter.x.size * (8 + scatter.x.itemsize) + 16 * min(scatter.x.shape) ** 2
    if targets is not None:
        return _SolvedTransform(solve_regression_transform(recipe, scatter, targets), scatter, byte_count)
    return _SolvedTransform(solve_recipe_transform(recipe, scatter), scatter, byte_count)


def _build_effective_recipe(pipeline: Pipeline, resolved: ResolvedRecipe, training_set: TrainingSet) -> Recipe:
    """Return the pipeline's recipe with the values in effect, and without the settings that did not apply."""
    feature_count = len(pipeline.extractor.feature_indices)
    settings: dict[str, Any] = pipeline.recipe.get_explicit_settings() | resolved.feature_set.settings
    settings["dimensions"] = len(pipeline.projection.axis_numbers)
    sample_count = len(training_set.sample_indices) + len(training_set.propagated_indices)
    settings["components"] = min(resolved.components, feature_count, sample_count - 1)
    if pipeline.predictor:
        classifier = pipeline.predictor.classifier
        settings.update(
            neighbours=classifier.neighbour_count, order=resolved.order, threshold=classifier.threshold_name
        )
    names = list_applicable_settings(pipeline.recipe, len(training_set.class_codes)) | {"selection", "keep"}
    if pipeline.regressor:
        names = list_regression_settings(pipeline.recipe, pipeline.schema.kind) | {"selection", "keep"}
    settings["keep"] = feature_count
    return Recipe(**{name: value for name, value in settings.items() if name in names})
