"""Standardises images of any type and size, and iterates over their scales tile by tile."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from klgui.core.statistics.base import make_channel_key
from klgui.core.statistics.image_kernels import NOISE_FLOOR
from klgui.core.statistics.image_measures import PERCENTILES
from klgui.core.statistics.image_planes import PlaneShape, PlaneStack, get_downsampled_size
from klgui.runtime.arrays import Array, FloatArray
from klgui.runtime.messages import tr

MAX_TILE_SIZE = 1024
"""Longer sides are split into tiles, which bounds the memory that the responses take."""

TileSlices = tuple[slice, slice]


class PlaneLabel(NamedTuple):
    """The identifier and the title of a plane. Both are empty for a greyscale image."""

    key: str
    title: str


class ChannelMixing(NamedTuple):
    """The planes that are measured, as linear combinations of the channels. The first gets the most statistics."""

    planes: tuple[PlaneLabel, ...]
    matrix: FloatArray
    """(planes, channels)."""


_RGB_CHANNELS = ("red", "green", "blue")
_OPPONENT_PLANES = {
    PlaneLabel("luminance", tr("luminance")): (1 / 3, 1 / 3, 1 / 3),
    PlaneLabel("red-green", tr("red−green")): (1, -1, 0),
    PlaneLabel("yellow-blue", tr("yellow−blue")): (0.5, 0.5, -1),
}


@cache
def get_channel_mixing(channel_names: tuple[str, ...]) -> ChannelMixing:
    """Return opponent colours for RGB, and otherwise the mean of the channels followed by each channel."""
    count = len(channel_names)
    if count <= 1:
        return ChannelMixing((PlaneLabel("", ""),), np.ones((1, 1)))
    if channel_names == _RGB_CHANNELS:
        return ChannelMixing(tuple(_OPPONENT_PLANES), np.array(list(_OPPONENT_PLANES.values())))
    planes = (PlaneLabel(make_channel_key(index, count), name) for index, name in enumerate(channel_names))
    matrix = np.vstack([np.full(count, 1 / count), np.eye(count)])
    return ChannelMixing((PlaneLabel("all", tr("all channels")), *planes), matrix)


@dataclass(frozen=True)
class PyramidTile:
    """A rectangle of one scale."""

    level_shape: PlaneShape
    """The size of the image at this scale."""
    origin: PlaneShape
    shape: PlaneShape
    downsampled_origin: PlaneShape
    """Its origin in the next scale."""

    @property
    def slices(self) -> TileSlices:
        (top, left), (height, width) = self.origin, self.shape
        return slice(top, top + height), slice(left, left + width)

    @property
    def downsampled_slices(self) -> TileSlices:
        (top, left), (height, width) = self.downsampled_origin, self.shape
        return slice(top, top + get_downsampled_size(height)), slice(left, left + get_downsampled_size(width))


def _split_axis(size: int, max_size: int) -> list[tuple[int, int, int]]:
    """Return each segment's (start, length, downsampled start). Their count is odd, for symmetry about the centre."""
    count = -(-size // max_size) | 1
    leading_edges = [size * index // count for index in range(count // 2 + 1)]
    segments, half_start = [], 0
    for start, stop in pairwise(leading_edges + [size - edge for edge in reversed(leading_edges)]):
        segments.append((start, stop - start, half_start))
        half_start += get_downsampled_size(stop - start)
    return segments


@lru_cache(4096)
def _list_tiles(shape: PlaneShape, max_size: int) -> tuple[PyramidTile, ...]:
    pairs = product(_split_axis(shape[0], max_size), _split_axis(shape[1], max_size))
    return tuple(PyramidTile(shape, *zip(rows, columns, strict=True)) for rows, columns in pairs)


def _sum_squares(values: FloatArray) -> FloatArray:
    return np.asarray(np.einsum("ncp,ncp->nc", values, values))


def _make_sampling_slice(size: int) -> slice:
    """Select about 64 evenly spaced indices of a long axis. The step is odd, for symmetry about the centre."""
    step = size // 64 | 1
    return slice((size - 1) * (step + 1) // 2 % step, None, step)


@dataclass(frozen=True)
class PyramidPatch:
    """One tile of one scale."""

    level: int
    tile: PyramidTile
    planes: PlaneStack


class ImagePyramid:
    """Images (n, H, W, C) as planes of mean 0 and standard deviation 1, at ever coarser scales."""

    def __init__(self, batch: Array, channel_names: tuple[str, ...]) -> None:
        self._batch = batch
        self._mixing = get_channel_mixing(channel_names).matrix
        self._max_tile_size = min(MAX_TILE_SIZE, int(2 * MAX_TILE_SIZE / np.sqrt(len(self._mixing))))
        self._first_pixel = batch[:, 0, 0, :, None].astype(np.float64)
        self._shifted_means, deviations, channel_rms = self._compute_moments()
        # Channels that cancel leave rounding errors, which must not be amplified by the standardisation.
        self.standard_deviations: FloatArray = np.where(deviations > NOISE_FLOOR * channel_rms, deviations, 0)
        """(n, planes): the unit of each plane."""
        means = self._mix_channels(self._first_pixel)[..., 0] + self._shifted_means
        self.means: FloatArray = np.where(np.abs(means) > NOISE_FLOOR * channel_rms, means, 0)

    def compute_intensity_statistics(self) -> FloatArray:
        """Return INTENSITY_MEASURES as (n, planes, measures). Percentiles are not interpolated, so ties stay exact."""
        pixels = self._batch[:, *map(_make_sampling_slice, self._batch.shape[1:3])].transpose(0, 3, 1, 2)
        # A single channel is sorted in the narrowest type that is exact and that NumPy sorts with AVX2.
        exact_dtype = np.float64 if len(self._mixing) > 1 else np.promote_types(pixels.dtype, np.float32)
        values = self._mix_channels(pixels.astype(exact_dtype, order="C").reshape(*pixels.shape[:2], -1))
        values.sort()
        percentiles = values[..., [round(rank / 100 * (values.shape[2] - 1)) for rank in PERCENTILES]]
        return np.concatenate([self.means[..., None], self.standard_deviations[..., None], percentiles], axis=2)

    def _read_shifted_tile(self, tile: PyramidTile) -> FloatArray:
        """Return (n, C, pixels) minus the first pixel, so that an offset costs no precision."""
        values = self._batch[:, *tile.slices].transpose(0, 3, 1, 2).astype(np.float64, order="C")
        values = values.reshape(*values.shape[:2], -1)
        values -= self._first_pixel
        return values

    def _mix_channels(self, channels: FloatArray) -> FloatArray:
        return self._mixing @ channels if len(self._mixing) > 1 else channels

    def _compute_moments(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return each shifted plane's mean and standard deviation, and the RMS of its weighted channels."""
        pixel_count = self._batch.shape[1] * self._batch.shape[2]
        means, squares, channel_squares = np.zeros((3, len(self._batch), len(self._mixing)))
        for tile in _list_tiles(self._batch.shape[1:3], self._max_tile_size):
            channels = self._read_shifted_tile(tile)
            planes = self._mix_channels(channels)
            means += np.einsum("ncp->nc", planes) / pixel_count
            squares += (power := _sum_squares(planes) / pixel_count)
            channel_squares += power if planes is channels else _sum_squares(channels) @ self._mixing.T**2 / pixel_count
        return means, np.sqrt(np.maximum(squares - means**2, 0)), np.sqrt(channel_squares)

    def _standardize_tile(self, tile: PyramidTile) -> FloatArray:
        values = self._mix_channels(self._read_shifted_tile(tile))
        values -= self._shifted_means[..., None]
        values *= 1 / np.where(self.standard_deviations > 0, self.standard_deviations, np.inf)[..., None]
        return values.reshape(*values.shape[:2], *tile.shape)

    def iter_patches(self, levels: int) -> Iterator[PyramidPatch]:
        """Yield the finest scale first. Each further scale joins the downsampled tiles of the previous one."""
        scale: PlaneStack | None = None
        for level in range(levels):
            tiles = _list_tiles(self._batch.shape[1:3] if scale is None else scale.shape, self._max_tile_size)
            rows, columns = tiles[-1].downsampled_slices
            downsampled = PlaneStack.allocate_empty(len(self._batch), len(self._mixing), rows.stop, columns.stop)
            for tile in tiles:
                values = self._standardize_tile(tile) if scale is None else scale.values[..., *tile.slices]
                planes = PlaneStack.from_array(values)
                yield PyramidPatch(level, tile, planes)
                downsampled.values[..., *tile.downsampled_slices] = planes.downsample_planes().values
            scale = downsampled
