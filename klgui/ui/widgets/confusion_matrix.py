"""The confusion matrix, with true classes as rows."""

from collections.abc import Sequence
from math import ceil

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter
from PySide6.QtWidgets import QWidget

from klgui.export.table import ColumnBlock, make_text_array
from klgui.runtime.arrays import IntArray
from klgui.runtime.messages import tr
from klgui.ui import theme
from klgui.ui.widgets.canvas import ARROW_KEY_STEPS, Canvas
from klgui.ui.widgets.drawing import ALIGN_CENTER, ALIGN_RIGHT, draw_border, draw_text, get_contrasting_color
from klgui.ui.widgets.figure_style import get_figure_style
from klgui.ui.widgets.table_actions import TableActions, TableSnapshot

MAX_CELL_SIZE = 72


class ConfusionMatrixPlot(Canvas):
    """Cells shaded by their fraction of the true class: the diagonal in the accent color, and errors in red."""

    cell_clicked = Signal(int, int)
    """The true and the predicted class, by mouse or arrow keys."""

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(tr("The confusion matrix appears after an evaluation"), parent)
        self._counts: IntArray = np.empty((0, 0), int)
        self._names: Sequence[str] = ()
        self._source = ""
        self._current_cell: tuple[int, int] | None = None
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAccessibleName(tr("Confusion matrix"))
        self.table_actions = TableActions(self, self._take_snapshot, tr("Confusion matrix"))

    def set_matrix(self, counts: IntArray, names: Sequence[str], source: str = "") -> None:
        """Show `counts`, indexed [true, predicted]. `source` names the predicted samples, such as "held out"."""
        self._counts, self._names, self._source = counts, names, source
        self._current_cell = None
        self.update()

    def clear_data(self) -> None:
        """Remove the matrix."""
        self.set_matrix(np.empty((0, 0), int), ())

    def is_empty(self) -> bool:
        return not len(self._names)

    @property
    def _column_title(self) -> str:
        return tr("Predicted ({source})", source=self._source) if self._source else tr("Predicted")

    def _take_snapshot(self, _selected_only: bool) -> TableSnapshot:
        corner = tr("True / {predicted}", predicted=self._column_title)
        blocks = [
            ColumnBlock(corner, make_text_array(self._names), tr("The true class.")),
            ColumnBlock("counts", self._counts, tr("The samples predicted as each class."), tuple(self._names)),
        ]
        return TableSnapshot(len(self._names), len(self._names) + 1, lambda _: blocks)

    def get_axis_titles(self) -> tuple[str, str]:
        return self._column_title, tr("True")

    def _compute_grid(self, rect: QRectF) -> tuple[QRectF, float, int]:
        """Return the rectangle of the cells, the width of a class name, and the number of lines of column names.

        Column names alternate between the lines. With 0 lines they are rotated by 90°.
        """
        metrics, count = self.fontMetrics(), len(self._names)
        title_height = metrics.height() + 6
        name_width = min(max(map(metrics.horizontalAdvance, self._names)) + 8, rect.width() / 3, rect.height() / 3.2)
        max_width = rect.width() - name_width - title_height - 8
        width, line_count = min(max_width, count * max(MAX_CELL_SIZE, name_width)), 1
        if width < count * name_width:
            # On two lines, the last name extends up to half a cell beyond the grid.
            staggered_width = min(width, max_width * count / (count + 0.5))
            width, line_count = (staggered_width, 2) if 2 * staggered_width >= count * name_width else (width, 0)
        footer_height = (line_count * metrics.height() + 6 if line_count else name_width) + title_height
        height = min(rect.height() - footer_height - 8, width)
        width = min(width, max(2 * height, name_width * count / line_count if line_count else 0))
        overhang = width / count / 2 if line_count == 2 else 0
        left = (rect.width() - width - overhang + name_width + title_height) / 2
        top = (rect.height() - height - footer_height) / 2
        return QRectF(left, top, max(width, 1), max(height, 1)), name_width, line_count

    def get_cell_rect(self, true: int, predicted: int, grid: QRectF | None = None) -> QRectF:
        """Return a cell's rectangle within `grid`, which defaults to the grid on screen."""
        grid = grid or self._compute_grid(QRectF(self.rect()))[0]
        size = grid.size() / len(self._names)
        return QRectF(grid.topLeft() + QPointF(predicted * size.width(), true * size.height()), size)

    def paint_content(self, painter: QPainter, rect: QRectF) -> None:
        grid, name_width, line_count = self._compute_grid(rect)
        colors, metrics, totals = theme.get_colors(), painter.fontMetrics(), self._counts.sum(1)
        cell = self.get_cell_rect(0, 0, grid)
        text_width = metrics.horizontalAdvance(str(self._counts.max()))
        text_fits = cell.height() >= metrics.ascent() and cell.width() >= text_width
        for true, predicted in np.argwhere(self._counts).tolist():
            count, cell = self._counts[true, predicted], self.get_cell_rect(true, predicted, grid)
            opacity = 0.15 + 0.85 * np.sqrt(count / totals[true])
            color = colors.accent if true == predicted else colors.error
            painter.fillRect(cell, theme.make_translucent(color, opacity))
            if text_fits:
                text_color = get_contrasting_color(QColor(color)) if opacity > 0.7 else ""
                draw_text(painter, cell, str(count), ALIGN_CENTER, text_color)
        draw_border(painter, grid.adjusted(-1, -1, 1, 1), colors.border)
        self._draw_names(painter, grid, name_width, line_count)
        if self._current_cell and colors is not theme.PRINT_COLORS:
            draw_border(painter, self.get_cell_rect(*self._current_cell, grid).adjusted(-1, -1, 1, 1), colors.text, 2)

    def _draw_names(self, painter: QPainter, grid: QRectF, name_width: float, line_count: int) -> None:
        """Draw the class names, only every n-th one where they would overlap, and the axis titles."""
        line_height, cell = painter.fontMetrics().height(), self.get_cell_rect(0, 0, grid)
        names_left, muted = grid.left() - name_width, theme.get_colors().muted
        for code in range(0, len(self._names), ceil(0.85 * line_height / cell.height())):
            rect = QRectF(names_left, grid.top() + code * cell.height(), name_width - 5, cell.height())
            draw_text(painter, rect, self._names[code], ALIGN_RIGHT)
        for code in range(0, len(self._names), ceil(0.85 * line_height / cell.width())):
            left = grid.left() + code * cell.width()
            if line_count:
                overhang = (line_count - 1) * cell.width() / 2
                rect = QRectF(left, grid.bottom() + 3 + code % line_count * line_height, cell.width(), line_height)
                draw_text(painter, rect.adjusted(-overhang, 0, overhang, 0), self._names[code], ALIGN_CENTER)
            else:
                rect = QRectF(left, grid.bottom() + 5, cell.width(), name_width - 5)
                _draw_rotated_text(painter, rect, self._names[code], ALIGN_RIGHT)
        top = grid.bottom() + (line_count * line_height + 4 if line_count else name_width)
        rect = QRectF(names_left, top, grid.width() + 2 * name_width, line_height)
        draw_text(painter, rect, get_figure_style().get_axis_title(0, self._column_title), ALIGN_CENTER, muted)
        rect = QRectF(names_left - line_height - 2, grid.top(), line_height, grid.height())
        _draw_rotated_text(painter, rect, get_figure_style().get_axis_title(1, tr("True")), ALIGN_CENTER, muted)

    def _find_cell_at(self, position: QPointF) -> tuple[int, int] | None:
        if self.is_empty():
            return None
        first_cell = self.get_cell_rect(0, 0)
        offset = position - first_cell.topLeft()
        cell = int(offset.y() // first_cell.height()), int(offset.x() // first_cell.width())
        return cell if min(cell) >= 0 and max(cell) < len(self._names) else None

    def get_tooltip_at(self, position: QPointF) -> str:
        if (cell := self._find_cell_at(position)) is None:
            return ""
        true, predicted = (self._names[code] for code in cell)
        count, total = self._counts[cell], self._counts[cell[0]].sum()
        classes = tr("True: {true}\nPredicted: {predicted}", true=true, predicted=predicted)
        return "\n".join([classes, tr("{count:,} of {total:,}", count=count, total=total)])

    def _select_cell(self, true: int, predicted: int) -> None:
        self._current_cell = true, predicted
        self.update()
        self.cell_clicked.emit(true, predicted)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and (cell := self._find_cell_at(event.position())):
            self._select_cell(*cell)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.is_empty() or event.key() not in ARROW_KEY_STEPS:
            super().keyPressEvent(event)
        elif self._current_cell is None:
            self._select_cell(0, 0)
        else:
            cell = np.add(self._current_cell, ARROW_KEY_STEPS[event.key()][::-1])
            self._select_cell(*cell.clip(0, len(self._names) - 1).tolist())


def _draw_rotated_text(
    painter: QPainter, rect: QRectF, text: str, alignment: Qt.AlignmentFlag, color: str = ""
) -> None:
    painter.save()
    painter.translate(rect.bottomLeft())
    painter.rotate(-90)
    draw_text(painter, QRectF(0, 0, rect.height(), rect.width()), text, alignment, color)
    painter.restore()
