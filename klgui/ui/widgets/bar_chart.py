"""Labelled horizontal bars: recall, memberships, loadings, or the values of a table row with their attribution."""

from collections.abc import Callable, Sequence

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter
from PySide6.QtWidgets import QWidget

from klgui.runtime.arrays import Array, IntArray
from klgui.runtime.messages import tr
from klgui.ui import theme
from klgui.ui.widgets.canvas import ARROW_KEY_STEPS, Canvas
from klgui.ui.widgets.drawing import ALIGN_RIGHT, compute_finite_range, create_pen, draw_text, format_number
from klgui.ui.widgets.figure_style import get_figure_style

PADDING = 6
MEASURED_ROW_COUNT = 200
"""The number of leading rows from which the text columns are sized."""


class BarChart(Canvas):
    """A chart whose minimum height grows with its rows. Wrap it with `create_scroll_area` if they may be many."""

    bar_clicked = Signal(int)

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(tr("Nothing to show yet"), parent)
        self._names: Sequence[str] = ()
        self._values: Array = np.empty(0)
        self._row_formatter: Callable[[int], str] | None = None
        self._codes: IntArray | None = None
        self._value_range = (0.0, 1.0)
        self._current_row: int | None = None
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def set_bars(
        self,
        names: Sequence[str],
        values: Array,
        format_row: Callable[[int], str] | None = None,
        codes: IntArray | None = None,
        limit: float | None = None,
        signed: bool = False,
    ) -> None:
        """Replace the bars.

        Parameters
        ----------
        names : sequence of str
            Label of each row.
        values : ndarray of shape (n_rows,)
            Bar lengths. NaN draws no bar.
        format_row : callable, optional
            Returns the text shown for a row index instead of its value.
        codes : ndarray of shape (n_rows,), optional
            Class codes that determine the colors.
        limit : float, optional
            Value of a full-length bar. Defaults to the largest magnitude.
        signed : bool
            Center the zero line even if no value is negative.
        """
        self._names, self._values = names, np.asarray(values, float)
        self._row_formatter, self._codes = format_row, codes
        low, high = compute_finite_range(self._values)
        max_magnitude = limit or max(-low, high) or 1.0
        self._value_range, self._current_row = (-max_magnitude if signed or low < 0 else 0.0, max_magnitude), None
        self.setMinimumHeight(max(40, len(names) * self._get_row_height() + 2 * PADDING))
        self.update()

    def clear_data(self) -> None:
        """Remove the bars."""
        self.set_bars((), np.empty(0))

    def is_empty(self) -> bool:
        return not len(self._names)

    def _get_row_height(self) -> int:
        return self.fontMetrics().height() + 4

    def _format_value(self, row: int) -> str:
        return format_number(self._values[row]) if self._row_formatter is None else self._row_formatter(row)

    def _get_bar_color(self, row: int) -> QColor:
        if self._codes is not None:
            return theme.get_class_color(int(self._codes[row]))
        if self._value_range[0] < 0:
            return theme.sample_colormap(theme.DIVERGING_COLORMAP, 0.88 if self._values[row] > 0 else 0.12)
        return QColor(theme.get_colors().accent)

    def paint_content(self, painter: QPainter, rect: QRectF) -> None:
        rect = rect.adjusted(PADDING, PADDING, -PADDING, -PADDING)
        height, count = min(self._get_row_height(), rect.height() / len(self._names)), len(self._names)
        measured_rows = range(min(count, MEASURED_ROW_COUNT))
        measure_text = painter.fontMetrics().horizontalAdvance
        names = (get_figure_style().rename_channels(self._names[row]) for row in measured_rows)
        name_width = min(max(map(measure_text, names)) + 2, rect.width() * 0.5)
        value_width = max(measure_text(self._format_value(row)) for row in measured_rows) + 2
        track = rect.adjusted(name_width + 8, 0, -value_width - 8, 0)
        zero_x = track.center().x() if self._value_range[0] else track.left()
        scale = track.width() / np.ptp(self._value_range)
        visible_rect = painter.clipBoundingRect() if painter.hasClipping() else rect
        first_row = max(int((visible_rect.top() - rect.top()) / height), 0)
        for row in range(first_row, min(int(visible_rect.bottom() / height) + 1, count)):
            row_rect = QRectF(rect.left(), rect.top() + row * height, rect.width(), height)
            if row == self._current_row and self.hasFocus():
                painter.fillRect(row_rect, theme.get_colors().tint)
            draw_text(painter, row_rect.adjusted(0, 0, name_width - rect.width(), 0), self._names[row])
            draw_text(painter, row_rect, self._format_value(row), ALIGN_RIGHT, theme.get_colors().muted)
            if np.isfinite(self._values[row]):
                length = np.clip(self._values[row], *self._value_range) * scale
                bar = QRectF(zero_x, row_rect.top() + 0.2 * height, length, 0.6 * height)
                painter.fillRect(bar.normalized(), self._get_bar_color(row))
        if np.isfinite(self._values).any():
            painter.setPen(create_pen(theme.get_colors().border))
            painter.drawLine(QPointF(zero_x, rect.top()), QPointF(zero_x, rect.top() + count * height))

    def _find_row_at(self, position: QPointF) -> int | None:
        row = int((position.y() - PADDING) // self._get_row_height())
        return row if 0 <= row < len(self._names) else None

    def get_tooltip_at(self, position: QPointF) -> str:
        row = self._find_row_at(position)
        return "" if row is None else f"{self._names[row]}: {self._format_value(row)}"

    def _select_row(self, row: int | None) -> None:
        if row is not None and 0 <= row < len(self._names):
            self._current_row = row
            self.update()
            self.bar_clicked.emit(row)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._select_row(self._find_row_at(event.position()))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in ARROW_KEY_STEPS:
            self._select_row(0 if self._current_row is None else self._current_row + sum(ARROW_KEY_STEPS[event.key()]))
        else:
            super().keyPressEvent(event)
