"""The conversion of an image of any size, bit depth and channel count to the transformer's input."""

import numpy as np
from PIL import Image

from klgui.core.network.transformer import PATCH_SIZE
from klgui.runtime.arrays import Array, FloatArray

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)
_PLANE_COUNT = 3
_CLIPPED_FRACTION = 0.001  # at each end of the range, so that hot pixels do not darken the image
_MAX_QUANTILE_PIXELS = 2**18


def choose_grid_shape(image_shape: tuple[int, ...], patch_count: int) -> tuple[int, int]:
    """Return the rows and columns of about `patch_count` patches that keep the aspect ratio of (height, width)."""
    height, width = image_shape[:2]
    short_count = max(1, round((patch_count * min(height, width) / max(height, width)) ** 0.5))
    long_count = min(round((patch_count * max(height, width) / min(height, width)) ** 0.5), patch_count)
    return (short_count, long_count) if height <= width else (long_count, short_count)


def compute_intensity_range(image: Array, is_color: bool) -> FloatArray:
    """Return the values (2, channels) that map to black and white, for an image (H, W, channels).

    They are the 0.1% and 99.9% quantiles, or the extremes where those coincide. RGB channels share one range, which
    keeps the hue. Other channels have their own, since their units may differ.
    """
    pixels = image.reshape(-1, image.shape[-1])
    subsample = pixels[:: -(-len(pixels) // _MAX_QUANTILE_PIXELS)].astype(float)
    axis = None if is_color else 0
    limits = np.quantile(subsample, [_CLIPPED_FRACTION, 1 - _CLIPPED_FRACTION], axis=axis).reshape(2, -1)
    if (is_constant := limits[0] == limits[1]).any():
        limits = np.where(is_constant, np.reshape([pixels.min(axis=axis), pixels.max(axis=axis)], (2, -1)), limits)
    return np.broadcast_to(limits, (2, image.shape[-1]))


def prepare_pixels(image: Array, intensity_range: FloatArray, grid_shape: tuple[int, int]) -> FloatArray:
    """Convert an image to the standardized input of the transformer.

    Parameters
    ----------
    image : ndarray of shape (H, W, channels)
        One channel is gray, two are red and green, and more than three are averaged into three groups of neighbors.
    intensity_range : ndarray of shape (2, channels)
        The values of black and white. Values beyond them are clipped.
    grid_shape : (int, int)
        The rows and columns of patches. The whole image is resampled to them, without cropping.

    Returns
    -------
    ndarray of shape (rows · PATCH_SIZE, columns · PATCH_SIZE, 3)
    """
    black, white = intensity_range
    spans, channel_count = np.where(white > black, white - black, 1), image.shape[-1]
    height, width = (PATCH_SIZE * count for count in grid_shape)
    planes = np.zeros((height, width, 1 if channel_count == 1 else _PLANE_COUNT), np.float32)
    for index, group in enumerate(np.array_split(np.arange(channel_count), min(channel_count, _PLANE_COUNT))):
        plane = np.zeros(image.shape[:2], np.float32)
        for channel in group:
            plane += ((image[..., channel] - black[channel]) / spans[channel]).clip(0, 1) / len(group)
        planes[..., index] = np.asarray(Image.fromarray(plane).resize((width, height), Image.Resampling.BICUBIC))
    return np.asarray((planes.clip(0, 1) - _IMAGENET_MEAN) / _IMAGENET_STD)
