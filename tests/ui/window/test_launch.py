"""The program in a subprocess."""

import os
import shutil
import subprocess
import sys

import pytest

from klgui.ui.state import preferences

FIRST_PAINT_SCRIPT = """
import os, sys
from klgui.cli import main
from klgui.ui.pages.welcome import WelcomePage

def report_modules(*_):
    print("loaded:", *sorted({"numba", "scipy", "pandas", "sklearn"} & set(sys.modules)), flush=True)
    os._exit(0)

WelcomePage.paintEvent = report_modules
main([])
"""

# The script drives its own window, since xvfb-run exposes the display only to its command.
SMOKE_TEST_SCRIPT = """
import runpy, sys
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication
from klgui.ui import app

def start_and_watch(path, start_main_window=app.start_main_window):
    window = start_main_window(path)

    def close_when_done():
        if window.workspace.is_result_final or window.workspace.stop_reason:
            print(QApplication.platformName(), window.status_bar.result_label.text(), flush=True)
            window.close()

    QTimer(window, interval=50, timeout=close_when_done).start()
    return window

app.start_main_window = start_and_watch
runpy.run_module("klgui", run_name="__main__")
"""

CRASH_SCRIPT = """
import os, sys
from pathlib import Path
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication
from klgui.ui import app
from klgui.ui.state import preferences

preferences.get_config_directory = lambda: Path(sys.argv[2])
application = QApplication([])
window = app.start_main_window(Path(sys.argv[1]))
workspace = window.workspace
workspace.document_loaded.connect(lambda: QTimer.singleShot(0, lambda: workspace.relabel_samples([0], "mine")))
timer = QTimer(interval=20, timeout=lambda: list(Path(sys.argv[2]).glob("recovery/*.klgui")) and os._exit(9))
timer.start()
application.exec()
"""


def run_process(tmp_path, *command, **variables):
    environment = os.environ | {"XDG_CONFIG_HOME": str(tmp_path), "PYTHONUTF8": "1"} | variables
    return subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", timeout=300)


def test_first_paint_needs_no_heavy_import(tmp_path):
    assert run_process(tmp_path, sys.executable, "-c", FIRST_PAINT_SCRIPT).stdout.split() == ["loaded:"]


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="needs xvfb-run")
def test_launch_on_x_server(tmp_path, edge_case_paths):
    command = ("xvfb-run", "-a", sys.executable, "-c", SMOKE_TEST_SCRIPT, edge_case_paths["two classes"])
    process = run_process(tmp_path, *command, QT_QPA_PLATFORM="xcb")
    assert process.returncode == 0 and process.stdout.startswith("xcb") and "held out" in process.stdout
    assert "Traceback" not in process.stdout + process.stderr


def test_recovery_after_process_crash(tmp_path, edge_case_paths, driver):
    command = (sys.executable, "-c", CRASH_SCRIPT, edge_case_paths["two classes"], preferences.get_config_directory())
    assert run_process(tmp_path, *command).returncode == 9
    driver.answers = ["Recover"]
    driver.window.recovery.prompt_recovery()
    driver.wait_until_idle()
    assert driver.workspace.data.labels[0] == "mine" and driver.workspace.is_result_final
