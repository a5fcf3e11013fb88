"""Progress reporting and cancellation for long-running functions."""

from collections.abc import Callable
from threading import Event

from klgui.runtime.errors import JobCancelledError

ProgressCallback = Callable[[str, float], None]


class Progress:
    """Pass (task description, fraction complete) to a listener, from any thread."""

    def __init__(self, listener: ProgressCallback | None = None, cancel_event: Event | None = None) -> None:
        self._listener = listener
        self._cancel_event = cancel_event or Event()

    def request_cancellation(self) -> None:
        """Make every later check or report raise JobCancelledError."""
        self._cancel_event.set()

    def check_cancelled(self) -> None:
        """Raise JobCancelledError if cancellation was requested."""
        if self._cancel_event.is_set():
            raise JobCancelledError

    def report_progress(self, task: str, fraction: float = 0.0) -> None:
        """Check for cancellation, then notify the listener."""
        self.check_cancelled()
        if self._listener:
            self._listener(task, fraction)

    def make_subrange(self, start: float, stop: float) -> Progress:
        """Return a child that maps its fractions 0 to 1 onto `start` to `stop` of this one."""
        span = stop - start
        return Progress(lambda task, fraction: self.report_progress(task, start + fraction * span), self._cancel_event)

    def make_silent_child(self) -> Progress:
        """Return a child that is cancelled with this one, and reports nothing."""
        return Progress(cancel_event=self._cancel_event)


NULL_PROGRESS = Progress()
"""The default of long functions. Nothing may cancel it."""
