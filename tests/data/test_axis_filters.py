"""Baselines, smoothing and derivatives use the positions on the axis."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import savgol_filter

from klgui import Dataset
from klgui.data.options import Preparation
from klgui.data.preparing import prepare_dataset
from klgui.data.schema import InputSchema

UNEVEN_AXIS = np.r_[np.arange(0, 60.0), np.arange(60, 200, 3.5)]
AXES = {
    "uneven": UNEVEN_AXIS,
    "descending": np.arange(200, 0, -2.0),
    "uneven descending": UNEVEN_AXIS[::-1],
    "repeated": np.repeat(np.arange(0, 200.0, 4), 3),
}


@pytest.fixture(params=AXES)
def axis(request):
    return AXES[request.param]


def prepare_spectrum(values, axis, **steps):
    return prepare_dataset(replace(Dataset.from_arrays([values], kind="signals"), axis=axis), Preparation(**steps))


@pytest.mark.parametrize("derivative", [0, 1, 2])
def test_filter_is_exact_for_quadratic(axis, derivative):
    polynomial = np.polynomial.Polynomial([3, -2, 0.05])
    actual = prepare_spectrum(polynomial(axis), axis, smoothing=9, derivative=derivative).sample(0)
    assert_allclose(actual, polynomial.deriv(derivative)(axis), atol=1e-7)


def test_baseline_is_polynomial_of_position(axis):
    assert_allclose(prepare_spectrum(5 + 0.1 * axis, axis, baseline=1).sample(0), 0, atol=1e-9)


def test_window_with_two_positions_gives_slope():
    axis = np.repeat([0.0, 1, 3, 7], 2)
    assert_allclose(prepare_spectrum(2 * axis, axis, smoothing=3, derivative=1).sample(0), 2)


def test_rounded_uniform_axis_changes_only_scale(rng):
    values, axis = rng.normal(size=101), np.linspace(1000, 1385.7, 101).round(1)
    expected = savgol_filter(values, 11, 2, deriv=2) / 3.857**2
    assert_allclose(prepare_spectrum(values, axis, derivative=2).sample(0), expected)


@pytest.mark.parametrize("filters_use_axis", [True, False])
@pytest.mark.parametrize("new_steps", [{}, {"derivative": 1}])
def test_new_data_is_filtered_on_training_axis(axis, filters_use_axis, new_steps):
    training = prepare_spectrum(axis**2, axis, derivative=1, filters_use_axis=filters_use_axis)
    schema = InputSchema.from_dataset(training)
    for data in (
        prepare_spectrum(axis[::-1] ** 2, axis[::-1], **new_steps),
        prepare_spectrum(axis**2, None, **new_steps),
    ):
        conformed = schema.conform_dataset(data)
        assert_allclose(conformed.sample(0), training.sample(0), atol=1e-7)
        assert schema.conform_dataset(conformed) is conformed
