import csv
import runpy

import numpy as np
import pytest

import klgui
from klgui.export.formats import write_table
from klgui.export.results import ExportResults
from klgui.export.script import generate_script
from klgui.export.table_builders import TABLE_BUILDERS
from klgui.model.edits import Edits, NamedEdits
from klgui.model.evaluation.cross_validation import evaluate_context
from klgui.model.fitting.context import FitContext
from klgui.model.model import fit_context


def write_data(path, names):
    rng = np.random.default_rng(0)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "kind", "x", 'it\'s "y"', "z"])
        writer.writerows([name, "ab"[i % 2], *rng.normal(i % 2, size=3)] for i, name in enumerate(names))
    return klgui.load(path, name_column="id", label_column="kind")


def run_script(results, path):
    path.write_text(generate_script(results), encoding="utf-8")
    runpy.run_path(str(path), run_name="__main__")
    return path.with_suffix(".projected.csv")


def test_script_reproduces_edited_analysis(injection_strings, read_export, tmp_path, capsys):
    data = write_data(tmp_path / "it's {data}.csv", [*injection_strings, *(f"s{i}" for i in range(40))])
    relabeled = (*((name, injection_strings[6]) for name in data.names[6:12]), ("s1", ""))
    named_edits = NamedEdits(tuple(data.names[:6]), relabeled, tuple((f"s{i}", "a" * (i < 12)) for i in range(2, 14)))
    edits, recipe = Edits.from_saved(data, named_edits), klgui.Recipe(picked=data.columns[:2])
    context = FitContext(edits.apply_labels(data), edits.excluded)
    evaluation = evaluate_context(context, recipe, folds=4)
    results = ExportResults(
        fit_context(context, recipe), evaluation, edits=named_edits, extra_notes=(injection_strings[6],)
    )
    write_table(TABLE_BUILDERS["projected"].build_table(results), tmp_path / "window.csv")
    expected, actual = read_export(tmp_path / "window.csv"), read_export(run_script(results, tmp_path / "repeat.py"))
    assert list(actual) == list(expected) and len(actual["name"]) == 46
    for header, cells in expected.items():
        if "KL" in header or "membership" in header:
            np.testing.assert_allclose(np.array(actual[header], float), np.array(cells, float), atol=1e-9)
        else:
            assert actual[header] == cells
    printed = capsys.readouterr().out
    assert evaluation.headline in printed and injection_strings[6] in printed


def test_script_never_replaces_its_data(tmp_path):
    data = write_data(tmp_path / "repeat.projected.csv", [f"s{i}" for i in range(20)])
    before = data.path.read_bytes()
    with pytest.raises(klgui.InputError, match="is an input"):
        run_script(ExportResults(klgui.fit(data)), tmp_path / "repeat.py")
    assert data.path.read_bytes() == before


def test_script_requires_reloadable_data(signal_results, tmp_path):
    subset = write_data(tmp_path / "data.csv", [f"s{i}" for i in range(20)]).subset(slice(10))
    for results in (signal_results, ExportResults(klgui.fit(subset))):
        with pytest.raises(klgui.InputError, match="could not load it again"):
            generate_script(results)


def test_edit_of_unknown_sample_is_rejected(signal_results):
    with pytest.raises(klgui.InputError, match="no sample 'nowhere'"):
        klgui.edit(signal_results.model.data, exclude=["1", "nowhere"])
