from dataclasses import replace

import numpy as np
import pytest

import klgui
from klgui.export.formats import EXPORT_FORMATS, write_table
from klgui.export.results import ExportResults
from klgui.export.sample_tables import build_predictions_table
from klgui.export.table_builders import TABLE_BUILDERS
from klgui.model.evaluation.cross_validation import evaluate_context
from klgui.model.evaluation.outliers import find_outliers, fit_novelty_model
from klgui.model.evaluation.prediction import apply_model
from klgui.model.fitting.context import FitContext
from klgui.model.model import fit_context


def build_blocks(name, results):
    return {block.name: block.values for block in TABLE_BUILDERS[name].build_table(results).blocks}


def test_projected_table_columns(signal_results):
    model, evaluation = signal_results.model, signal_results.evaluation
    assert TABLE_BUILDERS["projected"].build_table(signal_results).headers == [
        *("name", "label", "KL1", "KL2", "predicted", "membership"),
        *(f"membership_{name}" for name in model.pipeline.class_names),
        *("heldout_KL1", "heldout_KL2", "heldout_predicted", "heldout_membership", "group", "fold"),
    ]
    actual = build_blocks("projected", signal_results)
    np.testing.assert_array_equal(actual["KL"], evaluation.scores)
    np.testing.assert_array_equal(actual["heldout_KL"], evaluation.scores)
    assert list(actual["label"]) == model.data.labels
    assert list(actual["predicted"]) == evaluation.predicted != model.predict(model.data)
    assert list(actual["heldout_predicted"]) == evaluation.predicted


@pytest.mark.parametrize("name", ["projected", "unprojected"])
def test_selection_applies_to_all_columns(name, signal_results):
    results = replace(signal_results, outliers=find_outliers(signal_results.model))
    all_rows, selected_rows = (
        build_blocks(name, results),
        build_blocks(name, replace(results, selected_indices=np.array([7, 2]))),
    )
    for key, values in all_rows.items():
        np.testing.assert_array_equal(selected_rows[key], values[[7, 2]])


@pytest.mark.parametrize("suffix", EXPORT_FORMATS)
def test_empty_selection_writes_headers(suffix, signal_results, read_export, tmp_path):
    for name in ("projected", "unprojected"):
        table = TABLE_BUILDERS[name].build_table(replace(signal_results, selected_indices=np.arange(0)))
        write_table(table, tmp_path / f"out{suffix}")
        assert read_export(tmp_path / f"out{suffix}") == {header: [] for header in table.headers}


def test_role_column(signal_results):
    data, recipe, rows = signal_results.model.data, signal_results.model.requested_recipe, np.arange(60)
    context = FitContext(
        replace(
            data, target=replace(data.target, codes=np.where(rows == 1, -1, data.target.codes)), test_mask=rows >= 50
        ),
        rows == 0,
    )
    results = ExportResults(fit_context(context, recipe), evaluate_context(context, recipe))
    actual = build_blocks("projected", results)
    assert list(actual["role"]) == ["unlabelled", *["training"] * 48, *["test"] * 10]
    assert (actual["name"][0], actual["label"][0]) == ("2", "") and actual["predicted"][0] in data.class_target.names
    assert list(build_blocks("projected", replace(results, selected_indices=rows[:1]))["role"]) == ["excluded"]


def test_loadings_reproduce_scores(injection_results):
    loadings = build_blocks("loadings", injection_results)
    features = build_blocks("unprojected", injection_results)["features"]
    scores = (features - loadings["mean"]) * loadings["scale"] @ loadings["KL"]
    np.testing.assert_allclose(scores, injection_results.model.scores, atol=1e-9)


def test_model_tables_match_model(signal_results):
    model = signal_results.model
    nodes, ranking, spectrum = (build_blocks(name, signal_results) for name in ("nodes", "ranking", "eigenvalues"))
    assert dict(zip(nodes["path"], nodes["score"], strict=True)) == model.node_scores
    assert set(nodes["path"][nodes["in_use"]]) == set(model.basis)
    assert nodes["features"].sum() == 20 and not nodes["features"][~nodes["in_use"]].any()
    unwrapped_count = np.count_nonzero(~model.get_ranking().is_wrapped)
    assert all((np.diff(scores) <= 0).all() for scores in np.split(ranking["fuzzy"], [unwrapped_count]))
    assert list(ranking["selected"]) == [True] * 20 + [False] * 44
    assert set(ranking["feature"][:20]) == set(model.feature_names)
    assert spectrum["alpha"][spectrum["kept"]][-1] == pytest.approx(model.alpha)


def test_metadata_names_are_made_unique(signal_results):
    metadata = {"KL1": np.arange(60), "label": np.array([None, np.nan, "x"] * 20, dtype=object)}
    results = ExportResults(
        klgui.fit(replace(signal_results.model.data, metadata=metadata), signal_results.model.requested_recipe)
    )
    assert TABLE_BUILDERS["projected"].build_table(results).headers[-2:] == ["KL1 (2)", "label (2)"]
    assert list(build_blocks("projected", results)["label (2)"][:3]) == ["", "", "x"]


def test_unlabeled_data_columns():
    results = ExportResults(klgui.fit(klgui.Dataset.from_arrays(np.random.default_rng(0).random((9, 2)), kind="table")))
    assert TABLE_BUILDERS["projected"].build_table(results).headers == [
        "name",
        "label",
        "KL1",
        "KL2",
        "predicted",
        "group",
    ]
    assert set(build_blocks("projected", results)["predicted"]) == {""}
    assert "variance" in build_blocks("ranking", results)
    with pytest.raises(klgui.InputError, match="no table “Node scores”"):
        TABLE_BUILDERS["nodes"].build_table(results)


def test_predictions_table_columns(signal_results):
    model = signal_results.model
    new = klgui.Dataset.from_arrays([model.data.sample(0), 50 * model.data.sample(1)], kind="signals")
    table = build_predictions_table(apply_model(model.pipeline, fit_novelty_model(model), new))
    assert table.headers == [
        *("name", "label", "KL1", "KL2", "predicted", "membership"),
        *(f"membership_{name}" for name in model.pipeline.class_names),
        *("distance", "unusual"),
    ]
    actual = {block.name: block.values for block in table.blocks}
    assert list(actual["predicted"]) == model.predict(new) and list(actual["unusual"]) == [False, True]
    assert next(block for block in table.blocks if block.name == "distance").description.endswith("Above 1 is unusual.")


def test_mismatched_evaluation_is_rejected(signal_results, injection_results, tmp_path):
    with pytest.raises(klgui.InputError, match="same data and recipe"):
        klgui.export_table(tmp_path / "out.csv", signal_results.model, injection_results.evaluation)
