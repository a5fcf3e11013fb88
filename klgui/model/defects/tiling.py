"""Runs a function over the tiles of many images, with one large image in memory at a time."""

from collections.abc import Callable

import numpy as np

from klgui.core.local.tiles import PixelBox, list_tile_boxes, map_tile_boxes
from klgui.data.dataset import Dataset
from klgui.runtime.arrays import Array
from klgui.runtime.parallel import map_outer_jobs
from klgui.runtime.progress import Progress

TILE_SIZE = 1280
"""In pixels. It is large, since the line filters need a wide margin around each tile."""


def map_image_tiles[Result](
    function: Callable[[int, Array, PixelBox], Result], data: Dataset, progress: Progress, task: str
) -> list[list[tuple[PixelBox, Result]]]:
    """Call `function(index, image, box)` for each tile of each image, and return each image's boxes and results."""

    def process_image(index: int, image_progress: Progress) -> list[tuple[PixelBox, Result]]:
        image = data.get_batch(np.array([index]))[0]
        boxes = list_tile_boxes(image.shape, TILE_SIZE)
        results = map_tile_boxes(lambda box: function(index, image, box), boxes, image_progress, task)
        return list(zip(boxes, results, strict=True))

    progress.report_progress(task)
    return map_outer_jobs(process_image, len(data), int(data.shapes.max(initial=0)) > TILE_SIZE, progress, task)
