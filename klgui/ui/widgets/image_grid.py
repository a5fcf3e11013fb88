"""Several titled images or curves side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
from PySide6.QtCore import QPointF, QRectF, QSizeF
from PySide6.QtGui import QImage, QPainter, QResizeEvent
from PySide6.QtWidgets import QWidget

from klgui.runtime.arrays import Array
from klgui.runtime.messages import tr
from klgui.ui import theme
from klgui.ui.widgets.canvas import Canvas
from klgui.ui.widgets.drawing import (
    ALIGN_CENTER,
    ALIGN_RIGHT,
    compute_finite_range,
    create_pen,
    draw_border,
    draw_text,
    fit_rect,
    pad_range,
)
from klgui.ui.widgets.image_rendering import (
    compute_image_levels,
    decimate_image,
    render_intensity_image,
    render_signed_image,
    select_display_channels,
)
from klgui.ui.widgets.line_plot import PlotCurve, draw_curve
from klgui.ui.widgets.plot import PlotTransform
from klgui.ui.widgets.ticks import TICK_LENGTH, AxisTick, draw_horizontal_ticks, list_linear_ticks

CELL_SPACING = 6
MAX_IMAGE_SIZE = 384


@dataclass(frozen=True, eq=False)
class ImageGridItem:
    """One cell of an `ImageGrid`."""

    title: str
    values: Array
    """Shape (length,) for a curve; (height, width) or (height, width, channels) for an image."""
    class_code: int | None = None
    """The class whose marker precedes the title."""
    is_signed: bool = False
    """Use the diverging colormap centered on zero, as for coefficients and axes."""
    x_ticks: Sequence[AxisTick] = ()
    """For a curve. Without them, its values are numbered from 0."""


class ImageGrid(Canvas):
    """A grid whose minimum height grows with its rows. Wrap it with `create_scroll_area` if they may be many."""

    def __init__(self, parent: QWidget | None = None, min_cell_size: int = 72) -> None:
        super().__init__(tr("Nothing to show yet"), parent)
        self._min_cell_size = min_cell_size
        self._items: Sequence[ImageGridItem] = ()
        self._levels: list[tuple[float, float]] = []
        self._images: dict[int, QImage] = {}

    def set_items(self, items: Sequence[ImageGridItem], shared_scale: bool = False) -> None:
        """Replace the items. With `shared_scale`, all of them use the same value range."""
        self._items, self._images = items, {}
        self._levels = [
            compute_finite_range(item.values)
            if item.values.ndim == 1
            else compute_image_levels(decimate_image(item.values, 64))
            for item in items
        ]
        if shared_scale:
            self._levels = [compute_finite_range(np.array(self._levels))] * len(items)
        self._update_minimum_height()
        self.update()

    def clear_data(self) -> None:
        """Remove the items."""
        self.set_items(())

    def is_empty(self) -> bool:
        return not self._items

    def _get_min_cell_size(self) -> QSizeF:
        aspect_ratio, line_count = (2.4, 2) if any(item.values.ndim == 1 for item in self._items) else (1, 1)
        return QSizeF(
            self._min_cell_size * aspect_ratio, self._min_cell_size + line_count * self.fontMetrics().height()
        )

    def _count_max_columns(self, width: float) -> int:
        return max(1, min(int(width // self._get_min_cell_size().width()), len(self._items)))

    def _update_minimum_height(self) -> None:
        row_count = ceil(len(self._items) / self._count_max_columns(self.width()))
        self.setMinimumHeight(max(40, int(row_count * self._get_min_cell_size().height())))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_minimum_height()

    def _compute_cell_rects(self, rect: QRectF) -> list[QRectF]:
        """Return each item's cell, using the column count that makes the items largest."""
        min_size, count = self._get_min_cell_size(), len(self._items)

        def get_cell_size(column_count: int) -> QSizeF:
            return QSizeF(rect.width() / column_count, rect.height() / ceil(count / column_count))

        def compute_zoom(column_count: int) -> float:
            size = get_cell_size(column_count)
            return min(size.width() / min_size.width(), size.height() / min_size.height())

        column_count = max(range(1, self._count_max_columns(rect.width()) + 1), key=compute_zoom)
        size = get_cell_size(column_count)
        width, height = size.width(), min(size.height(), size.width() + self.fontMetrics().height())
        return [QRectF(i % column_count * width, i // column_count * height, width, height) for i in range(count)]

    def paint_content(self, painter: QPainter, rect: QRectF) -> None:
        line_height = painter.fontMetrics().height()
        for index, cell in enumerate(self._compute_cell_rects(rect)):
            if not painter.hasClipping() or painter.clipBoundingRect().intersects(cell):
                cell = cell.adjusted(CELL_SPACING / 2, CELL_SPACING / 2, -CELL_SPACING / 2, 0)
                item, title_top = self._items[index], cell.top()
                if item.values.ndim == 1:  # below the ticks, the title would read as that of the x axis
                    y_range = pad_range(self._levels[index], 0.06)
                    _draw_curve_with_axes(painter, cell.adjusted(0, line_height, 0, 0), item, y_range)
                else:
                    title_top = self._draw_image(painter, index, cell.adjusted(0, 0, 0, -line_height - 1)).bottom() + 1
                _draw_title(painter, QRectF(cell.left(), title_top, cell.width(), line_height), item)

    def _draw_image(self, painter: QPainter, index: int, rect: QRectF) -> QRectF:
        image = self._render_image(index)
        rect = fit_rect(QSizeF(*self._items[index].values.shape[1::-1]), rect)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, rect.width() < 3 * image.width())
        painter.drawImage(rect, image)
        draw_border(painter, rect, theme.get_colors().border)
        return rect

    def _render_image(self, index: int) -> QImage:
        if index not in self._images:
            item, levels = self._items[index], self._levels[index]
            values = decimate_image(item.values, MAX_IMAGE_SIZE)
            self._images[index] = (
                render_signed_image(np.atleast_3d(values).mean(2), max(map(abs, levels)))
                if item.is_signed
                else render_intensity_image(select_display_channels(values), levels)
            )
        return self._images[index]

    def get_tooltip_at(self, position: QPointF) -> str:
        cells = zip(self._items, self._compute_cell_rects(QRectF(self.rect())), strict=True)
        return next((item.title for item, cell in cells if cell.contains(position)), "")


def _draw_curve_with_axes(painter: QPainter, rect: QRectF, item: ImageGridItem, y_range: tuple[float, float]) -> None:
    metrics, colors, last_index = painter.fontMetrics(), theme.get_colors(), max(len(item.values) - 1, 1)
    y_ticks = list_linear_ticks(*y_range, 4)
    label_width = max(map(metrics.horizontalAdvance, ["−0.00", *(label for _, label in y_ticks)]))
    area = rect.adjusted(label_width + TICK_LENGTH, 4, 0, -metrics.height() - TICK_LENGTH)
    transform = PlotTransform((0, last_index), y_range, max(area.width(), 1), max(area.height(), 1))
    for value, label in y_ticks:
        y = area.top() + transform.map_y(value)
        painter.setPen(create_pen(colors.grid))
        painter.drawLine(QPointF(area.left(), y), QPointF(area.right(), y))
        label_rect = QRectF(rect.left(), y - metrics.height() / 2, label_width, metrics.height())
        draw_text(painter, label_rect, label, ALIGN_RIGHT, colors.muted)
    index_ticks = [(value / last_index, label) for value, label in list_linear_ticks(0, last_index) if not value % 1]
    draw_horizontal_ticks(painter, area, item.x_ticks or index_ticks)
    draw_border(painter, area, colors.border)
    painter.translate(area.topLeft())
    draw_curve(painter, transform, PlotCurve(np.arange(len(item.values)), item.values, class_code=item.class_code))
    painter.translate(-area.topLeft())


def _draw_title(painter: QPainter, rect: QRectF, item: ImageGridItem) -> None:
    if item.class_code is not None:
        rect = rect.adjusted(12, 0, 0, 0)
        half_width = min(painter.fontMetrics().horizontalAdvance(item.title), rect.width()) / 2
        theme.draw_class_marker(painter, rect.center() - QPointF(half_width + 8, 0), item.class_code, 8)
    draw_text(painter, rect, item.title, ALIGN_CENTER)
