"""Copying and exporting the tables of the window."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtWidgets import QAbstractItemView, QAbstractScrollArea, QApplication

from klgui.ui.shell import export_controller
from klgui.ui.views.features import SeparabilityView
from klgui.ui.widgets.array_table import ArrayColumn
from klgui.ui.widgets.table_actions import TableActions


@pytest.fixture(autouse=True)
def empty_clipboard(qapp):
    yield
    QApplication.clipboard().clear()


def copy_rows(driver, widget):
    driver.show_view(widget)
    driver.window.activateWindow()
    widget.setFocus()
    driver.wait_until(widget.hasFocus)
    driver.press_key(widget, Qt.Key.Key_C, Qt.KeyboardModifier.ControlModifier)
    driver.wait_until_idle()
    return list(csv.reader(io.StringIO(QApplication.clipboard().text()), delimiter="\t"))


def open_context_menu(widget):
    target = widget.viewport() if isinstance(widget, QAbstractScrollArea) else widget
    position = QPoint(20, 10)
    QApplication.sendEvent(
        target, QContextMenuEvent(QContextMenuEvent.Reason.Mouse, position, target.mapToGlobal(position))
    )
    return QApplication.activePopupWidget()


def test_every_table_is_copied(fitted_driver):
    page, workspace = fitted_driver.page, fitted_driver.workspace
    views = page.findChildren(QAbstractItemView)
    assert all(
        view.findChild(TableActions) for view in views if view.inherits("QTableView") or view.inherits("QTreeView")
    )
    headers, *rows = copy_rows(fitted_driver, page.findChild(SeparabilityView).table)
    expected = list(workspace.model.compute_separability()[1].values())
    np.testing.assert_array_equal([float(row[headers.index("After, fitted")] or "nan") for row in rows], expected)
    headers, *rows = copy_rows(fitted_driver, page.evaluation_view.confusion_plot)
    assert headers[1:] == [row[0] for row in rows] == list(workspace.evaluation.classes)
    assert [list(map(int, row[1:])) for row in rows] == workspace.evaluation.confusion.tolist()
    assert copy_rows(fitted_driver, page.data_panel.class_list)[1:] == [[name, "8"] for name in headers[1:]]
    assert len(copy_rows(fitted_driver, page.tree_view.tree_widget.tree)) > 1


def test_copy_follows_order_and_selection(fitted_driver, monkeypatch):
    table = fitted_driver.page.search_view.table
    fitted_driver.show_view(table)
    names = np.array(["=1+1", 'a\t"b"\nc', None, "0007"], dtype=object)
    table.set_columns([ArrayColumn("@name", names), ArrayColumn("x", np.array([0.1 + 0.2, 2, np.nan, 3]))])
    table.sort_by_column(1, descending=True)
    expected = [["'@name", "x"], ["0007", "3.0"], [names[1], "2.0"], ["'=1+1", "0.30000000000000004"], ["", ""]]
    assert copy_rows(fitted_driver, table) == expected
    monkeypatch.setattr(export_controller, "_MAX_COPIED_CELL_COUNT", 4)
    assert copy_rows(fitted_driver, table) == expected and "8 cells" in fitted_driver.messages[-1]
    table.set_selection(np.array([0, 3]))
    assert copy_rows(fitted_driver, table) == [expected[0], expected[1], expected[3]]


def test_context_menu_exports_table(fitted_driver, tmp_path):
    table = fitted_driver.page.sample_table_view.table
    fitted_driver.show_view(table)
    menu = open_context_menu(table)
    actions = menu.actions()
    assert fitted_driver.window.action_manager.actions_by_name["exclude"] in actions
    assert [action.text() for action in actions[-2:]] == ["Copy table", "Export table…"]
    fitted_driver.answers = [tmp_path / "samples.csv"]
    menu.close()
    actions[-1].trigger()
    fitted_driver.wait_until_idle()
    exported, evaluation = pd.read_csv(tmp_path / "samples.csv"), fitted_driver.workspace.evaluation
    assert exported.Name.tolist() == fitted_driver.workspace.data.names
    assert exported.Predicted.tolist() == evaluation.predicted
    np.testing.assert_allclose(exported.KL1, evaluation.scores[:, 0], rtol=1e-14)
