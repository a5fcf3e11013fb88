"""Models saved by earlier releases must open and reproduce the results in their `.expected.npz` files."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import klgui
from klgui.model.evaluation.prediction import apply_model
from klgui.model.fitting.context import FitContext
from klgui.model.storage.analysis import compute_digest
from klgui.model.storage.archive import FORMAT_VERSION
from klgui.model.storage.files import open_analysis
from klgui.model.storage.records import RECORD_TYPES

SAVED_DIRECTORY = Path(__file__).parent / "saved"
EXPECTED_SUFFIX = ".expected.npz"
TOLERANCE = 2e-3
"""Allows for float32 rounding, which differs between processors."""


@dataclass(frozen=True)
class ReleasedModel:
    path: Path
    model: object
    data: klgui.Dataset
    expected: dict


def find_models(pattern):
    paths = sorted(SAVED_DIRECTORY.glob(f"*/{pattern}{EXPECTED_SUFFIX}"))
    assert paths, f"No file in {SAVED_DIRECTORY} matches pattern={pattern!r}"
    return [path.with_name(path.name.replace(EXPECTED_SUFFIX, ".klgui")) for path in paths]


def read_expected(path):
    with np.load(path.with_suffix(EXPECTED_SUFFIX)) as arrays:
        return dict(arrays)


def format_test_id(path):
    return f"{path.parent.name}-{path.stem}"


def load_released(path):
    model, expected = klgui.load_model(path), read_expected(path)
    input_path = path.parent / str(expected["input_path"])
    if input_path.suffix == ".npz":
        with np.load(input_path) as arrays:
            data = klgui.Dataset.from_arrays(arrays["samples"], kind=model.schema.kind)
    else:
        data = klgui.load(input_path)
    return ReleasedModel(path, model, data, expected)


def load_training_data(path):
    """Load the training data with the load options and the preparation saved in `path`."""
    reference = open_analysis(path).data
    return reference.load_data(reference.find_path(path), path)


def assert_features_close(actual, expected):
    """Scale the tolerance by column, since the features' magnitudes differ widely."""
    scale = np.maximum(np.abs(expected).max(axis=0), 0.01)
    assert_allclose(actual / scale, expected / scale, atol=TOLERANCE)


def assert_scores_close(actual, expected):
    assert_allclose(actual, expected, atol=TOLERANCE * np.abs(expected).max())


MODEL_PATHS = find_models("*")
CLASSIFIER_PATHS = [path for path in MODEL_PATHS if "predictions" in read_expected(path)]
REFITTABLE_PATHS = [path for path in MODEL_PATHS if str(read_expected(path)["input_path"]).startswith("data/")]
ARRAY_INPUT_PATHS = [path for path in MODEL_PATHS if path.with_suffix(".npz").exists()]


@pytest.fixture(params=MODEL_PATHS, ids=format_test_id)
def released(request):
    return load_released(request.param)


def test_every_format_version_has_files():
    versions = sorted(int(path.name) for path in SAVED_DIRECTORY.iterdir() if path.is_dir())
    assert versions == list(range(1, FORMAT_VERSION + 1))


def test_every_model_has_expected_results():
    assert set(SAVED_DIRECTORY.glob("*/*.klgui")) == set(MODEL_PATHS)


def test_feature_values(released):
    assert_features_close(released.model.extract_features(released.data), released.expected["features"])


def test_feature_names(released):
    assert released.model.feature_names == released.expected["feature_names"].tolist()


def test_scores(released):
    assert_scores_close(released.model.transform(released.data), released.expected["scores"])


def test_outlier_distances(released):
    """The expected distances are multiples of the control limits, and were flagged above `distance_threshold`."""
    novelty, expected = open_analysis(released.path).novelty, released.expected["outlier_distances"]
    predictions = apply_model(released.model, novelty, released.data)
    assert_allclose(predictions.outlier_distances * novelty.distance_threshold, expected, rtol=1e-2, atol=TOLERANCE)
    assert predictions.is_outlier.tolist() == (expected > novelty.distance_threshold).tolist()


def test_recipe(released):
    """The identifiers in `picked` may be migrated; `test_refit_features` checks what they select."""
    settings = json.loads(str(released.expected["recipe"]))
    recipe = released.model.recipe
    assert len(recipe.picked or ()) == len(settings.pop("picked", ()))
    actual = {name: getattr(recipe, name) for name in settings}
    assert json.loads(json.dumps(actual)) == settings


@pytest.mark.parametrize("path", CLASSIFIER_PATHS, ids=format_test_id)
def test_predictions(path):
    released = load_released(path)
    assert released.model.predict(released.data) == released.expected["predictions"].tolist()


@pytest.mark.parametrize("path", CLASSIFIER_PATHS, ids=format_test_id)
def test_memberships(path):
    released = load_released(path)
    memberships = released.model.class_predictor.compute_memberships(released.model.transform(released.data))
    assert_allclose(memberships, released.expected["memberships"], atol=5e-3)


@pytest.mark.parametrize("path", ARRAY_INPUT_PATHS, ids=format_test_id)
def test_results_stored_with_input_arrays(path):
    released = load_released(path)
    with np.load(path.with_suffix(".npz")) as expected:
        assert_scores_close(released.model.transform(released.data), expected["scores"])
        assert released.model.predict(released.data) == expected["predicted"].tolist()


def test_regression_predictions():
    released = load_released(SAVED_DIRECTORY / "2" / "kernel-regression.klgui")
    assert_scores_close(released.model.predict(released.data), released.expected["values"])


def test_unlabelled_model_does_not_predict():
    released = load_released(SAVED_DIRECTORY / "1" / "table-unlabelled.klgui")
    with pytest.raises(klgui.InputError):
        released.model.predict(released.data)


@pytest.mark.parametrize("path", REFITTABLE_PATHS, ids=format_test_id)
def test_refit_features(path):
    released = load_released(path)
    refitted = klgui.fit(load_training_data(path), released.model.recipe)
    assert_features_close(refitted.pipeline.extract_features(released.data), released.expected["features"])


@pytest.mark.parametrize("path", find_models("*-picked"), ids=format_test_id)
def test_requested_recipe_picks_same_features(path):
    released = load_released(path)
    refitted = klgui.fit(load_training_data(path), open_analysis(path).requested_recipe)
    assert_features_close(refitted.pipeline.extract_features(released.data), released.expected["features"])


@pytest.mark.parametrize("name", ["table-missing-nominal", "two-channel-statistics", "stereo-fourier-picked"])
def test_training_data_digest(name):
    """A different digest would make the window discard the saved model and refit."""
    path = SAVED_DIRECTORY / "1" / f"{name}.klgui"
    data = load_training_data(path)
    assert compute_digest(FitContext(data), data) == open_analysis(path).data.digest


def test_edit_record_of_version_2():
    path = SAVED_DIRECTORY / "2" / "edited-table.klgui"
    data = load_training_data(path)
    edits = open_analysis(path).edit_record.get_edits(data)
    assert (np.flatnonzero(edits.excluded).tolist(), edits.classes[edits.codes[2]]) == ([1], "a")


def test_version_2_files_cover_every_record_kind():
    documents = "".join(
        zipfile.Path(path, "analysis.json").read_text() for path in (SAVED_DIRECTORY / "2").rglob("*.klgui")
    )
    assert [record.kind for record in RECORD_TYPES if f'"$kind": "{record.kind}"' not in documents] == []
