"""Highlights the selected objects of a label image."""

from dataclasses import dataclass

import numpy as np
from PySide6.QtGui import QPainter

from klgui.runtime.arrays import Array, IntArray
from klgui.ui import theme
from klgui.ui.widgets.image_overlays import OutlineOverlay, OverlayViewport

_FILL_OPACITY = 0.35


@dataclass(frozen=True, eq=False)
class SelectionOverlay:
    """Tint the objects `selected_labels`, and outline all objects, `current_label` in another color."""

    labels: Array
    selected_labels: IntArray
    current_label: int

    def paint_overlay(self, painter: QPainter, viewport: OverlayViewport) -> None:
        outlines = OutlineOverlay(self.labels, selected_label=self.current_label)
        is_selected = np.isin(viewport.sample_plane(self.labels, None), self.selected_labels)
        colors = [(0, 0, 0, 0), theme.make_translucent(outlines.selected_color, _FILL_OPACITY).getRgb()]
        viewport.draw_indexed(painter, is_selected.view(np.uint8), np.array(colors, np.uint8))
        outlines.paint_overlay(painter, viewport)
