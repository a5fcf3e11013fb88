"""The predicted maps of the image on screen, which a worker fills tile by tile. Independent of Qt."""

from math import dist

import numpy as np

from klgui.core.local.tiles import PixelBox, list_tile_boxes, map_tile_boxes
from klgui.model.regions.model import RegionModel
from klgui.runtime.arrays import Array
from klgui.runtime.messages import tr
from klgui.runtime.progress import Progress

MAX_UNCERTAINTY = 255


class RegionMaps:
    """The labels and the uncertainty of each pixel. Both are 0 until the pixel's tile is predicted."""

    def __init__(self, model: RegionModel, image: Array) -> None:
        self._model, self._image = model, image
        self.labels, self.uncertainties = (np.zeros(image.shape[:2], np.uint8) for _ in range(2))
        self.finished_tile_count = 0

    def predict_tiles(self, center: tuple[float, float], progress: Progress) -> dict[int, float]:
        """Fill the maps outward from `center` (x, y), and return the area fraction of each label."""
        model = self._model
        scale = MAX_UNCERTAINTY / (1 - 1 / len(model.class_labels))

        def fill_tile(box: PixelBox) -> Array:
            labels, confidences = model.predict_tile(self._image, box)
            self.labels[box.get_slices()], self.uncertainties[box.get_slices()] = labels, (1 - confidences) * scale
            self.finished_tile_count += 1
            return model.count_labels(labels)

        boxes = list_tile_boxes(self.labels.shape)
        boxes.sort(key=lambda box: dist(center, ((box.left + box.right) / 2, (box.top + box.bottom) / 2)))
        counts = np.sum(map_tile_boxes(fill_tile, boxes, progress, tr("Finding the regions")), axis=0)
        return dict(zip(model.class_labels, (counts / counts.sum()).tolist(), strict=True))
