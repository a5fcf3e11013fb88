"""A fitted model applied to new data."""

from dataclasses import dataclass, replace

import numpy as np

from klgui.core.classifiers.novelty import NoveltyModel
from klgui.data.dataset import Dataset
from klgui.data.labels import UNLABELED, parse_measurements
from klgui.data.preparation.column_checks import find_unseen_category_rows
from klgui.data.target import NumericTarget
from klgui.model.evaluation.leakage import check_separate_test_set
from klgui.model.evaluation.metrics import ClassificationMetrics, compute_decision_scores
from klgui.model.evaluation.notes import describe_unlearnable_classes
from klgui.model.evaluation.regression_metrics import RegressionMetrics
from klgui.model.evaluation.rotation import report_rotation
from klgui.model.fitting.pipeline import Pipeline
from klgui.model.model import Model
from klgui.runtime.arrays import BoolArray, FloatArray, IntArray
from klgui.runtime.errors import InputError
from klgui.runtime.messages import format_quoted_names
from klgui.runtime.parallel import limit_blas_threads
from klgui.runtime.progress import NULL_PROGRESS, Progress

_UNSEEN_CATEGORY_DISTANCE = 2.0
"""The minimum distance of a row with a category that training did not have."""


@dataclass(frozen=True, eq=False)
class Predictions:
    """The output of a pipeline for each sample of new data."""

    pipeline: Pipeline
    data: Dataset
    """Conformed to the pipeline's schema."""
    scores: FloatArray
    codes: IntArray | None
    """Indices into `pipeline.class_names`."""
    confidence: FloatArray | None
    outlier_distances: FloatArray | None
    """From the predicted class or, without classes, from the training set, as a multiple of the outlier limit."""
    is_outlier: BoolArray | None
    """Whether the distance is above 1, so that the prediction is unreliable."""
    values: FloatArray | None = None
    """The predicted numeric response."""

    @property
    def is_out_of_range(self) -> BoolArray | None:
        """Whether the predicted response lies outside the calibrated range. None without a regressor."""
        if self.values is None or self.pipeline.regressor is None:
            return None
        low, high = self.pipeline.regressor.calibrated_range
        return np.asarray((self.values < low) | (self.values > high))


@limit_blas_threads()
def apply_model(
    pipeline: Pipeline, novelty: NoveltyModel | None, data: Dataset, progress: Progress = NULL_PROGRESS
) -> Predictions:
    """Project and classify `data`, and flag its outliers if there is a `novelty` model."""
    data = pipeline.schema.conform_dataset(data)
    features = pipeline.extract_features(data, progress)
    scores = pipeline.projection.project_features(features, progress)
    codes = confidence = distances = is_outlier = None
    if pipeline.predictor:
        codes = pipeline.predictor.predict_codes(scores, progress)
        confidence = pipeline.predictor.compute_confidence(scores, codes)
    if novelty:
        distances = novelty.compute_distances(features, codes, progress)
        distances = np.maximum(distances, _UNSEEN_CATEGORY_DISTANCE * find_unseen_category_rows(data))
        is_outlier = distances > 1
        data = report_rotation(pipeline, novelty, data, distances, progress)
    values = None
    if pipeline.regressor:
        values = pipeline.regressor.predict_values(scores, progress)
        # The reader takes a few reference values for classes.
        if data.labels and np.isfinite(targets := parse_measurements(np.array(data.labels, dtype=object))).any():
            data = replace(data, target=NumericTarget(targets, pipeline.regressor.target_name))
    return Predictions(pipeline, data, scores, codes, confidence, distances, is_outlier, values)


def score_regression_test_set(model: Model, predictions: Predictions, progress: Progress) -> RegressionMetrics:
    """Compute the metrics of a regression on separate data with targets. Relatives of training samples are left out."""
    data = predictions.data
    assert data.targets is not None and predictions.values is not None
    leakage = check_separate_test_set(model.context, data, np.flatnonzero(data.has_response), progress)
    indices = leakage.sample_indices
    metrics = indices, data.targets[indices], predictions.values[indices], leakage.group_ids, leakage.notes
    return RegressionMetrics(data.target_name, *metrics, qualifier=leakage.qualifier)


def score_test_set(model: Model, predictions: Predictions, progress: Progress = NULL_PROGRESS) -> ClassificationMetrics:
    """Compute the metrics of a model on separate, labeled data. Duplicates of training samples are left out."""
    data, target, model_names = predictions.data, predictions.data.class_target, model.pipeline.class_names
    indices: IntArray = np.flatnonzero(target.codes != UNLABELED)
    if predictions.codes is None or not len(indices):
        raise InputError(
            "A test set needs labels, and so does the data that the model learned from.", code="test_set_needs_labels"
        )
    classes = tuple(dict.fromkeys([*model_names, *target.names]))
    unknown_codes = np.arange(len(model_names), len(classes))
    unknown_names = format_quoted_names(classes[len(model_names) :])
    y_true = np.array([classes.index(name) for name in target.names])[target.codes[indices]]
    if np.isin(y_true, unknown_codes).all():
        raise InputError(
            "The test set's labels ({names}) are not the model's ({model_names}).",
            code="test_labels_unknown",
            names=unknown_names,
            model_names=format_quoted_names(model_names),
        )
    leakage = check_separate_test_set(model.context, data, indices, progress)
    notes = (*leakage.notes, *describe_unlearnable_classes(unknown_names))
    indices, y_true = leakage.sample_indices, y_true[np.searchsorted(indices, leakage.sample_indices)]
    if np.isin(y_true, unknown_codes).all():
        raise InputError(
            "Apart from copies of training samples, the test set holds only {names}.",
            code="test_labels_unknown_or_leaked",
            names=unknown_names,
        )
    class_means = model.pipeline.class_predictor.classifier.class_means
    decision_scores = compute_decision_scores(predictions.scores[indices], class_means) if len(classes) == 2 else None
    metrics = classes, indices, y_true, predictions.codes[indices], leakage.group_ids, unknown_codes, decision_scores
    return ClassificationMetrics(*metrics, notes, qualifier=leakage.qualifier)
