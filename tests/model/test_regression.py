"""Fitting, evaluating, saving and exporting a numeric response."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression

import klgui
from klgui import Dataset, Recipe
from klgui.core.regression import kernel
from klgui.export.report import render_html_report
from klgui.export.results import ExportResults
from klgui.model.evaluation.prediction import apply_model
from klgui.model.evaluation.regression_metrics import RegressionMetrics
from klgui.runtime.progress import NULL_PROGRESS

PLS = Recipe(features="raw", regressor="pls", pretreatment="none")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def make_spectra(count=60, seed=0, scatter=0.0, limits=(1, 5)):
    """Return spectra whose band at index 20 has the height of the target, and the targets."""
    rng, positions = np.random.default_rng(seed), np.arange(64)
    y, other = rng.uniform(*limits, count), rng.uniform(1, 5, count)
    bands = np.exp(-(((positions - np.array([[20], [27], [50]])) / 5) ** 2))
    x = np.c_[y, other, np.full(count, 20)] @ bands + 0.02 * rng.normal(size=(count, 64))
    return x * np.exp(scatter * rng.normal(size=(count, 1))), y


def make_dataset(x, y=None, kind="signals", **keywords):
    return Dataset.from_arrays(x, kind=kind, targets=y, **keywords)


def test_pls_matches_scikit_learn():
    (x, y), (new, _) = make_spectra(), make_spectra(seed=1)
    model, expected = klgui.fit(make_dataset(x, y), PLS.replace_settings(dimensions=4)), PLSRegression(4, scale=False)
    assert_allclose(model.predict(make_dataset(new)), expected.fit(x, y).predict(new), atol=1e-6)
    assert_allclose(model.coefficients, expected.coef_[0], atol=1e-6)


def test_pcr_matches_scikit_learn():
    x, y = make_spectra()
    model = klgui.fit(make_dataset(x, y), PLS.replace_settings(regressor="pcr", dimensions=2))
    scores = PCA(2).fit_transform(x)
    assert_allclose(model.predict(make_dataset(x)), LinearRegression().fit(scores, y).predict(scores), atol=1e-6)


def test_heldout_kernel_residuals_match_refits(rng):
    x, y, tests = rng.normal(size=(30, 3)), rng.normal(size=30), np.split(rng.permutation(30), [5, 18])
    residuals = kernel.compute_heldout_residuals(x, y, tests, 2.0, [0.4])[:, 0]
    reference = KernelRidge(0.1, kernel="rbf", gamma=0.5 / kernel.compute_length_scale(x, 2.0) ** 2)
    for test in tests:
        expected = y[test] - reference.fit(np.delete(x, test, 0), np.delete(y, test)).predict(x[test])
        assert_allclose(residuals[test], expected, atol=1e-8)


def test_large_kernel_fit_has_bounded_size(rng, monkeypatch):
    monkeypatch.setattr(kernel, "MAX_CENTER_COUNT", 40)
    x = rng.uniform(-2, 2, (500, 2))
    terms = kernel.fit_kernel_ridge(x, y := np.sin(x[:, 0]) * x[:, 1], 1.0, 1e-6)
    assert len(terms[0]) == 40
    assert_allclose(kernel.predict_kernel_ridge(x, *terms, NULL_PROGRESS), y, atol=0.05)


def test_kernel_coefficients_are_slopes(rng):
    x = rng.normal(size=(80, 3))
    model = klgui.fit(make_dataset(x, x @ [2, -1, 0], "table"), Recipe(regressor="kernel"))
    assert_allclose(model.coefficients, [2, -1, 0], atol=0.02)


def test_automatic_corrects_scatter():
    assert "snv" in klgui.fit(make_dataset(*make_spectra(scatter=0.3))).recipe.pretreatment


def test_automatic_finds_nonlinear_response(rng):
    x = rng.uniform(-2, 2, (80, 2))
    evaluation = klgui.evaluate(make_dataset(x, x[:, 0] * x[:, 1], "table"))
    assert evaluation.r2 > 0.95
    assert evaluation.fold_recipes[-1].regressor == "kernel"


def test_images_are_regressed(rng):
    contrast = rng.uniform(5, 40, 40)
    images = (128 + contrast[:, None, None] * rng.normal(size=(40, 16, 16))).clip(0, 255).astype(np.uint8)
    assert klgui.evaluate(make_dataset(images, contrast, "images"), folds=2).r2 > 0.8


def test_replicates_are_detected(rng):
    x = np.repeat(rng.normal(size=(30, 64)).cumsum(axis=1), 3, axis=0) + 0.01 * rng.normal(size=(90, 64))
    order = rng.permutation(90)
    evaluation = klgui.evaluate(make_dataset(x[order], np.repeat(rng.normal(size=30), 3)[order]), PLS)
    assert len(set(evaluation.group_ids)) <= 30
    assert evaluation.r2 < 0.25


def test_sorted_targets_form_no_groups():
    x, y = make_spectra()
    order = np.concatenate([y.argsort()[start::2] for start in range(2)])  # two ascending series
    assert len(set(klgui.evaluate(make_dataset(x[order], y[order]), PLS).group_ids)) == len(y)


def test_noisy_adjacent_replicates_are_detected(rng):
    x = np.repeat(rng.normal(size=(30, 20)), 3, axis=0) + 0.5 * rng.normal(size=(90, 20))
    evaluation = klgui.evaluate(make_dataset(x, np.repeat(np.sort(rng.normal(size=30)), 3), "table"), PLS)
    assert evaluation.r2 < 0.25


def test_missing_targets_are_predicted_but_not_scored():
    x, y = make_spectra()
    evaluation = klgui.evaluate(make_dataset(x, np.where(np.arange(60) < 10, np.nan, y)), PLS)
    assert evaluation.sample_indices.tolist() == list(range(10, 60))
    assert_allclose(evaluation.predicted, y, atol=0.1)


@pytest.mark.parametrize("targets", [[1.0] * 6, [np.nan] * 6, [1.0] * 5 + [2.0]])
def test_degenerate_targets_cannot_be_evaluated(targets):
    with pytest.raises(klgui.InputError, match="'target'"):
        klgui.evaluate(make_dataset(make_spectra(6)[0], targets))


def test_rmse_interval_covers_true_error(rng):
    indices = np.arange(40)
    errors = rng.normal(size=(300, 10)).repeat(4, axis=1)
    intervals = np.array([RegressionMetrics("", indices, 0 * row, row, indices // 4, ()).interval for row in errors])
    assert 0.92 < np.mean((intervals[:, 0] < 1) & (intervals[:, 1] > 1)) < 0.995


def test_exclusion_reports_original_error():
    data = make_dataset(*make_spectra())
    evaluation = klgui.evaluate(klgui.edit(data, exclude=["1"]), PLS)
    assert f"{klgui.evaluate(data, PLS).rmse:.3g}" in evaluation.qualifier


def test_prediction_outside_calibration_is_flagged():
    model = klgui.fit(make_dataset(*make_spectra()), PLS)
    new = np.vstack([make_spectra(1, limits=(value, value))[0] for value in (0, 3, 7)])
    assert apply_model(model.pipeline, None, make_dataset(new)).is_out_of_range.tolist() == [True, False, True]


@pytest.mark.parametrize("regressor", ["pls", "pcr", "kernel"])
def test_saved_model_and_chosen_recipe_give_same_predictions(regressor, tmp_path):
    data = make_dataset(*make_spectra())
    model = klgui.fit(data, Recipe(regressor=regressor, pretreatment="snv-d1"))
    klgui.save_model(model, tmp_path / "a.klgui")
    for other in (klgui.load_model(tmp_path / "a.klgui"), klgui.fit(data, model.recipe)):
        assert_allclose(other.predict(data), model.predict(data))


def test_export_holds_heldout_values(tmp_path):
    data = make_dataset(*make_spectra())
    model, evaluation = klgui.fit(data, PLS), klgui.evaluate(data, PLS)
    klgui.export_table(tmp_path / "a.csv", model)
    table = pd.read_csv(tmp_path / "a.csv")
    assert_allclose(
        table[["measured", "predicted", "residual"]].T,
        [data.targets, evaluation.predicted, evaluation.residuals],
        atol=1e-5,
    )
    assert_allclose(klgui.load(tmp_path / "a.csv").targets, data.targets, atol=1e-5)


def test_report_states_error_and_method():
    data = make_dataset(*make_spectra())
    recipe = Recipe(features="raw", regressor="pls")
    evaluation = klgui.evaluate(data, recipe)
    page = render_html_report(ExportResults(klgui.fit(data, recipe), evaluation), {})
    assert f"<b>{evaluation.rmse:#.3g}</b>" in page
    assert "partial least squares" in page
