from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from klgui import Dataset, InputError, Recipe, fit
from klgui.model import explanation
from klgui.model.comparison.analysis import compare_classes
from klgui.model.fitting.context import FitContext
from klgui.model.model import fit_context
from tests.core import oracles
from tests.model.factories import KINDS, make_arrays, make_samples

pytestmark = pytest.mark.filterwarnings("error")
FIXED_RECIPE = Recipe(shrinkage=0.3, classifier="nearest-mean")


@pytest.mark.parametrize("features", ["raw", "coefficients", "statistics", "fourier"])
@pytest.mark.parametrize("shape", [(45,), (19, 22, 3)])
def test_attribution_sums_to_score(shape, features):
    model = fit(make_samples(shape), FIXED_RECIPE.replace_settings(features=features, wavelet="bior2.2", keep=20))
    new_data = make_samples(shape, seed=1, count=3)
    for direction in (
        explanation.get_axis_direction(model.pipeline, 1),
        explanation.get_class_direction(model.pipeline, 2),
    ):
        attribution = explanation.compute_attribution(model.pipeline, new_data, 2, direction)
        assert attribution.shape == shape[:2]
        assert_allclose(attribution.sum(), model.transform(new_data)[2] @ direction, atol=1e-3)


def make_defect_data(shape, starts, seed):
    """Every second sample has a patch of strong stripes, an eighth of its size along each axis."""
    x, regions = np.random.default_rng(seed).normal(size=(len(starts), *shape)), []
    for index, start in enumerate(starts):
        regions.append(tuple(slice(first, first + size // 8) for first, size in zip(start, shape, strict=True)))
        x[index][regions[-1]] += index % 2 * 6 * np.cos(np.arange(shape[-1] // 8) * 2.0)
    return Dataset.from_arrays(x, np.arange(len(x)) % 2, kind=KINDS[len(shape)]), regions


@pytest.mark.parametrize("features", ["coefficients", "statistics"])
@pytest.mark.parametrize("shape", [(256,), (64, 64)])
def test_attribution_locates_defect(shape, features):
    starts = np.random.default_rng(0).integers(0, shape[0] * 7 // 8, (44, len(shape)))
    if features == "coefficients":  # coefficients depend on position
        starts[:] = starts[0]
    recipe = FIXED_RECIPE.replace_settings(features=features, wavelet="haar", selection="fuzzy", keep=40)
    model = fit(make_defect_data(shape, starts[:40], 1)[0], recipe)
    new_data, regions = make_defect_data(shape, starts[40:], 2)
    for index in (1, 3):
        attribution = explanation.compute_attribution(
            model.pipeline, new_data, index, explanation.get_class_direction(model.pipeline, 1)
        )
        assert attribution[regions[index]].max() == attribution.max()
        assert attribution[regions[index]].mean() > 3 * attribution.mean() > 0


@pytest.fixture(scope="module")
def burst_model():
    """Fitted on signals at 1 kHz, of which one class has a 310 Hz burst from 0.10 s to 0.12 s."""
    x, y = make_arrays((256,), classes=2, gap=0)
    x[y == 1, 100:120] += 4 * np.sin(2 * np.pi * 0.31 * np.arange(20))
    data = replace(Dataset.from_arrays(x, y, kind="signals"), spacing=1e-3, unit="s")
    return fit(data, FIXED_RECIPE.replace_settings(features="coefficients", levels=2, basis=("a", "da", "dd"), keep=8))


def test_discriminative_band_is_named_in_hertz(burst_model):
    low, high = next(finding.band for finding in compare_classes(burst_model.data).findings if finding.band)
    assert 250 <= low < 310 < high <= 375


def test_mean_attribution_locates_burst(burst_model):
    attribution = explanation.compute_mean_attribution(burst_model)
    assert attribution[96:124].sum() > 0.9 * attribution.sum()
    assert explanation.describe_peak_interval(burst_model.pipeline, attribution).startswith(("0.09", "0.1"))


@pytest.mark.parametrize("value", [0.0, 1.0])
def test_flat_attribution_has_no_peak(burst_model, value):
    assert explanation.describe_peak_interval(burst_model.pipeline, np.full(256, value)) is None


def test_peak_interval_uses_spectral_axis(burst_model):
    spectra = replace(burst_model.data, axis=np.linspace(4000, 400, 256), spacing=None, unit="1/cm")
    band = (np.arange(256) // 25 == 4).astype(float)
    description = explanation.describe_peak_interval(fit(spectra, FIXED_RECIPE).pipeline, band)
    assert description == "2588 to 2249 1/cm, with 100% of the evidence"


@pytest.mark.parametrize("features", ["raw", "coefficients"])
def test_reconstruction_error_equals_discarded_eigenvalues(features):
    recipe = Recipe(features=features, selection="none", transform="covariance", dimensions=4)
    model = fit(make_samples((8, 16), count=15), recipe)
    results = [explanation.reconstruct_sample(model, index) for index in range(15)]
    assert_allclose(sum(result.squared_error for result in results) / 14, model.eigenvalues[4:].sum(), rtol=1e-6)
    assert_allclose(((results[0].original - results[0].reconstructed) ** 2).sum(), results[0].squared_error, rtol=1e-4)
    assert_allclose(np.linalg.norm(explanation.synthesize_axis(model.pipeline, 0)), 1, rtol=1e-6)


def test_oblique_axes_have_no_reconstruction():
    assert (
        explanation.reconstruct_sample(fit(make_samples((8,)), FIXED_RECIPE.replace_settings(features="raw")), 0)
        is None
    )


def test_node_responses_match_oracle():
    x, y = make_arrays((12, 16))
    context = FitContext(Dataset.from_arrays(x, y, kind="images"), excluded=y == 2)
    model = fit_context(context, FIXED_RECIPE.replace_settings(features="coefficients", wavelet="db2", levels=2))
    responses = (
        explanation.compute_node_response(model.pipeline, context.data, 3, "hv"),
        explanation.compute_class_response(model, 1, "hv"),
    )
    for values, image in zip(responses, (x[3], x[y == 1].mean(axis=0)), strict=True):
        assert_allclose(values, oracles.packets(image[..., None], "db2", 2)["hv"][..., 0], atol=1e-5)
    with pytest.raises(InputError, match="“2” has no sample"):
        explanation.compute_class_response(model, 2, "hv")


def test_plot_axes_skip_singleton_class():
    y = np.arange(90) % 3
    x = np.random.default_rng(0).normal(size=(90, 6)) + 4 * np.eye(6)[y]
    balanced = fit(Dataset.from_arrays(x, y, kind="table"))
    with_singleton = Dataset.from_arrays(np.vstack([x, 60 * np.eye(6)[5]]), [*y, 3], kind="table")
    assert explanation.choose_plot_axes(balanced) == (0, 1)
    assert explanation.choose_plot_axes(fit(with_singleton, Recipe(selection="none"))) == (1, 2)


def fit_fourier_model(envelope):
    """Fit to noise, to which one class adds a tone between two frequency bins, multiplied by `envelope`."""
    y = np.arange(40) % 2
    x = np.random.default_rng(0).normal(size=(40, 1000)) + y[:, None] * envelope * np.sin(0.65 * np.arange(1000))
    return fit(Dataset.from_arrays(x, y, kind="signals"), FIXED_RECIPE.replace_settings(features="fourier", keep=10))


def test_fourier_attribution_of_steady_tone_is_flat():
    sums = explanation.compute_mean_attribution(fit_fourier_model(1)).reshape(10, -1).sum(axis=1)
    assert_allclose(sums, sums.mean(), rtol=0.2)


def test_fourier_features_claim_no_interval():
    model = fit_fourier_model(2 * (np.arange(1000) // 100 == 4))
    attribution = explanation.compute_mean_attribution(model)
    assert attribution.argmax() // 100 == 4
    assert explanation.describe_peak_interval(model.pipeline, attribution) is None
