"""A sortable table over arrays, which reads only the visible rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, QRectF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QFrame, QHeaderView, QStyledItemDelegate, QStyleOptionViewItem, QTableView, QWidget

from klgui.export.table import ColumnBlock, format_in_chunks
from klgui.runtime.arrays import Array, BoolArray, IntArray
from klgui.runtime.messages import tr
from klgui.runtime.progress import Progress
from klgui.ui import theme
from klgui.ui.background.jobs import JobRunner
from klgui.ui.widgets.drawing import (
    ALIGN_LEFT,
    ALIGN_RIGHT,
    compute_finite_range,
    draw_placeholder,
    draw_text,
    format_number,
)
from klgui.ui.widgets.list_selection import ListSelection, ListSelectionMixin
from klgui.ui.widgets.table_actions import TableActions, TableSnapshot

ModelIndex = QModelIndex | QPersistentModelIndex
ItemRole = Qt.ItemDataRole

MAX_SYNC_SORT_COUNT = 20_000
"""Longer tables are sorted on a worker."""
CHECKBOX_WIDTH = 24
MAX_COLUMN_WIDTH = 260


@dataclass(frozen=True, eq=False)
class ArrayColumn:
    """One column of an `ArrayTable`."""

    title: str
    values: Array
    """The sort keys, which are also displayed unless there is a `formatter`."""
    formatter: Callable[[int], str] | None = None
    """Returns the text of a row. For names, pass their rank as `values`; for classes, their codes."""
    has_bars: bool = False
    has_class_codes: bool = False
    """The values are class codes, shown with their markers."""
    tooltip: str = ""

    def format_cell(self, row: int) -> str:
        """Return the text of a cell."""
        if self.formatter:
            return self.formatter(row)
        return format_number(float(self.values[row]), 4) if self.values.dtype.kind in "fiu" else str(self.values[row])

    def build_block(self, rows: IntArray, progress: Progress) -> ColumnBlock:
        """Return `rows` for export: numbers at full precision, and text where the values are only sort keys."""
        title = self.title or self.tooltip
        if self.formatter is None or self.values.dtype.kind == "f":
            return ColumnBlock.from_array(title, self.values[rows], self.tooltip, progress)
        cells = format_in_chunks(lambda chunk: list(map(self.format_cell, chunk.tolist())), rows, progress)
        return ColumnBlock(title, cells, self.tooltip)

    @property
    def alignment(self) -> Qt.AlignmentFlag:
        right_aligned_kinds = "f" if self.formatter else "fiu"
        return ALIGN_RIGHT if self.values.dtype.kind in right_aligned_kinds else ALIGN_LEFT

    @cached_property
    def max_magnitude(self) -> float:
        return max(map(abs, compute_finite_range(self.values))) or 1.0

    def compute_sort_order(self, descending: bool) -> IntArray:
        """Return the row indices in sorted order. In both directions the sort is stable and NaN comes last."""
        keys = self.values.astype(str) if self.values.dtype == object else self.values
        if not descending:
            return np.argsort(keys, kind="stable")
        if keys.dtype.kind == "f":
            return np.argsort(-keys, kind="stable")
        return len(keys) - 1 - np.argsort(keys[::-1], kind="stable")[::-1]


class _ArrayTableModel(QAbstractTableModel):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.columns: Sequence[ArrayColumn] = ()
        self.selection = ListSelection(np.empty(0, np.intp), 0)
        self.checked_mask: BoolArray | None = None

    def rowCount(self, parent: ModelIndex | None = None) -> int:
        return len(self.selection.display_order)

    def columnCount(self, parent: ModelIndex | None = None) -> int:
        return len(self.columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = ItemRole.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal or section >= len(self.columns):
            return None
        column = self.columns[section]
        if role == ItemRole.ToolTipRole:
            return theme.escape_tooltip(column.tooltip or tr("Sort by {column}", column=column.title))
        if role == ItemRole.TextAlignmentRole:
            return column.alignment
        return column.title if role == ItemRole.DisplayRole else None

    def data(self, index: ModelIndex, role: int = ItemRole.DisplayRole) -> Any:
        column, row = self.columns[index.column()], int(self.selection.display_order[index.row()])
        match role:
            case ItemRole.DisplayRole:
                return column.format_cell(row)
            case ItemRole.ToolTipRole:
                return theme.escape_tooltip(column.format_cell(row))
            case ItemRole.TextAlignmentRole:
                return column.alignment
            case ItemRole.DecorationRole if column.has_class_codes:
                return theme.get_class_icon(int(column.values[row]))
            case ItemRole.CheckStateRole if self.checked_mask is not None and index.column() == 0:
                return Qt.CheckState.Checked if self.checked_mask[row] else Qt.CheckState.Unchecked
        return None


class _ArrayTableDelegate(QStyledItemDelegate):
    def __init__(self, model: _ArrayTableModel, parent: QWidget) -> None:
        super().__init__(parent)
        self._model = model

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        selection, column, colors = self._model.selection, self._model.columns[index.column()], theme.get_colors()
        row, cell = selection.display_order[index.row()], QRectF(option.rect)
        if selection.selected_mask[row]:
            painter.fillRect(cell, colors.tint)
        if index.row() == selection.current_position and index.column() == 0:
            painter.fillRect(QRectF(cell.left(), cell.top(), 2, cell.height()), colors.accent)
        if column.has_bars and np.isfinite(value := float(column.values[row])):
            bar = cell.adjusted(3, 3, -3, -3)
            bar.setWidth(bar.width() * abs(value) / column.max_magnitude)
            painter.fillRect(bar, theme.make_translucent(colors.accent if value >= 0 else colors.error, 0.35))
        if column.has_class_codes or (index.column() == 0 and self._model.checked_mask is not None):
            super().paint(painter, option, index)
        else:  # faster than the base class, which calls `data` for seven roles
            draw_text(painter, cell.adjusted(3, 0, -3, 0), column.format_cell(int(row)), column.alignment)


class ArrayTable(ListSelectionMixin, QTableView):
    """A table whose arguments and signals hold indices into the arrays, however it is sorted."""

    checked_mask_changed = Signal(object)
    """The complete new mask. Space toggles the check boxes of the selected rows."""

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._model, self._jobs = _ArrayTableModel(self), JobRunner(self)
        self._list_selection, self._empty_text = self._model.selection, tr("Nothing to list yet")
        self.setModel(self._model)
        self.setItemDelegate(_ArrayTableDelegate(self._model, self))
        self.setSelectionMode(QTableView.SelectionMode.NoSelection)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setTabKeyNavigation(False)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.verticalHeader().hide()
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 7)
        header = self.horizontalHeader()
        header.setStretchLastSection(True)
        header.setSortIndicatorShown(True)
        header.setSortIndicatorClearable(True)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        header.sortIndicatorChanged.connect(self._sort_rows)
        self.table_actions = TableActions(self, self._take_snapshot, tr("Table"))

    def set_columns(self, columns: Sequence[ArrayColumn], checked_mask: BoolArray | None = None) -> None:
        """Replace the contents. A `checked_mask` adds check boxes to the first column.

        The sort order and column widths are kept if the titles are unchanged, and the selection if the row count is.
        """
        model, count = self._model, len(columns[0].values) if columns else 0
        has_same_titles = [column.title for column in columns] == [column.title for column in model.columns]
        if has_same_titles and count == len(model.selection.selected_mask):
            model.columns = columns
        else:
            model.beginResetModel()
            model.columns, model.checked_mask = columns, None
            if count != len(model.selection.selected_mask):
                self._list_selection = model.selection = ListSelection(_get_identity_order(count), count)
            model.endResetModel()
            self._fit_columns(checked_mask is not None)
        self.set_checked_mask(checked_mask)
        if not has_same_titles:
            self.sort_by_column(-1)
        self._sort_rows()

    def sort_by_column(self, column: int, descending: bool = False) -> None:
        """Sort by a column index; −1 restores the order of the arrays."""
        order = Qt.SortOrder.DescendingOrder if descending else Qt.SortOrder.AscendingOrder
        self.horizontalHeader().setSortIndicator(column, order)

    def get_display_order(self) -> IntArray:
        """Return the row indices from top to bottom."""
        return self._list_selection.display_order

    def set_checked_mask(self, checked_mask: BoolArray | None) -> None:
        """Set the check boxes without emitting a signal; None removes them."""
        self._model.checked_mask = checked_mask
        self.request_repaint()

    def get_current_index(self) -> int | None:
        """Return the index of the current row, or None."""
        return self._list_selection.get_current_index()

    def _take_snapshot(self, selected_only: bool) -> TableSnapshot:
        columns, rows, selected_mask = (
            list(self._model.columns),
            self.get_display_order(),
            self._list_selection.selected_mask,
        )
        if selected_only and np.count_nonzero(selected_mask) > 1:
            rows = rows[selected_mask[rows]]
        if self._model.checked_mask is not None:
            columns.append(ArrayColumn(tr("Ticked"), self._model.checked_mask))
        return TableSnapshot(
            len(rows), len(columns), lambda progress: [column.build_block(rows, progress) for column in columns]
        )

    def _fit_columns(self, has_checkboxes: bool) -> None:
        measure_text, count = self.fontMetrics().horizontalAdvance, len(self.get_display_order())
        rows = np.linspace(0, count - 1, min(count, 20)).astype(int).tolist()
        for index, column in enumerate(self._model.columns):
            padding = CHECKBOX_WIDTH * (column.has_class_codes + (has_checkboxes and not index)) + 30 * column.has_bars
            widths = [measure_text(column.format_cell(row)) + padding for row in rows]
            # The last column may be wider, because it pushes no other column out of view.
            max_width = MAX_COLUMN_WIDTH * (3 if index == len(self._model.columns) - 1 else 1)
            self.setColumnWidth(index, min(max([measure_text(column.title) + 14, *widths]) + 18, max_width))

    def _sort_rows(self) -> None:
        header, count = self.horizontalHeader(), len(self.get_display_order())
        self._jobs.cancel_jobs()
        if not 0 <= header.sortIndicatorSection() < len(self._model.columns):
            self._set_display_order(_get_identity_order(count))
            return
        column = self._model.columns[header.sortIndicatorSection()]
        descending = header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder
        if count <= MAX_SYNC_SORT_COUNT:
            self._set_display_order(column.compute_sort_order(descending))
        else:
            self._jobs.submit_job("sort", lambda _: column.compute_sort_order(descending), self._set_display_order)

    def _set_display_order(self, order: IntArray) -> None:
        self._list_selection.set_display_order(order)
        self.request_repaint()

    def _scroll_to_position(self, position: int) -> None:
        self.scrollTo(self._model.index(position, max(self.columnAt(0), 0)))

    def _toggle_checkboxes(self, rows: IntArray) -> None:
        if self._model.checked_mask is not None and len(rows):
            checked_mask = self._model.checked_mask.copy()
            checked_mask[rows] = not checked_mask[rows].all()
            self.set_checked_mask(checked_mask)
            self.checked_mask_changed.emit(checked_mask)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self.is_empty():
            with QPainter(self.viewport()) as painter:
                draw_placeholder(painter, QRectF(self.viewport().rect()), self._empty_text)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (position := self.rowAt(int(event.position().y()))) < 0:
            return
        is_on_checkbox = event.position().x() - self.columnViewportPosition(0) < CHECKBOX_WIDTH
        if event.button() == Qt.MouseButton.LeftButton and self._model.checked_mask is not None and is_on_checkbox:
            self._toggle_checkboxes(self.get_display_order()[[position]])
        else:
            self._handle_selection_click(position, event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        """Ignore drags, which would move the current cell of the base class."""

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Space:
            self._toggle_checkboxes(self._list_selection.get_selected_indices())
        elif event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            self.horizontalScrollBar().event(event)
        else:
            self._handle_selection_key(event, 1, self.verticalHeader().defaultSectionSize())


@lru_cache(maxsize=4)
def _get_identity_order(count: int) -> IntArray:
    """Return `arange(count)`, cached because allocating a million indices at every refresh takes a frame or two."""
    return np.arange(count)
