"""Edit commands change the visibly selected samples, and show their count."""

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from tests.ui.window.driver import get_plotted_points

SELECTION_COMMANDS = ("relabel", "exclude", "restore", "reference")
EDIT_COMMANDS = (*SELECTION_COMMANDS, "relabel current", "exclude current")


def get_button_text(driver, name):
    manager = driver.window.action_manager
    return manager.toolbar.widgetForAction(manager.actions_by_name[name]).text()


def get_excluded_rows(driver):
    return np.flatnonzero(~driver.workspace.context.included).tolist()


def focus_and_press(driver, widget, key, modifiers=Qt.NoModifier):
    driver.window.activateWindow()
    driver.wait_until(driver.window.isActiveWindow)
    widget.setFocus()
    driver.press_key(widget, key, modifiers)


@pytest.fixture
def with_neighbours(fitted_driver, new_images):
    """The nearest training samples of a new sample are selected."""
    fitted_driver.click_menu("apply", "A folder", [new_images])
    fitted_driver.click_row(fitted_driver.page.new_data_view.table, 0)
    fitted_driver.click_widget(fitted_driver.page.sample_view.similar_button)
    assert len(fitted_driver.selection.sample_indices) == 12
    return fitted_driver


@pytest.mark.parametrize("source", ["row", "select all", "point"])
def test_new_sample_disables_edits(with_neighbours, source):
    driver, table = with_neighbours, with_neighbours.page.new_data_view.table
    state = driver.workspace.undo_state
    if source == "row":
        driver.click_row(table, 4)
    elif source == "select all":
        focus_and_press(driver, table, Qt.Key_A, Qt.ControlModifier)
    else:
        scatter = driver.show_view(driver.page.projection_view).scatter
        driver.click_widget(
            scatter, scatter.map_data_to_widget(*driver.workspace.new_data_result.predictions.scores[4, :2])
        )
    driver.press_shortcut("exclude")
    assert driver.workspace.undo_state is state
    assert not driver.page.gallery_view.gallery._list_selection.selected_mask.any()
    for name in EDIT_COMMANDS:
        action = driver.window.action_manager.actions_by_name[name]
        assert not action.isEnabled() and "new data" in action.toolTip()


def test_training_selection_deselects_new_data(with_neighbours):
    table = with_neighbours.page.new_data_view.table
    assert not table.model().selection.selected_mask.any() and table.get_current_index() is None
    assert get_button_text(with_neighbours, "relabel") == "Relabel 12 samples"


def test_commands_count_affected_samples(fitted_driver):
    actions = fitted_driver.window.action_manager.actions_by_name
    assert get_button_text(fitted_driver, "exclude") == "Exclude"
    fitted_driver.selection.select_samples([8])
    assert get_button_text(fitted_driver, "exclude") == "Exclude 1 sample"
    fitted_driver.click_tool("exclude")
    fitted_driver.selection.select_samples([8, 9, 10])
    assert [actions[name].text().replace("&", "") for name in SELECTION_COMMANDS] == [
        "Relabel 3 samples",
        "Exclude 2 samples",
        "Restore 1 sample",
        "Use class of 3 samples as reference",
    ]


def test_undo_and_redo_name_their_action(fitted_driver):
    actions = fitted_driver.window.action_manager.actions_by_name
    fitted_driver.selection.select_samples([8])
    fitted_driver.click_tool("exclude")
    assert (actions["undo"].text(), actions["redo"].text()) == ("&Undo: Exclude samples", "&Redo")
    fitted_driver.click_tool("undo")
    assert (actions["undo"].text(), actions["redo"].text()) == ("&Undo", "&Redo: Exclude samples")


def test_stepping_keeps_the_count(fitted_driver):
    fitted_driver.click_class(1)
    fitted_driver.press_shortcut("next")
    assert get_button_text(fitted_driver, "relabel") == "Relabel 8 samples"
    fitted_driver.click_menu("relabel", "spots")
    assert set(fitted_driver.workspace.data.labels[8:16]) == {"spots"}


def test_panel_relabels_only_the_displayed_sample(fitted_driver):
    expected = list(fitted_driver.workspace.data.labels)
    fitted_driver.click_class(1)
    fitted_driver.press_shortcut("next")
    assert (
        fitted_driver.page.sample_view.relabel_button.defaultAction()
        is fitted_driver.window.action_manager.actions_by_name["relabel current"]
    )
    fitted_driver.click_menu("relabel current", "spots")
    expected[9] = "spots"
    assert list(fitted_driver.workspace.data.labels) == expected
    assert len(fitted_driver.selection.sample_indices) == 8 and fitted_driver.selection.current_index == 9


def test_panel_toggles_exclusion_of_displayed_sample(fitted_driver):
    button = fitted_driver.page.sample_view.exclude_button
    fitted_driver.click_class(1)
    fitted_driver.press_shortcut("next")
    fitted_driver.click_widget(button)
    assert get_excluded_rows(fitted_driver) == [9] and button.text() == "Restore this sample"
    assert np.isnan(get_plotted_points(fitted_driver.page.projection_view.scatter)[0][9])
    fitted_driver.click_widget(button)
    assert get_excluded_rows(fitted_driver) == [] and button.text() == "Exclude this sample"


def test_selection_change_aborts_relabel(fitted_driver, monkeypatch):
    state = fitted_driver.workspace.undo_state
    fitted_driver.click_class(1)
    monkeypatch.setattr(
        "klgui.ui.dialogs.prompts.ask_text", lambda *_: fitted_driver.selection.select_samples([0]) or "x"
    )
    fitted_driver.click_menu("relabel", "New class")
    assert fitted_driver.workspace.undo_state is state and "selection changed" in fitted_driver.messages[0]


def test_backspace_excludes_and_restores(fitted_driver):
    scatter = fitted_driver.page.projection_view.scatter
    fitted_driver.selection.select_samples([3])
    focus_and_press(fitted_driver, scatter, Qt.Key_Backspace)
    assert get_excluded_rows(fitted_driver) == [3]
    focus_and_press(fitted_driver, scatter, Qt.Key_Backspace, Qt.ShiftModifier)
    assert get_excluded_rows(fitted_driver) == []


@pytest.mark.parametrize("modifiers", [Qt.NoModifier, Qt.ShiftModifier])
def test_backspace_edits_a_text_field(fitted_driver, modifiers):
    fitted_driver.select_preset("PCA")
    fitted_driver.selection.select_samples([2])
    fitted_driver.click_tool("exclude")
    fitted_driver.selection.select_samples([2, 3])
    editor = fitted_driver.page.recipe_panel.editors["dimensions"]
    editor.selectAll()
    QTest.keyClicks(editor, "12")
    focus_and_press(fitted_driver, editor, Qt.Key_End)
    focus_and_press(fitted_driver, editor, Qt.Key_Backspace, modifiers)
    assert editor.text() == "1" and get_excluded_rows(fitted_driver) == [2]
