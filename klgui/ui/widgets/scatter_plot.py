"""The scatter plot: samples in two axes, or their distributions along one."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import QImage, QKeyEvent, QKeySequence, QMouseEvent, QPainter, QPolygonF
from PySide6.QtWidgets import QApplication, QWidget

from klgui.runtime.arrays import Array, BoolArray, IntArray
from klgui.runtime.messages import tr
from klgui.ui import theme
from klgui.ui.widgets.canvas import ARROW_KEY_STEPS
from klgui.ui.widgets.color_mapping import CategoricalColors, ColorMapping
from klgui.ui.widgets.drawing import compute_finite_range, create_pen, draw_annotation, draw_border, fit_rect, pad_range
from klgui.ui.widgets.figure_style import get_figure_style
from klgui.ui.widgets.plot import BasePlot, PlotTransform
from klgui.ui.widgets.point_cloud import PointCloud, create_transparent_image
from klgui.ui.widgets.scatter_scene import NewDataPoints, ScatterScene

DragTool = Literal["lasso", "rectangle", "pan"]

CACHE_MARGIN = 120
"""The scene is painted this many pixels beyond the view, so that most steps of a pan only move an image."""
THUMBNAIL_SIZE = 40
HELP_TEXT = tr(
    "Click a point, or drag around several. Shift or Ctrl adds.\n"
    "The wheel zooms and the middle button pans.\n"
    "A double click or Home shows everything."
)


class ScatterPlot(BasePlot):
    """The left button selects, or drags with the current tool. The middle button pans; the right one is for a menu."""

    selection_changed = Signal(object)
    """The complete new selection, as sorted indices."""
    point_clicked = Signal(int)
    """The index of the clicked sample, emitted after `selection_changed`."""
    new_point_clicked = Signal(int)
    step_requested = Signal(int)
    """−1 or 1, from the arrow keys."""

    def __init__(self, parent: QWidget | None = None) -> None:
        self._scene = ScatterScene()
        super().__init__(tr("Nothing to plot yet"), parent)
        self._tool: DragTool = "lasso"
        self._are_ellipses_visible = False
        self._current_point: int | None = None
        self._hovered: tuple[QPointF, str] | None = None
        self._drag_path: list[QPointF] = []
        self._get_name: Callable[[int], str] = lambda index: tr("Sample {number}", number=index + 1)
        self._get_new_name: Callable[[int], str] = str
        self._get_thumbnail: Callable[[int], QImage | None] | None = None
        self._scene_cache: tuple[PlotTransform, QImage] | None = None
        self._thumbnail_layout: tuple[PlotTransform, list[int]] | None = None
        self.setAccessibleName(tr("Scatter plot"))
        theme.get_theme().theme_changed.connect(self._invalidate_scene)

    def set_points(
        self, x: Array, y: Array | None, color_mapping: ColorMapping | None = None, titles: tuple[str, str] = ("", "")
    ) -> None:
        """Replace the points; without `y`, show the distribution of each class.

        The selection, the marks and the current point are kept if the number of points is unchanged.
        """
        if len(x) != len(self._scene.points):
            self._current_point = None
        is_one_axis = y is None
        x, y = np.ascontiguousarray(x, float), None if y is None else np.ascontiguousarray(y, float)
        self._scene.set_points(x, y, color_mapping or CategoricalColors(np.full(len(x), -1)))
        self.y_axis.setStyle(showValues=not is_one_axis, tickLength=0 if is_one_axis else 3)
        self.view_box.setMouseEnabled(True, not is_one_axis)
        self.set_axis_titles(titles[0], "" if is_one_axis else titles[1])
        self.set_ellipses_visible(self._are_ellipses_visible)

    def clear_data(self) -> None:
        """Remove all points."""
        self._scene.new_data = None
        self.set_points(np.empty(0), np.empty(0))

    def set_name_provider(self, get_name: Callable[[int], str]) -> None:
        """Set the function that returns the name of a hovered point, given its index."""
        self._get_name = get_name

    def set_tool(self, tool: DragTool) -> None:
        """Set what a drag with the left button does."""
        self._tool = tool
        self.viewport().setCursor(Qt.CursorShape.OpenHandCursor if tool == "pan" else Qt.CursorShape.ArrowCursor)

    def set_selection(self, indices: IntArray) -> None:
        """Replace the selection without emitting a signal."""
        if not np.array_equal(indices, self._scene.selected_indices):
            self._scene.selected_indices = np.asarray(indices, np.intp)
            self._scene_cache = None
            self.request_repaint()

    def set_current_index(self, index: int | None) -> None:
        """Circle one point without emitting a signal."""
        self._current_point = index
        self.request_repaint()

    def set_marked_points(self, mask: BoolArray | None) -> None:
        """Mark the points where `mask` is true as misclassified."""
        self._scene.marked_indices = np.flatnonzero([] if mask is None else mask)
        self._invalidate_scene()

    def set_ellipses_visible(self, is_visible: bool) -> None:
        """Show or hide the 95% ellipse of each class."""
        self._are_ellipses_visible = is_visible
        self._scene.update_ellipses(is_visible)
        self._invalidate_scene()
        self._update_default_range()

    def set_thumbnail_provider(self, get_thumbnail: Callable[[int], QImage | None] | None) -> None:
        """Draw thumbnails over the points. The provider returns None for a pending one; then call `request_repaint`."""
        self._get_thumbnail = get_thumbnail
        self.request_repaint()

    def set_new_points(self, new_data: NewDataPoints | None, get_name: Callable[[int], str] = str) -> None:
        """Overlay new data, or remove it. `get_name` returns the name of a hovered point, given its index."""
        self._scene.new_data, self._get_new_name = new_data, get_name
        self._invalidate_scene()
        self._update_default_range()

    def is_empty(self) -> bool:
        return not len(self._scene.points) and self._scene.new_data is None

    def get_tooltip_at(self, position: QPointF) -> str:
        """Return the help text over the axes and the legend only, where it covers no points."""
        return "" if self.get_plot_transform().rect.contains(self.map_to_plot_area(position)) else HELP_TEXT

    def _invalidate_scene(self) -> None:
        self._scene_cache = self._thumbnail_layout = self._hovered = None
        self.set_legend(self._scene.build_legend())

    def _update_default_range(self) -> None:
        scene = self._scene
        clouds = [points for points in (scene.points, scene.build_new_points()) if points] or [scene.points]
        outlines = [(x, y) for x, y in scene.ellipses.outlines.values()] if scene.ellipses else []
        coordinates = [*((points.x, points.y) for points in clouds), *outlines]
        x_range = compute_finite_range(np.array([compute_finite_range(x) for x, _ in coordinates]))
        if scene.distributions:
            y_range = (-0.5 * bool(scene.new_data), scene.distributions.row_count * 1.06)
        else:
            y_range = compute_finite_range(np.array([compute_finite_range(y) for _, y in coordinates]))
            y_range = pad_range(y_range, 0.08)
        self.set_default_range(pad_range(x_range, 0.06), y_range)

    def paint_content(self, painter: QPainter, transform: PlotTransform) -> None:
        scene = self._scene
        if self.is_exporting:
            if get_figure_style().class_colors:  # the points hold the colors of the screen
                scene = replace(scene, points=replace(scene.points, markers=scene.color_mapping.compute_styles()[1]))
            scene.draw_scene(painter, transform, is_vector=True)
        else:
            painter.drawImage(*self._get_scene_image(transform))
        if self._scene.distributions:
            self._scene.distributions.draw_class_names(painter, transform)
        if self._get_thumbnail:
            self._draw_thumbnails(painter, transform, scene.points, self._get_thumbnail)
        if not self.is_exporting:
            self._draw_interaction(painter, transform)

    def _get_scene_image(self, transform: PlotTransform) -> tuple[QPointF, QImage]:
        """Return the position and image of the scene, reusing the cached image if it covers the view at this scale."""
        pixel_ratio = self.devicePixelRatioF()
        if self._scene_cache:
            padded, image = self._scene_cache
            corner = QPointF(transform.map_to_pixel(padded.x_range[0], padded.y_range[1]).toPoint())
            covers_view = QRectF(corner, QSizeF(padded.width, padded.height)).contains(transform.rect)
            has_same_scale = np.allclose(padded.scale, transform.scale, 1e-6, 0)
            if covers_view and has_same_scale and image.devicePixelRatio() == pixel_ratio:
                return corner, image
        size = QSizeF(int(transform.width) + 2 * CACHE_MARGIN, int(transform.height) + 2 * CACHE_MARGIN)
        corner = QPointF(-CACHE_MARGIN, -CACHE_MARGIN)
        padded = transform.crop_to_rect(QRectF(corner, size))
        image = create_transparent_image(padded.width, padded.height, pixel_ratio)
        with QPainter(image) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self._scene.draw_scene(painter, padded, is_vector=False)
        self._scene_cache = (padded, image)
        return corner, image

    def _get_thumbnail_rect(self, transform: PlotTransform, index: int) -> QRectF:
        center = transform.map_to_pixel(self._scene.points.x[index], self._scene.points.y[index])
        return QRectF(center.x() - THUMBNAIL_SIZE / 2, center.y() - THUMBNAIL_SIZE / 2, THUMBNAIL_SIZE, THUMBNAIL_SIZE)

    def _draw_thumbnails(
        self,
        painter: QPainter,
        transform: PlotTransform,
        points: PointCloud,
        get_thumbnail: Callable[[int], QImage | None],
    ) -> None:
        if not self._thumbnail_layout or self._thumbnail_layout[0] != transform:
            self._thumbnail_layout = (transform, points.select_non_overlapping(transform, THUMBNAIL_SIZE + 2))
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        for index in self._thumbnail_layout[1]:
            if image := get_thumbnail(index):
                rect = fit_rect(QSizeF(image.size()), self._get_thumbnail_rect(transform, index))
                painter.fillRect(rect, theme.get_colors().base)
                painter.drawImage(rect, image)
                draw_border(painter, rect, points.markers[points.style_indices[index]][0], 2)

    def _draw_interaction(self, painter: QPainter, transform: PlotTransform) -> None:
        colors = theme.get_colors()
        painter.setBrush(Qt.BrushStyle.NoBrush)
        points = self._scene.points
        if (index := self._current_point) is not None and index < len(points) and np.isfinite(points.x[index]):
            for color, width in ((colors.base, 4), (colors.text, 2)):
                painter.setPen(create_pen(color, width))
                painter.drawEllipse(self._get_thumbnail_rect(transform, index).center(), 9, 9)
        if self._hovered:
            center, name = self._hovered
            painter.setPen(create_pen(colors.accent, 1.5))
            painter.drawEllipse(center, 8, 8)
            draw_annotation(painter, center.x() + 10, center.y() - 28, name, transform.rect, colors.text)
        if self._is_dragging() and self._tool != "pan":
            painter.setPen(create_pen(colors.accent, 1))
            painter.setBrush(theme.make_translucent(colors.accent, 0.12))
            painter.drawPolygon(self._build_drag_polygon(), Qt.FillRule.WindingFill)

    def _is_dragging(self) -> bool:
        return len(self._drag_path) > 1

    def _build_drag_polygon(self) -> QPolygonF:
        if self._tool == "lasso":
            return QPolygonF(self._drag_path)
        return QPolygonF(QRectF(self._drag_path[0], self._drag_path[-1]))

    def _find_sample_at(self, pixel: QPointF) -> int | None:
        transform = self.get_plot_transform()
        thumbnail_indices = self._thumbnail_layout[1] if self._get_thumbnail and self._thumbnail_layout else []
        hits = [index for index in thumbnail_indices if self._get_thumbnail_rect(transform, index).contains(pixel)]
        return hits[0] if hits else self._scene.points.find_nearest(transform, pixel)

    def _find_new_point_at(self, pixel: QPointF) -> int | None:
        new_points = self._scene.build_new_points()
        return new_points.find_nearest(self.get_plot_transform(), pixel) if new_points else None

    def _update_hover(self, pixel: QPointF) -> None:
        transform, previous, self._hovered = self.get_plot_transform(), self._hovered, None
        if transform.rect.contains(pixel):
            if (index := self._find_new_point_at(pixel)) is not None and (new_points := self._scene.build_new_points()):
                center = transform.map_to_pixel(new_points.x[index], new_points.y[index])
                self._hovered = (center, self._get_new_name(index))
            elif (index := self._find_sample_at(pixel)) is not None:
                self._hovered = (self._get_thumbnail_rect(transform, index).center(), self._get_name(index))
        if self._hovered != previous:
            self.request_repaint()

    def _select_points(self, indices: IntArray, extend: bool = False, toggle: bool = False) -> None:
        mask = np.zeros(len(self._scene.points), bool)
        mask[self._scene.selected_indices] = extend
        mask[indices] = ~mask[indices] if toggle else True
        self.set_selection(np.flatnonzero(mask))
        self.selection_changed.emit(self._scene.selected_indices)

    def _handle_click(self, pixel: QPointF, extend: bool) -> None:
        if (index := self._find_new_point_at(pixel)) is not None:
            self.new_point_clicked.emit(index)
        elif (index := self._find_sample_at(pixel)) is not None:
            self._select_points(np.array([index]), extend, toggle=True)
            if index in self._scene.selected_indices:
                self.set_current_index(index)
                self.point_clicked.emit(index)
        elif not extend:
            self._select_points(np.empty(0, np.intp))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        pixel = self.map_to_plot_area(event.position())
        if event.button() == Qt.MouseButton.LeftButton and self.get_plot_transform().rect.contains(pixel):
            self._drag_path = [pixel]
        elif event.button() != Qt.MouseButton.RightButton:
            super().mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        pixel = self.map_to_plot_area(event.position())
        if not self._drag_path:
            self._update_hover(QPointF(-1, -1) if event.buttons() else pixel)
            super().mouseMoveEvent(event)
            return
        distance = (pixel - self._drag_path[0]).manhattanLength()
        if self._is_dragging() or distance >= QApplication.startDragDistance() / 2:
            if self._tool == "pan":
                step, (x_scale, y_scale) = self._drag_path[-1] - pixel, self.get_plot_transform().scale
                dy = 0 if self._scene.distributions else step.y() / y_scale
                self.view_box.translateBy(x=step.x() / x_scale, y=dy)
            self._drag_path.append(pixel)
            self._hovered = None
            self.request_repaint()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if not self._drag_path:
            super().mouseReleaseEvent(event)
            return
        extend = bool(event.modifiers() & (Qt.KeyboardModifier.ShiftModifier | Qt.KeyboardModifier.ControlModifier))
        if not self._is_dragging():
            self._handle_click(self._drag_path[0], extend)
        elif self._tool != "pan":
            indices = self._scene.points.find_in_polygon(self.get_plot_transform(), self._build_drag_polygon())
            self._select_points(indices, extend)
        self._drag_path = []
        self.request_repaint()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if self._find_sample_at(self.map_to_plot_area(event.position())) is None:
            self.reset_view()

    def reset_view(self) -> None:
        self._hovered = None
        super().reset_view()

    def wheelEvent(self, event: QEvent) -> None:
        self._hovered = None
        super().wheelEvent(event)

    def leaveEvent(self, event: QEvent) -> None:
        self._update_hover(QPointF(-1, -1))
        super().leaveEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in ARROW_KEY_STEPS:
            self.step_requested.emit(sum(ARROW_KEY_STEPS[event.key()]))
        elif event.matches(QKeySequence.StandardKey.SelectAll):
            self._select_points(np.arange(len(self._scene.points)))
        elif event.key() == Qt.Key.Key_Escape and len(self._scene.selected_indices):
            self._select_points(np.empty(0, np.intp))
        else:
            super().keyPressEvent(event)
