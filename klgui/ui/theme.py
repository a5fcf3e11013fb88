"""Colours, style, icons and class markers, and the helpers that display users' text without parsing markup."""

import html
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, replace
from functools import cache
from string import Template
from typing import Literal, cast

import numpy as np
import qtawesome
from PySide6.QtCore import QObject, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QIcon, QPainter, QPainterPath, QPalette, QPixmap, QPolygonF, QTransform
from PySide6.QtWidgets import QApplication, QLabel, QWidget

from klgui.runtime.arrays import Array
from klgui.runtime.paths import get_resource_path

ThemeMode = Literal["system", "light", "dark"]


@dataclass(frozen=True)
class ThemeColors:
    """The colors of a theme, as hex strings. The placeholders of `_STYLE_SHEET` refer to the fields by name."""

    window: str
    base: str
    """The background of plots, lists and fields."""
    button: str
    border: str
    grid: str
    text: str
    muted: str
    accent: str
    on_accent: str
    tint: str
    """A pale accent, the background of selected items."""
    warning: str
    error: str


LIGHT_COLORS = ThemeColors(
    window="#f3f4f6", base="#ffffff", button="#fbfbfc", border="#d0d4db", grid="#eceef1", text="#1d2330",
    muted="#626b7a", accent="#1f6fd0", on_accent="#ffffff", tint="#dbe9fb",
    warning="#9a5b00", error="#c22a2a",
)  # fmt: skip
DARK_COLORS = ThemeColors(
    window="#24272d", base="#1a1c21", button="#31353d", border="#424752", grid="#2a2d34", text="#e4e7ec",
    muted="#9ba3b1", accent="#5ea3f5", on_accent="#0e1622", tint="#253d5c",
    warning="#f0b24a", error="#ff7b72",
)  # fmt: skip
PRINT_COLORS = replace(LIGHT_COLORS, text="#000000", muted="#333333", border="#777777")

_STYLE_SHEET = Template("""
QToolTip { color: $text; background: $base; border: 1px solid $border; padding: 4px; }
QToolBar { border: none; spacing: 4px; padding: 3px; background: $window; }
QToolButton { border: 1px solid transparent; border-radius: 4px; padding: 3px; }
QToolButton[role="framed"] { background: $button; border-color: $border; padding: 3px 6px 3px 0; }
QToolButton:hover, QToolButton[role="framed"]:hover { background: $tint; }
QToolButton:checked, QToolButton:pressed { background: $tint; border-color: $border; }
QPushButton { background: $button; border: 1px solid $border; border-radius: 4px; padding: 4px 12px; }
QPushButton:hover, QPushButton:checked { background: $tint; }
QPushButton:focus, QToolButton:focus, QToolButton[role="framed"]:focus { border-color: $accent; }
QPushButton[role="primary"]:enabled { background: $accent; color: $on_accent; border-color: $accent; }
QPushButton[role="primary"]:focus { border-color: $text; }
QTabWidget::pane { border: none; border-top: 1px solid $border; }
QTabBar::tab { color: $muted; padding: 5px 12px; border: none; border-bottom: 2px solid transparent; }
QTabBar::tab:hover, QTabBar::tab:selected { color: $text; }
QTabBar::tab:selected { border-bottom-color: $accent; }
QTabBar::tab:selected:focus { background: $tint; }
QHeaderView::section { background: $base; color: $muted; padding: 3px 6px; border: none;
    border-bottom: 1px solid $border; }
QHeaderView::up-arrow, QHeaderView::down-arrow { subcontrol-origin: padding; subcontrol-position: top center;
    width: 7px; height: 7px; }
QLineEdit { background: $base; border: 1px solid $border; border-radius: 3px; padding: 2px; }
QLineEdit:focus { border-color: $accent; }
QCheckBox::indicator:unchecked, QAbstractItemView::indicator:unchecked { width: 12px; height: 12px;
    background: $base; border: 1px solid $muted; border-radius: 2px; }
QCheckBox::indicator:unchecked:focus { border-color: $accent; }
QSplitter::handle { background: $window; }
QSplitter::handle:hover { background: $tint; }
QDialogButtonBox { dialogbuttonbox-buttons-have-icons: 0; }
QStatusBar::item { border: none; }
QProgressBar { background: $border; border: none; border-radius: 3px; max-height: 6px; }
QProgressBar::chunk { background: $accent; border-radius: 3px; }
QScrollBar { background: transparent; border: none; }
QScrollBar:vertical { width: 10px; }
QScrollBar:horizontal { height: 10px; }
QScrollBar::handle { background: $border; border-radius: 3px; margin: 2px; }
QScrollBar::handle:vertical { min-height: 24px; }
QScrollBar::handle:horizontal { min-width: 24px; }
QScrollBar::handle:hover { background: $muted; }
QScrollBar::add-line, QScrollBar::sub-line { width: 0; height: 0; }
QScrollBar::add-page, QScrollBar::sub-page { background: none; }
QLabel[role="heading"] { font-weight: 600; }
QLabel[role="muted"] { color: $muted; }
QLabel[role="warning"] { color: $warning; }
QLabel[role="error"] { color: $error; }
""")


class _Theme(QObject):
    theme_changed = Signal()

    def __init__(self) -> None:
        super().__init__(QApplication.instance())
        self.mode: ThemeMode = "system"
        self.colors = LIGHT_COLORS
        # Every icon references this QColor, so that modifying it in place recolors them all.
        self.icon_color = QColor(LIGHT_COLORS.text)
        QApplication.setStyle("Fusion")
        QApplication.styleHints().colorSchemeChanged.connect(self.refresh_style)

    def refresh_style(self) -> None:
        """Apply the colors of the current mode to the application."""
        is_system_dark = QApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
        self.colors = DARK_COLORS if self.mode == "dark" or (self.mode == "system" and is_system_dark) else LIGHT_COLORS
        self.icon_color.setRgb(QColor(self.colors.text).rgb())
        QApplication.setPalette(_build_palette(self.colors))
        cast(QApplication, QApplication.instance()).setStyleSheet(_STYLE_SHEET.substitute(asdict(self.colors)))
        self.theme_changed.emit()


@cache
def get_theme() -> _Theme:
    """Return the application's theme, which emits `theme_changed` after every switch."""
    return _Theme()


def apply_theme(mode: ThemeMode = "system") -> None:
    """Style the application. Call it before creating the first window, and again to switch the mode."""
    get_theme().mode = mode
    schemes = {"system": Qt.ColorScheme.Unknown, "light": Qt.ColorScheme.Light, "dark": Qt.ColorScheme.Dark}
    QApplication.styleHints().setColorScheme(schemes[mode])
    get_theme().refresh_style()


def get_colors() -> ThemeColors:
    """Return the current colors. Read them when painting, because export replaces them temporarily."""
    return get_theme().colors


@contextmanager
def use_print_colors() -> Iterator[None]:
    """Make `get_colors` return `PRINT_COLORS` within the context."""
    previous_colors, get_theme().colors = get_colors(), PRINT_COLORS
    try:
        yield
    finally:
        get_theme().colors = previous_colors


def _build_palette(colors: ThemeColors) -> QPalette:
    palette, role = QPalette(QColor(colors.button), QColor(colors.window)), QPalette.ColorRole
    text_roles = [role.WindowText, role.Text, role.ButtonText, role.ToolTipText]
    for color, color_roles in (
        (colors.window, [role.Window]),
        (colors.base, [role.Base, role.ToolTipBase]),
        (colors.button, [role.Button, role.Light, role.Midlight]),
        (colors.grid, [role.AlternateBase]),
        (colors.border, [role.Mid, role.Dark]),
        (colors.text, text_roles),
        (colors.muted, [role.PlaceholderText]),
        (colors.accent, [role.Highlight, role.Accent, role.Link, role.LinkVisited]),
        (colors.on_accent, [role.HighlightedText]),
    ):
        for color_role in color_roles:
            palette.setColor(color_role, QColor(color))
    for color_role in text_roles:
        palette.setColor(QPalette.ColorGroup.Disabled, color_role, QColor(NEUTRAL_COLOR))
    return palette


def make_translucent(color: str | QColor, opacity: float) -> QColor:
    """Return a copy of `color` with an `opacity` from 0 to 1."""
    translucent = QColor(color)
    translucent.setAlphaF(opacity)
    return translucent


def get_icon(name: str) -> QIcon:
    """Return a Material Design icon, such as "folder-open-outline", whose color follows the theme."""
    return cast(QIcon, qtawesome.icon(f"mdi6.{name}", color=get_theme().icon_color, color_disabled=NEUTRAL_COLOR))


def get_application_icon() -> QIcon:
    """Return the window icon."""
    return QIcon(str(get_resource_path("icons/klgui.svg")))


NEUTRAL_COLOR = "#8f949c"
# Okabe and Ito's palette, with the yellow darkened to show on white.
CLASS_COLORS = ("#0a7cc1", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#c5c034")


def _build_polygon(
    corner_count: int, angle: float = 0.0, outer_radius: float = 0.62, inner_radius: float | None = None
) -> QPainterPath:
    """Build a regular polygon, or a star if `inner_radius` is set, rotated by `angle` degrees."""
    radii = np.array(
        [outer_radius] * corner_count if inner_radius is None else [outer_radius, inner_radius] * corner_count
    )
    points = radii * np.exp(1j * (np.radians(angle - 90) + np.arange(len(radii)) * 2 * np.pi / len(radii)))
    path = QPainterPath()
    path.addPolygon(QPolygonF([QPointF(point.real, point.imag) for point in points]))
    path.closeSubpath()
    return path


def _make_hollow(path: QPainterPath, hole_scale: float) -> QPainterPath:
    outline = QPainterPath(path)
    outline.addPath(QTransform.fromScale(hole_scale, hole_scale).map(path))
    return outline


def _build_marker_shapes() -> tuple[QPainterPath, ...]:
    circle, plus = QPainterPath(), QPainterPath()
    circle.addEllipse(QRectF(-0.5, -0.5, 1, 1))
    plus.setFillRule(Qt.FillRule.WindingFill)
    plus.addRect(-0.6, -0.17, 1.2, 0.34)
    plus.addRect(-0.17, -0.6, 0.34, 1.2)
    square, triangle = _build_polygon(4, 45), _build_polygon(3, outer_radius=0.68)
    polygons = (square, triangle, _build_polygon(4), _build_polygon(3, 180, 0.68))
    stars = (plus, QTransform().rotate(45).map(plus), _build_polygon(5, 0, 0.72, 0.3))
    hollow_shapes = (_make_hollow(circle, 0.55), _make_hollow(square, 0.55), _make_hollow(triangle, 0.45))
    return (circle, *polygons, *stars, *hollow_shapes)


MARKER_SHAPES = _build_marker_shapes()
"""About one unit across. Their number is coprime to that of the colours, so 77 classes all differ."""


_class_color_overrides: ContextVar[Mapping[int, str] | None] = ContextVar("class_color_overrides", default=None)


def use_class_colors(colors: Mapping[int, str]) -> AbstractContextManager[object]:
    """Return a context within which `get_class_color` returns `colors` for their codes, on this thread only."""
    return _class_color_overrides.set(colors)


def get_class_color(code: int) -> QColor:
    """Return the color of a class code; gray for −1, an unlabelled sample. Read it when painting, as `get_colors`."""
    if (overrides := _class_color_overrides.get()) is not None and code in overrides:
        return QColor(overrides[code])
    return QColor(NEUTRAL_COLOR if code < 0 else CLASS_COLORS[code % len(CLASS_COLORS)])


def get_class_shape(code: int) -> QPainterPath:
    """Return the marker shape of a class code, about one unit across."""
    return MARKER_SHAPES[max(code, 0) % len(MARKER_SHAPES)]


def draw_marker(painter: QPainter, center: QPointF, color: QColor, shape: QPainterPath, size: float) -> None:
    """Fill a shape that is about one unit across, scaled to `size` pixels."""
    painter.fillPath(QTransform(size, 0, 0, size, center.x(), center.y()).map(shape), color)


def draw_class_marker(painter: QPainter, center: QPointF, code: int, size: float = 9) -> None:
    """Draw the marker of a class code, `size` pixels across."""
    draw_marker(painter, center, get_class_color(code), get_class_shape(code), size)


@cache
def get_class_icon(code: int) -> QIcon:
    """Return the marker of a class code as an icon."""
    pixmap = QPixmap(48, 48)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        draw_class_marker(painter, QPointF(24, 24), code, 30)
    return QIcon(pixmap)


def _build_colormap(*stops: str) -> Array:
    channels = np.array([list(bytes.fromhex(stop)) for stop in stops]).T
    steps = np.linspace(0, len(stops) - 1, 256)
    return np.stack([np.interp(steps, range(len(stops)), row) for row in channels], 1).round().astype(np.uint8)


SEQUENTIAL_COLORMAP = _build_colormap("46307e", "365c8d", "277f8e", "1fa187", "4ac16d", "a0da39", "f4e11e")
"""(256, 3) bytes along viridis, without the ends that vanish on a dark or a white background."""
DIVERGING_COLORMAP = _build_colormap("2166ac", "67a9cf", "f4f4f4", "ef8a62", "b2182b")
"""(256, 3) bytes, from blue for negative to red for positive."""


def sample_colormap(colormap: Array, fraction: float) -> QColor:
    """Return the color at `fraction`, clipped to [0, 1]; gray for NaN."""
    if fraction != fraction:
        return QColor(NEUTRAL_COLOR)
    return QColor(*colormap[round(255 * min(max(fraction, 0.0), 1.0))].tolist())


def escape_html(text: str) -> str:
    """Escape text for anything that parses HTML, such as pyqtgraph's axis labels."""
    return html.escape(text).replace("\n", "<br>")


def escape_tooltip(text: str) -> str:
    """Return HTML that displays `text` literally, because Qt auto-detects whether a tooltip is HTML."""
    white_space = "pre-wrap" if max(map(len, text.split("\n"))) > 60 else "pre"
    return f'<p style="white-space:{white_space}">{escape_html(text)}</p>' if text else ""


def escape_menu_text(text: str) -> str:
    """Escape text for menus, buttons and tabs, where & would mark a mnemonic."""
    return text.replace("&", "&&").replace("\t", " ")


def create_plain_label(text: str = "", role: str = "", parent: QWidget | None = None) -> QLabel:
    """Create a label that never parses markup. `role` is "heading", "muted", "warning" or "error"."""
    label = QLabel(parent)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setProperty("role", role)
    label.setText(text)
    return label


def set_plain_tooltip[Widget: QWidget](widget: Widget, tooltip: str) -> Widget:
    """Set a tooltip that is displayed literally, and return `widget`."""
    widget.setToolTip(escape_tooltip(tooltip))
    return widget
