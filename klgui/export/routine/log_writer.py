"""Serializes the workers that write to a log, and keeps its rows in memory."""

from dataclasses import dataclass
from pathlib import Path
from threading import Lock

from klgui.export.routine.corrections import Labels, read_corrections
from klgui.export.routine.locked_model import LockedModel
from klgui.export.routine.log import PredictionLog, read_log
from klgui.export.routine.records import LogRecord
from klgui.export.routine.watcher import DirectoryWatcher, iter_appended_batches
from klgui.runtime.progress import Progress


@dataclass(frozen=True, eq=False)
class LogContents:
    """An open log."""

    path: Path
    records: list[LogRecord]
    """Workers append to it, and never modify a row. Copy it to get a consistent state."""
    initial_labels: Labels


class LogWriter:
    """Holds at most one log open. Any thread may call any method, and a cancelled call loses no row."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._log: PredictionLog | None = None
        self._records: list[LogRecord] = []
        self._watcher: DirectoryWatcher | None = None
        self._directory: Path | None = None

    def open_log(self, model: LockedModel, path: Path, progress: Progress) -> LogContents:
        """Close the present log, and open or create the one at `path`."""
        with self._lock:
            progress.check_cancelled()
            self._release_log()
            self._model, self._log = model, PredictionLog(path, model.model_id, progress, model.measurement_names)
            try:
                self._records = read_log(path, progress)
                return LogContents(path, self._records, read_corrections(path, self._records))
            except BaseException:
                self._release_log()
                raise

    def close_log(self, progress: Progress) -> None:
        """Let other programs write to the log."""
        with self._lock:
            progress.check_cancelled()
            self._release_log()

    def append_batch(self, path: Path, progress: Progress) -> int:
        """Classify a file or directory, and return the number of new rows."""
        with self._lock:
            progress.check_cancelled()
            assert self._log is not None
            previous_count = len(self._records)
            for records in iter_appended_batches(self._model, path, self._log, progress):
                self._records += records
            return len(self._records) - previous_count

    def poll_directory(self, directory: Path, progress: Progress) -> int:
        """Classify the settled files below `directory`, and return the number of files that are still pending."""
        with self._lock:
            progress.check_cancelled()
            assert self._log is not None
            if self._watcher is None or directory != self._directory:
                self._watcher, self._directory = DirectoryWatcher(self._model, directory, self._log), directory
            for records in self._watcher.poll_files(progress):
                self._records += records
            return self._watcher.pending_count

    def _release_log(self) -> None:
        if self._log:
            self._log.close()
        self._log, self._watcher, self._records = None, None, []
