"""Tick positions and labels, for axes that pyqtgraph does not lay out."""

from collections.abc import Sequence
from math import ceil, floor, log10

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QPainter

from klgui.ui import theme
from klgui.ui.widgets.drawing import ALIGN_CENTER, create_pen, draw_text, format_number

AxisTick = tuple[float, str]
"""A fraction of the axis length, and a label."""

TICK_LENGTH = 3
_LABEL_SPACING = 6


def list_linear_ticks(low: float, high: float, max_interval_count: int = 5) -> list[tuple[float, str]]:
    """List (value, label) from `low` to `high`, at a step of 1, 2 or 5 times a power of ten."""
    if not high > low:
        return []
    min_step = (high - low) / max_interval_count
    power = 10.0 ** floor(log10(min_step))
    step = next(digit * power for digit in (1, 2, 5, 10) if digit * power >= min_step * (1 - 1e-9))
    indices = range(ceil(low / step - 1e-9), floor(high / step + 1e-9) + 1)
    return [(index * step, format_number(index * step, 10)) for index in indices]


def list_logarithmic_ticks(low: float, high: float, max_count: int = 5) -> list[float]:
    """List round values from `low` > 0 to `high`: the densest of 1…9, 1-2-5, 1-3 and decades within `max_count`."""
    powers = [10.0**exponent for exponent in range(floor(log10(low)), floor(log10(high)) + 1)]
    for digits in (range(1, 10), (1, 2, 5), (1, 3), (1,)):
        ticks = [digit * power for power in powers for digit in digits if low <= digit * power <= high]
        if len(ticks) <= max_count:
            break
    return ticks or [low]


def draw_horizontal_ticks(painter: QPainter, rect: QRectF, ticks: Sequence[AxisTick]) -> None:
    """Draw ascending ticks below `rect`. Labels stay within its width, and those that would overlap are omitted."""
    metrics, color, min_left = painter.fontMetrics(), theme.get_colors().muted, rect.left()
    for fraction, label in ticks:
        x, width = rect.left() + fraction * rect.width(), metrics.horizontalAdvance(label)
        left = max(min(x - width / 2, rect.right() - width), rect.left())
        painter.setPen(create_pen(color))
        painter.drawLine(QPointF(x, rect.bottom()), QPointF(x, rect.bottom() + TICK_LENGTH))
        if left >= min_left:
            label_rect = QRectF(left, rect.bottom() + TICK_LENGTH, min(width, rect.width()), metrics.height())
            draw_text(painter, label_rect, label, ALIGN_CENTER, color)
            min_left = left + width + _LABEL_SPACING
