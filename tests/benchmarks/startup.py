"""Two programs that print the time at which their window is shown. Each imports only what it needs."""

import os
import time


def _report_when_shown(window):
    from PySide6.QtTest import QTest

    QTest.qWaitForWindowExposed(window)
    window.repaint()
    print(time.time(), flush=True)
    os._exit(0)


def show_klgui_window():
    from PySide6.QtWidgets import QApplication

    import klgui.cli  # noqa: F401  (the real start goes through it)
    from klgui.ui.app import start_main_window

    _application = QApplication([])
    _report_when_shown(start_main_window())


def show_empty_plot():
    import pyqtgraph

    _report_when_shown(pyqtgraph.plot())
