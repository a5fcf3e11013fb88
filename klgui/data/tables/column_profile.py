"""The statistics of a table's columns from which their roles are inferred."""

import re
from collections import Counter

import numpy as np

from klgui.data.tables.column_text import MISSING_LABELS, is_integer_column
from klgui.data.tables.header_rows import is_unit_row
from klgui.data.tables.kind_inference import are_band_names, are_rows_signals, get_name_affixes
from klgui.data.tables.number_parsing import NUMBER_WITH_UNIT_PATTERN, is_number_like
from klgui.data.tables.parsing import ParsedTable
from klgui.runtime.arrays import get_sorted_unique

DATE_PATTERN = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}\b.*|\d\d?:\d\d.*|.*\b\d\d?[ -][^\W\d]{3,}[ -]\d{2,4}")
MAX_EXACT_INTEGER = 2**53
_MAX_NUMERIC_CLASS_COUNT = 100
_PROBE_COUNT = 100
_MIN_AXIS_COLUMN_RATIO = 8
_WELL_CODE_PATTERN = re.compile(r"\d+[A-Z]\d+")


class ColumnProfile:
    """Computes each statistic on demand. `header_words` holds each heading as lower-case words."""

    def __init__(self, table: ParsedTable, header_words: list[str]) -> None:
        self.table, self.header_words = table, header_words
        self.row_count = len(table.values)
        self.has_text = table.text_column_mask
        self._distinct_counts: dict[int, int] = {}

    def count_distinct(self, column: int) -> int:
        """Return the number of distinct values, without the missing ones."""
        if column not in self._distinct_counts:
            values = self.table.values[:, column]
            values = values[~np.isnan(values)]
            is_inexact = np.abs(values).max(initial=0) >= MAX_EXACT_INTEGER
            is_text = self.has_text[column] or column in self.table.declared_categories or is_inexact
            count = self.count_distinct_texts(column) if is_text else len(get_sorted_unique(values))
            self._distinct_counts[column] = count
        return self._distinct_counts[column]

    def count_distinct_texts(self, column: int) -> int:
        """Return the number of distinct cells as they were written, for which 1.1 differs from 1.10."""
        return len(set(self.table.get_column_text(column).tolist()) - MISSING_LABELS)

    def is_integer(self, column: int) -> bool:
        """Return whether a column holds no text and no fraction."""
        return is_integer_column(self.table, column)

    def is_class(self, column: int) -> bool:
        """Return whether the column's values repeat as class labels do."""
        if self.has_text[column] or column in self.table.declared_categories:
            is_date = DATE_PATTERN.fullmatch(self.table.get_column_text(column)[0])
            return not is_date and self.count_distinct(column) <= max(2, 0.6 * self.row_count)
        max_class_count = min(_MAX_NUMERIC_CLASS_COUNT, self.row_count / 2)
        return self.is_integer(column) and 2 <= self.count_distinct(column) <= max_class_count

    def is_text(self, column: int) -> bool:
        """Return whether a column holds text, as opposed to numbers of which some are mistyped."""
        if column in self.table.declared_categories or not self.has_text[column]:
            return column in self.table.declared_categories
        text_mask, cells = self.table.text_mask[:, column], self.table.get_column_text(column)
        if all(map(_WELL_CODE_PATTERN.fullmatch, cells)):  # 3E3 beside 3D3
            return True
        numbers = self.table.values[~text_mask, column]
        numbers = numbers[~np.isnan(numbers)]
        texts = cells[text_mask][:_PROBE_COUNT]
        number_fraction = sum(map(is_number_like, texts)) / len(texts)
        if number_fraction > 0.5 and (len(numbers) or not self.is_class(column)):
            return False
        # Classes such as 1, 2 and "control"
        is_class_code = 10 * text_mask.sum() >= self.row_count and not (numbers % 1).any() and self.is_class(column)
        return bool(text_mask.sum() > len(numbers) and not (numbers % 1).any()) or is_class_code or not len(numbers)

    def find_reference_columns(self, columns: list[int], has_target: bool) -> list[int]:
        """Return the named `columns` beside a spectrum, whose own names differ only in their numbers.

        With `has_target`, the few bands of a filter instrument count as a spectrum if their names state wavelengths.
        """
        is_wide = len(columns) > 2 * _MIN_AXIS_COLUMN_RATIO
        if not (columns and (is_wide or has_target) and self.table.parse_info.header):
            return []
        names = self.table.column_names
        affixes = {column: get_name_affixes(names[column]) for column in columns}
        axis_affixes = Counter(affixes.values()).most_common(1)[0][0]
        axis_columns = [column for column in columns if affixes[column] == axis_affixes]
        other_columns = [column for column in columns if affixes[column] != axis_affixes]
        if not axis_affixes or not other_columns or len(axis_columns) <= 2 * len(other_columns):
            return []
        if not axis_affixes[0] and len(columns) > _MIN_AXIS_COLUMN_RATIO * (len(other_columns) + 1):
            return other_columns
        axis_names = tuple(names[column] for column in axis_columns)
        if has_target and are_band_names(axis_names):
            return other_columns
        probe_values = self.table.values[:: self.row_count // (2 * _PROBE_COUNT) + 1, axis_columns]
        return other_columns if is_wide and are_rows_signals(probe_values, axis_names) else []

    def find_unit_mismatch(self, column: int) -> int | None:
        """Return the first row that lacks the unit of most rows, as "1.2 g" does among "900 mg", or None."""
        cells = self.table.get_column_text(column)
        matches = [match for cell in cells[:_PROBE_COUNT] if (match := NUMBER_WITH_UNIT_PATTERN.fullmatch(cell))]
        if 2 * len(matches) <= len(cells[:_PROBE_COUNT]) or self.is_class(column):
            return None
        [((space, unit), count)] = Counter((match[2], match[3]) for match in matches).most_common(1)
        # "12a" and "13 ctl" are names.
        if not (is_unit_row([unit]) and (space or len(unit) > 1)) and not (space and count >= 0.8 * len(matches)):
            return None
        for row, cell in enumerate(cells):
            match = NUMBER_WITH_UNIT_PATTERN.fullmatch(cell)
            if cell not in MISSING_LABELS and (not match or match[3] != unit):
                return row
        return None
