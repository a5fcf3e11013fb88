"""Parses numbers in the notations of different locales and spreadsheets."""

import re
from collections.abc import Iterable

import numpy as np

from klgui.data.file_samples import AmbiguousInputError
from klgui.runtime.arrays import Array, BoolArray, FloatArray

NumberedRow = tuple[int, list[str]]
"""A line number, from 1, and the line's cells."""

MISSING_VALUE_STRINGS = frozenset(
    {"", "?", "-", "--", "–", "—", ".", "na", "n/a", "n.a.", "nan", "-nan", "<na>", "null", "none", "missing"}
    | {"inf", "-inf", "+inf", "infinity", "-infinity", "#n/a", "#nv", "#div/0!", "#value!", "#num!", "#null!"}
)

NUMBER_WITH_UNIT_PATTERN = re.compile(r"([+−-]?[\d.,]*\d)( ?)([^\W\d_][^\s\d.,;|]{0,7}[23]?|°[CF]?)")

_ASCII_TRANSLATION = str.maketrans({"−": "-", "–": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "’": "'"})
_ASCII_TRANSLATION |= {0xFEE0 + code: chr(code) for code in range(0x21, 0x7F)}  # the full-width forms of ASCII
_INVISIBLE_CHARACTERS = "\u200b\ufeff\x1a"
_AFFIX_PATTERN = re.compile(r"""(?:'|=")?([+-]?)(?:[$€£¥] ?)?(.*?)(?: ?[%$€£¥])?"?""", re.DOTALL)
_NUMBER_PATTERN_BY_DECIMAL = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_NUMBER_LIKE_PATTERN = re.compile(r"[<>≤≥~(]? ?[+−–-]?[$€£¥]? ?[.,]?\d[\d.,'’\s]*(?:[eE][+-]?\d+)?\)?\s?[%$€£¥*-]?")
_DOTTED_DATE_PATTERN = re.compile(r"\d{1,4}\.\d\d?\.\d+")
_SMALL_INTEGER_PATTERN = re.compile(r"[+-]?[1-9]\d{0,2}")
_SUFFICIENT_VOTE_COUNT = 200


def strip_cell(cell: str) -> str:
    """Remove surrounding whitespace and invisible characters."""
    return cell.strip().strip(_INVISIBLE_CHARACTERS).strip()


def is_missing(cell: str) -> bool:
    """Return whether a stripped cell marks a missing value."""
    return cell.casefold() in MISSING_VALUE_STRINGS


def parse_number(cell: str, decimal: str) -> float | None:
    """Parse a stripped cell. Return NaN if it is missing, and None if it is text."""
    if is_missing(cell):
        return np.nan
    cell = cell.translate(_ASCII_TRANSLATION)
    if cell[0] + cell[-1] == "()":
        cell = "-" + cell[1:-1]
    elif cell[-1] == "-" and decimal in cell:
        cell = "-" + cell[:-1]
    match = _AFFIX_PATTERN.fullmatch(cell)
    if not match or not _NUMBER_PATTERN_BY_DECIMAL[decimal].fullmatch(number_text := match[1] + match[2]):
        return None
    return float(re.sub(rf"[^\d{decimal}eE+-]", "", number_text).replace(",", "."))


def parse_numbers(cells: Iterable[str]) -> list[float]:
    """Return the values of the stripped cells that are numbers, with the last mark in each as its decimal mark."""
    unitless_cells = (unit[1] if (unit := NUMBER_WITH_UNIT_PATTERN.fullmatch(cell)) else cell for cell in cells)
    values = (parse_number(cell, "." if cell.rfind(".") > cell.rfind(",") else ",") for cell in unitless_cells)
    return [value for value in values if value is not None and value == value]


def is_number_like(cell: str) -> bool:
    """Return whether a stripped cell was meant as a number, even an unusable one such as "<0.1"."""
    if _NUMBER_LIKE_PATTERN.fullmatch(cell if cell.isascii() else cell.translate(_ASCII_TRANSLATION)):
        return not _DOTTED_DATE_PATTERN.fullmatch(cell) or parse_number(cell, ",") is not None
    if unit := NUMBER_WITH_UNIT_PATTERN.fullmatch(cell):
        return not unit[1].isdecimal()
    return cell[:1] in ("'", "=") and parse_number(cell, ".") is not None


def parse_cells(cells: Array, decimal: str) -> tuple[FloatArray, BoolArray]:
    """Parse an object array of cells. Return the numbers, and a mask of the cells that hold text."""
    texts = cells.ravel().tolist()
    joined = "\0".join(texts)
    # float() would take "1_2" for 12, and a point for the decimal mark.
    if "_" not in joined and (decimal == "." or "." not in joined):
        normalized = texts if decimal == "." else joined.replace(",", ".").split("\0")
        try:
            return np.array(normalized, dtype=float).reshape(cells.shape), np.zeros(cells.shape, dtype=bool)
        except ValueError:
            pass
    if cells.ndim == 2:
        numbers, text_masks = zip(*(parse_cells(column, decimal) for column in cells.T), strict=True)
        return np.column_stack(numbers), np.column_stack(text_masks)
    value_by_cell = {cell: _parse_cell(cell, decimal) for cell in set(texts)}
    values = [value_by_cell[cell] for cell in texts]
    return np.array(values, dtype=float), np.array([value is None for value in values])


def _parse_cell(cell: str, decimal: str) -> float | None:
    if cell.replace(decimal, "", 1).removeprefix("-").isdecimal():
        return float(cell.replace(",", "."))
    return parse_number(strip_cell(cell), decimal)


def infer_decimal_separator(rows: Iterable[NumberedRow], separator: str | None) -> str:
    """Return the decimal mark that more cells require. Raise AmbiguousInputError if 1,234 or 1.234 could be either."""
    votes = {".": 0, ",": 0}
    ambiguous_cells: dict[int, tuple[int, str]] = {}
    integer_columns: set[int] = set()
    for line, cells in rows:
        joined = "".join(cells)
        if "." not in joined and "," not in joined and len(cells) > _SUFFICIENT_VOTE_COUNT:
            continue
        for column, cell in enumerate(cells):
            if "." in cell or "," in cell:
                marks = [mark for mark in votes if parse_number(strip_cell(cell), mark) is not None]
                if len(marks) == 1:
                    votes[marks[0]] += 1
                elif marks and not is_missing(strip_cell(cell)):
                    ambiguous_cells.setdefault(column, (line, strip_cell(cell)))
            elif column not in integer_columns and _SMALL_INTEGER_PATTERN.fullmatch(cell.strip()):
                integer_columns.add(column)
        if sum(votes.values()) > _SUFFICIENT_VOTE_COUNT:
            break
    if any(votes.values()) or not ambiguous_cells:
        return max(votes, key=votes.__getitem__)
    return _resolve_ambiguous_decimal(ambiguous_cells, integer_columns, separator)


def _resolve_ambiguous_decimal(
    ambiguous_cells: dict[int, tuple[int, str]], integer_columns: set[int], separator: str | None
) -> str:
    marks = {"," if "," in cell else "." for _, cell in ambiguous_cells.values()}
    # Thousands would stand among smaller whole numbers, and semicolons go with decimal commas.
    has_small_integers = not integer_columns.isdisjoint(ambiguous_cells)
    if marks == {"."} and not (has_small_integers and separator == ";"):
        return "."
    if marks == {","} and separator == ";" and not has_small_integers:
        return ","
    line, cell = min(ambiguous_cells.values())
    raise AmbiguousInputError(
        "on line {line}, {cell!r} could be a decimal or a number of thousands. Set {option} to the file's "
        "decimal mark, '.' or ','.",
        code="ambiguous_decimal",
        line=line,
        cell=cell,
        option="decimal",
    )
