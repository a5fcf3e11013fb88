"""Tables as CSV, clipboard text and XLSX. No text of the user's becomes a formula."""

import codecs
import html
import re
from collections.abc import Iterator
from io import BytesIO
from typing import Any, BinaryIO
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import orjson

from klgui.data.tables.formula_escaping import is_formula_like
from klgui.export.table import ColumnBlock, ExportTable
from klgui.runtime.arrays import Array
from klgui.runtime.errors import InputError
from klgui.runtime.messages import get_english
from klgui.runtime.overwrite_policy import WORKBOOK_AUTHOR
from klgui.runtime.progress import Progress

_EXCEL_MAX_ROWS, _EXCEL_MAX_COLUMNS, _EXCEL_MAX_CHARACTERS = 2**20, 2**14, 2**15 - 1
_EXACT_INTEGER_LIMIT = 10**15
_DATA_SHEET_MEMBER = "xl/worksheets/sheet1.xml"
_COMPRESSION_LEVEL = 1  # the default of 6 would take longer than all the formatting
_MAX_CELL_MARKUP_BYTES = 128
_MAX_ZIP32_BYTES = 2**31 - 1
# ECMA-376 ST_Xstring: characters that XML cannot hold, and an underscore that would start an escape sequence.
_NEEDS_XLSX_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")

# Excel splits at semicolons where the comma is the decimal mark.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_NEEDS_ESCAPING = re.compile(r'[",;\t\r\n]|\0\s*[-+=@－＋＝＠]')


def write_csv(table: ExportTable, file: BinaryIO, progress: Progress) -> None:
    """Write `table` as UTF-8 CSV, with an apostrophe before text that a spreadsheet would evaluate."""
    # Without the byte-order mark, Excel reads the text in the local code page.
    file.write(codecs.BOM_UTF8)
    for chunk in iter_delimited_chunks(table, ",", "\r\n", progress):
        file.write(chunk)


def iter_delimited_chunks(table: ExportTable, delimiter: str, line_end: str, progress: Progress) -> Iterator[bytes]:
    """Yield the header and the rows as UTF-8, quoted and with formulas escaped. `delimiter` is a comma or a tab."""

    def encode_lines(lines: list[str]) -> bytes:
        return line_end.join([*lines, ""]).encode(errors="backslashreplace")

    yield encode_lines([delimiter.join(_escape_cells(table.headers))])
    for rows in table.iter_row_slices(progress):
        columns = [_format_block_rows(block, rows, delimiter) for block in table.blocks]
        yield encode_lines(list(map(delimiter.join, zip(*columns, strict=True))))


def _format_block_rows(block: ColumnBlock, rows: slice, delimiter: str) -> list[str]:
    if block.is_text:
        return _escape_cells(block.values[rows].tolist())
    lines = _format_number_rows(block.values[rows])
    if block.has_integers:
        return [line.removesuffix(".0") for line in lines]
    return lines if delimiter == "," else [line.replace(",", delimiter) for line in lines]


def _escape_cells(cells: list[str]) -> list[str]:
    if not _NEEDS_ESCAPING.search("\0" + "\0".join(cells)):
        return cells
    escaped = {cell: _escape_cell(cell) for cell in set(cells)}
    return [escaped[cell] for cell in cells]


def _escape_cell(text: str) -> str:
    if is_formula_like(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _format_number_rows(values: Array) -> list[str]:
    """Join each row's numbers with commas. orjson finds the shortest round-trip digits fast."""
    rows = _to_wide_matrix(values)
    if np.isinf(rows).any():  # JSON cannot represent infinity
        return [",".join(map(repr, row)).replace("nan", "") for row in rows.tolist()]
    text = orjson.dumps(rows, option=orjson.OPT_SERIALIZE_NUMPY).decode()
    return text[2:-2].replace("null", "").split("],[")


def _to_wide_matrix(values: Array) -> Array:
    dtype = {"f": np.float64, "u": np.uint64}.get(values.dtype.kind, np.int64)
    return np.ascontiguousarray(values.reshape(len(values), -1), dtype=dtype)


def write_xlsx(table: ExportTable, file: BinaryIO, progress: Progress) -> None:
    """Write `table` as a workbook, with a second sheet that describes its columns.

    XlsxWriter builds all of it but the data rows, which are formatted by column and streamed into the archive.
    Its own cell-by-cell writing is several times slower, and rounds to 16 digits where a double needs 17.
    """
    _check_excel_limits(table)
    with (
        ZipFile(_build_workbook_template(table)) as template,
        ZipFile(file, "w", ZIP_DEFLATED, compresslevel=_COMPRESSION_LEVEL) as archive,
    ):
        for name in template.namelist():
            if name != _DATA_SHEET_MEMBER:
                archive.writestr(name, template.read(name))
                continue
            with archive.open(name, "w", force_zip64=_estimate_sheet_bytes(table) > _MAX_ZIP32_BYTES) as member:
                member.writelines(_iter_sheet_chunks(template.read(name), table, progress))


def _build_workbook_template(table: ExportTable) -> BytesIO:
    """Build the workbook without its data rows."""
    import xlsxwriter

    template = BytesIO()
    with xlsxwriter.Workbook(template, {"in_memory": True}) as workbook:
        workbook.set_properties({"author": WORKBOOK_AUTHOR})
        bold = workbook.add_format({"bold": True})
        _fill_header_row(workbook.add_worksheet(_make_sheet_name(get_english(table.title))), table, bold)
        _fill_about_sheet(workbook.add_worksheet("About"), table, bold)
    return template


def _estimate_sheet_bytes(table: ExportTable) -> int:
    """Return an upper bound. ZIP64, which some readers reject, is used only where the sheet may need it."""
    character_count = sum(sum(map(len, block.values)) for block in table.blocks if block.is_text)
    return (len(table) + 1) * (len(table.headers) + 1) * _MAX_CELL_MARKUP_BYTES + len("_x0000_") * character_count


def _iter_sheet_chunks(template: bytes, table: ExportTable, progress: Progress) -> Iterator[bytes]:
    """Yield the sheet's XML: `template`, with the rows of `table` after its header row."""
    from xlsxwriter.utility import xl_col_to_name

    letters = list(map(xl_col_to_name, range(len(table.headers))))
    head, end_tag, tail = template.rpartition(b"</sheetData>")
    yield re.sub(rb'(?<=<dimension ref=")[^"]*', f"A1:{letters[-1]}{len(table) + 1}".encode(), head, count=1)
    for rows in table.iter_row_slices(progress):
        row_numbers = list(map(str, range(rows.start + 2, rows.stop + 2)))
        columns: list[list[str]] = []
        for block in table.blocks:
            for contents in _format_cell_contents(block, rows, len(columns)):
                letter, cells = letters[len(columns)], zip(row_numbers, contents, strict=True)
                columns.append([content and f'<c r="{letter}{number}"{content}</c>' for number, content in cells])
        lines = zip(row_numbers, map("".join, zip(*columns, strict=True)), strict=True)
        yield "".join([f'<row r="{number}">{line}</row>' for number, line in lines]).encode()
    yield end_tag + tail


def _format_cell_contents(block: ColumnBlock, rows: slice, column: int) -> Iterator[list[str]]:
    """Yield, for each column of `block`, the XML that follows each cell's reference; "" for an empty cell."""
    if block.is_text:
        texts = block.values[rows].tolist()
        row_by_text = {text: row for row, text in enumerate(texts, rows.start + 1)}
        contents = {text: _format_inline_string(text, row, column) for text, row in row_by_text.items()}
        yield [contents[text] for text in texts]
        return
    values = _to_wide_matrix(block.values[rows]).T
    is_text = np.isinf(values) if values.dtype.kind == "f" else np.abs(values.astype(float)) >= _EXACT_INTEGER_LIMIT
    for offset, line in enumerate(_format_number_rows(values)):
        numbers = line.split(",")
        cells = [number and f"><v>{number}</v>" for number in numbers]
        for index in np.flatnonzero(is_text[offset]).tolist():
            cells[index] = _format_inline_string(numbers[index], rows.start + index + 1, column + offset)
        yield cells


def _format_inline_string(text: str, row: int, column: int) -> str:
    escaped = _NEEDS_XLSX_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", _make_cell_text(text, row, column))
    return escaped and f' t="inlineStr"><is><t xml:space="preserve">{html.escape(escaped, quote=False)}</t></is>'


def _make_sheet_name(title: str) -> str:
    """Remove the characters that Excel forbids in a sheet name, and truncate it to 31 UTF-16 code units."""
    name = re.sub(r"[\[\]:*?/\\']", " ", title)
    return name.encode("utf-16-le")[:62].decode("utf-16-le", errors="ignore")


def _check_status(status: int, row: int, column: int) -> None:
    """Raise InputError for a nonzero return code of XlsxWriter, which means that it dropped or truncated a cell."""
    if status:
        raise InputError(
            "Row {row:,}, column {column:,} exceeds a limit of Excel (XlsxWriter status {status}). "
            "Export as .csv, .npz or .mat instead.",
            code="excel_cell_rejected",
            row=row + 1,
            column=column + 1,
            status=status,
        )


def _check_excel_limits(table: ExportTable) -> None:
    if len(table) >= _EXCEL_MAX_ROWS or len(table.headers) > _EXCEL_MAX_COLUMNS:
        raise InputError(
            "The table has {rows:,} rows and {columns:,} columns, and Excel takes {max_rows:,} and {max_columns:,}. "
            "Export as .csv, .npz or .mat instead.",
            code="excel_table_too_large",
            rows=len(table),
            columns=len(table.headers),
            max_rows=_EXCEL_MAX_ROWS - 1,
            max_columns=_EXCEL_MAX_COLUMNS,
        )


def _fill_header_row(sheet: Any, table: ExportTable, bold: Any) -> None:
    sheet.freeze_panes(1, 1)
    for column, header in enumerate(table.headers):
        _check_status(sheet.set_column(column, column, min(max(len(header) + 2, 12), 50)), 0, column)
        _write_text_cell(sheet, 0, column, header, bold)


def _fill_about_sheet(sheet: Any, table: ExportTable, bold: Any) -> None:
    _check_status(sheet.set_column(0, 0, 32), 0, 0)
    for row, block in enumerate(table.blocks):
        first, *remaining = block.headers
        _write_text_cell(sheet, row, 0, " … ".join([first, *remaining[-1:]]), bold)
        _write_text_cell(sheet, row, 1, block.description)
    for row, note in enumerate(table.about_lines, len(table.blocks) + 1):
        _write_text_cell(sheet, row, 0, note)


def _write_text_cell(sheet: Any, row: int, column: int, text: str, style: Any = None) -> None:
    _check_status(sheet.write_string(row, column, _make_cell_text(text, row, column), style), row, column)


def _make_cell_text(text: str, row: int, column: int) -> str:
    """Escape lone surrogates, and raise InputError if `text` is too long for a cell."""
    text = text.encode(errors="backslashreplace").decode()
    # Excel counts UTF-16 code units, of which a character outside the Basic Multilingual Plane takes two.
    if (unit_count := len(text.encode("utf-16-le")) // 2) > _EXCEL_MAX_CHARACTERS:
        raise InputError(
            "Row {row:,}, column {column:,} holds {count:,} characters, and Excel takes {limit:,}. "
            "Export as .csv, .npz or .mat instead.",
            code="excel_cell_too_long",
            row=row + 1,
            column=column + 1,
            count=unit_count,
            limit=_EXCEL_MAX_CHARACTERS,
        )
    return text
