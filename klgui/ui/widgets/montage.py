"""A figure of several sample images at one scale and with the same display levels, with a scale bar."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from PySide6.QtCore import QPointF, QRectF, QSizeF
from PySide6.QtGui import QColor, QImage, QPainter
from PySide6.QtWidgets import QWidget

from klgui.runtime.messages import tr
from klgui.ui import theme
from klgui.ui.widgets.canvas import Canvas
from klgui.ui.widgets.drawing import (
    ALIGN_CENTER,
    ALIGN_RIGHT,
    choose_scale_bar_length,
    draw_border,
    draw_text,
    format_number,
)
from klgui.ui.widgets.figure_style import LiteralText, get_figure_style

_MARGIN, _BLOCK_SPACING, _TILE_SPACING, _MARKER_WIDTH = 6, 8, 2, 14


@dataclass(frozen=True, eq=False)
class MontageTile:
    """One image, which may be downsampled."""

    image: QImage
    size: QSizeF
    """The size of the sample, in its own pixels."""
    channel_name: str = ""
    """Empty for a composite."""


@dataclass(frozen=True, eq=False)
class MontageBlock:
    """Rows of tiles under one title: a class, or a single sample."""

    title: str
    class_code: int
    rows: Sequence[Sequence[MontageTile]]


@dataclass(frozen=True, eq=False)
class MontageContent:
    """Everything that a `SampleMontage` draws."""

    blocks: Sequence[MontageBlock] = ()
    channel_colors: Sequence[tuple[str, QColor]] = ()
    """The name and the color of each channel of the composite."""
    spacing: float | None = None
    """The size of a sample's pixel, in `unit`. Without it, the scale bar is in pixels."""
    unit: str = ""


class SampleMontage(Canvas):
    """Blocks of tiles, in the number of columns that makes the tiles largest."""

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__("", parent)
        self.content = MontageContent()
        self.setAccessibleName(tr("Montage"))

    def is_empty(self) -> bool:
        return not self.content.blocks

    def paint_content(self, painter: QPainter, rect: QRectF) -> None:
        blocks, line_height = self.content.blocks, painter.fontMetrics().height()
        rows = [row for block in blocks for row in block.rows]
        sizes = [tile.size for row in rows for tile in row]
        sample_size = QSizeF(max(size.width() for size in sizes), max(size.height() for size in sizes))
        tile_columns, tile_rows = max(map(len, rows)), max(len(block.rows) for block in blocks)
        # The part of a block that is not images.
        padding = QSizeF(
            _BLOCK_SPACING + (tile_columns - 1) * _TILE_SPACING, line_height + 6 + (tile_rows - 1) * _TILE_SPACING
        )
        area = rect.adjusted(_MARGIN, _MARGIN, _BLOCK_SPACING - _MARGIN, -_MARGIN - line_height)

        def compute_scale(column_count: int) -> float:
            size = QSizeF(area.width() / column_count, area.height() / ceil(len(blocks) / column_count)) - padding
            width_scale = size.width() / tile_columns / sample_size.width()
            return min(width_scale, size.height() / tile_rows / sample_size.height())

        column_count = max(range(1, len(blocks) + 1), key=compute_scale)
        scale = max(compute_scale(column_count), 1 / sample_size.width())
        tile_size = sample_size * scale
        pitch = QSizeF(tile_size.width() * tile_columns, tile_size.height() * tile_rows) + padding
        grid = QRectF(0, 0, pitch.width() * column_count, pitch.height() * ceil(len(blocks) / column_count))
        grid.moveCenter(area.center())
        for index, block in enumerate(blocks):
            row, column = divmod(index, column_count)
            corner = grid.topLeft() + QPointF(column * pitch.width(), row * pitch.height())
            title_rect = QRectF(corner, QSizeF(pitch.width() - _BLOCK_SPACING, line_height))
            _draw_block(painter, block, title_rect, tile_size, scale)
        self._draw_footer(
            painter,
            QRectF(grid.left(), grid.bottom(), grid.width() - _BLOCK_SPACING, line_height),
            scale,
            tile_size.width(),
        )

    def _draw_footer(self, painter: QPainter, rect: QRectF, scale: float, tile_width: float) -> None:
        """Draw the scale bar at the right and the channels' colors at the left. `scale` is the size of a pixel."""
        content, colors, metrics = self.content, theme.get_colors(), painter.fontMetrics()
        spacing, unit = (content.spacing, content.unit) if content.spacing else (1.0, tr("px"))
        length = choose_scale_bar_length(0.6 * tile_width / scale * spacing)
        bar_width, label = length / spacing * scale, LiteralText(f"{format_number(length)} {unit}")
        painter.fillRect(QRectF(rect.right() - bar_width, rect.center().y() - 1.5, bar_width, 3), colors.text)
        label_width = metrics.horizontalAdvance(label) + 2
        label_rect = QRectF(rect.right() - bar_width - 5 - label_width, rect.top(), label_width, rect.height())
        draw_text(painter, label_rect, label, ALIGN_RIGHT)
        left = rect.left()
        for name, color in content.channel_colors:
            name, max_width = _get_channel_name(name), (label_rect.left() - rect.left()) / len(content.channel_colors)
            width = min(metrics.horizontalAdvance(name) + _MARKER_WIDTH + 12, max_width)
            swatch = QRectF(left, rect.center().y() - 5, 10, 10)
            painter.fillRect(swatch, color)
            draw_border(painter, swatch, colors.border)
            draw_text(painter, QRectF(left + _MARKER_WIDTH, rect.top(), width - _MARKER_WIDTH, rect.height()), name)
            left += width


def _get_channel_name(name: str) -> str:
    return LiteralText(get_figure_style().channel_names.get(name, name))


def _draw_block(painter: QPainter, block: MontageBlock, title_rect: QRectF, tile_size: QSizeF, scale: float) -> None:
    has_class = block.class_code >= 0
    if has_class:
        theme.draw_class_marker(painter, QPointF(title_rect.left() + 5, title_rect.center().y()), block.class_code)
    draw_text(painter, title_rect.adjusted(has_class * _MARKER_WIDTH, 0, 0, 0), LiteralText(block.title))
    pitch = tile_size + QSizeF(_TILE_SPACING, _TILE_SPACING)
    for row, tiles in enumerate(block.rows):
        for column, tile in enumerate(tiles):
            corner = title_rect.bottomLeft() + QPointF(column * pitch.width(), row * pitch.height() + 1)
            target = QRectF(corner, tile.size * scale)
            is_reduced = target.width() * painter.deviceTransform().m11() < 3 * tile.image.width()
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, is_reduced)
            painter.drawImage(target, tile.image)
            if tile.channel_name and row == 0:
                name = _get_channel_name(tile.channel_name)
                width = min(painter.fontMetrics().horizontalAdvance(name) + 6, target.width())
                label_rect = QRectF(corner, QSizeF(width, title_rect.height()))
                painter.fillRect(label_rect, theme.make_translucent("#000000", 0.55))
                draw_text(painter, label_rect, name, ALIGN_CENTER, "#ffffff")
