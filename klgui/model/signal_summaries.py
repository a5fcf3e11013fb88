"""Summaries of many signals along their axis: class means, loadings and residuals."""

import numpy as np

from klgui.data.class_mean_signal import ClassMeanSignal
from klgui.data.dataset import Dataset
from klgui.model.features.feature_set import get_common_shape
from klgui.model.fitting.context import FitContext
from klgui.model.model import Model
from klgui.runtime.arrays import FloatArray, IntArray, subsample_evenly

_MAX_VALUE_COUNT = 2**22
_MIN_FITTED_COUNT, _MAX_FITTED_COUNT = 16, 2000


def read_signals(data: Dataset, indices: IntArray) -> FloatArray:
    """Return the signals at `indices` as (n, length, channels), resampled to their common length."""
    return data.get_batch(indices, get_common_shape(data.shapes)).astype(float)


def compute_class_means(context: FitContext, codes: list[int]) -> list[ClassMeanSignal]:
    """Average the included signals of each class in `codes` that has any, or an even subsample of a large class."""
    data, class_means = context.data, []
    target, length = data.class_target, get_common_shape(data.shapes)[0]
    for code in codes:
        max_count = max(2, _MAX_VALUE_COUNT // length // len(target.names))
        if len(indices := subsample_evenly(np.flatnonzero((target.codes == code) & context.included), max_count)):
            values = read_signals(data, indices)
            class_means.append(ClassMeanSignal(target.names[code], code, values.mean(axis=0), values.std(axis=0)))
    return class_means


def fit_signal_loadings(model: Model, channel_index: int) -> tuple[FloatArray, FloatArray]:
    """Fit one channel of the training signals as x = intercept + scores · loadings, by least squares.

    On raw values these are the loadings of PCA or PLS. They also exist where the features cannot be inverted.

    Returns
    -------
    intercept : ndarray of shape (length,)
    loadings : ndarray of shape (n_axes, length)
        Of the leading axes, at most one for two fitted signals.
    """
    value_count = get_common_shape(model.data.shapes)[0] * model.data.channel_count
    count = min(max(_MAX_VALUE_COUNT // value_count, _MIN_FITTED_COUNT), _MAX_FITTED_COUNT)
    indices = model.training_set.sample_indices
    if len(indices) > count:  # a regular stride could coincide with interleaved classes
        indices = np.sort(np.random.default_rng(0).choice(indices, count, replace=False))
    signals = read_signals(model.data, indices)[..., channel_index]
    scores = model.scores[indices, : max(len(indices) // 2, 1)].astype(float)
    mean, mean_scores = signals.mean(axis=0), scores.mean(axis=0)
    loadings = np.linalg.pinv(scores - mean_scores) @ (signals - mean)
    return mean - mean_scores @ loadings, loadings


def compute_signal_residuals(model: Model, indices: IntArray, channel_index: int) -> FloatArray:
    """Return the (n, length) part of the signals at `indices` that `fit_signal_loadings` does not explain."""
    intercept, loadings = fit_signal_loadings(model, channel_index)
    signals = read_signals(model.data, indices)[..., channel_index]
    return np.asarray(signals - intercept - model.scores[indices, : len(loadings)] @ loadings)
