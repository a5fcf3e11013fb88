"""The packet tree at one pick of the best-basis search."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QPainter

from klgui.model.steps.basis_search import BasisSearch, format_node_path
from klgui.runtime.arrays import Array
from klgui.runtime.messages import tr
from klgui.ui import theme
from klgui.ui.widgets.canvas import Canvas
from klgui.ui.widgets.drawing import ALIGN_CENTER, draw_border, draw_text, get_contrasting_color, to_qimage

_ROW_HEIGHT, _LABEL_WIDTH, _PADDING = 24, 70, 6
_MIN_OUTLINED_WIDTH, _MIN_LABELED_WIDTH = 6, 48
_STATE_TITLES = (tr("remaining"), tr("removed earlier"), tr("picked earlier"), tr("removed now"), tr("picked now"))


class BasisCanvas(Canvas):
    """Draw one row for each level, with each node above its children."""

    def __init__(self) -> None:
        super().__init__("")
        self._search: BasisSearch | None = None
        self._levels: list[Array] = []
        """The node indices of each level."""
        self._states: Array = np.empty(0, int)
        """Each node's index in `_STATE_TITLES`."""
        self.setAccessibleName(tr("Best-basis search"))

    def show_pick(self, search: BasisSearch, pick_index: int) -> None:
        """Display the state after the pick `pick_index`."""
        if search is not self._search:
            self._search, depths = search, search.depths
            self._levels = [np.flatnonzero(depths == depth) for depth in range(depths[-1] + 1)]
            self.setFixedHeight((len(self._levels) + 1) * _ROW_HEIGHT + 2 * _PADDING)
        self._states = np.select([search.deciding_picks < pick_index, search.deciding_picks == pick_index], [1, 3])
        self._states[search.pick_indices[: pick_index + 1]] += 1
        self.update()

    def is_empty(self) -> bool:
        return self._search is None

    def paint_content(self, painter: QPainter, rect: QRectF) -> None:
        assert self._search is not None
        colors = theme.get_colors()
        palette = list(
            map(QColor, (colors.tint, colors.border, theme.CLASS_COLORS[2], theme.CLASS_COLORS[1], colors.text))
        )
        pixels = np.array([(color.red(), color.green(), color.blue()) for color in palette], np.uint8)
        for depth, nodes in enumerate(self._levels):
            row = self._get_row_rect(depth, rect.width())
            draw_text(
                painter, QRectF(_PADDING, row.top(), _LABEL_WIDTH, row.height()), tr("Level {depth}", depth=depth)
            )
            # Where several nodes share a pixel, the latest state is drawn, so that the current pick stays visible.
            starts = np.linspace(0, len(nodes), min(len(nodes), max(int(row.width()), 1)), endpoint=False).astype(int)
            painter.drawImage(row, to_qimage(pixels[np.maximum.reduceat(self._states[nodes], starts)][None]))
            width = row.width() / len(nodes)
            for offset, node in enumerate(nodes if width >= _MIN_OUTLINED_WIDTH else ()):
                cell = QRectF(row.left() + offset * width, row.top(), width, row.height())
                draw_border(painter, cell, colors.base)
                if width >= _MIN_LABELED_WIDTH:
                    text_color = get_contrasting_color(palette[self._states[node]])
                    draw_text(painter, cell, f"{self._search.scores[node]:.3f}", ALIGN_CENTER, text_color)
        key = self._get_row_rect(len(self._levels), rect.width())
        for title, color in zip(_STATE_TITLES, palette, strict=True):
            painter.fillRect(QRectF(key.left(), key.center().y() - 5, 10, 10), color)
            draw_text(painter, key.adjusted(14, 0, 0, 0), title, color=colors.muted)
            key.setLeft(key.left() + painter.fontMetrics().horizontalAdvance(title) + 30)

    def get_tooltip_at(self, position: QPointF) -> str:
        assert self._search is not None
        for depth, nodes in enumerate(self._levels):
            if (row := self._get_row_rect(depth, self.width())).contains(position):
                node = nodes[min(int((position.x() - row.left()) / row.width() * len(nodes)), len(nodes) - 1)]
                path, score = format_node_path(self._search.paths[node]), self._search.scores[node]
                return f"{path}\nF = {score:.4f}\n{_STATE_TITLES[self._states[node]]}"
        return ""

    def _get_row_rect(self, depth: int, width: float) -> QRectF:
        return QRectF(_LABEL_WIDTH, _PADDING + depth * _ROW_HEIGHT, width - _LABEL_WIDTH - _PADDING, _ROW_HEIGHT - 2)
