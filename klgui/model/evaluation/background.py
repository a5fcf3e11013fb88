"""Detects whether images show an object on an empty background, and measures that background in their corners."""

import numpy as np

from klgui.data.dataset import Dataset
from klgui.data.kinds import DataKind
from klgui.runtime.arrays import Array, FloatArray, IntArray, subsample_evenly
from klgui.runtime.progress import Progress

_CELL_COUNT = 6  # along each side of an image
_CELL_SIZE = 4  # in pixels of the thumbnail
_PROBE_COUNT = 32
_MAX_EMPTY_CONTRAST = 0.25
_MIN_EMPTY_BORDER_FRACTION = 0.8
_MIN_IMAGE_FRACTION = 0.6
_MAX_CORNER_SIZE = 48
_MAX_CHANNEL_COUNT = 4
_RELATIVE_RESOLUTION = 1e-4
_BATCH_PIXELS = 2**20


def compute_background_features(data: Dataset, indices: IntArray, progress: Progress) -> FloatArray | None:
    """Measure the level, spread and roughness of the corners of the images at `indices`.

    Returns
    -------
    ndarray of shape (n_samples, n_features) or None
        None unless most images have an empty border. The corners of a texture or a portrait are the specimen.
    """
    thumbnail_size = _CELL_COUNT * _CELL_SIZE
    if data.kind is not DataKind.IMAGES or data.shapes[indices].min() < thumbnail_size:
        return None
    channels = subsample_evenly(np.arange(data.channel_count), _MAX_CHANNEL_COUNT)
    probes = subsample_evenly(indices[np.argsort(data.class_target.codes[indices], kind="stable")], _PROBE_COUNT)
    thumbnails = data.get_batch(probes, (thumbnail_size, thumbnail_size))[..., channels].astype(float)
    if np.mean(measure_empty_border(thumbnails) >= _MIN_EMPTY_BORDER_FRACTION) < _MIN_IMAGE_FRACTION:
        return None
    # One corner size for all images, so that the features do not measure the image size.
    corner_size = min(int(data.shapes[indices].min()) // _CELL_COUNT, _MAX_CORNER_SIZE)
    statistics = np.empty((len(indices), 4, len(channels)))
    for rows in data.batch_by_shape(indices, _BATCH_PIXELS):
        progress.check_cancelled()
        statistics[rows] = _measure_corners(data.get_batch(indices[rows]), corner_size, channels)
    # Rounding removes the far tail of a noise-free object, which standardizing would amplify.
    value_ranges = np.median(np.ptp(thumbnails, axis=(1, 2)), axis=0)
    statistics = np.round(statistics / (_RELATIVE_RESOLUTION * np.where(value_ranges > 0, value_ranges, 1)))
    statistics[:, 1:] = np.log1p(statistics[:, 1:])
    return statistics.reshape(len(indices), -1)


def measure_empty_border(thumbnails: FloatArray) -> FloatArray:
    """Return the fraction of each thumbnail's border cells that are empty.

    A cell's contrast is its RMS deviation from the median of the border. An empty cell has under a quarter of the
    highest contrast of an interior cell.
    """
    cells = thumbnails.reshape(len(thumbnails), _CELL_COUNT, _CELL_SIZE, _CELL_COUNT, _CELL_SIZE, -1).swapaxes(2, 3)
    is_border = np.pad(np.zeros((_CELL_COUNT - 2,) * 2, dtype=bool), 1, constant_values=True)
    levels = np.median(cells[:, is_border], axis=(1, 2, 3))
    contrasts = np.sqrt(((cells - levels[:, None, None, None, None]) ** 2).sum(axis=(3, 4, 5)))
    limits = _MAX_EMPTY_CONTRAST * contrasts[:, ~is_border].max(axis=1, keepdims=True)
    return np.asarray((contrasts[:, is_border] < limits).mean(axis=1))


def _measure_corners(batch: Array, size: int, channels: IntArray) -> FloatArray:
    """Return (n_images, 4, n_channels): the mean, the standard deviation, and the mean absolute differences at lags
    of 1 and 3 pixels. Each is the median of the four corners, so an object in one corner has little effect.
    """
    ends = slice(size), slice(-size, None)
    patches = np.stack([batch[:, rows, columns] for rows in ends for columns in ends])
    corners = np.ascontiguousarray(np.moveaxis(patches, -1, 2)[:, :, channels], dtype=float)
    statistics = [corners.mean(axis=(3, 4)), corners.std(axis=(3, 4))]
    for lag in (1, 3):
        vertical, horizontal = corners[..., lag:, :] - corners[..., :-lag, :], corners[..., lag:] - corners[..., :-lag]
        statistics.append(np.abs(vertical).mean(axis=(3, 4)) + np.abs(horizontal).mean(axis=(3, 4)))
    return np.asarray(np.median(np.stack(statistics, axis=2), axis=0))
