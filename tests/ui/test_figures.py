import re
import shutil
import subprocess

import numpy as np
import pytest
from PySide6.QtCore import QSize
from PySide6.QtGui import QColor, QGuiApplication, QImage, QPainter
from PySide6.QtSvg import QSvgRenderer

from klgui.core.packets.nodes import PacketNode
from klgui.runtime.errors import InputError
from klgui.ui import theme
from klgui.ui.widgets import figures
from klgui.ui.widgets.bar_chart import BarChart
from klgui.ui.widgets.color_mapping import CategoricalColors
from klgui.ui.widgets.confusion_matrix import ConfusionMatrixPlot
from klgui.ui.widgets.eigenvalue_plot import EigenvaluePlot
from klgui.ui.widgets.frequency_tiling import FrequencyTilingPlot, ScoredNode
from klgui.ui.widgets.image_grid import ImageGrid, ImageGridItem
from klgui.ui.widgets.line_plot import LinePlot, PlotCurve
from klgui.ui.widgets.scatter_plot import ScatterPlot

SIZE = QSize(480, 320)
X = np.linspace(0, 1, 60)
POPULATE_BY_CLASS = {
    ScatterPlot: lambda w: w.set_points(X, np.sin(20 * X), CategoricalColors(np.arange(60) % 2, ["a<b>", "c&d"])),
    EigenvaluePlot: lambda w: w.set_eigenvalues(X[::-1], 10),
    LinePlot: lambda w: w.set_curves([PlotCurve(X, X**2, "curve", band_half_width=X / 4)]),
    BarChart: lambda w: w.set_bars(["a", "b"], np.array([1, -2])),
    ConfusionMatrixPlot: lambda w: w.set_matrix(np.array([[5, 1], [0, 6]]), ["a", "b"]),
    FrequencyTilingPlot: lambda w: w.set_nodes(
        [ScoredNode(PacketNode("", None, "all", ((0, 0.5),)), 0.5, 3, True)], (0, 1), str
    ),
    ImageGrid: lambda w: w.set_items([ImageGridItem("axis", np.outer(X - 0.5, X), is_signed=True)]),
}


@pytest.fixture(params=POPULATE_BY_CLASS)
def figure(request, qtbot):
    """Never shown, as in a report."""
    widget = request.param()
    qtbot.addWidget(widget)
    POPULATE_BY_CLASS[request.param](widget)
    return widget


def downsample_image(image):
    small = image.smoothScaled(48, 32).convertToFormat(QImage.Format.Format_RGB888)
    return np.array(small.constBits()).astype(float)


def assert_matches_png(image, figure):
    expected = downsample_image(figures.render_image(figure, 96, SIZE))
    assert abs(downsample_image(image) - expected).sum() < 0.35 * (255 - expected).sum()


def test_svg_matches_png(figure):
    image = QImage(SIZE, QImage.Format.Format_RGB32)
    with QPainter(image) as painter:
        QSvgRenderer(figures.render_to_bytes(figure, ".SVG", size=SIZE)).render(painter)
    assert_matches_png(image, figure)


def test_pdf_is_one_page_matching_png(figure):
    pdf = figures.render_to_bytes(figure, "pdf", size=SIZE)
    assert len(re.findall(rb"/Type /Page\b", pdf)) == 1
    if not shutil.which("pdftoppm"):
        pytest.skip("rendering a PDF needs poppler")
    png = subprocess.run(["pdftoppm", "-png", "-r", "192"], input=pdf, capture_output=True, check=True).stdout
    assert_matches_png(QImage.fromData(png), figure)


def test_print_colors_apply_to_export_only(dark_theme, show_widget):
    plot = show_widget(ScatterPlot(), 480, 320)
    POPULATE_BY_CLASS[ScatterPlot](plot)
    plot.grab()
    before = plot.grab().toImage()
    image = QImage.fromData(figures.render_to_bytes(plot, "png", 192, QSize(600, 300)))
    assert image.size() == QSize(1200, 600) and round(image.dotsPerMeterX() * 0.0254) == 192
    assert image.pixelColor(2, 2) == QColor("white")
    assert theme.get_colors() is theme.DARK_COLORS
    assert plot.grab().toImage() == before


def test_export_has_complete_legend_and_caption(show_widget):
    plot, names = show_widget(ScatterPlot(), 400, 200), [f"person {i}" for i in range(40)]
    plot.set_points(X, X, CategoricalColors(np.arange(60) % 40, names))
    plot.set_caption("Held-out <positions>")
    svg = figures.render_to_bytes(plot, "svg").decode()
    assert all(f">{name}<" in svg for name in [*names, "Held-out &lt;positions&gt;"])


def test_copy_to_clipboard(show_widget):
    figures.copy_to_clipboard(show_widget(BarChart(), 96, 96))
    assert QGuiApplication.clipboard().image().size() == QSize(300, 300)
    QGuiApplication.clipboard().clear()


@pytest.mark.parametrize(
    ("suffix", "dpi", "code", "message"),
    [("gif", 300, "unknown_figure_format", "png, svg, pdf"), ("png", 100_000, "figure_too_large", "resolution")],
)
def test_invalid_export_is_rejected(show_widget, suffix, dpi, code, message):
    with pytest.raises(InputError, match=message) as error:
        figures.render_to_bytes(show_widget(BarChart(), 96, 96), suffix, dpi)
    assert error.value.code == code
