"""Overlapping tiles of an image, and the merging of their labels."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from threading import Semaphore

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from klgui.runtime.arrays import Array, BoolArray, IntArray
from klgui.runtime.parallel import make_slices, map_parallel
from klgui.runtime.progress import Progress

type Box = tuple[slice, ...]

TILE_SIZE = 1024
_MAX_CONCURRENT_TILES = 6
"""Bounds the working memory on machines with many cores."""


@dataclass(frozen=True)
class OverlappingTile:
    """A tile's `core`, which no other tile's overlaps, and the `window` around it. Both index the image."""

    core: Box
    window: Box

    @property
    def core_in_window(self) -> Box:
        pairs = zip(self.core, self.window, strict=True)
        return tuple(slice(core.start - window.start, core.stop - window.start) for core, window in pairs)


def expand_box(box: Box, margin: int, shape: tuple[int, ...]) -> Box:
    """Return `box` with `margin` pixels on each side, clipped to `shape`."""
    return tuple(
        slice(max(span.start - margin, 0), min(span.stop + margin, size))
        for span, size in zip(box, shape, strict=False)
    )


def map_tiles[Result](
    function: Callable[[OverlappingTile], Result],
    shape: tuple[int, ...],
    overlap: int,
    progress: Progress,
    task: str = "",
) -> list[Result]:
    """Apply `function` in parallel to the tiles of an image of `shape`, and return the results in row-major order."""
    semaphore = Semaphore(_MAX_CONCURRENT_TILES)

    def process_tile(core: Box) -> Result:
        with semaphore:
            return function(OverlappingTile(core, expand_box(core, overlap, shape)))

    return map_parallel(process_tile, list(product(*(make_slices(n, TILE_SIZE) for n in shape[:2]))), progress, task)


@dataclass(frozen=True, eq=False)
class TileLabels:
    """A summary of the labels that one tile wrote to its core. Arrays by label start with the background."""

    core: Box
    areas: IntArray
    first_pixels: IntArray
    """The flat index in the image of each label's first pixel."""
    is_valid: BoolArray
    continues_up: BoolArray
    """For each pixel of the first row, whether the pixel above belongs to the same object."""
    continues_left: BoolArray

    @classmethod
    def write_labels(
        cls, output: Array, tile: OverlappingTile, window_labels: Array, is_valid: BoolArray
    ) -> TileLabels:
        """Copy the core of `window_labels` to `output`, and summarize it."""
        rows, columns = tile.core_in_window
        core = output[tile.core] = window_labels[rows, columns]
        y, x = np.nonzero(core)
        first_pixels, values = np.full(len(is_valid), output.size), core[y, x]
        np.minimum.at(first_pixels, values, (y + tile.core[0].start) * output.shape[1] + x + tile.core[1].start)
        up = (core[0] == window_labels[rows.start - 1, columns]) & (core[0] > 0) & (rows.start > 0)
        left = (core[:, 0] == window_labels[rows, columns.start - 1]) & (core[:, 0] > 0) & (columns.start > 0)
        return cls(tile.core, np.bincount(values, minlength=len(is_valid)), first_pixels, is_valid, up, left)


def merge_tile_labels(labels: Array, tiles: list[TileLabels], get_min_area: Callable[[Array], float]) -> None:
    """Join objects across tiles, drop the invalid and small ones, and number the rest in raster order, in place.

    `get_min_area` maps the areas of all valid objects to the least area that is kept.
    """
    offsets = np.cumsum([0, *(len(tile.areas) for tile in tiles)])
    links = []
    for tile, offset in zip(tiles, offsets, strict=False):  # the tiles above and to the left are already offset
        (rows, columns), core = tile.core, labels[tile.core]
        np.add(core, int(offset), out=core, where=core > 0)
        links.append(np.stack([core[0], labels[rows.start - 1, columns]])[:, tile.continues_up])
        links.append(np.stack([core[:, 0], labels[rows, columns.start - 1]])[:, tile.continues_left])
    pairs = np.hstack(links)
    pairs = pairs[:, pairs[1] > 0]
    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(offsets[-1], offsets[-1]))
    object_count, object_ids = connected_components(graph, directed=False)
    areas = np.bincount(object_ids, np.concatenate([tile.areas for tile in tiles]))
    is_kept = (np.bincount(object_ids, np.concatenate([tile.is_valid for tile in tiles])) > 0) & (areas > 0)
    if is_kept.any():
        is_kept &= areas >= get_min_area(areas[is_kept])
    first_pixels = np.full(object_count, labels.size)
    np.minimum.at(first_pixels, object_ids, np.concatenate([tile.first_pixels for tile in tiles]))
    kept_ids, numbers = np.flatnonzero(is_kept), np.zeros(object_count, labels.dtype)
    numbers[kept_ids[np.argsort(first_pixels[kept_ids])]] = np.arange(1, len(kept_ids) + 1)
    lookup = numbers[object_ids]
    for tile in tiles:
        labels[tile.core] = lookup[labels[tile.core]]
