import pytest
from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QPushButton

from klgui.ui.background import refresh_scheduler
from klgui.ui.background.jobs import JobRunner


@pytest.fixture
def scheduler(monkeypatch):
    """A scheduler with a time slice of 0, so that each iteration of the event loop runs one refresh."""
    monkeypatch.setattr(refresh_scheduler, "TIME_SLICE_S", 0)
    runner = JobRunner()
    yield refresh_scheduler.RefreshScheduler(runner)
    runner.stop_workers()


def test_refresh_is_immediate_by_default(scheduler):
    events = []
    scheduler.schedule_refresh(lambda: events.append("now"))
    assert events == ["now"]


def test_deferred_refreshes_yield_to_event_loop(qtbot, scheduler):
    events = []

    def record_refresh(name):
        events.append(name)
        QTimer.singleShot(0, lambda: events.append("iteration"))

    with scheduler.defer_refreshes():
        for name in "ab":
            scheduler.schedule_refresh(lambda name=name: record_refresh(name))
    assert not events
    qtbot.waitUntil(lambda: len(events) == 4)
    assert events == ["a", "iteration", "b", "iteration"]


def test_click_flushes_refreshes(qtbot, show_widget, scheduler):
    events, button = [], show_widget(QPushButton())
    button.pressed.connect(lambda: events.append("click"))
    with scheduler.defer_refreshes():
        scheduler.schedule_refresh(lambda: events.append("a"))
        scheduler.schedule_refresh(lambda: events.append("b"))
    qtbot.mouseClick(button, Qt.MouseButton.LeftButton)
    assert events == ["a", "b", "click"]
