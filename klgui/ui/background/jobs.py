"""Worker jobs and garbage collection that keep the GUI thread responsive."""

import gc
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from threading import Event, Thread, get_native_id
from typing import Any
from weakref import WeakSet

from PySide6.QtCore import QCoreApplication, QObject, Qt, QTimer, Signal, Slot

from klgui.runtime.errors import JobCancelledError
from klgui.runtime.parallel import workers_enabled
from klgui.runtime.progress import Progress

PROGRESS_INTERVAL_MS = 50
GC_INTERVAL_MS = 100
GC_FREEZE_THRESHOLD_S = 0.015
WORKER_NICENESS = 10
SWITCH_INTERVAL_S = 0.0001
WINDOWS_SWITCH_INTERVAL_S = 0.001
"""Windows truncates the GIL's timeout to whole milliseconds, and a timeout of 0 is a busy wait."""
_EXHAUSTED = object()


@dataclass(eq=False)
class _Job:
    job_key: str
    on_success: Callable[[Any], None]
    on_error: Callable[[Exception], None] | None
    cancel_event: Event = field(default_factory=Event)
    latest_progress: tuple[str, float] | None = None
    emitted_progress: tuple[str, float] | None = None
    result: Any = None
    error: Exception | None = None

    def take_outcome(self) -> tuple[Any, Exception | None]:
        """Remove and return `result` and `error`. Either may refer back to the job, in a cycle that holds arrays."""
        outcome, self.result, self.error = (self.result, self.error), None, None
        return outcome

    def record_progress(self, description: str, fraction: float) -> None:
        self.latest_progress = (description, fraction)


def _lower_thread_priority() -> None:
    """Lower the calling thread's priority, which the threads that it starts inherit.

    Workers occupy every core, and Linux would otherwise give the GUI thread no more CPU time than any one of them.
    """
    if sys.platform == "linux":
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, get_native_id(), WORKER_NICENESS)


class JobRunner(QObject):
    """Run at most one job for each job key.

    Callbacks and signals arrive on the GUI thread, and never for a replaced job. Each job has its own thread,
    so a cancelled job that is blocked in LAPACK delays no other.
    """

    progress_changed = Signal(str, str, float)
    """The job key, the task description and the completed fraction."""
    busy_changed = Signal(str, bool)
    """The job key and its state. Not emitted when a job replaces or directly follows another with that key."""
    job_failed = Signal(str, object)
    """The job key and the exception, for a job without `on_error`."""
    _job_finished = Signal(object)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._jobs: dict[str, _Job] = {}
        self._threads: list[Thread] = []
        self._busy_keys: set[str] = set()
        self._is_stopped = False
        self._progress_timer = QTimer(self, interval=PROGRESS_INTERVAL_MS)
        self._progress_timer.timeout.connect(self._emit_progress)
        self._job_finished.connect(self._deliver_result, Qt.ConnectionType.QueuedConnection)
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self.stop_workers)

    def submit_job[Result](
        self,
        job_key: str,
        task: Callable[[Progress], Result],
        on_success: Callable[[Result], None],
        on_error: Callable[[Exception], None] | None = None,
    ) -> None:
        """Run `task` on a new thread, and cancel any earlier job with `job_key`."""
        if self._is_stopped:
            return
        job = self._register_job(job_key, on_success, on_error)
        thread = Thread(target=self._run_job, args=(job, task), name=f"klgui-job-{job_key}")
        self._threads = [*filter(Thread.is_alive, self._threads), thread]
        thread.start()
        self._update_busy_state(job_key)

    def run_steps(self, job_key: str, steps: Iterator[None], on_success: Callable[[], object]) -> None:
        """Advance `steps` on the GUI thread, once in each iteration of the event loop, then call `on_success`."""
        if next(steps, _EXHAUSTED) is _EXHAUSTED:
            on_success()
        elif not self._is_stopped:
            # A closure that referred to itself would form a cycle, and keep the result in `on_success` alive.
            job = self._register_job(job_key, lambda _: self.run_steps(job_key, steps, on_success))
            # A timer, since Qt would handle all posted events before any input or paint event.
            QTimer.singleShot(1, self, partial(self._deliver_result, job))
            self._update_busy_state(job_key)

    def cancel_jobs(self, job_key: str | None = None) -> None:
        """Release `job_key`, or every key, immediately. The worker stops at its next cancellation check."""
        for key in self.get_active_keys() if job_key is None else [job_key]:
            self._discard_job(key)
            self._update_busy_state(key)

    def is_busy(self, job_key: str | None = None) -> bool:
        """Return whether a job with `job_key`, or any job, is active."""
        return bool(self._jobs) if job_key is None else job_key in self._jobs

    def get_active_keys(self) -> list[str]:
        """Return the keys of the active jobs."""
        return list(self._jobs)

    def stop_workers(self) -> None:
        """Cancel all jobs, join their threads, and reject further jobs."""
        self._is_stopped = True
        workers_enabled.set()
        self.cancel_jobs()
        while self._threads:
            self._threads.pop().join()

    def _register_job(
        self, job_key: str, on_success: Callable[[Any], None], on_error: Callable[[Exception], None] | None = None
    ) -> _Job:
        self._discard_job(job_key)
        job = self._jobs[job_key] = _Job(job_key, on_success, on_error)
        return job

    def _discard_job(self, job_key: str) -> None:
        if job := self._jobs.pop(job_key, None):
            job.cancel_event.set()

    def _run_job(self, job: _Job, task: Callable[[Progress], Any]) -> None:
        _lower_thread_priority()
        try:
            job.result = task(Progress(job.record_progress, job.cancel_event))
        except Exception as error:
            job.error = error
        if job.cancel_event.is_set():
            job.take_outcome()
        else:
            self._job_finished.emit(job)

    @Slot(object)
    def _deliver_result(self, job: _Job) -> None:
        result, error = job.take_outcome()
        if self._jobs.get(job.job_key) is not job:
            return
        del self._jobs[job.job_key]
        workers_enabled.clear()
        QTimer.singleShot(1, workers_enabled.set)  # after the repaint, which a delay of 0 would precede
        try:
            if error is None:
                job.on_success(result)
            elif isinstance(error, JobCancelledError):
                return
            elif job.on_error:
                job.on_error(error)
            else:
                self.job_failed.emit(job.job_key, error)
        finally:
            self._update_busy_state(job.job_key)

    def _update_busy_state(self, job_key: str) -> None:
        if not self._jobs:
            self._progress_timer.stop()
        elif not self._progress_timer.isActive():
            self._progress_timer.start()
        if self.is_busy(job_key) != (job_key in self._busy_keys):
            self._busy_keys ^= {job_key}
            self.busy_changed.emit(job_key, self.is_busy(job_key))

    @Slot()
    def _emit_progress(self) -> None:
        for job in list(self._jobs.values()):
            if (progress := job.latest_progress) and progress != job.emitted_progress:
                job.emitted_progress = progress
                self.progress_changed.emit(job.job_key, *progress)


class GuiGarbageCollector(QObject):
    """Collect garbage on the GUI thread only, since destroying a QObject on a worker crashes."""

    def __init__(self, parent: QObject, is_busy: Callable[[], bool] = lambda: False) -> None:
        super().__init__(parent)
        self._is_busy = is_busy
        self._replaced_objects: WeakSet[object] = WeakSet()
        self._switch_interval = sys.getswitchinterval()
        # One repaint takes the GIL hundreds of times, and waits this long for a compiling worker each time.
        sys.setswitchinterval(WINDOWS_SWITCH_INTERVAL_S if sys.platform == "win32" else SWITCH_INTERVAL_S)
        gc.disable()
        gc.freeze()
        self._timer = QTimer(self, interval=GC_INTERVAL_MS)
        self._timer.timeout.connect(self._collect_garbage)
        self._timer.start()

    def restore_automatic_gc(self) -> None:
        """Restore the interpreter's garbage collection and switch interval."""
        self._timer.stop()
        sys.setswitchinterval(self._switch_interval)
        gc.unfreeze()
        gc.enable()

    def request_release(self, replaced_object: object) -> None:
        """Collect frozen objects too, which is slow, if `replaced_object` is alive once `is_busy` returns false."""
        self._replaced_objects.add(replaced_object)

    @Slot()
    def _collect_garbage(self) -> None:
        if self._replaced_objects and not self._is_busy():
            self._replaced_objects.clear()
            gc.unfreeze()
        elif gc.get_count()[0] < gc.get_threshold()[0]:
            return
        start = time.perf_counter()  # thread_time has a resolution of 15.6 ms on Windows
        gc.collect()
        if time.perf_counter() - start > GC_FREEZE_THRESHOLD_S:
            # So many survivors are mostly modules and compiled code: skip them until a full collection.
            gc.freeze()
