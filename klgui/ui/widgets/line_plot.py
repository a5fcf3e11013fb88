"""Labelled curves: ROC and accuracy curves, and signals of any length."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QWidget

from klgui.runtime.arrays import Array, IntArray
from klgui.runtime.messages import tr
from klgui.ui import theme
from klgui.ui.widgets.drawing import (
    build_band_path,
    build_polyline,
    compute_finite_range,
    create_pen,
    format_number,
    pad_range,
)
from klgui.ui.widgets.image_rendering import render_attribution_image
from klgui.ui.widgets.legend import Legend, LegendEntry
from klgui.ui.widgets.plot import AxisRange, BasePlot, GuideLine, PlotTransform
from klgui.ui.widgets.ticks import list_logarithmic_ticks

MAX_PATH_POINT_COUNT = 150
_REVERSED_UNIT_PATTERN = re.compile(r"cm.{0,2}[1¹]|1/cm|ppm", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class PlotCurve:
    """One curve of a `LinePlot`."""

    x: Array
    """Monotonic, either ascending or descending."""
    y: Array
    name: str = ""
    """Named curves are in the legend."""
    class_code: int | None = 0
    """The class whose color it has: −1 for gray, None for the text color."""
    band_half_width: Array | None = None
    """Half the height of a shaded band around the curve."""
    is_dashed: bool = False
    has_markers: bool = False

    @property
    def color(self) -> QColor:
        return QColor(theme.get_colors().text) if self.class_code is None else theme.get_class_color(self.class_code)

    def to_ascending(self) -> PlotCurve:
        """Return the curve with `x` in ascending order."""
        if self.x[0] <= self.x[-1]:
            return self
        half_width = None if self.band_half_width is None else self.band_half_width[::-1]
        return replace(self, x=self.x[::-1].copy(), y=self.y[::-1], band_half_width=half_width)

    def compute_y_range(self) -> AxisRange:
        """Return the finite range of the curve and its band."""
        low, high = compute_finite_range(self.y)
        if self.band_half_width is None:
            return low, high
        stride = len(self.y) // 10_000 + 1
        y, half_width = self.y[::stride], self.band_half_width[::stride]
        return compute_finite_range(np.r_[low, high, y - half_width, y + half_width])

    def draw_legend_marker(self, painter: QPainter, center: QPointF) -> None:
        """Draw a short line in the style of the curve."""
        painter.setPen(create_pen(self.color, 1.2 if self.is_dashed else 2, self.is_dashed))
        painter.drawLine(center - QPointF(6, 0), center + QPointF(6, 0))


def is_reversed_axis(positions: Array, unit: str) -> bool:
    """Return whether a signal is drawn with descending positions: wavenumbers, ppm, or such a file without a unit."""
    return bool(_REVERSED_UNIT_PATTERN.fullmatch(unit) if unit else positions[0] > positions[-1])


def _find_visible_columns(transform: PlotTransform, x: Array) -> tuple[slice, IntArray | None]:
    """Return the visible slice of `x` and, if it is too dense to draw, the start of each pixel column within it."""
    start, stop = np.searchsorted(x, transform.x_range)
    span = slice(max(start - 1, 0), stop + 1)
    count = len(x[span])
    is_dense = count > 3 * transform.width
    return span, np.linspace(0, count, int(transform.width), endpoint=False).astype(int) if is_dense else None


def draw_curve(painter: QPainter, transform: PlotTransform, curve: PlotCurve) -> None:
    """Draw a curve. A dense one is drawn as its min/max envelope, so that no spike is lost."""
    span, starts = _find_visible_columns(transform, curve.x)
    x, y = transform.map_x(curve.x[span] if starts is None else curve.x[span][starts]), curve.y[span]

    painter.save()
    # Antialiasing a long jagged outline takes a frame or two.
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, len(x) <= MAX_PATH_POINT_COUNT)
    if curve.band_half_width is not None:
        columns = slice(None) if starts is None else starts
        middle, half_width = y[columns], curve.band_half_width[span][columns]
        edges = transform.map_y(middle - half_width), transform.map_y(middle + half_width)
        painter.fillPath(build_band_path(x, *edges), theme.make_translucent(curve.color, 0.16))
    if starts is not None:
        low, high = (transform.map_y(extreme.reduceat(y, starts).astype(float)) for extreme in (np.fmin, np.fmax))
        painter.fillPath(build_band_path(x, low + 0.5, high - 0.5), theme.make_translucent(curve.color, 0.85))
    painter.restore()
    if starts is None:
        _draw_line(painter, x, transform.map_y(y.astype(float)), curve)


def _draw_line(painter: QPainter, x: Array, y: Array, curve: PlotCurve) -> None:
    if len(x) <= MAX_PATH_POINT_COUNT or curve.is_dashed:
        painter.strokePath(build_polyline(x, y), create_pen(curve.color, 1.6, curve.is_dashed))
    else:  # Qt strokes a long jagged path far more slowly than its segments
        segments = np.c_[x[:-1], y[:-1], x[1:], y[1:]]
        painter.setPen(create_pen(curve.color))
        painter.drawLines([QLineF(*segment) for segment in segments[np.isfinite(segments).all(1)].tolist()])
    if curve.has_markers:
        for point in zip(x, y, strict=True):
            theme.draw_class_marker(painter, QPointF(*point), curve.class_code or 0, 6)


class LinePlot(BasePlot):
    """Curves on shared axes, which pan and zoom horizontally."""

    def __init__(self, parent: QWidget | None = None) -> None:
        self._curves: list[PlotCurve] = []
        super().__init__(tr("Nothing to plot yet"), parent)
        self._attribution: PlotCurve | None = None
        self._is_log_x = False
        self.view_box.setMouseEnabled(True, False)

    def set_curves(
        self,
        curves: Sequence[PlotCurve],
        titles: tuple[str, str] = ("", ""),
        y_range: AxisRange | None = None,
        log_x: bool = False,
        is_reversed: bool = False,
    ) -> None:
        """Replace the curves. `titles` are those of the x and y axes.

        With `log_x`, the first curve sets the range of the ticks, and vertical guides take log10 positions.
        With `is_reversed`, x descends to the right. Set the guides and the attribution after the curves.
        """
        self.x_axis.set_sign(-1 if is_reversed else 1)
        curves = [replace(curve, x=-curve.x) for curve in curves] if is_reversed else curves
        self._curves = [curve.to_ascending() for curve in curves if len(curve.x)]
        self._is_log_x = log_x and not self.is_empty()
        ticks = list_logarithmic_ticks(*self._curves[0].x[[0, -1]]) if self._is_log_x else []
        self.x_axis.setTicks([[(np.log10(tick), format_number(tick)) for tick in ticks]] if self._is_log_x else None)
        if self._is_log_x:
            self._curves = [replace(curve, x=np.log10(curve.x)) for curve in self._curves]
        self.x_axis.has_integer_ticks = all(curve.x.dtype.kind in "iu" for curve in self._curves)
        self.set_axis_titles(*titles)
        entries = [
            LegendEntry(curve.name, curve.draw_legend_marker, curve.class_code) for curve in self._curves if curve.name
        ]
        self.set_legend(Legend(entries))
        x_range = compute_finite_range(np.array([curve.x[[0, -1]] for curve in self._curves]))
        y = y_range or compute_finite_range(np.array([curve.compute_y_range() for curve in self._curves]))
        x_padding = 0.04 if any(curve.has_markers for curve in curves) else 0.01
        self.set_default_range(pad_range(x_range, x_padding), pad_range(y, 0.04))

    def set_guides(self, guides: Sequence[GuideLine], title: str = "") -> None:
        sign = self.x_axis.sign
        super().set_guides([replace(g, position=sign * g.position) if g.is_vertical else g for g in guides], title)

    def set_attribution(self, x: Array | None, values: Array | None = None) -> None:
        """Shade the plot red where `values` are positive, and blue where they are negative."""
        sign = self.x_axis.sign
        self._attribution = None if x is None or values is None else PlotCurve(sign * x, values).to_ascending()
        self.request_repaint()

    def clear_data(self) -> None:
        """Remove the curves."""
        self.set_curves([])

    def is_empty(self) -> bool:
        return not self._curves

    def paint_content(self, painter: QPainter, transform: PlotTransform) -> None:
        if self._attribution:
            _draw_attribution(painter, transform, self._attribution)
        for curve in self._curves:
            draw_curve(painter, transform, curve)

    def get_tooltip_at(self, position: QPointF) -> str:
        pointer_x, lines = self.map_widget_to_data_x(position), []
        for curve in self._curves[-8:]:
            start = max(int(np.searchsorted(curve.x, pointer_x)) - 1, 0)
            index = start + int(abs(curve.x[start : start + 2] - pointer_x).argmin())
            x = 10 ** curve.x[index] if self._is_log_x else self.x_axis.sign * curve.x[index]
            readout = tr("{y} at {x}", y=format_number(float(curve.y[index]), 4), x=format_number(float(x), 6))
            lines.append(f"{curve.name}  {readout}".strip())
        return "\n".join(lines)


def _draw_attribution(painter: QPainter, transform: PlotTransform, attribution: PlotCurve) -> None:
    """Sum the attribution per pixel column, because its positions need not be evenly spaced."""
    pixel_x = np.arange(int(transform.width) + 1) / transform.scale[0] + transform.x_range[0]
    step = (attribution.x[-1] - attribution.x[0]) / max(len(attribution.x) - 1, 1)
    starts = np.searchsorted(attribution.x, pixel_x - step / 2).clip(0, len(attribution.x) - 1)
    sums = np.add.reduceat(attribution.y[: starts[-1] + 1], starts)
    sums[(pixel_x < attribution.x[0] - step / 2) | (pixel_x > attribution.x[-1] + step / 2)] = 0
    painter.drawImage(QRectF(0, 0, len(pixel_x), transform.height), render_attribution_image(sums[None], 0.55))
