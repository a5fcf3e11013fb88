"""A driver that operates the main window with mouse and keyboard events, and answers its dialogs."""

import time

from PySide6.QtCore import QEvent, QEventLoop, QMimeData, QPointF, Qt, QTimer, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QApplication,
    QDialogButtonBox,
    QFileDialog,
    QInputDialog,
    QLineEdit,
    QMenu,
    QMessageBox,
    QStackedWidget,
    QTabWidget,
)

from klgui.ui.background.jobs import JobRunner
from klgui.ui.shell.main_window import MainWindow

LEFT_BUTTON, NO_MODIFIER = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
TIMEOUT_S = 300
"""Enough for a first run, which compiles the kernels."""


def run_event_loop(milliseconds=1):
    """Run the event loop. Unlike QTest.qWait, this releases the GIL to the workers."""
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


class WindowDriver:
    def __init__(self):
        self.window = MainWindow()
        self.workspace, self.documents = self.window.workspace, self.window.documents
        self.selection = self.workspace.selection
        self.answers = []
        """The queued answers to prompts: a button's text, a path, or text to type."""
        self.questions, self.messages, self.errors = [], [], []
        self.workspace.job_runner.job_failed.connect(lambda _, error: self.errors.append(error))
        self._dialog_timer = QTimer(self.window, interval=2)
        self._dialog_timer.timeout.connect(self._answer_dialog)
        self._dialog_timer.start()
        self.window.resize(1366, 768)
        self.window.show()

    @property
    def page(self):
        return self.window.analysis_page

    @property
    def status_text(self):
        return self.window.status_bar.result_label.text()

    def close_window(self):
        self.answers = ["Discard"]
        self.wait_until(lambda: not self.window.isVisible() or self.window.close())
        self._dialog_timer.stop()
        self.window.deleteLater()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_S
        while not condition():
            assert time.monotonic() < deadline
            run_event_loop(3)

    def wait_until_idle(self):
        for _ in range(2):
            run_event_loop(4)
            self.wait_until(lambda: not any(runner.is_busy() for runner in self.window.findChildren(JobRunner)))

    def drop_paths(self, *paths, wait=True):
        mime = QMimeData()
        mime.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        position, copy = QPointF(300, 300), Qt.DropAction.CopyAction
        QApplication.sendEvent(self.window, QDragEnterEvent(position, copy, mime, LEFT_BUTTON, NO_MODIFIER))
        QApplication.sendEvent(self.window, QDropEvent(position, copy, mime, LEFT_BUTTON, NO_MODIFIER))
        run_event_loop()
        if wait:
            self.wait_until_idle()

    def click_widget(self, widget, position=None, modifiers=NO_MODIFIER, wait=True):
        assert widget.isVisible() and widget.isEnabled()
        target = widget.viewport() if hasattr(widget, "viewport") else widget
        QTest.mouseClick(
            target, LEFT_BUTTON, modifiers, target.rect().center() if position is None else QPointF(position).toPoint()
        )
        if wait:
            self.wait_until_idle()

    def press_key(self, widget, key, modifiers=NO_MODIFIER):
        QTest.keyClick(widget, key, modifiers)
        self.wait_until_idle()

    def press_shortcut(self, name, *answers, wait=True):
        self.answers += answers
        self.window.activateWindow()
        self.wait_until(self.window.isActiveWindow)
        self.window.setFocus()
        QTest.keySequence(self.window, self.window.action_manager.actions_by_name[name].shortcut())
        if wait:
            self.wait_until_idle()

    def click_tool(self, name, *answers, wait=True):
        self.answers += answers
        manager = self.window.action_manager
        self.click_widget(manager.toolbar.widgetForAction(manager.actions_by_name[name]), wait=wait)

    def click_menu(self, name, entry=None, answers=(), wait=True):
        """Click the command `name` or, with `entry`, the item of its submenu whose text starts with `entry`."""
        self.answers += answers
        action = self.window.action_manager.actions_by_name[name]
        menu = next(menu for menu in self.window.findChildren(QMenu) if action in menu.actions())
        assert action.isEnabled()
        if entry:
            menu = next(menu for menu in self.window.findChildren(QMenu) if menu.menuAction() is action)
        menu.popup(self.window.pos())
        if entry:
            action = next(item for item in menu.actions() if item.text().startswith(entry))
        self.click_widget(menu, menu.actionGeometry(action).center(), wait=wait)

    def show_view(self, view, wait=True):
        """Click the page and the tabs that contain `view`, and return it."""
        if view is self.page and not view.isVisible():
            self.click_tool("analyse", wait=wait)
        if (parent := view.parentWidget()) is not None:
            self.show_view(parent, wait=False)
            if isinstance(parent, QStackedWidget) and isinstance(tabs := parent.parentWidget(), QTabWidget):
                self.click_widget(tabs.tabBar(), tabs.tabBar().tabRect(tabs.indexOf(view)).center(), wait=False)
        if wait:
            self.wait_until_idle()
        return view

    def select_item(self, combo, text, wait=True):
        """Select the first item of `combo` that starts with `text`."""
        index = next(index for index in range(combo.count()) if combo.itemText(index).startswith(text))
        assert combo.isVisible() and combo.isEnabled()
        combo.showPopup()
        combo.view().setCurrentIndex(combo.model().index(index, 0))
        QTest.keyClick(combo.view(), Qt.Key.Key_Return)
        if wait:
            self.wait_until_idle()

    def type_setting(self, setting, text, wait=True):
        editor = self.page.recipe_panel.editors[setting]
        assert editor.isVisible()
        editor.selectAll()
        QTest.keyClick(editor, Qt.Key.Key_Backspace)
        QTest.keyClicks(editor, text)
        QTest.keyClick(editor, Qt.Key.Key_Return)
        if wait:
            self.wait_until_idle()

    def select_preset(self, title, wait=True):
        self.select_item(self.page.recipe_panel.preset_combo, title, wait)

    def click_row(self, table, row, x=60, modifiers=NO_MODIFIER, wait=True):
        self.click_widget(table, QPointF(x, table.rowViewportPosition(row) + 8), modifiers, wait)

    def click_class(self, row, wait=True):
        class_list = self.page.data_panel.class_list
        self.click_widget(class_list, class_list.visualItemRect(class_list.topLevelItem(row)).center(), wait=wait)

    def _answer_dialog(self):
        dialog = QApplication.activeModalWidget()
        if dialog is None or dialog.parentWidget().window() is not self.window:
            return
        if isinstance(dialog, QMessageBox):
            self._answer_message_box(dialog)
        elif isinstance(dialog, QFileDialog | QInputDialog) and not self.answers:
            dialog.reject()
        elif isinstance(dialog, QFileDialog | QInputDialog):
            if isinstance(dialog, QFileDialog):
                dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)
            dialog.findChild(QLineEdit).setText(str(self.answers.pop(0)))
            buttons = dialog.findChild(QDialogButtonBox)
            accept = next(b for b in buttons.buttons() if buttons.buttonRole(b) == buttons.ButtonRole.AcceptRole)
            QTest.mouseClick(accept, LEFT_BUTTON)

    def _answer_message_box(self, box):
        if box.objectName() == "exception":
            return
        if box.icon() != QMessageBox.Icon.Question:
            self.messages.append(box.text())
            box.accept()
            return
        self.questions.append(box.text())
        buttons = {button.text(): button for button in box.buttons()}
        has_answer = self.answers and self.answers[0] in buttons
        QTest.mouseClick(buttons[self.answers.pop(0)] if has_answer else box.escapeButton(), LEFT_BUTTON)


def read_cells(table):
    """Return the displayed cells by column heading."""
    model = table.model()
    return {
        model.headerData(column, Qt.Orientation.Horizontal): [
            model.index(row, column).data() for row in range(model.rowCount())
        ]
        for column in range(model.columnCount())
    }


def get_plotted_points(scatter):
    points = scatter._scene.points
    return points.x, points.y


def get_caption(plot):
    return plot._caption
