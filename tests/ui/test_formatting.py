import numpy as np
import pytest

from klgui import Dataset, Recipe, fit
from klgui.data.kinds import DataKind
from klgui.data.options import Preparation
from klgui.ui.formatting import (
    format_data_summary,
    format_pipeline_summary,
    format_recipe_summary,
    list_preparation_steps,
)


@pytest.mark.parametrize(
    ("shape", "kind", "expected"),
    [
        ((1, 4, 6), "images", "1 image of 6 × 4"),
        ((2, 4, 6, 3), "images", "2 images of 6 × 4, 3 channels"),
        ((2, 1000), "signals", "2 signals of 1,000 values"),
        ((3, 1), "table", "3 rows of 1 column"),
    ],
)
def test_data_summary(shape, kind, expected):
    data = Dataset.from_arrays(np.random.default_rng(0).random(shape), kind=kind)
    assert format_data_summary(data) == expected


@pytest.mark.parametrize(("distance", "is_named"), [("euclidean", False), ("minkowski", True)])
def test_recipe_summary_omits_euclidean_distance(distance, is_named):
    summary = format_recipe_summary(Recipe(classifier="nearest-mean", distance=distance))
    assert (distance in summary.lower()) == is_named


@pytest.mark.parametrize("invariant", [False, True])
def test_recipe_summary_reports_invariance(invariant):
    summary = format_recipe_summary(Recipe(features="statistics", levels=5, invariant=invariant))
    assert summary.endswith("depth 5, invariant" if invariant else "depth 5")


@pytest.mark.parametrize(
    ("transform", "standardize", "expected"),
    [
        ("covariance", None, ["correlation matrix"]),
        ("class-means", None, ["standardised"]),
        ("covariance", False, []),
    ],
)
def test_summaries_report_standardization(transform, standardize, expected):
    data = Dataset.from_arrays(np.random.default_rng(0).random((20, 3)), np.arange(20) % 2, kind="table")
    model = fit(data, Recipe(transform=transform, standardize=standardize))
    for summary in (format_pipeline_summary(model), format_recipe_summary(model.recipe)):
        assert [term for term in ("correlation matrix", "standardised") if term in summary][:1] == expected


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (DataKind.IMAGES, ["tiles of 32 px", "z-score"]),
        (DataKind.SIGNALS, ["range 900 to 1800", "baseline of degree 0", "SNV", "z-score"]),
        (DataKind.TABLE, []),
    ],
)
def test_preparation_steps_apply_to_the_kind(kind, expected):
    preparation = Preparation(tile=32, axis_range=(900, 1800), baseline=0, snv=True, normalize="standard")
    assert list_preparation_steps(preparation, kind) == expected
