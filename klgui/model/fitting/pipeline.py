"""A fitted model as a sequence of steps, without its training data."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from klgui.core import fuzzy
from klgui.core.classifiers.decision_rules import Classifier
from klgui.core.transforms.projection import Projection
from klgui.data.dataset import Dataset
from klgui.data.schema import InputSchema
from klgui.model.features.extractor import FeatureExtractor
from klgui.model.fitting.regression import RegressionPredictor
from klgui.model.recipes.recipe import Recipe
from klgui.model.recipes.resolved import ResolvedRecipe, resolve_recipe
from klgui.runtime.arrays import Array, FloatArray, IntArray
from klgui.runtime.errors import InputError
from klgui.runtime.progress import NULL_PROGRESS, Progress


@dataclass(frozen=True, eq=False)
class ClassPredictor:
    """The last step of a pipeline: from projected coordinates to classes."""

    classifier: Classifier
    class_names: tuple[str, ...]
    """The classes that occurred in training. Codes are indices into it."""
    fuzzifier: float

    def predict_codes(self, scores: FloatArray, progress: Progress = NULL_PROGRESS) -> IntArray:
        """Return the class code of each row of `scores`, which has shape (n_samples, n_axes)."""
        return self.classifier.predict_codes(scores, progress)

    def compute_memberships(self, scores: FloatArray) -> FloatArray:
        """Return fuzzy memberships of shape (n_samples, n_classes). They are not probabilities."""
        return fuzzy.compute_memberships(scores, self.classifier.class_means, self.fuzzifier)

    def compute_confidence(self, scores: FloatArray, codes: IntArray) -> FloatArray:
        """Return each sample's membership of the class that `codes` gives it."""
        return self.compute_memberships(scores)[np.arange(len(codes)), codes]


@dataclass(frozen=True, eq=False)
class Pipeline:
    """The fitted steps: input schema, feature extractor, K-L projection and predictor."""

    recipe: Recipe
    """With every automatic choice and cap filled in, and without the settings that had no effect."""
    schema: InputSchema
    extractor: FeatureExtractor
    projection: Projection
    predictor: ClassPredictor | None
    """None if training had fewer than two classes."""
    regressor: RegressionPredictor | None = None
    """Takes the place of `predictor` for a numeric response."""

    @cached_property
    def resolved_recipe(self) -> ResolvedRecipe:
        """`recipe`, with defaults for the settings that had no effect."""
        return resolve_recipe(self.recipe, self.extractor.feature_set)

    @property
    def class_predictor(self) -> ClassPredictor:
        """The predictor. Raises InputError if the pipeline has none."""
        if self.predictor is None:
            raise InputError(
                "This model has no classes to predict. Fit it on data with two labels or more.", code="no_classes"
            )
        return self.predictor

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.predictor.class_names if self.predictor else ()

    @property
    def eigenvalues(self) -> FloatArray:
        return self.projection.eigenvalues

    @property
    def alpha(self) -> float:
        """The fraction of the sum of the eigenvalues that the kept axes hold."""
        return float(self.projection.eigenvalue_fractions.sum())

    @property
    def axes(self) -> FloatArray:
        """W, of shape (n_selected_features, n_axes)."""
        return self.projection.axes

    @property
    def axis_names(self) -> list[str]:
        return [f"KL{number}" for number in self.projection.axis_numbers]

    @property
    def feature_names(self) -> list[str]:
        """The names of the selected features, in the order of the rows of `axes`."""
        return self.extractor.feature_set.get_english_names(self.extractor.feature_indices, self.schema)

    @property
    def thresholds(self) -> dict[str, float]:
        return dict(self.predictor.classifier.thresholds) if self.predictor else {}

    @property
    def coefficients(self) -> FloatArray | None:
        """The change of the predicted response for a unit of each selected feature; None without a regressor.

        For a kernel regressor it is the mean slope over the training samples.
        """
        return self.projection.weights @ self.regressor.weights if self.regressor else None

    def extract_features(self, data: Dataset, progress: Progress = NULL_PROGRESS) -> Array:
        """Conform `data` to the schema, and return its features, of shape (n_samples, n_selected_features)."""
        data, extractor = self.schema.conform_dataset(data), self.extractor
        self.schema.check_sample_sizes(data, extractor.feature_set.sample_shape)
        if not len(data):
            return np.empty((0, len(extractor.feature_indices)))
        if not data.kind.is_sampled and extractor.fill_values is None:
            extractor = replace(extractor, fill_values=self.projection.training_mean)
        return extractor.extract_features(data, np.arange(len(data)), progress)

    def transform(self, data: Dataset, progress: Progress = NULL_PROGRESS) -> FloatArray:
        """Return the projected coordinates of `data`, of shape (n_samples, n_axes)."""
        return self.projection.project_features(self.extract_features(data, progress), progress)

    def predict(self, data: Dataset, progress: Progress = NULL_PROGRESS) -> list[str] | FloatArray:
        """Return the predicted label of each sample of `data` or, for a numeric response, an array of floats."""
        if self.regressor:
            return self.regressor.predict_values(self.transform(data, progress), progress)
        codes = self.class_predictor.predict_codes(self.transform(data, progress), progress)
        return [self.class_names[code] for code in codes.tolist()]
