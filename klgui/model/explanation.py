"""Attribution maps, reconstructions and other explanations of a fitted model."""

from dataclasses import dataclass

import numpy as np

from klgui.core.selection.feature_selection import select_top_indices
from klgui.core.transforms.kl import TRANSFORM_METHODS
from klgui.data.dataset import Dataset
from klgui.data.sample_operations import resample_batch
from klgui.model.features.feature_set import get_common_shape
from klgui.model.features.fourier import FourierFeatureSet
from klgui.model.fitting.pipeline import Pipeline
from klgui.model.model import Model
from klgui.runtime.arrays import Array, FloatArray, IntArray, subsample_evenly
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr
from klgui.runtime.parallel import limit_blas_threads, map_parallel
from klgui.runtime.progress import NULL_PROGRESS, Progress

_MAX_ATTRIBUTION_SAMPLES = 48
_MAX_ATTRIBUTION_VALUES = 2**23
_MAX_MEAN_SAMPLES = 1000
_MIN_PEAK_RATIO = 2


def get_axis_direction(pipeline: Pipeline, axis: int) -> FloatArray:
    """Return the unit vector of a kept axis, counted from 0, in the projected space."""
    return np.asarray(np.arange(pipeline.axes.shape[1]) == axis, dtype=float)


def get_class_direction(pipeline: Pipeline, code: int) -> FloatArray:
    """Return the unit vector from the mean of the class means to the mean of `pipeline.class_names[code]`."""
    offset = _center_class_means(pipeline)[code]
    return np.asarray(offset / max(float(np.linalg.norm(offset)), 1e-300))


@limit_blas_threads()
def compute_attribution(pipeline: Pipeline, data: Dataset, index: int, direction: FloatArray) -> FloatArray:
    """Compute the contribution of each position of a sample to its coordinate along `direction`.

    Parameters
    ----------
    index : int
        The sample's index in `data`.
    direction : ndarray of shape (n_axes,)

    Returns
    -------
    ndarray of the sample's shape, without channels
        It sums to the coordinate.
    """
    single = pipeline.schema.conform_dataset(data).subset([index])
    extractor, projection = pipeline.extractor, pipeline.projection
    sample, features = _get_sample(pipeline, single, 0), pipeline.extract_features(single)[0].astype(float)
    weights, offset = projection.linearize_coordinate(features, direction)
    attribution = extractor.feature_set.compute_attribution(
        sample, extractor.feature_indices, weights, features, projection.mean
    )
    resized = _resize_map(attribution, tuple(single.shapes[0].tolist()))
    resized *= attribution.size / resized.size
    return np.asarray(resized + (attribution.sum() + offset - resized.sum()) / resized.size)


def compute_mean_attribution(model: Model, progress: Progress = NULL_PROGRESS) -> FloatArray:
    """Average the attribution maps of training samples towards their true classes, to show where classes differ."""
    training_set, shape = model.training_set, get_common_shape(model.data.shapes)
    count = min(_MAX_ATTRIBUTION_SAMPLES, max(2, _MAX_ATTRIBUTION_VALUES // int(np.prod(shape))))
    members = subsample_evenly(np.argsort(training_set.y, kind="stable"), count)

    def compute_map(member: int) -> FloatArray:
        index = int(training_set.sample_indices[member])
        direction = get_class_direction(model.pipeline, int(training_set.y[member]))
        return _resize_map(compute_attribution(model.pipeline, model.data, index, direction), shape)

    return np.asarray(np.mean(map_parallel(compute_map, members.tolist(), progress), axis=0))


def describe_peak_interval(pipeline: Pipeline, attribution: FloatArray) -> str | None:
    """Describe the tenth of a signal with the most positive attribution; None if that is under twice the mean.

    Fourier magnitudes do not change under a shift, so they support no claim about a position, and give None.
    """
    if isinstance(pipeline.extractor.feature_set, FourierFeatureSet):
        return None
    width, positive = max(1, len(attribution) // 10), np.append(0, np.maximum(attribution, 0).cumsum())
    sums = positive[width:] - positive[:-width]
    start = int(sums.argmax())
    fraction, schema = sums[start] / max(positive[-1], 1e-300), pipeline.schema
    if fraction < _MIN_PEAK_RATIO * width / len(attribution):
        return None
    positions = schema.get_positions(len(attribution))
    # The ends are known to about a hundredth of the interval's length.
    decimals = max(0, 2 - int(np.ceil(np.log10(np.ptp(positions) / 10 or 1))))
    first, last = (f"{round(float(positions[index]), decimals):.12g}" for index in (start, start + width - 1))
    unit = schema.unit if schema.has_axis(len(attribution)) or schema.spacing else ""
    end = f"{last} {unit}".rstrip()
    return tr("{start} to {end}, with {fraction:.0%} of the evidence", start=first, end=end, fraction=fraction)


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """A sample beside its reconstruction from the kept axes."""

    original: FloatArray
    reconstructed: FloatArray
    """Samples that end in a channel axis or, where features cannot be inverted, the features."""
    squared_error: float
    """The squared distance between the selected features and their reconstruction."""
    relative_error: float
    """That error as a fraction of their squared distance from the transform's center."""


def reconstruct_sample(model: Model, index: int) -> Reconstruction | None:
    """Reconstruct a sample from the kept axes. Return None unless they are orthogonal."""
    if not TRANSFORM_METHODS[model.resolved_recipe.transform].is_orthogonal:
        return None
    projection, original = model.pipeline.projection, model.get_features(np.array([index]))[0].astype(float)
    reconstructed = projection.reconstruct_features(model.scores[index])
    error = float((((original - reconstructed) * projection.inverse_std) ** 2).sum())
    squared_norm = float((((original - projection.mean) * projection.inverse_std) ** 2).sum())
    synthesized = model.feature_set.synthesize_sample(model.pipeline.extractor.feature_indices, reconstructed)
    if synthesized is not None:
        original, reconstructed = _get_sample(model.pipeline, model.data, index).astype(float), synthesized
    return Reconstruction(original, reconstructed, error, error / squared_norm if squared_norm else 0.0)


def synthesize_axis(pipeline: Pipeline, axis: int) -> FloatArray | None:
    """Return an axis as a sample with a trailing channel axis, or None if its features cannot be inverted."""
    return pipeline.extractor.feature_set.synthesize_sample(pipeline.extractor.feature_indices, pipeline.axes[:, axis])


def compute_node_response(pipeline: Pipeline, data: Dataset, index: int, path: str) -> FloatArray:
    """Compute the response of the packet node `path` to one sample."""
    sample = _get_sample(pipeline, pipeline.schema.conform_dataset(data), index)
    return pipeline.extractor.feature_set.compute_node_response(sample, path)


def compute_class_response(model: Model, code: int, path: str, progress: Progress = NULL_PROGRESS) -> FloatArray:
    """Compute the response of the packet node `path` to the mean sample of a class of the data set."""
    indices = np.flatnonzero((model.data.class_target.codes == code) & model.context.included)
    if not len(indices):
        name = model.data.class_target.names[code]
        raise InputError("The class “{name}” has no sample left, so it has no mean.", code="empty_class", name=name)
    return model.feature_set.compute_node_response(compute_mean_sample(model, indices, progress), path)


def compute_mean_sample(model: Model, indices: IntArray, progress: Progress = NULL_PROGRESS) -> FloatArray:
    """Average up to 1,000 of these samples at a common shape. The result has a trailing channel axis."""
    shape = model.feature_set.sample_shape or get_common_shape(model.data.shapes)

    def compute_mean() -> FloatArray:
        total, subsample = np.zeros((*shape, model.data.channel_count)), subsample_evenly(indices, _MAX_MEAN_SAMPLES)
        for batch in np.array_split(subsample, min(len(subsample), 1 + len(subsample) * total.size // 2**22)):
            progress.check_cancelled()
            total += model.data.get_batch(batch, shape).sum(axis=0, dtype=float)
        return total / len(subsample)

    return model.context.cache.get_value(("mean sample", shape, hash(indices.tobytes())), compute_mean)


def choose_plot_axes(model: Model) -> tuple[int, int]:
    """Choose the two default plot axes, skipping those that mainly separate classes of one sample."""
    is_singleton = np.bincount(model.training_set.y) == 1
    if not model.uses_labels or not is_singleton.any():
        return 0, 1
    squares = _center_class_means(model.pipeline) ** 2
    axes = np.flatnonzero(squares[is_singleton].sum(axis=0) <= squares[~is_singleton].sum(axis=0)).tolist()
    return (axes[0], axes[1]) if len(axes) > 1 else (0, 1)


def find_nearest_samples(model: Model, position: FloatArray, count: int) -> IntArray:
    """Return the indices of the `count` included samples nearest to a projected position, nearest first."""
    indices = np.flatnonzero(model.context.included)
    return indices[select_top_indices(-np.linalg.norm(model.scores[indices] - position, axis=1), count)]


def _get_sample(pipeline: Pipeline, data: Dataset, index: int) -> Array:
    return np.asarray(data.get_batch(np.array([index]), pipeline.extractor.feature_set.sample_shape)[0])


def _resize_map(values: FloatArray, shape: tuple[int, ...]) -> FloatArray:
    resized = values if values.shape == shape else resample_batch(values[None, ..., None], shape)[0, ..., 0]
    return np.array(resized, float)


def _center_class_means(pipeline: Pipeline) -> FloatArray:
    class_means = pipeline.class_predictor.classifier.class_means
    return np.asarray(class_means - class_means.mean(axis=0))
