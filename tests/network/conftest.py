import pytest

from klgui.model.network import download, weights
from tests.network.factories import write_weights


@pytest.fixture
def weights_directory(tmp_path):
    return write_weights(tmp_path / "weights")


@pytest.fixture
def nothing_cached(monkeypatch):
    """No weights are in memory or in the download cache, and a download yields no file."""
    monkeypatch.setattr(weights, "_transformer_by_digest", {})
    monkeypatch.delenv(download.DIRECTORY_VARIABLE, raising=False)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: "unexpected download")
