"""Which panels of the analysis page are shown, and when."""

import numpy as np
import pytest

from klgui.ui.state import preferences
from tests.ui.window import factories
from tests.ui.window.driver import get_plotted_points, read_cells


@pytest.fixture(autouse=True)
def _default_preferences(_isolated_preferences):
    preferences.write_preference("recipe open", None)


def read_summary(driver):
    labels = driver.page.recipe_panel.summary.value_labels
    return {name: label.text() for name, label in labels.items() if label.isVisible()}


def list_form_titles(driver):
    driver.click_widget(driver.page.recipe_panel.settings_button)
    return [label.text() for label in driver.page.recipe_panel._title_labels.values() if label.isVisible()]


def open_prepared_signals(driver, edge_case_paths):
    driver.documents.open_path(edge_case_paths["signals"], {"snv": True, "derivative": 1})
    driver.wait_until_idle()


def test_initial_panels(fitted_driver):
    page = fitted_driver.page
    assert all(
        view.isVisible() for view in (page.data_panel, page.projection_view, page.tree_view, page.eigenvalue_view)
    )
    assert not any(
        widget.isVisible() for widget in (page.sample_view, page.gallery_view, *page.recipe_panel.editors.values())
    )


def test_summary_names_the_steps(driver, edge_case_paths):
    open_prepared_signals(driver, edge_case_paths)
    driver.select_preset("Fisher")
    summary = read_summary(driver)
    assert summary.pop("classifier") not in ("", "None", "…")
    assert summary == {
        "preparation": "1st derivative, SNV",
        "features": "Values as they are",
        "transform": "Fisher (class means), 1 axis",
    }


def test_open_recipe_keeps_preparation_and_persists(fitted_driver, open_window):
    fitted_driver.click_widget(fitted_driver.page.recipe_panel.settings_button)
    assert fitted_driver.page.recipe_panel.editors["features"].isVisible()
    assert read_summary(fitted_driver) == {"preparation": "None"}
    assert open_window().page.recipe_panel.settings_button.isChecked()


def test_unlabelled_steps_are_consecutive(driver, edge_case_paths):
    driver.drop_paths(edge_case_paths["no labels"])
    assert read_summary(driver)["classifier"] == "None"
    assert [title for title in list_form_titles(driver) if title[0].isdigit()] == ["1  Features", "2  Transform"]


def test_signals_are_offered_reversal(driver, edge_case_paths):
    driver.drop_paths(edge_case_paths["signals"])
    driver.workspace.update_settings("", features="statistics")
    driver.wait_until_idle()
    assert [title for title in list_form_titles(driver) if title.startswith("Ignore")] == ["Ignore reversal"]


def test_tree_and_eigenvalues_follow_the_projection(fitted_driver):
    page = fitted_driver.page
    fitted_driver.show_view(page.evaluation_view)
    assert not page.tree_view.isVisible() and not page.eigenvalue_view.isVisible()
    fitted_driver.show_view(page.projection_view)
    assert page.tree_view.isVisible() and page.eigenvalue_view.isVisible()


def test_hidden_figures_reach_the_report(fitted_driver):
    fitted_driver.show_view(fitted_driver.page.evaluation_view)
    fitted_driver.select_preset("Fuzzy")
    assert fitted_driver.window.action_manager.actions_by_name["report"].isEnabled()
    figures = fitted_driver.page.collect_figures()
    assert {"Projection", "Frequency tiling"} <= figures.keys()
    np.testing.assert_array_equal(figures["Eigenvalues"]._values, fitted_driver.workspace.model.eigenvalues)


def test_side_panel_opens_on_selection_until_closed(fitted_driver):
    page, scatter = fitted_driver.page, fitted_driver.page.projection_view.scatter
    x, y = get_plotted_points(scatter)
    fitted_driver.click_widget(scatter, scatter.map_data_to_widget(x[9], y[9]))
    assert page.sample_view.isVisible() and page.gallery_view.isVisible() and page.sample_view.name_label.text()
    fitted_driver.selection.clear_selection()
    assert page.sample_view.isVisible()
    fitted_driver.click_widget(page.side_panel_button)
    assert not page.sample_view.isVisible()


def test_new_sample_opens_side_panel(fitted_driver, new_images):
    fitted_driver.click_menu("apply", "A folder", [new_images])
    fitted_driver.click_row(fitted_driver.page.new_data_view.table, 1)
    assert fitted_driver.page.sample_view.isVisible()


@pytest.mark.parametrize("is_open", [False, True])
def test_side_panel_state_is_saved(fitted_driver, open_window, tmp_path, is_open):
    fitted_driver.page.side_panel_button.setChecked(is_open)
    fitted_driver.press_shortcut("save", tmp_path / "work.klgui")
    reopened = open_window()
    reopened.drop_paths(tmp_path / "work.klgui")
    assert reopened.page.sample_view.isVisible() == is_open


def test_many_classes_leave_the_summary_visible(driver, tmp_path):
    frame = factories.make_table([f"class {index}" for index in range(50)] * 2).drop(columns="m0")
    driver.workspace.set_analysis_deferred(True)
    driver.drop_paths(factories.write_table(tmp_path / "many.csv", frame))
    label = driver.page.recipe_panel.summary.value_labels["classifier"]
    assert driver.window.height() == 768 and label.visibleRegion().boundingRect() == label.rect()


def test_pin_names_its_preparation(driver, edge_case_paths):
    open_prepared_signals(driver, edge_case_paths)
    view = driver.show_view(driver.page.evaluation_view)
    driver.click_widget(view.buttons["pin"])
    assert read_cells(view.comparison_view.table)["Recipe"][0].startswith("1st derivative, SNV → Automatic: ")
