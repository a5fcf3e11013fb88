import codecs
import gc
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from python_calamine import CalamineWorkbook

from klgui.export.formats import EXPORT_FORMATS, write_table
from klgui.export.table import ColumnBlock, ExportTable, make_text_array
from klgui.export.table_builders import TABLE_BUILDERS
from klgui.runtime.errors import InputError, JobCancelledError
from klgui.runtime.progress import Progress

every_format = pytest.mark.parametrize("suffix", EXPORT_FORMATS)


def make_table(**columns):
    blocks = (
        ColumnBlock(name, make_text_array(v) if isinstance(v, list) else v, "Meaning.") for name, v in columns.items()
    )
    return ExportTable("Test", tuple(blocks))


def parse_numbers(cells):
    return np.array([np.nan if cell == "" else float(cell) for cell in cells])


@every_format
@pytest.mark.parametrize("name", [name for name in TABLE_BUILDERS if name not in ("objects", "fields")])
def test_table_round_trip(name, suffix, signal_results, read_export, tmp_path):
    table = TABLE_BUILDERS[name].build_table(signal_results)
    write_table(table, tmp_path / f"out{suffix}")
    actual = read_export(tmp_path / f"out{suffix}")
    assert list(actual) == table.headers
    for block in table.blocks:
        for header, values in zip(block.headers, block.values.reshape(len(table), -1).T, strict=True):
            np.testing.assert_array_equal(actual[header] if block.is_text else parse_numbers(actual[header]), values)


@every_format
def test_numbers_round_trip_exactly(suffix, read_export, tmp_path):
    doubles = np.array([0.1 + 0.2, 1 / 3, -1e-300, 1.7976931348623157e308, 1e22, np.nan])
    columns = {"double": doubles, "single": np.float32([0.1, 1e-20, 3, 4, 5, 6])}
    columns["infinite"] = np.array([np.inf, -np.inf, np.nan, 0.1 + 0.2, 2, 3])
    write_table(make_table(**columns, serial=2**62 + np.arange(6)), tmp_path / f"out{suffix}")
    actual = read_export(tmp_path / f"out{suffix}")
    for name, values in columns.items():
        np.testing.assert_array_equal(parse_numbers(actual[name]), values.astype(float))
    assert [int(cell) - 2**62 for cell in actual["serial"]] == list(range(6))


@every_format
def test_injection_strings_stay_text(suffix, injection_strings, injection_results, read_export, tmp_path):
    path = tmp_path / f"out{suffix}"
    write_table(TABLE_BUILDERS["unprojected"].build_table(injection_results), path)
    actual = read_export(path)
    expected = [f"'{text}" if suffix == ".csv" and text[0] in "=@" else text for text in injection_strings]
    name, label, _group, _fold, *features, note = actual
    assert features == expected
    assert (
        actual[name][: len(injection_strings)]
        == actual[label][: len(injection_strings)]
        == actual[note][: len(injection_strings)]
        == expected
    )


def test_workbook_has_no_formula_or_link(injection_results, tmp_path):
    write_table(TABLE_BUILDERS["projected"].build_table(injection_results), tmp_path / "out.xlsx")
    with zipfile.ZipFile(tmp_path / "out.xlsx") as book:
        sheets = b"".join(book.read(name) for name in book.namelist() if "worksheets/" in name)
    assert b"=1+1" in sheets
    assert not any(markup in sheets for markup in (b"<f>", b"<f ", b"<hyperlink", b"<script"))


@pytest.mark.parametrize("text", ["<r><t>x</t></r>", "<r>a & b</r>"])
def test_xlsx_keeps_rich_text_markup(text, read_export, tmp_path):
    write_table(make_table(**{text: [text]}), tmp_path / "out.xlsx")
    assert read_export(tmp_path / "out.xlsx")[text] == [text]


@pytest.mark.parametrize(
    ("text", "is_escaped"),
    [(text, True) for text in ("=A1", "+A1", "-1+1", "@x", " =1", "\tx", "\r=1", "＝1", "-inf", "--", "-1\n=2")]
    + [(text, False) for text in ("-1", "+2.5", "-1e-3", "-0,5", "-", "+", "a=b", "a;=1", "", "'x")],
)
def test_csv_formula_escaping(text, is_escaped, read_export, tmp_path):
    write_table(make_table(first=["plain", text], second=["a", "b"]), tmp_path / "out.csv")
    assert read_export(tmp_path / "out.csv")["first"] == ["plain", "'" * is_escaped + text]


def test_csv_has_byte_order_mark(tmp_path):
    write_table(make_table(label=["细胞"]), tmp_path / "OUT.CSV")
    assert (tmp_path / "OUT.CSV").read_bytes() == codecs.BOM_UTF8 + "label\r\n细胞\r\n".encode()


@every_format
def test_undecodable_file_name_is_written(suffix, read_export, tmp_path):
    write_table(make_table(name=["caf\udce9.png"]), tmp_path / f"out{suffix}")
    (name,) = read_export(tmp_path / f"out{suffix}")["name"]
    assert name.startswith("caf") and name.endswith(".png")


@every_format
def test_chunked_table_keeps_row_order(suffix, read_export, tmp_path):
    names = [f"细胞 {row}" for row in range(21_000)]
    write_table(make_table(name=names, value=np.arange(21_000) / 7), tmp_path / f"out{suffix}")
    actual = read_export(tmp_path / f"out{suffix}")
    assert actual["name"] == names
    np.testing.assert_array_equal(parse_numbers(actual["value"]), np.arange(21_000) / 7)


def test_about_describes_columns(signal_results, tmp_path):
    table = TABLE_BUILDERS["projected"].build_table(signal_results)
    write_table(table, tmp_path / "out.xlsx")
    write_table(table, tmp_path / "out.npz")
    sheet = (
        CalamineWorkbook.from_path(tmp_path / "out.xlsx")
        .get_sheet_by_name("About", load_merged_cells=False)
        .to_python()
    )
    for about in (str(sheet), str(np.load(tmp_path / "out.npz")["about"].tolist())):
        assert "in one fold" in about and "had not seen" in about and signal_results.evaluation.headline in about


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_variable_names_are_valid_and_distinct(suffix, read_export, tmp_path):
    names = ["file", "about", "end", "a b", "a-b", "温度", "压力", "_x", "2θ"]
    write_table(make_table(**{name: np.array([i]) for i, name in enumerate(names)}), tmp_path / f"out{suffix}")
    actual = read_export(tmp_path / f"out{suffix}")
    assert list(actual.values()) == [[i] for i in range(len(names))]
    assert all(name.isascii() and name.isidentifier() and name[0].isalpha() for name in actual)


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (ColumnBlock("x", np.zeros(2**20), ""), "1,048,576 rows"),
        (ColumnBlock("x", np.zeros((1, 16_385)), "", tuple(map(str, range(16_385)))), "16,385 columns"),
        (ColumnBlock("x", make_text_array(["a" * 32_768]), ""), "32,768 characters"),
        (ColumnBlock("x", make_text_array(["😀" * 16_384]), ""), "32,768 characters"),
        (ColumnBlock("x", make_text_array(["\udce9" * 6_000]), ""), "36,000 characters"),
    ],
)
def test_excel_limits_are_checked(block, message, tmp_path):
    with pytest.raises(InputError, match=f"{message}.*csv"):
        write_table(ExportTable("Test", (block,)), tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


def test_invalid_output_paths_are_rejected(tmp_path):
    source = tmp_path / "data.csv"
    source.write_text("original")
    (tmp_path / "alias.csv").hardlink_to(source)
    (tmp_path / "directory.csv").mkdir()
    messages = {"data.csv": "input", "alias.csv": "input", "directory.csv": "folder", "no/a.csv": "does not exist"}
    for name, message in (messages | {"a.txt": "xlsx", "a" * 300 + ".csv": "written"}).items():
        with pytest.raises(InputError, match=message):
            write_table(make_table(x=["a"]), tmp_path / name, [source])
    assert source.read_text() == "original"


class CountdownProgress(Progress):
    def __init__(self, step):
        super().__init__()
        self.remaining_checks = step

    def check_cancelled(self):
        self.remaining_checks -= 1
        if self.remaining_checks < 0:
            raise JobCancelledError


@every_format
@pytest.mark.filterwarnings("error")
def test_cancellation_keeps_old_file(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    path, table = tmp_path / f"out{suffix}", make_table(name=["a", "b"], x=np.arange(2.0))
    counter = CountdownProgress(10**6)
    write_table(table, path, progress=counter)
    path.write_text("old")
    for step in range(10**6 - counter.remaining_checks):
        with pytest.raises(JobCancelledError):
            write_table(table, path, progress=CountdownProgress(step))
        assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"
    gc.collect()


@every_format
@pytest.mark.filterwarnings("error")
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_full_disk_keeps_old_file(suffix, signal_results, tmp_path, monkeypatch):
    path, table = tmp_path / f"out{suffix}", TABLE_BUILDERS["projected"].build_table(signal_results)
    path.write_text("old")
    original_open = Path.open

    def open_on_full_disk(target, *arguments, **keywords):
        if target.suffix == ".part":
            return original_open(Path("/dev/full"), "r+b")
        return original_open(target, *arguments, **keywords)

    monkeypatch.setattr(Path, "open", open_on_full_disk)
    with pytest.raises(InputError, match="No space left"):
        write_table(table, path)
    gc.collect()
    assert path.read_text() == "old"


@every_format
def test_previous_export_is_replaced(suffix, signal_results, tmp_path):
    path = tmp_path / f"out{suffix}"
    write_table(TABLE_BUILDERS["projected"].build_table(signal_results), path, [tmp_path])
    before = path.read_bytes()
    write_table(make_table(x=["a"]), path, [tmp_path])
    assert path.read_bytes() != before


@every_format
def test_file_in_input_directory_is_protected(suffix, tmp_path):
    (path := tmp_path / f"out{suffix}").write_text("x,y\n1,2\n")
    with pytest.raises(InputError, match="is an input"):
        write_table(make_table(x=["a"]), path, [tmp_path])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("row_count", [60, 5000])
@pytest.mark.parametrize("max_bytes", [0, 500, 1500, 3000, 6000])
def test_failed_xlsx_write_raises_one_error(row_count, max_bytes, tmp_path):
    resource = pytest.importorskip("resource")
    table = make_table(x=np.arange(row_count) / 7, name=["a"] * row_count, y=np.arange(row_count) / 3)
    write_table(table, tmp_path / "first.xlsx")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, limits[1]))
    try:
        with pytest.raises(InputError, match="Nothing was changed"):
            write_table(table, tmp_path / "out.xlsx")
        gc.collect()  # an unclosed temporary file would raise here
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == ["first.xlsx"]
