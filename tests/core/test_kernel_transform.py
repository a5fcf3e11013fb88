"""The kernel K-L transform and the search for interactions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from klgui.core.labels import EncodedLabels
from klgui.core.selection.interactions import find_interaction_terms
from klgui.core.transforms import kernel, kl


def make_rings(row_count=150):
    rng, codes = np.random.default_rng(0), np.arange(row_count) % 3
    x = rng.normal(size=(row_count, 3))
    x *= ((1 + codes + 0.1 * rng.normal(size=row_count)) / np.linalg.norm(x, axis=1))[:, None]
    return x * [1, 10, 100] + 5, codes


def fit_projection(x, codes, axis_numbers=(1, 2), standardize=True):
    scatter = kl.ScatterMatrices(x, EncodedLabels(codes), standardize)
    return kl.truncate_components(kl.solve_kl_transform("kernel", scatter, 0.3), scatter, axis_numbers)


@pytest.mark.parametrize("has_equal_priors", [True, False])
def test_dual_solver_matches_linear_fisher(has_equal_priors):
    labels = EncodedLabels(np.arange(50) % 7 % 3, has_equal_priors)
    x = np.random.default_rng(0).normal(size=(50, 70)) + labels.codes[:, None]
    expected = kl.solve_kl_transform("class-means", kl.ScatterMatrices(x, labels, False), 0.1)
    eigenvalues, dual_weights, _ = kernel.DualFisherSolver(x @ x.T, labels).solve_axes(0.1)
    assert_allclose(eigenvalues, expected.eigenvalues)
    assert_allclose(np.abs(x.T @ dual_weights), np.abs(expected.compute_leading_axes(2)), atol=1e-9)


@pytest.mark.parametrize("axis_numbers", [(1, 2), (2,)])
def test_projection_reproduces_training_scores(axis_numbers):
    x, codes = make_rings()
    projection, scores = fit_projection(x, codes, axis_numbers)
    assert_allclose(projection.project_features(x), scores, atol=1e-7)


@pytest.mark.parametrize("standardize", [True, False])
def test_weights_are_slopes_at_mean(standardize):
    projection, _ = fit_projection(*make_rings(), standardize=standardize)
    above, below = (projection.project_features(projection.mean + step * np.eye(3)) for step in (1e-4, -1e-4))
    assert_allclose(projection.weights, (above - below) / 2e-4, rtol=1e-3, atol=1e-7)


def test_contributions_sum_to_change_from_mean():
    x, codes = make_rings()
    projection, scores = fit_projection(x, codes)
    direction = np.array([0.6, 0.8])
    expected = (scores[2] - projection.project_features(projection.mean[None])[0]) @ direction
    assert projection.kernel.compute_contributions(x[2], direction).sum() == pytest.approx(expected)


def test_center_count_is_bounded(monkeypatch):
    x, codes = make_rings(600)
    _, expected = fit_projection(x, codes)
    monkeypatch.setattr(kernel, "MAX_CENTER_COUNT", 150)
    projection, scores = fit_projection(x, codes)
    assert len(projection.kernel.centers) == 150
    assert abs(np.corrcoef(scores[:, 0], expected[:, 0])[0, 1]) > 0.99
    assert scores[:, 0].std() == pytest.approx(expected[:, 0].std(), rel=0.15)


@pytest.mark.parametrize("columns", [(3, 8), (0, 7, 19), (1, 2, 5, 11)])
def test_parity_term_is_found(columns):
    x = np.random.default_rng(0).random((300, 20)) < 0.4
    assert find_interaction_terms(x, x[:, columns].sum(axis=1) % 2) == [columns]


def test_noise_has_no_term():
    assert find_interaction_terms(np.random.default_rng(0).normal(size=(300, 20)), np.arange(300) % 3) == []
