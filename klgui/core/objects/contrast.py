"""Maps an image to one plane in which the background is 0 and a typical object is 1."""

from dataclasses import dataclass
from math import ceil, sqrt

import numpy as np
from scipy import ndimage

from klgui.core.objects.background import ChannelBackground, estimate_background, estimate_level, interpolate_masked
from klgui.core.objects.tiles import Box, OverlappingTile, map_tiles
from klgui.runtime.arrays import Array
from klgui.runtime.messages import tr
from klgui.runtime.progress import Progress

_SMOOTHING_SIGMAS = (1.0, 1.6, 2.5)
_COUNT_NOISE = 0.4
_MIN_SIGNAL_TO_NOISE = 12
_OVERVIEW_SIZE, _MAX_STRIDE = 256, 8
_MAX_BACKGROUND_WINDOW = 128
"""In pixels of the image, so that the background follows the shading of each frame of a mosaic."""
_MAX_REFERENCE_PIXEL_COUNT = 2**20


@dataclass(frozen=True, eq=False)
class ContrastModel:
    """The contrast of an image (H, W, C), computed for any window with the same result."""

    image: Array
    sigma: float
    stride: int
    channels: dict[int, ChannelBackground]
    """The channels that show objects."""
    levels: Array
    """The local contrast of typical objects, on the grid of the overview."""
    noise: float
    """The standard deviation of the background, as a fraction of a typical object's contrast."""

    def compute_contrast(self, window: Box) -> Array:
        """Return float32 (h, w). Values within 4 `sigma` of an inner edge of `window` are approximate."""
        planes = [
            channel.sign
            * (
                _smooth_plane(self.image[window][..., index], self.sigma, channel.background)
                - self._upsample_grid(channel.background, window)
            )
            for index, channel in self.channels.items()
        ]
        return np.asarray(_combine_planes(planes) / self._upsample_grid(self.levels, window))

    def _upsample_grid(self, grid: Array, window: Box) -> Array:
        """Interpolate linearly from the overview's grid to the pixels of `window`."""
        positions = [np.arange(span.start, span.stop) for span in window]
        starts = [span.start // self.stride for span in window]
        grid = grid[starts[0] : window[0].stop // self.stride + 2, starts[1] : window[1].stop // self.stride + 2]
        for axis in (1, 0):
            indices, remainders = np.divmod(positions[axis] - starts[axis] * self.stride, self.stride)
            low, high = (grid.take(indices + step, axis, mode="clip") for step in (0, 1))
            grid = low + (high - low) * np.expand_dims(remainders / self.stride, 1 - axis).astype(np.float32)
        return grid


def fit_contrast_model(image: Array, sign: int | None, progress: Progress) -> ContrastModel | None:
    """Estimate the background and the objects' contrast in `image` (H, W, C). Return None if nothing exceeds noise.

    A noisy image is smoothed more. `sign` is 1 for bright objects, −1 for dark ones, or None to infer it.
    """
    side = sqrt(image.shape[0] * image.shape[1])
    stride = min(ceil(side / _OVERVIEW_SIZE), _MAX_STRIDE)
    window = round(min(max(side / 12, 15), _MAX_BACKGROUND_WINDOW) / stride)
    model = None
    for sigma in _SMOOTHING_SIGMAS:
        channels, planes = {}, []
        for index in range(image.shape[2]):
            overview = _compute_overview(image[..., index], sigma, stride, progress)
            min_noise = 1e-4 * float(np.abs(overview).max())
            if image.dtype.kind in "iu":  # sparse counts have a median deviation of 0
                min_noise = max(min_noise, _COUNT_NOISE / sigma)
            if min_noise and (channel := estimate_background(overview, sign, window, min_noise)).level:
                channels[index] = channel
                planes.append(channel.sign * (overview - channel.background))
        if channels:
            contrast, noise = _combine_planes(planes), sqrt(sum(channel.noise**2 for channel in channels.values()))
            level = max(estimate_level(contrast[contrast > 3 * noise]), *(c.level for c in channels.values()))
            levels = _estimate_local_levels(contrast, level, window)
            model = ContrastModel(image, sigma, stride, channels, levels, noise / level)
            if model.noise * _MIN_SIGNAL_TO_NOISE < 1:
                break
    return model


def _estimate_local_levels(contrast: Array, level: float, window: int) -> Array:
    """Follow the objects' contrast across the field, since uneven illumination scales it."""
    if not (is_object := contrast > level / 2).any():
        return np.full_like(contrast, level)
    return interpolate_masked(contrast.clip(max=1.5 * level), is_object, 3 * window)


def _combine_planes(planes: list[Array]) -> Array:
    """Return the Euclidean norm of the positive contrasts, so that an object may show in any channel."""
    return planes[0] if len(planes) == 1 else np.hypot.reduce([plane.clip(0) for plane in planes])


def _compute_overview(plane: Array, sigma: float, stride: int, progress: Progress) -> Array:
    """Return every `stride`-th pixel of the smoothed `plane`."""
    overview = np.empty(plane[::stride, ::stride].shape, np.float32)
    step = ceil(sqrt(plane.size / _MAX_REFERENCE_PIXEL_COUNT))

    def sample_tile(tile: OverlappingTile) -> None:
        core = _smooth_plane(plane[tile.window], sigma, plane[::step, ::step])[tile.core_in_window]
        y, x = (-span.start % stride for span in tile.core)
        target = tuple(slice(ceil(span.start / stride), ceil(span.stop / stride)) for span in tile.core)
        overview[target] = core[y::stride, x::stride]

    map_tiles(sample_tile, plane.shape, ceil(4 * sigma), progress, tr("Estimating the background"))
    return overview


def _smooth_plane(plane: Array, sigma: float, reference: Array) -> Array:
    """Apply a Gaussian filter in float32. NaN and infinities take the median of `reference`."""
    values = plane.astype(np.float32)
    if plane.dtype.kind == "f" and not (is_finite := np.isfinite(values)).all():
        finite = reference[np.isfinite(reference)]
        values[~is_finite] = np.median(finite) if len(finite) else 0
    return np.asarray(ndimage.gaussian_filter(values, sigma))
