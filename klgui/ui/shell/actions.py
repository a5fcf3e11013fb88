"""The menu bar and the toolbar."""

import re
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu, QToolBar, QToolButton

from klgui.runtime.messages import tr
from klgui.ui import theme
from klgui.ui.pages.menu_command import MenuCommand, StandardKey
from klgui.ui.shell.commands import ICON_ONLY_COMMANDS, MENU_LAYOUT, TOOLBAR_LAYOUT
from klgui.ui.state.workspace import Workspace

_APPENDED_MNEMONIC_PATTERN = re.compile(r"\(&\w\)")
"""The mnemonic of a Chinese text, such as "(&X)". Qt would remove only its ampersand from a button's text."""


class ActionManager(QObject):
    """Create an action for each command, and keep its text and enabled state up to date.

    `get_overrides` returns the commands of the mode in front, which replace those of the same name.
    """

    def __init__(
        self,
        window: QMainWindow,
        workspace: Workspace,
        commands: dict[str, MenuCommand],
        get_overrides: Callable[[], dict[str, MenuCommand]],
    ) -> None:
        super().__init__(window)
        self._window, self._default_commands, self._get_overrides = window, commands, get_overrides
        self.actions_by_name = {name: self._create_action(name) for name in commands}
        for title, groups in MENU_LAYOUT.items():
            menu = window.menuBar().addMenu(title)
            menu.setToolTipsVisible(True)
            menu.aboutToShow.connect(self.refresh_actions)
            for names in groups:
                menu.addSeparator()  # Qt hides the one at the top
                menu.addActions([self.actions_by_name[name] for name in names])
        self.toolbar = self._create_toolbar()
        selection = workspace.selection
        signals = [workspace.status_changed, workspace.undo_state_changed, workspace.job_runner.busy_changed]
        signals += [workspace.result_changed, workspace.new_data_changed]
        for signal in (*signals, selection.selection_changed, selection.current_changed):
            signal.connect(self.refresh_actions)
        self.refresh_actions()

    @property
    def _commands(self) -> dict[str, MenuCommand]:
        return self._default_commands | self._get_overrides()

    def refresh_actions(self) -> None:
        """Evaluate the text, the tooltip and the enabled state of every command."""
        for name, command in self._commands.items():
            action = self.actions_by_name[name]
            text, tooltip = (value() if callable(value) else value for value in (command.text, command.tooltip))
            shortcut = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
            action.setVisible(command.is_visible())
            action.setEnabled(bool(command.is_enabled()))
            action.setText(text)
            if _APPENDED_MNEMONIC_PATTERN.search(text) and not any(group.get(name) for group in TOOLBAR_LAYOUT):
                action.setIconText(_APPENDED_MNEMONIC_PATTERN.sub("", text))
            if command.is_checked:
                action.setChecked(command.is_checked())
            action.setToolTip(f"{tooltip} ({shortcut})" if shortcut and action.isEnabled() else tooltip)

    def _create_action(self, name: str) -> QAction:
        command = self._default_commands[name]
        action = self._create_submenu(name).menuAction() if command.populate_menu else QAction(self)
        action.setCheckable(command.is_checked is not None)
        if command.icon_name:
            action.setIcon(theme.get_icon(command.icon_name))
        if isinstance(command.shortcut, StandardKey):
            action.setShortcuts(QKeySequence.keyBindings(command.shortcut))
        elif command.shortcut:
            action.setShortcuts(QKeySequence.listFromString(command.shortcut))
        action.triggered.connect(lambda: (on_triggered := self._commands[name].on_triggered) and on_triggered())
        return action

    def _create_submenu(self, name: str) -> QMenu:
        menu = QMenu(self._window, toolTipsVisible=True)
        menu.aboutToShow.connect(menu.clear)
        menu.aboutToShow.connect(lambda: (populate_menu := self._commands[name].populate_menu) and populate_menu(menu))
        return menu

    def _create_toolbar(self) -> QToolBar:
        toolbar = self._window.addToolBar(tr("Main"))
        toolbar.setMovable(False)
        toolbar.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        toolbar.toggleViewAction().setVisible(False)
        toolbar.setIconSize(toolbar.iconSize() * 0.8)
        for group in TOOLBAR_LAYOUT:
            if toolbar.actions():
                toolbar.addSeparator()
            for name, text in group.items():
                self.actions_by_name[name].setIconText(text)
                toolbar.addAction(self.actions_by_name[name])
        for name in ICON_ONLY_COMMANDS:
            self.actions_by_name[name].setPriority(QAction.Priority.LowPriority)
        for button in toolbar.findChildren(QToolButton):
            button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
            if (action := button.defaultAction()) and isinstance(menu := action.menu(), QMenu):
                # The menu grabs the pointer without a leave event, which would keep the button highlighted.
                menu.aboutToHide.connect(partial(button.setAttribute, Qt.WidgetAttribute.WA_UnderMouse, False))
        return toolbar
