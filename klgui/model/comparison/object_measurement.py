"""Chooses one segmentation for all images of a comparison, and measures the geometry of its objects."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy import ndimage

from klgui.core.objects.measurements import measure_shape
from klgui.data.dataset import Dataset
from klgui.data.objects.segmenting import segment_objects
from klgui.runtime.arrays import Array, BoolArray, IntArray, subsample_evenly
from klgui.runtime.parallel import map_parallel
from klgui.runtime.progress import Progress

_PROBE_COUNT, _MAX_PROBED_CHANNEL_COUNT = 7, 4
_MIN_IMAGE_SIZE, _MAX_IMAGE_SIZE = 16, 768
_MIN_CONTRAST = 3.5
"""In standard deviations of the background. Thresholding a Gaussian texture gives about 2.7."""
_MAX_BORDER_FRACTION = 0.5
_MIN_SINGLE_OBJECT_FRACTION = 0.7
_MAX_FRAGMENT_FRACTION = 0.05
_MAX_SHAPE_COUNT = 50


@dataclass(frozen=True)
class ObjectSegmenter:
    """Fixed settings of `segment_objects`. Automatic ones could differ between the classes, and bias the areas."""

    channel_index: int
    polarity: str
    splitting: float | None = 0.0

    def segment_image(self, image: Array) -> tuple[Array, IntArray, int]:
        """Return the decimated `image` of shape (height, width, channels), its object labels, and the stride."""
        stride = min(-(-max(image.shape[:2]) // _MAX_IMAGE_SIZE), min(image.shape[:2]) // _MIN_IMAGE_SIZE)
        image = image[::stride, ::stride]
        labels = segment_objects(image[..., self.channel_index], polarity=self.polarity, splitting=self.splitting)
        return image, labels, stride


def choose_segmenter(data: Dataset, indices: IntArray, progress: Progress) -> ObjectSegmenter | None:
    """Choose the channel and polarity whose objects explain the most variance in a few images, ignoring the labels.

    Return None unless over a third of those images have distinct objects. Touching objects are split, unless one
    object dominates each image.
    """
    if data.shapes[indices].min() < _MIN_IMAGE_SIZE:
        return None
    channels = subsample_evenly(np.arange(data.channel_count), _MAX_PROBED_CHANNEL_COUNT).tolist()
    candidates = [ObjectSegmenter(*settings) for settings in product(channels, ("bright", "dark"))]

    def score_candidates(index: int) -> list[tuple[float, float]]:
        image = data.get_batch(np.array([index]))[0]
        return [_score_segmentation(candidate, image) for candidate in candidates]

    probes = np.random.default_rng(0).permutation(indices)[:_PROBE_COUNT].tolist()
    scores, largest_fractions = np.array(map_parallel(score_candidates, probes, progress)).T
    best = int(scores.sum(axis=1).argmax())
    if 3 * np.count_nonzero(scores[best]) <= len(probes):
        return None
    is_single = np.median(largest_fractions[best, scores[best] > 0]) >= _MIN_SINGLE_OBJECT_FRACTION
    return candidates[best] if is_single else replace(candidates[best], splitting=None)


def _score_segmentation(segmenter: ObjectSegmenter, image: Array) -> tuple[float, float]:
    """Return the fraction of the variance that the mask explains, and the largest object's fraction of the mask.

    Both are 0 if the objects are indistinct, or if they are the background under the wrong polarity.
    """
    image, labels, _ = segmenter.segment_image(image)
    is_object = labels > 0
    border = np.concatenate([is_object[[0, -1]].ravel(), is_object[:, [0, -1]].ravel()])
    if not is_object.any() or border.mean() > _MAX_BORDER_FRACTION:
        return 0.0, 0.0
    smoothed = ndimage.gaussian_filter(image[..., segmenter.channel_index].astype(float), 1)
    difference, fraction = smoothed[is_object].mean() - smoothed[~is_object].mean(), is_object.mean()
    if abs(difference) <= _MIN_CONTRAST * smoothed[~is_object].std():
        return 0.0, 0.0
    explained_fraction = fraction * (1 - fraction) * difference**2 / smoothed.var()
    return float(explained_fraction), float(np.bincount(labels[is_object]).max() / is_object.sum())


def remove_fragments(labels: IntArray) -> tuple[IntArray, int]:
    """Return `labels` without the objects that are tiny beside the area-weighted mean area, and their count."""
    areas = np.bincount(labels.ravel())
    areas[0] = 0
    is_fragment = (areas > 0) & (areas < _MAX_FRAGMENT_FRACTION * (areas @ areas) / max(areas.sum(), 1))
    return np.where(is_fragment[labels], 0, labels), int(is_fragment.sum())


def measure_object_geometry(labels: IntArray) -> tuple[int, float, float, float]:
    """Return the object count, and the mean area in pixels, aspect ratio and solidity.

    The means are weighted by area, so that objects cut by the border have little effect.
    """
    areas, boxes = np.bincount(labels.ravel())[1:], ndimage.find_objects(labels)
    indices = subsample_evenly(np.flatnonzero(areas), _MAX_SHAPE_COUNT)
    shapes = [measure_shape(labels[boxes[index]] == index + 1) for index in indices.tolist()]
    ratios = [(shape["major_axis"] / shape["minor_axis"], shape["solidity"]) for shape in shapes]
    aspect_ratio, solidity = np.average(ratios, axis=0, weights=areas[indices])
    return int(np.count_nonzero(areas)), float(np.average(areas, weights=areas)), float(aspect_ratio), float(solidity)


def find_edge_pixels(labels: IntArray) -> BoolArray:
    """Return, for each pixel where `labels` is positive, whether it is less deep in its object than the mean pixel."""
    is_object = labels > 0
    is_interior = ndimage.minimum_filter(labels, 3) == ndimage.maximum_filter(labels, 3)
    depths, object_ids = ndimage.distance_transform_edt(is_object & is_interior)[is_object], labels[is_object]
    return np.asarray(depths * np.bincount(object_ids)[object_ids] < np.bincount(object_ids, depths)[object_ids])
