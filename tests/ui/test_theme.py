import pytest
from PySide6.QtGui import QColor, QTextDocument

from klgui.ui import theme
from klgui.ui.widgets.bar_chart import BarChart
from klgui.ui.widgets.scatter_plot import ScatterPlot


def test_77_class_markers_are_distinct():
    images = [theme.get_class_icon(code).pixmap(24).toImage() for code in range(-1, 77)]
    assert len({bytes(image.constBits()) for image in images}) == 78


@pytest.mark.parametrize("widget_class", [ScatterPlot, BarChart])
def test_open_plots_follow_theme_change(show_widget, request, widget_class):
    widget = show_widget(widget_class())
    assert widget.grab().toImage().pixelColor(3, 3) == QColor(theme.LIGHT_COLORS.base)
    request.getfixturevalue("dark_theme")
    assert widget.grab().toImage().pixelColor(3, 3) == QColor(theme.DARK_COLORS.base)


def test_existing_icons_follow_theme_change(request):
    icon = theme.get_icon("square")
    request.getfixturevalue("dark_theme")
    assert icon.pixmap(32).toImage().pixelColor(16, 16) == QColor(theme.DARK_COLORS.text)


def test_application_icon_loads():
    assert not theme.get_application_icon().pixmap(32).isNull()


def test_tooltip_markup_is_literal():
    document, text = QTextDocument(), "<b>细胞</b>  &amp; <img src=x>\nnext"
    document.setHtml(theme.escape_tooltip(text))
    assert document.toPlainText() == text


def test_menu_text_escapes_ampersand():
    assert theme.escape_menu_text("R&D") == "R&&D"
