"""The Copy and Export commands that every table in the window shares."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from PySide6.QtCore import QObject, QPoint, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QAbstractScrollArea, QMenu, QTreeWidget, QTreeWidgetItem, QWidget

from klgui.export.table import ColumnBlock, make_text_array
from klgui.runtime.messages import tr
from klgui.runtime.progress import Progress


@dataclass(frozen=True)
class TableSnapshot:
    """The contents of a table when a command was given. It does not refer to the widget, so a worker can read it."""

    row_count: int
    column_count: int
    build_blocks: Callable[[Progress], list[ColumnBlock]]


class TableExporter(Protocol):
    """Copies or writes a snapshot on a worker, and shows `warning` afterwards unless it is empty."""

    def copy_snapshot(self, title: str, snapshot: TableSnapshot, warning: str) -> None: ...

    def export_snapshot(self, title: str, snapshot: TableSnapshot, warning: str) -> None: ...


@runtime_checkable
class _ExportingWindow(Protocol):
    @property
    def exporter(self) -> TableExporter: ...


class TableActions(QObject):
    """Give a widget Ctrl+C, and a context menu with its own actions, Copy and Export.

    The commands go to the `exporter` of the nearest ancestor that has one, so a new table needs no connections.

    Parameters
    ----------
    widget : QWidget
        Receives the shortcut.
    take_snapshot : callable
        Returns the contents. Its argument is whether to keep only the selection, if that has two rows or more.
    title : str
        Names the exported file and sheet.
    menu_widget : QWidget, optional
        Receives the context menu, if `widget` has one of its own.
    """

    def __init__(
        self,
        widget: QWidget,
        take_snapshot: Callable[[bool], TableSnapshot],
        title: str,
        menu_widget: QWidget | None = None,
    ) -> None:
        super().__init__(widget)
        self._widget, self._menu_widget, self._take_snapshot = widget, menu_widget or widget, take_snapshot
        self.title = title
        self.get_warning: Callable[[], str] = str
        """Returns a caveat on the current contents, or an empty string."""
        self.copy_action, self.export_action = QAction(tr("Copy table"), self), QAction(tr("Export table…"), self)
        self.copy_action.setShortcuts(QKeySequence.StandardKey.Copy)
        self.copy_action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.copy_action.triggered.connect(self._copy_table)
        self.export_action.triggered.connect(self._export_table)
        widget.addAction(self.copy_action)
        self._menu_widget.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self._menu_widget.customContextMenuRequested.connect(self._show_menu)

    def _show_menu(self, position: QPoint) -> None:
        row_count, copied_count = self._take_snapshot(False).row_count, self._take_snapshot(True).row_count
        self.copy_action.setText(tr("Copy selected rows") if copied_count < row_count else tr("Copy table"))
        widget, menu = self._menu_widget, QMenu(self._widget)
        menu.aboutToHide.connect(menu.deleteLater)
        menu.addActions([action for action in widget.actions() if action is not self.copy_action])
        if row_count:
            menu.addSeparator()
            menu.addActions([self.copy_action, self.export_action])
        if not menu.isEmpty():
            menu.popup((widget.viewport() if isinstance(widget, QAbstractScrollArea) else widget).mapToGlobal(position))

    def _copy_table(self) -> None:
        if (snapshot := self._take_snapshot(True)).row_count:
            self._find_exporter().copy_snapshot(self.title, snapshot, self.get_warning())

    def _export_table(self) -> None:
        if (snapshot := self._take_snapshot(False)).row_count:
            self._find_exporter().export_snapshot(self.title, snapshot, self.get_warning())

    def _find_exporter(self) -> TableExporter:
        ancestor: QObject | None = self._widget
        while not isinstance(ancestor, _ExportingWindow):
            assert ancestor is not None, "a table must be a descendant of a window with an exporter"
            ancestor = ancestor.parent()
        return ancestor.exporter


def take_tree_snapshot(tree: QTreeWidget, headers: list[str], selected_only: bool) -> TableSnapshot:
    """Return the displayed text of the rows of `tree` that are not collapsed."""

    def iter_items(parent: QTreeWidgetItem) -> Iterator[QTreeWidgetItem]:
        for item in filter(None, map(parent.child, range(parent.childCount()))):
            yield item
            if item.isExpanded():
                yield from iter_items(item)

    items = list(iter_items(tree.invisibleRootItem()))
    if selected_only and len(tree.selectedItems()) > 1:
        items = [item for item in items if item.isSelected()]
    blocks = [
        ColumnBlock(header, make_text_array([item.text(column) for item in items]), "")
        for column, header in enumerate(headers)
    ]
    return TableSnapshot(len(items), len(blocks), lambda _: blocks)
