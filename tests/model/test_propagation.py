from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from klgui import Dataset, Recipe, evaluate, fit, load_model, save_model
from klgui.export.methods_section import build_methods_section
from klgui.export.results import ExportResults
from klgui.export.sample_tables import build_projected_table
from klgui.model import propagation
from klgui.model.evaluation.diagnostics import compute_accuracy_by_axes, compute_accuracy_by_features
from klgui.model.fitting.context import FitContext
from klgui.model.model import fit_context
from klgui.runtime.messages import get_message_code
from klgui.runtime.progress import NULL_PROGRESS

ON, OFF = Recipe(propagate=True), Recipe(propagate=False)
LABEL_COUNT = 24


def make_clusters(count=240, gap=0.35, column_count=100, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(count) % 3
    return rng.normal(size=(count, column_count)) + gap * rng.normal(size=(3, column_count))[y], y


def make_data(x, y, label_count=LABEL_COUNT, **options):
    labels = [str(code) if index < label_count else None for index, code in enumerate(y)]
    return Dataset.from_arrays(x, labels, kind="table", **options)


def get_columns(results):
    return {block.name: block.values for block in build_projected_table(results, NULL_PROGRESS).blocks}


@pytest.fixture(scope="module")
def results():
    data = make_data(*make_clusters())
    return ExportResults(fit(data, ON), evaluate(data, ON))


def test_automatic_gains_from_unlabeled_samples():
    x, y = make_clusters(count=600)
    data, new = make_data(x[:300], y[:300]), make_data(x[300:], y[300:])
    automatic, supervised = fit(data), fit(data, OFF)
    accuracies = [np.mean(np.array(model.predict(new), int) == y[300:]) for model in (automatic, supervised)]
    assert automatic.recipe.propagate and supervised.recipe.propagate is False
    assert accuracies[0] > accuracies[1] + 0.03


def test_validation_rejects_misleading_clusters():
    x, _ = make_clusters(gap=1)
    y = np.random.default_rng(1).integers(2, size=len(x))
    x[:, 0] = y + 0.1 * x[:, 1]
    data = make_data(x, y)
    model = fit(data)
    assert model.recipe.propagate is False and model.search_result.trials[-1].recipe.propagate
    assert_array_equal(model.scores, fit(data, OFF).scores)


def test_mostly_labeled_data_is_not_propagated():
    model = fit(make_data(*make_clusters(), label_count=120))
    assert not any(trial.recipe.propagate for trial in model.search_result.trials)


def test_setting_has_no_effect_without_unlabeled_samples():
    data = make_data(*make_clusters(count=60), label_count=60)
    assert fit(data, ON).recipe == fit(data).recipe and fit(data).recipe.propagate is None


def test_setting_has_no_effect_on_unsupervised_transform():
    assert fit(make_data(*make_clusters()), ON.replace_settings(transform="covariance")).recipe.propagate is None


def test_toggle_invalidates_cache(results):
    context = FitContext(results.model.data)
    fit_context(context, results.model.recipe.replace_settings(propagate=False))
    assert_allclose(fit_context(context, results.model.recipe).scores, results.model.scores, atol=1e-4)


def test_one_label_per_class_is_propagated_only_on_request():
    data = make_data(*make_clusters(gap=1), label_count=3)
    assert fit(data, ON).recipe.propagate and not fit(data).recipe.propagate


@pytest.mark.parametrize("features", ["statistics", "coefficients", "fourier", "raw"])
def test_every_family_is_propagated(features):
    x, y = make_clusters(count=90, gap=2, column_count=32)
    data = Dataset.from_arrays(x, make_data(x, y).labels, kind="signals")
    assert np.mean(fit(data, ON.replace_settings(features=features)).in_sample_codes == y) > 0.9


@pytest.mark.parametrize("role", ["test", "excluded"])
def test_withheld_samples_do_not_affect_fit(role):
    (x, y), mask, axes = make_clusters(), np.arange(240) >= 200, []
    for values in (x, np.where(mask[:, None], 5 - x, x)):
        data = make_data(values, y)
        context = FitContext(replace(data, test_mask=mask)) if role == "test" else FitContext(data, mask)
        axes.append(fit_context(context, ON).axes)
    assert_array_equal(*axes)


def test_pool_size_is_bounded(monkeypatch):
    monkeypatch.setattr(propagation, "MAX_POOL_SIZE", 50)
    assert len(fit(make_data(*make_clusters()), ON).propagation_indices) == 50


def test_propagated_labels_are_not_user_labels(results):
    model, columns = results.model, get_columns(results)
    assert (model.data.class_target.codes >= 0).sum() == len(model.training_set.y) == LABEL_COUNT
    assert set(columns["label"][LABEL_COUNT:]) == {""} and set(columns["role"][LABEL_COUNT:]) == {"unlabelled"}


def test_only_user_labels_are_scored(results):
    evaluation = results.evaluation
    assert_array_equal(evaluation.sample_indices, np.arange(LABEL_COUNT))
    assert_array_equal(np.sort(np.concatenate([test for _, test in evaluation.folds])), np.arange(LABEL_COUNT))
    assert (evaluation.fold_indices[LABEL_COUNT:] == -1).all()


def test_fold_depends_on_its_training_samples_alone(results):
    (x, y), fold = make_clusters(), results.evaluation.fold_results[0]
    x[fold.test_indices], y[fold.test_indices] = 0, 0
    model = fit_context(FitContext(make_data(x, y), np.isin(np.arange(len(y)), fold.test_indices)), ON)
    assert len(fold.training_set.propagated_indices)
    assert_allclose(model.axes, fold.fit_result.pipeline.axes, atol=1e-5)


def test_relatives_of_test_samples_do_not_train():
    groups = np.arange(240) % 48
    for fold in evaluate(make_data(*make_clusters(), groups=groups), ON).fold_results[:-1]:
        assert len(fold.training_set.propagated_indices)
        assert not np.isin(groups[fold.training_set.unlabeled_indices], groups[fold.test_indices]).any()


def test_noise_scores_at_chance():
    data_sets = [make_data(*make_clusters(150, gap=0, seed=seed), label_count=60) for seed in range(4)]
    assert np.mean([evaluate(data, ON).balanced_accuracy for data in data_sets]) < 0.42


def test_exported_noise_forms_no_clusters():
    data = make_data(*make_clusters(120, gap=0, column_count=400))
    results = ExportResults(fit(data, ON), evaluate(data, ON))
    heldout, in_sample = (get_columns(replace(results, in_sample=flag)) for flag in (False, True))
    assert np.median(heldout["membership"][LABEL_COUNT:]) < 0.6 < np.median(in_sample["membership"][LABEL_COUNT:])
    assert in_sample["in_sample"].all()


def test_exported_predictions_gain_from_propagation(results):
    data, y = results.model.data, make_clusters()[1]
    supervised = ExportResults(fit(data, OFF), evaluate(data, OFF))
    accuracies = [np.mean(get_columns(entry)["predicted"] == y.astype(str)) for entry in (results, supervised)]
    assert accuracies[0] > accuracies[1]


def test_export_without_evaluation_omits_propagated_rows(results):
    assert np.isnan(get_columns(replace(results, evaluation=None))["KL"]).all()


def test_curves_end_at_heldout_accuracy(results):
    for compute_curve in (compute_accuracy_by_axes, compute_accuracy_by_features):
        assert compute_curve(results.evaluation)[1][-1] == pytest.approx(results.evaluation.balanced_accuracy)


def test_propagation_is_reported(results):
    assert "labels_propagated" in map(get_message_code, results.evaluation.notes)
    assert "propagated to unlabelled samples (216)" in build_methods_section(results)


def test_saved_model_keeps_setting(results, tmp_path):
    save_model(results.model, tmp_path / "a.klgui")
    pipeline, data = load_model(tmp_path / "a.klgui"), results.model.data
    assert pipeline.recipe.propagate and pipeline.predict(data) == results.model.predict(data)
