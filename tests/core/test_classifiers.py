import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier

from klgui.core.classifiers.decision_rules import DISTANCE_METRICS, MAX_MINKOWSKI_ORDER, fit_classifier
from klgui.core.labels import EncodedLabels
from tests.core.oracles import compute_class_means, compute_priors, make_blobs

pytestmark = pytest.mark.filterwarnings("error")
X, Y = make_blobs((30, 12, 50), 4, gap=0.8)
QUERIES = 2 * np.random.default_rng(1).normal(size=(200, 4))


def compute_distances(points, name):
    return cdist(QUERIES, points, name, **({"p": 3} if name == "minkowski" else {}))


@pytest.mark.parametrize("distance", DISTANCE_METRICS)
def test_nearest_mean_matches_scipy(distance):
    rule = fit_classifier("nearest-mean", X, EncodedLabels(Y), distance)
    assert_array_equal(
        rule.predict_codes(QUERIES), compute_distances(compute_class_means(X, Y), distance).argmin(axis=1)
    )


@pytest.mark.parametrize("distance", DISTANCE_METRICS)
def test_nearest_neighbor_matches_scipy(distance):
    rule = fit_classifier("neighbours", X, EncodedLabels(Y), distance)
    assert_array_equal(rule.predict_codes(QUERIES), Y[compute_distances(X, distance).argmin(axis=1)])


@pytest.mark.parametrize("equal_priors", [False, True])
def test_knn_vote_weights(equal_priors):
    y = (Y == 1).astype(int)
    votes = KNeighborsClassifier(5).fit(X, y).predict_proba(QUERIES) / (np.bincount(y) if equal_priors else 1)
    rule = fit_classifier("neighbours", X, EncodedLabels(y, equal_priors), neighbours=5)
    assert_array_equal(rule.predict_codes(QUERIES), votes.argmax(axis=1))


def test_knn_tie_goes_to_nearer_neighbor():
    rule = fit_classifier("neighbours", np.array([[0.0], [1]]), EncodedLabels(np.array([0, 1])), neighbours=9)
    assert rule.predict_codes(np.array([[0.4], [0.6]])).tolist() == [0, 1]


@pytest.mark.parametrize("equal_priors", [True, False])
def test_least_squares_matches_weighted_regression(equal_priors):
    weights = (compute_priors(Y, equal_priors) / np.bincount(Y))[Y]
    expected = LinearRegression().fit(X, np.eye(3)[Y], weights).predict(QUERIES).argmax(axis=1)
    assert_array_equal(
        fit_classifier("least-squares", X, EncodedLabels(Y, equal_priors)).predict_codes(QUERIES), expected
    )


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("name", "value"), [("midpoint", 6), ("weighted", 14 / 3), ("spread", 2 + 8 * 10 / 12)])
def test_thresholds_on_either_side(name, value, sign):
    scores, y = sign * np.array([[0.0], [1], [3], [4], [9], [11]]), np.array([0, 0, 0, 0, 1, 1])
    rule = fit_classifier("threshold", scores, EncodedLabels(y), threshold=name)
    assert rule.thresholds[name] == pytest.approx(sign * value)
    assert rule.predict_codes(sign * (value + np.array([[-0.01], [0.01]]))).tolist() == [0, 1]


@pytest.mark.parametrize("scale", [1e-40, 1e40])
@pytest.mark.parametrize("name", ["nearest-mean", "neighbours", "least-squares"])
def test_scale_invariance_at_maximum_order(name, scale):
    unscaled, scaled = (
        fit_classifier(name, X * factor, EncodedLabels(Y), "minkowski", MAX_MINKOWSKI_ORDER).predict_codes(
            QUERIES * factor
        )
        for factor in (1, scale)
    )
    assert_array_equal(unscaled, scaled)


@pytest.mark.parametrize("distance", ["euclidean", "cosine"])
def test_knn_in_high_dimensions(distance):
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    x, queries = rng.normal(size=(200, 30)) + 0.2 * y[:, None], rng.normal(size=(80, 30))
    expected = KNeighborsClassifier(5, metric=distance).fit(x, y).predict(queries)
    rule = fit_classifier("neighbours", x, EncodedLabels(y), distance, neighbours=5)
    assert_array_equal(rule.predict_codes(queries), expected)
