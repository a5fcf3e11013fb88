"""The regions of an image over which responses are pooled. Their keys are part of the feature ids."""

from functools import lru_cache

import numpy as np

from klgui.core.statistics.image_planes import PlaneShape
from klgui.core.statistics.image_pyramid import PyramidTile
from klgui.runtime.arrays import IntArray
from klgui.runtime.messages import tr

WHOLE_REGION, INNER_REGION, CENTER_REGION = "whole", "inner", "centre"
_GRID_TITLES = {
    "top-left": tr("top left"), "top": tr("top"), "top-right": tr("top right"),
    "left": tr("left"), "middle": tr("middle"), "right": tr("right"),
    "bottom-left": tr("bottom left"), "bottom": tr("bottom"), "bottom-right": tr("bottom right"),
}  # fmt: skip
GRID_REGIONS = tuple(_GRID_TITLES)
SYMMETRIC_GRID_REGIONS = ("corners", "sides", "middle")
REGION_TITLES = _GRID_TITLES | {
    WHOLE_REGION: tr("whole image"),
    INNER_REGION: tr("without the border"),
    CENTER_REGION: tr("centre"),
    "corners": tr("corners"),
    "sides": tr("sides"),
}

_DENOMINATOR = 24
# (top, bottom, left, right), in units of 1 / _DENOMINATOR of the height and the width.
_BOXES = {
    WHOLE_REGION: (0, 24, 0, 24),
    INNER_REGION: (2, 22, 2, 22),
    CENTER_REGION: (6, 18, 6, 18),
    **{key: (n // 3 * 8, n // 3 * 8 + 8, n % 3 * 8, n % 3 * 8 + 8) for n, key in enumerate(GRID_REGIONS)},
}
_UNIONS = {"corners": GRID_REGIONS[0:3:2] + GRID_REGIONS[6:9:2], "sides": GRID_REGIONS[1::2]}
_EDGES = np.array(list(_BOXES.values()))


def get_box_indices(region: str) -> list[int]:
    """Return the rows of `compute_tile_boxes` that make up a region."""
    return [list(_BOXES).index(key) for key in _UNIONS.get(region, (region,))]


@lru_cache(4096)
def compute_tile_boxes(tile: PyramidTile, shape: PlaneShape) -> IntArray:
    """Clip every box to a tile whose planes have `shape`. Edges are rounded outwards, so that no box vanishes."""
    level_size, start, size, pixels = np.repeat([tile.level_shape, tile.origin, tile.shape, shape], 2, axis=1)
    signs = np.array([1, -1, 1, -1])
    edges = signs * (signs * (_EDGES * level_size - _DENOMINATOR * start) * pixels // (_DENOMINATOR * size))
    return np.asarray(np.clip(edges, 0, pixels))
