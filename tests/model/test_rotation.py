import numpy as np
import pytest
from scipy import ndimage

from klgui import Dataset, Recipe, fit
from klgui.model.evaluation.outliers import fit_novelty_model
from klgui.model.evaluation.prediction import apply_model


def make_streaks(count, seed):
    """Return non-square images of horizontal streaks, whose length depends on the parity of the index."""
    noise = np.random.default_rng(seed).normal(size=(count, 32, 40))
    return np.stack([ndimage.gaussian_filter1d(image, 1 + index % 2) for index, image in enumerate(noise)])


@pytest.fixture(scope="module")
def model():
    data = Dataset.from_arrays(make_streaks(60, 0), np.arange(60) % 2, kind="images")
    return fit(data, Recipe(features="statistics", invariant=False, selection="none", transform="class-means"))


def apply_to_images(model, images):
    return apply_model(model.pipeline, fit_novelty_model(model), Dataset.from_arrays(images, kind="images"))


@pytest.mark.parametrize("quarter_turn_count", [1, -1])
def test_rotated_images_get_a_note(model, quarter_turn_count):
    predictions = apply_to_images(model, np.rot90(make_streaks(12, 1), quarter_turn_count, (1, 2)))
    assert [note.code for note in predictions.data.notes] == ["images_rotated"]


def test_other_outliers_get_no_note(model):
    predictions = apply_to_images(model, np.random.default_rng(1).normal(size=(12, 32, 40)))
    assert predictions.is_outlier.all() and not predictions.data.notes
