"""Classifies files into a log: once for a batch, or as they arrive in a directory."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from time import monotonic

from klgui.export.routine.locked_model import LockedModel
from klgui.export.routine.log import PredictionLog
from klgui.export.routine.records import FileVersion, LogRecord, RecordFlag, read_file_version
from klgui.export.routine.scanner import DirectoryScanner
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr
from klgui.runtime.progress import NULL_PROGRESS, Progress

POLL_INTERVAL_S = 0.5
SETTLE_TIME_S = 2.0
"""A file is read once its size and modification time have not changed for this long."""
ERROR_SETTLE_TIME_S = 10.0
"""An unreadable file is logged only after this long, since its writer may have paused."""
TRANSIENT_ERROR_CODES = ("log_locked", "log_unusable", "directory_unreadable", "not_a_directory")
"""After these errors, a later poll may succeed."""
_MAX_BATCH_FILES = 256
_MAX_BATCH_BYTES = 2**25


class DirectoryWatcher:
    """Logs each file below `directory` once. Poll it from one thread at a time; it owns no thread and no handle.

    Parameters
    ----------
    model : LockedModel
    directory : Path
    log : PredictionLog
        Of `model`. It may lie inside `directory`.
    clock : callable
        Returns monotonic seconds.
    """

    def __init__(
        self, model: LockedModel, directory: Path, log: PredictionLog, clock: Callable[[], float] = monotonic
    ) -> None:
        require_directory(directory)
        self._model, self._log, self._clock = model, log, clock
        self._scanner = DirectoryScanner(directory.resolve(), (log.path, model.path), log.contains_file)
        self._unwritten: list[LogRecord] = []
        self._failed: set[FileVersion] = set()

    @property
    def pending_count(self) -> int:
        """The number of files that were seen, and are not classified yet."""
        return self._scanner.pending_count

    def poll_files(self, progress: Progress = NULL_PROGRESS) -> Iterator[list[LogRecord]]:
        """Scan once, classify the settled files in batches, and yield each batch's rows once they are on disk.

        After any exception, including LogLockedError and cancellation, the next poll continues with nothing lost.
        """
        yield from self._flush_records()
        ages = dict(self._scanner.scan_files(self._clock(), progress))
        self._failed &= ages.keys()
        settled = [
            file
            for file, age in ages.items()
            if age >= (ERROR_SETTLE_TIME_S if file in self._failed else SETTLE_TIME_S)
        ]
        for batch in _iter_batches(settled, progress):
            for file, records in zip(batch, self._model.classify_files(batch, progress), strict=True):
                is_unreadable = all(RecordFlag.UNREADABLE in record.flags for record in records)
                if is_unreadable and ages[file] < ERROR_SETTLE_TIME_S:
                    self._failed.add(file)
                elif file.is_current():
                    self._unwritten += records
                    self._scanner.mark_finished(file)
            yield from self._flush_records()

    def _flush_records(self) -> Iterator[list[LogRecord]]:
        if self._unwritten:
            written, self._unwritten = self._log.append_records(self._unwritten), []
            yield written


def require_directory(path: Path) -> None:
    """Raise InputError unless `path` is a directory that can be watched."""
    if not os.path.isdir(path):  # noqa: PTH112  (never raises)
        raise InputError("{path} is not a folder. Choose a folder to watch.", code="not_a_directory", path=path)


def append_batch(
    model: LockedModel, path: Path, log: PredictionLog, progress: Progress = NULL_PROGRESS
) -> list[LogRecord]:
    """Classify a file, or all files below a directory, without waiting, and return the rows that the log gained.

    Files that are in the log are skipped, so repeating an interrupted call completes it.
    """
    return [record for records in iter_appended_batches(model, path, log, progress) for record in records]


def iter_appended_batches(
    model: LockedModel, path: Path, log: PredictionLog, progress: Progress = NULL_PROGRESS
) -> Iterator[list[LogRecord]]:
    """Do the work of `append_batch`, and yield each group of rows once it is on disk."""
    path = path.resolve()
    if path.is_file():
        version = read_file_version(path.parent, path.name)
        files = [version] if version and not log.contains_file(version) and path != log.path else []
    else:
        scanner = DirectoryScanner(path, (log.path, model.path), log.contains_file)
        files = [file for file, _ in scanner.scan_files(0, progress)]
    for batch in _iter_batches(files, progress):
        yield log.append_records([record for rows in model.classify_files(batch, progress) for record in rows])


def _iter_batches(files: Sequence[FileVersion], progress: Progress) -> Iterator[Sequence[FileVersion]]:
    start = byte_count = 0
    for stop, file in enumerate(files, 1):
        byte_count += file.size
        if stop == len(files) or stop - start == _MAX_BATCH_FILES or byte_count >= _MAX_BATCH_BYTES:
            progress.report_progress(tr("Classifying the files"), start / len(files))
            yield files[start:stop]
            start, byte_count = stop, 0
