"""Ridge regression on class indicators, with exact leave-one-out predictions for the training samples."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

from klgui.data.labels import UNLABELED
from klgui.model.fitting.training_set import TrainingSet
from klgui.runtime.arrays import BoolArray, FloatArray, IntArray
from klgui.runtime.parallel import make_slices, map_parallel
from klgui.runtime.progress import Progress

_PENALTY = 0.3
_CHUNK_ROWS = 4096
_MAX_CALIBRATION_COUNT = 1000
_SCORE_SCALES = np.geomspace(2, 32, 13)


@dataclass(frozen=True, eq=False)
class LabelPredictions:
    """One prediction for each sample. That of a training sample is made without its own label."""

    codes: IntArray
    """Indices into the classes of the labels, or UNLABELED where there is no prediction."""
    confidence: FloatArray
    """The predicted class's softmax score, from 0 to 1; NaN without a prediction. It is not an accuracy."""
    margins: FloatArray
    """The score of the predicted class minus that of the next; NaN without a prediction."""
    is_training: BoolArray
    """Whether the sample's label trained the predictor."""
    suspect_indices: IntArray
    """The training samples whose label the other labels contradict, most probably wrong first."""


def predict_classes(coordinates: FloatArray, codes: IntArray, progress: Progress) -> LabelPredictions:
    """Predict a class for each row of `coordinates` from `codes`. With fewer than two classes, none is predicted."""
    count = len(codes)
    predicted, confidence, margins = np.full(count, UNLABELED), np.full(count, np.nan), np.full(count, np.nan)
    training_set = TrainingSet.from_indices(np.arange(count), codes)
    if not training_set.is_supervised:
        return LabelPredictions(predicted, confidence, margins, np.zeros(count, bool), np.empty(0, np.intp))
    indices, y = training_set.sample_indices, training_set.y
    class_sizes = np.bincount(y)
    indicators = np.eye(len(class_sizes))
    weights, all_y = np.zeros(count), np.zeros(count, np.intp)
    weights[indices], all_y[indices] = len(y) / len(class_sizes) / class_sizes[y], y  # equal priors

    gram, moments = _PENALTY * np.eye(coordinates.shape[1]), np.zeros((coordinates.shape[1], len(class_sizes)))
    for chunk in make_slices(len(indices), _CHUNK_ROWS):
        progress.check_cancelled()
        weighted = coordinates[indices[chunk]].T * weights[indices[chunk]]
        gram += weighted @ coordinates[indices[chunk]]
        moments += weighted @ indicators[y[chunk]]
    inverse = np.linalg.inv(gram)
    coefficients = inverse @ moments

    def compute_scores(rows: IntArray) -> FloatArray:
        scores = coordinates[rows] @ coefficients
        is_training = weights[rows] > 0
        rows = rows[is_training]
        leverages = (weights[rows] * ((coordinates[rows] @ inverse) * coordinates[rows]).sum(axis=1))[:, None]
        scores[is_training] = (scores[is_training] - leverages * indicators[all_y[rows]]) / (1 - leverages)
        return np.asarray(scores)

    testable = indices[class_sizes[y] > 1]  # no other label can confirm the only one of a class
    calibration = testable[:: len(testable) // _MAX_CALIBRATION_COUNT + 1]
    scale = _fit_score_scale(compute_scores(calibration), all_y[calibration])
    contradictions = np.zeros(count)

    def predict_chunk(chunk: slice) -> None:
        scores = compute_scores(np.arange(chunk.start, chunk.stop))
        second, best = np.partition(scores, -2, axis=1)[:, -2:].T
        predicted[chunk] = training_set.class_codes[scores.argmax(axis=1)]
        confidence[chunk], margins[chunk] = softmax(scale * scores, axis=1).max(axis=1), best - second
        contradictions[chunk] = best - scores[np.arange(len(scores)), all_y[chunk]]

    map_parallel(predict_chunk, make_slices(count, _CHUNK_ROWS), progress)
    suspects = testable[contradictions[testable] > 0]
    suspects = suspects[np.argsort(-contradictions[suspects], kind="stable")]
    return LabelPredictions(predicted, confidence, margins, weights > 0, suspects)


def _fit_score_scale(scores: FloatArray, y: IntArray) -> float:
    """Return the inverse softmax temperature with the least cross-entropy. Smoothed targets keep it finite."""
    class_count, smoothing = scores.shape[1], 1 / (len(y) + 2)
    targets = (1 - smoothing) * np.eye(class_count)[y] + smoothing / class_count
    losses = [-(targets * log_softmax(scale * scores, axis=1)).sum() for scale in _SCORE_SCALES]
    return float(_SCORE_SCALES[np.argmin(losses)])
