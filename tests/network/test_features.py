import hashlib
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import klgui
from klgui.cli import main
from klgui.core.network.transformer import VisionTransformer
from klgui.export.methods_section import build_methods_section
from klgui.export.results import ExportResults
from klgui.export.script import generate_script
from klgui.model import explanation
from klgui.model.network import download, weights
from tests.network.factories import create_images, create_tensors, write_weights


@pytest.fixture
def recipe(weights_directory):
    return klgui.Recipe(network=weights_directory, features="statistics", selection="none")


@pytest.fixture
def image_directory(tmp_path):
    data = create_images()
    for index, label in enumerate(data.labels):
        (directory := tmp_path / "images" / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(data.sample(index)).save(directory / f"{index}.png")
    return tmp_path / "images"


@pytest.mark.parametrize(("value", "expected"), [(True, True), ("yes", True), (False, None), ("off", None), ("", None)])
def test_setting_parses_booleans(value, expected):
    assert klgui.Recipe(network=value).network is expected


def test_setting_makes_directory_absolute():
    assert klgui.Recipe(network=Path("weights")).network == str(Path.cwd() / "weights")


def test_embedding_follows_statistics(recipe):
    data = create_images()
    model, plain = klgui.fit(data, recipe), klgui.fit(data, recipe.replace_settings(network=None))
    assert model.feature_names[:-256] == plain.feature_names
    assert model.feature_names[-1] == "network: stage 3, patch mean 64"
    assert model.node_scores == pytest.approx(plain.node_scores)


def test_every_automatic_candidate_has_network(weights_directory):
    trials = klgui.fit(create_images(), klgui.Recipe(network=weights_directory)).search_result.trials
    assert len(trials) > 2
    assert {(trial.recipe.features, trial.recipe.network) for trial in trials} == {
        ("statistics", str(weights_directory))
    }


def test_each_sample_is_embedded_once(weights_directory, monkeypatch):
    calls, compute_tokens = [], VisionTransformer.compute_tokens
    monkeypatch.setattr(VisionTransformer, "compute_tokens", lambda *args: calls.append(1) or compute_tokens(*args))
    data, recipe = create_images(seed=11), klgui.Recipe(network=weights_directory)
    klgui.evaluate(data, recipe, folds=2)
    klgui.fit(klgui.edit(data, exclude=["1"]), recipe.replace_settings(wavelet="db2")).predict(data)
    assert len(calls) == len(data)


def test_other_weights_give_other_embeddings(recipe, weights_directory):
    first = klgui.fit(create_images(), recipe).get_features()
    write_weights(weights_directory, create_tensors(seed=1))
    assert not np.allclose(klgui.fit(create_images(), recipe).get_features()[:, -1], first[:, -1])


@pytest.mark.parametrize("span", [slice(None), slice(-200, -100), slice(20, 30)], ids=["all", "network", "statistics"])
def test_attribution_sums_to_score(recipe, span):
    picked = klgui.fit(create_images(), recipe).feature_names[span]
    model = klgui.fit(create_images(), recipe.replace_settings(picked=picked))
    attribution = explanation.compute_attribution(model.pipeline, model.data, 3, np.ones(1))
    assert attribution.shape == (24, 32)
    assert attribution.std() > 0
    assert attribution.sum() == pytest.approx(model.scores[3, 0], rel=1e-3)


def test_multichannel_images_of_unequal_size(recipe):
    rng = np.random.default_rng(0)
    images = [rng.integers(0, 4096, (16 + 9 * index, 20, 5), dtype=np.uint16) for index in range(6)]
    model = klgui.fit(klgui.Dataset.from_arrays(images, kind="images"), recipe)
    assert_allclose(model.transform(model.data.subset([4]))[0], model.scores[4], atol=1e-3)


def test_objects_keep_their_measurements(recipe, tmp_path):
    y, x = np.mgrid[:40, :160]
    image = 200 * (np.hypot(x % 40 - 20, y - 20) < 7 + x // 40) + np.random.default_rng(0).integers(0, 20, x.shape)
    (tmp_path / "fields").mkdir()
    Image.fromarray(image.astype(np.uint8)).save(tmp_path / "fields" / "a.png")
    names = klgui.fit(klgui.load(tmp_path / "fields", objects="segment"), recipe).feature_names
    assert names[-257].startswith("object:") and names[-256].startswith("network:")


def test_regression_uses_network(weights_directory):
    images = create_images().get_batch(np.arange(20))
    data = klgui.Dataset.from_arrays(images, kind="images", targets=images.mean(axis=(1, 2, 3)))
    model = klgui.fit(data, klgui.Recipe(network=weights_directory))
    assert (model.recipe.network, model.feature_names[-1]) == (
        str(weights_directory),
        "network: stage 3, patch mean 64",
    )


def test_saved_model_records_digest(recipe, weights_directory, tmp_path, nothing_cached):
    model, new_data = klgui.fit(create_images(), recipe), create_images(seed=5)
    klgui.save_model(model, tmp_path / "a.klgui")
    loaded = klgui.load_model(tmp_path / "a.klgui")
    expected = hashlib.sha256((weights_directory / "model.safetensors").read_bytes()).hexdigest()
    assert loaded.extractor.feature_set.encoder.weights.digest == expected
    assert loaded.predict(new_data) == new_data.labels


def test_saved_model_records_revision():
    model = klgui.load_model(Path(__file__).parents[1] / "model" / "saved" / "2" / "network.klgui")
    assert model.extractor.feature_set.encoder.weights == weights.PUBLISHED_WEIGHTS
    assert weights.PUBLISHED_WEIGHTS.revision == download.REVISION


def test_command_reports_missing_weights(weights_directory, image_directory, tmp_path, nothing_cached, capsys):
    path, output = str(tmp_path / "a.klgui"), ("--out", str(tmp_path / "out.csv"))
    assert main(["fit", str(image_directory), "--set", f"network={weights_directory}", "--save", path, *output]) == 0
    shutil.rmtree(weights_directory)
    weights._transformer_by_digest.clear()
    assert main(["apply", path, str(image_directory), *output]) == 2
    assert "weights are missing" in capsys.readouterr().err


def test_script_repeats_analysis(recipe, image_directory, tmp_path):
    model = klgui.fit(klgui.load(image_directory), recipe)
    (path := tmp_path / "script.py").write_text(generate_script(ExportResults(model)), encoding="utf-8")
    assert_allclose(runpy.run_path(str(path))["model"].scores, model.scores)


def test_methods_section_names_weights(recipe):
    model = klgui.fit(create_images(), recipe)
    text = build_methods_section(ExportResults(model))
    assert model.feature_set.encoder.weights.digest[:12] in text
    assert f"{model.feature_set.feature_count - 256:,} pooled statistics" in text


def test_failed_download_is_tried_once(nothing_cached, monkeypatch):
    attempts = []

    def fail_download(*_, **__):
        attempts.append(1)
        raise OSError("offline")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail_download)
    with pytest.raises(klgui.InputError, match="could not be downloaded"):
        klgui.fit(create_images(), klgui.Recipe(network=True))
    assert len(attempts) == 1


def test_signals_ignore_network(nothing_cached):
    data = klgui.Dataset.from_arrays(np.random.default_rng(0).normal(size=(8, 64)), kind="signals")
    assert klgui.fit(data, klgui.Recipe(network=True)).recipe.network is None


def test_default_imports_no_optional_library():
    source = (
        "import sys, numpy, klgui, klgui.ui.shell.main_window, klgui.ui.pages.analysis;"
        "klgui.fit(klgui.Dataset.from_arrays(numpy.random.default_rng(0).random((4, 8, 8)), kind='images'));"
        "print(sorted({'huggingface_hub', 'safetensors', 'sklearn'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=True).stdout == "[]\n"
