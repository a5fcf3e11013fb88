"""An append-only CSV log of predictions. It is the only record of which files are done."""

import os
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Self

from klgui.export.routine.records import (
    FileVersion,
    LogRecord,
    RecordFlag,
    count_measurement_columns,
    decode_record,
    encode_records,
    escape_text,
    read_file_version,
)
from klgui.runtime.atomic_write import check_output_path
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr
from klgui.runtime.progress import NULL_PROGRESS, Progress

_PROGRESS_INTERVAL_LINES = 2000
_MAX_HEADER_BYTES = 2**16


class LogLockedError(InputError):
    """Another program holds the log open. Nothing was written, and the call can be repeated."""


def read_log(path: Path, progress: Progress = NULL_PROGRESS) -> list[LogRecord]:
    """Read the rows of every completely logged file, also while a watcher appends to the log."""
    with _open_log(path, "rb") as file:
        return _parse_log(file, path, progress)[0]


class PredictionLog:
    """The one writer of a log, until `close`. Use it from one thread at a time.

    Parameters
    ----------
    path : Path
        A .csv file, which is created if it is missing.
    model_id : str
        The identity of the model. A log that holds another is refused.
    measurement_names : sequence of str
        The further columns of a region or defect model.

    Raises
    ------
    InputError
        If the file is no log, is damaged, is another model's, or has another writer. It is left unchanged.
    """

    def __init__(
        self, path: Path, model_id: str, progress: Progress = NULL_PROGRESS, measurement_names: Sequence[str] = ()
    ) -> None:
        check_output_path(path)
        if path.suffix.lower() != ".csv":
            raise InputError("{path} cannot name a log. End the name with .csv.", code="log_suffix", path=path)
        self.path, self.model_id = path.resolve(), model_id
        self.row_count, self._measurement_names = 0, measurement_names
        self._file_ids: set[str] = set()
        self._file_paths: set[tuple[str, str]] = set()
        self._valid_size = 0
        self._version: FileVersion | None = None
        self._lock = _acquire_lock(self.path)
        try:
            self._load_state(progress)
            if not self._valid_size:
                self.append_records([])
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let another writer open the log."""
        self._lock.close()

    def contains_file(self, version: FileVersion) -> bool:
        """Return whether this version of a file is in the log."""
        return version.file_id in self._file_ids

    def append_records(self, records: Sequence[LogRecord]) -> list[LogRecord]:
        """Durably append the rows of whole files, except those in the log already, and return the rows as written.

        The file is open only during the call, so that other programs can read it. Raises LogLockedError.
        """
        if self._read_version() != self._version:  # edited, moved away, or partly written by a call that failed
            self._load_state(NULL_PROGRESS)
        records = [self._flag_replacement(record) for record in records if record.file_id not in self._file_ids]
        header, lines = encode_records(records, self._measurement_names)
        with _open_log(self.path, "a+b") as file:
            file.truncate(self._valid_size)
            file.seek(max(self._valid_size - 1, 0))
            prefix = {b"": header, b"\n": b"", b"\r": b"\n"}.get(file.read(), b"\r\n")
            file.write(prefix + lines)
            file.flush()
            os.fsync(file.fileno())
        self._valid_size += len(prefix) + len(lines)
        self._version = self._read_version()
        self._index_records(records)
        return records

    def _read_version(self) -> FileVersion | None:
        return read_file_version(self.path.parent, self.path.name)

    def _load_state(self, progress: Progress) -> None:
        records: list[LogRecord] = []
        version, valid_size = self._read_version(), 0
        if self.path.exists():
            with _open_log(self.path, "rb") as file:
                records, valid_size = _parse_log(file, self.path, progress)
        for model_id in {record.model for record in records} - {self.model_id}:
            raise InputError(
                "{path} is the log of another model, {actual}, and this model is {expected}. Choose another name.",
                code="log_of_other_model",
                path=self.path,
                actual=model_id,
                expected=self.model_id,
            )
        if not records:  # a header alone may have another model's measurement columns
            valid_size = 0
        self._version, self._valid_size, self.row_count = version, valid_size, 0
        self._file_ids, self._file_paths = set(), set()
        self._index_records(records)

    def _index_records(self, records: Sequence[LogRecord]) -> None:
        self.row_count += len(records)
        self._file_ids.update(record.file_id for record in records)
        self._file_paths.update(map(_get_path_key, records))

    def _flag_replacement(self, record: LogRecord) -> LogRecord:
        is_replaced = _get_path_key(record) in self._file_paths
        return record._replace(flags=(*record.flags, RecordFlag.REPLACED)) if is_replaced else record


def _get_path_key(record: LogRecord) -> tuple[str, str]:
    return escape_text(record.directory), escape_text(record.file)


def _acquire_lock(path: Path) -> sqlite3.Connection:
    """Lock a hidden, empty file beside the log. SQLite's lock is portable, and ends with its process."""
    connection = None
    try:
        connection = sqlite3.connect(path.with_name(f".{path.name}.lock"), timeout=0, check_same_thread=False)
        connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        if connection:
            connection.close()
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise InputError(
                "Another klgui is writing to {path}. Stop it, or choose another name.", code="log_in_use", path=path
            ) from None
        raise InputError(
            "{path} cannot be locked: {reason}. Choose another folder.", code="log_lock_failed", path=path, reason=error
        ) from error
    return connection


@contextmanager
def _open_log(path: Path, mode: str) -> Iterator[BinaryIO]:
    try:
        with path.open(mode) as file:
            yield file  # type: ignore[misc]
    except PermissionError as error:
        raise LogLockedError(
            "{path} is open in another program, such as Excel, or is write-protected. Close it there.",
            code="log_locked",
            path=path,
        ) from error
    except OSError as error:
        raise InputError(
            "The log {path} cannot be used: {reason}.", code="log_unusable", path=path, reason=error.strerror or error
        ) from error


def _parse_log(file: BinaryIO, path: Path, progress: Progress) -> tuple[list[LogRecord], int]:
    """Return the rows, and the size in bytes that is left without the remains of an interrupted write."""
    header = encode_records([])[0]
    first_line = file.readline(_MAX_HEADER_BYTES)
    fixed_prefix = header[: header.index(b"directory")]
    if not first_line.endswith(b"\n") and fixed_prefix.startswith(first_line[: len(fixed_prefix)]) and not file.read(1):
        return [], 0
    if (measurement_count := count_measurement_columns(first_line)) is None:
        raise InputError(
            "{path} is not a klgui prediction log, and will not be changed. Choose another name.",
            code="not_a_log",
            path=path,
        )
    records: list[LogRecord] = []
    offset, total_size = len(first_line), os.fstat(file.fileno()).st_size
    last_file_index, last_file_offset = 0, offset
    for number, line in enumerate(file, 2):
        if not number % _PROGRESS_INTERVAL_LINES:
            progress.report_progress(tr("Reading the log"), min(offset / total_size, 1))
        if record := decode_record(line, measurement_count):
            if not records or record.file_id != records[-1].file_id:
                last_file_index, last_file_offset = len(records), offset
            records.append(record)
        elif not line.endswith(b"\n"):
            break
        elif line.strip(b", \r\n"):
            raise InputError(
                "Line {line:,} of the log {path} is damaged. Correct or delete that line, or choose another name.",
                code="log_damaged",
                path=path,
                line=number,
            )
        offset += len(line)
        if not line.endswith(b"\n"):  # a writer may be completing it
            break
    # Rows are counted over the whole log, which the user may have sorted.
    if records and Counter(record.file_id for record in records)[records[-1].file_id] < records[-1].file_rows:
        return records[:last_file_index], last_file_offset
    return records, offset
