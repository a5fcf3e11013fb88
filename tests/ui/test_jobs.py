import gc
import threading
import time
import weakref

import pytest
from PySide6.QtCore import QObject

from klgui.ui.background.jobs import GuiGarbageCollector, JobRunner


@pytest.fixture
def job_runner():
    runner = JobRunner()
    yield runner
    runner.stop_workers()


def wait_for_cancellation(progress):
    while True:
        progress.report_progress("waiting", 0.5)
        time.sleep(0.001)


def test_callback_runs_on_gui_thread(qtbot, job_runner):
    results = []
    job_runner.submit_job(
        "a", lambda _: threading.get_ident(), lambda worker: results.extend([worker, threading.get_ident()])
    )
    qtbot.waitUntil(lambda: bool(results))
    assert results[0] != results[1] == threading.get_ident()


def test_only_latest_job_is_delivered(qtbot, job_runner):
    results, states = [], []
    job_runner.busy_changed.connect(lambda *state: states.append(state))
    for number in range(50):
        job_runner.submit_job("a", lambda _, number=number: number, results.append)
    qtbot.waitUntil(lambda: not job_runner.is_busy())
    assert results == [49]
    assert states == [("a", True), ("a", False)]


def test_cancel_releases_blocked_job_key(qtbot, job_runner):
    unblock_event, results = threading.Event(), []
    job_runner.submit_job("a", lambda _: unblock_event.wait(10), results.append)
    job_runner.cancel_jobs("a")
    assert not job_runner.is_busy("a")
    job_runner.submit_job("a", lambda _: "next", results.append)
    qtbot.waitUntil(lambda: bool(results))
    unblock_event.set()
    job_runner.stop_workers()
    qtbot.wait(10)
    assert results == ["next"]


def test_error_routing(qtbot, job_runner):
    errors = []
    job_runner.submit_job("a", lambda _: 1 / 0, pytest.fail, errors.append)
    with qtbot.waitSignal(job_runner.job_failed) as signal:
        job_runner.submit_job("b", lambda _: [][0], pytest.fail)
    qtbot.waitUntil(lambda: bool(errors))
    assert isinstance(errors[0], ZeroDivisionError)
    assert signal.args[0] == "b" and isinstance(signal.args[1], IndexError)


def test_progress_and_shutdown(qtbot, job_runner):
    with qtbot.waitSignal(job_runner.progress_changed) as signal:
        job_runner.submit_job("a", wait_for_cancellation, pytest.fail)
    assert signal.args == ["a", "waiting", 0.5]
    job_runner.stop_workers()
    job_runner.submit_job("a", wait_for_cancellation, pytest.fail)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("klgui-job")]


def test_gc_runs_on_gui_thread(qtbot):
    class Cycle:
        def __init__(self):
            self.self_reference = self

    parent, threads = QObject(), []
    collector = GuiGarbageCollector(parent)
    try:
        assert not gc.isenabled()
        weakref.finalize(Cycle(), lambda: threads.append(threading.get_ident()))
        worker = threading.Thread(target=lambda: [Cycle() for _ in range(20_000)])
        worker.start()
        worker.join()
        qtbot.waitUntil(lambda: bool(threads))
    finally:
        collector.restore_automatic_gc()
        gc.freeze()
    assert threads == [threading.get_ident()]
