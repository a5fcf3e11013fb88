import numpy as np
import pytest

from klgui import InputError, Recipe, evaluate, fit
from klgui.model.evaluation import diagnostics
from tests.model.factories import make_arrays, make_samples, make_table

pytestmark = pytest.mark.filterwarnings("error")
FIXED_RECIPE = Recipe(selection="fisher", keep=8, shrinkage=0.1, classifier="nearest-mean")


@pytest.mark.parametrize(
    ("curve", "setting"),
    [(diagnostics.compute_accuracy_by_axes, "dimensions"), (diagnostics.compute_accuracy_by_features, "keep")],
)
def test_curve_points_match_full_evaluations(curve, setting):
    data = make_table(*make_arrays((20,), count=75, classes=5, gap=0.7))
    counts, accuracies = curve(evaluate(data, FIXED_RECIPE))
    assert (counts[0], counts[-1]) == (1, {"dimensions": 4, "keep": 20}[setting])
    expected = [evaluate(data, FIXED_RECIPE.replace_settings(**{setting: count})).balanced_accuracy for count in counts]
    assert accuracies.tolist() == pytest.approx(expected)


def test_curve_omits_counts_without_axes():
    x, y = make_arrays((3,))
    x[:, 0] = y
    counts, _ = diagnostics.compute_accuracy_by_features(
        evaluate(make_table(x, y), FIXED_RECIPE.replace_settings(shrinkage=0))
    )
    assert counts.tolist() == [2, 3]


def test_separable_classes_get_minimum_p_value():
    permutation_test = diagnostics.run_permutation_test(evaluate(make_table(*make_arrays((20,))), FIXED_RECIPE))
    assert permutation_test.p_value == 1 / 20
    assert permutation_test.permuted_accuracies.mean() == pytest.approx(1 / 3, abs=0.07)


def test_noise_p_values_are_uniform():
    noise = (evaluate(make_table(*make_arrays((20,), gap=0, seed=seed)), FIXED_RECIPE) for seed in range(15))
    assert np.mean([diagnostics.run_permutation_test(result, 4).p_value for result in noise]) == pytest.approx(
        0.6, abs=0.2
    )


def test_permutation_keeps_group_labels():
    specimen = np.repeat(np.arange(12), 20)
    x = make_arrays((20,), count=12, gap=0)[0][specimen] + 0.01 * make_arrays((20,), count=240, gap=0)[0]
    permutation_test = diagnostics.run_permutation_test(
        evaluate(make_table(x, specimen % 2, groups=specimen), FIXED_RECIPE)
    )
    assert permutation_test.permuted_accuracies.std() > 0.09  # as for 12 samples; 240 would give 0.03


def test_null_score_is_near_chance():
    data = make_samples((32,), gap=3)
    for features in ("coefficients", "raw"):
        assert 1 / 3 < diagnostics.compute_null_score(fit(data, Recipe(features=features, selection="none"))) < 0.45
    assert diagnostics.compute_null_score(fit(make_table(make_arrays((3,))[0]))) == 0


@pytest.mark.parametrize("unit", [1, 1e-100, 1e100])
def test_residual_component_has_largest_variance(unit):
    x, y = make_arrays((5,), count=200, classes=2, gap=0)
    x[:, 0] += 6 * y
    x[:, 3] *= 9
    data, recipe = make_table(x * unit, y), FIXED_RECIPE.replace_settings(standardize=False)
    model = fit(data, recipe)
    fitted, held_out = (
        diagnostics.compute_residual_component(model),
        diagnostics.compute_heldout_residual_component(evaluate(data, recipe)),
    )
    assert abs(np.corrcoef(fitted, model.scores[:, 0])[0, 1]) < 1e-9
    assert abs(np.corrcoef(fitted, x[:, 3])[0, 1]) > 0.98
    assert np.corrcoef(fitted, held_out)[0, 1] > 0.98


def test_single_feature_has_no_residual():
    with pytest.raises(InputError, match="no variance"):
        diagnostics.compute_residual_component(fit(make_table(*make_arrays((1,), classes=2))))
