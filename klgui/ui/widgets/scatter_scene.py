"""The contents of a scatter plot, and their painting."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from PySide6.QtCore import QPointF
from PySide6.QtGui import QColor, QPainter, QPainterPath

from klgui.runtime.arrays import BoolArray, FloatArray, IntArray
from klgui.runtime.messages import tr
from klgui.ui import theme
from klgui.ui.widgets.class_overlays import ClassDistributions, ClassEllipses
from klgui.ui.widgets.color_mapping import (
    CategoricalColors,
    ColorMapping,
    MarkerStyle,
    compute_style_indices,
    list_class_markers,
)
from klgui.ui.widgets.legend import Legend, LegendEntry
from klgui.ui.widgets.plot import PlotTransform
from klgui.ui.widgets.point_cloud import MAX_MARKER_COUNT, PointCloud, compute_marker_size


@dataclass(frozen=True, eq=False)
class NewDataPoints:
    """Samples that the model was applied to, drawn over the training samples."""

    x: FloatArray
    y: FloatArray | None
    codes: IntArray
    """The predicted classes."""
    is_outlier: BoolArray
    """True for samples that are unlike any training sample."""
    classes: Sequence[str] = ()
    """Class names for the legend, used if there are no training samples."""


def _create_empty_indices() -> IntArray:
    return np.empty(0, np.intp)


@dataclass(eq=False)
class ScatterScene:
    """The layers of a scatter plot that change only with its data, and can be cached as one image."""

    color_mapping: ColorMapping = field(default_factory=lambda: CategoricalColors(_create_empty_indices()))
    points: PointCloud = field(default_factory=lambda: PointCloud(np.empty(0), np.empty(0), np.empty(0), ()))
    distributions: ClassDistributions | None = None
    ellipses: ClassEllipses | None = None
    selected_indices: IntArray = field(default_factory=_create_empty_indices)
    marked_indices: IntArray = field(default_factory=_create_empty_indices)
    new_data: NewDataPoints | None = None

    def set_points(self, x: FloatArray, y: FloatArray | None, color_mapping: ColorMapping) -> None:
        """Replace the points; without `y`, arrange them in one row per class. A new count clears the selection."""
        if len(x) != len(self.points):
            self.selected_indices = self.marked_indices = _create_empty_indices()
        self.color_mapping, self.distributions = color_mapping, None
        if y is None:
            self.distributions = ClassDistributions(x, color_mapping)
            y = self.distributions.y_positions
        self.points = PointCloud(x, y, *color_mapping.compute_styles())

    def update_ellipses(self, is_visible: bool) -> None:
        """Recompute the class ellipses, which exist only for two axes and categorical colors."""
        self.ellipses = None
        has_two_axes = len(self.points) and not self.distributions
        if is_visible and has_two_axes and isinstance(self.color_mapping, CategoricalColors):
            self.ellipses = ClassEllipses(self.points.x, self.points.y, self.color_mapping)

    def build_new_points(self) -> PointCloud | None:
        """Return the points of the new data, if any. With one axis, they get a row below the classes."""
        if self.new_data is None:
            return None
        y = self.new_data.y
        if self.distributions or y is None:
            y = -0.1 - 0.3 * np.random.default_rng(0).random(len(self.new_data.x))
        style_indices = compute_style_indices(self.new_data.codes)
        return PointCloud(np.asarray(self.new_data.x, float), np.asarray(y, float), style_indices, list_class_markers())

    def build_legend(self) -> Legend:
        """Build the legend of the color mapping, with entries for marked points and new data."""
        legend, extra_entries = self.color_mapping.build_legend(), []
        if self.new_data and not len(self.points):
            legend = CategoricalColors(self.new_data.codes, self.new_data.classes).build_legend()
        if len(self.marked_indices):
            extra_entries.append(LegendEntry(tr("misclassified"), partial(_draw_ring_marker, is_outlier=False)))
        if self.new_data:
            extra_entries.append(LegendEntry(tr("new"), _draw_new_data_marker))
            if self.new_data.is_outlier.any():
                extra_entries.append(LegendEntry(tr("unlike training"), partial(_draw_ring_marker, is_outlier=True)))
        return replace(legend, entries=[*legend.entries, *extra_entries])

    def draw_scene(self, painter: QPainter, transform: PlotTransform, is_vector: bool) -> None:
        """Draw every layer. `is_vector` draws markers as paths, for export."""
        if self.distributions:
            self.distributions.draw_densities(painter, transform)
        size = compute_marker_size(self.points.count_visible(transform))
        painter.setOpacity(0.3 if len(self.selected_indices) > 1 or self.new_data else 1)
        self.points.draw_points(painter, transform, size, is_vector)
        painter.setOpacity(1)
        if self.ellipses:
            self.ellipses.draw_ellipses(painter, transform)
        if len(self.selected_indices):
            _draw_outlined_points(painter, transform, self.points.take_points(self.selected_indices), size, is_vector)
        marked = self.points.take_points(self.marked_indices)
        marked.replace_marker(_create_ring(is_outlier=False)).draw_points(painter, transform, size + 6, is_vector)
        if self.new_data and (new_points := self.build_new_points()):
            size = compute_marker_size(len(new_points))
            _draw_outlined_points(painter, transform, new_points, size, is_vector)
            outliers = new_points.take_points(np.flatnonzero(self.new_data.is_outlier))
            outliers.replace_marker(_create_ring(is_outlier=True)).draw_points(painter, transform, size + 9, is_vector)


def _draw_outlined_points(
    painter: QPainter, transform: PlotTransform, points: PointCloud, size: float, is_vector: bool
) -> None:
    if len(points) <= MAX_MARKER_COUNT // 2:
        outline_color = QColor(theme.get_colors().text)
        outlines = replace(points, markers=[(outline_color, shape) for _, shape in points.markers])
        outlines.draw_points(painter, transform, size + 2.5, is_vector)
    points.draw_points(painter, transform, size, is_vector)


def _create_ring(is_outlier: bool) -> MarkerStyle:
    """Create the ring around an outlier or a misclassified sample, in the colors that are current when painting."""
    path, colors = QPainterPath(), theme.get_colors()
    for radius in (0.5, 0.4):
        path.addEllipse(QPointF(), radius, radius)
    return QColor(colors.warning if is_outlier else colors.error), path


def _draw_ring_marker(painter: QPainter, center: QPointF, is_outlier: bool) -> None:
    theme.draw_marker(painter, center, *_create_ring(is_outlier), 12)


def _draw_new_data_marker(painter: QPainter, center: QPointF) -> None:
    theme.draw_marker(painter, center, QColor(theme.get_colors().text), theme.MARKER_SHAPES[0], 11)
    theme.draw_class_marker(painter, center, -1, 8)
