"""A matrix of a step: as numbers if it is small, and otherwise as a heat map."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QImage, QPainter

from klgui.export.table import ColumnBlock, make_text_array
from klgui.model.steps.blocks import StepMatrix, format_step_value
from klgui.runtime.messages import tr
from klgui.ui import theme
from klgui.ui.widgets.canvas import Canvas
from klgui.ui.widgets.drawing import ALIGN_LEFT, ALIGN_RIGHT, draw_border, draw_text, to_qimage
from klgui.ui.widgets.table_actions import TableActions, TableSnapshot

_PADDING = 6
_CELL_SPACING = 18
_MAX_ROW_NAME_WIDTH, _MAX_COLUMN_NAME_WIDTH = 280, 170
_HEAT_MAP_SIZE, _MAX_HEAT_MAP_CELL_SIZE = 230, 30
_MIN_HEAT_MAP_WIDTH = 250


class MatrixCanvas(Canvas):
    """Display one `StepMatrix`. Ctrl+C and the context menu copy it at full precision."""

    def __init__(self) -> None:
        super().__init__("")
        self.matrix: StepMatrix | None = None
        self.cells: list[list[str]] = []
        """The displayed text, with the names as the first row and column. Empty for a heat map."""
        self._column_widths: list[int] = []
        self._heat_map, self._heat_map_caption = QImage(), ""
        self.content_width = 0
        self.table_actions = TableActions(self, self._take_snapshot, tr("Matrix"))
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def show_matrix(self, matrix: StepMatrix) -> None:
        """Replace the matrix, and fit the height to it."""
        self.matrix, self.cells, self.table_actions.title = matrix, [], matrix.title
        self.setAccessibleName(matrix.title)
        if matrix.is_small:
            self.cells = [["", *matrix.column_names], *matrix.format_rows()]
            measure = self.fontMetrics().horizontalAdvance
            self._column_widths = [
                _CELL_SPACING + min(max(map(measure, column)), _MAX_COLUMN_NAME_WIDTH if index else _MAX_ROW_NAME_WIDTH)
                for index, column in enumerate(zip(*self.cells, strict=True))
            ]
            self.content_width, height = sum(self._column_widths) + 2 * _PADDING, len(self.cells) * self._line_height
        else:
            values, limit = matrix.compute_heat_map()
            colormap = theme.DIVERGING_COLORMAP
            self._heat_map = to_qimage(colormap[np.rint((values + 1) / 2 * (len(colormap) - 1)).astype(int)])
            self._heat_map_caption, self.content_width = matrix.describe_heat_map(limit), _MIN_HEAT_MAP_WIDTH
            height = int(self._get_heat_map_rect().height()) + 2 * self._line_height
        self.setFixedHeight(height + 2 * _PADDING)
        self.update()

    def is_empty(self) -> bool:
        return self.matrix is None

    def paint_content(self, painter: QPainter, rect: QRectF) -> None:
        colors = theme.get_colors()
        if not self.cells:
            target = self._get_heat_map_rect()
            painter.drawImage(target, self._heat_map)
            draw_border(painter, target, colors.border)
            painter.setPen(colors.muted)
            caption_rect = rect.adjusted(_PADDING, target.bottom() + 3, -_PADDING, 0)
            painter.drawText(caption_rect, Qt.TextFlag.TextWordWrap, self._heat_map_caption)
        for row, cells in enumerate(self.cells):
            for column, text in enumerate(cells):
                cell_rect = self._get_cell_rect(row, column, rect.width())
                color = colors.text if row and column else colors.muted
                draw_text(painter, cell_rect, text, ALIGN_RIGHT if column else ALIGN_LEFT, color)

    def get_tooltip_at(self, position: QPointF) -> str:
        """Return the names and the value of the entry at `position`."""
        assert self.matrix is not None
        area, (row_count, column_count) = self._get_heat_map_rect(), self.matrix.values.shape
        row = int((position.y() - area.top()) / area.height() * row_count // 1)
        column = int((position.x() - area.left()) / area.width() * column_count // 1)
        if self.cells:
            row = int((position.y() - _PADDING) // self._line_height) - 1
            column = (
                sum(self._get_cell_rect(0, i, self.width()).right() < position.x() for i in range(column_count + 1)) - 1
            )
            if self.cells[-1][-1] == "…":
                row_count = len(self.cells) - 2
        if row not in range(row_count) or column not in range(column_count):
            return ""
        names = self.matrix.row_names[row], self.matrix.column_names[column]
        return "\n".join((*names, format_step_value(self.matrix.values[row, column])))

    @property
    def _line_height(self) -> int:
        return self.fontMetrics().height() + 4

    def _get_cell_rect(self, row: int, column: int, available_width: float) -> QRectF:
        scale = min(available_width / self.content_width, 1)
        left, width = sum(self._column_widths[:column]) * scale, self._column_widths[column] * scale
        return QRectF(_PADDING + left, _PADDING + row * self._line_height, width, self._line_height)

    def _get_heat_map_rect(self) -> QRectF:
        assert self.matrix is not None
        height, width = (min(size * _MAX_HEAT_MAP_CELL_SIZE, _HEAT_MAP_SIZE) for size in self.matrix.values.shape)
        return QRectF(_PADDING, _PADDING, width, height)

    def _take_snapshot(self, _: bool) -> TableSnapshot:
        if (matrix := self.matrix) is None:
            return TableSnapshot(0, 0, lambda _: [])
        blocks = [
            ColumnBlock(matrix.title, make_text_array(list(matrix.row_names)), matrix.formula),
            ColumnBlock("values", matrix.values, matrix.formula, tuple(matrix.column_names)),
        ]
        return TableSnapshot(len(matrix.row_names), len(matrix.column_names), lambda _: blocks)
