"""The features of the region model, and their values at the pixels that it learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from klgui.core.local.filters import LocalFeature, create_long_line_filters, create_packet_filters
from klgui.core.local.statistics import LocalStatistics
from klgui.core.local.tiles import PixelBox, list_tile_boxes, map_tile_boxes
from klgui.data.dataset import Dataset
from klgui.data.kinds import DataKind
from klgui.runtime.arrays import Array, FloatArray, IntArray
from klgui.runtime.errors import InputError
from klgui.runtime.progress import Progress

_ISOTROPIC_CODES, _ORIENTED_CODES = ("spots", "edges", "lines", "ridges", "valleys"), ("h", "v", "r", "f")
_LEVEL_COUNT, _MAX_OUTPUT_LEVEL = 5, 6
_BACKGROUND_PIXEL_COUNT = 600
_MAX_BACKGROUND_BOX_COUNT, _BACKGROUND_BOX_SIZE = 12, 256


@cache
def list_region_features() -> tuple[LocalFeature, ...]:
    """List the features of each channel. The list is part of the saved format."""
    depths: dict[str, tuple[int | None, ...]] = {"a": (None,)}
    depths |= dict.fromkeys(_ISOTROPIC_CODES, (None, 1, 3, 5)) | dict.fromkeys(_ORIENTED_CODES, (3,))
    filters = create_packet_filters()
    features = [
        LocalFeature(filters[code], level, depth)
        for level in range(_LEVEL_COUNT)
        for code in depths
        for depth in depths[code]
    ]
    features += [LocalFeature(line, level) for line in create_long_line_filters(3, 0.9) for level in (1, 2)]
    return tuple(feature for feature in features if feature.output_level <= _MAX_OUTPUT_LEVEL)


@dataclass(frozen=True, eq=False)
class PaintedPixels:
    """A sample of the painted pixels. The first four arrays have a row for each."""

    features: FloatArray
    labels: IntArray
    """From 1."""
    image_indices: IntArray
    stroke_indices: IntArray
    """Unique across the images."""
    background_features: FloatArray
    """Of random pixels of the painted images, from which the class priors are estimated."""
    background_image_indices: IntArray
    envelope_floors: tuple[float, ...]


def check_images(data: Dataset) -> None:
    """Raise InputError unless `data` holds images."""
    if data.kind is not DataKind.IMAGES:
        raise InputError(
            "Regions are found in images, and this data holds {kind}.",
            code="regions_need_images",
            kind=data.kind.description,
        )


def draw_background_pixels(shape: Sequence[int]) -> IntArray:
    """Return the (2, n) rows and columns of random pixels, which lie in a few random squares of a large image."""
    boxes, rng = list_tile_boxes(tuple(shape), _BACKGROUND_BOX_SIZE), np.random.default_rng(0)
    indices = rng.permutation(len(boxes))[:_MAX_BACKGROUND_BOX_COUNT]
    corners = np.array(boxes)[indices]
    areas = (corners[:, 2:] - corners[:, :2]).prod(axis=1)
    corners = rng.choice(corners, _BACKGROUND_PIXEL_COUNT, p=areas / areas.sum())
    return np.asarray(rng.integers(corners[:, :2], corners[:, 2:]).T)


def compute_pixel_features(
    statistics: LocalStatistics, image: Array, pixels: IntArray, progress: Progress
) -> FloatArray:
    """Compute the (n, features) values at the (2, n) rows and columns `pixels`, in only the tiles that hold any."""
    rows, columns = pixels
    output = np.empty((len(rows), statistics.feature_count), np.float32)

    def fill_tile(box: PixelBox) -> None:
        mask = (rows >= box.top) & (rows < box.bottom) & (columns >= box.left) & (columns < box.right)
        if mask.any():
            bounds = PixelBox(*pixels[:, mask].min(axis=1).tolist(), *(pixels[:, mask].max(axis=1) + 1).tolist())
            output[mask] = statistics.compute_tile(image, bounds).sample_features(rows[mask], columns[mask])

    map_tile_boxes(fill_tile, list_tile_boxes(image.shape), progress)
    return output
