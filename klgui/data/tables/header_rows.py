"""Interprets a header of several rows: names, units, axes, type declarations and instrument settings."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from klgui.data.options import ColumnRole
from klgui.data.tables.axes import is_axis, is_numbering
from klgui.data.tables.number_parsing import is_number_like, parse_numbers
from klgui.runtime.arrays import FloatArray

_UNIT_PATTERN = re.compile(
    r"[(\[].*[)\]]|[kmcµμunp]?(m|g|s|l|L|V|A|W|N|Hz|Pa|eV)|cm\^?-1|1/cm|min|h|%|[-–]|°[CF]?|ppm|dB"
    r"|(?i:volts?|amperes?|seconds?|sec|sequence|counts?|cps|au|%t|a\.u\.|units?)|"
)
# Orange and Quasar write a row of types and a row of roles below the names.
_DECLARED_TYPES = frozenset({"c", "d", "s", "t", "continuous", "discrete", "string", "text", "time"})
_ROLE_BY_FLAG: dict[str, ColumnRole] = {
    **dict.fromkeys(("class", "c"), "label"),
    **dict.fromkeys(("meta", "m", "weight", "w"), "metadata"),
    **dict.fromkeys(("ignore", "i"), "ignored"),
}
_INTERVAL_PATTERN = re.compile(r"(x ?|t ?|time )?(inc(rement)?|step)|(sampl(e|ing) )?interval|dt", re.IGNORECASE)
_LABEL_HEADING_PATTERN = re.compile(r"label|class(e)?|klasse|clase|group|类别|标签", re.IGNORECASE)
_MIN_AXIS_LENGTH = 16
_MIN_AXIS_CORRELATION = 0.995


@dataclass(frozen=True)
class HeaderDetails:
    """What a header holds besides the column names. Each row has one cell for each column, or none."""

    units: Sequence[str] = ()
    annotation_rows: Sequence[Sequence[str]] = ()
    """Further rows, such as the class of each column."""
    title_cells: Sequence[str] = ()
    """The row above the header, which may name groups of columns."""
    declared_roles: Mapping[int, ColumnRole] = field(default_factory=dict)
    sample_period: float | None = None
    """The seconds between rows, as an oscilloscope states them."""

    def select_columns(self, columns: Sequence[int]) -> HeaderDetails:
        """Return the details of `columns`, with short rows padded."""

        def select_cells(row: Sequence[str]) -> list[str]:
            return [row[column] if column < len(row) else "" for column in columns] if row else []

        roles = self.declared_roles
        return replace(
            self,
            units=select_cells(self.units),
            annotation_rows=[select_cells(row) for row in self.annotation_rows],
            title_cells=select_cells(self.title_cells),
            declared_roles={index: roles[column] for index, column in enumerate(columns) if column in roles},
        )


def is_unit_row(cells: Sequence[str]) -> bool:
    """Return whether every non-empty cell is a unit."""
    return any(cells) and all(map(_UNIT_PATTERN.fullmatch, cells))


def is_type_row(cells: Sequence[str]) -> bool:
    """Return whether the cells declare column types. A discrete column may list its values instead."""
    return 2 * sum(cell in _DECLARED_TYPES for cell in cells) >= len(cells) and all(
        cell in _DECLARED_TYPES or " " in cell for cell in cells if cell
    )


def is_role_row(cells: Sequence[str]) -> bool:
    """Return whether the cells declare column roles or key=value attributes."""
    return all(flag in _ROLE_BY_FLAG or "=" in flag for cell in cells for flag in cell.split())


def find_first_text_label(rows: list[list[str]], data_index: int, width: int) -> int:
    """Return the index of the first data row in a table of names and class codes whose first labels are text.

    `data_index` is that of the first row with a numeric label, and is returned for any other table.
    """
    code_rows = [cells for cells in rows[data_index:] if len(cells) == width]
    columns = list(zip(*code_rows, strict=True))
    code_columns = [index for index, cells in enumerate(columns) if is_number_like(cells[0])]
    if not data_index or len(code_columns) != 1 or len(set(columns[code_columns[0]])) > 0.6 * len(code_rows):
        return data_index
    column = code_columns[0]
    if not columns[column][0].lstrip("-").isdecimal():
        return data_index

    def get_name_shape(cells: list[str]) -> str:
        name = "\t".join(cells[:column] + cells[column + 1 :])
        return re.sub(r"\d+", "0", re.sub(r"[^\W\d_]+", "a", name))

    # Words alone do not tell a name from a heading.
    name_shapes = {shape for shape in map(get_name_shape, code_rows) if re.search(r"[0./]", shape)}
    start = data_index
    while start and len(rows[start - 1]) == width and all(rows[start - 1]) and not is_unit_row(rows[start - 1]):
        start -= 1
    label_counts = Counter(cells[column] for cells in rows[start:] if len(cells) == width)
    for index, cells in enumerate(rows[start:data_index], start):
        if _LABEL_HEADING_PATTERN.fullmatch(cells[column]) and not is_type_row(rows[index + 1]):
            return index + 1
        if get_name_shape(cells) in name_shapes or label_counts[cells[column]] > 1:
            return index
    return data_index


def parse_axis_row(cells: Sequence[str], reference_cells: Sequence[str] = ()) -> FloatArray | None:
    """Return the row's numbers if they or their reciprocals are nearly linear in the index or in `reference_cells`."""
    values = np.array(parse_numbers(filter(is_number_like, cells)))
    if len(values) < max(_MIN_AXIS_LENGTH, len(cells) / 2) or not is_axis(values, allow_ties=True):
        return None
    reference = np.array(parse_numbers(filter(is_number_like, reference_cells)))
    references = [np.arange(len(values)), *[reference] * (len(reference) == len(values) and is_axis(reference))]
    candidates = [values, 1 / values] if values.all() else [values]
    correlation = max(abs(np.corrcoef(*pair)[0, 1]) for pair in product(candidates, references))
    return values if correlation > _MIN_AXIS_CORRELATION else None


def is_extra_axis(numbers: list[str], header: list[str], rows_below: list[list[str]]) -> bool:
    """Return whether a row of `numbers` below `header` is another axis, rather than the first sample.

    It must be regular where the samples are not, and either lie outside their range or be `header` in another unit.
    """
    if len(numbers) < _MIN_AXIS_LENGTH:
        return False
    is_ordered = is_axis(np.array(parse_numbers(numbers[: 2 * _MIN_AXIS_LENGTH])), allow_ties=True)
    if not rows_below or not is_ordered or (axis := parse_axis_row(numbers, header)) is None:
        return False
    if parse_axis_row(rows_below[-1], header) is not None:
        return False
    samples = [cells for cells in rows_below if parse_axis_row(cells, header) is None]
    values = [value for cells in samples for value in parse_numbers(cells)]
    if values and not min(values) <= np.median(axis) <= max(values):
        return True
    reference = np.array(parse_numbers(filter(is_number_like, header)))
    factors = (axis * reference, axis / reference) if len(reference) == len(axis) and reference.all() else ()
    return any(np.ptp(factor) < 0.015 * abs(factor.mean()) for factor in factors)


def interpret_header(rows: list[list[str]], data_width: int) -> tuple[list[str], HeaderDetails]:
    """Return the column names and the other contents of the header `rows`.

    Parameters
    ----------
    rows : list of list of str
        The header's rows, with their cells stripped.
    data_width : int
        The number of columns in which the data rows have values.
    """
    if len(rows) == 1:
        return rows[0], HeaderDetails()
    if is_type_row(rows[1]) and not is_unit_row(rows[1]):
        flags = [(column, flag) for row in rows[2:3] for column, cell in enumerate(row) for flag in cell.split()]
        roles = {column: _ROLE_BY_FLAG[flag] for column, flag in flags if flag in _ROLE_BY_FLAG}
        return rows[0], HeaderDetails(declared_roles=roles)
    settings = {
        name: values[0]
        for name, cell in zip(rows[-2][data_width:], rows[-1][data_width:], strict=False)
        if name and not is_number_like(name) and (values := parse_numbers([cell]))
    }
    if settings:
        period = next((value for name, value in settings.items() if _INTERVAL_PATTERN.fullmatch(name)), 0)
        details = HeaderDetails(units=rows[-1][:data_width], sample_period=period if period > 0 else None)
        return rows[-2][:data_width], details
    units = next(filter(is_unit_row, rows[1:]), [])
    rows = [row for row in rows if row is not units]
    axis_rows = [row for row in rows if (axis := parse_axis_row(row, rows[0])) is not None and not is_numbering(axis)]
    # Column names differ, where group headings repeat.
    name_row = axis_rows[0] if axis_rows else max(rows[::-1], key=lambda row: len(set(row) - {""}))
    details = HeaderDetails(units, [row for row in rows if row is not name_row])
    if axis_rows:  # the columns beside the axis are named in the first row
        first_row = rows[0] + [""] * len(name_row)
        name_row = [cell if is_number_like(cell) else first_row[index] or cell for index, cell in enumerate(name_row)]
    return name_row, details
