"""The legend beside or above a plot: markers with their names, or a colour bar."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import ceil

from PySide6.QtCore import QPointF, QRectF, QSizeF
from PySide6.QtGui import QFontMetrics, QPainter

from klgui.ui import theme
from klgui.ui.widgets.drawing import draw_text, format_number, to_qimage
from klgui.ui.widgets.figure_style import get_figure_style

MARKER_WIDTH = 17
ENTRY_SPACING = 8
MAX_NAME_WIDTH = 130
COLORBAR_LINE_COUNT = 7
MAX_ROW_COUNT = 4
EXPORT_SCALES = (1.0, 0.85, 0.7, 0.6, 0.5)
MAX_EXPORT_WIDTH_FRACTION = 0.45


@dataclass(frozen=True)
class LegendEntry:
    """A name with an optional marker."""

    name: str
    draw_marker: Callable[[QPainter, QPointF], None] | None = None
    """Draws the marker, given its center."""
    class_code: int | None = None
    """The code that gives the marker its color."""

    @classmethod
    def from_class(cls, name: str, code: int) -> LegendEntry:
        """Create an entry with the marker of a class."""
        return cls(name, lambda painter, center: theme.draw_class_marker(painter, center, code), code)


@dataclass(frozen=True)
class Legend:
    """The contents of a legend, independent of its layout."""

    entries: Sequence[LegendEntry] = ()
    title: str = ""
    colorbar_range: tuple[float, float] | None = None
    """The values at the ends of the color bar, if there is one."""

    def arrange_rows(self, metrics: QFontMetrics, width: float) -> LegendLayout | None:
        """Wrap the entries into rows of `width`. Return None if `MAX_ROW_COUNT` rows cannot show the legend."""
        if self.title or self.colorbar_range or not self.entries:
            return None
        cells, left, row = [], 0.0, 0
        for entry in self.entries:
            entry_width = _measure_column(metrics, [entry.name], MAX_NAME_WIDTH)
            if left and left + entry_width > width:
                left, row = 0, row + 1
            if row == MAX_ROW_COUNT:
                return None
            cells.append((entry, QRectF(left, row * metrics.height(), entry_width, metrics.height())))
            left += entry_width
        return LegendLayout(self, cells, width)

    def shrink_to_fit(self, metrics: QFontMetrics, available_size: QSizeF) -> LegendLayout:
        """Arrange every entry at the largest of `EXPORT_SCALES` that fits. If none does, omit the last entries."""
        for scale in EXPORT_SCALES:
            layout = self.arrange_columns(metrics, available_size / scale, is_complete=True)
            if layout.width * scale <= MAX_EXPORT_WIDTH_FRACTION * available_size.width():
                break
        else:
            layout = self.arrange_columns(metrics, available_size / scale)
        return replace(layout, width=layout.width * scale, scale=scale)

    def arrange_columns(self, metrics: QFontMetrics, available_size: QSizeF, is_complete: bool = False) -> LegendLayout:
        """Arrange the entries in columns.

        Unless `is_complete`, use about a third of the available width, and show the number of omitted entries.
        """
        line_height = metrics.height()
        header_line_count = COLORBAR_LINE_COUNT if self.colorbar_range else bool(self.title)
        count, max_name_width = len(self.entries), MAX_NAME_WIDTH * (2 if is_complete else 1)
        column_count = ceil(count / max(1, int(available_size.height() // line_height) - header_line_count))
        row_count, right = ceil(count / (column_count or 1)), 0.0
        cells: list[tuple[LegendEntry, QRectF]] = []
        for column in range(column_count):
            entries = self.entries[column * row_count : (column + 1) * row_count]
            width = _measure_column(metrics, [entry.name for entry in entries], max_name_width)
            if column and not is_complete and right + width > available_size.width() / 3:
                cells[-1] = (LegendEntry(f"+{count - len(cells) + 1}"), cells[-1][1])
                break
            for row, entry in enumerate(entries, header_line_count):
                cells.append((entry, QRectF(right, row * line_height, width, line_height)))
            right += width
        if header_line_count:
            labels = [self.title, *map(format_number, self.colorbar_range or ())]
            right = max(right, _measure_column(metrics, labels, max_name_width))
        return LegendLayout(self, cells, right)


@dataclass(frozen=True)
class LegendLayout:
    """A legend with the rectangle of each displayed entry."""

    legend: Legend = field(default_factory=Legend)
    cells: Sequence[tuple[LegendEntry, QRectF]] = ()
    width: float = 0
    scale: float = 1
    """Applies to the text and to `cells`. `width` includes it."""

    def draw_legend(self, painter: QPainter) -> None:
        """Draw the legend with its top left at the painter's origin."""
        line_height, text_left = painter.fontMetrics().height(), ENTRY_SPACING + MARKER_WIDTH
        painter.scale(self.scale, self.scale)
        width = self.width / self.scale
        draw_text(painter, QRectF(ENTRY_SPACING, 0, width - ENTRY_SPACING, line_height), self.legend.title)
        if self.legend.colorbar_range:
            gradient = to_qimage(theme.SEQUENTIAL_COLORMAP[::-1, None])
            painter.drawImage(QRectF(ENTRY_SPACING + 2, 1.3 * line_height, 10, 5 * line_height), gradient)
            for value, top in zip(self.legend.colorbar_range, (5.3 * line_height, 1.3 * line_height), strict=True):
                draw_text(painter, QRectF(text_left, top, width - text_left, line_height), format_number(value))
        for entry, cell in self.cells:
            if entry.draw_marker:
                entry.draw_marker(painter, QPointF(cell.left() + ENTRY_SPACING + 6, cell.center().y()))
                draw_text(painter, cell.adjusted(text_left, 0, 0, 0), entry.name)
            else:
                draw_text(painter, cell.adjusted(ENTRY_SPACING, 0, 0, 0), entry.name, color=theme.get_colors().muted)


def _measure_column(metrics: QFontMetrics, names: Sequence[str], max_name_width: float) -> float:
    names = list(map(get_figure_style().rename_channels, names))
    return ENTRY_SPACING + MARKER_WIDTH + 1 + min(max(map(metrics.horizontalAdvance, names), default=0), max_name_width)
