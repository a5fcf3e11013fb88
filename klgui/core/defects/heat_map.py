"""The anomaly scores of an image's cells, as a heat map and as outlined defects."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from contourpy import contour_generator
from scipy import ndimage

from klgui.core.defects.features import CELL_SIZE
from klgui.runtime.arrays import FloatArray, IntArray
from klgui.runtime.parallel import make_slices

_REGION_FRACTION = 0.75
"""Where a region ends, between the image's median and the limit."""
_PEAK_WINDOW_CELLS = 17
_FERET_ANGLES = np.radians(np.arange(0, 180, 2))
_BLOCK_PIXEL_COUNT = 2**20
_OUTSIDE_SCORE = -1e9


@dataclass(frozen=True, eq=False)
class Defect:
    """A connected region that exceeds the limit. Lengths are in pixels, from the image's top left corner."""

    score: float
    x: float
    y: float
    """With `x`, the position of the highest score."""
    area: float
    length: float
    width: float
    """With `length`, the minimum and the maximum Feret diameter of the outlines."""
    outlines: tuple[FloatArray, ...]
    """Closed polygons of (x, y) rows: the boundary, and any holes."""


@dataclass(frozen=True, eq=False)
class HeatMap:
    """The score of each cell of an image, on which 1 is the default limit."""

    cell_scores: FloatArray
    shape: tuple[int, int]
    """Of the image in pixels."""
    scale: float = 1.0
    """The pixels of `shape` for each pixel of the resampled image on which the cells lie."""

    @cached_property
    def score(self) -> float:
        return float(self.cell_scores.max())

    def render_pixels(self, stride: int = 1) -> FloatArray:
        """Interpolate the scores bilinearly to every `stride`-th pixel, in float32."""
        (top, bottom, row_weights), (left, right, column_weights) = (self._get_weights(axis, stride) for axis in (0, 1))
        output = np.empty((len(top), len(left)), np.float32)
        wide = self.cell_scores[:, left] * (1 - column_weights) + self.cell_scores[:, right] * column_weights
        for rows in make_slices(len(top), _BLOCK_PIXEL_COUNT // len(left)):
            weights = row_weights[rows, None]
            output[rows] = wide[top[rows]] * (1 - weights) + wide[bottom[rows]] * weights
        return output

    def find_defects(self, limit: float = 1.0) -> list[Defect]:
        """List the regions that exceed `limit`, highest score first.

        A region extends to a somewhat lower score, so that a crack of uneven contrast is one defect. The filters
        spread a strong defect widely, so within the region the outline follows half of the nearby maximum.
        """
        if self.score <= limit:
            return []
        background = min(float(np.median(self.cell_scores)), limit)
        threshold = background + _REGION_FRACTION * (limit - background)
        # Two rings at the image's edge, the outer one below any threshold, close each outline there.
        scores = np.pad(np.pad(self.cell_scores, 1, "edge"), 1, constant_values=_OUTSIDE_SCORE)
        coordinates = [np.r_[0, 0, self._get_centers(axis) + 0.5, size, size] for axis, size in enumerate(self.shape)]
        labels, _ = ndimage.label(scores > threshold, np.ones((3, 3)))
        half_maxima = (ndimage.maximum_filter(scores, _PEAK_WINDOW_CELLS) + background) / 2
        margins = scores - np.maximum(half_maxima, threshold)
        boxes, defects = ndimage.find_objects(labels), []
        for label in np.unique(labels[scores > np.float64(limit)]).tolist():
            box = tuple(slice(span.start - 1, span.stop + 1) for span in boxes[label - 1])
            is_other = ~np.isin(labels[box], (0, label))
            values, levels = (np.where(is_other, _OUTSIDE_SCORE, array[box]) for array in (scores, margins))
            if levels.max() <= 0:  # a weak defect beside a strong one
                levels = values - threshold
            defects.append(_measure_defect(values, levels, coordinates[0][box[0]], coordinates[1][box[1]]))
        return sorted(defects, key=lambda defect: -defect.score)

    def _get_centers(self, axis: int) -> IntArray:
        """Return the pixel that takes each cell's exact score, so that the heat map's maximum is the image's score."""
        centers = (np.arange(self.cell_scores.shape[axis]) + 0.5) * CELL_SIZE * self.scale
        return np.asarray(np.minimum(centers, self.shape[axis] - 1), np.intp)

    def _get_weights(self, axis: int, stride: int) -> tuple[IntArray, IntArray, FloatArray]:
        centers = self._get_centers(axis)
        positions = np.interp(np.arange(0, self.shape[axis], stride), centers, np.arange(len(centers)))
        first = positions.astype(np.intp)
        return first, np.minimum(first + 1, len(centers) - 1), (positions - first).astype(np.float32)


def _measure_defect(values: FloatArray, levels: FloatArray, ys: FloatArray, xs: FloatArray) -> Defect:
    """Outline where `levels` are positive. `values` are the scores, and `ys` and `xs` locate rows and columns."""
    outlines = tuple(
        np.column_stack([np.interp(columns, np.arange(len(xs)), xs), np.interp(rows, np.arange(len(ys)), ys)])
        for columns, rows in (np.asarray(line).T for line in contour_generator(z=levels).lines(0))
    )
    area = abs(sum(x[:-1] @ y[1:] - x[1:] @ y[:-1] for x, y in (outline.T for outline in outlines))) / 2
    diameters = np.ptp(np.vstack(outlines) @ [np.cos(_FERET_ANGLES), np.sin(_FERET_ANGLES)], axis=0)
    length, width = float(diameters.max()), float(diameters.min())
    row, column = np.unravel_index(values.argmax(), values.shape)
    return Defect(float(values.max()), float(xs[column]), float(ys[row]), float(area), length, width, outlines)
