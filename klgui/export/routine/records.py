"""The rows of a prediction log, and their encoding as lines of CSV."""

import csv
import hashlib
import os
import re
from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from io import BytesIO
from math import isnan, nan
from pathlib import Path
from typing import NamedTuple

import numpy as np

from klgui.data.tables.formula_escaping import unescape_formula
from klgui.export.spreadsheet_writers import write_csv
from klgui.export.table import ColumnBlock, ExportTable, make_text_array
from klgui.runtime.progress import NULL_PROGRESS

_FILE_ID_PATTERN = re.compile(r"f[0-9a-f]{20}")
_LINE_BREAKS = str.maketrans({"\r": "\\r", "\n": "\\n"})


class RecordFlag(StrEnum):
    """The flags that the log itself sets. The others are the codes of the readers' notes."""

    UNUSUAL = "unusual"
    """The sample is unlike the training samples."""
    OUT_OF_RANGE = "out_of_range"
    """The predicted value of a numeric target lies outside the calibrated range."""
    UNREADABLE = "unreadable"
    """There is no prediction, and `error` says why."""
    NO_OBJECTS = "no_objects"
    """The row stands for a field in which no object was found, and has no prediction."""
    REPLACED = "replaced"
    """An earlier file at this path is in the log."""
    CONFIRMED = "confirmed"
    """A user agreed with the prediction. Like CORRECTED, it is set in memory and never written to the log."""
    CORRECTED = "corrected"
    """`predicted` holds the class that a user gave instead."""


class FileVersion(NamedTuple):
    """One state of a file's contents."""

    directory: Path
    name: str
    """Relative to `directory`, with "/" as the separator."""
    size: int
    modified_ns: int

    @property
    def path(self) -> Path:
        return self.directory / self.name

    @property
    def file_id(self) -> str:
        """A digest of all but the directory, which may move. The prefix keeps it text in a spreadsheet."""
        key = os.fsencode(f"{self.name}\0{self.size}\0{self.modified_ns}")
        return "f" + hashlib.blake2b(key, digest_size=10).hexdigest()

    def is_current(self) -> bool:
        """Return whether the file still has this size and modification time."""
        return self == read_file_version(self.directory, self.name)


def read_file_version(directory: Path, name: str) -> FileVersion | None:
    """Return the file's present version, or None if it is gone or out of reach."""
    try:
        status = os.stat(f"{directory}/{name}")  # noqa: PTH116  (a Path for each file would double the time)
    except OSError:
        return None
    return FileVersion(directory, name, status.st_size, status.st_mtime_ns)


class LogRecord(NamedTuple):
    """One row. The field names are the column names, except for `measurements`."""

    time: datetime
    """Of the classification, with its UTC offset."""
    file: str
    sample: str
    model: str
    predicted: str
    confidence: float
    """The membership of the predicted class; NaN without a prediction."""
    distance: float
    """From the training set, as a multiple of the outlier limit; NaN if unknown."""
    flags: tuple[str, ...]
    error: str
    directory: str
    file_rows: int
    """The number of rows of this version of the file, by which an interrupted write is recognized."""
    file_id: str
    measurements: tuple[float, ...] = ()
    """Of an image model, or the field's object count. Their columns follow `error`, so that a row ends in `file_id`."""

    @property
    def path(self) -> Path:
        return Path(self.directory, self.file)

    @property
    def has_numeric_prediction(self) -> bool:
        """Whether `predicted` is the value of a numeric target. Otherwise only an image model gives no confidence."""
        return bool(self.predicted) and isnan(self.confidence) and "/" not in self.model

    def is_file_unchanged(self) -> bool:
        """Return whether the file still is the version that was classified."""
        version = read_file_version(Path(self.directory), self.file)
        return version is not None and version.file_id == self.file_id


_COLUMN_NAMES = LogRecord._fields[:-1]
_MEASUREMENT_INDEX = _COLUMN_NAMES.index("directory")


def count_measurement_columns(header: bytes) -> int | None:
    """Return the number of measurement columns in the line `header`, or None unless it is the header of a log."""
    try:
        names = next(csv.reader([header.decode("utf-8-sig", "replace").strip()]))
    except csv.Error:
        return None
    count = len(names) - len(_COLUMN_NAMES)
    del names[_MEASUREMENT_INDEX : _MEASUREMENT_INDEX + max(count, 0)]
    return count if tuple(names) == _COLUMN_NAMES else None


def escape_text(text: str) -> str:
    """Return `text` as the log holds it. Line breaks are escaped, so that each row is one line."""
    return text if text.isprintable() else text.translate(_LINE_BREAKS).encode(errors="backslashreplace").decode()


def encode_records(records: Sequence[LogRecord], measurement_names: Sequence[str] = ()) -> tuple[bytes, bytes]:
    """Return the header line, and the lines of `records`."""
    rows = [record._replace(time=record.time.isoformat(), flags=" ".join(record.flags)) for record in records]  # type: ignore[arg-type]
    blocks = []
    for index, name in enumerate(_COLUMN_NAMES):
        cells = [row[index] for row in rows]
        is_numeric = name in ("confidence", "distance", "file_rows")
        values = np.array(cells) if is_numeric else make_text_array([escape_text(str(cell)) for cell in cells])
        blocks.append(ColumnBlock(name, values, ""))
    blocks[_MEASUREMENT_INDEX:_MEASUREMENT_INDEX] = (
        ColumnBlock(escape_text(name), np.array([row.measurements[index] for row in rows], float), "")
        for index, name in enumerate(measurement_names)
    )
    write_csv(ExportTable("", tuple(blocks)), buffer := BytesIO(), NULL_PROGRESS)
    header, separator, lines = buffer.getvalue().partition(b"\r\n")
    return header + separator, lines


def decode_record(line: bytes, measurement_count: int = 0) -> LogRecord | None:
    """Parse one line. Return None unless it is a complete row."""
    text = line.decode(errors="replace").rstrip("\r\n")
    try:
        cells = next(csv.reader([text])) if '"' in text else text.split(",")
        (
            time,
            file,
            sample,
            model,
            predicted,
            confidence,
            distance,
            flags,
            error,
            *values,
            directory,
            file_rows,
            file_id,
        ) = map(unescape_formula, cells) if "'" in text else cells
        if len(values) != measurement_count or not _FILE_ID_PATTERN.fullmatch(file_id):
            return None
        outputs = predicted, float(confidence or nan), float(distance or nan), tuple(flags.split()), error
        origin, measurements = (directory, int(file_rows), file_id), tuple(float(value or nan) for value in values)
        return LogRecord(datetime.fromisoformat(time), file, sample, model, *outputs, *origin, measurements)
    except ValueError, csv.Error:
        return None
