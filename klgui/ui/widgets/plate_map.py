"""A multiwell plate, coloured by one value for each well."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import QMouseEvent, QPainter
from PySide6.QtWidgets import QWidget

from klgui.runtime.messages import tr
from klgui.ui import theme
from klgui.ui.widgets.canvas import Canvas
from klgui.ui.widgets.drawing import (
    ALIGN_CENTER,
    ALIGN_RIGHT,
    compute_finite_range,
    create_pen,
    draw_text,
    fit_rect,
    format_number,
    to_qimage,
)

_PLATE_SHAPES = ((2, 3), (3, 4), (4, 6), (6, 8), (8, 12), (16, 24), (32, 48))
_COLOR_BAR_HEIGHT = 8


def format_row_label(row: int) -> str:
    """Return the letters of a plate row from 0: A to Z, then AA."""
    return "A" * (row // 26) + chr(ord("A") + row % 26)


@dataclass(frozen=True)
class PlateWell:
    """One well that holds samples."""

    row: int
    column: int
    value: float
    class_code: int | None
    """None if its samples have several classes."""
    class_name: str


class PlateMap(Canvas):
    """The smallest standard plate that holds the wells. A well's fill is its value, and its outline its class."""

    well_clicked = Signal(int, int)
    """The row and the column."""

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(tr("The names and columns give no wells"), parent)
        self.set_wells((), "")

    def set_wells(self, wells: Sequence[PlateWell], title: str) -> None:
        """Replace the wells. `title` names their value."""
        self._wells, self._title = {(well.row, well.column): well for well in wells}, title
        self._value_range = compute_finite_range(np.array([well.value for well in wells]))
        rows, columns = (np.max([(0, 0), *self._wells], axis=0) + 1).tolist()
        self._shape = next(
            (shape for shape in _PLATE_SHAPES if rows <= shape[0] and columns <= shape[1]), (rows, columns)
        )
        self.update()

    def is_empty(self) -> bool:
        return not self._wells

    def _compute_grid_rect(self, rect: QRectF) -> QRectF:
        line_height = self.fontMetrics().height()
        area = rect.adjusted(line_height + 6, line_height + 2, -6, -3 * line_height - _COLOR_BAR_HEIGHT - 10)
        return fit_rect(QSizeF(*self._shape[::-1]), area)

    def paint_content(self, painter: QPainter, rect: QRectF) -> None:
        grid, colors, line_height = self._compute_grid_rect(rect), theme.get_colors(), self.fontMetrics().height()
        pitch, (low, high) = max(grid.width() / self._shape[1], 1), self._value_range
        label_step = int(line_height // pitch) + 1
        for row in range(0, self._shape[0], label_step):
            label_rect = QRectF(grid.left() - line_height - 4, grid.top() + row * pitch, line_height + 4, pitch)
            draw_text(painter, label_rect, format_row_label(row), ALIGN_CENTER, colors.muted)
        for column in range(0, self._shape[1], label_step):
            label_rect = QRectF(grid.left() + (column + 0.5) * pitch - 20, grid.top() - line_height, 40, line_height)
            draw_text(painter, label_rect, str(column + 1), ALIGN_CENTER, colors.muted)
        for row, column in np.ndindex(self._shape):
            center, well = grid.topLeft() + QPointF(column + 0.5, row + 0.5) * pitch, self._wells.get((row, column))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.setPen(create_pen(colors.border))
            if well and well.class_code is not None:
                painter.setPen(create_pen(theme.get_class_color(well.class_code), max(1, pitch / 16)))
            painter.drawEllipse(center, 0.44 * pitch, 0.44 * pitch)
            if well and np.isfinite(well.value):
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(
                    theme.sample_colormap(theme.SEQUENTIAL_COLORMAP, (well.value - low) / (high - low or 1))
                )
                painter.drawEllipse(center, 0.35 * pitch, 0.35 * pitch)
        bar = QRectF(grid.left(), grid.bottom() + 6, grid.width(), _COLOR_BAR_HEIGHT)
        painter.drawImage(bar, to_qimage(theme.SEQUENTIAL_COLORMAP[None]))
        line = QRectF(bar.left(), bar.bottom(), bar.width(), line_height)
        draw_text(painter, line, format_number(low), color=colors.muted)
        draw_text(painter, line, format_number(high), ALIGN_RIGHT, colors.muted)
        line = QRectF(rect.left(), line.bottom(), rect.width(), line_height)
        draw_text(painter, line, self._title, ALIGN_CENTER)
        draw_text(painter, line.translated(0, line_height), tr("Outlines give the class"), ALIGN_CENTER, colors.muted)

    def _find_well(self, position: QPointF) -> PlateWell | None:
        grid = self._compute_grid_rect(QRectF(self.rect()))
        offset, pitch = position - grid.topLeft(), max(grid.width() / self._shape[1], 1)
        return self._wells.get((int(offset.y() // pitch), int(offset.x() // pitch)))

    def get_tooltip_at(self, position: QPointF) -> str:
        if (well := self._find_well(position)) is None:
            return ""
        return f"{format_row_label(well.row)}{well.column + 1}  {well.class_name}\n{format_number(well.value, 4)}"

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and (well := self._find_well(event.position())):
            self.well_clicked.emit(well.row, well.column)
