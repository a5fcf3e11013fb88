"""Finds the label column by its values, where no heading names it."""

import re

import numpy as np

from klgui.data.labels import UNLABELED
from klgui.data.tables.column_profile import ColumnProfile
from klgui.data.tables.identifiers import ID_PATTERN, SPECIMEN_PATTERN, TAG_PATTERN
from klgui.runtime.arrays import Array, IntArray

_MAX_CLASS_CODE = 10
_MIN_ROWS_PER_CLASS = 5


def find_labels_by_values(profile: ColumnProfile, columns: list[int], allow_numbers: bool) -> tuple[list[int], bool]:
    """Return the `columns` that could be the label, best first, and whether the first is certain.

    Without `allow_numbers`, a numeric column is a candidate only if its heading has a legend.
    """
    table = profile.table
    if declared_columns := [column for column in columns if column in table.declared_categories]:
        return declared_columns[-1:], declared_columns[-1] == len(table.column_names) - 1  # Weka's convention
    text_columns = [
        column
        for column in columns[::-1]
        if profile.is_text(column) and profile.is_class(column) and profile.count_distinct(column) > 1
    ]
    id_patterns = (SPECIMEN_PATTERN, ID_PATTERN, TAG_PATTERN)
    text_columns = [
        column
        for column in text_columns
        if not any(pattern.fullmatch(profile.header_words[column]) for pattern in id_patterns)
    ] or text_columns
    if legend_columns := [column for column in columns[::-1] if _has_legend(profile, column)]:
        return sorted(text_columns + legend_columns, key=profile.count_distinct), False
    if text_columns:
        return text_columns, len(text_columns) == 1
    numeric_columns = [column for column in columns if not profile.has_text[column]]
    if len(numeric_columns) < 2 or not allow_numbers:
        return [], True
    edge_columns = [column for column in (numeric_columns[-1], numeric_columns[0]) if profile.is_class(column)]
    inner_columns = numeric_columns[1:-1][:: max(1, len(numeric_columns) // 50)]
    are_inner_discrete = sum(map(profile.is_class, inner_columns)) > len(inner_columns) / 2
    if are_inner_discrete or table.parse_info.header:
        # Among counts or named measurements, only small integer codes indicate a label.
        edge_columns = [
            column for column in edge_columns if np.nanmax(np.abs(table.values[:, column])) <= _MAX_CLASS_CODE
        ]
    if table.parse_info.header:
        return [
            column for column in edge_columns if column == numeric_columns[-1] or not profile.header_words[column]
        ], False
    return edge_columns, len(edge_columns) == 1 and not are_inner_discrete


def _has_legend(profile: ColumnProfile, column: int) -> bool:
    """Return whether the heading explains each of the column's codes, as "sex (0 = f, 1 = m)" does."""
    heading = profile.table.header_cells[column]
    codes = set(re.findall(r"\d+", heading))
    # The name and a word for each code
    if len(codes) < 2 or len(re.findall(r"[^\W\d_]+", heading)) <= len(codes) or profile.has_text[column]:
        return False
    values = profile.table.values[:, column]
    return profile.is_class(column) and set(values[~np.isnan(values)].tolist()) <= set(map(float, codes))


def find_label_recodings(values: Array, classes: tuple[str, ...], codes: IntArray) -> list[int]:
    """Return the columns of `values` that have one distinct value for each class."""
    rows = np.flatnonzero(codes != UNLABELED)
    if len(classes) < 2 or len(rows) < _MIN_ROWS_PER_CLASS * len(classes):
        return []
    first_rows, probe_rows = rows[np.unique(codes[rows], return_index=True)[1]], rows[:: len(rows) // 50 + 1]
    candidates = np.flatnonzero((values[probe_rows] == values[first_rows[codes[probe_rows]]]).all(axis=0))
    return [
        column
        for column in candidates.tolist()
        if len(set(class_values := values[first_rows, column])) == len(classes)
        and (values[rows, column] == class_values[codes[rows]]).all()
    ]
