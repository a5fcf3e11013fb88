"""Invariants of all views and controls."""

import sys

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QHeaderView,
    QLabel,
    QLineEdit,
    QMessageBox,
    QPlainTextEdit,
    QTabBar,
    QTabWidget,
    QWidget,
)

from klgui.ui.dialogs import prompts
from klgui.ui.state import tasks
from klgui.ui.widgets import figures

CONTROLS = (QAbstractButton, QComboBox, QAbstractSpinBox, QLineEdit, QAbstractItemView)


def visit_every_tab(driver):
    driver.page.side_panel_button.setChecked(True)
    for tabs in driver.page.findChildren(QTabWidget):
        for index in range(tabs.count()):
            if tabs.isTabVisible(index):
                driver.show_view(tabs.widget(index))
                tabs.grab()


def test_edge_cases_render_on_every_tab(driver, edge_case_paths):
    for name, path in edge_case_paths.items():
        driver.documents.open_path(path, {"kind": "table"} if path.is_file() else None)
        driver.wait_until_idle()
        assert driver.workspace.data.path == path, name
        driver.show_view(driver.page)
        assert driver.workspace.is_result_final or (name == "all constant" and driver.page.banner.isVisible()), name
        visit_every_tab(driver)
        for figure in driver.page.collect_figures().values():
            assert not figures.render_image(figure, 20).isNull()
        texts = [label for label in driver.window.findChildren(QLabel) if label.text()]
        assert all(label.textFormat() == Qt.TextFormat.PlainText for label in texts if "<" in label.text())
        assert not driver.errors and not driver.messages, name


def test_skipped_files_and_missing_values_are_shown(driver, edge_case_paths):
    driver.drop_paths(edge_case_paths["gaps"])
    assert driver.page.data_panel._missing_label.text().startswith("5 missing values")
    driver.drop_paths(edge_case_paths["mixed images"])
    assert not driver.page.data_panel._missing_label.isVisible()
    driver.click_widget(driver.page.data_panel.skipped_button)
    dialog = QApplication.activeModalWidget()
    assert "broken.png" in dialog.findChild(QPlainTextEdit).toPlainText()
    dialog.reject()


def is_nested_control(widget):
    parent = widget.parentWidget()
    return parent is not None and (isinstance(parent, (*CONTROLS, QTabBar)) or is_nested_control(parent))


def test_every_control_has_a_tooltip(fitted_driver):
    window = fitted_driver.window
    controls = [widget for widget in window.findChildren(QWidget) if isinstance(widget, CONTROLS)]
    top_level_controls = [
        widget
        for widget in controls
        if not (is_nested_control(widget) or isinstance(widget, QHeaderView) or widget.objectName().startswith("qt_"))
    ]
    assert len(top_level_controls) > 80 and not [widget for widget in top_level_controls if not widget.toolTip()]
    assert all(tabs.tabToolTip(i) for tabs in window.findChildren(QTabWidget) for i in range(tabs.count()))


def test_shortcuts_are_unique(driver):
    window = driver.window
    keys = [key.toString() for action in window.action_manager.actions_by_name.values() for key in action.shortcuts()]
    assert len(keys) == len(set(keys))


def test_unexpected_error_keeps_changes(fitted_driver, monkeypatch, tmp_path):
    def raise_error(*_):
        raise ZeroDivisionError("<b>by zero")

    with monkeypatch.context() as patch:
        patch.setattr(sys, "excepthook", lambda _, error, __: prompts.show_exception(fitted_driver.window, error))
        patch.setattr(tasks, "fit_final_model", raise_error)
        fitted_driver.select_preset("PCA")
    box = fitted_driver.window.findChild(QMessageBox, "exception")
    fitted_driver.click_widget(next(button for button in box.buttons() if button.text() == "Copy details"))
    assert "ZeroDivisionError: <b>by zero" in QApplication.clipboard().text()
    QApplication.clipboard().clear()
    assert fitted_driver.status_text.startswith("Out of date")
    fitted_driver.click_tool("save", tmp_path / "work.klgui")
    assert tasks.open_analysis(tmp_path / "work.klgui").requested_recipe.transform == "covariance"
