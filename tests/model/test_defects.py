from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

import klgui
from klgui.core.defects.heat_map import HeatMap
from klgui.core.defects.scorer import estimate_limits
from klgui.model.defects import tiling
from klgui.runtime.errors import JobCancelledError
from klgui.runtime.progress import Progress
from tests.data.make_examples import generate_fabric

SAVED_DIRECTORY = Path(__file__).parent / "saved/2/image-models"


def make_dataset(images, **fields):
    return replace(klgui.Dataset.from_arrays(images, kind="images"), **fields)


def generate_images(kinds, seed=0, size=96):
    rng = np.random.default_rng(seed)
    return [generate_fabric(rng, kind, size) for kind in kinds]


def generate_board(rng, missing_index=None):
    """Return an aligned part with a pad at every other one of nine positions."""
    image = rng.normal(60, 4, (96, 96))
    for index in set(range(0, 9, 2)) - {missing_index}:
        top, left = 12 + 28 * np.array(divmod(index, 3)) + rng.integers(-1, 2)
        image[top : top + 14, left : left + 14] += 120
    return image.astype(np.uint8)


@pytest.fixture(scope="module")
def model():
    return klgui.fit_defect_model(make_dataset(generate_images(["good"] * 16), spacing=2.0, unit="µm"))


def test_limit_separates_defects(model):
    scores = model.score_samples(make_dataset(generate_images(["cut", "stain", "worn"] + ["good"] * 10, 1)))
    assert (scores[:3] > 1).all() and (scores[3:] > 1).sum() <= 1


def test_partial_cells_raise_no_alarms():
    textures = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(40, 98, 98)), 1.2, axes=(1, 2))
    model = klgui.fit_defect_model(make_dataset(textures[:20, :96, :96]))
    assert (model.score_samples(make_dataset(textures[20:, :96])) > 1).sum() <= 4


def test_map_peaks_at_defect(model):
    (image,) = generate_images(["good"], 2, 131)
    image[90:98, 30:38] = 255
    data = make_dataset([image[:, :117]])
    (anomaly_map,) = model.compute_anomaly_maps(data)
    assert anomaly_map.shape == (131, 117) and anomaly_map.max() == model.score_samples(data)[0]
    assert_allclose(np.unravel_index(anomaly_map.argmax(), anomaly_map.shape), (94, 34), atol=10)


def test_missing_part_is_found():
    rng = np.random.default_rng(0)
    model = klgui.fit_defect_model(make_dataset([generate_board(rng) for _ in range(12)]))
    complete, incomplete = model.find_defects(make_dataset([generate_board(rng), generate_board(rng, 4)]))
    assert complete == []
    assert_allclose((incomplete[0].x, incomplete[0].y), 47, atol=12)


def test_defect_in_one_16_bit_channel():
    planes = generate_images(["good"] * 49 + ["cut", "good", "good"], size=64)
    images = 200 * np.reshape(planes, (13, 4, 64, 64)).transpose(0, 2, 3, 1).astype(np.uint16)
    scores = klgui.fit_defect_model(make_dataset(images[:11])).score_samples(make_dataset(images[11:]))
    assert scores[0] < 1 < scores[1]


def test_tiles_leave_no_seam(model, monkeypatch):
    data = make_dataset([np.random.default_rng(0).normal(140, 20, (70, 901)).astype(np.uint8)])
    expected = model.compute_anomaly_maps(data)[0]
    monkeypatch.setattr(tiling, "TILE_SIZE", 128)
    assert_allclose(model.compute_anomaly_maps(data)[0], expected, rtol=1e-3)


def test_tiled_training_sets_same_limits(monkeypatch):
    data = make_dataset([generate_images(["good"], seed, 80 + seed)[0] for seed in range(6)])
    expected = klgui.fit_defect_model(data).distance_limits
    monkeypatch.setattr(tiling, "TILE_SIZE", 64)
    assert_allclose(klgui.fit_defect_model(data).distance_limits[:, 2:], expected[:, 2:], rtol=1e-3)


def test_other_bit_depth_gives_same_score(model):
    (image,) = generate_images(["cut"], 3)
    scores = [model.score_samples(make_dataset([values])) for values in (image, image.astype(np.uint16) * 257)]
    assert_allclose(*scores, rtol=1e-3)


def test_resampled_image_keeps_map_size(model):
    image = generate_images(["stain"], 3)[0].repeat(2, 0).repeat(2, 1)
    assert model.compute_anomaly_maps(make_dataset([image], spacing=1.0, unit="µm"))[0].shape == image.shape


def test_copies_do_not_tighten_limit():
    images = generate_images(["good"] * 8, size=64)
    single, repeated = (klgui.fit_defect_model(make_dataset(images * count)) for count in (1, 3))
    assert (repeated.distance_limits[0] > 0.9 * single.distance_limits[0]).all()


def test_one_bad_part_barely_moves_limit():
    maxima = np.exp(np.random.default_rng(0).normal(2, 0.05, (30, 1)))
    assert estimate_limits(np.vstack([maxima, [[500]]]), 31)[1] < 1.15 * estimate_limits(maxima, 30)[1]


@pytest.mark.parametrize("size", [1, 9])
def test_blank_images_give_finite_scores(size):
    data = make_dataset([np.full((size, size), level, np.uint8) for level in range(6)])
    assert np.isfinite(klgui.fit_defect_model(data).score_samples(data)).all()


@pytest.mark.parametrize(("image_count", "copy_count"), [(4, 1), (2, 5)])
def test_too_few_good_images(image_count, copy_count):
    with pytest.raises(klgui.InputError) as raised:
        klgui.fit_defect_model(make_dataset(generate_images(["good"] * image_count) * copy_count))
    assert raised.value.code == "too_few_good_images"


def test_table_is_refused():
    with pytest.raises(klgui.InputError) as raised:
        klgui.fit_defect_model(klgui.Dataset.from_arrays(np.eye(9), kind="table"))
    assert raised.value.code == "defects_need_images"


def test_fit_can_be_cancelled():
    progress = Progress(lambda _, fraction: fraction > 0.2 and progress.request_cancellation())
    with pytest.raises(JobCancelledError):
        klgui.fit_defect_model(make_dataset(generate_images(["good"] * 6)), progress=progress)


def test_outline_measures_region_at_edge():
    scores = np.zeros((20, 20), np.float32)
    scores[5:8, 10:] = 1.5
    (defect,) = HeatMap(scores, (160, 160)).find_defects()
    assert_allclose((defect.length, defect.width, defect.area), (np.hypot(80, 24), 24, 80 * 24), rtol=0.03)


def test_saved_model_gives_same_scores(model, tmp_path):
    data = make_dataset(generate_images(["cut", "good"], 4))
    klgui.save_model(model, tmp_path / "a.klgui")
    assert_allclose(klgui.load_model(tmp_path / "a.klgui").score_samples(data), model.score_samples(data), rtol=1e-5)


def test_released_file():
    with np.load(SAVED_DIRECTORY / "defects.npz") as arrays:
        actual = klgui.load_model(SAVED_DIRECTORY / "defects.klgui").compute_anomaly_maps(
            make_dataset(arrays["samples"])
        )
        assert_allclose(np.array(actual)[:, 4::8, 4::8], arrays["cell_scores"], atol=0.01)
