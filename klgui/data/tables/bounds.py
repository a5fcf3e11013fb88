"""Finds a table among rows of cells: below any titles, with or without a header, above any totals."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import filterfalse

import numpy as np

from klgui.data.file_samples import AmbiguousInputError
from klgui.data.kinds import DataKind
from klgui.data.options import LoadOptions
from klgui.data.tables import axes, header_rows
from klgui.data.tables.header_rows import HeaderDetails
from klgui.data.tables.number_parsing import (
    NumberedRow,
    is_missing,
    is_number_like,
    parse_numbers,
    strip_cell,
)
from klgui.runtime.errors import InputError

MAX_COLUMN_COUNT = 1_000_000
COMMENT_PREFIXES = ("#", "%", "//")
_MAX_HEAD_ROW_COUNT = 400
_MAX_HEAD_CELL_COUNT = 20_000
_SUFFICIENT_PAIR_COUNT = 120
_PROBE_COUNT = 40
_MIN_ROW_COUNT = 6
_MIN_AXIS_LENGTH = 8
_MAX_HEADER_ROW_COUNT = 8


@dataclass(frozen=True)
class TableBounds:
    """The position and width of a table among the lines of a file."""

    first_line: int
    """The line on which the table starts, with its header."""
    first_data_line: int
    """The first line that may hold data."""
    header_cells: list[str] | None
    column_count: int
    is_ragged: bool
    """Rows of many lengths, as signals have."""
    omits_trailing_cells: bool = False
    """Rows leave out their trailing empty cells."""
    is_numeric: bool = False
    """Two or more columns, all of numbers."""
    header_details: HeaderDetails = field(default_factory=HeaderDetails)


def check_column_count(count: int) -> None:
    """Raise InputError if `count` exceeds MAX_COLUMN_COUNT."""
    if count > MAX_COLUMN_COUNT:
        raise InputError(
            "it has {count:,} columns, past the limit of {limit:,}.",
            code="too_many_columns",
            count=count,
            limit=MAX_COLUMN_COUNT,
        )


def count_used_columns(cells: list[str]) -> int:
    """Return the number of cells without the trailing empty ones."""
    width = len(cells)
    while width and not strip_cell(cells[width - 1]):
        width -= 1
    return width


def read_head_rows(rows: Iterable[NumberedRow], skip_rows: int | None) -> list[NumberedRow]:
    """Return the first non-empty rows after line `skip_rows`, with their cells stripped."""
    head: list[NumberedRow] = []
    cell_count = pair_count = 0
    for line, cells in rows:
        if line <= (skip_rows or 0):
            continue
        if len(cells) > MAX_COLUMN_COUNT:
            check_column_count(count_used_columns(cells))
        if not any(stripped_cells := list(map(strip_cell, cells))):
            continue
        head.append((line, stripped_cells))
        # A long run of fractional pairs is a spectrum, whose further rows add no evidence.
        is_pair = len(cells) == 2 and cells[0][-1:].isdigit() and "." in cells[1] and stripped_cells[1][-1].isdigit()
        pair_count = pair_count + 1 if is_pair else 0
        if len(head) == _MAX_HEAD_ROW_COUNT or pair_count == _SUFFICIENT_PAIR_COUNT:
            break
        cell_count += len(cells)
        if cell_count > _MAX_HEAD_CELL_COUNT and sum(len(row) * 2 > len(cells) for _, row in head) >= _MIN_ROW_COUNT:
            break
    return head


def detect_table_bounds(head: list[NumberedRow], options: LoadOptions) -> TableBounds:
    """Infer the header, the first data line and the width from the rows that `read_head_rows` returns."""
    if not head:
        raise InputError("it holds no rows. Check that it is the right file.", code="no_rows")
    if len(head) == 1 and head[0][1][1:] and not any(map(is_number_like, head[0][1])):
        raise InputError("it holds a header and no rows of data. Check that it is the right file.", code="no_data_rows")
    profile = _RowProfile(head)
    rows = [(line, profile.strip_comment_prefix(cells)) for line, cells in head]
    if options.skip_rows is not None:
        header_indices = [0] if options.header or (options.header is None and profile.is_header(rows, 0)) else []
        data_index = len(header_indices)
    else:
        header_indices, data_index = _locate_header(rows, profile, options.header)
    names, details = None, HeaderDetails()
    if header_indices:
        while data_index < len(rows) - 1 and profile.continues_header(rows, header_indices[0], data_index):
            data_index += 1
        header = [cells for _, cells in rows[header_indices[0] : data_index]]
        names, details = header_rows.interpret_header(header, profile.used_column_count)
        names = _align_header(names, [cells for _, cells in rows[data_index:]], profile)
        details = replace(details, title_cells=rows[header_indices[0] - 1][1] if header_indices[0] else ())
    if data_index >= len(rows):
        raise InputError(
            "line {line} is taken for a header, and no data follows. Set {option}=false.",
            code="header_without_data",
            line=rows[-1][0],
            option="header",
        )
    data_line = rows[data_index][0]
    lengths = [len(cells) for _, cells in rows[data_index:]]
    lengths_vary = lengths.count(profile.width) * 2 <= len(lengths) and min(lengths) > 2 * _MIN_AXIS_LENGTH
    is_ragged = lengths_vary or (options.kind is DataKind.SIGNALS and profile.width > 2 * _MIN_AXIS_LENGTH)
    width = profile.width if names is None else len(names)
    omits_cells = (
        names is not None
        and not is_ragged
        and _has_omitted_cells(rows[data_index:], count_used_columns(names), profile)
    )
    return TableBounds(
        rows[header_indices[0]][0] if header_indices else data_line,
        data_line,
        names,
        width,
        is_ragged,
        omits_cells,
        profile.is_numeric,
        details,
    )


def _has_omitted_cells(rows: list[NumberedRow], width: int, profile: _RowProfile) -> bool:
    """Return whether rows omit trailing empty cells: several are short, and none ends in an empty cell.

    A single short row indicates a damaged file instead.
    """
    if all(len(cells) >= width for _, cells in rows):
        return False
    data = [cells for _, cells in rows if any(map(is_number_like, cells))]
    short_rows = [cells for cells in data if len(cells) < width]
    is_aligned = not any(profile.split_numbers_and_text(cells)[1] for cells in short_rows)
    return 1 < len(short_rows) < len(data) and is_aligned and all(cells[-1] for cells in data)


class _RowProfile:
    """The width and the numeric columns of the data rows, estimated from the later rows of the head."""

    def __init__(self, head: list[NumberedRow]) -> None:
        rows = [cells for _, cells in head]
        rows = [cells for cells in rows if not cells[0].startswith(COMMENT_PREFIXES)] or rows
        last_rows = rows[len(rows) // 2 :][-_PROBE_COUNT:]
        counts = [sum(map(is_number_like, cells)) for cells in last_rows]
        self.rows = [cells for cells, count in zip(last_rows, counts, strict=True) if 2 * count >= max(counts)]
        # The lines between blocks of numbers, such as "Size = 500", are not data.
        numeric_rows = [cells for cells in self.rows if is_number_like(cells[0])]
        if 2 * len(numeric_rows) > len(self.rows) and all(is_number_like(cells[-1]) for cells in numeric_rows):
            self.rows = numeric_rows
        self.width = Counter(map(len, self.rows)).most_common(1)[0][0]
        self.used_column_count = max(map(count_used_columns, self.rows))
        self.numeric_column_indices = [
            column
            for column in range(self.width)
            if (cells := [cell for cell in self.get_column_cells(column) if not is_missing(cell)])
            and 2 * sum(map(is_number_like, cells)) >= len(cells)
        ]
        self.is_numeric = len(self.numeric_column_indices) == self.used_column_count > 1
        self.is_xy_series = self.is_numeric and self.used_column_count == 2

    def get_column_cells(self, index: int) -> list[str]:
        return [cells[index] for cells in self.rows if index < len(cells)]

    def strip_comment_prefix(self, cells: list[str]) -> list[str]:
        """Remove the comment prefix that NumPy and many instruments put before the header."""
        if cells[0] in COMMENT_PREFIXES and len(cells) == self.width + 1:
            return cells[1:]
        return [cells[0][2:].strip(), *cells[1:]] if cells[0][:2] in ("# ", "% ") else cells

    def split_numbers_and_text(self, cells: list[str]) -> tuple[list[str], list[str]]:
        """Return the number-like cells and the text cells that a row has in the numeric columns."""
        present_cells = [
            cells[index] for index in self.numeric_column_indices if index < len(cells) and not is_missing(cells[index])
        ]
        return list(filter(is_number_like, present_cells)), list(filterfalse(is_number_like, present_cells))

    def is_wide(self, cells: list[str]) -> bool:
        count = sum(map(bool, cells))
        return len(cells) >= self.used_column_count - 1 and (
            2 * count > len(self.numeric_column_indices) + 1 or count >= self.used_column_count
        )

    def is_data(self, cells: list[str]) -> bool:
        if not self.numeric_column_indices:
            return count_used_columns(cells) >= self.used_column_count and not cells[0].startswith("# ")
        numbers, texts = self.split_numbers_and_text(cells)
        has_enough_numbers = 2 * len(numbers) > len(self.numeric_column_indices) or len(numbers) > 2 * _MIN_AXIS_LENGTH
        return has_enough_numbers and not texts

    def is_header(self, rows: list[NumberedRow], index: int) -> bool:
        line, cells = rows[index]
        below = [row for _, row in rows[index + 1 :]]
        if not self.numeric_column_indices:
            return bool(below) and not any(a == b for row in below for a, b in zip(cells, row, strict=False))
        numbers, texts = self.split_numbers_and_text(cells)
        if not texts:
            return self._is_axis(numbers, below)
        if not self.has_typical_values(cells) or self._is_axis(numbers, below):
            return True
        raise AmbiguousInputError(
            "line {line} could be a header, or data with {cell!r} in place of a number. Correct the cell, or "
            "set {option} to true or false.",
            code="ambiguous_header",
            line=line,
            cell=texts[0],
            option="header",
        )

    def continues_header(self, rows: list[NumberedRow], start: int, index: int) -> bool:
        """Return whether row `index` belongs to the header that begins at row `start`."""
        cells = rows[index][1]
        numbers, texts = self.split_numbers_and_text(cells)
        if index == start + 2 and header_rows.is_type_row(rows[index - 1][1]):
            return header_rows.is_role_row(cells)
        if (texts and header_rows.is_type_row(cells)) or (
            self.numeric_column_indices and header_rows.is_unit_row(cells)
        ):
            return True
        # A row such as "class,0,1" above spectra in columns
        if self.is_numeric and texts == cells[:1] and not any(map(str.isdigit, cells[0])):
            return bool(axes.SPECTRAL_HEADING_PATTERN.fullmatch(rows[start][1][0]))
        below = [self.split_numbers_and_text(row)[0] for _, row in rows[index + 1 : index + _MIN_ROW_COUNT]]
        return header_rows.is_extra_axis(numbers, rows[start][1], below)

    def has_typical_values(self, cells: list[str]) -> bool:
        """Return whether most of a row's numbers are typical of their columns, unlike years or wavelengths."""
        votes = []
        indices = [
            index for index in self.numeric_column_indices if index < len(cells) and is_number_like(cells[index])
        ]
        for index in indices[:_PROBE_COUNT]:
            values, column_values = parse_numbers([cells[index]]), np.array(parse_numbers(self.get_column_cells(index)))
            if values and len(column_values):
                is_near = abs(values[0] - column_values.mean()) <= 5 * np.ptp(column_values) + abs(column_values.mean())
                votes.append(is_near and not (cells[index].isdecimal() and (column_values % 1).all()))
        return 2 * sum(votes) > len(votes)

    def _is_axis(self, numbers: list[str], below: list[list[str]]) -> bool:
        """Return whether a row of numbers is a header: it is monotonic, and the rows below are not."""
        if (steps := _compute_monotonic_steps(numbers)) is None or not below:
            return False
        rows_below = [self.split_numbers_and_text(cells)[0] for cells in below[:_MIN_ROW_COUNT]]
        while header_rows.is_extra_axis(rows_below[0], numbers, rows_below[1:]):
            del rows_below[0]
        are_integers = all(cell.isdecimal() for cells in rows_below for cell in cells)
        if numbers == [str(index) for index in range(len(numbers))] and numbers not in rows_below:  # as pandas writes
            return len(numbers) > 3 or not are_integers
        if len(numbers) < 3:
            return False
        monotonic_steps = [
            row_steps for row_steps in map(_compute_monotonic_steps, rows_below) if row_steps is not None
        ]
        if np.allclose(steps, steps[0], rtol=0.02) and not any(np.allclose(s, s[0], 0.02) for s in monotonic_steps):
            return len(numbers) >= _MIN_AXIS_LENGTH or (all(map(str.isdecimal, numbers)) and not are_integers)
        # A rising curve among others is data; an axis lies apart from the values.
        values = [value for cells in rows_below for value in parse_numbers(cells)]
        median = float(np.median(parse_numbers(numbers)))
        is_outside = bool(values) and not min(values) <= median <= max(values)
        return len(numbers) >= _MIN_AXIS_LENGTH and (not monotonic_steps or (is_outside and median > 10 * max(values)))


def _compute_monotonic_steps(numbers: list[str]) -> np.ndarray | None:
    axis = axes.parse_axis(numbers) if numbers and _has_thousands(numbers) else np.array(parse_numbers(numbers))
    return np.diff(axis) if axis is not None and axes.is_axis(axis) else None


def _has_thousands(numbers: list[str]) -> bool:
    """Return whether a row passes from "998" to "1,002", or the reverse."""
    shorter, longer = sorted((numbers[0], numbers[-1]), key=len)
    return shorter.isdecimal() and longer[-4:-3] in (",", ".")


def _locate_header(rows: list[NumberedRow], profile: _RowProfile, header: bool | None) -> tuple[list[int], int]:
    """Return the indices of the header rows, and the index of the first data row."""
    data_index = next((index for index, (_, cells) in enumerate(rows) if profile.is_data(cells)), min(1, len(rows) - 1))
    if len(profile.numeric_column_indices) == 1:
        start = header_rows.find_first_text_label([cells for _, cells in rows], data_index, profile.width)
        if start < data_index:
            if start and header is not False and profile.is_wide(rows[start - 1][1]):
                return [start - 1], start
            return ([start], start + 1) if header else ([], start)
    if profile.is_xy_series and header is None and sum(_is_setting(cells) for _, cells in rows[:data_index]) > 1:
        above = rows[data_index - 1][1]
        has_header = count_used_columns(above) == len(profile.split_numbers_and_text(above)[1]) == 2
        has_units = header_rows.is_unit_row(above) and count_used_columns(rows[data_index - 2][1]) == 2
        has_units = has_units and not _is_setting(rows[data_index - 2][1])
        return [data_index - 1 - has_units] * has_header, data_index
    candidates = [
        index
        for index, (_, cells) in enumerate(rows[:data_index])
        if profile.is_wide(cells) and profile.split_numbers_and_text(cells)[1]
    ]
    # A row of data with a mistyped cell must not displace the header above it.
    candidates = [index for index in candidates if not profile.has_typical_values(rows[index][1])] or candidates
    if candidates and header is not False and (header or profile.is_header(rows, candidates[-1])):
        header_indices = [candidates.pop()]
        # Above a narrow table, settings are as wide as the header.
        max_count = _MAX_HEADER_ROW_COUNT if profile.used_column_count > 3 else 2
        max_count += any(header_rows.is_type_row(rows[index][1]) for index in candidates[-1:])
        while (
            candidates and rows[candidates[-1]][0] == rows[header_indices[0]][0] - 1 and len(header_indices) < max_count
        ):
            header_indices.insert(0, candidates.pop())
        return header_indices, header_indices[-1] + 1
    if header or (header is None and profile.is_header(rows, data_index)):
        return [data_index], data_index + 1
    # Rows above that are mostly empty are data too, and so is a bad row where there is no header.
    while data_index and len(above := rows[data_index - 1][1]) >= profile.width and sum(map(bool, above)) > 1:
        numbers, texts = profile.split_numbers_and_text(above)
        if texts and not numbers:
            break
        data_index -= 1
    return [], data_index


def _is_setting(cells: list[str]) -> bool:
    """Return whether a row is a setting such as "NPOINTS, 200" or "Gain = 2" above an instrument's spectrum."""
    is_pair = count_used_columns(cells) == 2 and not is_missing(cells[0]) and is_number_like(cells[1])
    return cells[0][:1].isalpha() and (is_pair or any(cell.endswith((":", "=")) for cell in cells[:-1]))


def _align_header(names: list[str], rows: list[list[str]], profile: _RowProfile) -> list[str]:
    if len(names) == profile.used_column_count - 1 and profile.used_column_count == profile.width:
        first_cells = [cells[0] for cells in rows]
        is_numbering = all(map(str.isdecimal, first_cells)) and _compute_monotonic_steps(first_cells) is not None
        if is_numbering or (0 not in profile.numeric_column_indices and len(set(first_cells)) == len(first_cells)):
            return ["", *names]  # R leaves the column of row names out of the header
    if len(names) > max(map(len, rows), default=0) and sum(map(bool, names)) == profile.used_column_count:
        return [name for name in names if name]  # doubled tabs that line the names up
    return names[: max(count_used_columns(names), profile.used_column_count)]
