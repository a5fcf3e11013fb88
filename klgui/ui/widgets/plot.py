"""The base of every plot with axes. pyqtgraph provides the axes, pan and zoom; subclasses paint in pixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QMarginsF, QPointF, QRectF, QSize, QSizeF, Qt
from PySide6.QtGui import QFontMetrics, QKeyEvent, QMouseEvent, QPainter, QPen, QResizeEvent
from PySide6.QtWidgets import QGraphicsWidget, QWidget

from klgui.ui import theme
from klgui.ui.widgets.canvas import ZOOM_KEY_FACTORS, ContentMixin, draw_focus_ring
from klgui.ui.widgets.drawing import create_pen, draw_annotation, draw_placeholder, draw_text, format_number
from klgui.ui.widgets.figure_style import get_figure_style
from klgui.ui.widgets.legend import Legend, LegendEntry, LegendLayout

AxisRange = tuple[float, float]

MARGINS = QMarginsF(4, 8, 10, 2)
NARROW_PLOT_WIDTH = 460
_GUIDE_STYLES = (Qt.PenStyle.DashLine, Qt.PenStyle.DotLine, Qt.PenStyle.SolidLine)


@dataclass(frozen=True)
class GuideLine:
    """A line across a plot, such as a threshold or the level of chance. Its label is in the legend."""

    position: float
    label: str = ""
    is_vertical: bool = True
    note: str = ""
    """A second line in the legend."""


@dataclass(frozen=True)
class PlotTransform:
    """The mapping from data coordinates to the pixels of the plot area, whose origin is its top left."""

    x_range: AxisRange
    y_range: AxisRange
    width: float
    height: float

    @property
    def rect(self) -> QRectF:
        return QRectF(0, 0, self.width, self.height)

    @property
    def scale(self) -> tuple[float, float]:
        """Pixels per data unit along x and y. The latter is negative."""
        return self.width / (self.x_range[1] - self.x_range[0]), self.height / (self.y_range[0] - self.y_range[1])

    def map_x(self, values: Any) -> Any:
        """Map data x coordinates, a scalar or an array, to pixels."""
        return (values - self.x_range[0]) * self.scale[0]

    def map_y(self, values: Any) -> Any:
        """Map data y coordinates, a scalar or an array, to pixels."""
        return (values - self.y_range[1]) * self.scale[1]

    def map_to_pixel(self, x: float, y: float) -> QPointF:
        """Map a data point to pixels."""
        return QPointF(self.map_x(x), self.map_y(y))

    def map_to_data(self, pixel: QPointF) -> tuple[float, float]:
        """Map a pixel position to data coordinates."""
        return self.x_range[0] + pixel.x() / self.scale[0], self.y_range[1] + pixel.y() / self.scale[1]

    def crop_to_rect(self, rect: QRectF) -> PlotTransform:
        """Return the transform of a pixel rectangle, which may extend beyond the plot area."""
        (left, top), (right, bottom) = self.map_to_data(rect.topLeft()), self.map_to_data(rect.bottomRight())
        return PlotTransform((left, right), (bottom, top), rect.width(), rect.height())


class _PaintLayer(QGraphicsWidget):
    def __init__(self, draw: Callable[[QPainter, QRectF], None]) -> None:
        super().__init__()
        self._draw = draw
        self.setAcceptedMouseButtons(Qt.MouseButton.NoButton)

    def paint(self, painter: QPainter, *_: Any) -> None:
        painter.save()
        painter.setFont(self.font())
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        self._draw(painter, self.rect())
        painter.restore()


class _PlotAxis(pg.AxisItem):  # type: ignore[misc]
    def __init__(self, side: str, view: Any) -> None:
        super().__init__(side, linkView=view, maxTickLength=3)
        self.enableAutoSIPrefix(False)
        self.setStyle(maxTickLevel=0, maxTextLevel=0)
        self.setTickDensity(1.5)
        self.has_integer_ticks, self.sign = False, 1
        self._title: tuple[str, str] | None = None

    def set_title(self, text: str, color: str) -> None:
        """Set the label only if it changed, because pyqtgraph then parses HTML and redraws the ticks."""
        if (text, color) != self._title:
            self._title = text, color
            self.setLabel(theme.escape_html(text), color=color)

    def set_sign(self, sign: int) -> None:
        """Label each position with `sign` times its value, so that negated data is drawn on a descending axis."""
        self.sign, self.picture = sign, None
        self.update()

    def tickSpacing(self, low: float, high: float, size: float) -> list[tuple[float, float]]:
        levels = super().tickSpacing(low, high, size)
        if levels and self.orientation == "bottom":
            labels = self.tickStrings([low, high], 1, levels[0][0])
            label_width = max(map(QFontMetrics(self.font()).horizontalAdvance, labels))
            min_spacing = (label_width + 10) * abs(high - low) / size
            steps = (digit * 10.0 ** np.floor(np.log10(min_spacing)) for digit in (1, 2, 5, 10))
            levels = [(max(levels[0][0], next(step for step in steps if step >= min_spacing)), 0)]
        return [(max(1, round(spacing)) if self.has_integer_ticks else spacing, offset) for spacing, offset in levels]

    def tickStrings(self, values: Sequence[float], scale: float, spacing: float) -> list[str]:
        """Use enough digits to distinguish adjacent ticks, even with a large offset."""
        digits = int(np.log10(max([spacing, *map(abs, values)]) / spacing)) + 3
        return [format_number(round(self.sign * value / spacing) * spacing + 0.0, digits) for value in values]


class BasePlot(ContentMixin, pg.GraphicsView):  # type: ignore[misc]
    """A figure with axes and a legend. Subclasses implement `is_empty` and `paint_content`.

    The wheel and the + and − keys zoom, a drag pans, and a double click or Home restores the default range.
    """

    def __init__(self, empty_text: str, parent: QWidget | None = None) -> None:
        self._is_initialized = False  # pyqtgraph resizes the widget while it is being built
        super().__init__(parent, background=None)
        self.is_exporting = False
        self._empty_text, self._caption, self._titles = empty_text, "", ("", "")
        self._guides: Sequence[GuideLine] = ()
        self._guide_entries: list[LegendEntry] = []
        self._legend = Legend()
        self._side_legend = self._top_legend = LegendLayout()
        self._default_range: tuple[AxisRange, AxisRange] = ((0, 1), (0, 1))
        self.view_box = pg.ViewBox(enableMenu=False, defaultPadding=0)
        self.view_box.disableAutoRange()
        self.x_axis, self.y_axis = _PlotAxis("bottom", self.view_box), _PlotAxis("left", self.view_box)
        self._content_layer = _PaintLayer(self._draw_content)
        self._side_legend_layer = _PaintLayer(lambda painter, _: self._side_legend.draw_legend(painter))
        self._top_legend_layer = _PaintLayer(lambda painter, _: self._top_legend.draw_legend(painter))
        self._content_layer.setParentItem(self.view_box)
        self._grid = pg.GraphicsLayout()
        self._grid.setContentsMargins(MARGINS.left(), MARGINS.top(), MARGINS.right(), MARGINS.bottom())
        self._grid.setSpacing(0)
        self._grid.addItem(self.y_axis, 1, 0)
        self._grid.addItem(self.view_box, 1, 1)
        self._grid.addItem(self.x_axis, 2, 1)
        self._grid.layout.addItem(self._top_legend_layer, 0, 0, 1, 2)
        self._grid.layout.addItem(self._side_legend_layer, 1, 2, 2, 1)
        self.setCentralItem(self._grid)
        self.setMinimumSize(140, 100)
        self.setCacheMode(self.CacheModeFlag.CacheNone)
        self.view_box.sigResized.connect(self._resize_content_layer)
        self.view_box.sigRangeChanged.connect(self.request_repaint)
        theme.get_theme().theme_changed.connect(self.restore_screen_style)
        self._is_initialized = True
        self.restore_screen_style()

    def paint_content(self, painter: QPainter, transform: PlotTransform) -> None:
        """Paint the data in the pixels of the plot area. Never called while the plot is empty."""
        raise NotImplementedError

    def set_caption(self, text: str) -> None:
        """Set a note inside the plot area, which exported figures include."""
        self._caption = text
        self.request_repaint()

    def set_guides(self, guides: Sequence[GuideLine], title: str = "") -> None:
        """Replace the guide lines. `title` heads their entries in the legend."""
        self._guides, self._guide_entries = guides, [LegendEntry(""), LegendEntry(title)] if title and guides else []
        for index, guide in enumerate(guides):
            if guide.label:
                self._guide_entries.append(LegendEntry(guide.label, partial(_draw_guide_marker, index)))
            if guide.note:
                self._guide_entries.append(LegendEntry(guide.note))
        self._update_layout(self.size())

    def set_axis_titles(self, x: str, y: str) -> None:
        """Set the axis titles, as plain text."""
        if (x, y) != self._titles:
            self._titles = (x, y)
            self._update_layout(self.size())

    def get_axis_titles(self) -> tuple[str, str]:
        return self._titles

    def get_legend_classes(self) -> dict[str, int]:
        return {
            entry.name: code for entry in self._legend.entries if (code := entry.class_code) is not None and code >= 0
        }

    def set_legend(self, legend: Legend) -> None:
        """Replace the legend."""
        self._legend = legend
        self._update_layout(self.size())

    def set_default_range(self, x: AxisRange, y: AxisRange) -> None:
        """Set the range that `reset_view` shows. The view is reset only if it changed, so a refresh keeps the zoom."""
        if (x, y) != self._default_range:
            self._default_range = (x, y)
            self.reset_view()

    def reset_view(self) -> None:
        """Show the default range."""
        self.view_box.setRange(xRange=self._default_range[0], yRange=self._default_range[1], padding=0)
        self.request_repaint()

    def get_plot_transform(self) -> PlotTransform:
        """Return the transform of the current view."""
        x, y = map(tuple, self.view_box.viewRange())
        return PlotTransform(x, y, max(self.view_box.width(), 1), max(self.view_box.height(), 1))

    def map_to_plot_area(self, position: QPointF) -> QPointF:
        """Map widget pixels to the pixels of the plot area."""
        return QPointF(position - self.view_box.scenePos())

    def map_data_to_widget(self, x: float, y: float) -> QPointF:
        """Map a data point to widget pixels."""
        return QPointF(self.get_plot_transform().map_to_pixel(self.x_axis.sign * x, y) + self.view_box.scenePos())

    def map_widget_to_data_x(self, position: QPointF) -> float:
        """Return the data x coordinate at a position in widget pixels."""
        return self.get_plot_transform().map_to_data(self.map_to_plot_area(position))[0]

    def paint_figure(self, painter: QPainter, size: QSize) -> None:
        """Paint the plot at `size` for export. Call `restore_screen_style` afterwards."""
        rect = QRectF(0, 0, size.width(), size.height())
        self.is_exporting = True
        try:
            self._apply_axis_colors()
            self._update_layout(size)
            # An axis updates the width of its tick labels only when it lays them out.
            self.y_axis.generateDrawSpecs(painter)
            self._grid.layout.activate()
            self.scene().render(painter, rect, rect)
            if self._caption and not self.is_empty():  # above the plot, where it covers no data
                painter.setFont(self.font())
                left = self.view_box.scenePos().x()
                caption_rect = QRectF(left, 2, size.width() - left - MARGINS.right(), self.fontMetrics().height())
                draw_text(painter, caption_rect, self._caption, color=theme.get_colors().muted)
        finally:
            self.is_exporting = False

    def restore_screen_style(self) -> None:
        """Apply the theme's colors and the widget's size."""
        self._apply_axis_colors()
        self._update_layout(self.size())

    def _apply_axis_colors(self) -> None:
        for axis in (self.x_axis, self.y_axis):
            axis.setPen(theme.get_colors().border)
            axis.setTextPen(theme.get_colors().muted)

    def _arrange_legend(self, size: QSize) -> None:
        """Put the legend above a narrow plot if it fits there, and beside the plot otherwise."""
        legend = replace(self._legend, entries=[*self._legend.entries, *self._guide_entries])
        legend, metrics = Legend() if self.is_empty() else legend, self.fontMetrics()
        available_size = QSizeF(size).shrunkBy(MARGINS)
        row_layout = legend.arrange_rows(metrics, available_size.width()) if size.width() < NARROW_PLOT_WIDTH else None
        self._top_legend, self._side_legend = row_layout or LegendLayout(), LegendLayout()
        if not row_layout:
            arrange_legend = legend.shrink_to_fit if self.is_exporting else legend.arrange_columns
            self._side_legend = arrange_legend(metrics, available_size)
        self._top_legend_layer.setMinimumHeight(height := row_layout.cells[-1][1].bottom() + 4 if row_layout else 0)
        self._top_legend_layer.setMaximumHeight(height)
        self._side_legend_layer.setMinimumWidth(self._side_legend.width)
        self._side_legend_layer.setMaximumWidth(self._side_legend.width)

    def _update_layout(self, size: QSize) -> None:
        metrics = self.fontMetrics()
        caption_height = metrics.height() if self.is_exporting and self._caption else 0
        self._arrange_legend(size - QSize(0, caption_height))
        lengths = (size.width() - self._side_legend.width - 50, size.height() - 40)
        titles = [get_figure_style().get_axis_title(index, title) for index, title in enumerate(self._titles)]
        for axis, title, length in zip((self.x_axis, self.y_axis), titles, lengths, strict=True):
            text = metrics.elidedText(title, Qt.TextElideMode.ElideMiddle, int(length))
            axis.set_title(text, theme.get_colors().text)
            axis.setOpacity(0 if self.is_empty() else 1)
        self._grid.setGeometry(QRectF(0, caption_height, size.width(), size.height() - caption_height))
        self._grid.layout.activate()
        self.request_repaint()

    def _resize_content_layer(self) -> None:
        self._content_layer.resize(self.view_box.size())

    def _draw_content(self, painter: QPainter, rect: QRectF) -> None:
        if self.is_empty():
            return
        transform = self.get_plot_transform()
        self.paint_content(painter, transform)
        for index, guide in enumerate(self._guides):
            _draw_guide(painter, transform, guide, index)
        if self._caption and not self.is_exporting:
            draw_annotation(painter, 3, 0, self._caption, rect)

    def drawBackground(self, painter: QPainter, rect: QRectF) -> None:
        painter.fillRect(rect, theme.get_colors().base)

    def drawForeground(self, painter: QPainter, rect: QRectF) -> None:
        if self.is_empty():
            draw_placeholder(painter, QRectF(self.rect()), self._empty_text)
        draw_focus_ring(painter, self)

    def viewportEvent(self, event: QEvent) -> bool:
        return self._handle_tooltip_event(event) or bool(super().viewportEvent(event))

    def close(self) -> bool:
        """Bypass pyqtgraph's `close`, which destroys the scene and the viewport, so that the next event crashes."""
        return QWidget.close(self)

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        super().resizeEvent(event)
        if self._is_initialized:
            self._update_layout(self.size())

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.reset_view()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Home:
            self.reset_view()
        elif event.key() in ZOOM_KEY_FACTORS:
            factor = 1 / ZOOM_KEY_FACTORS[event.key()]
            self.view_box.scaleBy([factor if is_enabled else 1 for is_enabled in self.view_box.mouseEnabled()])
        else:
            event.ignore()


def _create_guide_pen(index: int) -> QPen:
    pen = create_pen(theme.get_colors().muted)
    pen.setStyle(_GUIDE_STYLES[index % len(_GUIDE_STYLES)])
    return pen


def _draw_guide_marker(index: int, painter: QPainter, center: QPointF) -> None:
    painter.setPen(_create_guide_pen(index))
    painter.drawLine(center - QPointF(7, 0), center + QPointF(7, 0))


def _draw_guide(painter: QPainter, transform: PlotTransform, guide: GuideLine, index: int) -> None:
    painter.setPen(_create_guide_pen(index))
    if guide.is_vertical and 0 <= (x := transform.map_x(guide.position)) <= transform.width:
        painter.drawLine(QPointF(x, 0), QPointF(x, transform.height))
    elif not guide.is_vertical and 0 <= (y := transform.map_y(guide.position)) <= transform.height:
        painter.drawLine(QPointF(0, y), QPointF(transform.width, y))
