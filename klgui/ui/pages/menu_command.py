"""The description of a command."""

from collections.abc import Callable
from dataclasses import dataclass

from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QMenu

StandardKey = QKeySequence.StandardKey


@dataclass(frozen=True)
class MenuCommand:
    """One entry of a menu. Its callables are evaluated again whenever the workspace changes."""

    text: str | Callable[[], str]
    tooltip: str | Callable[[], str]
    on_triggered: Callable[[], object] | None = None
    icon_name: str = ""
    shortcut: StandardKey | str = ""
    """In a string, "; " separates alternative key sequences."""
    is_enabled: Callable[[], object] = lambda: True
    populate_menu: Callable[[QMenu], object] | None = None
    """Makes the entry a submenu, which is populated each time that it opens."""
    is_checked: Callable[[], bool] | None = None
    """Makes the entry checkable."""
    is_visible: Callable[[], bool] = lambda: True
