import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import klgui
from klgui.core.local.tiles import PixelBox
from klgui.data.shared_images import read_image
from klgui.model.edits import Edits
from klgui.model.evaluation.selection_bias import EditedContext
from klgui.model.fitting.context import FitContext
from klgui.model.regions.painting import ERASER_LABEL, BrushStroke, RegionPainting
from klgui.runtime.progress import NULL_PROGRESS
from tests.model.test_released_files import SAVED_DIRECTORY

SHAPE = (64, 96)
TRUE_MASK = np.where(np.indices(SHAPE)[1] < 32, 2, 5)
STROKES = np.where(np.isin(np.indices(SHAPE)[0], (20, 44)), TRUE_MASK, 0)


def make_images(count=3, mask=TRUE_MASK):
    """Both regions have the same mean, and differ in the amplitude of their noise."""
    noise = np.random.default_rng(0).normal(size=(count, *mask.shape))
    return (128 + noise * np.where(mask == 2, 25, 4)).clip(0, 255).astype(np.uint8)


def make_data(images=None):
    return klgui.Dataset.from_arrays(make_images() if images is None else images, kind="images")


def make_stroke(label, x, image_index=0, diameter=5):
    return BrushStroke(image_index, label, diameter, np.array([[x, 8.0], [x, 56.0]]))


PAINTING = RegionPainting(("rough", "smooth"), (make_stroke(1, 15, 1), make_stroke(2, 70, 1)))


@pytest.fixture(scope="module")
def model():
    return klgui.fit_region_model(make_data(), {"1": STROKES})


@pytest.mark.parametrize("colors", [[[140, 100, 100], [100, 100, 140]], [[140], [100]]])
def test_one_stroke_per_class_separates_flat_colors(colors):
    rng, (rows, columns) = np.random.default_rng(0), np.indices((128, 192))
    masks = np.array([1 + (columns >= boundary) for boundary in (96, 48, 144)])
    images = np.array(colors)[masks - 1]
    data = make_data((images + rng.normal(0, 6, images.shape)).astype(np.uint8))
    strokes = masks[0] * (np.abs(rows - 64) < 20) * np.isin(columns // 6, (5, 23))
    assert (np.array(klgui.fit_region_model(data, {"1": strokes}).predict(data)) == masks).mean() > 0.97


def test_predicts_painted_labels(model):
    masks = np.array(model.predict(make_data()))
    assert set(np.unique(masks)) == {2, 5} and (masks == TRUE_MASK).mean() > 0.95


def test_fractions_match_masks(model):
    expected = [[np.mean(mask == 2), np.mean(mask == 5)] for mask in model.predict(make_data())]
    assert_allclose(model.compute_area_fractions(make_data()), expected)


def test_tiles_have_no_seams(model):
    image = make_images(1, np.tile(TRUE_MASK, (1, 10)))[0]
    expected, _ = model.predict_tile(image, PixelBox(0, 0, *image.shape))
    assert_array_equal(model.predict(make_data(image[None]))[0], expected)


def test_uses_every_channel_of_16_bits():
    images = np.random.default_rng(0).integers(30000, 30100, (2, *SHAPE, 4), dtype=np.uint16)
    images[:, TRUE_MASK == 2, 3] += 100
    data = make_data(images)
    assert (klgui.fit_region_model(data, {"1": STROKES}).predict(data)[1] == TRUE_MASK).mean() > 0.97


def test_areas_are_in_square_micrometers():
    data = replace(make_data(), spacing=0.5, unit="µm")
    model = klgui.fit_region_model(data, {"1": STROKES})
    values = dict(zip(model.describe_measurements(), next(model.iter_results(data)).measurements, strict=True))
    assert values["area_um2_2"] == pytest.approx(values["fraction_2"] * 32 * 48)


@pytest.mark.parametrize(
    ("strokes", "message"),
    [
        ({}, "Nothing is painted"),
        ({"1": STROKES * (STROKES == 5)}, "Only the class 5"),
        ({"other": STROKES}, "does not name"),
        ({"1": STROKES.T}, "have the shape"),
        ({"1": STROKES / 2}, "must be integers"),
        ({"1": STROKES * 100}, "must be integers"),
    ],
)
def test_rejects_invalid_strokes(strokes, message):
    with pytest.raises(klgui.InputError, match=message):
        klgui.fit_region_model(make_data(), strokes)


def test_rejects_constant_images():
    with pytest.raises(klgui.InputError, match="same under the strokes"):
        klgui.fit_region_model(make_data(np.full((1, *SHAPE), 7, np.uint8)), {"1": STROKES})


@pytest.mark.parametrize(("names", "holds_out_images"), [("1", False), ("12", True)])
def test_evaluation_prefers_images(names, holds_out_images):
    evaluation = klgui.evaluate_region_model(make_data(), dict.fromkeys(names, STROKES))
    assert evaluation.holds_out_images == holds_out_images and evaluation.accuracy > 0.9


def test_evaluation_does_not_leak():
    """The labels of the second image are swapped, so only a model that saw them could get them right."""
    swapped = np.where(STROKES, 7 - STROKES, 0)
    assert klgui.evaluate_region_model(make_data(), {"1": STROKES, "2": swapped}).accuracy < 0.1


def test_saved_model_predicts_the_same(model, tmp_path):
    klgui.save_model(model, tmp_path / "model.klgui")
    assert_array_equal(klgui.load_model(tmp_path / "model.klgui").predict(make_data()), model.predict(make_data()))


def test_released_model_predicts_the_same():
    model = klgui.load_model(SAVED_DIRECTORY / "2/image-models/regions.klgui")
    with np.load(SAVED_DIRECTORY / "2/image-models/regions.npz") as arrays:
        _, confidences = model.predict_tile(arrays["image"], PixelBox(0, 0, *SHAPE))
        assert_allclose(confidences, arrays["confidences"], atol=2e-3)
        assert np.mean(model.predict(make_data(arrays["image"][None]))[0] == arrays["mask"]) > 0.999


def test_later_strokes_replace_earlier_ones():
    painting = PAINTING.add_stroke(make_stroke(ERASER_LABEL, 70, 1, diameter=7))
    with pytest.raises(klgui.InputError, match="Only the class rough"):
        painting.fit_model(FitContext(make_data()), None, NULL_PROGRESS)


def test_excluded_images_are_not_learned_from():
    data = make_data()
    context = EditedContext.from_edits(FitContext(data), Edits.from_dataset(data).with_excluded(np.array([1]), True))
    with pytest.raises(klgui.InputError, match="Nothing is painted"):
        PAINTING.fit_model(context, None, NULL_PROGRESS)


def test_removing_a_class_renumbers_the_others():
    painting = PAINTING.remove_class(1)
    assert (painting.class_names, [stroke.label for stroke in painting.strokes]) == (("smooth",), [ERASER_LABEL, 1])


def test_strokes_follow_a_renamed_image(tmp_path):
    for name, image in zip("abc", make_images(), strict=True):
        Image.fromarray(image).save(tmp_path / f"{name}.png")
    state = json.loads(json.dumps(PAINTING.to_view_state(klgui.load(tmp_path))))
    (tmp_path / "b.png").rename(tmp_path / "z.png")
    assert RegionPainting.from_view_state(state, klgui.load(tmp_path)).list_painted_indices() == [2]


def test_strokes_of_a_missing_image_are_kept():
    data, others = make_data(), make_data().subset([0, 2])
    painting = RegionPainting.from_view_state(PAINTING.to_view_state(data), others)
    assert not painting.strokes
    assert len(RegionPainting.from_view_state(painting.to_view_state(others), data).strokes) == 2


def test_image_in_use_is_read_once():
    data = make_data()
    assert read_image(data, 1) is read_image(data.subset([1]), 0)
