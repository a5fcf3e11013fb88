"""Layers that are drawn over an image. Their cost depends on the size of the screen, and not on that of the image."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple, Protocol

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPen, QPolygonF

from klgui.runtime.arrays import Array, FloatArray, IntArray
from klgui.ui import theme
from klgui.ui.widgets.drawing import to_qimage


class OverlayViewport(NamedTuple):
    """Where an image is drawn, in the painter's coordinates."""

    image_rect: QRectF
    visible_rect: QRectF
    image_shape: tuple[int, ...]

    @property
    def scale(self) -> float:
        return self.image_rect.width() / self.image_shape[1]

    def sample_plane(self, plane: Array, stride: int | None) -> Array:
        """Return the value of `plane` under each visible point. Without a `stride`, it is stretched over the image."""
        visible = self.visible_rect.translated(-self.image_rect.topLeft())

        def get_indices(axis: int, start: float, length: float) -> IntArray:
            count = max(1, ceil(length))
            pixels = (start + (np.arange(count) + 0.5) * length / count) / self.scale
            cells = pixels / (stride or self.image_shape[axis] / plane.shape[axis])
            return cells.astype(np.intp).clip(0, plane.shape[axis] - 1)

        rows, columns = get_indices(0, visible.top(), visible.height()), get_indices(1, visible.left(), visible.width())
        return plane[rows[:, None], columns]

    def draw_indexed(self, painter: QPainter, indices: Array, colors: Array) -> None:
        """Fill the visible rectangle with the rows `indices` of the (n, 4) uint8 table `colors`."""
        painter.drawImage(self.visible_rect, to_qimage(colors.take(indices, axis=0, mode="clip")))


class ImageOverlay(Protocol):
    """One layer of an `OverlayImageView`."""

    def paint_overlay(self, painter: QPainter, viewport: OverlayViewport) -> None:
        """Paint the visible part."""


@dataclass(frozen=True, eq=False)
class LabelOverlay:
    """Fill the label k with the color of the class code k − 1. The label 0 is transparent."""

    labels: IntArray
    opacity: float = 0.4
    stride: int | None = None

    def paint_overlay(self, painter: QPainter, viewport: OverlayViewport) -> None:
        labels = viewport.sample_plane(self.labels, self.stride)
        colors = [theme.make_translucent(theme.get_class_color(code), self.opacity) for code in range(labels.max())]
        table = np.array([(0, 0, 0, 0), *(color.getRgb() for color in colors)], np.uint8)
        viewport.draw_indexed(painter, labels, table)


@dataclass(frozen=True, eq=False)
class HeatMapOverlay:
    """Color `values` from transparent at the start of `value_range` to `opacity` at its end."""

    values: Array
    value_range: tuple[float, float]
    opacity: float = 0.7
    stride: int | None = None

    def paint_overlay(self, painter: QPainter, viewport: OverlayViewport) -> None:
        low, high = self.value_range
        fractions = (viewport.sample_plane(self.values, self.stride).astype(np.float32) - low) / (high - low or 1)
        alphas = np.linspace(0, 255 * self.opacity, 256).astype(np.uint8)
        table = np.column_stack([theme.SEQUENTIAL_COLORMAP[:, :3], alphas])
        viewport.draw_indexed(painter, (np.fmin(np.fmax(fractions, 0), 1) * 255).astype(np.uint8), table)


@dataclass(frozen=True, eq=False)
class OutlineOverlay:
    """Outline each nonzero label of `labels`, which may also be a mask, with a line of constant width on screen."""

    labels: Array
    color: str = "#ffd21f"
    selected_label: int = 0
    selected_color: str = "#00e5ff"
    stride: int | None = None

    def paint_overlay(self, painter: QPainter, viewport: OverlayViewport) -> None:
        labels = viewport.sample_plane(self.labels, self.stride)
        indices = _find_boundaries(labels).astype(np.uint8) * (labels != 0)
        if self.selected_label:
            indices[_find_boundaries(labels == self.selected_label)] = 2
        table = np.array([(0, 0, 0, 0), QColor(self.color).getRgb(), QColor(self.selected_color).getRgb()], np.uint8)
        viewport.draw_indexed(painter, indices, table)


def _find_boundaries(labels: Array) -> Array:
    """Return the mask of the points that differ from one of their four neighbors."""
    mask = np.zeros(labels.shape, bool)
    for values, output in ((labels, mask), (labels.T, mask.T)):
        differs = values[1:] != values[:-1]
        output[1:] |= differs
        output[:-1] |= differs
    return mask


class BrushPath(NamedTuple):
    """A polyline with round ends, in image pixels."""

    points: FloatArray
    """(n, 2) as x and y. The center of the first pixel is (0.5, 0.5)."""
    diameter: float
    color: QColor | None
    """None erases the earlier paths."""


@dataclass(frozen=True, eq=False)
class PathOverlay:
    """Brush strokes, in the order in which they were painted."""

    paths: Sequence[BrushPath]

    def paint_overlay(self, painter: QPainter, viewport: OverlayViewport) -> None:
        visible, ratio = viewport.visible_rect, painter.deviceTransform().m11()
        layer = QImage((visible.size() * ratio).toSize(), QImage.Format.Format_ARGB32_Premultiplied)
        if layer.isNull():
            return
        layer.fill(0)
        with QPainter(layer) as layer_painter:
            layer_painter.scale(ratio, ratio)
            layer_painter.translate(-visible.topLeft())
            for path in self.paths:
                modes = QPainter.CompositionMode
                is_eraser = path.color is None
                layer_painter.setCompositionMode(
                    modes.CompositionMode_Clear if is_eraser else modes.CompositionMode_Source
                )
                draw_brush_path(layer_painter, viewport, path)
        painter.drawImage(visible, layer)


def draw_brush_path(painter: QPainter, viewport: OverlayViewport, path: BrushPath) -> None:
    """Draw `path` at least one point wide, and in translucent white if it has no color."""
    color, width = path.color or theme.make_translucent("#ffffff", 0.6), max(1.0, path.diameter * viewport.scale)
    painter.setPen(QPen(color, width, Qt.PenStyle.SolidLine, Qt.PenCapStyle.RoundCap, Qt.PenJoinStyle.RoundJoin))
    points = [viewport.image_rect.topLeft() + QPointF(x, y) * viewport.scale for x, y in path.points.tolist()]
    painter.drawPoint(points[0])
    painter.drawPolyline(QPolygonF(points))
