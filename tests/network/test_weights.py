import hashlib
import shutil
import sys
from threading import Event

import numpy as np
import pytest

import klgui
from klgui.model.network import download
from klgui.model.network.weights import PUBLISHED_WEIGHTS, identify_weights, load_transformer
from klgui.runtime.errors import JobCancelledError
from klgui.runtime.progress import Progress
from tests.network.factories import create_tensors, write_weights

pytestmark = pytest.mark.usefixtures("nothing_cached")


def get_error(function, *arguments):
    with pytest.raises(klgui.InputError) as raised:
        function(*arguments)
    return raised.value


def test_directory_is_identified_by_digest(weights_directory):
    weights = identify_weights(weights_directory)
    assert weights.digest == hashlib.sha256((weights_directory / "model.safetensors").read_bytes()).hexdigest()
    assert (weights.revision, load_transformer(weights).width) == ("", 64)


def test_empty_directory_is_refused(tmp_path):
    assert get_error(identify_weights, tmp_path).code == "network_weights_not_found"


def test_truncated_file_is_refused(weights_directory):
    path = weights_directory / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-100])
    assert get_error(identify_weights, weights_directory).code == "network_weights_invalid"


@pytest.mark.parametrize(
    "changes",
    [
        {"embeddings.register_tokens": np.zeros((1, 4, 64), np.float32)},
        {"layernorm.bias": np.zeros(63, np.float32)},
        {"layernorm.bias": np.zeros(64, np.int8)},
        {"layernorm.bias": np.full(64, np.nan, np.float32)},
    ],
)
def test_wrong_tensors_are_refused(tmp_path, changes):
    write_weights(tmp_path, create_tensors() | changes)
    assert get_error(lambda: load_transformer(identify_weights(tmp_path))).code == "network_weights_invalid"


def test_replaced_weights_are_refused(weights_directory):
    weights = identify_weights(weights_directory)
    write_weights(weights_directory, create_tensors(seed=1))
    assert get_error(load_transformer, weights).code == "network_weights_changed"


def test_variable_finds_moved_weights(weights_directory, tmp_path, monkeypatch):
    weights = identify_weights(weights_directory)
    monkeypatch.setenv(download.DIRECTORY_VARIABLE, str(shutil.move(weights_directory, tmp_path / "moved")))
    assert load_transformer(weights).width == 64


@pytest.mark.parametrize("module", ["huggingface_hub", "safetensors.numpy"])
def test_missing_extra_names_install_command(monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    assert "klgui[network]" in str(get_error(load_transformer, PUBLISHED_WEIGHTS))


def test_failed_download_gives_reason(monkeypatch):
    def fail_download(*_, **__):
        raise ValueError("wrapper") from OSError("No space left on device")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail_download)
    error = get_error(load_transformer, PUBLISHED_WEIGHTS)
    assert (error.code, error.message.parameters["reason"]) == ("network_download_failed", "No space left on device")


def test_damaged_download_is_refused(monkeypatch, weights_directory):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: weights_directory / "model.safetensors")
    assert get_error(load_transformer, PUBLISHED_WEIGHTS).code == "network_download_damaged"


def test_download_reports_progress(monkeypatch):
    def simulate_download(*_, tqdm_class, **__):
        with tqdm_class(total=download.FILE_BYTES, initial=0) as bar:
            for _ in range(2):
                bar.update(download.FILE_BYTES // 2)
        return "path"

    monkeypatch.setattr("huggingface_hub.hf_hub_download", simulate_download)
    reports = []
    download.download_file(Progress(lambda *report: reports.append(report)))
    assert reports == [("Downloading the network (88 MB)", fraction) for fraction in (0, 0.5, 1)]


def test_stalled_download_can_be_cancelled(monkeypatch):
    progress, is_released = Progress(), Event()

    def stall_download(*_, **__):
        progress.request_cancellation()
        is_released.wait()

    monkeypatch.setattr("huggingface_hub.hf_hub_download", stall_download)
    with pytest.raises(JobCancelledError):
        load_transformer(PUBLISHED_WEIGHTS, progress)
    is_released.set()
