"""The bases of widgets that paint their own content, on screen and into exported figures."""

from typing import cast

from PySide6.QtCore import QEvent, QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QHelpEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QAbstractScrollArea, QFrame, QScrollArea, QToolButton, QToolTip, QWidget

from klgui.ui import theme
from klgui.ui.widgets.drawing import draw_border, draw_placeholder

ARROW_KEY_STEPS: dict[int, tuple[int, int]] = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, -1),
    Qt.Key.Key_Down: (0, 1),
}
ZOOM_KEY_FACTORS: dict[int, float] = {Qt.Key.Key_Plus: 1.4, Qt.Key.Key_Equal: 1.4, Qt.Key.Key_Minus: 1 / 1.4}


class ContentMixin:
    """The placeholder text and the tooltips of a widget that paints its own content. List it before the Qt base."""

    _empty_text = ""
    figure_title = ""
    """Drawn in exported figures only. On screen, the enclosing view has the heading."""

    def get_axis_titles(self) -> tuple[str | None, str | None]:
        """Return the x and the y title that the widget draws through `FigureStyle.get_axis_title`.

        For None, an export draws the user's title in a margin.
        """
        return None, None

    def get_legend_classes(self) -> dict[str, int]:
        """Return the codes of the categories that the widget names. Without any, codes are the data's classes."""
        return {}

    def is_empty(self) -> bool:
        """Return whether the placeholder text is shown instead of content."""
        raise NotImplementedError

    def get_tooltip_at(self, position: QPointF) -> str:
        """Return plain text about the content at `position`, in widget pixels."""
        return ""

    def set_empty_text(self, text: str) -> None:
        """Set the placeholder text."""
        self._empty_text = text
        self.request_repaint()

    def request_repaint(self, *_: object) -> None:
        """Schedule a paint event. Arguments are ignored, so that any signal can be connected."""
        (self.viewport() if isinstance(self, QAbstractScrollArea) else cast(QWidget, self)).update()

    def _handle_tooltip_event(self, event: QEvent) -> bool:
        """Return whether `event` requested a tooltip and one was shown."""
        if not isinstance(event, QHelpEvent) or self.is_empty():
            return False
        if tooltip := self.get_tooltip_at(QPointF(event.pos())):
            QToolTip.showText(event.globalPos(), theme.escape_tooltip(tooltip), cast(QWidget, self))
        return bool(tooltip)


class Canvas(ContentMixin, QWidget):
    """A figure without axes. Subclasses implement `is_empty` and `paint_content`."""

    def __init__(self, empty_text: str, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._empty_text = empty_text
        self.setMinimumSize(60, 40)

    def paint_content(self, painter: QPainter, rect: QRectF) -> None:
        """Paint the content into `rect`. Never called while the widget is empty."""
        raise NotImplementedError

    def paint_figure(self, painter: QPainter, size: QSize) -> None:
        """Paint the content or the placeholder text at `size`, which may differ from the widget's size."""
        painter.setFont(self.font())
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        rect = QRectF(0, 0, size.width(), size.height())
        if self.is_empty():
            draw_placeholder(painter, rect, self._empty_text)
        else:
            self.paint_content(painter, rect)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(event.rect(), theme.get_colors().base)
            painter.setClipRect(event.rect())
            self.paint_figure(painter, self.size())
            draw_focus_ring(painter, self)

    def event(self, event: QEvent) -> bool:
        return self._handle_tooltip_event(event) or super().event(event)


def draw_focus_ring(painter: QPainter, widget: QWidget) -> None:
    """Outline `widget` if it received the focus from the keyboard."""
    if widget.hasFocus() and widget.window().testAttribute(Qt.WidgetAttribute.WA_KeyboardFocusChange):
        draw_border(painter, QRectF(widget.rect()), theme.get_colors().accent)


def create_scroll_area(widget: QWidget, parent: QWidget | None = None) -> QScrollArea:
    """Wrap `widget` in a frameless area that scrolls vertically."""
    area = QScrollArea(parent)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setWidgetResizable(True)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setWidget(widget)
    return area


def create_tool_button(icon: str, tooltip: str, parent: QWidget, checkable: bool = False) -> QToolButton:
    """Create an icon button whose tooltip is also its accessible name."""
    button = QToolButton(parent)
    button.setIcon(theme.get_icon(icon))
    button.setToolTip(tooltip)
    button.setAccessibleName(tooltip)
    button.setCheckable(checkable)
    return button
