"""Small painting helpers that the plots and the painted widgets share."""

from math import floor, log10

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPainterPath, QPen

from klgui.runtime.arrays import Array
from klgui.ui import theme
from klgui.ui.widgets.figure_style import get_figure_style

ALIGN_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
ALIGN_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
ALIGN_CENTER = Qt.AlignmentFlag.AlignCenter


def format_number(value: float, digits: int = 3) -> str:
    """Format to `digits` significant digits, with integers in full and a dash for NaN."""
    if value != value:
        return "–"
    is_integral = abs(value) < 1e12 and (abs(value) >= 10 ** min(digits, 12) or value == int(value))
    return (f"{value:,.0f}" if is_integral else f"{value:,.{digits}g}").replace("-", "−")


def choose_scale_bar_length(max_length: float) -> float:
    """Return the largest of 1, 2 and 5 times a power of ten that does not exceed `max_length`."""
    power = 10.0 ** floor(log10(max_length))
    return max(digit * power for digit in (1, 2, 5) if digit == 1 or digit * power <= max_length)


def create_pen(color: str | QColor, width: float = 1.0, dashed: bool = False) -> QPen:
    """Create a pen with round joins."""
    pen = QPen(QColor(color), width, Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine)
    pen.setJoinStyle(Qt.PenJoinStyle.RoundJoin)
    return pen


def draw_text(
    painter: QPainter, rect: QRectF, text: str, alignment: Qt.AlignmentFlag = ALIGN_LEFT, color: str | QColor = ""
) -> None:
    """Draw one line of text, elided in the middle if it is wider than `rect`."""
    text = get_figure_style().rename_channels(text)
    painter.setPen(QColor(color or theme.get_colors().text))
    elided_text = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, int(rect.width()) + 1)
    painter.drawText(rect, alignment | Qt.TextFlag.TextSingleLine | Qt.TextFlag.TextDontClip, elided_text)


def draw_annotation(painter: QPainter, x: float, y: float, text: str, bounds: QRectF, color: str = "") -> None:
    """Draw text on a translucent background, with its top left as near to (x, y) as `bounds` allows."""
    metrics, text = painter.fontMetrics(), get_figure_style().rename_channels(text)
    width, height = min(metrics.horizontalAdvance(text) + 8, bounds.width()), metrics.height() + 2
    x, y = min(x, bounds.right() - width), min(y, bounds.bottom() - height)
    rect = QRectF(max(x, bounds.left()), max(y, bounds.top()), width, height)
    painter.fillRect(rect, theme.make_translucent(theme.get_colors().base, 0.7))
    draw_text(painter, rect.adjusted(3, 0, -3, 0), text, ALIGN_CENTER, color or theme.get_colors().muted)


def draw_placeholder(painter: QPainter, rect: QRectF, message: str) -> None:
    """Draw a centered, word-wrapped message."""
    painter.setPen(QColor(theme.get_colors().muted))
    painter.drawText(rect.adjusted(12, 4, -12, -4), ALIGN_CENTER | Qt.TextFlag.TextWordWrap, message)


def draw_border(painter: QPainter, rect: QRectF, color: str | QColor, width: float = 1.0) -> None:
    """Draw an outline just inside `rect`."""
    painter.setPen(create_pen(color, width))
    painter.setBrush(Qt.BrushStyle.NoBrush)
    painter.drawRect(rect.adjusted(width / 2, width / 2, -width / 2, -width / 2))


def get_contrasting_color(background: QColor) -> str:
    """Return near-black or white, whichever is legible on `background`."""
    brightness = 0.3 * background.redF() + 0.59 * background.greenF() + 0.11 * background.blueF()
    return "#10141a" if brightness > 0.52 else "#ffffff"


def fit_rect(size: QSizeF, rect: QRectF) -> QRectF:
    """Return the largest rectangle with the aspect ratio of `size` that is centered in `rect`."""
    fitted_rect = QRectF(rect.topLeft(), size.scaled(rect.size(), Qt.AspectRatioMode.KeepAspectRatio))
    fitted_rect.moveCenter(rect.center())
    return fitted_rect


def build_polyline(x: Array, y: Array) -> QPainterPath:
    """Build a path through pixel coordinates, with a gap at each NaN."""
    limit = 1e6  # Qt draws nothing of a path with much larger coordinates
    path: QPainterPath = pg.arrayToQPath(np.clip(x, -limit, limit), np.clip(y, -limit, limit), "finite")
    return path


def build_band_path(x: Array, low: Array, high: Array) -> QPainterPath:
    """Build the outline of the area between two curves, in pixel coordinates."""
    is_finite = np.isfinite(low + high)
    x, low, high = x[is_finite], low[is_finite], high[is_finite]
    return build_polyline(np.r_[x, x[::-1]], np.r_[high, low[::-1]])


def to_qimage(pixels: Array) -> QImage:
    """Copy a uint8 array of shape (height, width), (height, width, 3) or (height, width, 4) into an image."""
    formats = {1: QImage.Format.Format_Grayscale8, 3: QImage.Format.Format_RGB888}
    pixels = np.ascontiguousarray(np.atleast_3d(pixels))
    height, width, channel_count = pixels.shape
    image_format = formats.get(channel_count, QImage.Format.Format_RGBA8888)
    return QImage(pixels.data, width, height, width * channel_count, image_format).copy()


def compute_finite_range(values: Array) -> tuple[float, float]:
    """Return the minimum and maximum of the finite values, or (0, 1) if there are none."""
    if values.size:
        value_range = float(np.fmin.reduce(values, axis=None)), float(np.fmax.reduce(values, axis=None))
        if np.isfinite(value_range).all():
            return value_range
    finite_values = values[np.isfinite(values)]
    return (float(finite_values.min()), float(finite_values.max())) if finite_values.size else (0.0, 1.0)


def pad_range(value_range: tuple[float, float], fraction: float) -> tuple[float, float]:
    """Widen a range by `fraction` of its length on each side. The result never has length 0."""
    low, high = value_range
    margin = (high - low) * fraction if high > low else abs(low) * 0.1 or 0.5
    return low - margin, high + margin
