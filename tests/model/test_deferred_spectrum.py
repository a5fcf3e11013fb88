import pickle

import numpy as np
import pytest
from sklearn.decomposition import PCA

import klgui
from klgui.core.transforms import leading_eigensolver
from klgui.model.fitting.context import FitContext
from klgui.runtime.progress import NULL_PROGRESS
from klgui.ui.state.tasks import fit_final_model

RECIPE = klgui.Recipe(transform="covariance", standardize=False, selection="none", dimensions=3)


def make_table(shape=(500, 600)):
    rng = np.random.default_rng(0)
    return rng.normal(size=shape) + rng.normal(size=(shape[0], 3)) * [3, 2, 1] @ rng.normal(size=(3, shape[1]))


def fit_table(x):
    return klgui.fit(klgui.Dataset.from_arrays(x, kind="table"), RECIPE)


@pytest.mark.parametrize("shape", [(500, 600), (600, 500)])
def test_results_match_the_full_decomposition(shape):
    x = make_table(shape)
    model, reference = fit_table(x), PCA(svd_solver="full").fit(x)
    np.testing.assert_allclose(model.scores, reference.transform(x)[:, :3], atol=1e-9)
    np.testing.assert_allclose(model.eigenvalues, reference.explained_variance_[: min(len(x) - 1, 500)])
    assert model.alpha == pytest.approx(reference.explained_variance_ratio_[:3].sum(), rel=1e-12)


def test_fit_needs_no_full_decomposition(monkeypatch):
    monkeypatch.delattr(leading_eigensolver, "SymmetricEigensolver")
    assert fit_table(make_table()).scores.shape == (500, 3)


def test_spectrum_ignores_later_changes_to_the_input():
    x = make_table()
    model = fit_table(x)
    x *= 2
    np.testing.assert_array_equal(model.eigenvalues, fit_table(make_table()).eigenvalues)


def test_spectrum_is_saved(tmp_path):
    model = fit_table(make_table())
    klgui.save_model(model, tmp_path / "a.klgui")
    np.testing.assert_array_equal(klgui.load_model(tmp_path / "a.klgui").eigenvalues, model.eigenvalues)


def test_spectrum_is_pickled():
    projection = fit_table(make_table()).pipeline.projection
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(projection)).eigenvalues, projection.eigenvalues)


def test_window_computes_the_spectrum_on_the_worker(monkeypatch):
    context = FitContext(klgui.Dataset.from_arrays(make_table(), kind="table"))
    model = fit_final_model(context, RECIPE, NULL_PROGRESS).model
    monkeypatch.delattr(leading_eigensolver, "SymmetricEigensolver")
    assert len(model.eigenvalues) == 499
