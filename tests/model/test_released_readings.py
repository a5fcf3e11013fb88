"""Analyses of release 0.2 must read their files as that release did, although the defaults have changed."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import klgui
from klgui.model.fitting.context import FitContext
from klgui.model.storage.analysis import compute_digest
from klgui.model.storage.files import open_analysis
from klgui.model.storage.version_1 import migrate_from_version_1

DIRECTORY = Path(__file__).parent / "saved" / "1" / "readings"
NAMES = sorted(path.stem for path in DIRECTORY.glob("*.klgui"))


def load_training_data(name):
    path = DIRECTORY / f"{name}.klgui"
    reference = open_analysis(path).data
    return reference.load_data(reference.find_path(path), path), reference


def load_model_and_expected(name):
    with np.load(DIRECTORY / f"{name}.expected.npz") as arrays:
        return klgui.load_model(DIRECTORY / f"{name}.klgui"), DIRECTORY / str(arrays["input_path"]), dict(arrays)


def assert_same_outputs(model, data, expected):
    assert_allclose(model.transform(data), expected["scores"], atol=2e-3 * np.abs(expected["scores"]).max())
    assert model.predict(data) == expected["predictions"].tolist()


@pytest.mark.parametrize("name", NAMES)
def test_digest_is_unchanged(name):
    data, reference = load_training_data(name)
    assert compute_digest(FitContext(data), data) == reference.digest


@pytest.mark.parametrize("name", NAMES)
def test_files_loaded_by_schema(name):
    model, path, expected = load_model_and_expected(name)
    assert_same_outputs(model, model.schema.load_dataset(path), expected)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "channel-files"])
def test_files_loaded_with_defaults(name):
    model, path, expected = load_model_and_expected(name)
    assert_same_outputs(model, klgui.load(path), expected)


def test_joined_channels_are_refused():
    model, path, _ = load_model_and_expected("channel-files")
    with pytest.raises(klgui.InputError, match="2 channels"):
        model.predict(klgui.load(path))


def test_subset_keeps_its_samples():
    model, path, expected = load_model_and_expected("inverted")
    scores = model.transform(klgui.load(path).subset(np.array([4, 1])))
    assert_allclose(scores, expected["scores"][[4, 1]], atol=2e-3 * np.abs(expected["scores"]).max())


@pytest.mark.parametrize("name", ["inferred-group", "headerless-group"])
def test_inferred_groups_are_not_final(name):
    data, _ = load_training_data(name)
    assert data.group_ids is not None
    assert not data.has_final_groups


def test_table_gets_no_image_options():
    assert not {"join_channels", "use_metadata"} & load_training_data("id-feature")[1].options.to_keywords().keys()


def test_analysis_without_model_keeps_channel_files_apart():
    with zipfile.ZipFile(DIRECTORY / "channel-files.klgui") as archive:
        analysis = json.loads(archive.read("analysis.json"))["analysis"] | {"predictor": None}
    assert migrate_from_version_1(analysis)["data"]["options"]["join_channels"] is False
