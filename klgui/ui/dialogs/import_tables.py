"""The tables of the import dialog: the first rows with their column roles, and plain lists."""

import re
from collections.abc import Sequence
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QFrame, QMenu, QTableView, QTreeWidget, QTreeWidgetItem, QWidget

from klgui.data.directories.path_labels import extract_pattern_matches
from klgui.data.options import OPTION_NAME_BY_ROLE, SINGLE_COLUMN_ROLES, ColumnRole, ParseInfo
from klgui.runtime.messages import tr
from klgui.ui import theme
from klgui.ui.widgets.array_table import ItemRole, ModelIndex

_MAX_NAME_COUNT = 100
COLUMN_ROLES: dict[ColumnRole, tuple[str, str]] = {
    "feature": (tr("Feature"), tr("Analysed. Text is coded with one column for each value.")),
    "label": (tr("Label"), tr("The class of each sample.")),
    "target": (tr("Target"), tr("The measured number to predict.")),
    "group": (tr("Group"), tr("Samples of one group are held out together.")),
    "name": (tr("Name"), tr("Names each sample.")),
    "metadata": (tr("Metadata"), tr("Kept to colour by, and not analysed.")),
    "ignored": (tr("Ignored"), tr("Left out.")),
}
"""The title and the tooltip of each role."""


def assign_column_role(
    keywords: dict[str, Any], column: str, previous_role: ColumnRole | None, role: ColumnRole
) -> dict[str, Any]:
    """Return the load keywords with `column` in `role`. A single-column role that it vacates is not inferred again."""
    updated = dict(keywords)
    for column_role, option in OPTION_NAME_BY_ROLE.items():
        if column_role in SINGLE_COLUMN_ROLES:
            if column_role in (role, previous_role) or updated.get(option) == column:
                updated[option] = column if column_role == role else ""
        else:
            other_columns = tuple(name for name in updated.get(option) or () if name != column)
            updated[option] = (*other_columns, column) if column_role == role else other_columns or None
    return updated


class _ColumnRoleModel(QAbstractTableModel):
    """The first row holds the roles."""

    parse_info = ParseInfo()

    def rowCount(self, parent: ModelIndex | None = None) -> int:
        return 1 + len(self.parse_info.preview_rows)

    def columnCount(self, parent: ModelIndex | None = None) -> int:
        return len(self.parse_info.columns)

    def get_column_role(self, column: int) -> ColumnRole | None:
        """Return the role of a column, or None if the reader failed before it assigned roles."""
        return self.parse_info.roles[column] if self.parse_info.roles else None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = ItemRole.DisplayRole) -> Any:
        if orientation == Qt.Orientation.Vertical:
            return str(section or tr("Role")) if role == ItemRole.DisplayRole else None
        name = self.parse_info.columns[section]
        texts: dict[int, str] = {ItemRole.DisplayRole: name, ItemRole.ToolTipRole: theme.escape_tooltip(name)}
        return texts.get(role)

    def data(self, index: ModelIndex, role: int = ItemRole.DisplayRole) -> Any:
        column_role, colors = self.get_column_role(index.column()), theme.get_colors()
        if not index.row():
            title = COLUMN_ROLES[column_role][0] if column_role else tr("Choose")
            values: dict[int, Any] = {
                ItemRole.DisplayRole: f"{title} ▾",
                ItemRole.ForegroundRole: QColor(colors.accent),
                ItemRole.BackgroundRole: QColor(colors.grid if column_role in ("feature", None) else colors.tint),
            }
            return values.get(role)
        cells = self.parse_info.preview_rows[index.row() - 1]
        if role == ItemRole.DisplayRole:
            return cells[index.column()] if index.column() < len(cells) else "…"
        is_muted = role == ItemRole.ForegroundRole and column_role in ("ignored", "metadata")
        return QColor(colors.muted) if is_muted else None


class ColumnRoleTable(QTableView):
    """Show the first rows of a table. Clicking a column opens a menu of roles."""

    role_selected = Signal(str, object, str)
    """A column, the role that it had, and its new one."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self._role_model = _ColumnRoleModel(self)
        self.setModel(self._role_model)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setSelectionMode(QTableView.SelectionMode.NoSelection)
        self.setTabKeyNavigation(False)
        self.setToolTip(tr("The first rows of the table. Click a column to change its role."))
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)
        self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self.role_menu = QMenu(self, toolTipsVisible=True)
        self.clicked.connect(self._show_role_menu)
        self.activated.connect(self._show_role_menu)

    def set_parse_info(self, parse_info: ParseInfo) -> None:
        """Show the columns, roles and preview rows of `parse_info`."""
        self._role_model.beginResetModel()
        self._role_model.parse_info = parse_info
        self._role_model.endResetModel()

    def _show_role_menu(self, index: QModelIndex) -> None:
        column = self._role_model.parse_info.columns[index.column()]
        previous_role = self._role_model.get_column_role(index.column())
        self.role_menu.clear()
        for role, (title, tooltip) in COLUMN_ROLES.items():
            action = self.role_menu.addAction(title)
            action.setToolTip(tooltip)
            action.setCheckable(True)
            action.setChecked(role == previous_role)
            action.triggered.connect(lambda _=False, role=role: self.role_selected.emit(column, previous_role, role))
        self.role_menu.popup(self.viewport().mapToGlobal(self.visualRect(index.siblingAtRow(0)).bottomLeft()))


class PlainTextList(QTreeWidget):
    """Rows of plain text."""

    def __init__(self, titles: Sequence[str], tooltip: str, parent: QWidget) -> None:
        super().__init__(parent)
        self.setHeaderLabels(list(titles))
        self.setToolTip(tooltip)
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)

    def set_rows(self, rows: Sequence[Sequence[str]]) -> list[QTreeWidgetItem]:
        """Replace the rows, and return their items."""
        self.clear()
        items = [QTreeWidgetItem(list(row)) for row in rows]
        for item, row in zip(items, rows, strict=True):
            item.setToolTip(0, theme.escape_tooltip(row[0]))
            item.setToolTip(1, theme.escape_tooltip(row[1]))
        self.addTopLevelItems(items)
        self.resizeColumnToContents(0)
        self.setColumnWidth(0, min(self.columnWidth(0) + 16, 320))
        return items


def match_name_patterns(names: Sequence[str], *patterns: str | None) -> list[tuple[str, ...]]:
    """Return evenly spaced names, each followed by the text that each pattern extracts from it."""
    names = names[:: len(names) // _MAX_NAME_COUNT + 1]
    return list(zip(names, *(_match_pattern(pattern, names) for pattern in patterns), strict=True))


def _match_pattern(pattern: str | None, names: Sequence[str]) -> list[str]:
    if not pattern:
        return [""] * len(names)
    try:
        return [text or tr("no match") for text in extract_pattern_matches(pattern, names)]
    except re.error:  # the pattern is still being typed
        return ["…"] * len(names)
