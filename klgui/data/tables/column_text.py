"""Finds a table's columns by name, and returns their cells as labels, identifiers or metadata."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from klgui.data.labels import format_value
from klgui.data.preparation.schema_matching import normalize_column_name
from klgui.data.tables.number_parsing import is_missing
from klgui.data.tables.parsing import ParsedTable
from klgui.runtime.arrays import Array
from klgui.runtime.errors import InputError
from klgui.runtime.messages import format_names

MISSING_LABELS = frozenset({"", "?", "nan", "NaN", "N/A", "n/a", "#N/A", "<NA>", "NULL"})
_FLOAT_FORMAT_PATTERN = re.compile(r"([+-]?\d+)[.,]0+|[+-]?\d+[.,]0+[eE][+-]?\d+|\d\.\d+[eE]\+\d+")
_LOSSY_NUMBER_PATTERN = re.compile(r"0\d+|\d{16,}|\d+[eE]\d+|\+\d+")
"""Integers whose text a float does not reproduce."""


def find_column_index(names: tuple[str, ...], requested: str, option: str) -> int:
    """Find a column by name, or else by number: from 1, or from −1 at the end. `option` is named in the error."""
    if requested in names:
        return names.index(requested)
    keys = [normalize_column_name(name) for name in names]
    if normalize_column_name(requested) in keys:
        return keys.index(normalize_column_name(requested))
    if re.fullmatch(r"-?[1-9]\d{0,8}", requested) and abs(number := int(requested)) <= len(names):
        return number - 1 if number > 0 else len(names) + number
    raise InputError(
        "it has no column {name!r}. Set {option} to a number from 1 or to one of {names}.",
        code="column_not_found",
        name=requested,
        option=option,
        names=format_names(names, 30),
    )


def check_numeric_columns(table: ParsedTable, columns: Sequence[int]) -> None:
    """Raise InputError for the first cell of text in `columns`."""
    for column in (index for index in columns if table.text_column_mask[index]):
        row = table.text_mask[:, column].argmax()
        raise InputError(
            "on line {line}, {cell!r} in {name!r} is not a number. Correct or empty the cell, set {option}, or "
            "name the column in {option_metadata}.",
            code="cell_not_numeric",
            line=table.line_numbers[row],
            cell=table.get_column_text(column)[row],
            name=table.column_names[column],
            option="decimal",
            option_metadata="metadata_columns",
        )


def is_integer_column(table: ParsedTable, column: int) -> bool:
    """Return whether a column holds no text and no fraction."""
    values = table.values[:, column]
    has_fractions = (((chunk % 1) > 0).any() for chunk in (values[:20], values))
    return not table.text_column_mask[column] and not any(has_fractions)


def get_column_labels(table: ParsedTable, column: int) -> Array:
    """Return a column as labels, with "" where one is missing. "1.0" is "1", but "None" can be a class."""
    return _format_cells(table, column, normalize_floats=True)


def get_column_identifiers(table: ParsedTable, column: int) -> Array:
    """Return a column as names or groups. "17.0" is "17" only among integers, since 2.0 may precede 2.1."""
    return _format_cells(table, column, normalize_floats=is_integer_column(table, column))


def _format_cells(table: ParsedTable, column: int, normalize_floats: bool) -> Array:
    cells, values = table.get_column_text(column).tolist(), table.values[:, column]
    is_numeric = not table.text_column_mask[column] and not np.isnan(values).all()
    categories = table.declared_categories.get(column, ())

    def format_cell(cell: str, value: float) -> str:
        if cell in MISSING_LABELS or (is_numeric and is_missing(cell) and cell.casefold() != "none"):
            return cell if cell in categories else ""
        if is_numeric and normalize_floats and (match := _FLOAT_FORMAT_PATTERN.fullmatch(cell)):
            # The digits of a long integer are exact only in the text.
            return match[1] if match[1] and len(match[1]) > 15 else format_value(value)
        return cell

    value_by_cell = dict(zip(cells, values.tolist(), strict=True))
    label_by_cell = {cell: format_cell(cell, value) for cell, value in value_by_cell.items() if not cell.isdecimal()}
    return np.array([label_by_cell.get(cell, cell) for cell in cells], dtype=object)


def extract_metadata(table: ParsedTable, columns: Sequence[int], id_columns: Collection[int]) -> dict[str, Array]:
    """Return `columns` by name: as text for `id_columns` and wherever a number would lose the text, else as floats."""
    integer_columns = [column for column in columns if is_integer_column(table, column)]
    text_columns = {column for column in columns if column in id_columns or table.text_column_mask[column]}
    table.read_column_texts([*text_columns, *integer_columns])  # in one pass over the file
    text_columns.update(
        column
        for column in integer_columns
        if any(map(_LOSSY_NUMBER_PATTERN.fullmatch, set(table.get_column_text(column).tolist())))
    )
    return {
        table.column_names[column]: get_column_identifiers(table, column)
        if column in text_columns
        else table.values[:, column].copy()
        for column in columns
    }
