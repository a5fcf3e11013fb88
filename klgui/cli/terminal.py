"""The command's output streams, progress line and signal handling."""

import errno
import os
import re
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from threading import Lock
from time import monotonic
from typing import NoReturn, TextIO

from klgui.runtime.errors import InputError
from klgui.runtime.progress import Progress

_REDRAW_INTERVAL_S = 0.1
# A name in the data could otherwise move the cursor or recolour the terminal.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class _TerminalProgressLine:
    """One line of progress, redrawn in place from any thread."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._width, self._task, self._last_draw_time = 0, "", 0.0

    def show_progress(self, task: str, fraction: float) -> None:
        if task != self._task or monotonic() - self._last_draw_time > _REDRAW_INTERVAL_S:
            self._task, self._last_draw_time = task, monotonic()
            line = f"{fraction:4.0%} {_escape_controls(task)}"
            self.draw_text(line[: shutil.get_terminal_size().columns - 1])

    def draw_text(self, text: str) -> None:
        with self._lock:
            if text or self._width:
                _write_text(f"\r{text:<{self._width}}\r", sys.stderr)
            self._width = len(text)


_progress_line = _TerminalProgressLine()
_stdout_errors: list[OSError] = []


def print_result(line: str) -> None:
    """Print a line to standard output."""
    _print_line(line, sys.stdout)


def print_diagnostic(line: str) -> None:
    """Print a note or an error to standard error."""
    _print_line(line, sys.stderr)


def _print_line(line: str, stream: TextIO) -> None:
    _progress_line.draw_text("")
    _write_text(_escape_controls(line) + "\n", stream)


def _escape_controls(text: str) -> str:
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def _write_text(text: str, stream: TextIO) -> None:
    """After a write error the stream discards its output, so that the command still writes its files."""
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        # Windows reports a closed pipe as EINVAL.
        if stream is sys.stdout and error.errno not in (errno.EPIPE, errno.EINVAL):
            _stdout_errors.append(error)
        with Path(os.devnull).open("wb") as null_device:
            os.dup2(null_device.fileno(), stream.fileno())


@contextmanager
def guard_streams() -> Iterator[None]:
    """Tolerate closed streams and any encoding. Other stdout errors, such as a full disk, raise on exit."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open("w", encoding="utf-8"))  # noqa: SIM115
        if isinstance(stream := getattr(sys, name), TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        yield
    finally:
        for stream in (sys.stdout, sys.stderr):
            _write_text("", stream)  # flushes what argparse and warnings wrote
    if _stdout_errors:
        raise InputError(
            "Standard output could not be written: {reason}.",
            code="stdout_write_failed",
            reason=_stdout_errors.pop().strerror,
        )


@contextmanager
def show_terminal_progress() -> Iterator[Progress]:
    """Yield a Progress that draws only on a terminal. SIGINT and SIGTERM cancel it and raise KeyboardInterrupt."""
    progress = Progress(_progress_line.show_progress if sys.stderr.isatty() else None)

    def handle_signal(*_: object) -> NoReturn:
        progress.request_cancellation()
        raise KeyboardInterrupt

    previous_handlers = {
        signal_number: signal.signal(signal_number, handle_signal) for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield progress
    finally:
        _progress_line.draw_text("")
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
