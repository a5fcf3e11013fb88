"""The file formats of a table. Each is one entry of EXPORT_FORMATS."""

import os
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, cast

from klgui.export.array_writers import write_mat, write_npz
from klgui.export.spreadsheet_writers import write_csv, write_xlsx
from klgui.export.table import ExportTable
from klgui.runtime.atomic_write import open_atomic_writer
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr
from klgui.runtime.progress import NULL_PROGRESS, Progress


@dataclass(frozen=True)
class ExportFormat:
    """A file format's title and writer."""

    title: str
    write_file: Callable[[ExportTable, BinaryIO, Progress], None]


EXPORT_FORMATS = {
    ".csv": ExportFormat(tr("CSV text"), write_csv),
    ".xlsx": ExportFormat(tr("Excel workbook"), write_xlsx),
    ".npz": ExportFormat(tr("NumPy arrays"), write_npz),
    ".mat": ExportFormat(tr("MATLAB variables"), write_mat),
}


def get_export_format(path: Path) -> ExportFormat:
    """Return the format for the suffix of `path`, or raise InputError."""
    if path.suffix.lower() not in EXPORT_FORMATS:
        raise InputError(
            "{path} names no export format. End the name with one of {suffixes}.",
            code="unknown_export_format",
            path=path,
            suffixes=", ".join(EXPORT_FORMATS),
        )
    return EXPORT_FORMATS[path.suffix.lower()]


def write_table(
    table: ExportTable, path: str | os.PathLike[str], inputs: Iterable[Path] = (), progress: Progress = NULL_PROGRESS
) -> None:
    """Write `table` atomically, in the format of the suffix of `path`, and never over one of `inputs`."""
    path = Path(path)
    write = get_export_format(path).write_file
    with open_atomic_writer(path, inputs) as file, closing(_CancellableFile(file, progress)) as target:
        write(table, cast(BinaryIO, target), progress)
        progress.check_cancelled()


class _CancellableFile:
    """A file wrapper that checks for cancellation on each write, to interrupt a library."""

    def __init__(self, file: BinaryIO, progress: Progress) -> None:
        self._file, self._progress = file, progress

    def write(self, data: bytes) -> int:
        self._progress.check_cancelled()
        return self._file.write(data)

    def close(self) -> None:
        """Discard later writes: an abandoned ZipFile writes its directory when it is garbage-collected."""
        self._file, self._progress = _NullFile(), NULL_PROGRESS

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


class _NullFile(BytesIO):
    def write(self, data: Any) -> int:
        return len(data)
