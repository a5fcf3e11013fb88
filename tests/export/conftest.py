import csv
from dataclasses import replace

import numpy as np
import pytest
from python_calamine import CalamineWorkbook
from scipy.io import loadmat

import klgui
from klgui.data.target import ClassTarget
from klgui.export.results import ExportResults

INJECTION_STRINGS = (
    "=1+1",
    "<script>alert(1)</script>",
    "say \"a\", 'b'; c",
    "two\nlines",
    "细胞 α",
    "@SUM(A1)",
    '"""\nraise SystemExit(7)\n\\',
    "<r><t>x</t></r>",
    "{=A1}",
    "http://example.org",
    "007",
    "_x0041_",
)


@pytest.fixture(scope="session")
def injection_strings():
    return INJECTION_STRINGS


@pytest.fixture(scope="session")
def injection_results():
    """Every name, label, column and metadata cell is one that some format would misread."""
    count = len(INJECTION_STRINGS)
    codes = np.arange(6 * count) % count
    x = np.random.default_rng(0).normal(size=(len(codes), count)) + 3 * np.eye(count)[codes]
    data = replace(
        klgui.Dataset.from_arrays(x, kind="table"),
        target=ClassTarget(INJECTION_STRINGS, codes),
        columns=INJECTION_STRINGS,
        source_names=[INJECTION_STRINGS[code] + "." * (row // count) for row, code in enumerate(codes)],
        metadata={"=note": np.array(INJECTION_STRINGS, dtype=object)[codes]},
        skipped=((INJECTION_STRINGS[1], INJECTION_STRINGS[1]),),
    )
    return ExportResults(klgui.fit(data), klgui.evaluate(data), extra_notes=(INJECTION_STRINGS[1],))


@pytest.fixture(scope="session")
def signal_results():
    rng, codes = np.random.default_rng(1), np.arange(60) % 3
    x = rng.normal(size=(60, 64)) + 0.5 * np.sin(np.outer(codes + 1, np.arange(64)) / 3)
    data = klgui.Dataset.from_arrays(x, np.array(["low", "middle", "high"])[codes], kind="signals")
    recipe = klgui.Recipe(features="coefficients", levels=2, keep=20)
    return ExportResults(klgui.fit(data, recipe), klgui.evaluate(data, recipe))


def _group_columns(rows):
    assert len(set(rows[0])) == len(rows[0])
    return {header: list(cells) for header, *cells in zip(*rows, strict=True)}


def _read_csv(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return _group_columns(list(csv.reader(file)))


def _read_xlsx(path):
    return _group_columns(CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python())


def _split_variables(variables):
    columns = {}
    for name, values in variables.items():
        if f"{name}_columns" in variables:
            headers = variables[f"{name}_columns"].ravel().tolist()
            columns |= dict(zip(headers, values.T.tolist(), strict=True))
        elif name != "about" and not name.endswith("_columns"):
            columns[name] = values.ravel().tolist()
    return columns


def _read_npz(path):
    with np.load(path, allow_pickle=False) as file:
        return _split_variables(dict(file))


def _read_mat(path):
    variables = {name: values for name, values in loadmat(path).items() if not name.startswith("__")}
    join_text = np.vectorize("".join, otypes=[object])
    return _split_variables({name: join_text(v) if v.dtype == object else v for name, v in variables.items()})


@pytest.fixture(scope="session")
def read_export():
    """Return a function that maps a file to {header: cells}, with readers independent of the writers."""
    readers = {".csv": _read_csv, ".xlsx": _read_xlsx, ".npz": _read_npz, ".mat": _read_mat}
    return lambda path: readers[path.suffix](path)
