"""The groups dialog shows related samples, and corrects them."""

import numpy as np
import pytest

from tests.ui.window.driver import read_cells


@pytest.fixture
def view(driver, tmp_path):
    """The groups view of 20 specimens in triplicate."""
    rng, specimen_ids = np.random.default_rng(0), np.tile(np.arange(20), 3)
    x = rng.normal(size=(20, 12))[specimen_ids] + 0.05 * rng.normal(size=(60, 12))
    rows = [",".join([*map(str, row), "AB"[specimen % 2]]) for row, specimen in zip(x, specimen_ids, strict=True)]
    (tmp_path / "t.csv").write_text("\n".join([",".join([*"abcdefghijkl", "class"]), *rows]))
    driver.drop_paths(tmp_path / "t.csv")
    return open_groups(driver)


def open_groups(driver):
    evaluation_view = driver.show_view(driver.page.evaluation_view)
    driver.click_widget(evaluation_view.groups_button)
    return evaluation_view.groups_dialog.view


def list_group_sizes(view):
    return list(map(int, read_cells(view.table)["Samples"]))


def test_row_selects_group(driver, view):
    assert "60 samples form 20 groups" in driver.page.evaluation_view.grouping_label.text()
    driver.click_row(view.table, 1)
    assert driver.selection.sample_indices.tolist() == [1, 21, 41]


def test_corrections_are_undo_steps(driver, view):
    driver.click_row(view.table, 0)
    driver.click_widget(view.buttons["separate"])
    assert list_group_sizes(view) == [3] * 19
    driver.click_widget(view.buttons["separate all"])
    assert list_group_sizes(view) == [] and "declared independent" in view.summary_label.text()
    driver.click_widget(view.buttons["reset"])
    assert list_group_sizes(view) == [3] * 20 and not view.buttons["reset"].isEnabled()
    driver.click_tool("undo")
    driver.click_tool("undo")
    assert list_group_sizes(view) == [3] * 19


def test_correction_is_saved(driver, view, open_window, tmp_path):
    driver.selection.select_samples(np.array([0, 20, 40, 1, 21, 41]))
    driver.wait_until_idle()
    driver.click_widget(view.buttons["join"])
    driver.click_tool("save", tmp_path / "a.klgui")
    other = open_window()
    other.drop_paths(tmp_path / "a.klgui")
    assert list_group_sizes(open_groups(other)) == [6] + [3] * 18


def test_one_group_is_cut_into_blocks(driver, view):
    driver.selection.select_all()
    driver.wait_until_idle()
    driver.click_widget(view.buttons["join"])
    assert "within one source" in driver.workspace.evaluation.headline
    driver.click_widget(view.buttons["reset"])
    assert list_group_sizes(view) == [3] * 20
