import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from PySide6.QtCore import QSize
from PySide6.QtGui import QImage

from klgui.data.dataset import Dataset
from klgui.runtime.errors import InputError
from klgui.runtime.progress import NULL_PROGRESS
from klgui.ui.widgets import figures
from klgui.ui.widgets.bar_chart import BarChart
from klgui.ui.widgets.figure_style import FigureStyle
from klgui.ui.widgets.montage import SampleMontage
from klgui.ui.widgets.montage_content import build_montage_content, group_selected_samples, group_typical_samples
from klgui.ui.widgets.scatter_plot import ScatterPlot
from tests.ui.test_figures import POPULATE_BY_CLASS

SIZE = QSize(600, 400)
MARKUP = ("<b>A &amp; {b}</b>", "<i>x</i> < 5 & y", "$y_1$ <br> µm")
MARKUP_STYLE = FigureStyle(MARKUP[0], MARKUP[1:])


@pytest.fixture
def create_figure(qtbot):
    def create_widget(widget_class):
        qtbot.addWidget(widget := widget_class())
        POPULATE_BY_CLASS.get(widget_class, id)(widget)
        return widget

    return create_widget


def read_svg_texts(figure, style):
    root = ElementTree.fromstring(figures.render_to_bytes(figure, "svg", size=SIZE, style=style))
    return [element.text.strip() for element in root.findall(".//{*}text")]


def read_pixels(image):
    image = image.convertToFormat(QImage.Format.Format_RGBX8888)
    return np.array(image.constBits()).reshape(image.height(), image.width(), 4)[..., :3]


def render_pixels(figure, **style):
    return read_pixels(figures.render_image(figure, 96, SIZE, FigureStyle(**style)))


@pytest.mark.parametrize("widget_class", POPULATE_BY_CLASS)
def test_svg_holds_literal_text(create_figure, widget_class):
    assert set(MARKUP) <= set(read_svg_texts(create_figure(widget_class), MARKUP_STYLE))


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="reading a PDF needs poppler")
def test_pdf_holds_literal_text(create_figure):
    pdf = figures.render_to_bytes(create_figure(ScatterPlot), "pdf", size=SIZE, style=MARKUP_STYLE)
    output = subprocess.run(["pdftotext", "-raw", "-", "-"], input=pdf, capture_output=True, check=True).stdout
    assert all("".join(text.split()) in "".join(output.decode().split()) for text in MARKUP)


def test_font_size_scales_text(create_figure):
    def measure_title(font_size):
        pixels = render_pixels(create_figure(SampleMontage), title="HHHHHHHH", font_size=font_size)
        return np.ptp(np.flatnonzero((pixels < 128).any(axis=(0, 2))))

    assert measure_title(16) == pytest.approx(2 * measure_title(8), rel=0.05)


def test_class_color_replaces_every_marker(create_figure):
    plot = create_figure(ScatterPlot)
    original = render_pixels(plot)
    styled = render_pixels(plot, class_colors={1: "#ff00ff"})
    assert (original == (0xE6, 0x9F, 0)).all(axis=2).any() and not (styled == (0xE6, 0x9F, 0)).all(axis=2).any()
    assert (styled == (255, 0, 255)).all(axis=2).sum() > 500
    assert np.array_equal(render_pixels(plot), original)


def test_only_used_names_are_editable(create_figure):
    chart = create_figure(BarChart)
    chart.set_bars(["spots, channel 2", "edges"], np.array([1, 2]), codes=np.array([1, 1]))
    assert figures.find_styled_names(chart, ["a", "b"], ["channel 1", "channel 2"]) == ({"b": 1}, ["channel 2"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [("spots, ch1", "spots, ch2"), ("ch2 with ch1", "ch1 with ch2"), ("ch10", "ch10"), ("488", "488"),
     ("mean, 488", "mean, GFP"), ("ch1 high", "ch1 high")],
)  # fmt: skip
def test_channel_renaming(text, expected):
    style = FigureStyle(channel_names={"ch1": "ch2", "ch2": "ch1", "488": "GFP"}, literal_texts=["ch1 high"])
    assert style.rename_channels(style.rename_channels(text)) == expected


def test_typical_samples_are_nearest_to_median():
    data = Dataset.from_arrays(np.zeros((7, 4, 4)), list("aaaabbb"), kind="images")
    scores = np.array([[0.0], [1], [1], [50], [9], [5], [6]])
    groups = group_typical_samples(data, scores, np.array([0, 2, 3, 4, 5, 6]), 2)
    assert groups == [("a", 0, [2, 0]), ("b", 1, [6, 5])]


def test_montage_shares_display_levels():
    ramp = np.tile(np.linspace(0, 1000, 20), (20, 1))
    data = Dataset.from_arrays(np.array([ramp, ramp / 4]), kind="images")
    content = build_montage_content(data, group_selected_samples(data, np.arange(2)), False, NULL_PROGRESS)
    assert [read_pixels(block.rows[0][0].image).max() for block in content.blocks] == [255, 64]


def test_scale_bar_matches_image(create_figure):
    images = np.zeros((1, 100, 200, 3), np.uint8)
    images[..., 0] = 255
    data = replace(Dataset.from_arrays(images, kind="images"), spacing=0.5, unit="µm")
    montage = create_figure(SampleMontage)
    montage.content = build_montage_content(data, [("", -1, [0])], False, NULL_PROGRESS)
    pixels = render_pixels(montage)
    image_width, bar_width = ((pixels == color).all(axis=2).sum(axis=1).max() for color in ((255, 0, 0), (0, 0, 0)))
    assert "50 µm" in read_svg_texts(montage, FigureStyle())
    assert bar_width / image_width == pytest.approx(0.5, abs=0.03)


def test_large_montage_is_refused():
    data = Dataset.from_arrays(np.zeros((201, 4, 4)), kind="images")
    with pytest.raises(InputError, match="at most 200"):
        group_selected_samples(data, np.arange(201))
