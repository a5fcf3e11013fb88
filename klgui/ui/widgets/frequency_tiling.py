"""The frequency plane, or for signals the frequency axis, divided into the nodes' bands."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from PySide6.QtCore import QPoint, QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import QBrush, QColor, QContextMenuEvent, QMouseEvent, QPainter, QTransform
from PySide6.QtWidgets import QWidget

from klgui.core.packets.nodes import FrequencyBand, PacketNode
from klgui.runtime.messages import tr
from klgui.ui import theme
from klgui.ui.widgets.canvas import Canvas
from klgui.ui.widgets.drawing import (
    ALIGN_CENTER,
    ALIGN_RIGHT,
    draw_border,
    draw_text,
    fit_rect,
    format_number,
    get_contrasting_color,
    to_qimage,
)
from klgui.ui.widgets.figure_style import get_figure_style
from klgui.ui.widgets.frequency_layout import NYQUIST, FrequencyLayout, compute_band_rect, compute_frequency_layout
from klgui.ui.widgets.ticks import TICK_LENGTH, draw_horizontal_ticks, list_linear_ticks


@dataclass(frozen=True)
class ScoredNode:
    """A node of the packet tree with its score and its state in the model."""

    node: PacketNode
    score: float = float("nan")
    """NaN for a node that only groups others."""
    feature_count: int = 0
    is_in_basis: bool = False
    is_disabled: bool = False
    label: str = ""
    """The name with the band. If empty, the node's title and band are shown."""

    @property
    def has_score(self) -> bool:
        return self.score == self.score

    @property
    def is_active(self) -> bool:
        return self.is_in_basis and not self.is_disabled

    def get_color(self, score_range: tuple[float, float]) -> QColor:
        """Return the color of the score. `score_range` holds the dark and the bright end, and may be descending."""
        dark, bright = score_range
        return theme.sample_colormap(theme.SEQUENTIAL_COLORMAP, (self.score - dark) / (bright - dark or 1))

    def format_tooltip(self, format_band: Callable[[FrequencyBand], str]) -> str:
        """Return the title, band, score, feature count and state as plain text."""
        state = tr("switched off") if self.is_disabled else tr("in the basis") if self.is_in_basis else ""
        score = tr("score {score}", score=format_number(self.score)) if self.has_score else ""
        details = [score, tr("features: {count:,}", count=self.feature_count), state]
        names = [self.label] if self.label else [self.node.title, format_band(self.node.band)]
        return "\n".join([*names, " · ".join(filter(None, details))])


def _create_plane_transform(plane: QRectF) -> QTransform:
    """Return the transform from the unit square to `plane`."""
    return QTransform(plane.width(), 0, 0, plane.height(), plane.left(), plane.top())


class FrequencyTilingPlot(Canvas):
    """For images, the basis with low frequencies at the top left. For signals, one row per level."""

    node_clicked = Signal(str)
    node_activated = Signal(str)
    menu_requested = Signal(str, QPoint)

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__("", parent)
        self._tiles: list[ScoredNode] = []
        self._score_range = (0.0, 1.0)
        self._format_band: Callable[[FrequencyBand], str] = str
        self._current_node: ScoredNode | None = None
        self._layout = FrequencyLayout({})
        self._nyquist_frequency, self._frequency_unit = NYQUIST, ""
        self._has_unused_bands = False
        """If true, a dot marks each tile that contributes features but is too small to show their count."""
        self.setAccessibleName(tr("Frequency tiling"))

    def set_nodes(
        self, nodes: Sequence[ScoredNode], score_range: tuple[float, float], format_band: Callable[[FrequencyBand], str]
    ) -> None:
        """Show a tree, given parents first. `score_range` is as for `ScoredNode.get_color`."""
        basis_nodes = [item.node for item in nodes if item.is_in_basis or item.is_disabled]
        scored_nodes = [item.node for item in nodes if item.has_score]
        self._layout = compute_frequency_layout([item.node for item in nodes], basis_nodes, scored_nodes)
        self._tiles = [item for item in nodes if item.node.path in self._layout.rects]
        self._has_unused_bands = any(item.is_in_basis and not item.feature_count for item in nodes)
        self._score_range, self._format_band = score_range, format_band
        self.update()

    def set_frequency_axis(self, nyquist_frequency: float, unit: str) -> None:
        """Set the scale of the ticks below the tiling of a signal."""
        self._nyquist_frequency, self._frequency_unit = nyquist_frequency, unit
        self.update()

    def set_current_node(self, item: ScoredNode | None) -> None:
        """Outline a node without emitting a signal."""
        self._current_node = item
        self.update()

    def is_empty(self) -> bool:
        return not self._tiles

    @property
    def _tick_row_height(self) -> int:
        return self.fontMetrics().height() + TICK_LENGTH - 2 if self._layout.has_frequency_axis else 0

    def _compute_plane_rect(self, rect: QRectF) -> QRectF:
        available_rect = rect.adjusted(6, 6, -6, -2 * self.fontMetrics().height() - 8 - self._tick_row_height)
        return fit_rect(QSizeF(1, 1), available_rect) if self._layout.is_square else available_rect

    def get_tile_rect(self, item: ScoredNode, plane: QRectF | None = None) -> QRectF:
        """Return a node's rectangle within `plane`, which defaults to the plane on screen."""
        plane = plane or self._compute_plane_rect(QRectF(self.rect()))
        return _create_plane_transform(plane).mapRect(self._compute_unit_rect(item))

    def _compute_unit_rect(self, item: ScoredNode) -> QRectF:
        """A node without a tile spans those of its children or, in the frequency plane, its band."""
        if item.node.path in self._layout.rects:
            return self._layout.rects[item.node.path]
        rect = QRectF()
        for tile in self._tiles:
            if tile.node.parent_path == item.node.path:
                rect |= self._layout.rects[tile.node.path]
        return compute_band_rect(item.node.band) if rect.isNull() or self._layout.is_square else rect

    def paint_content(self, painter: QPainter, rect: QRectF) -> None:
        plane, colors = self._compute_plane_rect(rect), theme.get_colors()
        painter.fillRect(plane, colors.grid)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        transform = _create_plane_transform(plane)
        for item in self._tiles:
            self._draw_tile(painter, item, transform.mapRect(self._compute_unit_rect(item)))
        if self._current_node and colors is not theme.PRINT_COLORS:
            tile = self.get_tile_rect(self._current_node, plane)
            draw_border(painter, tile.adjusted(-2, -2, 2, 2), colors.text, 2)
            draw_border(painter, tile, colors.base)
        self._draw_legend(painter, plane)

    def _draw_tile(self, painter: QPainter, item: ScoredNode, tile: QRectF) -> None:
        color = item.get_color(self._score_range)
        gap = 1 if min(tile.width(), tile.height()) > 2.5 else 0
        if gap:
            painter.fillRect(tile, theme.get_colors().base)
        tile = tile.adjusted(0, 0, -gap, -gap)
        painter.fillRect(tile, color if item.is_active else theme.make_translucent(color, 0.25))
        if item.is_disabled:
            painter.fillRect(tile, QBrush(QColor(theme.NEUTRAL_COLOR), Qt.BrushStyle.BDiagPattern))
        elif item.feature_count:
            text, metrics = f"{item.feature_count:,}", painter.fontMetrics()
            # Measure at least two digits, so that tiles of equal size are either all numbered or none is.
            text_width = metrics.horizontalAdvance(text.rjust(2, "0"))
            if text_width < tile.width() - 1 and 0.8 * metrics.ascent() < tile.height():
                draw_text(painter, tile, text, ALIGN_CENTER, get_contrasting_color(color))
            elif self._has_unused_bands and min(tile.width(), tile.height()) > 5:
                painter.fillRect(QRectF(tile.center() - QPointF(1, 1), QSizeF(2, 2)), get_contrasting_color(color))

    def get_axis_titles(self) -> tuple[str, None]:
        if self._layout.has_frequency_axis:
            return tr("frequency, {unit}", unit=self._frequency_unit), None
        return self._layout.axis_caption, None

    def _draw_legend(self, painter: QPainter, plane: QRectF) -> None:
        metrics, muted = painter.fontMetrics(), theme.get_colors().muted
        row = QRectF(plane.left(), plane.bottom() + 2 + self._tick_row_height, plane.width(), metrics.height())
        if self._layout.has_frequency_axis:
            ticks = list_linear_ticks(0, self._nyquist_frequency)
            draw_horizontal_ticks(painter, plane, [(value / self._nyquist_frequency, text) for value, text in ticks])
        draw_text(painter, row, get_figure_style().get_axis_title(0, self.get_axis_titles()[0]), ALIGN_CENTER, muted)
        if any(item.has_score for item in self._tiles):
            row.translate(0, metrics.height() + 1)
            low_label, high_label = map(format_number, self._score_range)
            low_label = tr("score {score}", score=low_label)
            draw_text(painter, row, low_label, color=muted)
            draw_text(painter, row, high_label, ALIGN_RIGHT, muted)
            low_width, high_width = map(metrics.horizontalAdvance, (low_label, high_label))
            bar = row.adjusted(low_width + 5, 4, -high_width - 5, -4)
            if bar.width() > 0:
                painter.drawImage(bar, to_qimage(theme.SEQUENTIAL_COLORMAP[None]))

    def _find_node_at(self, position: QPointF) -> ScoredNode | None:
        plane = self._compute_plane_rect(QRectF(self.rect()))
        hits = (item for item in reversed(self._tiles) if self.get_tile_rect(item, plane).contains(position))
        return next(hits, None)

    def get_tooltip_at(self, position: QPointF) -> str:
        if item := self._find_node_at(position):
            return item.format_tooltip(self._format_band)
        return tr("Bands coloured by score. Numbers count their features.")

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if item := self._find_node_at(event.position()):
            self.node_clicked.emit(item.node.path)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if item := self._find_node_at(event.position()):
            self.node_activated.emit(item.node.path)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if item := self._find_node_at(QPointF(event.pos())):
            self.menu_requested.emit(item.node.path, event.globalPos())
        else:
            event.ignore()
