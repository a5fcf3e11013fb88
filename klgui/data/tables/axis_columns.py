"""The heading of an axis column, and the rows of each signal where one column holds several axes."""

from dataclasses import replace

import numpy as np

from klgui.data.kinds import DataKind
from klgui.data.labels import encode_groups
from klgui.data.options import LoadOptions
from klgui.data.tables import axes
from klgui.data.tables.data_rows import format_line_name
from klgui.data.tables.parsing import ParsedTable
from klgui.runtime.arrays import Array, IntArray, split_indices_by_key
from klgui.runtime.messages import tr

_MAX_MISSING_POSITION_FRACTION = 0.05
_MAX_PRECHECK_CELL_COUNT = 100_000


def get_axis_heading(table: ParsedTable, column: int) -> str:
    """Return the heading of an axis column from any header row, followed by its cell in the row of units."""
    details = table.header_details
    headings = [table.header_cells[column], *(row[column] for row in details.annotation_rows)]
    heading = next(filter(axes.is_axis_heading, headings), headings[0])
    unit = details.units[column].strip("()[]") if details.units else ""
    if unit.lower() in axes.HEADING_BY_AXIS_UNIT and axes.is_regular(table.values[:, column]):
        heading = axes.HEADING_BY_AXIS_UNIT[unit.lower()]
    return f"{heading} ({unit})" if unit else heading


def find_spectral_axis(table: ParsedTable) -> int | None:
    """Return the first column with a spectral heading if its values, without the missing ones, are a regular axis."""
    is_spectral = map(axes.SPECTRAL_HEADING_PATTERN.fullmatch, table.header_cells)
    if (column := next((column for column, match in enumerate(is_spectral) if match), None)) is None:
        return None
    positions = table.values[:, column][~np.isnan(table.values[:, column])]
    return (
        column
        if not table.text_column_mask[column] and axes.is_axis(positions) and axes.is_regular(positions)
        else None
    )


def drop_rows_without_position(table: ParsedTable, options: LoadOptions) -> ParsedTable:
    """Skip the few rows in which a spectral axis has no value, since they would hide the axis."""
    if options.kind is DataKind.TABLE or options.samples_in == "rows":
        return table
    is_complete = table.values.size < _MAX_PRECHECK_CELL_COUNT and not np.isnan(table.values).any()
    if is_complete or (column := find_spectral_axis(table)) is None:
        return table
    is_missing = np.isnan(table.values[:, column])
    if not 0 < is_missing.mean() <= _MAX_MISSING_POSITION_FRACTION:
        return table
    reason = tr("no position on the axis", code="missing_position")
    skipped = (*table.skipped, *((format_line_name(line), reason) for line in table.line_numbers[is_missing]))
    return replace(table.select_rows(np.flatnonzero(~is_missing)), skipped=skipped)


def get_row_keys(table: ParsedTable, column: int) -> Array:
    """Return a column as values that compare equal where its cells do."""
    return table.get_column_text(column) if table.text_column_mask[column] else np.nan_to_num(table.values[:, column])


def split_at_restarts(table: ParsedTable, column: int, min_length: int) -> list[IntArray]:
    """Split the rows where the axis in `column` returns towards its start. Return [] if it is no such axis."""
    axis = table.values[:, column]
    if not axes.is_axis(axis[:min_length], allow_ties=True):
        return []
    steps = np.diff(axis) * np.sign(axis[min_length - 1] - axis[0])
    starts = np.flatnonzero(steps < -0.1 * np.ptp(axis)) + 1
    return np.split(np.arange(len(axis)), starts) if 0 < len(starts) < len(axis) / min_length else []


def split_by_key(table: ParsedTable, column: int, min_length: int) -> list[IntArray]:
    """Split rows in any order by a key column. Return [] unless each key has every position in `column` once."""
    axis = table.values[:, column]
    is_sorted = axis[0] == axis[1] and axes.is_axis(axis, allow_ties=True)
    if not is_sorted and not axes.is_axis_heading(get_axis_heading(table, column)):
        return []
    counts = np.unique(axis, return_counts=True)[1]
    if len(counts) < min_length or counts[0] < 2 or np.ptp(counts):
        return []
    order = np.arange(len(axis)) if is_sorted else np.argsort(axis, kind="stable")
    for key_column in range(len(table.column_names)):
        keys = encode_groups(get_row_keys(table, key_column))
        if key_column != column and keys.max() + 1 == counts[0]:
            blocks = split_indices_by_key(order, keys)
            if all(np.array_equal(axis[rows], axis[blocks[0]]) for rows in blocks):
                return blocks
    return []
