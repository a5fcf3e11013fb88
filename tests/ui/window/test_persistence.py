"""Edits, models and new data survive re-reading, saving and reopening."""

import shutil

import numpy as np
import pytest
from PySide6.QtWidgets import QApplication

import klgui
from klgui.ui.state import tasks
from tests.ui.window import factories

RECIPE = klgui.Recipe(features="raw", selection="none", transform="covariance", classifier="nearest-mean")


def exclude_rows(driver, *rows):
    driver.selection.select_samples(list(rows))
    driver.click_tool("exclude")


def get_excluded_names(driver):
    return [driver.workspace.data.get_sample_name(row) for row in np.flatnonzero(~driver.workspace.context.included)]


def change_options(driver, **options):
    driver.click_widget(driver.page.data_panel.prepare_button)
    dialog = QApplication.activeModalWidget()
    driver.wait_until(dialog.open_button.isEnabled)
    for name, value in options.items():
        dialog._set_option(name, value)
    expected = driver.workspace.data.options.replace_options(**options)
    driver.wait_until(lambda: dialog.options == expected and dialog.open_button.isEnabled())
    driver.click_widget(dialog.open_button)


def get_notice(driver):
    return driver.page.banner.message_label.text() if driver.page.banner.isVisible() else ""


@pytest.fixture
def analysis_path(driver, tmp_path):
    """Open in `driver`, with the first image excluded."""
    data = klgui.load(factories.write_images(tmp_path / "project" / "data", class_size=5))
    path = tmp_path / "project" / "work.klgui"
    klgui.save_model(klgui.fit(klgui.edit(data, exclude=[data.get_sample_name(0)]), RECIPE), path)
    driver.drop_paths(path)
    return path


@pytest.fixture
def table_path(driver, tmp_path):
    """A table without names, open in `driver` with its sixth row excluded."""
    path = factories.write_table(tmp_path / "table.csv", factories.make_table(["a", "b"] * 10))
    driver.drop_paths(path)
    exclude_rows(driver, 5)
    return path


def test_tiling_is_one_undo_step(driver, analysis_path):
    driver.workspace.relabel_samples(np.array([1]), "new")
    before = driver.workspace.undo_state
    change_options(driver, tile=16)
    assert get_excluded_names(driver) == ["across/image_0.png @ y0 x0", "across/image_0.png @ y0 x16"]
    assert driver.workspace.data.labels[1:5] == ["across", "new", "new", "across"]
    driver.press_shortcut("undo")
    assert driver.workspace.undo_state is before and len(driver.workspace.model.scores) == 15
    driver.press_shortcut("undo")
    assert "new" not in driver.workspace.data.labels and not driver.documents.has_unsaved_changes
    driver.press_shortcut("redo")
    driver.press_shortcut("redo")
    assert len(driver.workspace.model.scores) == 30 and driver.workspace.is_result_final


def test_undo_during_fit_resets_selection(driver, analysis_path, block_task):
    change_options(driver, tile=16)
    driver.press_shortcut("undo")
    release = block_task("fit_preview_model")
    driver.press_shortcut("redo", wait=False)
    driver.selection.select_samples([29])
    driver.press_shortcut("undo", wait=False)
    release.set()
    driver.wait_until_idle()
    assert len(driver.workspace.model.scores) == 15 and not len(driver.selection.sample_indices)


def test_tile_edits_return_with_their_tiling(driver, analysis_path):
    change_options(driver, tile=16)
    exclude_rows(driver, 7)
    expected = get_excluded_names(driver)
    change_options(driver, tile=None)
    assert get_excluded_names(driver) == ["across/image_0.png"] and "across/image_3.png" in get_notice(driver)
    driver.press_shortcut("save")
    driver.drop_paths(analysis_path)
    change_options(driver, tile=16)
    assert get_excluded_names(driver) == expected


def test_edits_survive_ignoring_a_column(driver, table_path):
    change_options(driver, ignored_columns="m3")
    assert len(driver.workspace.data.columns) == 5 and get_excluded_names(driver) == ["6"] and not get_notice(driver)


@pytest.mark.parametrize(("deleted_line", "expected"), [(2, ["5"]), (6, [])])
def test_exclusion_follows_its_row(driver, table_path, tmp_path, deleted_line, expected):
    driver.click_tool("save", tmp_path / "work.klgui")
    lines = table_path.read_text().splitlines()
    del lines[deleted_line]
    table_path.write_text("\n".join(lines))
    driver.answers = ["Refit"]
    driver.drop_paths(tmp_path / "work.klgui")
    assert get_excluded_names(driver) == expected and ("not applied: '6'" in get_notice(driver)) == (not expected)


def test_exclusion_follows_a_renamed_class(driver, analysis_path):
    (analysis_path.parent / "data/across").rename(analysis_path.parent / "data/wide")
    driver.answers = ["Refit"]
    driver.drop_paths(analysis_path)
    assert get_excluded_names(driver) == ["wide/image_0.png"]


@pytest.mark.parametrize("answer", ["Cancel", "Replace", "Save as…"])
def test_saving_over_another_window_asks(driver, open_window, analysis_path, answer):
    other, copy_path = open_window(), analysis_path.with_name("copy.klgui")
    other.drop_paths(analysis_path)
    exclude_rows(other, 1)
    other.click_tool("save")
    other.click_tool("save")
    content = analysis_path.read_bytes()
    exclude_rows(driver, 2)
    driver.click_tool("save", answer, copy_path)
    assert not other.questions and len(driver.questions) == 1 and "changed on disk" in driver.questions[0]
    assert (analysis_path.read_bytes() != content) == (answer == "Replace")
    assert copy_path.exists() == (answer == "Save as…") and driver.documents.has_unsaved_changes == (answer == "Cancel")


def test_chained_library_edits_open_with_their_model(driver, images, tmp_path, monkeypatch):
    data = klgui.load(images)
    names = data.names
    data = klgui.edit(data, exclude=names[:1], relabel=dict.fromkeys(names[1:5], "z") | {names[9]: None})
    data = klgui.edit(data, exclude=names[1:2], relabel=dict.fromkeys(names[10:13], "b"))
    model = klgui.fit(data, RECIPE)
    klgui.save_model(model, tmp_path / "work.klgui")
    monkeypatch.delattr(tasks, "fit_context")
    driver.drop_paths(tmp_path / "work.klgui")
    workspace = driver.workspace
    assert get_excluded_names(driver) == names[:2] and workspace.data.labels[1:] == ["z", *data.labels]
    assert not driver.questions and not get_notice(driver) and workspace.is_result_final
    predicted = [workspace.data.class_target.names[code] for code in workspace.model.in_sample_codes[2:]]
    assert predicted == model.predict(data)


@pytest.fixture
def new_data_path(driver, analysis_path, new_images):
    path = shutil.copytree(new_images, analysis_path.parent / "new")
    driver.click_menu("apply", "A folder", [path])
    return path


def test_new_data_returns_from_a_moved_directory(driver, analysis_path, new_data_path, tmp_path):
    assert driver.window.isWindowModified()
    driver.press_shortcut("save")
    analysis_path.parent.rename(tmp_path / "moved")
    driver.drop_paths(tmp_path / "moved" / analysis_path.name)
    result = driver.workspace.new_data_result
    assert result.predictions.data.path == tmp_path / "moved" / "new" and result.metrics
    assert not driver.questions and not driver.documents.has_unsaved_changes


@pytest.mark.parametrize("view_name", ["projection_view", "outliers_view", "new_data_view"])
def test_saved_tab_is_restored_with_new_data(driver, analysis_path, new_data_path, view_name):
    view = driver.show_view(getattr(driver.page, view_name))
    driver.press_shortcut("save")
    driver.drop_paths(analysis_path)
    assert driver.workspace.is_new_data_up_to_date and driver.page.main_tabs.currentWidget() is view


def test_applying_after_reopening_shows_the_new_data(driver, analysis_path, new_data_path):
    driver.show_view(driver.page.outliers_view)
    driver.press_shortcut("save")
    driver.drop_paths(analysis_path)
    driver.click_menu("apply", "A folder", [new_data_path])
    assert driver.page.new_data_view.isVisible()


def test_missing_new_data_is_reported(driver, analysis_path, new_data_path):
    driver.press_shortcut("save")
    shutil.rmtree(new_data_path)
    driver.drop_paths(analysis_path)
    assert str(new_data_path) in get_notice(driver)
    assert driver.workspace.is_result_final and not driver.documents.has_unsaved_changes


def test_new_data_follows_the_preparation(driver, new_data_path):
    change_options(driver, tile=16)
    assert len(driver.workspace.new_data_result.predictions.data) == 18
    driver.press_shortcut("undo")
    assert len(driver.workspace.new_data_result.predictions.data) == 9


@pytest.fixture
def changed_analysis_path(analysis_path, new_images):
    shutil.copy(new_images / "down/image_1.png", analysis_path.parent / "data/down/added.png")
    return analysis_path


def test_saved_model_survives_changed_data(driver, changed_analysis_path):
    driver.answers = ["Keep the saved model"]
    driver.drop_paths(changed_analysis_path)
    np.testing.assert_array_equal(driver.workspace.pipeline.axes, klgui.load_model(changed_analysis_path).axes)
    assert "down/added.png" in driver.workspace.new_data_result.predictions.data.names
    assert not driver.documents.has_unsaved_changes


def test_overwriting_saved_model_prompts_once(driver, changed_analysis_path):
    content = changed_analysis_path.read_bytes()
    driver.answers = ["Refit"]
    driver.drop_paths(changed_analysis_path)
    driver.click_tool("save", "Cancel")
    assert changed_analysis_path.read_bytes() == content and len(driver.workspace.model.scores) == 16
    driver.click_tool("save", "Replace")
    driver.click_tool("save")
    assert changed_analysis_path.read_bytes() != content and len(driver.questions) == 3


def test_model_opens_when_its_data_is_unreadable(driver, table_path, tmp_path):
    driver.click_tool("save", tmp_path / "work.klgui")
    table_path.write_text("")
    driver.drop_paths(tmp_path / "work.klgui")
    assert driver.workspace.data is None and driver.workspace.pipeline and "cannot be read" in get_notice(driver)
