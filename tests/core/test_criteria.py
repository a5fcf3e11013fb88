from itertools import combinations

import numpy as np
import pytest
from numpy.linalg import det, inv
from numpy.testing import assert_allclose
from sklearn.feature_selection import f_classif

from klgui.core import fuzzy
from klgui.core.labels import EncodedLabels
from klgui.core.moments import compute_moments
from klgui.core.selection.criteria import SINGULAR_SHRINKAGE, compute_separability
from klgui.core.selection.feature_selection import compute_fisher_ratios, run_forward_selection, select_top_indices
from klgui.core.transforms.kl import ScatterMatrices
from tests.core.oracles import compute_class_means, compute_priors, fuzzy_f, make_blobs, scatters

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("equal_priors", [True, False])
def test_criteria_match_formulas(equal_priors):
    x, y = make_blobs((12, 20, 9, 30), 3)
    (sw, sb), means, weights = scatters(x, y, equal_priors), compute_class_means(x, y), compute_priors(y, equal_priors)
    pairs, pair_weights = [], []
    for i, j in combinations(range(4), 2):
        a, b, gap = np.cov(x[y == i].T), np.cov(x[y == j].T), means[i] - means[j]
        overlap = gap @ inv((a + b) / 2) @ gap / 8 + np.log(det((a + b) / 2) / np.sqrt(det(a) * det(b))) / 2
        pairs.append([overlap, np.trace(inv(a) @ b + inv(b) @ a) / 2 - 3 + gap @ (inv(a) + inv(b)) @ gap / 2])
        pair_weights.append(weights[i] * weights[j])
    bhattacharyya, divergence = np.average(pairs, axis=0, weights=pair_weights)
    assert compute_separability(x, EncodedLabels(y, equal_priors), 1.7) == pytest.approx(
        {
            "J1": np.trace(sw + sb),
            "J2": np.trace(inv(sw) @ sb),
            "J3": np.log(det(sb) / det(sw)),
            "J4": np.trace(sb) / np.trace(sw),
            "J5": det(sw + sb) / det(sw),
            "bhattacharyya": bhattacharyya,
            "divergence": divergence,
            "fuzzy": fuzzy_f(x, y, 1.7, equal_priors),
        }
    )


def test_singular_within_scatter_is_regularized():
    x, y = make_blobs((6, 8), 40)
    sw, sb = scatters(x / x.std(axis=0, ddof=1), y)
    scores = compute_separability(x, EncodedLabels(y))
    assert_allclose(scores["J2"], np.trace(inv(sw + SINGULAR_SHRINKAGE * np.trace(sw) / 14 * np.eye(40)) @ sb))


def test_undefined_criteria_have_reasons():
    x, y = make_blobs((6, 8), 40)
    scores = compute_separability(x, EncodedLabels(y))
    undefined = {name for name, value in scores.items() if np.isnan(value)}
    assert undefined == set(scores.reasons) == {"J3", "bhattacharyya", "divergence"}


def test_rounding_error_is_not_variance():
    y = np.arange(300) % 3
    scores = compute_separability(np.array([[0.1], [0.7], [1 / 3]])[y], EncodedLabels(y))
    assert scores.reasons["J4"].code == "zero_within_scatter"
    assert scores["J2"] == pytest.approx(1 / SINGULAR_SHRINKAGE)


def test_memberships_at_zero_distance():
    means = np.array([[0.0], [0], [3]])
    expected = [[0.5, 0.5, 0], [0, 0, 1], [4 / 9, 4 / 9, 1 / 9]]
    assert_allclose(fuzzy.compute_memberships(np.array([[0.0], [3], [1]]), means), expected)


@pytest.mark.parametrize(("fuzzifier", "equal_priors"), [(2, True), (1.3, False)])
def test_fuzzy_feature_scores_match_formula(fuzzifier, equal_priors):
    x, y = make_blobs((100, 150, 50), 530)
    with_constant = np.column_stack([x, np.full(300, 0.1)])
    scores = fuzzy.compute_fuzzy_feature_scores(
        with_constant, compute_moments(with_constant, EncodedLabels(y, equal_priors)), fuzzifier
    )
    assert_allclose(scores, [*(fuzzy_f(z[:, None], y, fuzzifier, equal_priors) for z in x.T), 1 / 3], atol=1e-4)


def test_fisher_ratios_match_anova():
    x, y = make_blobs((20, 20, 20), 9)
    moments = compute_moments(x, EncodedLabels(y))
    ratios = compute_fisher_ratios((moments.between_factor**2).sum(axis=0), moments.within_variance)
    assert_allclose(ratios * 30, f_classif(x, y)[0])


def test_ties_go_to_lower_index():
    assert select_top_indices(np.array([1.0, 3, 2, 3, 2]), 3).tolist() == [1, 3, 2]


@pytest.mark.parametrize("feature_count", [10, 60])
def test_forward_selection_matches_brute_force(feature_count):
    x, y = make_blobs((15, 12, 18), feature_count, gap=0.7)
    sw, sb = scatters(x / x.std(axis=0, ddof=1), y)
    sw += (feature_count > len(x)) * SINGULAR_SHRINKAGE * np.trace(sw) / len(x) * np.eye(feature_count)
    selected = []

    def compute_j2_with(column):
        block = np.ix_([*selected, column], [*selected, column])
        return np.trace(inv(sw[block]) @ sb[block])

    for _ in range(6):
        selected.append(max(set(range(feature_count)) - set(selected), key=compute_j2_with))
    assert run_forward_selection(ScatterMatrices(x, EncodedLabels(y), True), 6).tolist() == selected


def test_forward_selection_skips_duplicates():
    x, y = make_blobs((30, 30, 30, 30), 3)
    assert sorted(run_forward_selection(ScatterMatrices(np.tile(x, 3), EncodedLabels(y), True), 3) % 3) == [0, 1, 2]
