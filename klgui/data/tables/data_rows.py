"""A table's rows of data, without the comments, notes and totals among and below them."""

import re
from collections.abc import Iterable, Iterator

from klgui.data.tables.bounds import COMMENT_PREFIXES, TableBounds, count_used_columns
from klgui.data.tables.number_parsing import NumberedRow, is_missing, is_number_like, parse_numbers, strip_cell
from klgui.runtime.arrays import Array
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr

_SUMMARY_PATTERN = re.compile(
    r"(grand |sub)?(totals?|sum|summe|gesamt|mean|average|avg|mittelwert|median|s\.?d\.?|sem|std\.? ?(dev)?"
    r"|min|max|count|合计|总计|平均值?):?",
    re.IGNORECASE,
)


def iter_data_rows(
    rows: Iterable[NumberedRow], bounds: TableBounds, skipped: list[tuple[str, str]]
) -> Iterator[NumberedRow]:
    """Yield the data rows, padded to the table's width. Append (line, reason) to `skipped` for the others."""
    pending_rows: list[NumberedRow] = []
    pending_names: set[str] = set()
    follows_gap = has_section = False
    start_cell = previous_cell = ""
    last_header = (bounds.header_cells or [""])[-1]
    for line, cells in rows:
        if line < bounds.first_data_line:
            continue
        first_cell = strip_cell(cells[0]) if cells else ""
        is_regular = (
            first_cell[:1].isdigit() and cells[-1] and len(cells) == bounds.column_count and cells[-1] != last_header
        )
        if not is_regular:
            if _is_blank_or_comment(cells, bounds):
                follows_gap = True
                continue
            if reason := _find_skip_reason(cells, bounds):
                skipped.append((format_line_name(line), reason))
                follows_gap = True
                continue
            text = first_cell or next(filter(None, map(strip_cell, cells)))
            is_section_row = _is_section_row(text, cells, bounds, follows_gap)
            if is_section_row or (_SUMMARY_PATTERN.fullmatch(text) and text not in pending_names):
                follows_gap, has_section = follows_gap or is_section_row, has_section or is_section_row
                pending_names.add(text)
                pending_rows.append((line, cells))
                continue
        if has_section and _is_axis_restart(start_cell, previous_cell, first_cell):
            reason = tr("a heading between blocks of data", code="block_heading")
            skipped += [(format_line_name(line), reason) for line, _ in pending_rows]
            pending_rows.clear()
        follows_gap = has_section = False
        start_cell, previous_cell = start_cell or first_cell, first_cell
        while pending_rows:
            yield _pad_row(*pending_rows.pop(0), bounds)
        yield (line, cells) if is_regular else _pad_row(line, cells, bounds)
    reason = tr("a summary or a note below the data", code="summary_row")
    skipped += [(format_line_name(line), reason) for line, _ in pending_rows]


def _is_section_row(text: str, cells: list[str], bounds: TableBounds, follows_gap: bool) -> bool:
    """Return whether a row that starts with `text` is one of the settings that instruments list around a spectrum."""
    if not bounds.is_numeric or is_number_like(text) or is_missing(text):
        return False
    number_count = sum(is_number_like(strip_cell(cell)) for cell in cells)
    is_setting = any(cell.rstrip().endswith((":", "=")) for cell in cells[:-1])
    return not number_count or is_setting or (follows_gap and 2 * number_count <= bounds.column_count)


def _is_axis_restart(*cells: str) -> bool:
    """Given the first cells of the first, the previous and the current row, return whether a new block starts."""
    values = parse_numbers(cells)
    return len(values) == 3 and 2 * abs(values[2] - values[0]) < abs(values[2] - values[1])


def format_line_name(line: int) -> str:
    """Return the name under which a skipped line is listed."""
    return tr("line {line}", line=line)


def is_fast_path_column(column: int, cells: Array) -> bool:
    """Return whether a column has no stray quotation mark, and no cell for which `iter_data_rows` skips a row."""
    return not any(
        cell.startswith('"') or (not column and (cell.startswith(COMMENT_PREFIXES) or _SUMMARY_PATTERN.fullmatch(cell)))
        for cell in set(cells.tolist())
        if not cell.isdecimal()
    )


def _is_blank_or_comment(cells: list[str], bounds: TableBounds) -> bool:
    if not count_used_columns(cells):
        return True
    first_cell = strip_cell(cells[0])
    if not first_cell.startswith(COMMENT_PREFIXES) or is_missing(first_cell):
        return False
    is_full = len(cells) >= bounds.column_count > 1 and any(is_number_like(strip_cell(cell)) for cell in cells[1:])
    return not is_full or first_cell in COMMENT_PREFIXES or first_cell[1] == " "


def _find_skip_reason(cells: list[str], bounds: TableBounds) -> str:
    """Return why a non-blank row is not data, or an empty string if it is."""
    names = bounds.header_cells
    if names and strip_cell(cells[0]) == names[0] and [strip_cell(cell) for cell in cells[: len(names)]] == names:
        return tr("the header again", code="repeated_header")
    is_single_cell = (bounds.column_count > 2 or len(cells) < bounds.column_count) and count_used_columns(cells) == 1
    if is_single_cell and not is_number_like(strip_cell(cells[0])):
        return tr("a note, without values", code="note_row")
    return ""


def _pad_row(line: int, cells: list[str], bounds: TableBounds) -> NumberedRow:
    width = bounds.column_count
    is_short = len(cells) < (width if bounds.header_cells is None else count_used_columns(bounds.header_cells))
    if count_used_columns(cells) > width or (is_short and not bounds.is_ragged and not bounds.omits_trailing_cells):
        count = len(cells) if is_short else count_used_columns(cells)
        raise InputError(
            "line {line} has {count} cells, and the table has {width} columns. Correct that line, or set "
            "{option}, {option_header} or {option_skip}.",
            code="wrong_cell_count",
            line=line,
            count=count,
            width=width,
            option="separator",
            option_header="header",
            option_skip="skip_rows",
        )
    return line, cells[:width] + [""] * (width - len(cells))
