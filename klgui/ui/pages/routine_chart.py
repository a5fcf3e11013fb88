"""Stacked bars of the counts by class over time."""

from datetime import timedelta

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QPainter

from klgui.export.routine.summary import ClassCounts
from klgui.runtime.messages import tr, tr_plural
from klgui.ui import theme
from klgui.ui.widgets.canvas import Canvas
from klgui.ui.widgets.drawing import ALIGN_RIGHT, draw_text

_PADDING = 6
_MIN_SLOT_COUNT = 8
_TIME_FORMAT = "%Y-%m-%d %H:%M"


class ClassCountChart(Canvas):
    """One bar for each time interval, with the latest at the right."""

    def __init__(self) -> None:
        super().__init__(tr("No samples yet"))
        self.counts: ClassCounts | None = None
        self._bar_rects: list[QRectF] = []
        self.setAccessibleName(tr("Counts over time"))
        self.setMinimumHeight(120)

    def set_counts(self, counts: ClassCounts | None) -> None:
        """Replace the bars."""
        self.counts, self._bar_rects = counts, []
        self.update()

    def is_empty(self) -> bool:
        return self.counts is None or not self.counts.start_times

    def paint_content(self, painter: QPainter, rect: QRectF) -> None:
        assert self.counts is not None
        counts, times, colors = self.counts.counts, self.counts.start_times, theme.get_colors()
        rect, line_height = rect.adjusted(_PADDING, _PADDING, -_PADDING, -_PADDING), painter.fontMetrics().height()
        area, max_count = rect.adjusted(0, line_height + 2, 0, -line_height - 2), int(counts.sum(axis=1).max())
        header = QRectF(rect.left(), rect.top(), rect.width(), line_height)
        draw_text(painter, header, f"{max_count:,}", color=colors.muted)
        draw_text(painter, header, _format_interval(self.counts.interval), ALIGN_RIGHT, colors.muted)
        for y in (area.top() - 1, area.bottom()):
            painter.fillRect(QRectF(area.left(), y, area.width(), 1), colors.border)
        slot_count = max(len(times), _MIN_SLOT_COUNT)
        footer = header.translated(0, rect.height() - line_height)
        start_time = times[0] - (slot_count - len(times)) * self.counts.interval
        draw_text(painter, footer, f"{start_time:{_TIME_FORMAT}}", color=colors.muted)
        draw_text(painter, footer, f"{times[-1] + self.counts.interval:{_TIME_FORMAT}}", ALIGN_RIGHT, colors.muted)
        width = area.width() / slot_count
        lefts = (area.right() - (len(times) - index) * width for index in range(len(times)))
        self._bar_rects = [QRectF(left, area.top(), width, area.height()) for left in lefts]
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        for bar, row in zip(self._bar_rects, (counts * area.height() / max_count).tolist(), strict=True):
            top = bar.bottom()
            for code, height in enumerate(row):
                top -= height
                if height:
                    painter.fillRect(QRectF(bar.left(), top, width - 1, height), theme.get_class_color(code))

    def get_tooltip_at(self, position: QPointF) -> str:
        index = next((index for index, bar in enumerate(self._bar_rects) if bar.contains(position)), None)
        if index is None or self.counts is None:
            return ""
        pairs = zip(self.counts.classes, self.counts.counts[index].tolist(), strict=True)
        lines = (f"{name}: {count:,}" for name, count in pairs if count)
        return "\n".join([f"{self.counts.start_times[index]:{_TIME_FORMAT}}", *lines])


def _format_interval(interval: timedelta) -> str:
    if interval.days:
        return tr_plural("{count:,} day per bar", "{count:,} days per bar", interval.days)
    hours, minutes = divmod(interval.seconds // 60, 60)
    return tr("{count} h per bar", count=hours) if hours else tr("{count} min per bar", count=minutes)
