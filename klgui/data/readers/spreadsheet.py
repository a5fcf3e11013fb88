"""Excel and OpenDocument workbooks."""

import zipfile
from pathlib import Path
from typing import Any

from klgui.data.labels import format_value
from klgui.data.options import LoadOptions, ParseInfo
from klgui.data.readers.workbook_formulas import find_uncalculated_cells
from klgui.data.tables.parsing import RawTable
from klgui.runtime.errors import InputError
from klgui.runtime.messages import Message, format_names, tr
from klgui.runtime.progress import Progress


def read_spreadsheet(path: Path, options: LoadOptions, progress: Progress) -> RawTable:
    """Read `options.sheet`, or else the first visible sheet with a substantial number of numeric cells."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        worksheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        names = tuple(sheet.name for sheet in worksheets)
        if options.sheet is not None and options.sheet not in names:
            raise InputError(
                "it has no sheet {name!r}. Set {option} to one of {names}.",
                code="sheet_not_found",
                name=options.sheet,
                option="sheet",
                names=format_names(names),
            )
        visible = [sheet.name for sheet in worksheets if sheet.visible == SheetVisibleEnum.Visible]
        sheets: dict[str, list[list[Any]]] = {}
        for name in visible if options.sheet is None else [options.sheet]:
            progress.report_progress(tr("Reading the workbook"), len(sheets) / len(names))
            sheets[name] = _read_sheet_rows(book.get_sheet_by_name(name, load_merged_cells=True))
    # Covers and notes hold few numbers.
    number_counts = {
        name: sum(type(cell) in (float, int) for row in rows for cell in row) for name, rows in sheets.items() if rows
    }
    if not number_counts:
        raise InputError("its sheets are empty. Check that it is the right file.", code="no_rows")
    candidates = [name for name, count in number_counts.items() if 4 * count >= max(number_counts.values())]
    ambiguity = tr(
        "Several sheets hold tables: {names}. The first was read; set {option} for another.",
        code="several_sheets",
        names=format_names(candidates),
        option="sheet",
    )
    rows, ambiguities = sheets[candidates[0]], [ambiguity] if len(candidates) > 1 else []
    if path.suffix.lower() in (".xlsx", ".xlsm") and zipfile.is_zipfile(path):
        ambiguities += _clear_uncalculated_cells(rows, find_uncalculated_cells(path, candidates[0]))
    return RawTable(
        lambda: ((line, [format_value(value) for value in row]) for line, row in enumerate(rows, 1)),
        ParseInfo(
            sheet=candidates[0], sheet_names=names, decimal="." if number_counts[candidates[0]] > len(rows) else None
        ),
        ambiguities=tuple(ambiguities),
    )


def _clear_uncalculated_cells(rows: list[list[Any]], cells: list[tuple[int, int]]) -> list[Message]:
    """Replace the placeholder results in `cells` with missing values, and return an ambiguity if there are any."""
    for row, column in cells:
        if row < len(rows) and column < len(rows[row]):
            rows[row][column] = ""
    return [
        tr(
            "Formulas were never calculated, and are read as missing: {count:,}, from row {row}, column {column}. "
            "Open the workbook in a spreadsheet program, recalculate it and save it.",
            code="uncalculated_formulas",
            count=len(cells),
            row=row + 1,
            column=column + 1,
        )
        for row, column in cells[:1]
    ]


def _read_sheet_rows(sheet: Any) -> list[list[Any]]:
    """Return the rows. A vertically merged cell, as a class often is, is repeated in each of its rows."""
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows
