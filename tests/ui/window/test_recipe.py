"""Settings, the packet tree, the cutoff, and jobs that are replaced, cancelled or fail."""

import numpy as np
import pytest
from PySide6.QtCore import Qt, QTimer

import klgui
from klgui.model.features.statistics import StatisticsFeatureSet
from klgui.model.fitting import context
from klgui.runtime.errors import InputError
from klgui.ui.state import tasks
from tests.ui.window.driver import get_caption, get_plotted_points, read_cells


def click_node(driver, path):
    view = driver.page.tree_view
    driver.click_widget(
        view.tree_widget.tiling_plot, view.tree_widget.tiling_plot.get_tile_rect(view._nodes[path]).center()
    )
    assert driver.workspace.selected_node_path == path


def test_node_merge_split_and_reset(fitted_driver):
    commands = fitted_driver.page.tree_view.command_buttons
    fitted_driver.select_preset("Fuzzy")
    automatic = set(fitted_driver.workspace.model.basis)
    leaf = max(automatic, key=len)
    click_node(fitted_driver, leaf)
    assert fitted_driver.page.node_view.isVisible() and not fitted_driver.page.node_view.image_grid.is_empty()
    fitted_driver.click_widget(commands["merge"])
    merged = set(fitted_driver.workspace.model.basis)
    assert leaf[:-1] in merged and leaf not in merged and "hand-picked nodes" in fitted_driver.status_text
    click_node(fitted_driver, leaf[:-1])
    fitted_driver.click_widget(commands["split"])
    assert set(fitted_driver.workspace.model.basis) == automatic and fitted_driver.workspace.recipe.basis
    fitted_driver.click_widget(commands["automatic"])
    assert set(fitted_driver.workspace.model.basis) == automatic and "hand-picked" not in fitted_driver.status_text


def test_statistics_node_toggle(fitted_driver):
    fitted_driver.select_item(fitted_driver.page.recipe_panel.editors["features"], "Packet statistics")
    before = fitted_driver.workspace.model.feature_names
    node = max(filter(None, fitted_driver.workspace.model.basis), key=fitted_driver.workspace.model.node_scores.get)
    click_node(fitted_driver, node)
    fitted_driver.click_widget(fitted_driver.page.tree_view.command_buttons["switch"])
    assert any(f"[{node}]" in name for name in before)
    assert not any(f"[{node}]" in name for name in fitted_driver.workspace.model.feature_names)
    fitted_driver.click_widget(fitted_driver.page.tree_view.command_buttons["switch"])
    assert fitted_driver.workspace.model.feature_names == before


def test_cutoff_drag_updates_editors(fitted_driver, drag_mouse):
    plot, editors = fitted_driver.page.eigenvalue_view.plot, fitted_driver.page.recipe_panel.editors
    fitted_driver.select_preset("PCA")
    fitted_driver.click_widget(fitted_driver.page.side_panel_button)
    fitted_driver.show_view(fitted_driver.page.reconstruction_view)
    fractions = fitted_driver.workspace.model.eigenvalues.cumsum() / fitted_driver.workspace.model.eigenvalues.sum()
    drag_mouse(plot, *(plot.map_data_to_widget(count + 0.5, 50) for count in (9, 7, 5)))
    fitted_driver.wait_until_idle()
    assert editors["dimensions"].text() == "5" and fitted_driver.workspace.model.scores.shape[1] == 5
    assert editors["alpha"].lineEdit().placeholderText() == f"Auto: {fractions[4]:.4g}"

    error = fitted_driver.page.reconstruction_view.error_label.text()
    fitted_driver.press_key(plot, Qt.Key_Right)
    assert editors["dimensions"].text() == "6" and fitted_driver.page.reconstruction_view.error_label.text() not in (
        "",
        error,
    )


def test_cutoff_drag_is_one_undo_step(fitted_driver, drag_mouse):
    plot = fitted_driver.page.eigenvalue_view.plot
    fitted_driver.select_preset("PCA")
    drag_mouse(plot, *(plot.map_data_to_widget(count + 0.5, 50) for count in (9, 7, 5)))
    fitted_driver.wait_until_idle()
    fitted_driver.press_key(plot, Qt.Key_Right)
    fitted_driver.click_tool("undo")
    assert fitted_driver.workspace.recipe.dimensions == 5
    fitted_driver.click_tool("undo")
    assert (
        fitted_driver.workspace.recipe.dimensions is None and fitted_driver.workspace.recipe.transform == "covariance"
    )


def test_editors_move_the_cutoff(fitted_driver):
    plot, editors = fitted_driver.page.eigenvalue_view.plot, fitted_driver.page.recipe_panel.editors
    fitted_driver.select_preset("PCA")
    fractions = fitted_driver.workspace.model.eigenvalues.cumsum() / fitted_driver.workspace.model.eigenvalues.sum()
    fitted_driver.type_setting("dimensions", "3")
    assert plot.get_cutoff() == 3
    fitted_driver.type_setting("alpha", "0,9")
    assert plot.get_cutoff() == np.argmax(fractions >= 0.9) + 1 and editors["dimensions"].text() == ""
    fitted_driver.type_setting("alpha", "7")
    assert (
        fitted_driver.workspace.recipe.alpha == 0.9 and "must be" in fitted_driver.page.recipe_panel._error_label.text()
    )


def test_only_later_stages_run_again(fitted_driver, monkeypatch):
    editors, calls = fitted_driver.page.recipe_panel.editors, []
    fitted_driver.select_item(editors["features"], "Packet statistics")
    fitted_driver.click_menu("manual")
    compute_features, solve = StatisticsFeatureSet.compute_features, context._solve_transform
    monkeypatch.setattr(
        StatisticsFeatureSet, "compute_features", lambda *a: calls.append("features") or compute_features(*a)
    )
    monkeypatch.setattr(context, "_solve_transform", lambda *a: calls.append("solve") or solve(*a))
    eigenvalues = fitted_driver.workspace.model.eigenvalues
    fitted_driver.type_setting("dimensions", "1")
    assert (
        fitted_driver.workspace.model.eigenvalues is eigenvalues
        and fitted_driver.workspace.model.pipeline.axis_names == ["KL1"]
    )
    fitted_driver.type_setting("shrinkage", "0.77")
    fitted_driver.click_class(0)
    fitted_driver.click_tool("exclude")
    assert "solve" in calls and "features" not in calls
    fitted_driver.select_item(editors["wavelet"], "db3")
    assert "features" in calls


def test_cancel_and_resume(fitted_driver, block_task):
    before, release = fitted_driver.workspace.model, block_task("fit_final_model")
    fitted_driver.select_preset("PCA", wait=False)
    assert fitted_driver.status_text.startswith("Out of date")
    fitted_driver.wait_until(fitted_driver.window.status_bar.cancel_button.isVisible)
    fitted_driver.click_widget(fitted_driver.window.status_bar.cancel_button)
    assert fitted_driver.workspace.model is before and "out of date" in fitted_driver.page.banner.message_label.text()
    assert get_caption(fitted_driver.page.projection_view.scatter).startswith("Out of date")
    assert not fitted_driver.window.action_manager.actions_by_name["report"].isEnabled()
    release.set()
    fitted_driver.click_widget(fitted_driver.page.banner.resume_button)
    assert fitted_driver.workspace.model.recipe.transform == "covariance" and not fitted_driver.page.banner.isVisible()
    assert "Out of date" not in fitted_driver.status_text + get_caption(fitted_driver.page.projection_view.scatter)


def test_failed_fit_can_be_undone(fitted_driver, monkeypatch):
    def raise_input_error(*_):
        raise InputError("No <b>answer</b>.")

    before = fitted_driver.workspace.model
    monkeypatch.setattr(tasks, "fit_final_model", raise_input_error)
    fitted_driver.select_preset("Fisher")
    assert fitted_driver.workspace.model is before and fitted_driver.status_text.startswith("Out of date")
    assert fitted_driver.page.banner.message_label.text().startswith("No <b>answer</b>.")
    fitted_driver.click_widget(fitted_driver.page.banner.undo_button)
    assert fitted_driver.workspace.is_result_final and not fitted_driver.page.banner.isVisible()


def test_scatter_caption_names_positions(driver, images, block_task):
    release = block_task("evaluate_result")
    driver.drop_paths(images, wait=False)
    driver.wait_until(lambda: driver.workspace.result and not driver.workspace.result.is_preview)
    view = driver.page.projection_view
    assert "Fitted" in get_caption(view.scatter) and "being computed" in get_caption(view.scatter)
    assert "%" not in driver.status_text
    release.set()
    driver.wait_until_idle()
    assert get_caption(view.scatter) == "Held-out positions"
    np.testing.assert_array_equal(get_plotted_points(view.scatter)[0], driver.workspace.evaluation.scores[:, 0])
    driver.select_item(view.combos["positions"], "Fitted")
    driver.select_item(view.combos["across"], "KL2")
    assert "optimistically biased" in get_caption(view.scatter)
    np.testing.assert_array_equal(get_plotted_points(view.scatter)[0], driver.workspace.model.scores[:, 1])


def test_two_class_thresholds_and_residual_axis(driver, edge_case_paths):
    driver.drop_paths(edge_case_paths["two classes"])
    view = driver.page.projection_view
    assert [guide.note.endswith("held-out error") for guide in view.scatter._guides] == [True] * 3
    driver.select_item(view.combos["up"], "remaining")
    assert "not a K-L axis" in view.scatter._titles[1]
    assert get_caption(driver.show_view(driver.page.evaluation_view.curves_view).roc_plot).startswith("Held out: area")


def test_manual_recipe_keeps_bias_warning(fitted_driver):
    scores = fitted_driver.workspace.model.scores
    view = fitted_driver.show_view(fitted_driver.page.search_view)
    assert read_cells(view.table)[""].count("✓") == 1
    fitted_driver.click_widget(view.manual_button)
    np.testing.assert_allclose(fitted_driver.workspace.model.scores, scores)
    assert "tuned on all data" in fitted_driver.status_text and not view.manual_button.isEnabled()
    fitted_driver.click_widget(fitted_driver.page.recipe_panel.reset_buttons["standardize"])
    fitted_driver.click_widget(view.manual_button)
    assert "tuned on all data" in fitted_driver.status_text
    fitted_driver.select_preset("Automatic")
    assert "tuned" not in fitted_driver.status_text


def test_manual_features_warn_of_bias(driver, edge_case_paths):
    driver.drop_paths(edge_case_paths["gaps"])
    driver.select_preset("Fisher")
    table = driver.show_view(driver.page.features_view.ranking_view).table
    best = read_cells(table)["Feature"][0]
    driver.click_row(table, 0, x=8)
    assert best not in driver.workspace.model.feature_names and len(driver.workspace.model.feature_names) == 5
    assert "hand-picked features" in driver.status_text
    assert "all the data in view" in driver.show_view(driver.page.evaluation_view).warning_label.text()


def test_undo_restores_pending_check_state(driver, edge_case_paths, block_task):
    driver.drop_paths(edge_case_paths["gaps"])
    table = driver.show_view(driver.page.features_view.ranking_view).table
    block_task("fit_final_model")
    driver.click_row(table, 0, x=8, wait=False)
    driver.click_tool("undo")
    assert table.model().index(0, 0).data(Qt.ItemDataRole.CheckStateRole) == Qt.CheckState.Checked


def test_manual_axes_warn_of_bias(fitted_driver, images):
    view = fitted_driver.page.eigenvalue_view
    fitted_driver.select_preset("PCA")
    fitted_driver.type_setting("dimensions", "3")
    fitted_driver.click_widget(view.pick_axes_button)
    fitted_driver.click_widget(view.plot, view.plot.map_data_to_widget(2, 50))
    assert (
        fitted_driver.workspace.model.pipeline.axis_names == ["KL1", "KL3"]
        and "hand-picked axes" in fitted_driver.status_text
    )
    expected = klgui.evaluate(klgui.load(images), fitted_driver.workspace.recipe)
    assert fitted_driver.workspace.evaluation.balanced_accuracy == pytest.approx(expected.balanced_accuracy)
    fitted_driver.click_widget(view.pick_axes_button)
    assert fitted_driver.workspace.recipe.picked_axes is None and "hand-picked" not in fitted_driver.status_text


def test_cancel_during_deferred_refreshes(fitted_driver, monkeypatch):
    workspace, active_keys = fitted_driver.workspace, []
    fitted_driver.show_view(fitted_driver.page.sample_table_view)
    monkeypatch.setattr("klgui.ui.background.refresh_scheduler.TIME_SLICE_S", 0)

    def cancel_jobs():
        workspace.cancel_jobs()
        active_keys.append(workspace.job_runner.get_active_keys())

    workspace.result_changed.connect(lambda: QTimer.singleShot(0, cancel_jobs))
    fitted_driver.select_preset("PCA")
    assert active_keys == [[]]
