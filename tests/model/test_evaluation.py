from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest, ortho_group
from sklearn import metrics

from klgui import Dataset, InputError, Recipe, evaluate, fit
from klgui.model.evaluation.folds import align_procrustes
from klgui.model.evaluation.metrics import format_percent
from tests.core.oracles import scatters
from tests.model.factories import make_arrays, make_samples, make_table

pytestmark = pytest.mark.filterwarnings("error")
FIXED_RECIPE = Recipe(selection="none", shrinkage=0.1, classifier="nearest-mean")


@pytest.mark.parametrize(
    "recipe",
    [
        Recipe(),
        Recipe(features="coefficients", keep=10),
        Recipe(features="statistics", selection="forward", keep=5),
        Recipe(features="raw", selection="fisher", keep=10, transform="covariance"),
    ],
    ids=["automatic", "coefficients", "statistics", "raw"],
)
def test_noise_is_at_chance(recipe):
    results = [evaluate(make_samples((128,), count=60, classes=2, gap=0, seed=seed), recipe) for seed in range(3)]
    assert 0.35 < np.mean([result.balanced_accuracy for result in results]) < 0.62
    for result in results:
        within, between = scatters(result.scores[:, :1], result.y_true)
        assert between < 0.25 * within


@pytest.mark.parametrize("features", [None, "coefficients", "statistics", "fourier", "table"])
def test_fold_equals_independent_fit(features):
    x, y = make_arrays((32,), gap=0.3)
    if features == "table":
        x[::4, ::3] = np.nan
    data = make_table(x, y) if features == "table" else Dataset.from_arrays(x, y, kind="signals")
    recipe = Recipe(features=None if features == "table" else features)
    result = evaluate(data, recipe, folds=3)
    for fold, (train, test) in zip(result.fold_results, result.folds, strict=False):
        model = fit(data.subset(train), recipe)
        assert model.recipe == fold.fit_result.pipeline.recipe
        assert_allclose(model.transform(data.subset(test)), fold.scores, atol=1e-2)
        assert model.predict(data.subset(test)) == [result.predicted[index] for index in test]


def test_folds_are_a_stratified_partition():
    y = np.repeat([0, 1, 2], [50, 10, 5])
    folds = evaluate(make_table(make_arrays((3,), count=65)[0], y), FIXED_RECIPE).folds
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(65))
    for train, test in folds:
        assert np.bincount(y[test]).tolist() == [10, 2, 1]
        assert sorted([*train, *test]) == list(range(65))


def test_groups_and_copies_link_transitively():
    x, y = make_arrays((3,), count=60)
    groups = np.arange(60) // 4
    x[4] = x[3]
    result = evaluate(make_table(x, y, groups=groups), FIXED_RECIPE)
    for train, test in result.folds:
        assert not set(groups[train]) & set(groups[test])
        assert (0 in test) == (7 in test)
    assert any("copies of other samples (1 of 60)" in note for note in result.notes)


def test_fewer_groups_than_folds():
    result = evaluate(make_table(*make_arrays((3,), count=60), groups=np.arange(60) % 6), FIXED_RECIPE)
    assert len(result.folds) == 2
    assert "2 folds" in result.notes[0]


def test_multiclass_group_keeps_classes_in_training():
    y, groups = np.repeat([0, 1, 0, 1], 5), np.repeat([0, 0, 1, 2], 5)
    result = evaluate(make_table(make_arrays((3,), count=20)[0] + 9 * y[:, None], y, groups=groups), FIXED_RECIPE)
    assert result.balanced_accuracy == 1


def test_overlapping_windows_are_purged():
    starts, y = np.tile(np.arange(40) * 4, 2), np.repeat([0, 1], 40)
    data = make_table(make_arrays((3,), count=80)[0], y, groups=y)
    result = evaluate(replace(data, source_extents=np.column_stack([starts, starts + 16])[..., None]), FIXED_RECIPE)
    assert "within one source" in result.headline
    for train, test in result.folds:
        gaps = np.abs(starts[train, None] - starts[test])[y[train, None] == y[test]]
        assert gaps.min() == 16


def test_blocks_stay_contiguous_after_shuffle():
    y, order = np.repeat([0, 1], 40), np.random.default_rng(0).permutation(80)
    for _, test in evaluate(make_table(make_arrays((3,), count=80)[0], y, groups=y).subset(order), FIXED_RECIPE).folds:
        assert (np.diff(np.sort(order[test]).reshape(2, 8)) == 1).all()


def test_singleton_class_is_reported():
    x, y = make_arrays((3,), gap=9)
    x[-1] += 50
    result = evaluate(make_table(x, [*y[:-1], "lone"]), FIXED_RECIPE)
    assert (result.chance, result.accuracy) == pytest.approx((1 / 3, 44 / 45))
    assert "1 class untested" in result.headline
    assert "lone" in result.notes[0]


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([[0], [1], [2], [3]], ["a", "a", "a", "rare"]),
        ([[0], [1], [2]], ["a", "b", "rare"]),
        ([[0], [1]] * 6, ["a"] * 6 + ["rare"] * 5 + ["a"]),
    ],
)
def test_hold_out_error_names_class(x, y):
    with pytest.raises(InputError, match="rare"):
        evaluate(make_table(x, y), FIXED_RECIPE)


@pytest.mark.parametrize("folds", [1, 2.5, "5"])
def test_invalid_fold_count(folds):
    with pytest.raises(InputError, match="folds cannot be"):
        evaluate(make_table(*make_arrays((3,))), folds=folds)


def test_separate_set_excludes_leaked_samples():
    x, y = make_arrays((6,), count=60, gap=0.5)
    x[40], test = x[1], (np.arange(60) >= 40) & (y < 2)
    result = evaluate(replace(make_table(x, y), test_mask=test))
    indices = np.flatnonzero(test)[1:]
    assert_array_equal(result.sample_indices, indices)
    assert [result.predicted[index] for index in indices] == fit(make_table(x[~test], y[~test])).predict(
        make_table(x[indices])
    )
    assert result.headline.startswith("test set")
    assert "left out" in result.notes[0]
    assert "“2”: not in the test set" in result.notes[1]


def test_headline_names_manual_picks():
    result = evaluate(make_table(*make_arrays((3,))), Recipe(picked=("column 1", "column 3"), picked_axes=(1,)))
    assert result.headline.endswith("hand-picked features and axes")


def test_metrics_match_scikit_learn():
    x, y = make_arrays((1,), count=90, gap=1, seed=3)
    result = evaluate(make_table(x, y == 0), FIXED_RECIPE)
    y_true, y_pred = result.y_true, result.y_pred
    assert_array_equal(result.confusion, metrics.confusion_matrix(y_true, y_pred))
    assert result.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(y_true, y_pred))
    assert result.roc[2] == pytest.approx(metrics.roc_auc_score(y_true, result.decision_scores))
    assert result.threshold_errors["midpoint"] == pytest.approx(1 - result.balanced_accuracy)


def test_interval_matches_wilson():
    result = evaluate(
        replace(make_table(*make_arrays((2,), count=90, gap=0.7)), test_mask=np.arange(90) >= 30), FIXED_RECIPE
    )
    wilson = binomtest(int((result.y_true == result.y_pred).sum()), 60).proportion_ci(method="wilson")
    assert_allclose(result.interval, wilson, atol=1e-6)


def test_interval_counts_groups_once():
    x, y = make_arrays((2,), count=60, gap=0.7)
    single, repeated = (evaluate(make_table(np.repeat(x, n, axis=0), np.repeat(y, n)), FIXED_RECIPE) for n in (1, 5))
    assert repeated.interval == pytest.approx(single.interval)


def test_interval_coverage_on_noise():
    noise = (make_table(*make_arrays((20,), gap=0, seed=seed)) for seed in range(200))
    lows, highs = np.transpose([evaluate(data, FIXED_RECIPE).interval for data in noise])
    assert np.mean((lows <= 1 / 3) & (highs >= 1 / 3)) >= 0.94


def test_percent_never_rounds_to_100():
    assert [format_percent(fraction) for fraction in (0.9999, 1.0)] == ["99.9%", "100.0%"]


@pytest.mark.parametrize("axes", [2, 3])
def test_procrustes_recovers_similarity_transform(axes):
    points = np.random.default_rng(0).normal(size=(20, axes))
    target = 3 * points @ ortho_group.rvs(3, random_state=0)[:axes] + 5
    assert_allclose(align_procrustes(points[15:], points[:15], target[:15]), target[15:])
