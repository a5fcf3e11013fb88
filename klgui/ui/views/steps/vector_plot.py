"""A scatter plot with equal scales and labeled arrows."""

import numpy as np
from PySide6.QtCore import QLineF
from PySide6.QtGui import QColor, QPainter, QPolygonF

from klgui.model.steps.blocks import StepPlot
from klgui.ui import theme
from klgui.ui.widgets.color_mapping import CategoricalColors
from klgui.ui.widgets.drawing import compute_finite_range, create_pen, draw_annotation, pad_range
from klgui.ui.widgets.legend import Legend
from klgui.ui.widgets.plot import GuideLine, PlotTransform
from klgui.ui.widgets.scatter_plot import ScatterPlot

_MAX_LEGEND_CLASS_COUNT = 6
_ARROW_HEAD_LENGTH, _ARROW_HEAD_ANGLE = 9, 22


class VectorPlot(ScatterPlot):
    """Display one `StepPlot`."""

    plot: StepPlot | None = None

    def show_plot(self, plot: StepPlot) -> None:
        """Replace the points, the arrows and the thresholds."""
        self.plot, is_plane = plot, plot.points.shape[1] == 2
        self.view_box.setAspectLocked(is_plane)
        colors, titles = (
            CategoricalColors(plot.class_codes, plot.class_names),
            (plot.axis_names[0], plot.axis_names[-1]),
        )
        self.set_points(plot.points[:, 0], plot.points[:, 1] if is_plane else None, colors, titles)
        self.set_guides([GuideLine(value, label) for label, value in plot.thresholds.items()])
        if len(plot.class_names) > _MAX_LEGEND_CLASS_COUNT:
            self.set_legend(Legend())
        if is_plane:
            x, y = np.vstack([plot.points, *plot.compute_arrows()[1].values()]).T
            self.set_default_range(pad_range(compute_finite_range(x), 0.12), pad_range(compute_finite_range(y), 0.12))
        self.reset_view()

    def paint_content(self, painter: QPainter, transform: PlotTransform) -> None:
        super().paint_content(painter, transform)
        if self.plot is None:
            return
        (origin, tips), color = self.plot.compute_arrows(), theme.get_colors().text
        for label, tip in tips.items():
            shaft = QLineF(transform.map_to_pixel(*tip), transform.map_to_pixel(*origin))
            corners = [
                shaft.p1() + QLineF.fromPolar(_ARROW_HEAD_LENGTH, shaft.angle() + angle).p2()
                for angle in (-_ARROW_HEAD_ANGLE, _ARROW_HEAD_ANGLE)
            ]
            painter.setPen(create_pen(color, 1.3))
            painter.setBrush(QColor(color))
            painter.drawLine(shaft)
            painter.drawPolygon(QPolygonF([shaft.p1(), *corners]))
            draw_annotation(painter, shaft.x1() + 4, shaft.y1() - 4, label, transform.rect, color)
