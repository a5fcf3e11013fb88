"""Shared fixtures. Every UI test fails on a leaked thread or widget, and on an exception in a slot or a worker."""

import gc
import threading

import numpy as np
import pytest
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication, QWidget

from klgui.ui import theme
from klgui.ui.background.jobs import JobRunner


@pytest.fixture(scope="session", autouse=True)
def _light_theme(qapp):
    theme.apply_theme("light")
    gc.freeze()  # keeps the collection after each test short


@pytest.fixture(autouse=True)
def _leak_check(qtbot, monkeypatch):
    """Exceptions in slots are caught by qtbot, which this fixture gives to every test."""
    thread_errors = []
    monkeypatch.setattr(threading, "excepthook", thread_errors.append)
    threads, widgets = set(threading.enumerate()), set(QApplication.topLevelWidgets())
    gc.disable()  # as in the program: a collection on a worker would destroy QObjects there
    yield
    # The core's pool lives as long as the process.
    started = [t for t in set(threading.enumerate()) - threads if not t.name.startswith("klgui-core")]
    for thread in started:
        thread.join(2)
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect()
    gc.enable()
    assert not thread_errors
    assert not [thread.name for thread in started if thread.is_alive()]
    assert not [w for w in set(QApplication.topLevelWidgets()) - widgets if _is_leak(w)]


def _is_leak(widget: QWidget):
    return widget.parent() is None and widget.metaObject().className() != "QTipLabel"


@pytest.fixture
def show_widget(qtbot):
    """Return a function that shows a widget at a size. The widget is closed after the test."""

    def stop_jobs(widget):
        for runner in widget.findChildren(JobRunner):
            runner.stop_workers()

    def show_widget(widget, width=600, height=400):
        qtbot.addWidget(widget, before_close_func=stop_jobs)
        widget.resize(width, height)
        with qtbot.waitExposed(widget):
            widget.show()
        return widget

    return show_widget


@pytest.fixture
def dark_theme():
    theme.apply_theme("dark")
    yield
    theme.apply_theme("light")


@pytest.fixture
def drag_mouse(qtbot):
    """Return a function that drags the left button through points of a widget. One point makes a click."""

    def drag_through(widget, *points, keys=Qt.KeyboardModifier.NoModifier):
        target = widget.viewport() if hasattr(widget, "viewport") else widget
        positions = [point.toPoint() for point in map(QPointF, points)]
        qtbot.mousePress(target, Qt.MouseButton.LeftButton, keys, positions[0])
        for position in positions[1:]:
            qtbot.mouseMove(target, position)
        qtbot.mouseRelease(target, Qt.MouseButton.LeftButton, keys, positions[-1])

    return drag_through


@pytest.fixture
def record_signal():
    """Return a function that connects a signal to a list of its emitted arguments."""

    def record_signal(signal):
        values = []
        signal.connect(lambda *args: values.append(args[0] if len(args) == 1 else args))
        return values

    return record_signal


@pytest.fixture
def grab_pixels():
    """Return a function that renders a widget to an array of shape (height, width, 3)."""

    def grab_pixels(widget):
        image = widget.grab().toImage().convertToFormat(QImage.Format.Format_RGBX8888)
        return np.array(image.constBits()).reshape(image.height(), image.width(), 4)[..., :3].astype(int)

    return grab_pixels
