"""The switch of the pretrained network."""

from PySide6.QtCore import QPointF

from klgui.model.features.network import NetworkFeatureSet
from klgui.model.network import download, weights
from tests.network.factories import write_weights


def test_switch_uses_local_weights(fitted_driver, tmp_path):
    workspace, switch = fitted_driver.workspace, fitted_driver.page.recipe_panel.network_switch
    fitted_driver.select_preset("PCA")
    fitted_driver.answers.append(write_weights(tmp_path / "weights"))
    fitted_driver.click_widget(switch.directory_button)
    assert isinstance(workspace.model.feature_set, NetworkFeatureSet)
    assert switch.check_box.isChecked()
    fitted_driver.click_widget(switch.check_box, QPointF(8, switch.check_box.height() / 2))
    assert workspace.model.recipe.network is None


def test_failed_download_is_explained(fitted_driver, monkeypatch):
    def fail_download(*_, **__):
        raise OSError("offline")

    monkeypatch.setattr(weights, "_transformer_by_digest", {})
    monkeypatch.setattr(download, "find_cached_file", lambda: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail_download)
    check_box = fitted_driver.page.recipe_panel.network_switch.check_box
    assert "88 MB" in check_box.text()
    fitted_driver.click_widget(check_box, QPointF(8, check_box.height() / 2))
    assert "could not be downloaded (offline)" in fitted_driver.workspace.stop_reason
