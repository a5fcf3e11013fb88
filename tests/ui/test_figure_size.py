"""An exported figure has the physical size that the dialog shows, at any logical screen resolution."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PySide6.QtGui import QImage
from PySide6.QtSvg import QSvgRenderer

import klgui

EXPORT_SCRIPT = """
from pathlib import Path
import numpy as np
from PySide6.QtWidgets import QApplication
from klgui.ui import theme
from klgui.ui.dialogs.figure_export import FigureExportDialog
from klgui.ui.state.selection import SampleSelection
from klgui.ui.widgets.bar_chart import BarChart

application = QApplication([])
theme.apply_theme("light")
chart = BarChart()
chart.set_bars(["a", "b"], np.array([1, -2]))
dialog = FigureExportDialog(None, {"Bars": chart}, SampleSelection(application))
for index in range(dialog.format_combo.count()):
    dialog.format_combo.setCurrentIndex(index)
    Path("figure" + dialog.suffix).write_bytes(dialog.render_figure())
print(chart.logicalDpiY())
"""


@pytest.mark.parametrize("dpi", [72, 96, 144])
def test_physical_size(tmp_path, dpi):
    screen = {"name": "screen", "width": 1366, "height": 768, "logicalDpi": dpi, "logicalBaseDpi": dpi}
    (tmp_path / "screens.json").write_text(json.dumps({"screens": [screen]}))
    environment = os.environ | {
        "QT_QPA_PLATFORM": "offscreen:configfile=screens.json",
        "PYTHONPATH": str(Path(klgui.__file__).parents[1]),
    }
    output = subprocess.check_output([sys.executable, "-c", EXPORT_SCRIPT], cwd=tmp_path, env=environment)
    assert int(output) == dpi
    png = QImage(tmp_path / "figure.png")
    svg_mm = re.search(rb'width="([\d.]+)mm" height="([\d.]+)mm"', (tmp_path / "figure.svg").read_bytes())
    pdf_points = re.search(rb"/MediaBox \[0 0 ([\d.]+) ([\d.]+)", (tmp_path / "figure.pdf").read_bytes())
    sizes_mm = [
        np.array(png.size().toTuple()) * 1000 / png.dotsPerMeterX(),
        np.array(svg_mm.groups(), float),
        np.array(pdf_points.groups(), float) * 25.4 / 72,
    ]
    np.testing.assert_allclose(sizes_mm, [[170, 115]] * 3, atol=0.35)  # one point
    assert QSvgRenderer(str(tmp_path / "figure.svg")).viewBox().size().toTuple() == (643, 435)
