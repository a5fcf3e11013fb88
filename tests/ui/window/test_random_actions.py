"""Random clicks, edits, cancellations and file operations, mostly without waiting for the jobs to finish."""

import os
import random

import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QComboBox, QTabWidget, QTreeWidget, QWidget

from klgui.model.evaluation.cross_validation import evaluate_context
from klgui.model.fitting.context import FitContext
from klgui.model.model import fit_context
from klgui.ui.views.setting_editors import NumberEditor
from klgui.ui.widgets.array_table import ArrayTable
from klgui.ui.widgets.canvas import Canvas
from klgui.ui.widgets.plot import BasePlot
from klgui.ui.widgets.thumbnail_grid import ThumbnailGrid
from tests.ui.window.driver import LEFT_BUTTON, NO_MODIFIER, get_caption, get_plotted_points, read_cells, run_event_loop

ACTION_COUNT = 300
SEEDS = [int(seed) for seed in os.environ.get("KLGUI_SEEDS", "0").split()]
KEYS = (Qt.Key_Left, Qt.Key_Right, Qt.Key_Up, Qt.Key_Down, Qt.Key_Space, Qt.Key_Home, Qt.Key_Escape, Qt.Key_Return)
COMMANDS = (
    "undo", "undo", "redo", "exclude", "restore", "reference",
    "exclude current", "manual", "cancel", "cancel", "resume", "next",
)  # fmt: skip


class RandomActor:
    def __init__(self, driver, seed, data_paths, directory):
        self.driver, self.random, self.data_paths, self.directory = driver, random.Random(seed), data_paths, directory
        self.action_weights = {
            self.drag_mouse: 8, self.press_key: 3, self.switch_tab: 6, self.click_button: 5, self.select_item: 6,
            self.type_number: 3, self.trigger_command: 6, self.relabel_selection: 1, self.open_document: 1,
            self.apply_model: 0.7, self.write_file: 0.7,
        }  # fmt: skip

    def perform_action(self):
        self.random.choices(list(self.action_weights), list(self.action_weights.values()))[0]()
        run_event_loop(self.random.choice((0, 0, 5, 40)))

    def sample_widget(self, widget_types):
        """Return a list with one random enabled and visible widget of `widget_types`, or an empty list."""
        page = self.driver.page
        # These open a dialog or a menu, or start a download.
        excluded = (
            page.data_panel.prepare_button,
            page.data_panel.skipped_button,
            page.banner.prepare_button,
            page.evaluation_view.buttons["test"],
            page.sample_view.relabel_button,
            page.recipe_panel.network_switch.check_box,
            page.recipe_panel.network_switch.directory_button,
        )
        candidates = [
            widget
            for widget in page.findChildren(QWidget)
            if isinstance(widget, widget_types) and widget.isVisible() and widget.isEnabled() and widget not in excluded
        ]
        return self.random.sample(candidates, min(1, len(candidates)))

    def drag_mouse(self):
        for widget in self.sample_widget((BasePlot, Canvas, ThumbnailGrid, ArrayTable, QTreeWidget)):
            target = widget.viewport() if hasattr(widget, "viewport") else widget
            positions = [
                QPointF(self.random.random() * target.width(), self.random.random() * target.height()).toPoint()
                for _ in range(self.random.choice((1, 1, 4)))
            ]
            modifiers = self.random.choice((NO_MODIFIER, NO_MODIFIER, Qt.ControlModifier, Qt.ShiftModifier))
            QTest.mousePress(target, LEFT_BUTTON, modifiers, positions[0])
            for position in positions[1:]:
                QTest.mouseMove(target, position)
            QTest.mouseRelease(target, LEFT_BUTTON, modifiers, positions[-1])

    def press_key(self):
        for widget in self.sample_widget((BasePlot, Canvas, ThumbnailGrid, ArrayTable, NumberEditor, QTreeWidget)):
            QTest.keyClick(widget, self.random.choice(KEYS))

    def switch_tab(self):
        for tabs in self.sample_widget(QTabWidget):
            if tabs.isTabVisible(index := self.random.randrange(tabs.count())):
                self.driver.show_view(tabs.widget(index), wait=False)

    def click_button(self):
        for button in self.sample_widget(QAbstractButton):
            self.driver.click_widget(button, wait=False)

    def select_item(self):
        for combo in self.sample_widget(QComboBox):
            if combo.count():
                self.driver.select_item(combo, combo.itemText(self.random.randrange(min(combo.count(), 8))), wait=False)

    def type_number(self):
        for editor in self.sample_widget(NumberEditor):
            editor.selectAll()
            QTest.keyClicks(editor, self.random.choice(("0", "1", "2", "3", "0.5", "50", "x", " ")))
            QTest.keyClick(editor, Qt.Key_Return)

    def trigger_command(self):
        name, workspace = self.random.choice(COMMANDS), self.driver.workspace
        highlighted, included = get_highlighted_rows(self.driver), workspace.context.included
        self.driver.window.action_manager.actions_by_name[name].trigger()
        if name in ("exclude", "restore"):
            expected = included.copy()
            expected[highlighted] = name == "restore"
            np.testing.assert_array_equal(workspace.context.included, expected)

    def relabel_selection(self):
        if len(self.driver.selection.sample_indices):
            self.driver.answers = [self.random.choice(("a", "down", "<u>new"))]
            self.driver.click_menu("relabel", self.random.choice(("New class", "No label")), wait=False)

    def open_document(self):
        path = self.random.choice([*self.data_paths, *sorted(self.directory.glob("*.klgui"))])
        self.driver.answers = ["Discard"]
        self.driver.documents.open_path(path, {"kind": "table"} if path.suffix == ".csv" else None)

    def apply_model(self):
        data = self.driver.workspace.data
        self.driver.workspace.apply_model(self.random.choice((data.path, data.path, *self.data_paths[:2])))

    def write_file(self):
        name, suffix = self.random.choice((("save as", "klgui"), ("export", "csv"), ("report", "html")))
        self.driver.answers = [self.directory / f"out.{suffix}"]
        self.driver.window.action_manager.actions_by_name[name].trigger()


def get_highlighted_rows(driver):
    """Return the training samples that the gallery shows as selected."""
    driver.workspace.refresh_scheduler.flush_refreshes()  # as any input event does
    driver.page.gallery_view.flush_refreshes()
    selection = driver.page.gallery_view.gallery._list_selection
    return selection.display_order[selection.selected_mask[selection.display_order]]


def assert_edit_target_is_visible(driver):
    row_count, action = len(get_highlighted_rows(driver)), driver.window.action_manager.actions_by_name["relabel"]
    assert not (driver.selection.is_current_new and row_count)
    assert action.isEnabled() == bool(row_count)
    assert action.text().split()[1:2] == ([str(row_count)] if row_count else [])


def assert_views_are_consistent(driver):
    """Assert that the views match a new fit of the current settings and edits, or are marked as out of date."""
    workspace, page = driver.workspace, driver.page
    driver.wait_until_idle()
    if not workspace.is_up_to_date:
        assert page.banner.isVisible() and (workspace.result is None or driver.status_text.startswith("Out of date"))
        return
    edits, model, evaluation = workspace.undo_state.edits, workspace.model, workspace.evaluation
    context = FitContext(edits.apply_labels(workspace.loaded_context.data), edits.excluded)
    expected_model = fit_context(context, workspace.recipe)
    np.testing.assert_allclose(
        model.eigenvalues, expected_model.eigenvalues, rtol=1e-3, atol=1e-6 * expected_model.eigenvalues[0]
    )
    assert workspace.is_result_final and "Out of date" not in driver.status_text
    if evaluation:
        assert evaluation.headline in driver.status_text
        assert evaluation.balanced_accuracy == evaluate_context(context, workspace.recipe).balanced_accuracy
        assert (
            f"{evaluation.balanced_accuracy:.1%}" in driver.show_view(page.evaluation_view).summary_label.text()
            or workspace.new_data_result
        )
    view = driver.show_view(page.projection_view)
    scores = evaluation.scores if get_caption(view.scatter).startswith("Held-out") else model.scores
    expected = np.where(edits.excluded, np.nan, scores[:, view.combos["across"].current_value])
    np.testing.assert_array_equal(get_plotted_points(view.scatter)[0], expected)
    np.testing.assert_array_equal(page.eigenvalue_view.plot._values, model.eigenvalues)
    assert sorted(read_cells(driver.show_view(page.sample_table_view).table)["Name"]) == sorted(context.data.names)
    if nodes := page.tree_view._nodes:
        assert {path for path, item in nodes.items() if item.is_in_basis} == set(model.basis)
    assert driver.show_view(page.features_view.ranking_view).table.model().checked_mask.sum() == len(model.axes)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_actions_keep_views_consistent(driver, images, edge_case_paths, tmp_path, record_signal, seed):
    actor = RandomActor(driver, seed, [images, *edge_case_paths.values(), images, edge_case_paths["signals"]], tmp_path)
    driver.drop_paths(actor.random.choice((images, edge_case_paths["signals"])))
    cancellations = record_signal(driver.workspace.jobs_cancelled)
    for step in range(1, ACTION_COUNT + 1):
        actor.perform_action()
        driver.answers = []
        assert not driver.errors
        assert_edit_target_is_visible(driver)
        if step % 50 == 0:
            driver.wait_until_idle()
            driver.show_view(driver.page)  # unlabeled images open on Sort, which defers the fit
            if cancellations:
                driver.workspace.resume_jobs()
                cancellations.clear()
            assert_views_are_consistent(driver)
