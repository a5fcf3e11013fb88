"""The outlines of the defects over an image."""

from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF

from klgui.core.defects.heat_map import Defect
from klgui.ui.widgets.image_overlays import OverlayViewport

_MAX_OUTLINE_COUNT = 300
_OUTLINE_COLOR = "#ff3b30"


@dataclass(frozen=True, eq=False)
class DefectOverlay:
    """The outlines of `defects`, whose coordinates refer to an image that is `width` pixels wide."""

    defects: Sequence[Defect]
    width: int

    def paint_overlay(self, painter: QPainter, viewport: OverlayViewport) -> None:
        origin, scale = viewport.image_rect.topLeft(), viewport.image_rect.width() / self.width
        painter.setPen(QPen(QColor(_OUTLINE_COLOR), 2))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for defect in self.defects[:_MAX_OUTLINE_COUNT]:
            for outline in defect.outlines:
                painter.drawPolygon(QPolygonF([origin + QPointF(x, y) for x, y in (outline * scale).tolist()]))
