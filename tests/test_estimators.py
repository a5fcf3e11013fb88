import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import klgui
from klgui.estimators import KLClassifier, KLTransformer


@pytest.fixture
def table():
    y = np.arange(60) % 3
    return np.random.default_rng(0).normal(size=(60, 4)) + 3 * np.eye(4)[y], y


def run_python(source):
    return subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=False)


@pytest.mark.parametrize("estimator_type", [KLClassifier, KLTransformer])
def test_sklearn_conformance(estimator_type):
    results = check_estimator(estimator_type(), on_skip=None, on_fail=None)
    assert [(result["check_name"], result["exception"]) for result in results if result["status"] == "failed"] == []


def test_transformer_matches_library(table):
    expected = klgui.fit(klgui.Dataset.from_arrays(*table, kind="table"), klgui.Recipe(transform="efm")).scores
    np.testing.assert_allclose(clone(KLTransformer(transform="efm")).fit_transform(*table), expected, atol=1e-9)


def test_grid_search_sets_transform(table):
    pipeline = make_pipeline(KLTransformer(), LogisticRegression())
    search = GridSearchCV(pipeline, {"kltransformer__transform": ["covariance"]}, cv=2).fit(*table)
    assert search.best_estimator_[0].recipe_.transform == "covariance"
    assert search.best_score_ > 0.85


def test_data_frame_keeps_column_names(table):
    frame = pd.DataFrame(table[0], columns=list("abcd"))
    transformer = KLTransformer(picked=("a", "c")).set_output(transform="pandas").fit(frame, table[1])
    assert transformer.pipeline_.feature_names == ["a", "c"]
    assert list(transformer.transform(frame).columns) == ["KL1", "KL2"]


def test_many_classes_keep_their_labels():
    labels = np.repeat(np.arange(12) * -5, 6)
    x = labels[:, None] + np.random.default_rng(0).normal(0, 0.1, (72, 3))
    np.testing.assert_array_equal(KLClassifier().fit(x, labels).predict(x), labels)


def test_decision_function_ranks_samples(table):
    x, is_first = table[0], table[1] == 0
    assert roc_auc_score(is_first[30:], KLClassifier().fit(x[:30], is_first[:30]).decision_function(x[30:])) > 0.95


def test_images_of_unequal_size_survive_pickling():
    rng, labels = np.random.default_rng(0), np.array(["noise", "stripes"] * 8)
    images = [rng.normal(size=(16 + index, 16)) + 4 * (index % 2) * (np.arange(16) % 2) for index in range(16)]
    classifier = KLClassifier("images", features="statistics").fit(images[:12], labels[:12])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(classifier)).predict(images[12:]), labels[12:])


def test_invalid_setting_is_refused_by_fit(table):
    with pytest.raises(klgui.InputError, match="keep cannot be -1"):
        KLClassifier(keep=-1).fit(*table)


def test_unknown_setting_is_refused():
    with pytest.raises(TypeError, match="wavelets"):
        KLClassifier(wavelets="haar")


def test_import_error_names_install_command():
    result = run_python("import sys; sys.modules['sklearn'] = None; import klgui.estimators")
    assert "ImportError" in result.stderr
    assert "pip install scikit-learn" in result.stderr
