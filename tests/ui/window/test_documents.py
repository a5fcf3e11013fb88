"""Saving, opening, recovering, applying and closing."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PySide6.QtWidgets import QApplication, QCommandLinkButton

import klgui
from klgui.ui.shell import recovery
from klgui.ui.state import preferences, tasks
from tests.ui.window import factories
from tests.ui.window.driver import read_cells


@pytest.fixture
def analysis_path(driver, tmp_path):
    """An analysis with an edit and a setting, beside its own data."""
    driver.drop_paths(factories.write_images(tmp_path / "project" / "data"))
    driver.select_preset("Fisher")
    driver.selection.select_samples([0])
    driver.click_tool("exclude")
    driver.click_tool("save", tmp_path / "project" / "work.klgui")
    return tmp_path / "project" / "work.klgui"


def test_moved_analysis_restores_state(driver, analysis_path, open_window, tmp_path):
    driver.select_item(driver.page.projection_view.combos["colour"], "By prediction")
    driver.click_widget(driver.page.projection_view.layer_buttons["ellipses"])
    driver.select_item(driver.show_view(driver.page.outliers_view).reference_combo, "Compare with down")
    driver.click_widget(driver.show_view(driver.page.evaluation_view).buttons["pin"])
    driver.click_class(2)
    assert driver.window.isWindowModified()
    driver.press_shortcut("save")
    assert not driver.window.isWindowModified()
    analysis_path.parent.rename(tmp_path / "moved")
    other = open_window()
    other.drop_paths(tmp_path / "moved" / analysis_path.name)
    np.testing.assert_allclose(other.workspace.model.scores, driver.workspace.model.scores, atol=1e-5)
    assert other.page.get_view_state() == driver.page.get_view_state() and other.status_text == driver.status_text
    assert other.workspace.undo_state.to_view_state() == driver.workspace.undo_state.to_view_state()
    assert not other.questions and not other.workspace.context.included[0] and not other.documents.has_unsaved_changes


def test_missing_data_is_located(driver, analysis_path, tmp_path):
    (analysis_path.parent / "data").rename(tmp_path / "elsewhere")
    driver.answers = ["Locate the folder…", tmp_path / "elsewhere"]
    driver.drop_paths(analysis_path)
    assert driver.workspace.data.path == tmp_path / "elsewhere" and driver.workspace.is_result_final
    assert driver.documents.has_unsaved_changes and not driver.page.banner.isVisible()


def test_changed_data_is_refitted(driver, analysis_path):
    (analysis_path.parent / "data" / "down" / "image_3.png").unlink()
    driver.answers = ["Refit"]
    driver.drop_paths(analysis_path)
    assert "has changed" in driver.page.banner.message_label.text() and driver.page.banner.isVisible()
    assert len(driver.workspace.model.scores) == 23 and not driver.workspace.context.included[0]


def test_apply_without_training_data(driver, analysis_path, new_images, edge_case_paths, tmp_path):
    expected = driver.workspace.model.predict(klgui.load(new_images))
    shutil.rmtree(analysis_path.parent / "data")
    driver.answers = ["Open the model only"]
    driver.drop_paths(analysis_path)
    assert driver.workspace.data is None and not driver.window.action_manager.actions_by_name["save"].isEnabled()
    driver.click_menu("apply", "A file", [edge_case_paths["wide"]])
    assert len(driver.messages) == 1 and driver.workspace.new_data_result is None
    driver.click_menu("apply", "A folder", [new_images])
    assert read_cells(driver.page.new_data_view.table)["Predicted"] == expected
    driver.click_row(driver.page.new_data_view.table, 4)
    driver.select_item(driver.page.sample_view.attribution_combo, "Evidence for")
    assert "(new)" in driver.page.sample_view.prediction_label.text()
    driver.answers = [tmp_path / "new.csv"]
    driver.click_widget(driver.page.new_data_view.export_button)
    assert pd.read_csv(tmp_path / "new.csv").predicted.tolist() == expected
    for view in driver.page.views:
        if view is not driver.page.banner:
            driver.show_view(view)
    driver.show_view(driver.page.projection_view)
    driver.click_widget(driver.page.banner.dismiss_button)
    assert "Projection" in driver.page.collect_figures()


def test_new_data_export_uses_final_model(fitted_driver, images, new_images, block_task, tmp_path):
    new = klgui.load(new_images)
    fitted_driver.click_menu("apply", "A folder", [new_images])
    scene = fitted_driver.show_view(fitted_driver.page.projection_view).scatter._scene
    np.testing.assert_allclose(scene.new_data.x, fitted_driver.workspace.model.transform(new)[:, 0])
    release = block_task("fit_final_model")
    fitted_driver.select_preset("PCA", wait=False)
    fitted_driver.click_menu("export new", answers=[tmp_path / "new.csv"], wait=False)
    release.set()
    fitted_driver.wait_until_idle()
    expected = klgui.fit(klgui.load(images), fitted_driver.workspace.recipe).transform(new)[:, 0]
    np.testing.assert_allclose(pd.read_csv(tmp_path / "new.csv").KL1, expected, rtol=1e-5)
    np.testing.assert_allclose(scene.new_data.x, expected, rtol=1e-5)
    fitted_driver.click_widget(fitted_driver.show_view(fitted_driver.page.new_data_view).close_button)
    assert fitted_driver.page.projection_view.isVisible() and scene.new_data is None


def test_unsaved_changes_prompt(fitted_driver, new_images):
    fitted_driver.select_preset("PCA")
    fitted_driver.answers = ["Cancel", "Cancel"]
    fitted_driver.drop_paths(new_images)
    fitted_driver.window.close()
    fitted_driver.wait_until_idle()
    assert (
        len(fitted_driver.questions) == 2
        and fitted_driver.window.isVisible()
        and len(fitted_driver.workspace.data) == 24
    )


def test_opening_can_save_first(fitted_driver, new_images, tmp_path):
    fitted_driver.select_preset("PCA")
    fitted_driver.answers = ["Save", tmp_path / "kept"]
    fitted_driver.drop_paths(new_images)
    assert len(fitted_driver.workspace.data) == 9 and fitted_driver.workspace.recipe == klgui.Recipe()
    assert klgui.load_model(tmp_path / "kept.klgui").recipe.transform == "covariance"


def test_closing_can_save_first(fitted_driver, tmp_path):
    fitted_driver.select_preset("PCA")
    fitted_driver.press_shortcut("quit", "Save", tmp_path / "last.klgui")
    assert not fitted_driver.window.isVisible() and len(fitted_driver.questions) == 1
    assert klgui.load_model(tmp_path / "last.klgui").recipe.transform == "covariance"


def test_edit_during_load_prompts(fitted_driver, new_images, block_task):
    release = block_task("load_data_document")
    fitted_driver.drop_paths(new_images, wait=False)
    fitted_driver.wait_until(lambda: fitted_driver.workspace.job_runner.is_busy("open"))
    fitted_driver.select_preset("PCA", wait=False)
    release.set()
    fitted_driver.wait_until_idle()
    assert len(fitted_driver.questions) == 1 and fitted_driver.workspace.recipe.transform == "covariance"


def test_only_unlocked_autosave_is_recovered(open_window, images, monkeypatch):
    monkeypatch.setattr(recovery, "_AUTOSAVE_DELAY_MS", 1)
    first, second = open_window(), open_window()
    first.drop_paths(images)
    first.click_class(0)
    first.click_menu("relabel", "New class", ["mine"])
    first.wait_until(lambda: list(preferences.get_config_directory().glob("recovery/*.klgui")))
    second.window.recovery.prompt_recovery()
    assert not second.questions
    first.window.recovery._lock.unlock()  # as when its process exits
    second.answers = ["Recover"]
    second.window.recovery.prompt_recovery()
    second.wait_until_idle()
    assert second.workspace.data.labels[0] == "mine" and second.documents.has_unsaved_changes
    second.answers = ["Discard"]
    second.window.close()
    second.wait_until_idle()
    assert not second.window.isVisible() and not list(preferences.get_config_directory().glob("recovery/*.klgui"))


def test_closing_stops_a_fit(driver, images, block_task):
    block_task("fit_final_model")
    driver.drop_paths(images, wait=False)
    driver.wait_until(lambda: driver.workspace.result)
    assert driver.window.close() and not driver.workspace.job_runner.is_busy()


@pytest.mark.parametrize("writable", [True, False])
def test_close_waits_for_export(fitted_driver, block_task, tmp_path, writable):
    release, target = block_task("ensure_complete_result"), tmp_path / "out" / "scores.csv"
    target.parent.mkdir()
    fitted_driver.click_tool("export", target, wait=False)
    assert not fitted_driver.window.close()
    if not writable:
        target.mkdir()
    release.set()
    fitted_driver.wait_until_idle()
    assert target.is_file() == writable
    assert fitted_driver.window.isVisible() == bool(fitted_driver.messages) == (not writable)


def test_cancelled_export_writes_nothing(fitted_driver, block_task, tmp_path):
    block_task("ensure_complete_result")
    fitted_driver.click_tool("export", tmp_path / "scores.csv", wait=False)
    fitted_driver.press_shortcut("cancel")
    assert not list(tmp_path.glob("*.csv")) and "Cancelled" in fitted_driver.window.status_bar.task_label.text()


def test_rereading_keeps_edits(fitted_driver):
    fitted_driver.select_preset("Fisher")
    fitted_driver.selection.select_samples([0])
    fitted_driver.click_tool("exclude")
    fitted_driver.click_widget(fitted_driver.show_view(fitted_driver.page.evaluation_view).buttons["pin"])
    before = fitted_driver.workspace.loaded_context
    fitted_driver.click_widget(fitted_driver.page.data_panel.prepare_button)
    dialog = QApplication.activeModalWidget()
    fitted_driver.wait_until(dialog.open_button.isEnabled)
    fitted_driver.click_widget(dialog.open_button)
    assert fitted_driver.workspace.loaded_context is not before
    assert fitted_driver.workspace.is_result_final and fitted_driver.documents.has_unsaved_changes
    assert fitted_driver.workspace.recipe.transform == "class-means" and not fitted_driver.workspace.context.included[0]
    assert [pin.has_earlier_preparation for pin in fitted_driver.workspace.undo_state.pinned_results] == [True]
    assert not fitted_driver.questions


def test_save_without_model(driver, edge_case_paths, tmp_path):
    driver.drop_paths(edge_case_paths["all constant"])
    assert driver.workspace.stop_reason and driver.workspace.model is None
    driver.selection.select_samples([2])
    driver.click_tool("exclude")
    driver.click_tool("save", tmp_path / "work.klgui")
    edits = tasks.open_analysis(tmp_path / "work.klgui").edit_record.get_edits(driver.workspace.loaded_context.data)
    assert np.flatnonzero(edits.excluded).tolist() == [2]


def test_recent_paths_and_layout_persist(open_window):
    first = open_window()
    first.click_widget(
        next(link for link in first.window.findChildren(QCommandLinkButton) if "nuclei" in link.description())
    )
    first.show_view(first.page.projection_view)
    splitter = first.page.main_tabs.parentWidget()
    default_sizes = splitter.sizes()
    splitter.moveSplitter(default_sizes[0] - 60, 1)
    moved = splitter.sizes()
    first.window.close()
    second = open_window()
    second.click_menu("recent", str(first.workspace.data.path))
    assert len(second.workspace.data) == 569 and second.page.main_tabs.parentWidget().sizes() == moved != default_sizes
    second.click_menu("reset layout")
    assert second.page.main_tabs.parentWidget().sizes() == default_sizes


def test_version_1_analysis_opens(driver, tmp_path):
    directory = shutil.copytree(Path(__file__).parents[2] / "model" / "saved" / "1", tmp_path / "released")
    driver.drop_paths(directory / "window.klgui")
    workspace = driver.workspace
    assert workspace.is_result_final and not workspace.notice and not driver.documents.has_unsaved_changes
    assert workspace.recipe == klgui.Recipe(transform="efm", dimensions=2)
    assert np.flatnonzero(~workspace.context.included).tolist() == [0]
    assert workspace.data.labels[1:3] == ["新", "新"] and workspace.reference_class == "b"
    assert driver.page.projection_view.layer_buttons["ellipses"].isChecked()
    assert len(read_cells(driver.show_view(driver.page.evaluation_view.comparison_view).table)["Recipe"]) == 1
