"""Finds the formulas of an XLSX sheet that no spreadsheet program has calculated."""

import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

_FORMULA_CELL_PATTERN = re.compile(
    rb'<c r="([A-Z]+)(\d+)"[^>]*>\s*<f\b[^>]*?(?:/>|>[^<]*</f>)\s*(?:<v>([^<]*)</v>)?',
)


def find_uncalculated_cells(path: Path, sheet_name: str) -> list[tuple[int, int]]:
    """Return the (row, column) indices of the sheet's formulas, if none has a stored result other than 0.

    Libraries that write workbooks store no result, or the placeholder 0, and request a calculation on load.
    calamine does not expose formulas.
    """
    with zipfile.ZipFile(path) as archive:
        workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        if workbook.find("{*}calcPr[@fullCalcOnLoad]") is None:
            return []
        sheet = next(sheet for sheet in workbook.iterfind(".//{*}sheet") if sheet.get("name") == sheet_name)
        relation_id = next(value for key, value in sheet.items() if key.endswith("}id"))
        relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(relation.attrib["Target"] for relation in relations if relation.get("Id") == relation_id)
        content = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    cells = []
    for match in _FORMULA_CELL_PATTERN.finditer(content) if b"<f>" in content or b"<f " in content else ():
        if match[3] not in (None, b"", b"0"):
            return []
        column = sum((letter - ord("@")) * 26**power for power, letter in enumerate(match[1][::-1]))
        cells.append((int(match[2]) - 1, column - 1))
    return cells
