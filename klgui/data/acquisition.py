"""Plate positions and dates of samples, parsed from their metadata columns and names."""

import re
from collections.abc import Iterator
from contextlib import suppress
from time import localtime, strftime

import numpy as np

from klgui.data.dataset import Dataset
from klgui.runtime.arrays import Array, IntArray, subsample_evenly

_MIN_MATCH_FRACTION = 0.95
_PLATE_ROW, _PLATE_COLUMN = "(?P<row>[A-P])", "0?(?P<column>0?[1-9]|1[0-9]|2[0-4])"
_WELL_PATTERNS = (
    re.compile(rf"(?:(?<![a-z0-9])|(?<=well)){_PLATE_ROW}(?:-| - )?{_PLATE_COLUMN}(?![0-9])", re.IGNORECASE),
    re.compile(rf"(?<![a-z0-9]){_PLATE_COLUMN}{_PLATE_ROW}(?![a-z0-9])", re.IGNORECASE),
    re.compile(r"(?<![a-z])r(?P<row>[0-9]{1,2})[-_]?c(?P<column>[0-9]{1,2})(?![0-9])", re.IGNORECASE),
)
_ROW_HEADING = re.compile(r"(?:metadata|plate|well)?[ _.-]?row", re.IGNORECASE)
_COLUMN_HEADING = re.compile(r"(?:metadata|plate|well)?[ _.-]?col(?:umn)?", re.IGNORECASE)
_YEAR = "(?P<year>(?:19|20)[0-9]{2})"
_DATE_PATTERNS = (
    re.compile(rf"(?<![0-9]){_YEAR}([-_./]?)(?P<month>0[1-9]|1[0-2])\2(?P<day>0[1-9]|[12][0-9]|3[01])(?![0-9])"),
    # If the month comes first, the fields are swapped, which still gives each day its own value.
    re.compile(rf"(?<![0-9])(?P<day>[0-3]?[0-9])([-./])(?P<month>[0-3]?[0-9])\2{_YEAR}(?![0-9])"),
)
_MAX_STAT_COUNT = 1000
_MAX_COPY_INTERVAL_S = 1.0


def find_plate_positions(data: Dataset, indices: IntArray) -> tuple[Array, Array] | None:
    """Return the plate row and column of the samples at `indices`, or None if no metadata or name gives them."""
    row_name, column_name = (
        next(filter(heading.fullmatch, data.metadata), None) for heading in (_ROW_HEADING, _COLUMN_HEADING)
    )
    if row_name and column_name:
        return data.metadata[row_name][indices].astype(str), data.metadata[column_name][indices].astype(str)
    class_count = len(np.unique(data.class_target.codes[indices]))
    for heading, texts in _iter_text_columns(data, indices):
        for fields in _iter_matches(_WELL_PATTERNS, texts, "row", "column"):
            rows, columns = np.strings.upper(fields[:, 0]), np.strings.zfill(fields[:, 1], 2)
            # In ids such as C01 and P01, the letter abbreviates the class, and is not a row.
            is_grid = len(set(rows) - {""}) > class_count and len(set(columns) - {"00"}) > 1
            if is_grid or "well" in heading.casefold():
                return rows, columns
    return None


def list_dates(data: Dataset, indices: IntArray) -> list[Array]:
    """List sortable dates of the samples at `indices`: one array for each metadata column or name that holds any."""
    return [
        np.array(["-".join(field.zfill(2) for field in row) for row in fields.tolist()])
        for _, texts in _iter_text_columns(data, indices)
        for fields in _iter_matches(_DATE_PATTERNS, texts, "year", "month", "day")
    ]


def has_copy_dates(data: Dataset) -> bool:
    """Return whether the "date" in `file_attributes` is the modification day of files that were written in bulk.

    Copying or unpacking writes several files a second, and one class directory after another.
    """
    times = []
    for index in subsample_evenly(np.arange(len(data.input_paths)), _MAX_STAT_COUNT):
        with suppress(OSError):  # a file that was removed after loading
            times.append(max(0.0, data.input_paths[index].stat().st_mtime))
    if len(times) < 2:
        return False
    days = {strftime("%Y-%m-%d", localtime(time)) for time in times}
    dates = data.file_attributes["date"][subsample_evenly(np.arange(len(data)), _MAX_STAT_COUNT)]
    interval_s = np.median(np.diff(np.sort(times))) * len(times) / len(data.input_paths)
    return bool(interval_s < _MAX_COPY_INTERVAL_S and np.mean([date in days for date in dates]) > 0.5)


def _iter_text_columns(data: Dataset, indices: IntArray) -> Iterator[tuple[str, list[str]]]:
    """Yield the heading and values of each metadata column, then the sample names under an empty heading."""
    for heading, values in data.metadata.items():
        yield heading, list(map(str, values[indices]))
    if not data.has_positional_names:
        yield "", [data.get_sample_name(index) for index in indices.tolist()]


def _iter_matches(patterns: tuple[re.Pattern[str], ...], texts: list[str], *groups: str) -> Iterator[Array]:
    """For each pattern that nearly all `texts` match, yield its `groups` as an array (n_texts, n_groups).

    The last match in a text counts, since a file name is more specific than its directory.
    """
    for pattern in patterns:
        rows, allowed_misses = [], (1 - _MIN_MATCH_FRACTION) * len(texts)
        for text in texts:
            matches = list(pattern.finditer(text))
            allowed_misses -= not matches
            if allowed_misses < 0:
                break
            rows.append(matches[-1].group(*groups) if matches else ("",) * len(groups))
        else:
            yield np.array(rows)
