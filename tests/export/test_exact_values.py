"""Text and identifiers reach every format unchanged, and no row is lost."""

import struct
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import pytest
from PIL import Image
from python_calamine import CalamineWorkbook
from xlsxwriter.worksheet import Worksheet

import klgui
from klgui.cli import commands, main
from klgui.export.formats import EXPORT_FORMATS, write_table
from klgui.export.table import ColumnBlock, ExportTable, make_text_array

every_format = pytest.mark.parametrize("suffix", EXPORT_FORMATS)


def make_text_table(cells, title="Test"):
    return ExportTable(
        title, (ColumnBlock("name", make_text_array(cells), ""), ColumnBlock("x", np.ones(len(cells)), ""))
    )


@every_format
def test_identifiers_stay_text(suffix, read_export, tmp_path):
    cells = ["0007", "202701061234560001", "3E3", "1.10", "正常组", "正常人", "café1", "𠮷😀", "", "-/-"]
    write_table(make_text_table(cells), tmp_path / f"out{suffix}")
    assert read_export(tmp_path / f"out{suffix}")["name"] == [*cells[:-1], "'-/-" if suffix == ".csv" else "-/-"]


@pytest.mark.parametrize("row_count", [1, 20_001])
def test_mat_text_is_utf16_row_vectors(row_count, tmp_path):
    write_table(make_text_table(["a"] * (row_count - 1) + ["正常组"]), tmp_path / "out.mat")
    shape, empty_name, data_tag = (5, 8, 1, 3), (1, 0), (17, 6)
    element = struct.pack("<8I", *shape, *empty_name, *data_tag) + "正常组".encode("utf-16-le")
    assert element in (tmp_path / "out.mat").read_bytes()


def test_npz_compresses_padding(read_export, tmp_path):
    cells = ["x" * 2000, *["ok"] * 999]
    write_table(make_text_table(cells), tmp_path / "out.npz")
    assert (tmp_path / "out.npz").stat().st_size < 100_000 and read_export(tmp_path / "out.npz")["name"] == cells


@pytest.mark.parametrize("method", ["write_string", "set_column"])
def test_xlsxwriter_status_is_checked(method, tmp_path, monkeypatch):
    monkeypatch.setattr(Worksheet, method, lambda *_: -1)
    with pytest.raises(klgui.InputError, match="exceeds a limit of Excel"):
        write_table(make_text_table(["a"]), tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


def test_xlsx_keeps_control_characters_and_escape_sequences(read_export, tmp_path):
    cells = [" a ", "a\r\nb\tc", "\x01", "_x0041_", "_x0041\x01", "&amp;", "]]>", "</t></is></c>", "\uffff"]
    write_table(make_text_table(cells), tmp_path / "out.xlsx")
    assert read_export(tmp_path / "out.xlsx")["name"] == cells


def test_xlsx_numbers_are_exact(tmp_path):
    floats = np.array([[0.1 + 0.2, 5e-324], [np.nan, -np.inf], [1.7976931348623157e308, -1e-7]])
    integers = np.array([10**15 - 1, 10**15, -(2**63)])
    blocks = ColumnBlock("x", floats, "", ("a", "b")), ColumnBlock("n", integers, "")
    write_table(ExportTable("Test", blocks), tmp_path / "out.xlsx")
    sheet = CalamineWorkbook.from_path(tmp_path / "out.xlsx").get_sheet_by_index(0, load_merged_cells=False)
    assert sheet.to_python()[1:] == [
        [0.1 + 0.2, 5e-324, 10**15 - 1],
        ["", "-inf", str(10**15)],
        [1.7976931348623157e308, -1e-7, str(-(2**63))],
    ]


def test_xlsx_dimension_covers_all_rows(tmp_path):
    write_table(make_text_table(["a"] * 3), tmp_path / "out.xlsx")
    with ZipFile(tmp_path / "out.xlsx") as archive:
        sheet = ElementTree.fromstring(archive.read("xl/worksheets/sheet1.xml"))
    assert sheet.find("{*}dimension").get("ref") == "A1:B4"


def test_any_title_gives_a_sheet_name(read_export, tmp_path):
    write_table(make_text_table(["a"], "T²/Q: " + "😀" * 20), tmp_path / "out.xlsx")
    assert read_export(tmp_path / "out.xlsx")["name"] == ["a"]


def test_appended_rows_keep_integers_exact(read_export, tmp_path):
    blocks = ColumnBlock("serial", np.array([2**62 + 1]), ""), ColumnBlock("flag", np.array([True]), "")
    write_table(
        make_text_table(["a"]).append_user_columns(blocks).append_text_rows({"name": ["b"]}), tmp_path / "out.csv"
    )
    expected = {"name": ["a", "b"], "x": ["1.0", ""], "serial": [str(2**62 + 1), ""], "flag": ["1", ""]}
    assert read_export(tmp_path / "out.csv") == expected


@pytest.fixture
def saved_image_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name in [*(f"train/{'ab'[index % 2]}/{index}.jpg" for index in range(12)), "new/1.jpg", "new/2.jpg"]:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 255, (32, 32), np.uint8)).save(name)
    klgui.save_model(klgui.fit(klgui.load("train"), klgui.Recipe(features="raw")), "a.klgui")


@every_format
def test_unreadable_file_gets_a_row(suffix, saved_image_model, read_export):
    Path("new/0.jpg").write_bytes(Path("new/1.jpg").read_bytes()[:500])
    Path("new/README.txt").write_text("Batch 7")
    assert main(["apply", "a.klgui", "new", "--out", f"out{suffix}"]) == 0
    actual = read_export(Path(f"out{suffix}"))
    assert actual["name"] == ["1.jpg", "2.jpg", "0.jpg"]
    assert list(map(bool, actual["error"])) == [False, False, True]
    assert list(map(bool, actual["predicted"])) == [True, True, False]


def test_apply_prints_notes_of_conformed_data(saved_image_model, capsys, monkeypatch):
    apply_model = commands.apply_model

    def apply_with_note(*arguments):
        predictions = apply_model(*arguments)
        return replace(predictions, data=replace(predictions.data, notes=("The pixels were rescaled.",)))

    monkeypatch.setattr(commands, "apply_model", apply_with_note)
    assert main(["apply", "a.klgui", "new", "--out", "out.csv"]) == 0
    assert capsys.readouterr().err.count("The pixels were rescaled.") == 1
