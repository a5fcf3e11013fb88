"""Degenerate data under recipes drawn from every method."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from klgui import Dataset, Recipe, evaluate, fit
from klgui.model import explanation
from klgui.model.recipes.setting_table import SETTINGS
from tests.model.factories import make_arrays

pytestmark = pytest.mark.filterwarnings("error")
METHODS = ("features", "selection", "transform", "priors", "classifier", "distance", "threshold")


def with_first_value(x, value):
    x = x.copy()
    x.reshape(len(x), -1)[:, 0] = value
    return x


def with_missing_values(x):
    return np.where(np.arange(x.size).reshape(x.shape) % 37 == 0, np.nan, x)


CHANGES = {
    "constant": lambda x, y: (with_first_value(x, 7), y),
    "repeated": lambda x, y: (np.repeat(x, 2, axis=1), y),
    "no spread": lambda x, y: (with_first_value(x, 30 * y), y),
    "class of one": lambda x, y: (x, [*y[:-1], 9]),
    "gaps": lambda x, y: (with_missing_values(x), y),
    "empty column": lambda x, y: (with_first_value(x, np.nan), y),
    "some labels": lambda x, y: (x, [None] * 5 + y[5:].tolist()),
    "offset": lambda x, y: (x + 1e9, y),
    "tiny": lambda x, y: (x * 1e-20, y),
    "huge": lambda x, y: (x * 1e20, y),
    "integers": lambda x, y: ((x * 3).astype(np.int8), y),
    "copies": lambda x, y: (np.repeat(x, 2, axis=0), np.repeat(y, 2)),
}


def draw_recipe(rng):
    return Recipe(keep=12, **{name: str(rng.choice(list(SETTINGS[name].choices))) for name in METHODS})


def assert_model_consistent(data, recipe):
    model, result = fit(data, recipe), evaluate(data, recipe)
    tolerance = 1e-3 * np.abs(model.scores).max()
    assert np.isfinite([*model.scores.flat, *result.scores.flat, *result.confidence, *result.interval]).all()
    assert_allclose(model.transform(data), model.scores, atol=tolerance)
    assert_allclose(fit(data, model.recipe).scores, model.scores, atol=tolerance)
    attribution = explanation.compute_attribution(
        model.pipeline, data, 1, explanation.get_axis_direction(model.pipeline, 0)
    )
    assert_allclose(attribution.sum(), model.scores[1, 0], atol=tolerance)


@pytest.mark.parametrize(("seed", "change"), list(enumerate(CHANGES)))
@pytest.mark.parametrize(
    ("kind", "shape"), [("table", (6,)), ("table", (200,)), ("signals", (33,)), ("images", (9, 8))]
)
def test_degenerate_values(kind, shape, seed, change):
    x, y = CHANGES[change](*make_arrays(shape, count=30, classes=2 + seed % 2, gap=5))
    x.flags.writeable = False
    data = Dataset.from_arrays(x, y, kind=kind)
    assert_model_consistent(data, draw_recipe(np.random.default_rng([seed, *shape])))
    fixed_recipe = Recipe(features="raw" if kind == "table" else "coefficients", shrinkage=0.3)
    assert evaluate(data, fixed_recipe).balanced_accuracy > 0.9


@pytest.mark.parametrize("features", ["raw", "coefficients", "statistics", "fourier"])
@pytest.mark.parametrize(
    ("kind", "shape"), [("signals", (1,)), ("signals", (3, 2)), ("images", (1, 9)), ("images", (5, 4, 3))]
)
def test_samples_shorter_than_filter(kind, shape, features):
    data = Dataset.from_arrays(*make_arrays(shape, count=18), kind=kind)
    assert_model_consistent(data, Recipe(features=features, wavelet="db10", levels=9, selection="none", shrinkage=0.1))


@pytest.mark.parametrize("features", ["raw", "coefficients", "statistics", "fourier"])
def test_mixed_shapes_with_repeated_samples(features):
    x, y = make_arrays((16, 14), count=24)
    data = Dataset.from_arrays([image[: 16 - i % 4] for i, image in enumerate(x)], y, kind="images")
    indices = np.random.default_rng(0).integers(0, 24, 30)
    assert_model_consistent(data.subset(indices), Recipe(features=features, keep=20, shrinkage=0.1))


@pytest.mark.parametrize("transform", SETTINGS["transform"].choices)
def test_two_samples(transform):
    data = Dataset.from_arrays([[1.0, 2], [3, 1]], ["a", "b"], kind="table")
    assert fit(data, Recipe(transform=transform)).predict(data) == ["a", "b"]


def test_five_hundred_classes():
    data = Dataset.from_arrays(*make_arrays((16,), count=1500, classes=500, gap=5), kind="table")
    result = evaluate(data, Recipe(selection="none", shrinkage=0.1, classifier="nearest-mean"))
    assert result.balanced_accuracy > 0.99
    assert result.chance == 1 / 500
