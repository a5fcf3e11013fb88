from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import klgui
from klgui.core.network.transformer import VisionTransformer
from klgui.model.defects import patch_detector
from tests.data.make_examples import generate_fabric

SAVED_DIRECTORY = Path(__file__).parents[1] / "model/saved/2/image-models"


def create_fabric(kinds, seed=0, gain=None):
    rng = np.random.default_rng(seed)
    images = np.array([generate_fabric(rng, kind, 96) for kind in kinds])
    return klgui.Dataset.from_arrays(images if gain is None else images.astype(np.uint16) * gain, kind="images")


@pytest.mark.parametrize("gain", [None, 16])
def test_defect_is_found(weights_directory, gain):
    model = klgui.fit_defect_model(create_fabric(["good"] * 12, gain=gain), network=weights_directory)
    good_score, defect_score = model.score_samples(create_fabric(["good", "cut"], 1, gain))
    assert good_score < 1 < defect_score
    assert np.median(model.heldout_scores) == pytest.approx(0.5, abs=0.1)


def test_network_changes_maps(weights_directory):
    good, new = create_fabric(["good"] * 6), create_fabric(["cut"], 1)
    plain, merged = (
        klgui.fit_defect_model(good, network).compute_anomaly_maps(new)[0] for network in (False, weights_directory)
    )
    assert merged.shape == (96, 96)
    assert np.abs(merged - plain).max() > 0.1


def test_each_good_image_is_embedded_once(weights_directory, monkeypatch):
    calls, compute_tokens = [], VisionTransformer.compute_tokens
    monkeypatch.setattr(VisionTransformer, "compute_tokens", lambda *args: calls.append(1) or compute_tokens(*args))
    monkeypatch.setattr(patch_detector, "_BANK_IMAGES_PER_FOLD", 1)
    klgui.fit_defect_model(create_fabric(["good"] * 8, 7), weights_directory)
    assert len(calls) == 8


def test_released_model_keeps_scores():
    with np.load(SAVED_DIRECTORY / "defects-network.npz") as expected:
        data = klgui.Dataset.from_arrays(expected["samples"], kind="images")
        scores = klgui.load_model(SAVED_DIRECTORY / "defects-network.klgui").score_samples(data)
        assert_allclose(scores, expected["scores"], rtol=1e-2)
