"""The stage cache: results are never stale or corrupt, and a change reruns only later stages."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from klgui import Dataset, Recipe, evaluate, fit
from klgui.core.selection.coefficient_scoring import CoefficientScorer
from klgui.core.transforms import kl
from klgui.model.evaluation.cross_validation import evaluate_context
from klgui.model.features.statistics import StatisticsFeatureSet
from klgui.model.fitting.context import FitContext
from klgui.model.model import fit_context
from klgui.model.recipes.recipe import SETTING_NAMES
from klgui.runtime.errors import JobCancelledError
from klgui.runtime.progress import Progress
from tests.model.factories import make_arrays, make_samples

FAMILIES = ["raw", "coefficients", "statistics", "fourier"]
FIXED = Recipe(selection="fuzzy", keep=12, transform="efm", components=6, shrinkage=0.1, classifier="neighbours")
FIXED = FIXED.replace_settings(distance="minkowski", neighbours=3)
CHANGED_SETTINGS = {
    "wavelet": "sym3", "levels": 1, "pooling": "whole", "invariant": True, "basis": ("a", "d"), "nodes_off": ("d",),
    "selection": "forward", "keep": 8, "fuzzifier": 1.2, "transform": "within-class", "components": 3,
    "bandwidth": 1, "shrinkage": 2, "priors": "sample", "dimensions": 1, "alpha": 0.1, "picked_axes": (2,),
    "classifier": "least-squares", "distance": "cosine", "order": 9, "neighbours": 1, "threshold": "spread",
    "propagate": True, "network": True, "pretreatment": "snv", "regressor": "pcr", "kernel_width": 1, "penalty": 1,
}  # fmt: skip


def make_imbalanced_data():
    return make_samples((32,), count=60, gap=0.4).subset([i for i in range(60) if i % 3 or i < 24])


def assert_same_model(model, expected):
    assert model.recipe == expected.recipe
    assert model.node_scores == pytest.approx(expected.node_scores, abs=1e-5)
    assert_allclose(model.scores, expected.scores, atol=1e-4)
    assert_array_equal(model.in_sample_codes, expected.in_sample_codes)


@pytest.mark.parametrize("features", FAMILIES)
def test_every_setting_invalidates_cache(features):
    context, recipe = FitContext(make_imbalanced_data()), FIXED.replace_settings(features=features)
    first = fit_context(context, recipe)
    changes = CHANGED_SETTINGS | {"standardize": not first.recipe.standardize, "picked": first.feature_names[:7]}
    assert {"features", *changes} == set(SETTING_NAMES)
    for name, value in changes.items():
        changed = recipe.replace_settings(**{name: value})
        assert_same_model(fit_context(context, changed), fit(context.data, changed))


@pytest.mark.parametrize("features", FAMILIES)
def test_edited_context_equals_new_data(features):
    context, recipe = FitContext(make_imbalanced_data()), Recipe(features=features)
    evaluate_context(context, recipe)
    relabeled = replace(context.data, target=replace(context.data.target, codes=np.roll(context.data.target.codes, 1)))
    assert_same_model(fit_context(context.with_edits(relabeled, None), recipe), fit(relabeled, recipe))
    excluded = np.arange(len(context.data)) % 5 == 1
    edited, included = context.with_edits(context.data, excluded), context.data.subset(~excluded)
    assert_allclose(fit_context(edited, recipe).scores[~excluded], fit(included, recipe).scores, atol=1e-3)
    assert_array_equal(evaluate_context(edited, recipe).y_pred, evaluate(included, recipe).y_pred)


@pytest.fixture
def calls(monkeypatch):
    """The names of the costly steps, as they run."""
    names = []

    def record_calls(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: (names.append(name), original(*arguments))[1])

    for name in ("compute_class_moments", "compute_node_scores", "compute_fuzzy_scores", "extract_coefficients"):
        record_calls(CoefficientScorer, name)
    record_calls(kl, "solve_kl_transform")
    return names


@pytest.mark.parametrize(
    ("change", "rerun"),
    [
        ({"classifier": "least-squares"}, []),
        ({"dimensions": 1}, []),
        ({"shrinkage": 1}, ["solve_kl_transform"]),
        ({"keep": 9}, ["extract_coefficients", "solve_kl_transform"]),
        (
            {"fuzzifier": 3},
            ["compute_node_scores", "compute_fuzzy_scores", "extract_coefficients", "solve_kl_transform"],
        ),
        (
            {"wavelet": "haar"},
            [
                "compute_class_moments",
                "compute_node_scores",
                "compute_fuzzy_scores",
                "extract_coefficients",
                "solve_kl_transform",
            ],
        ),
    ],
)
def test_only_later_stages_rerun(calls, change, rerun):
    context, recipe = FitContext(make_imbalanced_data()), FIXED.replace_settings(features="coefficients")
    fit_context(context, recipe)
    calls.clear()
    fit_context(context, recipe.replace_settings(**change))
    assert calls == rerun


def test_statistics_are_computed_once(monkeypatch):
    computed, compute_features = [], StatisticsFeatureSet.compute_features
    monkeypatch.setattr(
        StatisticsFeatureSet,
        "compute_features",
        lambda *arguments: (computed.extend(arguments[2]), compute_features(*arguments))[1],
    )
    context, recipe = FitContext(make_imbalanced_data()), FIXED.replace_settings(features="statistics")
    evaluate_context(context, recipe)
    fit_context(
        context.with_edits(
            replace(context.data, target=replace(context.data.target, codes=context.data.target.codes[::-1])), None
        ),
        recipe,
    )
    assert sorted(computed) == list(range(len(context.data)))


@pytest.mark.parametrize("shape", [(40, 36), (33, 40, 3), (700,)])
def test_search_shares_statistics_between_poolings(monkeypatch, shape):
    computed, compute_features = [], StatisticsFeatureSet.compute_features
    monkeypatch.setattr(
        StatisticsFeatureSet,
        "compute_features",
        lambda *arguments: (computed.append(arguments[0]), compute_features(*arguments))[1],
    )
    context = FitContext(make_samples(shape, gap=0))
    trials = fit_context(context, Recipe(levels=3)).search_result.trials
    variants = [trial.recipe for trial in trials if trial.recipe.features == "statistics"]
    assert len(computed) == 1 < len(variants)
    for recipe in variants:
        assert_array_equal(fit_context(context, recipe).get_features(), fit(context.data, recipe).get_features())


@pytest.mark.parametrize("features", FAMILIES)
def test_cancellation_does_not_affect_next_job(features):
    context, progress = FitContext(make_samples((128,), count=20)), Progress()
    recipe = Recipe(features=features, selection="none", transform="covariance", classifier="nearest-mean")
    fit_context(context, recipe, progress)
    progress.request_cancellation()
    assert fit_context(context, recipe.replace_settings(dimensions=5)).scores.shape == (20, 5)


@pytest.mark.parametrize("features", FAMILIES)
def test_cancellation_leaves_cache_consistent(features):
    context, recipe = FitContext(make_imbalanced_data()), FIXED.replace_settings(features=features)

    class CancellingProgress(Progress):
        def __init__(self, checks):
            super().__init__()
            self.remaining_checks = count(checks, -1)

        def check_cancelled(self):
            if next(self.remaining_checks) <= 0:
                self.request_cancellation()
            super().check_cancelled()

    with pytest.raises(JobCancelledError):
        evaluate_context(context, recipe, progress=CancellingProgress(0))
    for checks in range(1, 40, 2):
        with suppress(JobCancelledError):
            evaluate_context(context, recipe, progress=CancellingProgress(checks))
    assert_allclose(evaluate_context(context, recipe).scores, evaluate(context.data, recipe).scores, atol=1e-4)


def test_cancellation_stops_sample_reads():
    images = [np.full((512, 512), index, np.uint8) for index in range(4)]
    data, progress, fetched = Dataset.from_arrays(images * 100, kind="images"), Progress(), []
    batch = data.source.get_batch
    data.source.get_batch = lambda rows: (fetched.extend(rows), progress.request_cancellation(), batch(rows))[2]
    with pytest.raises(JobCancelledError):
        fit(data, Recipe(features="raw"), progress)
    assert len(fetched) < 400


def test_concurrent_jobs_share_context():
    context, recipes = (
        FitContext(make_imbalanced_data()),
        [FIXED.replace_settings(features=name) for name in FAMILIES] * 2,
    )
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda recipe: evaluate_context(context, recipe), recipes))
    for recipe, result in zip(recipes, results, strict=True):
        assert_allclose(result.scores, evaluate(context.data, recipe).scores, atol=1e-4)


@pytest.mark.parametrize("features", FAMILIES)
def test_input_array_is_not_modified(features):
    x, y = make_arrays((32,))
    x = x.astype(np.float32)
    before = x.copy()
    evaluate(Dataset.from_arrays(x, y, kind="signals"), Recipe(features=features, standardize=True))
    assert_array_equal(x, before)
