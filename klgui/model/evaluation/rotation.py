"""Detects new images that are rotated by 90° from the training images."""

from functools import partial

import numpy as np

from klgui.core.classifiers.novelty import NoveltyModel
from klgui.data.dataset import Dataset
from klgui.data.kinds import DataKind
from klgui.data.preparation.steps import append_note, map_samples
from klgui.model.fitting.pipeline import Pipeline
from klgui.runtime.arrays import FloatArray, subsample_evenly
from klgui.runtime.messages import tr
from klgui.runtime.progress import Progress

_MIN_IMAGE_COUNT = 10
_MIN_OUTLIER_COUNT = 3
_MIN_OUTLIER_FRACTION = 0.1
_MAX_PROBE_COUNT = 7
_MAX_DISTANCE_RATIO = 0.75
"""Rotated over original distance. An outlier near the limit often falls below it by chance, but not by this much."""


def report_rotation(
    pipeline: Pipeline, novelty: NoveltyModel, data: Dataset, distances: FloatArray, progress: Progress
) -> Dataset:
    """Add a note to the conformed `data` if it has many outliers, and most probed ones are inliers once rotated.

    A rotated image can resemble another class, so that its prediction is wrong although its distance is below 1.
    """
    outlier_indices = np.flatnonzero(distances > 1)
    if (
        data.kind is not DataKind.IMAGES
        or data.objects is not None
        or len(data) < _MIN_IMAGE_COUNT
        or len(outlier_indices) < max(_MIN_OUTLIER_COUNT, _MIN_OUTLIER_FRACTION * len(data))
    ):
        return data
    probe_indices = subsample_evenly(outlier_indices, _MAX_PROBE_COUNT)
    probes, limits = data.subset(probe_indices), np.minimum(1, _MAX_DISTANCE_RATIO * distances[probe_indices])
    for quarter_turn_count in (1, -1):
        rotated = map_samples(probes, partial(np.rot90, k=quarter_turn_count), shapes=probes.shapes[:, ::-1])
        if np.mean(_compute_distances(pipeline, novelty, rotated, progress.make_silent_child()) <= limits) > 0.5:
            note = tr(
                "These images seem to be rotated by 90° from the training images, so even predictions that are not "
                "flagged may be wrong. Rotate them back, or fit a model that ignores rotation.",
                code="images_rotated",
            )
            return append_note(data, note)
    return data


def _compute_distances(pipeline: Pipeline, novelty: NoveltyModel, data: Dataset, progress: Progress) -> FloatArray:
    features = pipeline.extractor.extract_features(data, np.arange(len(data)), progress)
    scores = pipeline.projection.project_features(features, progress)
    codes = pipeline.predictor.predict_codes(scores, progress) if pipeline.predictor else None
    return novelty.compute_distances(features, codes, progress)
