"""Time slicing of the views' refreshes, for when all of them are due at once."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from PySide6.QtCore import QCoreApplication, QEvent, QObject

from klgui.ui.background.jobs import JobRunner

REFRESH_JOB = "refresh"
TIME_SLICE_S = 0.008
"""The time for refreshes in one iteration of the event loop. The repaint takes about twice as long again."""
_INPUT_EVENT_TYPES = (
    QEvent.Type.MouseButtonPress,
    QEvent.Type.MouseButtonRelease,
    QEvent.Type.KeyPress,
    QEvent.Type.KeyRelease,
    QEvent.Type.ShortcutOverride,
    QEvent.Type.Wheel,
)


def drain_queue(queue: dict[Callable[[], None], None], deadline: float = float("inf")) -> None:
    """Run the refreshes of `queue` in order until `deadline`, but at least one. A refresh may enqueue others."""
    while queue:
        refresh = next(iter(queue))
        del queue[refresh]
        refresh()
        if time.perf_counter() >= deadline:
            break


class RefreshScheduler(QObject):
    """Run refreshes immediately or, within `defer_refreshes`, in time slices."""

    def __init__(self, job_runner: JobRunner) -> None:
        super().__init__(job_runner)
        self._job_runner = job_runner
        self._queue: dict[Callable[[], None], None] = {}
        self._deadline: float | None = None

    @contextmanager
    def defer_refreshes(self) -> Iterator[None]:
        """Queue the refreshes that are scheduled in this block once its time slice has expired."""
        self._deadline = time.perf_counter() + TIME_SLICE_S
        try:
            yield
        finally:
            self._deadline = None
            if self._queue:
                self._set_input_filter(True)
                self._job_runner.run_steps(REFRESH_JOB, self._iter_time_slices(), self.flush_refreshes)

    def schedule_refresh(self, refresh: Callable[[], None]) -> None:
        """Run `refresh` now, unless the time slice of `defer_refreshes` has expired."""
        if self._deadline is None or time.perf_counter() < self._deadline:
            refresh()
        else:
            self._queue[refresh] = None

    def flush_refreshes(self) -> None:
        """Run all queued refreshes."""
        self._set_input_filter(False)
        drain_queue(self._queue)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Flush the queue before any input event, so that none reaches an outdated view."""
        if event.type() in _INPUT_EVENT_TYPES:
            self.flush_refreshes()
        return False

    def _iter_time_slices(self) -> Iterator[None]:
        while self._queue:
            yield
            drain_queue(self._queue, time.perf_counter() + TIME_SLICE_S)

    def _set_input_filter(self, enabled: bool) -> None:
        if application := QCoreApplication.instance():
            (application.installEventFilter if enabled else application.removeEventFilter)(self)
