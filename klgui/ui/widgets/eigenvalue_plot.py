"""Eigenvalues as bars, the cumulative α curve, and the cutoff between kept and dropped axes."""

from collections.abc import Collection

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter
from PySide6.QtWidgets import QWidget

from klgui.runtime.arrays import FloatArray
from klgui.runtime.messages import tr, tr_plural
from klgui.ui import theme
from klgui.ui.widgets.canvas import ARROW_KEY_STEPS
from klgui.ui.widgets.drawing import build_polyline, create_pen, draw_annotation, format_number
from klgui.ui.widgets.legend import Legend, LegendEntry
from klgui.ui.widgets.plot import BasePlot, PlotTransform

INITIAL_AXIS_COUNT = 40
"""The initial view spans this many axes, or twice the cutoff if that is more. Zooming out shows the rest."""
PAGE_STEP = 10


def _draw_bar_marker(painter: QPainter, center: QPointF) -> None:
    painter.fillRect(QRectF(center.x() - 3, center.y() - 5, 6, 10), theme.get_colors().accent)


def _draw_curve_marker(painter: QPainter, center: QPointF) -> None:
    painter.fillRect(QRectF(center.x() - 6, center.y() - 1, 12, 2), theme.CLASS_COLORS[1])


class EigenvaluePlot(BasePlot):
    """The y axis is in per cent: of the sum of the eigenvalues for α, and of the largest eigenvalue for the bars."""

    cutoff_moved = Signal(int)
    """The number of kept axes, at every step of a drag and at every key press."""
    cutoff_committed = Signal(int)
    """The number of kept axes, at the end of a drag or key press."""
    axis_toggled = Signal(int)
    """A zero-based axis index, on Ctrl+click or Space, and on a plain click while axes are picked manually."""

    def __init__(self, parent: QWidget | None = None) -> None:
        self._values: FloatArray = np.empty(0)
        super().__init__(tr("Eigenvalues appear after a fit"), parent)
        self._fractions: FloatArray = self._values
        self._cutoff, self._is_dragging = 1, False
        self._cursor_axis = 0
        self._picked_axes: Collection[int] | None = None
        self.view_box.setMouseEnabled(True, False)
        self.x_axis.has_integer_ticks = True
        self.y_axis.setTicks([[(level, f"{level}%") for level in (0, 50, 100)]])
        self.setAccessibleName(tr("Eigenvalues"))
        self.set_picked_axes(None)

    def set_eigenvalues(self, values: FloatArray, cutoff: int) -> None:
        """Show the eigenvalues, of which the first `cutoff` are kept. The zoom is kept if they are unchanged."""
        has_changed = not np.array_equal(values, self._values)
        self._values = np.asarray(values, float)
        self._fractions = self._values / float(self._values.sum() or 1)
        if has_changed:
            self._is_dragging = False
            self.view_box.setLimits(xMin=0.4, xMax=max(len(values), 1) + 0.9)
            self._show_first_axes(max(INITIAL_AXIS_COUNT, 2 * cutoff))
        bar_entry = LegendEntry(tr("eigenvalue ÷ largest"), _draw_bar_marker)
        self.set_legend(Legend([bar_entry, LegendEntry("α", _draw_curve_marker)]))
        self.set_axis_titles("" if self.is_empty() else tr("Axis (of {count:,})", count=len(values)), "")
        self.set_cutoff(cutoff)

    def clear_data(self) -> None:
        """Remove the eigenvalues."""
        self.set_eigenvalues(np.empty(0), 1)

    def set_cutoff(self, cutoff: int) -> None:
        """Set the number of kept axes. Ignored during a drag, so that a stale result cannot move the cutoff back."""
        if not self._is_dragging:
            self._cutoff = max(1, min(cutoff, len(self._values)))
            if self._cutoff > self.get_plot_transform().x_range[1]:
                self._show_first_axes(2 * self._cutoff)
        self.request_repaint()

    def get_cutoff(self) -> int:
        """Return the number of axes before the cutoff."""
        return self._cutoff

    def set_picked_axes(self, axes: Collection[int] | None) -> None:
        """Highlight manually picked axes instead of those before the cutoff. The arrow keys then move a cursor."""
        if self._picked_axes is None:
            self._cursor_axis = self._cutoff - 1
        self.viewport().setCursor(Qt.CursorShape.SplitHCursor if axes is None else Qt.CursorShape.PointingHandCursor)
        self._picked_axes = axes
        self.request_repaint()

    def is_empty(self) -> bool:
        return not len(self._values)

    def _show_first_axes(self, count: int) -> None:
        self.set_default_range((0.4, max(min(count, len(self._values)), 1) + 0.9), (0, 106))

    def _list_kept_axes(self) -> list[int]:
        count = len(self._values)
        return list(range(self._cutoff)) if self._picked_axes is None else [i for i in self._picked_axes if i < count]

    def paint_content(self, painter: QPainter, transform: PlotTransform) -> None:
        self._draw_bars(painter, transform)
        colors, alpha = theme.get_colors(), 100 * self._fractions.cumsum()
        x, y = transform.map_x(np.arange(len(alpha) + 1) + 0.5), transform.map_y(np.r_[0, alpha])
        stride = max(1, int(1 / transform.scale[0]))
        painter.strokePath(build_polyline(x[::stride], y[::stride]), create_pen(theme.CLASS_COLORS[1], 1.8))
        cutoff_x = x[self._cutoff]
        if self._picked_axes is None:
            painter.setPen(create_pen(colors.text, 1.2))
            painter.drawLine(QPointF(cutoff_x, 0), QPointF(cutoff_x, transform.height))
            painter.setBrush(QColor(colors.base))
            painter.drawEllipse(QPointF(cutoff_x, y[self._cutoff]), 4.5, 4.5)
        elif self.hasFocus() and not self.is_exporting:
            column = QRectF(transform.map_x(self._cursor_axis + 0.5), 0, max(transform.scale[0], 2), transform.height)
            painter.fillRect(column, theme.make_translucent(colors.accent, 0.18))
        kept_axes = self._list_kept_axes()
        count, kept_fraction = len(kept_axes), self._fractions[kept_axes].sum()
        text = tr_plural("{count:,} axis · α {alpha:.1%}", "{count:,} axes · α {alpha:.1%}", count, alpha=kept_fraction)
        width = painter.fontMetrics().horizontalAdvance(text) + 14
        left = cutoff_x + 6 if cutoff_x + width < transform.width else cutoff_x - width
        draw_annotation(painter, left, transform.height * 0.5, text, transform.rect, colors.text)

    def _draw_bars(self, painter: QPainter, transform: PlotTransform) -> None:
        """Where several bars fall into one pixel column, only the first is drawn."""
        kept_axes, stride = set(self._list_kept_axes()), max(1, int(1 / transform.scale[0]))
        width = transform.scale[0] * stride * (0.78 if transform.scale[0] > 4 else 1)
        tops = transform.map_y(100 * self._values / (self._values.max() or 1))
        first, last = max(int(transform.x_range[0]) - 1, 0), min(int(transform.x_range[1]) + 1, len(tops))
        kept_color, dropped_color = QColor(theme.get_colors().accent), theme.make_translucent(theme.NEUTRAL_COLOR, 0.5)
        for axis in range(first, last, stride):
            top = min(tops[axis], transform.height - 1)
            bar = QRectF(transform.map_x(axis + 1) - width / 2, top, width, transform.height - top)
            painter.fillRect(bar, kept_color if axis in kept_axes else dropped_color)

    def _find_axis_at(self, position: QPointF) -> int:
        return min(max(round(self.map_widget_to_data_x(position)), 1), len(self._values)) - 1

    def _move_cutoff(self, cutoff: int) -> None:
        cutoff = max(1, min(cutoff, len(self._values)))
        if cutoff != self._cutoff:
            self._cutoff = cutoff
            self.request_repaint()
            self.cutoff_moved.emit(cutoff)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.is_empty() or event.button() != Qt.MouseButton.LeftButton:
            super().mousePressEvent(event)
        elif self._picked_axes is not None or event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self._cursor_axis = self._find_axis_at(event.position())
            self.axis_toggled.emit(self._cursor_axis)
        else:
            self._is_dragging = True
            self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._is_dragging:
            self._move_cutoff(int(self.map_widget_to_data_x(event.position())))
        else:
            super().mouseMoveEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._is_dragging:
            self._is_dragging = False
            self._commit_cutoff()
        else:
            super().mouseReleaseEvent(event)

    def _commit_cutoff(self) -> None:
        self.set_cutoff(self._cutoff)
        self.cutoff_committed.emit(self._cutoff)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        steps = {key: dx - dy for key, (dx, dy) in ARROW_KEY_STEPS.items()}
        steps |= {Qt.Key.Key_PageUp: PAGE_STEP, Qt.Key.Key_PageDown: -PAGE_STEP}
        if self.is_empty() or event.key() not in (*steps, Qt.Key.Key_Space):
            super().keyPressEvent(event)
        elif event.key() == Qt.Key.Key_Space:
            last_axis = len(self._values) - 1
            self.axis_toggled.emit(self._cutoff - 1 if self._picked_axes is None else min(self._cursor_axis, last_axis))
        elif self._picked_axes is None:
            self._move_cutoff(self._cutoff + steps[event.key()])
            self._commit_cutoff()
        else:
            self._cursor_axis = min(max(self._cursor_axis + steps[event.key()], 0), len(self._values) - 1)
            self.request_repaint()

    def get_tooltip_at(self, position: QPointF) -> str:
        axis = self._find_axis_at(position)
        description = tr(
            "Axis {number}: eigenvalue {value} ({fraction:.1%})\nα up to here: {alpha:.1%}",
            number=axis + 1,
            value=format_number(self._values[axis]),
            fraction=self._fractions[axis],
            alpha=self._fractions[: axis + 1].sum(),
        )
        hint = tr("Drag the line to set the cut.") if self._picked_axes is None else tr("Click to keep or drop it.")
        return f"{description}\n{hint}"
