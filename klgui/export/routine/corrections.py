"""The labels that a user gave to rows of a log. They are kept in a CSV file beside it, and the log never changes."""

import csv
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from klgui.data.tables.formula_escaping import unescape_formula
from klgui.export.routine.records import LogRecord, RecordFlag, escape_text
from klgui.export.spreadsheet_writers import write_csv
from klgui.export.table import ColumnBlock, ExportTable, make_text_array
from klgui.runtime.atomic_write import open_atomic_writer
from klgui.runtime.errors import InputError
from klgui.runtime.progress import NULL_PROGRESS

_COLUMNS = ("file", "sample", "predicted", "label", "occurrence", "file_id")

type Labels = Mapping[int, str]
"""The reviewed class by index of the record. It may equal the prediction."""


def get_corrections_path(log_path: Path) -> Path:
    """Return the path of the corrections that belong to `log_path`."""
    return log_path.with_suffix(".corrections.csv")


def apply_labels(records: Sequence[LogRecord], labels: Labels) -> list[LogRecord]:
    """Return `records` with each of `labels` in place of the prediction, and flagged as confirmed or corrected."""
    reviewed = list(records)
    for index, label in labels.items():
        record = records[index]
        flag = RecordFlag.CONFIRMED if label == record.predicted else RecordFlag.CORRECTED
        reviewed[index] = record._replace(predicted=label, flags=(*record.flags, flag))
    return reviewed


def read_corrections(log_path: Path, records: Sequence[LogRecord]) -> dict[int, str]:
    """Return the saved labels of `records`. Raises InputError if the file of corrections is unreadable."""
    label_by_key = {(sample, *key): label for _, sample, _, label, *key in _read_rows(get_corrections_path(log_path))}
    keys = _list_sample_keys(records) if label_by_key else ()
    return {index: label_by_key[key] for index, key in enumerate(keys) if label_by_key.get(key)}


def write_corrections(log_path: Path, records: Sequence[LogRecord], labels: Labels) -> None:
    """Atomically replace the saved labels of `records`. Those of rows that are not among `records` are kept."""
    path, keys = get_corrections_path(log_path), _list_sample_keys(records)
    known_keys = set(keys)
    rows = [row for row in _read_rows(path) if (row[1], *row[4:]) not in known_keys]
    for index, label in sorted(labels.items()):
        record, (sample, *key) = records[index], keys[index]
        rows.append([escape_text(record.file), sample, record.predicted, label, *key])
    blocks = (ColumnBlock(name, make_text_array([row[i] for row in rows]), "") for i, name in enumerate(_COLUMNS))
    with open_atomic_writer(path) as file:
        write_csv(ExportTable("", tuple(blocks)), file, NULL_PROGRESS)


def _list_sample_keys(records: Sequence[LogRecord]) -> list[tuple[str, ...]]:
    """Return (sample, occurrence, file_id) for each record. The occurrence separates rows of equal name in a file."""
    counts: Counter[tuple[str, str]] = Counter()
    keys: list[tuple[str, ...]] = []
    for record in records:
        sample = escape_text(record.sample)
        counts[sample, record.file_id] += 1
        keys.append((sample, str(counts[sample, record.file_id]), record.file_id))
    return keys


def _read_rows(path: Path) -> list[list[str]]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = [list(map(unescape_formula, row)) for row in csv.reader(file) if row]
    except FileNotFoundError:
        return []
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(
            "The corrections in {path} cannot be read: {reason}.",
            code="corrections_unreadable",
            path=path,
            reason=error,
        ) from error
    if rows[:1] != [list(_COLUMNS)] or any(len(row) != len(_COLUMNS) for row in rows):
        raise InputError(
            "{path} is not a klgui file of corrections, and will not be changed. Repair or rename it.",
            code="corrections_damaged",
            path=path,
        )
    return rows[1:]
