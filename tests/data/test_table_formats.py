"""Forms of delimited text, workbooks and ARFF."""

import numpy as np
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal

from klgui import InputError, load
from klgui.data.readers import spreadsheet
from klgui.data.tables import bounds


@pytest.mark.parametrize("labels", [["阳性", "阴性"], ["甲", "乙"], ["A组", "B组"]])
def test_short_gbk_labels(labels, write_file):
    text = "u,v,class\n" + "".join(f"{index % 7}.5,1.25,{labels[index % 2]}\n" for index in range(40))
    assert load(write_file("t.csv", text, "gbk")).labels == labels * 20


def test_nul_inside_value_is_refused(write_file):
    with pytest.raises(InputError, match="line 3 holds a NUL"):
        load(write_file("t.csv", "u,v\n1.5,2.5\n1.\0\0\0\x005,3.5\n2.5,4.5\n"))


def test_mostly_text_columns(write_file, rng):
    rows = [[*rng.random(2).round(3), *rng.choice(["low", "high"], 60), "ab"[index % 2]] for index in range(30)]
    header = ["u", "v", *(f"item{index}" for index in range(60)), "class"]
    assert load(write_file("t.csv", "\n".join(",".join(map(str, row)) for row in [header, *rows]))).columns == (
        "u",
        "v",
    )


def test_column_limit_precedes_parsing(write_file, monkeypatch):
    monkeypatch.setattr(bounds, "MAX_COLUMN_COUNT", 10)
    monkeypatch.delattr(bounds, "_RowProfile")
    with pytest.raises(InputError, match="12 columns"):
        load(write_file("t.csv", "1.5," * 11 + "2\n"))


def write_workbook(path, result):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Settings").write_row(0, 0, ["gain", 1.5])
        sheet = book.add_worksheet("Counts")
        sheet.write_row(0, 0, ["u", "v", "sum"])
        for row in range(1, 9):
            sheet.write_row(row, 0, [20 + row * 5 % 7, 30 + row * 3 % 5])
            sheet.write_formula(row, 2, f"=A{row + 1}+B{row + 1}", None, result)
    return path


@pytest.mark.parametrize("result", [0, ""])
def test_uncalculated_formulas_are_missing(result, tmp_path):
    data = load(write_workbook(tmp_path / "t.xlsx", result))
    assert (data.columns, data.ambiguities[0].code) == (("u", "v"), "uncalculated_formulas")


def test_sheet_of_integers_is_selected(tmp_path, monkeypatch):
    def read_as_xls(sheet):
        rows = sheet.to_python()
        return [[int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row] for row in rows]

    monkeypatch.setattr(spreadsheet, "_read_sheet_rows", read_as_xls)
    data = load(write_workbook(tmp_path / "t.xlsx", 55))
    assert (data.columns, data.ambiguities) == (("u", "v", "sum"), ())


@pytest.mark.parametrize(
    "rows",
    [
        "1.5\t2\t'a %b'\n3\t4\tc\n",
        "1.5 2 'a %b'\n3,\t4,\tc\n",
        "1.5,2,'a %b' % it's first\n3,4,c %second\n",
        "1.5,2,'a %b',{0.5}\n{0 3, 1 4, 2 c}, {2}\n",
    ],
)
def test_arff_row_syntax(rows, write_file, stack_samples):
    header = "@relation r\n@attribute u real % mm\n@attribute\tv\tinteger\n@attribute class {'a %b',c} % last\n@data\n"
    data = load(write_file("t.arff", header + rows))
    assert data.labels == ["a %b", "c"]
    assert_array_equal(stack_samples(data), np.array([[1.5, 2], [3, 4]]))
