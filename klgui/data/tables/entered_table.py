"""A small table that the user typed or pasted."""

import math
import re
import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np

from klgui.runtime.arrays import FloatArray
from klgui.runtime.errors import InputError

MAX_ENTERED_LENGTH = 200_000
_THOUSANDS_PATTERN = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True, eq=False)
class EnteredTable:
    """One sample for each row of `values`."""

    values: FloatArray
    feature_names: tuple[str, ...]
    label_name: str
    labels: tuple[str, ...]
    """Empty if the table has no class column."""

    @property
    def load_options(self) -> dict[str, Any]:
        """The keywords of `load` that read the table from a CSV file without any inference."""
        options = {"kind": "table", "samples_in": "rows", "separator": ",", "header": True, "skip_rows": 0}
        label_options = {"label_column": self.label_name, "force_classes": True} if self.labels else {}
        return options | {"decimal": ".", "feature_columns": self.feature_names} | label_options


def parse_entered_table(text: str, has_labels: bool | None = None) -> EnteredTable:
    """Parse rows of numbers that tabs, semicolons, commas or spaces separate, with an optional first row of names.

    Parameters
    ----------
    text : str
    has_labels : bool, optional
        Whether the last column is the class. By default it is, unless all its values are numbers.
    """
    if len(text) > MAX_ENTERED_LENGTH:
        raise InputError(
            "At most {limit:,} characters can be entered. Save a larger table as a file, and open that.",
            code="entered_table_too_long",
            limit=MAX_ENTERED_LENGTH,
        )
    rows = _split_rows(text)
    if len(rows) < 2:
        raise InputError("Enter at least two samples, one on each line.", code="entered_table_too_short")
    first_row, *other_rows = rows.values()
    for line_number, cells in rows.items():
        if len(cells) != len(first_row):
            raise InputError(
                "Line {line} has {count} cells, and the first line has {expected}.",
                code="entered_table_ragged",
                line=line_number,
                count=len(cells),
                expected=len(first_row),
            )
    if has_labels is None:
        has_labels = len(first_row) > 1 and all(_parse_number(cells[-1]) is None for cells in other_rows[-2:])
    feature_count = len(first_row) - has_labels
    if not feature_count:
        raise InputError("Enter at least one column of numbers before the class.", code="entered_table_no_features")
    names = [*(f"x{index + 1}" for index in range(feature_count)), "class"][: len(first_row)]
    if all(_parse_number(cell) is None for cell in first_row[:feature_count]):
        names = rows.pop(min(rows))
        if len(set(names) - {""}) < len(names):
            raise InputError("Each column needs a name of its own.", code="entered_table_duplicate_names")
    if len(rows) < 2:
        raise InputError("Enter at least two samples, one on each line.", code="entered_table_too_short")
    values = np.array([_parse_row(cells[:feature_count], line_number) for line_number, cells in rows.items()])
    labels = tuple(cells[-1] for cells in rows.values()) if has_labels else ()
    return EnteredTable(values, tuple(names[:feature_count]), names[-1] if has_labels else "", labels)


def _split_rows(text: str) -> dict[int, list[str]]:
    """Return the cells of each line that is not blank, by line number."""
    text = text.translate(str.maketrans("，；", ",;"))
    separator = next((character for character in "\t;," if character in text), None)
    lines = enumerate(text.splitlines(), 1)
    return {number: [cell.strip() for cell in line.split(separator)] for number, line in lines if line.strip()}


def _parse_number(cell: str) -> float | None:
    try:
        return float(unicodedata.normalize("NFKC", cell).replace("−", "-").replace(",", "."))
    except ValueError:
        return None


def _parse_row(cells: list[str], line_number: int) -> list[float]:
    numbers = []
    for cell in cells:
        if _THOUSANDS_PATTERN.fullmatch(cell):
            raise InputError(
                "Line {line}: the comma in “{cell}” is ambiguous. Use a decimal point, and no thousands separator.",
                code="entered_table_ambiguous_number",
                line=line_number,
                cell=cell,
            )
        if (number := _parse_number(cell)) is None or not math.isfinite(number):
            raise InputError(
                "Line {line}: “{cell}” is not a number.", code="entered_table_not_a_number", line=line_number, cell=cell
            )
        numbers.append(number)
    return numbers
